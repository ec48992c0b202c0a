"""No Docker engine is needed: the file is read, and its tauwatch commands run against the tests' own servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from support.pipeline import wait_for
from support.private_redis import free_port

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docker-compose.yml").read_text()


def test_ports_are_local_and_nothing_runs_as_root():
    assert re.findall(r"^USER (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]
    for service in yaml.safe_load(TEXT)["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert "build" in service or service["user"] not in ("root", "0")
        assert ("healthcheck" in service) == ("restart" in service)


def test_the_commands_tell_the_story(pipeline, tmp_path):
    text = TEXT.replace("${SPEED:-50000}", "max").replace("$$", "$").replace("0.0.0.0", "127.0.0.1")
    services = yaml.safe_load(text.replace("8400", str(free_port())).replace("8401", str(free_port())))["services"]
    env = os.environ | pipeline.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def start(name):
        process = subprocess.Popen(services[name]["command"], cwd=tmp_path, env=env)
        pipeline.callback(process.kill)
        return process

    assert start("train").wait() == 0
    running = {name: start(name) for name in ("scorer", "monitor")}
    assert start("replay").wait() == 0
    wait_for(lambda: pipeline.status().cost.matured == 1)
    assert "refit" in {flag.kind for flag in pipeline.status().flags}
    offsets = pipeline.kafka.offsets(pipeline.topics.transactions, "latest")
    assert [start(name).wait() for name in ("train", "replay")] == [0, 0], "a second `up` runs them again"
    assert pipeline.kafka.offsets(pipeline.topics.transactions, "latest") == offsets
    for name, process in running.items():
        subprocess.run(services[name]["healthcheck"]["test"][1:], env=env, check=True)
        process.terminate()
        assert process.wait() == 0
