"""The quantities that cost is made from. They hold no prices, and they add up over any set of transactions."""

from typing import Any, NamedTuple

import numpy as np

from ..aggregates.histograms import PASSED, Histogram, alerted
from ..join.labelled import CHARGEBACK, FRESH_CHARGEBACK, REVERSAL, VERDICT_FRAUD, VERDICT_LEGITIMATE

FRAUD_KINDS = [VERDICT_FRAUD, CHARGEBACK, FRESH_CHARGEBACK]


class Counters(NamedTuple):
    """Numbers, or arrays of one shape. To be added up or saved they are stacked; ``Counters(*table)`` undoes that."""

    transactions: Any = 0.0
    alerts: Any = 0.0
    caught: Any = 0.0
    missed: Any = 0.0
    missed_amount: Any = 0.0
    false_alerts: Any = 0.0
    """The four from ``caught`` to here are booked: a label, or the horizon, has settled them."""
    maturity: Any = 0.0
    """The sum of the transactions' label maturity."""
    caught_due: Any = 0.0
    false_due: Any = 0.0
    false_error: Any = 0.0
    missed_due: Any = 0.0
    missed_error: Any = 0.0
    """What the labels still to come are expected to show, and the standard errors of that. All transactions share the
    error of a rate, so errors add up like the rest."""

    def table(self) -> np.ndarray:
        return np.array(np.broadcast_arrays(*self), np.float64)


def booked(histogram: Histogram) -> Counters:
    """What the transactions and their labels so far show, by bucket and bin."""
    count, labels = histogram.transactions, histogram.labels
    frauds = labels[FRAUD_KINDS].sum(axis=0)
    return Counters(
        transactions=count.sum(axis=2),
        alerts=alerted(count),
        caught=alerted(frauds),
        missed=frauds[..., PASSED],
        missed_amount=histogram.amounts[FRAUD_KINDS, ..., PASSED].sum(axis=0),
        false_alerts=alerted(labels[VERDICT_LEGITIMATE] + labels[REVERSAL]),
    )
