"""Wall time, passed in so that pacing and waiting can be tested without sleeping."""

from typing import Protocol


class Clock(Protocol):
    """The `time` module is one."""

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
