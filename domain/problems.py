"""A fault of the pipeline or of its inputs, as against a flag, which is about the model."""

from typing import Literal

from msgspec import Struct

Health = Literal["ok", "watch", "act", "problem"]
ProblemKind = Literal[
    "not_started",
    "no_scorer",
    "no_monitor",
    "worker_lost",
    "worker_stuck",
    "kafka_away",
    "redis_away",
    "redis_full",
    "redis_unsafe",
    "no_traffic",
    "dead_letters",
    "decisions",
    "no_history",
    "unreadable_labels",
    "stray_times",
    "replay",
    "webhook",
]


class Problem(Struct, frozen=True):
    kind: ProblemKind
    message: str
    """The cause, and the next step."""


def redis_away(error: Exception) -> Problem:
    return Problem(
        "redis_away", f"{str(error).rstrip('.')}. Nothing is scored until it is back; the services then go on."
    )
