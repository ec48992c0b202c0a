"""Whether having no chargeback means anything. It does not if alerts stop the payment, or if chargebacks are lost."""

import numpy as np
from msgspec import Struct

from ...util.chain_ladder import Arrivals
from ..aggregates.histograms import REVIEWED
from ..aggregates.window import Window
from ..settings import BUCKETS_PER_PERIOD
from .validation import Validation

_FEW, _ENOUGH = 3, 12
"""In chargebacks: what chance may explain, and what it cannot."""
_FAR_FEWER = 0.25
_PERIODS = 7, 30
"""The short span notices soon. The long one keeps advice waiting while much of the evidence is still missing."""
_UNMATCHED, _SHORT = 0.2, 0.8


class FeedChecks(Struct):
    alerts_are_paid: bool = False
    """Whether alerts have ever been seen to draw chargebacks. Until then, their silence is no evidence."""
    alerts_are_stopped: bool = False
    """Whether they have clearly drawn too few. Both outlast a change of model, since they describe the shop."""
    matches: list[tuple[int, int]] = []
    """At the end of each recent period, the chargebacks so far that found their transaction, and the others."""
    unmatched_share: float = 0.0
    """Of the recent chargebacks, while so many are unmatched or past the horizon that advice must wait. Otherwise 0."""

    def check_alerts(self, window: Window, validation: Validation, usual_rates: np.ndarray, arrivals: Arrivals) -> None:
        if self.alerts_are_paid:
            return
        # A flood of alerts need bring no more fraud, so no bin is expected to hold more than in validation.
        unjudged = (window.transactions - window.verdicts)[..., REVIEWED]
        volume = window.transactions.sum() / max(validation.transactions.sum(), 1)
        usual = np.minimum(1, volume * (validation.transactions + 0.3) / (window.transactions.sum(axis=(0, 2)) + 1e-9))
        expected = float(window.shares.estimate @ unjudged @ (usual_rates * usual))
        self.alerts_are_paid = window.charged_alerts >= max(_FEW * window.burstiness, _FAR_FEWER * expected)
        is_clear = arrivals.usable and expected >= _ENOUGH * window.burstiness
        is_short = is_clear and window.charged_alerts < _FAR_FEWER * expected
        self.alerts_are_stopped = not self.alerts_are_paid and (self.alerts_are_stopped or is_short)

    def check_matches(self, matched: int, unmatched: int, window: Window, rate: float) -> None:
        """Call it at the end of each period, with the chargebacks so far. ``rate`` is their usual share of traffic.

        Some are for transactions older than the pipeline, and a feed may also cover traffic that is not scored here.
        So it is not enough that many are unmatched: the matched must be too few as well.
        """
        self.matches, self.unmatched_share = [*self.matches, (matched, unmatched)][-max(_PERIODS) - 1 :], 0.0
        for periods in {min(periods, len(self.matches) - 1) for periods in _PERIODS} - {0}:
            found, lost = np.subtract(self.matches[-1], self.matches[-1 - periods]).tolist()
            buckets = periods * BUCKETS_PER_PERIOD
            # The least share of chargebacks that are for transactions as young as the window's.
            ours = float(window.shares.low[:buckets].mean())
            expected = rate * window.transactions[-buckets:].sum() * ours
            if lost >= _ENOUGH and found < (1 - _UNMATCHED) * ours * (found + lost) and found < _SHORT * expected:
                self.unmatched_share = max(self.unmatched_share, lost / (found + lost))
