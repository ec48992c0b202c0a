"""Running a service: step after step, through outages, until it is told to stop."""

import gc
import logging
import signal
import threading
import time
from typing import Protocol

from ..domain import Clock, ServerUnavailable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


class Service(Protocol):
    def step(self) -> bool:
        """Do what can be done now, and say whether there was anything. It may be called again after an error."""
        ...

    def drained(self) -> bool:
        """Whether everything sent so far has been dealt with."""
        ...


def stop_on_signals() -> threading.Event:
    """SIGTERM and Ctrl-C set the event, so that the step under way can finish."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


class Retrying:
    """Around a step in a loop: swallows an outage, says so once, and pauses before the next try."""

    def __init__(self) -> None:
        self._waiting = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        was_waiting, self._waiting = self._waiting, isinstance(error, ServerUnavailable)
        if self._waiting:
            if not was_waiting:
                log.warning("Waiting: %s", error)
            time.sleep(_RETRY_SECONDS)
        elif was_waiting and error is None:
            log.info("Going on")
        return self._waiting


def run(service: Service, stop: threading.Event, until_drained: bool = False) -> None:
    gc.freeze()  # or a collection would keep transactions waiting while it walks all that the imports made
    retrying = Retrying()
    while not stop.is_set():
        with retrying:
            if not service.step() and until_drained and service.drained():
                return


class Every:
    """Says yes the first time, and then once in each interval."""

    def __init__(self, seconds: float, clock: Clock) -> None:
        self._seconds, self._clock = seconds, clock
        self._last = -float("inf")

    def due(self) -> bool:
        now = self._clock.time()
        if 0 <= now - self._last < self._seconds:
            return False
        self._last = now
        return True
