"""Runs the installed `tauwatch` command, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

TAUWATCH = str(Path(sys.executable).with_name("tauwatch"))


def tauwatch(*arguments, env=None, status=0, **options):
    done = subprocess.run(
        [TAUWATCH, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def tauwatch_json(*arguments, **options):
    return json.loads(tauwatch(*arguments, "--json", **options).stdout)
