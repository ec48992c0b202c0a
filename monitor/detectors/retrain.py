"""Decides when to raise and clear the `retrain` flag, which says that the model has got worse at any threshold.

The measure is the normalised cost: the cost at the best threshold, as a share of the loss with no model at all. More
fraud of the same kind leaves it alone. Fraud that the model cannot see drives it up, and so do honest high scores.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from ...domain import DeployedModel, Flag, ModelMetadata
from ...util.text import rounded, share
from ..settings import BUCKETS_PER_PERIOD
from .base import Detector, EstimateView, Now, strength

_RISE, _RELATIVE_RISE, _HOPELESS = 0.1, 0.25, 0.95
"""The normalised cost must rise by ten points or by a quarter, or be nearly that of having no model."""
_LIKELY, _SURE = 0.7, 0.98
_LASTING = 7 * BUCKETS_PER_PERIOD
"""A model is not worth retraining for a change that passes sooner, and has not recovered until it has for as long."""


class Baseline(Struct, frozen=True):
    """How a model usually does."""

    value: float = 0.0
    """The normalised cost."""
    frauds: float = 0.0
    """How many it was measured on."""
    loss: float = 0.0
    """With no model, per transaction. 0 if that is unknown."""


class RetrainState(Struct):
    baseline: Baseline = field(default_factory=Baseline)
    """From the model's first month on this stream."""
    learning_until: int | None = None
    recoveries: int = 0
    """How often this model's flag has cleared. Each time doubles the wait, so a cause that returns opens few."""


class _Finding(NamedTuple):
    usual: Baseline
    limit: float
    """The normalised cost past which the model needs retraining."""
    shares: np.ndarray
    """Draws of the normalised cost."""
    worth: np.ndarray
    """Draws of what a model as good as this one was would save a day."""
    since: int
    """The bucket since which the model has been on its present side of the way to that limit."""


class RetrainDetector(Detector[RetrainState]):
    def on_deploy(self, now: Now, old: DeployedModel | None, new: DeployedModel, metadata: ModelMetadata) -> None:
        if old is not None and (old.model, old.policy.costs) != (new.model, new.policy.costs):
            self.state.baseline, self.state.learning_until, self.state.recoveries = Baseline(), None, 0
        if old is not None and old.model != new.model:
            self.flags.clear("retrain", now.time, f"Model {old.model} was replaced by {new.model}.")

    def on_estimate(self, now: Now, view: EstimateView) -> None:
        if not (self.settings.retrain and view.can_advise):
            return
        self._learn_baseline(view)
        found, curve = self._find(view), view.curve
        age, halfway = view.estimate.window.end - found.since, (found.usual.value + found.limit) / 2
        if "retrain" in self.flags.open:
            if np.mean(found.shares < halfway) >= 0.8 and age >= _LASTING:
                self.state.recoveries += 1
                self.flags.clear("retrain", now.time, "The model does well enough again.")
                return
        else:
            # Where moving the threshold would win back much of the loss, that comes first, unless a month fails to
            # prove it.
            mendable = curve.cost[curve.current] - curve.cost[curve.within_limits].min(initial=np.inf)
            is_young = age < self.settings.month_buckets
            waits = mendable > found.worth.mean() / 4 and (is_young or "refit" in self.flags.open)
            if waits or age < _LASTING * 2**self.state.recoveries or _chance(found) < _SURE:
                return
        self.flags.raise_or_update("retrain", now.model, now.time, **self._advice(found, now, view))

    def shown(self, flag: Flag, now: Now, view: EstimateView) -> Flag:
        return replace(flag, **self._advice(self._find(view), now, view)) if flag.kind == "retrain" else flag

    def suspicion(self, now: Now, view: EstimateView) -> str | None:
        if "retrain" in self.flags.open:
            return None
        found = self._find(view)
        return self._doubled(found.usual, now, view) or self._probably_worse(found)

    def _doubled(self, usual: Baseline, now: Now, view: EstimateView) -> str | None:
        curve, wording = view.curve, now.wording
        # At the present threshold, since one that was always dear is no change.
        before = usual.value * usual.loss * view.estimate.count.sum() * curve.over_the_best(view.estimate.as_validated)
        ratios = curve.draws[:, curve.current] / max(before, 1e-9)
        if np.median(ratios) < 2 or np.quantile(ratios, 0.1) < 1.5:
            return None
        present, before = (cost * wording.saving_days for cost in (curve.cost[curve.current], before))
        return (
            f"The cost has doubled, or more: it runs at {wording.saving(present)}, where this much traffic used to "
            f"cost {rounded(before)}. Look at the newest alerts and chargebacks for the cause."
        )

    def _probably_worse(self, found: _Finding) -> str | None:
        if "refit" in self.flags.open or _chance(found) < _LIKELY:
            return None
        return (
            f"The model has probably got worse, but that is not yet proven. {_share_text(found)} Look at the newest "
            "alerts and chargebacks for the cause. A `retrain` flag follows if it lasts."
        )

    def _learn_baseline(self, view: EstimateView) -> None:
        """The stream soon holds far more frauds than the validation rows did."""
        state, estimate = self.state, view.estimate
        if state.learning_until is None:
            state.learning_until = max(estimate.window.first + self.settings.month_buckets, estimate.window.end)
        if estimate.window.end <= state.learning_until and "retrain" not in self.flags.open:
            first = estimate.regimes[0]
            cost, loss = view.curve.performance(first)
            frauds = estimate.evidence.frauds[: first.end - estimate.window.first].sum()
            state.baseline = Baseline(cost / loss, max(float(frauds), 0.0), loss)

    def _usual(self, view: EstimateView) -> Baseline:
        """Validation and the first month together."""
        (cost, loss), own = view.curve.performance(view.estimate.as_validated), self.state.baseline
        frauds = float(view.estimate.validation.frauds.sum()) + own.frauds
        weight = own.frauds / max(frauds, 1)
        return Baseline(cost / loss + weight * (own.value - cost / loss), frauds, own.loss or loss)

    def _find(self, view: EstimateView) -> _Finding:
        usual, curve, estimate = self._usual(view), view.curve, view.estimate
        best = curve.draws[:, curve.cost.argmin()]
        # A baseline from few frauds may have been lucky.
        frauds = usual.frauds / estimate.window.burstiness * (curve.loss**2 / curve.loss_squared).mean()
        luck = 2 * math.sqrt(max(usual.value * (1 - usual.value), 0.01) / max(frauds, 1))
        rise = max(min(_RISE, _RELATIVE_RISE * usual.value), luck + 0.02)
        limit = min(usual.value + rise, max(_HOPELESS, usual.value + 0.02))
        # When fraud falls, the same false alerts are a larger share of it. That is no fault of the model's.
        worth = best - usual.value * np.maximum(curve.loss_draws, usual.loss * estimate.count.sum())
        is_worse = [cost / loss > (usual.value + limit) / 2 for cost, loss in map(curve.performance, estimate.regimes)]
        ends = [one.end for one, worse in zip(estimate.regimes, is_worse, strict=True) if worse != is_worse[-1]]
        return _Finding(usual, limit, best / curve.loss_draws, worth, max(ends, default=estimate.window.first))

    def _advice(self, found: _Finding, now: Now, view: EstimateView) -> dict[str, Any]:
        wording, since = now.wording, float(found.since * self.settings.bucket_seconds)
        worth = np.maximum([found.worth.mean(), *np.quantile(found.worth, [0.05, 0.95])], 0) * wording.saving_days
        (saving, low, high), present = worth.tolist(), float(found.shares.mean())
        message = (
            f"Retrain: this model has got worse. {_share_text(found)} Undoing that would save "
            f"{wording.saving(saving)} ({rounded(low)} to {rounded(high)}), beyond any move of τ. Start with "
            "`tauwatch export --out recent.parquet`, or see `tauwatch model list` if a new model runs in shadow."
        )
        evidence = {
            "since": since,
            "loss_share": present,
            "usual_loss_share": found.usual.value,
            "tolerated_loss_share": found.limit,
            **strength(_chance(found), view.estimate),
        }
        figures = {"saving": saving, "saving_low": low, "saving_high": high, "saving_unit": wording.saving_unit}
        return {"message": message, "evidence": evidence, **figures}


def _share_text(found: _Finding) -> str:
    return (
        f"At the best threshold, the cost is now {share(float(found.shares.mean()))} of what it would be with no "
        f"model, where it used to be {share(found.usual.value)}."
    )


def _chance(found: _Finding) -> float:
    return float(np.mean((found.shares > found.limit) & (found.worth > 0)))
