"""The compiled loops of feature encoding."""

import math

import numpy as np
from numpy.typing import NDArray

from ...history import columns as at
from ...history.columns import A_DAY, A_MONTH
from ...util.jit import compiled
from . import history as derived


@compiled
def one_hot(inputs: NDArray[np.float32], start: int, width: int, hot: NDArray[np.int32]) -> None:
    for row in range(len(hot)):
        for index in range(width):
            inputs[row, start + index] = hot[row] == index


@compiled
def bin_numbers(numbers: NDArray[np.float32], edges: NDArray[np.float32], bins: NDArray[np.uint8]) -> None:
    for row in range(len(numbers)):
        for feature in range(len(edges)):
            number, below = numbers[row, feature], 0
            for edge in range(edges.shape[1]):
                below += edges[feature, edge] < number
            bins[row, feature] = below if number == number else edges.shape[1] + 1


@compiled
def history_inputs(
    history: NDArray[np.float32],
    amounts: NDArray[np.float32],
    hours: NDArray[np.float32],
    usual_amounts: NDArray[np.float32],
    columns: NDArray[np.intp],
    inputs: NDArray[np.float32],
    start: int,
) -> None:
    """Write some columns of each row's history, or of what follows from it and the row's own fields."""
    own = np.empty(derived.WIDTH, np.float32)
    for row in range(len(history)):
        for column in range(at.WIDTH):
            own[column] = history[row, column]
        amount = min(abs(amounts[row]), at.LARGEST_AMOUNT) if amounts[row] == amounts[row] else 0.0
        for scale in range(at.SCALES):
            own[derived.SPENT_NOW + scale] = own[at.SPENT + scale] + amount
            own[derived.MEAN + scale] = own[at.SPENT + scale] / (own[at.COUNT + scale] + 0.01)
        # A month's sum less a day's stands for so many days. The constants keep a card with little history calm.
        days = 30 * -math.expm1(-own[at.DAYS_KNOWN] / 30) + math.expm1(-own[at.DAYS_KNOWN])
        own[derived.USUAL_COUNT] = max(own[at.COUNT + A_MONTH] - own[at.COUNT + A_DAY], 0) / max(days, 1)
        own[derived.USUAL_SPENT] = max(own[at.SPENT + A_MONTH] - own[at.SPENT + A_DAY], 0) / max(days, 1)
        own[derived.PACE] = (own[at.COUNT + A_DAY] + 1) / (own[derived.USUAL_COUNT] + 0.5)
        own[derived.SPENDING] = own[derived.SPENT_NOW + A_DAY] / (own[derived.USUAL_SPENT] + 10)
        own[derived.AMOUNT] = amount
        log = math.log1p(amount)
        from_usual = (log - own[at.LOG_MEAN]) / (own[at.LOG_SPREAD] + 0.3)
        own[derived.AMOUNT_FOR_CARD] = from_usual if own[at.TRANSACTIONS] else 0
        own[derived.HOUR_OF_DAY], own[derived.CATEGORY_LOG_MEAN] = hours[row], usual_amounts[row, 0]
        own[derived.AMOUNT_FOR_CATEGORY] = (log - usual_amounts[row, 0]) / (usual_amounts[row, 1] + 0.1)
        if amounts[row] != amounts[row]:  # As 0 it would pass for the tiny payment that tests a stolen card.
            own[derived.AMOUNT] = own[derived.AMOUNT_FOR_CARD] = own[derived.AMOUNT_FOR_CATEGORY] = np.nan
        for index in range(len(columns)):
            inputs[row, start + index] = own[columns[index]]
