"""What a table's columns mean."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from .policy import Costs
from .times import DAY

DEFAULT_HORIZON = 120 * DAY
"""Card networks give a cardholder about this long to dispute a payment."""
BUCKETS_PER_MONTH = 180


class Schema(Struct, frozen=True, kw_only=True):
    """The roles of a table's columns. A bundle stores it, so that files and topics are read as in training."""

    name: str
    time_column: str
    label_column: str
    numeric: tuple[str, ...]
    """Features that are numbers. The amount is among them unless it was ignored."""
    categorical: tuple[str, ...] = ()
    time_unit: float = 1.0
    """Seconds in one unit of a numeric time column."""
    fraud_values: tuple[str, ...] = ()
    """The labels that mean fraud, if not the usual ones."""
    id_column: str | None = None
    amount_column: str | None = None
    entity_column: str | None = None
    """The card or account."""
    label_time_column: str | None = None
    withheld: tuple[str, ...] = ()
    """Columns that are never sent: they give the label away, or the user ignored them."""
    has_calendar: bool = True
    """False where times count from the start of the data: there is an hour of day, but no weekday or date."""
    has_time_of_day: bool = True
    """False where times are dates alone, which are neither night nor day."""
    timezone: str = "UTC"
    currency: str = ""
    horizon: float = DEFAULT_HORIZON
    """The age, in seconds, at which a transaction with no label counts as legitimate."""
    history: bool = False
    """Whether the model also sees what the card did before, and the known frauds of the card and the merchant."""
    merchant_column: str | None = None
    """With history: a second key, such as a shop, a terminal or a payee."""
    habit_column: str | None = None
    """With history: the categorical feature whose share of each card's transactions is kept."""
    score_column: str | None = None
    """A score that someone else computes. It is then the only feature, and no transaction may lack it."""
    doubles: bool = False
    """Whether numeric features keep 64 bits, as an adopted model or score needs them to."""

    @property
    def number_type(self) -> type[np.floating]:
        return np.float64 if self.doubles else np.float32

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that features are made from, in the order that every array keeps."""
        return self.numeric + self.categorical

    @property
    def history_columns(self) -> dict[str, str | None]:
        """The columns that history is made from, by their roles."""
        roles = self.entity_column, self.merchant_column, self.amount_column, self.habit_column
        return dict(zip(("card", "merchant", "amount", "category"), roles, strict=True))

    @property
    def history_keys(self) -> tuple[str | None, str | None]:
        """The card and merchant columns, as far as a history needs them."""
        return (self.entity_column, self.merchant_column) if self.history else (None, None)

    def for_history(self) -> Schema:
        """With no features but those that history is made from."""
        return replace(self, numeric=(), categorical=(self.habit_column,) if self.habit_column else ())

    def currency_of(self, costs: Costs) -> str:
        """What may stand beside a cost at these prices. Amounts are always in ``currency``."""
        return self.currency if costs.are_money else ""


def shared_history(schemas: Sequence[Schema]) -> Schema | None:
    """One history for several models: each role has the column of the first schema that names one."""
    roles = "entity_column", "merchant_column", "amount_column", "habit_column"
    columns = {role: next(filter(None, (getattr(schema, role) for schema in schemas)), None) for role in roles}
    return replace(schemas[0], **columns).for_history() if schemas else None


def month_seconds(horizon: float) -> float:
    """The span that sets the pace of judging: 30 days, or the horizon if that is shorter, as for a small data set."""
    return min(horizon, 30 * DAY)


def bucket_seconds(horizon: float) -> float:
    """The step of event time by which the monitor judges and a replay marks its progress: 4 hours, or less."""
    return float(max(1, round(month_seconds(horizon) / BUCKETS_PER_MONTH)))
