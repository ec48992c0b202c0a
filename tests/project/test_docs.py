"""What the manual shows must work."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from support.alerts import alert, raise_alerts
from tauwatch.cli.main import tauwatch
from tauwatch.models import Bundle
from tauwatch.stream.redis.alerts.verdicts import read_verdicts

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(guide, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / "guides" / guide).read_text(), re.DOTALL)


def example(language, having=""):
    (found,) = (text for text in examples("review-alerts.md", language) if having in text)
    return found


def verdicts(store):
    return [label.transaction_id for _, found in read_verdicts(store, "0-0", 0) for label in found.labels]


def test_the_python_worker(servers, store):
    raise_alerts(store, [alert("small", 1), alert("large", 9)])
    subprocess.run(
        [sys.executable, "-c", example("python")], env=servers.env | {"TAUWATCH_NAME": store.name}, check=True
    )
    assert verdicts(store) == ["large", "small"]


def test_the_redis_cli_worker(servers, store):
    raise_alerts(store, [alert("t1")])
    entry = store.call("xrange", store.keys.alerts)[0][0].decode()
    script = (
        example("sh", "redis-cli")
        .replace("{tauwatch}", f"{{{store.name}}}")
        .replace("ENTRY", entry)
        .replace(" ID ", " t1 ")
    )
    subprocess.run(
        ["sh", "-ec", script.replace("redis-cli", f"redis-cli -e -u {servers.redis}")], env=os.environ, check=True
    )
    assert verdicts(store) == ["t1"]
    assert store.call("xpending", store.keys.alerts, "desk")["pending"] == 0


def test_the_python_guide(pipeline, cards, tmp_path, monkeypatch):
    for name, value in pipeline.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    frame = pd.read_parquet(cards.file)
    frame[:8000].to_csv("payments.csv", index=False)
    frame[-200:].to_csv("today.csv", index=False)
    own = frame.rename(columns={"event_time": "created_at", "is_fraud": "chargeback"})
    names = {
        "classifier": RandomForestClassifier(5).fit(own[["amount", "distance_km"]][::2], own["chargeback"][::2]),
        "validation_frame": own[1::2],
    }
    pipeline.send(cards.records[:300])
    for code in examples("python.md", "python"):
        exec(code, names)
    assert names["eager"].policy.threshold == 0.05
    assert (pipeline.status().transactions, pipeline.status().auto) == (300, True)
    assert Bundle.load("model.tauwatch").schema.numeric == ("amount", "distance_km")


def test_every_page_is_linked_from_the_readme():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, (
                    page.name,
                    anchor,
                )


def test_every_command_shown_has_its_options():
    context, checked = click.Context(tauwatch), 0
    for page in PAGES:
        for name, rest in re.findall(r"(?:^ *|`|bin/)tauwatch ([a-z]+)\b([^`#|\n]*)", page.read_text(), re.MULTILINE):
            command = tauwatch.get_command(context, name)
            if command is None:
                continue  # prose
            command = getattr(command, "commands", {}).get([*rest.split(), ""][0], command)
            known = {
                flag for parameter in command.get_params(context) for flag in parameter.opts + parameter.secondary_opts
            }
            assert set(re.findall(r"--[a-z-]+", rest)) <= known, (page.name, name, rest)
            checked += 1
    assert checked > 30
