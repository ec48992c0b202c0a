"""Figures as text for a page."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..domain import Deployment, Schema
from ..domain.flags import FLAG_KINDS
from ..domain.times import DAY, HOUR, format_duration, format_time
from ..util.text import costs_text, share, threshold_text

_ACTIONS = {
    "deploy": "Model deployed",
    "shadow": "Shadow changed",
    "promote": "Shadow promoted",
    "set": "Set by hand",
    "apply": "Advice applied",
    "costs": "Costs changed",
    "decline": "Declines changed",
    "auto": "Moved automatically",
    "rollback": "Rolled back",
    "rollback_model": "Model rolled back",
}
_UNKNOWN = "–"


class Unit(NamedTuple):
    name: str
    seconds: float


@dataclass(frozen=True)
class Wording:
    """Templates know it as ``say``."""

    schema: Schema | None
    deployment: Deployment | None

    @property
    def has_calendar(self) -> bool:
        return self.schema is None or self.schema.has_calendar

    @property
    def currency(self) -> str:
        """Of costs."""
        return self.schema.currency_of(self.deployment.active.policy.costs) if self.schema and self.deployment else ""

    @property
    def cost_title(self) -> str:
        return f"Cost in {self.currency}" if self.currency else "Cost"

    @property
    def unit(self) -> Unit:
        """Of time, in charts."""
        return Unit("hour", HOUR) if self.schema and self.schema.horizon < 7 * DAY else Unit("day", DAY)

    def time(self, seconds: float | None) -> str:
        """Event time."""
        return _UNKNOWN if seconds is None else format_time(seconds, self.has_calendar)

    def wall_time(self, seconds: float) -> str:
        return format_time(seconds)

    def duration(self, seconds: float | None) -> str:
        return _UNKNOWN if seconds is None else format_duration(seconds)

    def count(self, value: float | None) -> str:
        return _UNKNOWN if value is None else f"{round(value):,}"

    def money(self, cost: float) -> str:
        return f"{self.currency} {cost:z,.0f}".strip()

    def amount(self, value: float, places: int) -> str:
        return f"{self.schema.currency if self.schema else ''} {value:z,.{places}f}".strip()

    def share(self, value: float | None) -> str:
        return _UNKNOWN if value is None else share(value)

    threshold = staticmethod(threshold_text)
    thresholds = staticmethod(lambda values: list(map(threshold_text, values)))
    costs = staticmethod(costs_text)

    def value(self, value: float | str | None) -> str:
        """Of a feature."""
        if isinstance(value, str):
            return value
        if value is None or math.isnan(value):
            return "missing"
        return f"{value:,.2f}".removesuffix(".00") if 1 <= abs(value) < 1e15 else f"{value:.3g}"

    def flag(self, kind: str) -> str:
        return FLAG_KINDS[kind].title

    def action(self, action: str) -> str:
        return _ACTIONS[action]
