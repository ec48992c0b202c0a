"""Which model and policy a pipeline runs, and what the monitor needs to know of a model."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from .policy import Policy
from .schema import Schema


class Reference(Struct, frozen=True):
    """How a model did on the rows that its threshold was chosen on."""

    fraud_scores: list[float]
    fraud_amounts: list[float]
    legitimate_scores: list[float]
    legitimate_amounts: list[float]
    legitimate_weights: list[float]
    """Legitimate rows are sampled, high scores in full: each stands for this many."""
    transactions_per_day: float


class ModelCard(Struct, frozen=True):
    """A bundle without its forest."""

    id: str
    schema: Schema
    policy: Policy
    """The policy that training chose."""
    reference: Reference
    description: str = ""


class Choice(Struct, frozen=True):
    """A threshold means nothing apart from its model, so the two travel together."""

    model: str
    policy: Policy

    def at(self, threshold: float) -> "Choice":
        return Choice(self.model, replace(self.policy, threshold=threshold))


Action = Literal["deploy", "shadow", "promote", "set", "apply", "costs", "auto", "rollback", "rollback_model"]


class Deployment(Struct, frozen=True, kw_only=True):
    """One revision of what a pipeline runs, with when and why it came to be."""

    revision: int
    active: Choice
    shadow: Choice | None = None
    action: Action = "deploy"
    reason: str = ""
    evidence: dict[str, Any] = {}
    changed_at: float = 0.0
    """Wall time."""
    event_time: float | None = None
    """The pipeline's own time at the change; None before its first transaction."""

    def revised(
        self,
        action: Action,
        reason: str,
        evidence: dict[str, Any],
        now: float,
        event_time: float | None,
        **changes: Any,
    ) -> "Deployment":
        when = {"changed_at": now, "event_time": event_time}
        return replace(
            self, revision=self.revision + 1, action=action, reason=reason, evidence=evidence, **when, **changes
        )

    def moved(self, move: "Move", now: float) -> "Deployment":
        return self.revised(
            "auto", move.reason, move.evidence, now, move.event_time, active=self.active.at(move.threshold)
        )


class Move(Struct, frozen=True):
    """A change of threshold that the monitor makes by itself, in automatic mode."""

    threshold: float
    event_time: float
    reason: str
    evidence: dict[str, Any] = {}
