"""A transaction's history as a model's inputs, and as an analyst would say it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...domain import Schema, Transactions
from ...domain.times import DAY, HOUR, MINUTE
from ...history import columns as at
from ...history.columns import A_DAY, A_MONTH, BLANK, WINDOWS
from ...util.text import rounded, share

Row = Sequence[float]
"""One transaction's history, and the columns below."""

# These stand after the columns of a history, and are worked out from it by `loops.history_inputs`.
(
    HOUR_OF_DAY,
    CATEGORY_LOG_MEAN,  # of log(1 + amount), in training
    AMOUNT,
    AMOUNT_FOR_CARD,  # in the card's own standard deviations, of the logarithm
    AMOUNT_FOR_CATEGORY,
    USUAL_COUNT,  # in a day, before the last day
    USUAL_SPENT,
    PACE,  # the last day's count and spending against those
    SPENDING,
    SPENT_NOW,  # the first of the columns for each time scale, with the transaction itself
) = range(at.WIDTH, at.WIDTH + 10)
MEAN = SPENT_NOW + at.SCALES
WIDTH = MEAN + at.SCALES
_SHORT_SCALES = range(A_DAY + 1)


class Feature(NamedTuple):
    """Some inputs that make one reason."""

    name: str
    needs: tuple[str, ...]
    """Roles among `Schema.history_columns`."""
    columns: tuple[int, ...]
    say: Callable[[Row], str]


def _usually(row: Row, usual: float) -> str:
    return f"usually {rounded(usual)}" if row[at.DAYS_KNOWN] >= 3 else "the card is new"


def _spending(row: Row) -> str:
    return f"spent {rounded(row[SPENT_NOW + A_DAY], 3)} in about a day; {_usually(row, row[USUAL_SPENT])}"


def _pace(row: Row) -> str:
    return f"{_counted(round(row[at.COUNT + A_DAY] + 1), 'payment')} in about a day; {_usually(row, row[USUAL_COUNT])}"


def _paid(row: Row) -> str:
    return "the amount is missing" if math.isnan(row[AMOUNT]) else f"paid {rounded(row[AMOUNT], 3)}"


def _amount(row: Row) -> str:
    usual = f"usually {rounded(math.expm1(row[at.LOG_MEAN]))}" if row[at.TRANSACTIONS] else "the card is new"
    return f"{_paid(row)}; {usual}"


def _amount_of_kind(row: Row) -> str:
    return f"{_paid(row)}; usually {rounded(math.expm1(row[CATEGORY_LOG_MEAN]))} for this kind"


def _recent_amounts(row: Row) -> str:
    amounts = [rounded(row[column], 3) for column in (at.AMOUNT_BEFORE, at.LAST_AMOUNT)]
    if row[at.TRANSACTIONS] < 2:
        return f"the only earlier payment was {amounts[1]}" if row[at.TRANSACTIONS] else _NEW
    usual = rounded(math.expm1(row[at.LOG_MEAN]))
    return f"the last two payments were {amounts[0]} and {amounts[1]}; usually {usual}"


def _gap(row: Row) -> str:
    return f"last used {_duration(row[at.GAP])} before" if row[at.TRANSACTIONS] else _NEW


def _category(row: Row) -> str:
    if not row[at.CATEGORY_SHARE]:
        return "the card's first payment of this kind"
    return f"about {share(row[at.CATEGORY_SHARE])} of the card's payments are of this kind"


def _hour(row: Row) -> str:
    fit = f"{'a usual' if row[at.HOUR_FIT] > 0.1 else 'an unusual'} time for this card"
    return f"after {row[HOUR_OF_DAY]:02.0f}:00; {fit if row[at.TRANSACTIONS] else 'the card is new'}"


def _age(row: Row) -> str:
    if not row[at.TRANSACTIONS]:
        return _NEW
    return f"{_counted(round(row[at.TRANSACTIONS]), 'earlier payment')}, over {_duration(row[at.DAYS_KNOWN] * DAY)}"


def _card_frauds(row: Row) -> str:
    if not row[at.CARD_FRAUDS]:
        return f"no known fraud in {WINDOWS[-1]} days"
    newest = _counted(round(row[at.CARD_FRAUD_AGE]), "day")
    return f"{_counted(round(row[at.CARD_FRAUDS]), 'known fraud')} in {WINDOWS[-1]} days, the newest {newest} ago"


def _merchant_frauds(row: Row) -> str:
    window = max(range(len(WINDOWS)), key=lambda window: (row[at.MERCHANT_RATE + window], window))
    if not (count := round(row[at.MERCHANT_FRAUDS + window])):
        return f"no known fraud in {WINDOWS[window]} days"
    among = round(count / row[at.MERCHANT_RATE + window] - 1)
    return f"{_counted(count, 'known fraud')} among {among:,} payments in {WINDOWS[window]} days"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _duration(seconds: float) -> str:
    units = (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")
    length, unit = next(((length, unit) for length, unit in units if seconds >= 2 * length), (1, "second"))
    return _counted(round(seconds / length), unit)


_NEW = "the card has no earlier payment"
_CARD, _AMOUNTS = ("card",), ("card", "amount")
_MEANS = (*(MEAN + scale for scale in _SHORT_SCALES), MEAN + A_MONTH)
_LARGEST = tuple(at.LARGEST + scale for scale in _SHORT_SCALES)
_RATES = tuple(range(at.MERCHANT_RATE, at.WIDTH))
FEATURES = {
    feature.name: feature
    for feature in (
        Feature("card's spending", _AMOUNTS, (*range(SPENT_NOW, SPENT_NOW + A_MONTH), SPENDING), _spending),
        Feature("card's pace", _CARD, (*range(at.COUNT + 1, at.COUNT + A_MONTH), PACE), _pace),
        Feature("amount for the card", _AMOUNTS, (AMOUNT, AMOUNT_FOR_CARD), _amount),
        Feature(
            "card's last amounts", _AMOUNTS, (*_MEANS, *_LARGEST, at.LAST_AMOUNT, at.AMOUNT_BEFORE), _recent_amounts
        ),
        Feature("card's last use", _CARD, (at.GAP, at.GAP_BEFORE), _gap),
        Feature("category for the card", ("card", "category"), (at.CATEGORY_SHARE,), _category),
        Feature(
            "amount for the category", ("amount", "category"), (AMOUNT_FOR_CATEGORY, CATEGORY_LOG_MEAN), _amount_of_kind
        ),
        Feature("hour for the card", _CARD, (at.HOUR_FIT, HOUR_OF_DAY), _hour),
        Feature("card's age", _CARD, (at.DAYS_KNOWN,), _age),
        Feature("card's frauds", _CARD, (at.CARD_FRAUDS, at.CARD_FRAUD_AGE), _card_frauds),
        Feature(
            "merchant's frauds",
            ("merchant",),
            (at.MERCHANT_FIRST_AGE, at.MERCHANT_LAST_AGE, at.MERCHANT_FRAUDS + 1, *_RATES),
            _merchant_frauds,
        ),
    )
}
"""By the names that a bundle stores."""


def features_for(schema: Schema) -> tuple[str, ...]:
    roles = schema.history_columns
    return tuple(name for name, feature in FEATURES.items() if schema.history and all(map(roles.get, feature.needs)))


def cold_start_bounds(names: Sequence[str]) -> dict[int, tuple[float, float]]:
    """A transaction has no history to speak of if these inputs, by their place among those of ``names``, lie so."""
    columns = [column for name in names for column in FEATURES[name].columns]
    bounds = {at.GAP: (at.IDLE, math.inf), at.MERCHANT_FIRST_AGE: (at.NEVER, math.inf)}
    return {columns.index(column): bounds[column] for column in bounds if column in columns}


def history_or_blank(transactions: Transactions) -> NDArray[np.float32]:
    return np.tile(BLANK, (len(transactions), 1)) if transactions.history is None else transactions.history
