"""The quantities of a window, by period and risk bin, from the ledger's counts and the labelled transactions."""

import numpy as np

from ..domain import Costs
from ..domain.compiling import compiled
from .cases import Cases
from .settings import BUCKETS_PER_PERIOD, MonitorSettings
from .views import BINS, CHARGEBACK, VERDICT_FRAUD, VERDICT_LEGITIMATE
from .window import (
    EVEN_FRAUDS,
    EVEN_LEGITIMATE,
    EVEN_LOSS,
    EXPOSURE,
    EXPOSURE_HIGH,
    EXPOSURE_LOW,
    FRAUDS,
    LOSS,
    TRANSACTIONS,
    UNHURRIED_LOSS,
)


def sum_by_period(
    first: int, transactions: np.ndarray, cases: Cases, shares: np.ndarray, costs: Costs, settings: MonitorSettings
) -> np.ndarray:
    """From the counts of the buckets from ``first`` on, and the share of each one's chargebacks that has arrived."""
    declines, typical_loss = settings.alert_action == "decline", float(costs.fn)
    sums = _as_if_silent(first, transactions, shares, typical_loss, declines)
    columns = cases["bucket"], cases["risk"], cases["alert"], cases["kind"], cases["money"]
    _add_labels(sums, first, cases.by_entity(), *columns, shares, typical_loss, costs.by_amount, declines)
    return sums


@compiled
def _as_if_silent(
    first: int, transactions: np.ndarray, shares: np.ndarray, typical_loss: float, declines: bool
) -> np.ndarray:
    """The sums if no transaction had a label."""
    offset = first % BUCKETS_PER_PERIOD
    sums = np.zeros((UNHURRIED_LOSS + 1, (offset + len(transactions) - 1) // BUCKETS_PER_PERIOD + 1, BINS))
    for bucket in range(len(transactions)):
        period = (offset + bucket) // BUCKETS_PER_PERIOD
        low, share, high = shares[0, bucket], shares[1, bucket], shares[2, bucket]
        for cell in range(BINS):
            count = transactions[bucket, cell, 0] + transactions[bucket, cell, 1]
            # Nothing can be learnt of a declined payment, so the model gets the benefit of the doubt.
            unknowable = transactions[bucket, cell, 1] * declines
            silent = count - unknowable
            sums[TRANSACTIONS, period, cell] += count
            sums[EXPOSURE_LOW, period, cell] += silent * low
            sums[EXPOSURE, period, cell] += silent * share
            sums[EXPOSURE_HIGH, period, cell] += silent * high
            sums[EVEN_LOSS, period, cell] += unknowable * typical_loss * high
            sums[EVEN_LEGITIMATE, period, cell] += silent * low
    return sums


@compiled
def _add_labels(
    sums: np.ndarray,
    first: int,
    order: np.ndarray,
    buckets: np.ndarray,
    cells: np.ndarray,
    alerts: np.ndarray,
    kinds: np.ndarray,
    amounts: np.ndarray,
    shares: np.ndarray,
    typical_loss: float,
    by_amount: bool,
    declines: bool,
) -> None:
    """Correct those sums for each transaction that has one."""
    for row in order:
        bucket, cell, kind = buckets[row] - first, cells[row], kinds[row]
        if cell < 0 or not 0 <= bucket < shares.shape[1]:
            continue
        own = sums[:, (first % BUCKETS_PER_PERIOD + bucket) // BUCKETS_PER_PERIOD, cell]
        low, share, high = shares[0, bucket], shares[1, bucket], shares[2, bucket]
        loss, declined = amounts[row] if by_amount else typical_loss, declines and alerts[row]
        if kind == CHARGEBACK and not declined:
            own[FRAUDS] += 1
            own[LOSS] += loss
            own[EVEN_LOSS] += loss
            own[EVEN_FRAUDS] += 1
            own[EVEN_LEGITIMATE] -= 1
            own[UNHURRIED_LOSS] += loss
        if kind in (VERDICT_FRAUD, VERDICT_LEGITIMATE):
            silent = not declined
            own[EXPOSURE_LOW] += 1 - silent * low
            own[EXPOSURE] += 1 - silent * share
            own[EXPOSURE_HIGH] += 1 - silent * high
            own[EVEN_LOSS] -= declined * typical_loss * high
            own[EVEN_LEGITIMATE] += declined * low
        if kind == VERDICT_FRAUD:
            own[FRAUDS] += 1
            own[LOSS] += loss
            own[EVEN_LOSS] += loss * high
            own[EVEN_FRAUDS] += share
            own[EVEN_LEGITIMATE] -= low
