"""Automatic mode: moves τ to the cheapest point of the cost curve. It waits for no proof, since waiting costs money."""

from ...domain import ThresholdChange
from ...domain.policy import USUAL_CANDIDATES
from ...util.text import threshold_text
from .base import Detector, EstimateView, Now

# A move must save this share of the cost, and what it may gain must be so many times what it may lose. With less,
# τ would twitch. A bare probability would not do: a likely small loss is worth an unlikely large gain.
_SMALLEST_SAVING, _GAIN_TO_LOSS = 0.0075, 6
_LOWEST, _HIGHEST = map(USUAL_CANDIDATES.index, (0.01, 0.95))
_LUMPY = 3
"""Past this overdispersion, a few clusters decide the estimate and its errors have long tails, so the bar rises too."""


class AutoThreshold(Detector[None]):
    def on_estimate(self, now: Now, view: EstimateView) -> ThresholdChange | None:
        settings, estimate, wording = self.settings, view.estimate, now.wording
        if not (settings.auto and view.is_live and view.can_advise):
            return None
        curve, thresholds = view.curve, estimate.thresholds
        low, high = settings.min_threshold, settings.max_threshold
        bounded = thresholds >= (estimate.policy.candidates[_LOWEST] if low is None else low)
        bounded &= thresholds <= (estimate.policy.candidates[_HIGHEST] if high is None else high)
        is_within_limits = curve.within_limits[curve.current]
        if is_within_limits:
            needed = _GAIN_TO_LOSS * max(1, estimate.burstiness / _LUMPY)
            move = curve.best_move(_SMALLEST_SAVING, bounded & (curve.gain_to_loss() >= needed))
        else:
            move = curve.cheapest_within_limits(bounded)
        if move is None:
            return None
        new, since = float(thresholds[move.candidate]), float(estimate.since * settings.bucket_seconds)
        before, after = threshold_text(estimate.policy.threshold), threshold_text(new)
        reason = (
            f"Moving τ from {before} to {after} should save {wording.saving(move.saving * wording.saving_days)}, "
            f"judging by the traffic since {wording.time(since)}."
            if is_within_limits
            else f"τ = {before} breaks the limits on alerts, and {after} is the cheapest that keeps them."
        )
        evidence = {
            "since": since,
            "cost_per_day_before": float(curve.cost[curve.current]),
            "cost_per_day_after": float(curve.cost[move.candidate]),
            "alerts_per_day_before": float(curve.alerts[curve.current]),
            "alerts_per_day_after": float(curve.alerts[move.candidate]),
        }
        return ThresholdChange(new, now.time, reason, evidence)
