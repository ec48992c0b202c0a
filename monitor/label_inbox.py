"""Labels that have not met their transaction."""

import numpy as np
from msgspec import Struct, field

from .columns import Columns, empty, pick, stack
from .join import LABEL, resolve

MAX_WAITING = 50_000


def _none() -> Columns:
    return empty(LABEL)


class LabelInbox(Struct):
    fresh: list[Columns] = []
    ahead: Columns = field(default_factory=_none)
    """Those that the clock has not reached, in order of time."""
    waiting: Columns = field(default_factory=_none)
    """Those whose transaction is unknown, one for each id."""
    given_up: int = 0

    def next_time(self) -> float | None:
        times = [part["label_time"].min() for part in (*self.fresh, self.ahead) if len(part["id"])]
        return float(min(times)) if times else None

    def take(self, through: float) -> Columns:
        """Remove and return the labels known by a time, with those that were waiting: one for each id."""
        parts = [self.waiting]
        if self.fresh:
            fresh, self.fresh = stack(self.fresh), []
            due = fresh["label_time"] <= through
            parts.append(pick(fresh, due))
            if not due.all():
                ahead = stack([self.ahead, pick(fresh, ~due)])
                self.ahead = pick(ahead, np.argsort(ahead["label_time"], kind="stable"))
        count = int(np.searchsorted(self.ahead["label_time"], through, side="right"))
        parts.append(pick(self.ahead, slice(count)))
        self.ahead, self.waiting = pick(self.ahead, slice(count, None)), _none()
        return resolve(stack(parts)) if any(len(part["id"]) for part in parts[1:]) else parts[0]

    def give_up(self, before: float) -> None:
        """Forget the waiting labels that are older than a time, and the oldest beyond a fixed number."""
        times = self.waiting["label_time"]
        if len(times) > MAX_WAITING or (len(times) and times.min() < before):
            newest = np.argsort(times, kind="stable")[-MAX_WAITING:]
            kept = np.sort(newest[times[newest] >= before])
            self.given_up += len(times) - len(kept)
            self.waiting = pick(self.waiting, kept)
