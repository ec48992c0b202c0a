"""Choosing the threshold that costs least, by one of two rules.

`argmin` tries every threshold on the validation rows and takes the cheapest, as in "Cost-sensitive random forest with
adaptive threshold optimization for imbalanced financial fraud detection" (Frontiers in Artificial Intelligence, 2026).
`calibrated` takes the score at which an alert breaks even, at a fraud probability of fp / (fn + fp). It varies less
where frauds are few.

With scores that are true probabilities, a miss at 9 and a false alert at 1, both should come near 0.1:

>>> random = np.random.default_rng(0)
>>> scores = random.beta(0.5, 4, 100_000)
>>> frauds = random.random(100_000) < scores
>>> rows = LabelledScores(scores, frauds, amounts=np.ones(100_000), weights=np.ones(100_000), per_day=1000)
>>> [round(choose_policy(rows, rule, Costs(fn=9, fp=1), Limits()).threshold, 2) for rule in ("argmin", "calibrated")]
[0.11, 0.1]
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...domain import Costs, Limits, Policy, TauwatchError
from ..options import Rule
from ..rows import LabelledScores
from .calibration import fit_calibration
from .candidates import candidate_scores, round_threshold

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class ThresholdSweep:
    """Every decision that a threshold can make on some rows, from the fewest alerts to the most."""

    thresholds: Floats
    """Each lies midway between two neighbouring risks."""
    caught: Floats
    false_alerts: Floats
    missed_cost: Floats
    review_cost: Floats
    alerts_per_day: Floats

    @property
    def cost(self) -> Floats:
        return self.missed_cost + self.review_cost

    @property
    def precision(self) -> Floats:
        """0 where nothing is alerted."""
        return self.caught / np.maximum(self.caught + self.false_alerts, np.finfo(float).tiny)

    def within(self, limits: Limits) -> NDArray[np.bool_]:
        return limits.allow(self.alerts_per_day, self.precision)


def sweep(rows: LabelledScores, policy: Policy, frauds: Floats | None = None) -> ThresholdSweep:
    """``frauds`` gives each row's probability of fraud, to stand in place of its label."""
    risks, index = np.unique(policy.risk(rows.scores, rows.amounts), return_inverse=True)
    low, high = min(policy.bounds[0], risks[0]), max(policy.bounds[1], risks[-1])
    lower, upper = np.append(low, risks)[::-1], np.append(risks, high)[::-1]
    thresholds = np.maximum((lower + upper) / 2, np.nextafter(lower, np.inf))
    thresholds[-1] = (low + upper[-1]) / 2
    # No threshold lets a risk at the top of the scale pass.
    possible = thresholds <= high
    thresholds = thresholds.clip(*policy.bounds)

    def alerted(values: Floats) -> Floats:
        return np.append(0.0, np.bincount(index, values)[::-1].cumsum())[possible]

    fraud_weights = rows.weights * (rows.frauds if frauds is None else frauds)
    caught, false_alerts = alerted(fraud_weights), alerted(rows.weights - fraud_weights)
    saved = alerted(fraud_weights * policy.costs.of_missing(rows.amounts))
    alerts_per_day = alerted(np.ones(len(rows))) / len(rows) * rows.per_day
    return ThresholdSweep(
        thresholds[possible], caught, false_alerts, saved[-1] - saved, false_alerts * policy.costs.fp, alerts_per_day
    )


def choose_policy(rows: LabelledScores, rule: Rule, costs: Costs, limits: Limits, on_score: bool = False) -> Policy:
    calibration = fit_calibration(rows)
    any_threshold = 0.5 if costs.by_amount and not on_score else calibration.bounds[1]
    policy = Policy(any_threshold, costs, calibration, limits, on_score=on_score)
    policy = _within_limits(rows, rule, replace(policy, threshold=break_even_threshold(policy)))
    if rows.scale == "forest":
        return policy
    threshold = policy.threshold if policy.weighs_amounts else round_threshold(policy.threshold, rows.scores)
    return replace(policy, threshold=threshold, candidate_scores=candidate_scores(policy, rows.scores))


def _within_limits(rows: LabelledScores, rule: Rule, policy: Policy) -> Policy:
    """From a policy that breaks even."""
    limits = policy.limits
    if rule == "calibrated" and limits == Limits():
        return policy
    swept = sweep(rows, policy)
    allowed, cost = swept.within(limits), swept.cost
    if limits != Limits() and not (allowed & (swept.caught > 0)).any():
        raise TauwatchError(_why_no_threshold(swept, limits))
    if rule == "calibrated":
        alerts = np.count_nonzero(policy.decide(rows.scores, rows.amounts))
        if allowed[np.searchsorted(swept.alerts_per_day, alerts / len(rows) * rows.per_day)]:
            return policy
        cost = sweep(rows, policy, policy.calibration.probability(rows.scores)).cost
    # Of equal costs, the first has the fewest alerts.
    return replace(policy, threshold=float(swept.thresholds[np.where(allowed, cost, np.inf).argmin()]))


def break_even_threshold(policy: Policy) -> float:
    """The lowest risk at which an alert pays, by the policy's own calibration."""
    return policy.risk_at(0)


def _why_no_threshold(swept: ThresholdSweep, limits: Limits) -> str:
    catching = swept.caught > 0
    few_enough = catching & swept.within(Limits(max_alerts_per_day=limits.max_alerts_per_day))
    if not few_enough.any():
        return (
            f"no threshold keeps to {limits.max_alerts_per_day:g} alerts a day: on the validation rows, "
            f"catching any fraud takes {swept.alerts_per_day[catching].min():,.1f}"
        )
    return (
        f"no threshold reaches a precision of {limits.min_precision:g}: "
        f"the best on the validation rows is {swept.precision[few_enough].max():.3f}"
    )
