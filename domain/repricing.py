"""Where the thresholds go when the prices or the model change."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from .deployment import ValidationSample
from .policy import Costs, Policy

_STEPS_BETWEEN_CANDIDATES = 300


class SetPrices(Struct, frozen=True):
    """The prices that were set by hand, which hold for every model. None leaves a model its own."""

    fn: float | None = None
    fp: float | None = None

    def after_setting(self, costs: Costs) -> SetPrices:
        return SetPrices(self.fn if costs.by_amount else costs.fn, costs.fp)

    def over(self, earlier: SetPrices) -> SetPrices:
        return SetPrices(self.fn or earlier.fn, self.fp or earlier.fp)

    def applied_to(self, costs: Costs) -> Costs:
        """A model that prices a miss at its amount goes on doing so, since its threshold has no meaning otherwise."""
        priced = replace(costs, fn=costs.fn if costs.by_amount else self.fn or costs.fn, fp=self.fp or costs.fp)
        return priced.as_given() if self.fp else priced

    def hold_in(self, costs: Costs) -> bool:
        return self.applied_to(costs).as_given() == costs.as_given()


def repriced(policy: Policy, costs: Costs, reference: ValidationSample) -> Policy:
    """Move the threshold as far as break-even has moved, which keeps what earlier re-fits have learned."""
    priced = replace(policy, costs=costs)
    if costs.as_given() == policy.costs.as_given():
        return priced
    # By amount, the prices are already part of the risk that the threshold is compared with.
    is_moved = not policy.weighs_amounts and costs.break_even != policy.costs.break_even
    threshold = priced.risk_at(policy.log_loss_ratio(policy.threshold)) if is_moved else policy.threshold
    edges = np.unique([*policy.candidates, *policy.bounds])
    finer = np.linspace(edges[:-1], edges[1:], _STEPS_BETWEEN_CANDIDATES + 1)[1:].T.ravel()
    threshold = max(threshold, min(policy.threshold, finer[0]))  # the very lowest would alert on everything
    candidates = np.append(threshold, finer[threshold < finer])
    shares, precision = alerts_in_validation(priced, candidates, reference)
    allowed = policy.limits.allow(shares * reference.transactions_per_day, precision)
    return replace(priced, threshold=float(candidates[allowed][0]) if allowed.any() else policy.threshold)


def declining_like(policy: Policy, before: Policy) -> Policy:
    """Declines outlast a change of model. A model that has no limit of its own gets one that is as sure of fraud."""
    if before.decline_above is None:
        return replace(policy, decline_above=None)
    if policy.decline_above is not None:
        return policy
    return replace(policy, decline_above=policy.risk_at(before.log_loss_ratio(before.decline_above)))


def alerts_in_validation(
    policy: Policy, thresholds: np.ndarray, reference: ValidationSample
) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold, the share of rows that it alerts on, and its precision."""

    def alerted(scores: list[float], amounts: list[float | None], weights: np.ndarray) -> np.ndarray:
        risks = policy.risk(np.array(scores), np.array(amounts, float))
        order = np.argsort(risks)
        below = np.append(0, np.cumsum(weights[order]))
        return below[-1] - below[np.searchsorted(risks[order], thresholds)]

    weights = np.array(reference.legitimate_weights)
    caught = alerted(reference.fraud_scores, reference.fraud_amounts, np.ones(len(reference.fraud_scores)))
    alerts = caught + alerted(reference.legitimate_scores, reference.legitimate_amounts, weights)
    shares = alerts / (weights.sum() + len(reference.fraud_scores))
    return shares, np.divide(caught, alerts, out=np.ones(len(alerts)), where=alerts > 0)
