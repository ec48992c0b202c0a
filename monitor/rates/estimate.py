"""What the rate model hands to the cost and to the detectors."""

from dataclasses import dataclass

import numpy as np

from ...domain import Policy
from ..aggregates.grid import candidate_thresholds
from ..aggregates.window import Window
from ..settings import RECENT_BUCKETS
from .changes import NONE
from .evidence import Evidence
from .regime import Mixture, Regime, chance_of_passing
from .validation import Validation

ENOUGH_FRAUDS, ENOUGH_VERDICTS = 10, 30


@dataclass(frozen=True)
class Estimate:
    """What is known of the active model's fraud rates."""

    policy: Policy
    window: Window
    evidence: Evidence
    validation: Validation
    as_validated: Regime
    regimes: list[Regime]
    """Those of the window, oldest first."""
    present: Mixture
    count: np.ndarray
    """By bin, the present transactions a day."""
    label_dispersion: np.ndarray
    burstiness: float

    @property
    def thresholds(self) -> np.ndarray:
        """The candidates. Candidate j alerts on the bins after j."""
        return candidate_thresholds(self.policy)

    @property
    def current(self) -> int:
        """Which of them is in force."""
        return int(self.thresholds.searchsorted(self.policy.threshold))

    @property
    def since(self) -> int:
        """The bucket of the last change that is more likely than not."""
        return max((one.start for one in self.regimes if one.kinds[NONE] < 0.5), default=self.window.first)

    @property
    def before(self) -> Regime:
        """The regime before that change."""
        return next((one for one in reversed(self.regimes) if one.start < self.since), self.as_validated)

    @property
    def chance_of_passing(self) -> float:
        """That things are as before within a week."""
        changed = next((one for one in self.regimes if one.start == self.since), self.regimes[0])
        return chance_of_passing(changed, self.window.end, RECENT_BUCKETS)

    @property
    def is_informed(self) -> bool:
        """Whether labels from the stream stand behind it, and not only the validation rows."""
        return self.window.tally.frauds.sum() >= ENOUGH_FRAUDS or self.window.verdicts.sum() >= ENOUGH_VERDICTS
