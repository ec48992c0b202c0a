"""The active model's last horizon of traffic, by period and risk bin, with each row's exposure counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..domain import Costs, Policy
from ..domain.compiling import compiled
from ..domain.times import DAY
from .bursts import Bursts
from .settings import BUCKETS_PER_PERIOD, MonitorSettings
from .views import BINS, CHARGEBACK, VERDICT_FRAUD, VERDICT_LEGITIMATE, Tally, candidate_thresholds

# The quantities that a window sums. A transaction with a verdict is worth a whole label, and one without is worth
# the share of chargebacks that would have come by now: its exposure, which has a low and a high bound.
TRANSACTIONS, FRAUDS, LOSS, EXPOSURE_LOW, EXPOSURE, EXPOSURE_HIGH = range(6)
# Comparing bins with each other needs all of them seen alike, as if no verdict had hurried a label.
EVEN_LOSS, EVEN_FRAUDS, EVEN_LEGITIMATE, UNHURRIED_LOSS = range(6, 10)


@dataclass(frozen=True)
class Window:
    policy: Policy
    thresholds: np.ndarray
    """The candidates. Candidate j alerts on the bins after j."""
    current: int
    """Which of them is in force."""
    passed_bins: int
    """The bins under the highest threshold that was in force during the window."""
    starts: np.ndarray
    """The first bucket of each period."""
    end: int
    step: int
    by_period: np.ndarray
    """By quantity, period and bin."""
    bursts: Bursts

    @cached_property
    def since(self) -> np.ndarray:
        """By quantity, start and bin: the sums from each period to the end."""
        return self.by_period[:, ::-1].cumsum(axis=1)[:, ::-1]

    @cached_property
    def below(self) -> np.ndarray:
        """The same, summed over the bins under each candidate. One more column holds the sum of all bins."""
        return self.since.cumsum(axis=2)

    def days_since(self, period: int) -> float:
        return (self.end - int(self.starts[period])) * self.step / DAY

    def period_at(self, bucket: int) -> int:
        """The first period that starts at a bucket or later."""
        return int(np.searchsorted(self.starts, bucket))

    def period_before(self, buckets: int) -> int:
        """The latest period that starts at least so many buckets before the end, or else the first."""
        return max(0, int(np.searchsorted(self.starts, self.end - buckets, side="right")) - 1)

    def between(self) -> np.ndarray:
        """By quantity, start and candidate, the sums over the bins that moving the threshold there would change."""
        return np.abs(self.below[:, :, :-1] - self.below[:, :, self.current, None])

    def cost_per_transaction(self) -> float:
        total = self.since[:, 0]
        seen = total[TRANSACTIONS] / np.maximum(total[EXPOSURE], 1.0)
        passed, alerted = slice(self.current + 1), slice(self.current + 1, None)
        missed = total[LOSS, passed].sum() * total[TRANSACTIONS, passed].sum() / max(total[EXPOSURE, passed].sum(), 1)
        false = np.maximum(total[TRANSACTIONS] - total[FRAUDS] * seen, 0)[alerted].sum()
        return float(missed + self.policy.costs.fp * false) / total[TRANSACTIONS].sum()


def make_window(tally: Tally, shares: np.ndarray, policy: Policy, bursts: Bursts, settings: MonitorSettings) -> Window:
    """``shares`` are the bounds and estimate of the chargebacks that have arrived, for each bucket of the tally."""
    end = tally.first + len(tally.transactions)
    starts = np.arange(tally.first // BUCKETS_PER_PERIOD * BUCKETS_PER_PERIOD, end, BUCKETS_PER_PERIOD).clip(
        tally.first
    )
    thresholds = candidate_thresholds(policy.threshold)
    current = int(np.searchsorted(thresholds, policy.threshold))
    passed = int(np.flatnonzero(tally.transactions[..., 0].any(axis=0)).max(initial=current)) + 1
    by_period = sum_by_period(tally, shares, policy.costs, settings)
    return Window(policy, thresholds, current, passed, starts, end, settings.step, by_period, bursts)


def sum_by_period(tally: Tally, shares: np.ndarray, costs: Costs, settings: MonitorSettings) -> np.ndarray:
    periods = (tally.first % BUCKETS_PER_PERIOD + np.arange(len(tally.transactions))) // BUCKETS_PER_PERIOD
    declines = settings.alert_action == "decline"
    return _sums(tally, periods, np.ascontiguousarray(shares), float(costs.fn), costs.by_amount, declines)


@compiled
def _sums(
    tally: Tally, periods: np.ndarray, shares: np.ndarray, typical_loss: float, by_amount: bool, declines: bool
) -> np.ndarray:
    sums = np.zeros((UNHURRIED_LOSS + 1, periods[-1] + 1, BINS))
    for bucket in range(len(periods)):
        period, low, share, high = periods[bucket], shares[0, bucket], shares[1, bucket], shares[2, bucket]
        for cell in range(BINS):
            for alert in range(2):
                count = tally.transactions[bucket, cell, alert]
                if count == 0:
                    continue
                judged = tally.labels[VERDICT_FRAUD, bucket, cell, alert]
                verdicts = judged + tally.labels[VERDICT_LEGITIMATE, bucket, cell, alert]
                charged, silent = tally.labels[CHARGEBACK, bucket, cell, alert], count - verdicts
                judged_loss, charged_loss = judged * typical_loss, charged * typical_loss
                if by_amount:
                    judged_loss = tally.amounts[VERDICT_FRAUD, bucket, cell, alert]
                    charged_loss = tally.amounts[CHARGEBACK, bucket, cell, alert]
                unknowable = 0.0
                if declines and alert:  # nothing can be learnt of these, so the model gets the benefit of the doubt
                    unknowable, silent, charged, charged_loss = silent, 0.0, 0.0, 0.0
                sums[TRANSACTIONS, period, cell] += count
                sums[FRAUDS, period, cell] += judged + charged
                sums[LOSS, period, cell] += judged_loss + charged_loss
                sums[EXPOSURE_LOW, period, cell] += verdicts + silent * low
                sums[EXPOSURE, period, cell] += verdicts + silent * share
                sums[EXPOSURE_HIGH, period, cell] += verdicts + silent * high
                sums[EVEN_LOSS, period, cell] += charged_loss + (judged_loss + unknowable * typical_loss) * high
                sums[EVEN_FRAUDS, period, cell] += charged + judged * share
                sums[EVEN_LEGITIMATE, period, cell] += (count - judged - unknowable) * low - charged
                sums[UNHURRIED_LOSS, period, cell] += charged_loss
    return sums
