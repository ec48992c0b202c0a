"""What the monitor tells a person."""

from typing import Any, Literal

from msgspec import Struct

FlagKind = Literal["refit", "retrain", "labels_stale", "drift"]


class Flag(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One entry when a flag is raised, and one with the same id when it clears."""

    id: str
    state: Literal["raised", "cleared"]
    kind: FlagKind
    severity: Literal["info", "warning", "critical"]
    model: str
    event_time: float
    message: str
    evidence: dict[str, Any]
    # The rest is for `refit` only.
    threshold: float | None = None
    recommended_threshold: float | None = None
    saving: float | None = None
    saving_low: float | None = None
    saving_high: float | None = None
    saving_unit: str | None = None
    alerts_per_day_before: float | None = None
    alerts_per_day_after: float | None = None
