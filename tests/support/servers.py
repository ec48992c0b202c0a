"""Real Kafka and Redis, through scripts/services."""

import json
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

    def port(self, server):
        return json.loads((self.folder / "ports.json").read_text())[server]

    def up(self, *options):
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in self._run("up", *options).splitlines())
        return self

    def down(self, *options):
        self._run("down", *options)

    def kill(self, server):
        self.signal(server, signal.SIGKILL)
        self.down(*self._choose(server))  # waits until it is gone

    def signal(self, server, number):
        os.kill(int((self.folder / f"{server}.pid").read_text()), number)

    @staticmethod
    def _choose(server):
        """Brokers are kafka, kafka2 and kafka3."""
        return ("--broker", server.removeprefix("kafka") or 1) if server.startswith("kafka") else ("--only", server)

    def _run(self, *arguments):
        done = subprocess.run(
            [sys.executable, SCRIPT, *map(str, arguments), "--dir", self.folder], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
