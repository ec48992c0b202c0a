"""All that is kept of the past: the cards, the recent transactions and their chargebacks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..domain.labels import LABEL_ROW
from ..domain.times import DAY
from ..util.jit import compiled
from . import known_frauds
from .cards import CARD, record
from .columns import BLANK, IDLE, WIDTH, WINDOWS
from .events import EVENT, Events, closed_days
from .known_frauds import RECENT, KnownFrauds
from .table import ABSENT, KeyedRows, raw

_MERCHANT = np.dtype([("key", "<u8")])
_KINDS = CARD, _MERCHANT, RECENT, LABEL_ROW
_SLACK = 4 * DAY
"""Nothing is forgotten until it has been useless for this long, since other partitions may be a little behind."""
_RECENT_SECONDS = WINDOWS[-1] * DAY + _SLACK
_CACHED_DAYS = 4
_FEWEST_BETWEEN_TIDYING = 1000
_CHUNK_EVENTS = 16_384
_UNWANTED = np.empty((0, WIDTH), np.float32)


class Observed(NamedTuple):
    history: NDArray[np.float32]
    """A row for each event, with the `columns`."""
    rows: NDArray[np.int32]
    """Each event's place among the recent transactions, until the next events are observed."""


class _Undo(NamedTuple):
    sizes: tuple[int, int, int]
    cards: NDArray[np.int32]
    records: NDArray[np.uint8]


class History:
    """The same events give the same history in any batches, as long as each card's come in the same order."""

    def __init__(self, saved: list[NDArray[np.uint8]] | None = None) -> None:
        """``saved`` is from `arrays`, and is taken over."""
        parts = zip(saved or [np.empty(0, np.uint8) for _ in _KINDS], _KINDS, strict=True)
        cards, merchants, recent, self._chargebacks = (part.view(kind) for part, kind in parts)
        self._cards, self._merchants, self._recent = KeyedRows(cards), KeyedRows(merchants), KeyedRows(recent)
        self._known: dict[int, KnownFrauds] = {}
        self._undo: list[_Undo] = []
        self._tidy_at = _FEWEST_BETWEEN_TIDYING
        self.returned = self.crossed = 0
        """How often a card has come back, and how often in another partition than before."""

    @property
    def cards(self) -> int:
        return self._cards.size

    @property
    def since(self) -> float:
        """About when its oldest card was first used."""
        cards = self._cards.rows
        return float((cards["time"] - cards["days_known"] * DAY).min(initial=np.inf))

    @property
    def chargebacks(self) -> NDArray[np.void]:
        return self._chargebacks

    def arrays(self) -> list[NDArray[np.uint8]]:
        """Views of all its bytes."""
        tables = self._cards.rows, self._merchants.rows, self._recent.rows, self._chargebacks
        return [table.view(np.uint8) for table in tables]

    def add_labels(self, labels: NDArray[np.void]) -> None:
        """At any time before they count. Only chargebacks do, and reversals that come with or after them."""
        new = labels[labels["is_chargeback"]]
        if not new["is_fraud"].all():  # some feeds label every legitimate transaction too
            new = new[np.isin(new["id"], np.append(self._chargebacks["id"], new["id"][new["is_fraud"]]))]
        if len(new):
            joined = np.concatenate([self._chargebacks, new])
            # At the very same time a reversal wins, as in the monitor.
            joined = joined[np.lexsort((~joined["is_fraud"], joined["id"], joined["time"]))]
            self._chargebacks = joined[np.append(True, joined[1:] != joined[:-1])]
            self._known = {day: known for day, known in self._known.items() if day * DAY <= new["time"].min()}

    def observe(self, events: Events, tentatively: bool = False) -> Observed:
        """Each event's history, after which the event is a part of it. An id that is known counts no second time.

        What is observed ``tentatively`` can be taken back by `undo`, until `confirm`.
        """
        history = np.empty((len(events), WIDTH), np.float32)
        history[:] = BLANK
        rows, cards, merchants = self._add(events, history, tentatively)
        if len(self._chargebacks) and len(events):
            days = closed_days(events["time"])
            order = days.argsort(kind="stable")
            for of_day in np.split(order, np.flatnonzero(np.diff(days[order])) + 1):
                known_frauds.write(self._known_by(int(days[of_day[0]])), of_day, cards, merchants, history)
        return Observed(history, rows)

    def observe_all(self, events: Events) -> NDArray[np.float32]:
        """The history of any number of events, which are in order of time."""
        history = np.empty((len(events), WIDTH), np.float32)
        for first in range(0, len(events), _CHUNK_EVENTS):
            history[first : first + _CHUNK_EVENTS] = self.observe(events[first : first + _CHUNK_EVENTS]).history
        return history

    def add(self, events: Events) -> None:
        """Events whose own history is not wanted: earlier ones, or those of another scorer."""
        for first in range(0, len(events), _CHUNK_EVENTS):
            self._add(events[first : first + _CHUNK_EVENTS], _UNWANTED, tentatively=False)

    def keep_scores(self, observed: Observed, events: Events) -> NDArray[np.bool_]:
        """Once the events just observed have scores. Says which are resends, and gives those their first score again.

        Scored anew, a resend would find itself in its card's history.
        """
        return _keep_scores(self._recent.rows, observed.rows, events)

    def confirm(self, batches: int) -> None:
        """The oldest of those that are tentative."""
        del self._undo[:batches]

    def undo(self) -> None:
        while self._undo:
            self.undo_last()

    def undo_last(self) -> None:
        sizes, cards, records = self._undo.pop()
        raw(self._cards.rows)[cards] = records
        for table, size in zip((self._cards, self._merchants, self._recent), sizes, strict=True):
            table.cut_to(size)
        self._known.clear()

    def _add(self, events: Events, history: NDArray[np.float32], tentatively: bool) -> tuple[NDArray[np.int32], ...]:
        if len(events) and self._recent.size >= self._tidy_at and not self._undo:
            # By the usual day of many, so that a few dates in the future cannot end it all.
            usual = np.median(self._recent.rows["day"][-_FEWEST_BETWEEN_TIDYING:]) * DAY
            self._forget_before(min(float(usual), float(events["time"].min())))
        sizes = self._cards.size, self._merchants.size, self._recent.size
        cards, merchants = self._cards.find_or_add(events["card"]), self._merchants.find_or_add(events["merchant"])
        rows = self._recent.find_or_add(events["id"])
        if tentatively:
            named = cards[cards != ABSENT]
            self._undo.append(_Undo(sizes, named, raw(self._cards.rows)[named]))
        is_new, oldest_day = _note(self._recent.rows, rows, sizes[2], events, cards, merchants)
        self._known = {day: known for day, known in self._known.items() if day <= oldest_day}
        returned, crossed = record(self._cards.rows, cards, is_new, events, history)
        self.returned, self.crossed = self.returned + returned, self.crossed + crossed
        return rows, cards, merchants

    def _known_by(self, day: int) -> KnownFrauds:
        if day not in self._known:
            if len(self._known) >= _CACHED_DAYS:
                del self._known[next(iter(self._known))]
            self._known[day] = known_frauds.known_frauds(self._recent, self._chargebacks, day, self._merchants.size)
        return self._known[day]

    def _forget_before(self, now: float) -> None:
        """This only frees memory: what it drops no longer has a bearing on any history."""
        self._recent.keep(self._recent.rows["day"] >= (now - _RECENT_SECONDS) // DAY)
        recent, merchants = self._recent.rows, np.zeros(self._merchants.size + 1, np.bool_)
        merchants[recent["merchant"]] = True
        recent["merchant"] = self._merchants.keep(merchants[:-1])[recent["merchant"]]
        recent["card"] = self._cards.keep(self._cards.rows["time"] >= now - IDLE - _SLACK)[recent["card"]]
        self._chargebacks = self._chargebacks[self._chargebacks["time"] >= now - _RECENT_SECONDS]
        self._tidy_at = self._recent.size + self._recent.size // 4 + _FEWEST_BETWEEN_TIDYING
        self._known.clear()


def load_compiled_code() -> None:
    """So that no transaction waits for it."""
    history, events, labels = History(), np.ones(2, EVENT), np.ones(1, LABEL_ROW)
    events["id"], events["time"] = (1, 2), (0, 2 * DAY)
    history.add_labels(labels)
    history.keep_scores(history.observe(events, tentatively=True), events)
    history.undo()


@compiled
def _note(
    recent: Any, rows: np.ndarray, first_new: int, events: Any, cards: np.ndarray, merchants: np.ndarray
) -> tuple[np.ndarray, Any]:
    """Fill in the new rows. Returns which events are new, and the earliest day of those."""
    is_new, oldest_day = np.zeros(len(rows), np.bool_), 1 << 16
    for row in range(len(rows)):
        if rows[row] == first_new:
            own, event, is_new[row] = recent[first_new], events[row], True
            own.card, own.merchant, own.day = cards[row], merchants[row], event.time // DAY
            own.score, own.checksum = event.score, event.checksum
            first_new, oldest_day = first_new + 1, min(oldest_day, np.int64(own.day))
    return is_new, oldest_day


@compiled
def _keep_scores(recent: Any, rows: np.ndarray, events: Any) -> np.ndarray:
    resent = np.zeros(len(rows), np.bool_)
    for row in range(len(rows)):
        own, event = recent[rows[row]], events[row]
        if own.score != own.score:
            own.score, own.checksum = event.score, event.checksum
        elif own.checksum == event.checksum:
            event.score, resent[row] = own.score, True
    return resent
