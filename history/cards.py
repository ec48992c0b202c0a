"""A card's record: sums that fade with time, in a fixed number of bytes however much the card is used."""

import math
from typing import Any

import numpy as np

from ..domain.times import DAY
from ..util.jit import compiled
from . import columns as at
from .columns import A_MONTH, IDLE, LARGEST_AMOUNT, SCALES, TIME_SCALES
from .events import CATEGORY_BINS, NO_PARTITION

CARD = np.dtype(
    [
        ("key", "<u8"),
        ("time", "<f8"),  # of its newest transaction, as of which the sums stand
        ("count", "<f4", SCALES),
        ("spent", "<f4", SCALES),
        ("largest", "<f4", SCALES),
        ("logs", "<f4", 2),  # the sums of log(1 + amount) and of its square
        ("clock", "<f4", 2),  # the sums of the cosine and the sine of the time of day
        ("amounts", "<f4", 2),
        ("gap", "<f4"),
        ("days_known", "<f4"),
        ("categories", "u1", CATEGORY_BINS),  # counts, which are all halved when one is full
        ("transactions", "<u2"),
        ("partition", "<i2"),
    ]
)


@compiled
def record(cards: Any, rows: np.ndarray, is_new: np.ndarray, events: Any, history: np.ndarray) -> tuple[int, int]:
    """Write each event's history, if there is room for it, and then add the event to its card's row if it is new.

    An event that is older than its card's newest is added at the weight that it has by then, and reads the card as it
    is. Returns how many cards came back to a partition, and how many of them to another one than before.
    """
    returned = crossed = 0
    kept = np.empty(SCALES)
    for row in range(len(rows)):
        if rows[row] < 0:
            continue
        card, event = cards[rows[row]], events[row]
        since = event.time - card.time
        is_known = card.transactions > 0 and since < IDLE
        for scale in range(SCALES):
            kept[scale] = math.exp(-abs(since) / TIME_SCALES[scale]) if is_known else 0.0
        angle = 2 * math.pi * (event.time % DAY) / DAY
        cosine, sine = math.cos(angle), math.sin(angle)
        if is_known and len(history):
            _read(card, event, since, kept, cosine, sine, history[row])
        if is_new[row]:
            if is_known and min(card.partition, event.partition) > NO_PARTITION:
                returned, crossed = returned + 1, crossed + (card.partition != event.partition)
            if not is_known:
                for category in range(CATEGORY_BINS):
                    card.categories[category] = 0
                card.amounts[0], card.transactions, card.days_known, since = 0, 0, 0, 0.0
            _add(card, event, since, kept, cosine, sine)
    return returned, crossed


@compiled
def _read(card: Any, event: Any, since: float, kept: np.ndarray, cosine: float, sine: float, out: np.ndarray) -> None:
    for scale in range(SCALES):
        weight = kept[scale] if since > 0 else 1.0
        out[at.COUNT + scale] = weight * card.count[scale]
        out[at.SPENT + scale] = weight * card.spent[scale]
        out[at.LARGEST + scale] = weight * card.largest[scale]
    count, in_categories = np.float64(card.count[A_MONTH]), 0
    for category in range(CATEGORY_BINS):
        in_categories += card.categories[category]
    mean = card.logs[0] / count
    out[at.GAP], out[at.GAP_BEFORE] = min(abs(since), IDLE), card.gap
    out[at.LAST_AMOUNT], out[at.AMOUNT_BEFORE] = card.amounts[0], card.amounts[1]
    out[at.LOG_MEAN], out[at.LOG_SPREAD] = mean, math.sqrt(max(card.logs[1] / count - mean**2, 0.0))
    out[at.CATEGORY_SHARE] = card.categories[event.category] / in_categories
    out[at.HOUR_FIT] = (cosine * card.clock[0] + sine * card.clock[1]) / count
    out[at.DAYS_KNOWN], out[at.TRANSACTIONS] = card.days_known + max(since, 0.0) / DAY, card.transactions


@compiled
def _add(card: Any, event: Any, since: float, kept: np.ndarray, cosine: float, sine: float) -> None:
    amount = min(abs(np.float64(event.amount)), LARGEST_AMOUNT) if event.amount == event.amount else 0.0
    old = new = 1.0
    for scale in range(SCALES):
        old, new = (kept[scale], 1.0) if since >= 0 else (1.0, kept[scale])
        card.count[scale] = old * card.count[scale] + new
        card.spent[scale] = old * card.spent[scale] + new * amount
        card.largest[scale] = max(old * card.largest[scale], new * amount)
    # The habits fade at the last and longest scale.
    log = math.log1p(amount)
    card.logs[0], card.logs[1] = old * card.logs[0] + new * log, old * card.logs[1] + new * log**2
    card.clock[0], card.clock[1] = old * card.clock[0] + new * cosine, old * card.clock[1] + new * sine
    if card.categories[event.category] == 255:
        for category in range(CATEGORY_BINS):
            card.categories[category] >>= 1
    card.categories[event.category] += 1
    if since >= 0:
        card.time, card.gap = event.time, since if card.transactions else IDLE
        card.amounts[0], card.amounts[1] = amount, card.amounts[0]
        card.days_known += since / DAY
    card.transactions, card.partition = min(card.transactions + 1, 65535), event.partition
