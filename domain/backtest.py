"""The result of running the pipeline offline."""

from msgspec import Struct

from .deployment import Deployment
from .schema import Schema
from .standing import Standing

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


class Backtest(Standing, frozen=True, kw_only=True):
    repeats: int
    """Transactions of a loop's later passes."""
    threshold: float
    scenarios: list[Injected]
    strategies: list[Strategy]
    history: list[Deployment]
    schema: Schema
