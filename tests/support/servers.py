"""Real Kafka and Redis, through scripts/services."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "services"
CLIENTS = ("kafka-python", "confluent")


def need(*programs):
    if missing := [program for program in programs if shutil.which(program) is None]:
        pytest.skip(f"needs real servers, and so {', '.join(missing)}")


class Servers:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {}

    @property
    def kafka(self):
        return self.env["TAUWATCH_KAFKA"]

    @property
    def redis(self):
        return self.env["TAUWATCH_REDIS"]

    def up(self, *options):
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in self._run("up", *options).splitlines())
        return self

    def down(self, *options):
        self._run("down", *options)

    def kill(self, server):
        os.kill(int((self.folder / f"{server}.pid").read_text()), signal.SIGKILL)
        self.down("--only", server)  # waits until it is gone

    def _run(self, *arguments):
        done = subprocess.run(
            [sys.executable, SCRIPT, *map(str, arguments), "--dir", self.folder], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
