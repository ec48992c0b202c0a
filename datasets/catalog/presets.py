"""The presets for synthetic tables. No value is taken from a real data set."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...domain.times import HOUR
from .card_payments import cards
from .draw import Columns, Draw, numbered


def paysim(draw: Draw) -> Columns:
    size = len(draw.frauds)
    amount = np.exp(11 + 1.2 * draw.normal(2.6)).round(2)
    sender = np.where(draw.frauds, amount, np.exp(10.5 + 2 * draw.normal()).round(2))
    receiver = np.exp(12 + 2 * draw.normal()).round(2)
    return {
        "step": (draw.seconds // HOUR).astype(np.int64) + 1,
        "type": draw.pick(
            ("CASH_OUT", "PAYMENT", "CASH_IN", "TRANSFER", "DEBIT"), (35, 34, 22, 8, 1), (50, 0, 0, 50, 0)
        ),
        "amount": amount,
        "nameOrig": numbered("C", draw.random.integers(10**8, 2**31, size)),
        "oldbalanceOrg": sender,
        "newbalanceOrig": np.maximum(sender - amount, 0).round(2),
        "nameDest": numbered("C", draw.random.integers(10**8, 2**31, size)),
        "oldbalanceDest": receiver,
        "newbalanceDest": (receiver + amount * ~draw.frauds).round(2),
        "isFraud": draw.frauds.astype(np.int8),
        "isFlaggedFraud": (draw.frauds & (amount > 10**7)).astype(np.int8),
    }


def ulb(draw: Draw) -> Columns:
    boldness = draw.random.uniform(0.2, 2.0, len(draw.frauds))
    shifts = {3: -1.5, 4: 2.0, 10: -2.0, 11: 1.5, 12: -2.0, 14: -3.0, 16: -1.0, 17: -2.0}
    components = {f"V{number}": draw.normal(shifts.get(number, 0) * boldness).round(6) for number in range(1, 29)}
    return {
        "Time": draw.seconds.astype(np.int64),
        **components,
        "Amount": np.exp(3.1 + 1.5 * draw.normal(0.2)).round(2),
        "Class": draw.frauds.astype(np.int8),
    }


class Preset(NamedTuple):
    columns: Callable[[Draw], Columns]
    days: float
    fraud_rate: float


PRESETS = {"cards": Preset(cards, 120, 0.005), "paysim": Preset(paysim, 31, 0.0013), "ulb": Preset(ulb, 2, 0.0017)}
