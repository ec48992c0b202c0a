"""What a forked process does to become a command."""

import multiprocessing
import os
import sys
from pathlib import Path


def tauwatch():
    from tauwatch.cli.main import main

    main()


def installed():
    os.execv(Path(sys.executable).with_name("tauwatch"), sys.argv)


def run(main, arguments, env, stdin, stdout, stderr):
    multiprocessing.current_process().daemon = False  # or joblib would keep to one thread
    os.environ.clear()
    os.environ.update(env)
    appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    for number, (path, mode) in enumerate([(stdin, os.O_RDONLY), (stdout, appending), (stderr, appending)]):
        os.dup2(os.open(path, mode, 0o600), number)
        os.set_inheritable(number, True)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = ["tauwatch", *arguments]
    assert "support.preload" in sys.modules, "the fork server passes over an ImportError in support.preload"
    main()
