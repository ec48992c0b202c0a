"""The result of running the pipeline offline. It shares its first fields with `status`."""

from msgspec import Struct

from .deployment import Deployment
from .raised import RaisedFlag
from .schema import Schema
from .snapshot import Cost, Snapshot

STRATEGIES = {
    "keep": "keep the threshold",
    "follow": "follow the flags",
    "auto": "automatic mode",
    "hindsight": "hindsight",
}


class Strategy(Struct, frozen=True):
    """One way of steering the threshold, priced with the file's true labels."""

    name: str
    cost: float
    saving: float
    """Against keeping the threshold."""
    alerts: int
    missed: int
    false_alerts: int
    thresholds: list[float]
    """Each that it used, in turn."""


class Injected(Struct, frozen=True):
    name: str
    start: float


class Backtest(Struct, frozen=True, kw_only=True):
    summary: str
    transactions: int
    repeats: int
    """Transactions of a loop's later passes."""
    alerts: int
    dead_letters: int = 0
    duplicates: int
    threshold: float
    cost: Cost
    flags: list[RaisedFlag]
    scenarios: list[Injected]
    strategies: list[Strategy]
    history: list[Deployment]
    schema: Schema
    monitor: Snapshot
