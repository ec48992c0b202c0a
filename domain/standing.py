"""What `status` and a backtest both report."""

from msgspec import Struct

from .raised import RaisedFlag
from .snapshot import Cost, Snapshot


class Standing(Struct, frozen=True, kw_only=True):
    summary: str
    transactions: int
    """Less the duplicates that have been found."""
    alerts: int
    dead_letters: int = 0
    duplicates: int
    cost: Cost
    """Of every transaction so far."""
    flags: list[RaisedFlag]
    monitor: Snapshot
