"""The active model's stored traffic and its labels, counted by bucket and risk bin. Nothing here is an estimate."""

from typing import NamedTuple

import numpy as np

from ...domain import Policy
from ...util.chain_ladder import Shares
from ...util.jit import compiled
from ..join.labelled import CHARGEBACK, VERDICT_FRAUD, LabelledTransactions
from ..stats.overdispersion import from_entities
from .grid import BINS, ZONE_OF_BIN, ZONES
from .histograms import REVIEWED


class Tally(NamedTuple):
    """By bin, over the whole window."""

    frauds: np.ndarray
    loss: np.ndarray
    loss_squared: np.ndarray
    """What the frauds would cost if all were missed, and the sum of the squares."""
    confirmed_charged: np.ndarray
    """The frauds that have both a verdict and a chargeback."""


class Chargebacks(NamedTuple):
    """One value for each. Ages count buckets from the start of the transaction's own."""

    zones: np.ndarray
    age_then: np.ndarray
    age_now: np.ndarray


class Window(NamedTuple):
    first: int
    transactions: np.ndarray
    verdicts: np.ndarray
    confirmed: np.ndarray
    """The frauds among the transactions with a verdict."""
    charged: np.ndarray
    """The chargebacks of the others. These four are by bucket, bin and side."""
    shares: Shares
    """By bucket, the share of its chargebacks that has arrived."""
    by_age: np.ndarray
    """That share by age in buckets, up to the horizon."""
    oldest_age: int
    """Of the first bucket, at the label watermark."""
    chargebacks: Chargebacks
    tally: Tally
    charged_alerts: int
    """Alerts for review that drew a chargeback, with or without a verdict."""
    burstiness: float
    zone_burstiness: np.ndarray
    """The overdispersion that shared cards show: of all frauds, and of those in and around each zone."""

    @property
    def end(self) -> int:
        return self.first + len(self.transactions)


def count_window(
    first: int,
    transactions: np.ndarray,
    labelled: LabelledTransactions,
    policy: Policy,
    by_age: Shares,
    complete: int,
    bucket_seconds: int,
) -> Window:
    """From the counts of the buckets from ``first`` on, with labels that are complete up to a bucket."""
    verdicts, confirmed, charged = (np.zeros(transactions.shape) for _ in range(3))
    _count_verdicts(verdicts, first, labelled["bucket"], labelled["risk"], labelled["action"], labelled["reviewed"])
    rows = labelled.frauds()
    buckets, bins = labelled["bucket"][rows], labelled["risk"][rows]
    inside = (buckets >= first) & (buckets < first + len(transactions)) & (bins >= 0)
    entities, entity_zones = labelled["entity"][rows := rows[inside]], ZONE_OF_BIN[bins[inside]]
    # In order of id, so that sums round alike after a restart, which drops the rows that have matured.
    rows = rows[labelled["id"][rows].argsort()]
    buckets, bins = labelled["bucket"][rows], labelled["risk"][rows]
    sides, kinds, counted = labelled["action"][rows], labelled["kind"][rows], labelled["counted"][rows]
    _count_frauds(confirmed, charged, buckets - first, bins, sides, kinds)

    came_at = np.maximum(np.ceil(labelled["label_time"][rows] / bucket_seconds).astype(np.int64) - buckets, 1)
    losses, is_confirmed = policy.costs.of_missing(labelled["money"][rows]), kinds == VERDICT_FRAUD
    columns = None, losses, losses**2, is_confirmed & counted
    ages = np.arange(complete - first, complete - first - len(transactions), -1)
    return Window(
        first=first,
        transactions=transactions,
        verdicts=verdicts,
        confirmed=confirmed,
        charged=charged,
        shares=Shares(*(share.take(ages, mode="clip") for share in by_age)),
        by_age=by_age.estimate,
        oldest_age=complete - first,
        chargebacks=Chargebacks(ZONE_OF_BIN[bins[counted]], came_at[counted], complete - buckets[counted]),
        tally=Tally(*(np.bincount(bins, weights, BINS).astype(np.float64) for weights in columns)),
        charged_alerts=int(np.count_nonzero((sides == REVIEWED) & counted)),
        burstiness=float(from_entities(entities, np.zeros_like(entity_zones), 1, 0)[0]),
        zone_burstiness=from_entities(entities, entity_zones, ZONES, 1),
    )


@compiled
def _count_verdicts(
    verdicts: np.ndarray, first: int, buckets: np.ndarray, bins: np.ndarray, sides: np.ndarray, reviewed: np.ndarray
) -> None:
    for row in range(len(buckets)):
        if reviewed[row] and bins[row] >= 0 and first <= buckets[row] < first + len(verdicts):
            verdicts[buckets[row] - first, bins[row], sides[row]] += 1


@compiled
def _count_frauds(
    confirmed: np.ndarray,
    charged: np.ndarray,
    buckets: np.ndarray,
    bins: np.ndarray,
    sides: np.ndarray,
    kinds: np.ndarray,
) -> None:
    for row in range(len(buckets)):
        at = buckets[row], bins[row], sides[row]
        confirmed[at] += kinds[row] == VERDICT_FRAUD
        charged[at] += kinds[row] == CHARGEBACK
