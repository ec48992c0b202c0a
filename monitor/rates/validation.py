"""What a model's validation rows lead one to expect, before any label from the stream."""

from typing import NamedTuple

import numpy as np

from ...domain import Policy, ValidationSample
from ..aggregates.grid import BINS, candidate_thresholds, correlation
from ..aggregates.histograms import DECLINED, REVIEWED, SIDES

_NEIGHBOURS = correlation(6.0), correlation(2.0)


class Validation(NamedTuple):
    """By risk bin."""

    transactions: np.ndarray
    frauds: np.ndarray
    loss: np.ndarray
    loss_squared: np.ndarray
    """What the frauds would cost if all were missed, and the sum of the squares."""
    calibrated: np.ndarray
    """The fraud rate that the bundle's calibration gives."""
    passed: np.ndarray
    """Whether the bin is under the threshold."""
    per_day: float
    fraud_rates: np.ndarray
    """Per transaction, the frauds on each side. Those that pass and those for review are never quite none."""
    declined_rate: float
    """The share of frauds among declined transactions. With no declines, that among all alerts."""

    @classmethod
    def of(cls, reference: ValidationSample, policy: Policy) -> Validation:
        grid, costs = candidate_thresholds(policy), policy.costs
        known = np.array(reference.fraud_scores), np.array(reference.fraud_amounts, float)
        others = np.array(reference.legitimate_scores), np.array(reference.legitimate_amounts, float)
        of_frauds, of_others = (np.searchsorted(grid, policy.risk(*rows), side="right") for rows in (known, others))
        losses, weights = costs.of_missing(known[1]), np.array(reference.legitimate_weights)
        frauds, loss, squared = (np.bincount(of_frauds, one, BINS).astype(float) for one in (None, losses, losses**2))
        transactions = frauds + np.bincount(of_others, weights, BINS)

        middles = (np.append(policy.bounds[0], grid) + np.append(grid, policy.bounds[1])) / 2
        if policy.weighs_amounts:  # a risk is the loss of passing, as a share of that and the loss of alerting
            calibrated = (
                middles * costs.fp / (middles * costs.fp + (1 - middles) * loss_per_fraud(frauds, loss, costs.fn))
            )
        else:
            calibrated = policy.calibration.probability(middles)
            if policy.calibration.knots:  # on an unknown scale, a bin's rows may lie far from its middle
                sums = np.bincount(of_others, weights * policy.calibration.probability(others[0]), BINS)
                calibrated = (sums + calibrated) / (transactions - frauds + 1)
        passed, per_day = (
            np.arange(BINS) <= grid.searchsorted(policy.threshold),
            max(reference.transactions_per_day, 1.0),
        )
        by_side = np.bincount(policy.actions(*known), minlength=SIDES)
        rates = (by_side + np.array([0.5, 0.5, 0])) / (transactions.sum() + 1000)
        least = REVIEWED if policy.decline_above is None else DECLINED
        right, wrong = by_side[least:].sum(), weights[policy.actions(*others) >= least].sum()
        calibrated, declined_rate = np.clip(calibrated, 1e-6, 0.999), float((right + 0.5) / (right + wrong + 1))
        return cls(transactions, frauds, loss, squared, calibrated, passed, per_day, rates, declined_rate)


def loss_per_fraud(frauds: np.ndarray, loss: np.ndarray, typical: float) -> np.ndarray:
    """By bin. One with few frauds borrows from its neighbours, first the wider and then the nearer ones."""
    usual = np.full(BINS, (loss.sum() + typical) / (frauds.sum() + 1))
    for neighbours in _NEIGHBOURS:
        usual = (neighbours @ loss + usual) / (neighbours @ frauds + 1)
    return (loss + 2 * usual) / (frauds + 2)
