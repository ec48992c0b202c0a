"""`tauwatch` for the chaos test. It says when it has begun to run, and a replay follows an `Upstream`."""

import multiprocessing
import os
import sys
import threading
import time

from . import forked
from .command import Fork
from .upstream import Upstream

BEGUN = "-- has begun to run --"


def start(arguments, env, upstream, log):
    return Fork([upstream.path, *arguments], env, log, log, main=_main)


def _end_with_the_test():
    multiprocessing.parent_process().join()
    os._exit(1)


def _announce_the_first_step():
    from tauwatch.util import retry

    through_outages, begun = retry.through_outages, threading.Event()

    def announce(*arguments):
        if not begun.is_set() and threading.current_thread() is threading.main_thread():
            print(BEGUN, file=sys.stderr, flush=True)
            begun.set()
        return through_outages(*arguments)

    for name, module in list(sys.modules.items()):
        if name.startswith("tauwatch.") and vars(module).get("through_outages") is through_outages:
            module.through_outages = announce


def _steer_the_replay(upstream):
    from tauwatch.producer import replay

    step, encode = replay.Replay.step, replay.encode_records
    replay.Replay.step = lambda self: time.sleep(0.05) or step(self, upstream.until())
    replay.encode_records = lambda ids, times, table: upstream.rename(encode(ids, times, table), times)


def _main():
    os.setsid()  # The kernel sends SIGHUP to a group that loses its parent while a member is stopped.
    threading.Thread(target=_end_with_the_test, daemon=True).start()
    upstream = Upstream(sys.argv.pop(1))
    if sys.argv[1] == "replay":
        _steer_the_replay(upstream)
    _announce_the_first_step()
    forked.tauwatch()
