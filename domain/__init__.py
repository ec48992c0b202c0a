"""The nouns that every other package shares."""

from .alert import Alert, Reason
from .clock import Clock
from .deployment import Choice, Deployment, ModelCard, Move, Reference
from .errors import ServerUnavailable, TauwatchError
from .flag import Flag
from .label import Label, Mark
from .ledger import LedgerBlock
from .policy import Calibration, Costs, Limits, Policy
from .schema import Schema
from .snapshot import Snapshot
from .transactions import Categories, Transactions

__all__ = [
    "Alert",
    "Calibration",
    "Categories",
    "Choice",
    "Clock",
    "Costs",
    "Deployment",
    "Flag",
    "Label",
    "LedgerBlock",
    "Limits",
    "Mark",
    "ModelCard",
    "Move",
    "Policy",
    "Reason",
    "Reference",
    "Schema",
    "ServerUnavailable",
    "Snapshot",
    "TauwatchError",
    "Transactions",
]
