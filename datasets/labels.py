"""Reading a file of chargebacks or verdicts."""

from typing import NamedTuple


class LabelRow(NamedTuple):
    transaction_id: str
    is_fraud: bool | None
    """None where the file has no label column."""
    time: float | None
    """None where the file does not say."""
