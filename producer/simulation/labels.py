"""Simulated labels, for replays and backtests alike.

As in life, each fraud that was paid gets a chargeback, late, and a legitimate transaction gets nothing. A reviewer
gives some or all alerts a verdict within hours, and may err. Every draw comes from the seed and the transaction's id,
so every run draws the same.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ...datasets.chargebacks import chargeback_times, review_delays, uniform
from ...domain import Label, ProgressMark
from ...domain.labels import LABEL_ROW
from ...domain.schema import bucket_seconds, month_seconds
from ...domain.transactions import hash_ids
from .options import TrafficOptions
from .traffic import Traffic

OUTAGE_SHARE_OF_MONTH = 7 / 30
_JUDGING, _ERRING = 1, 2
"""These keep the reviewer's draws apart."""

WereAlerted = Callable[[list[str]], Sequence[bool]]
"""Which of some transactions, by id, raised an alert. It is asked only where alerts decline the payment."""
WereDeclined = Callable[[list[str]], Sequence[bool]]
"""Which of them the policy declined, whatever becomes of other alerts."""


class LabelSimulator:
    def __init__(self, traffic: Traffic, options: TrafficOptions) -> None:
        horizon, frauds = traffic.pool.schema.horizon, traffic.frauds
        self._options, self._horizon = options, horizon
        self._outages = _outages(traffic, options)
        if frauds is None:
            self._outages = [(float(traffic.times[0]), np.inf)]  # so that nothing is ever taken for legitimate

        positions = np.flatnonzero(frauds if frauds is not None else [])
        ids = traffic.ids(positions)
        hashes = hash_ids(ids)
        self._frauds = set(hashes.tolist())
        frauds_table = traffic.table(positions)
        times = chargeback_times(
            hashes, frauds_table.times, frauds_table.label_times, options.seed, horizon, options.label_delay
        )
        for start, end in self._outages:
            times[(times > start) & (times < end)] = end
        order = np.argsort(times, kind="stable")
        self._times = times[order]
        self._by_position = [Label(id, True, time, "chargeback") for id, time in zip(ids, times.tolist(), strict=True)]
        self._labels, self._positions = [self._by_position[row] for row in order], positions
        self.fraud_positions = dict(zip(ids, positions.tolist(), strict=True))
        """By id, where each fraud stands in the traffic."""
        self.boundaries = _boundaries(traffic.times, self._times, horizon)

    @property
    def alerts_prevent_chargebacks(self) -> bool:
        """If so, a chargeback cannot be sent before its transaction has been scored."""
        return self._options.alert_action == "decline"

    def chargebacks(
        self,
        after: float,
        through: float,
        were_alerted: WereAlerted | None = None,
        were_declined: WereDeclined | None = None,
    ) -> list[Label]:
        """Those that come in a span of event time."""
        due = self._labels[slice(*np.searchsorted(self._times, [after, through], "right"))]
        return self._paid(due, were_alerted, were_declined)

    def chargebacks_of(
        self, start: int, stop: int, were_alerted: WereAlerted | None = None, were_declined: WereDeclined | None = None
    ) -> list[Label]:
        """Those of the transactions in a span of the traffic, whenever they come."""
        frauds = self._by_position[slice(*np.searchsorted(self._positions, [start, stop]))]
        return self._paid(frauds, were_alerted, were_declined)

    def judged(self, ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Which alerts the reviewer gives a verdict."""
        return uniform(ids, (self._options.seed, _JUDGING)) < self._options.review_share

    def verdicts(self, ids: NDArray[np.uint64], times: NDArray[np.float64]) -> NDArray[np.void]:
        """The reviewer's verdict on each alert that is `judged`, and when it is given, as `LABEL_ROW`s."""
        judged, options = self.judged(ids), self._options
        ids, times = ids[judged], times[judged]
        is_fraud = np.array([id in self._frauds for id in ids.tolist()], np.bool_)
        verdicts = np.zeros(len(ids), LABEL_ROW)
        verdicts["id"], verdicts["time"] = ids, times + review_delays(ids, options.seed, self._horizon)
        verdicts["is_fraud"] = is_fraud ^ (uniform(ids, (options.seed, _ERRING)) < options.review_error)
        return verdicts

    def marks(self, after: float, through: float) -> list[ProgressMark]:
        due = self.boundaries[slice(*np.searchsorted(self.boundaries, [after, through], side="right"))]
        return [self._mark(boundary) for boundary in due.tolist()]

    def last_mark(self, through: float) -> ProgressMark:
        passed = int(np.searchsorted(self.boundaries, through, side="right"))
        return self._mark(float(self.boundaries[max(0, passed - 1)]))

    def _paid(
        self, chargebacks: list[Label], were_alerted: WereAlerted | None, were_declined: WereDeclined | None
    ) -> list[Label]:
        were_stopped = were_alerted if were_alerted and self.alerts_prevent_chargebacks else were_declined
        if not (chargebacks and were_stopped):
            return chargebacks
        stopped = were_stopped([label.transaction_id for label in chargebacks])
        return [label for label, is_stopped in zip(chargebacks, stopped, strict=True) if not is_stopped]

    def _mark(self, time: float) -> ProgressMark:
        return ProgressMark(min([time, *(start for start, end in self._outages if start < time < end)]), time)


def _outages(traffic: Traffic, options: TrafficOptions) -> list[tuple[float, float]]:
    """The start and end of each, in order. Those that overlap are one."""
    usual = options.strength * OUTAGE_SHARE_OF_MONTH * month_seconds(traffic.pool.schema.horizon)
    outages: list[tuple[float, float]] = []
    for start, end in sorted(traffic.span_of(one, usual) for one in options.scenarios if one.name == "outage"):
        if outages and start < outages[-1][1]:
            start, end = outages[-1][0], max(end, outages.pop()[1])
        outages.append((start, end))
    return outages


def _boundaries(times: NDArray[np.float64], label_times: NDArray[np.float64], horizon: float) -> NDArray[np.float64]:
    """The monitor's bucket boundaries, on until all has matured, but not through years in which nothing happens."""
    bucket = bucket_seconds(horizon)
    firsts = np.union1d(times[np.append(True, np.diff(times // bucket) > 0)] // bucket, label_times // bucket)
    reach = np.ceil(horizon / bucket) + 2
    last_transaction = times[-1] // bucket
    ends = np.where(firsts <= last_transaction, firsts + reach, np.maximum(firsts + 1, last_transaction + reach)) + 1
    ends[:-1] = np.minimum(ends[:-1], firsts[1:])
    return bucket * np.concatenate([np.arange(first, end) for first, end in zip(firsts, ends, strict=True)])
