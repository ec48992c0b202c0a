import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAY_IMPORT = {
    "domain": set(),
    "util": {"domain"},
    "history": {"domain", "util"},
    "stream": {"domain", "util"},
    "datasets": {"domain", "util", "history"},
    "models": {"domain", "util", "history", "datasets"},
    "monitor": {"domain", "util"},
    "producer": {"domain", "util", "history", "stream", "datasets", "models"},
    "consumer": {"domain", "util", "history", "stream", "models", "monitor"},
    "dashboard": {"domain", "util", "stream"},
}
MAY_IMPORT["workflows"] = set(MAY_IMPORT)
MAY_IMPORT["cli"] = set(MAY_IMPORT)


def imports(path):
    """Every module that a file imports, with ours under `tauwatch`."""
    folders = ["tauwatch", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = folders[: len(folders) + 1 - node.level] if node.level else []
            module = base + (node.module.split(".") if node.module else [])
            yield from ([*module, alias.name] for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package):
    ours = {parts[1] for path in (ROOT / package).rglob("*.py") for parts in imports(path) if parts[0] == "tauwatch"}
    assert ours
    assert ours - {package} <= MAY_IMPORT[package]


def test_only_the_two_clients_and_their_login_check_know_a_kafka_library():
    sources = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")]
    knowing = {path.name for path in sources if {parts[0] for parts in imports(path)} & {"kafka", "confluent_kafka"}}
    assert knowing == {"kafka_python.py", "confluent.py", "login.py"}


@pytest.mark.parametrize(("package", "strangers"), [("kafka", {"redis", "serde"}), ("serde", {"redis", "kafka"})])
def test_kafka_and_serde_stand_alone(package, strangers):
    imported = [parts for path in (ROOT / "stream" / package).rglob("*.py") for parts in imports(path)]
    assert imported
    assert not {parts[2] for parts in imported if parts[:2] == ["tauwatch", "stream"]} & strangers


def test_only_stream_redis_names_a_redis_key_or_command():
    sources = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")]
    knowing = {
        path.parent.relative_to(ROOT).parts[:2]
        for path in sources
        if re.search(r"store\.(call|run|info)\(|\.keys\.", path.read_text())
        or {parts[0] for parts in imports(path)} & {"redis", "fakeredis"}
    }
    assert knowing == {("stream", "redis")}


def test_every_package_says_what_it_is_for():
    openings = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("__init__.py")]
    assert [path for path in openings if not ast.get_docstring(ast.parse(path.read_text()))] == []
    assert len(openings) > len(MAY_IMPORT)


@pytest.mark.parametrize("use", ["run('--help')", "run('status')", "AlertQueue().take()"])
def test_light_uses_load_no_heavy_library(servers, store, use):
    program = f"""
import sys
from tauwatch.cli.main import tauwatch
from tauwatch.stream import AlertQueue
def run(*arguments): tauwatch(arguments, standalone_mode=False)
{use}
sys.exit(", ".join({{"numba", "pandas", "sklearn", "river"}} & set(sys.modules)) or 0)
"""
    env = servers.env | {"TAUWATCH_NAME": store.name}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
