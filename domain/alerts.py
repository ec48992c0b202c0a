"""A transaction that a person should look at, or that was declined."""

from msgspec import Struct

from .policy import Action

ACTION_NAMES = tuple(action.name.lower() for action in Action)
"""By the value of each `Action`."""


class Reason(Struct, frozen=True, omit_defaults=True):
    """How much one feature added to a score."""

    feature: str
    value: float | str | None
    contribution: float
    hidden: bool = False
    """The transaction has a value, which may be personal and so is not given."""


class Alert(Struct, frozen=True, kw_only=True):
    transaction_id: str
    event_time: float
    score: float
    threshold: float
    model: str
    amount: float
    expected_loss: float
    reasons: list[Reason]
    """The features that raised the score most, largest first."""
    fields: dict[str, str] = {}
    """Other columns of the transaction, where the scorer was asked for them."""
    action: str = "review"
    """Or "decline": then it waits for nobody."""
