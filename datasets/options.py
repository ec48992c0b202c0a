"""The options for reading a table: what the user knows and the file does not say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ColumnChoices:
    time_column: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    amount_column: str | None = None
    entity_column: str | None = None
    merchant_column: str | None = None
    label_time_column: str | None = None
    time_unit: float | None = None
    """Seconds in one unit of a numeric time column."""
    ignore: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    """Columns to use as features although the defaults leave them out."""
    categorical: tuple[str, ...] = ()
    """Codes that look like numbers."""
    history: bool | None = None
    """None turns it on where the cards repeat, or a merchant column is named. A bundle's schema has its own."""
    horizon: float | None = None
    timezone: str | None = None
    currency: str | None = None

    # How the file writes its values. These apply under a bundle's schema too.
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    fraud_values: tuple[str, ...] = ()
    """The labels that mean fraud; any other is legitimate."""


NO_CHOICES = ColumnChoices()
