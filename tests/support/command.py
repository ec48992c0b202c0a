"""Runs `tauwatch` in a process of its own.

Imports and kernels cost a new interpreter seconds, so the process is forked from a server that has loaded them.
It has its own id, environment, output, signals and exit status. ``fresh`` runs the installed command instead, which
also goes through the imports and the interpreter's shutdown.
"""

import json
import multiprocessing
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

from . import forked

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["support.preload"])


class Fork:
    """As much of `subprocess.Popen` as the tests use. The streams are paths, and output is appended."""

    def __init__(self, arguments, env, stdout, stderr, stdin=os.devnull, main=forked.tauwatch):
        settings = [*map(str, arguments)], os.environ | env, stdin, stdout, stderr
        self._process = _FORKS.Process(target=forked.run, args=(main, *settings), daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, seconds=None):
        """The exit status, or None if it is still running."""
        self._process.join(seconds)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def tauwatch(*arguments, env=None, status=0, input="", fresh=False):
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input)
        process = Fork(arguments, env or {}, stdout, stderr, stdin, forked.installed if fresh else forked.tauwatch)
        try:
            ended = process.wait(600)
        finally:
            process.kill()
        done = CompletedProcess(arguments, ended, stdout.read_text(), stderr.read_text())
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def tauwatch_json(*arguments, **options):
    return json.loads(tauwatch(*arguments, "--json", **options).stdout)
