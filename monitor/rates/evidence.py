"""Labels as evidence: the frauds seen in each bucket and bin, and among how many transactions they were seen.

Verdicts and chargebacks are put on one scale. That means allowing for reviewers who err, for chargebacks that come
sooner at some scores than at others, and for alerts that stop the payment.
"""

from typing import NamedTuple

import numpy as np

from ...util.jit import compiled
from ..aggregates.grid import ZONE_OF_BIN
from ..aggregates.histograms import DECLINED, PASSED, REVIEWED
from ..aggregates.window import Window
from .delays_by_score import DELAY_ERRORS, Arrived, arrived_by_score

_USUAL_ERROR, _ERROR_SPREAD, _MOST_ERROR = 0.005, 0.015, 0.05


class Evidence(NamedTuple):
    """By bucket and bin."""

    transactions: np.ndarray
    frauds: np.ndarray
    maturity: np.ndarray
    """The sum of label maturity. A transaction with a verdict counts as 1, and any other as the share of chargebacks
    that would have come by now."""
    maturity_errors: np.ndarray
    """With a last axis of `DELAY_ERRORS`: how far one standard error moves that sum."""
    arrived: Arrived


def weigh_labels(window: Window, alerts_are_paid: bool) -> Evidence:
    """Unless ``alerts_are_paid``, an alert with no verdict is no evidence. A declined one never is."""
    arrived, shape = arrived_by_score(window), window.transactions.shape[:2]
    evidence = Evidence(np.empty(shape), np.empty(shape), np.empty(shape), np.empty((*shape, DELAY_ERRORS)), arrived)
    counts = window.transactions, window.verdicts, window.confirmed, window.charged
    _add_sides(evidence, *counts, ZONE_OF_BIN, _false_confirmations(window, arrived.shares), alerts_are_paid)
    return evidence


def _false_confirmations(window: Window, arrived: np.ndarray) -> float:
    """The share of legitimate alerts that reviewers call fraud. At 2%, it is nearly half of a usual break-even rate.

    Where most alerts are fraud, chargebacks show how many confirmed frauds get one. Where few are, those that are
    confirmed beyond that proportion are errors.
    """
    tables = [counts[..., PASSED] + counts[..., REVIEWED] for counts in (window.verdicts, window.confirmed)]
    verdicts, confirmed = (table.sum(axis=0) for table in tables)
    high, low = confirmed > verdicts / 2, confirmed < verdicts / 4
    # Each verdict counts by its maturity, since a young one has had no time to draw a chargeback.
    judged, called = (np.einsum("tb,tb->b", table, arrived[:, ZONE_OF_BIN]) for table in tables)
    charged = window.tally.confirmed_charged
    followed, judged, called = charged[high].sum() / (called[high].sum() + 1), judged[low].sum(), called[low].sum()
    most = min((confirmed[low].sum() + 1) / (verdicts[low].sum() + 1), _MOST_ERROR)
    if not followed or not called:
        return min(_USUAL_ERROR, most)
    real, maturity = charged[low].sum() / followed, judged / verdicts[low].sum()
    of_frauds = max(real, called / 2) * max(1 / followed - maturity, 0) * (1 + charged[low].sum() / charged[high].sum())
    chance = window.burstiness * of_frauds + max(called - real, 0) * maturity + 1
    honest = max(judged - real, judged / 2)
    weight = _ERROR_SPREAD**2 / (_ERROR_SPREAD**2 + chance / honest**2)
    return min(max(_USUAL_ERROR + weight * ((called - real) / honest - _USUAL_ERROR), 0.0), most)


@compiled
def _add_sides(
    evidence: Evidence,
    transactions: np.ndarray,
    verdicts: np.ndarray,
    confirmed: np.ndarray,
    charged: np.ndarray,
    zones: np.ndarray,
    false_confirmations: float,
    alerts_are_paid: bool,
) -> None:
    for bucket in range(len(transactions)):
        for bin in range(len(zones)):
            passed, alerted, declined = (bucket, bin, PASSED), (bucket, bin, REVIEWED), (bucket, bin, DECLINED)
            judged = verdicts[passed] + verdicts[alerted] + verdicts[declined]
            called = confirmed[passed] + confirmed[alerted] + confirmed[declined]
            paid = (
                transactions[passed] - verdicts[passed] + (transactions[alerted] - verdicts[alerted]) * alerts_are_paid
            )
            errors = (judged - called) * false_confirmations / (1 - false_confirmations)
            shown = paid * evidence.arrived.shares[bucket, zones[bin]]
            evidence.transactions[bucket, bin] = transactions[passed] + transactions[alerted] + transactions[declined]
            evidence.frauds[bucket, bin] = called - errors + charged[passed] + charged[alerted] * alerts_are_paid
            evidence.maturity[bucket, bin] = judged + shown
            for error in range(DELAY_ERRORS):
                evidence.maturity_errors[bucket, bin, error] = (
                    shown * evidence.arrived.errors[bucket, zones[bin], error]
                )
