"""Which learner costs less as `train` would ship it, and whether the test rows can tell."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..options import Learner
from ..training.trainer import Report, Training

TITLES: dict[Learner, str] = {"forest": "the forest", "boosting": "boosting"}
_DRAWS = 2000


class LearnerComparison(Struct, frozen=True, kw_only=True):
    reports: dict[Learner, Report]
    """What `train` gives with each learner that it can train."""
    cheaper: Learner
    """On the test rows. A tie goes to the forest."""
    saving: float
    noise: float
    """Between two learners that are equally good, 95% of savings are no greater than this."""
    within_noise: bool
    verdict: str
    command: str | None = None
    """What trains the cheaper one. Only `tauwatch evaluate` knows the options to repeat."""


def compare_learners(
    trained: Mapping[Learner, Training], failures: Mapping[Learner, str], cards: Sequence[str] | None
) -> LearnerComparison:
    """``cards`` are those of the test rows."""
    reports: dict[Learner, Report] = {learner: trained[learner].report for learner in TITLES if learner in trained}
    cheaper = min(reports, key=lambda learner: reports[learner].test.cost)
    other: Learner = next(learner for learner in TITLES if learner != cheaper)
    name = TITLES[cheaper].capitalize()
    if other in failures:
        verdict = f"Only {TITLES[cheaper]} can be trained so. With {TITLES[other]}, {failures[other]}."
        return LearnerComparison(
            reports=reports, cheaper=cheaper, saving=0, noise=0, within_noise=True, verdict=verdict
        )

    differences = _row_costs(trained[other]) - _row_costs(trained[cheaper])
    saving, noise = float(differences.sum()), noise_of(differences, cards)
    within_noise = saving <= noise or bool(np.isclose(saving, noise))
    low, high = reports[cheaper].test.cost, reports[other].test.cost
    verdict = f"{name} costs less on the test rows: {low:,.0f}, against {high:,.0f} for {TITLES[other]}. "
    if low == high:
        verdict = f"Both learners cost {low:,.0f} on the test rows, so these rows do not show which is better."
    elif within_noise:
        verdict += f"That is within noise, which reaches {noise:,.0f}, so these rows do not show which is better."
    else:
        verdict += f"Noise explains a difference of at most {noise:,.0f}."
    return LearnerComparison(
        reports=reports, cheaper=cheaper, saving=saving, noise=noise, within_noise=within_noise, verdict=verdict
    )


def noise_of(differences: NDArray[np.float64], cards: Sequence[str] | None) -> float:
    """A paired permutation test at 5%. A card's rows change sides together, since its frauds come in bursts."""
    rows = np.flatnonzero(differences)
    groups = [(cards and cards[row]) or f"row {row}" for row in rows.tolist()]
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], differences[rows])
    random = np.random.default_rng(0)
    totals = [abs(random.choice((-1, 1), len(sums)) @ sums) for _ in range(_DRAWS)]
    return float(np.quantile(totals, 0.95, method="higher"))


def _row_costs(done: Training) -> NDArray[np.float64]:
    rows, policy = done.test, done.bundle.policy
    errors = policy.decide(rows.scores, rows.amounts) != rows.frauds
    return errors * rows.weights * np.where(rows.frauds, policy.costs.of_missing(rows.amounts), policy.costs.fp)
