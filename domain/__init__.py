"""The nouns that every other package shares, as plain values with no I/O.

Read `transactions`, `policy`, `labels` and `ledger` first: a policy turns a transaction's score into an action, the
ledger keeps that, and a label later says whether it was right.
"""

from .alerts import Alert, Reason
from .calibration import Calibration
from .deployment import DeployedModel, Deployment, ModelMetadata, ThresholdChange, ValidationSample
from .errors import BadRecord, ServerUnavailable, TauwatchError
from .flags import Flag
from .labels import Label, ProgressMark
from .ledger import LedgerBlock
from .policy import Action, Costs, Decisions, Limits, Policy
from .reports import Snapshot
from .schema import Schema
from .times import Clock
from .transactions import Categories, Transactions

__all__ = [
    "Action",
    "Alert",
    "BadRecord",
    "Calibration",
    "Categories",
    "Clock",
    "Costs",
    "Decisions",
    "DeployedModel",
    "Deployment",
    "Flag",
    "Label",
    "LedgerBlock",
    "Limits",
    "ModelMetadata",
    "Policy",
    "ProgressMark",
    "Reason",
    "Schema",
    "ServerUnavailable",
    "Snapshot",
    "TauwatchError",
    "ThresholdChange",
    "Transactions",
    "ValidationSample",
]
