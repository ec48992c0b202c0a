"""Which model and policy a pipeline runs, and what the monitor needs to know of a model."""

import math
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from .policy import Policy
from .schema import Schema


class ValidationSample(Struct, frozen=True):
    """How a model did on the rows that its threshold was chosen on."""

    fraud_scores: list[float]
    fraud_amounts: list[float | None]
    """None is a missing amount, since JSON has no NaN."""
    legitimate_scores: list[float]
    legitimate_amounts: list[float | None]
    legitimate_weights: list[float]
    """Legitimate rows are sampled, high scores in full: each stands for this many."""
    transactions_per_day: float


def stored_amounts(amounts: NDArray[np.floating]) -> list[float | None]:
    """Amounts as a `ValidationSample` holds them. ``np.array(stored, float)`` turns them back."""
    return [None if math.isnan(amount) else amount for amount in amounts.tolist()]


class ModelMetadata(Struct, frozen=True):
    """All of a bundle that the monitor and the dashboard need."""

    id: str
    schema: Schema
    policy: Policy
    """The policy that training chose."""
    reference: ValidationSample
    description: str = ""


class DeployedModel(Struct, frozen=True):
    """A threshold means nothing apart from its model, so the two travel together."""

    model: str
    policy: Policy

    def at(self, threshold: float) -> DeployedModel:
        return DeployedModel(self.model, replace(self.policy, threshold=threshold))


ChangeKind = Literal[
    "deploy", "shadow", "promote", "set", "apply", "costs", "decline", "auto", "rollback", "rollback_model"
]


class Deployment(Struct, frozen=True, kw_only=True):
    """One revision of what a pipeline runs, with when and why it came to be."""

    revision: int
    active: DeployedModel
    shadow: DeployedModel | None = None
    action: ChangeKind = "deploy"
    reason: str = ""
    evidence: dict[str, Any] = {}
    changed_at: float = 0.0
    """Wall time."""
    event_time: float | None = None
    """The pipeline's own time at the change; None before its first transaction."""

    def revised(
        self,
        action: ChangeKind,
        reason: str,
        evidence: dict[str, Any],
        now: float,
        event_time: float | None,
        **changes: Any,
    ) -> Deployment:
        when = {"changed_at": now, "event_time": event_time}
        return replace(
            self, revision=self.revision + 1, action=action, reason=reason, evidence=evidence, **when, **changes
        )

    def moved(self, move: ThresholdChange, now: float) -> Deployment:
        return self.revised(
            "auto", move.reason, move.evidence, now, move.event_time, active=self.active.at(move.threshold)
        )


class ThresholdChange(Struct, frozen=True):
    """A change of threshold that the monitor makes by itself, in automatic mode."""

    threshold: float
    event_time: float
    reason: str
    evidence: dict[str, Any] = {}
