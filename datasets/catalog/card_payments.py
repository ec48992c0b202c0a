"""Made-up card payments. Cards have habits, and frauds come in three ways that take three kinds of evidence.

A compromised terminal's frauds look ordinary, and show only by its chargebacks. A stolen card is used several times
in a day or two, for more than its owner spends. A lone fraud shows in its own fields, or not at all.
Who is compromised or stolen follows from the time alone, so rows can be drawn a chunk at a time.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...domain.times import DAY
from ..io.arrow import from_numpy, texts
from ..row_identity import mix
from .draw import Columns, Draw, numbered

CARDS_START = 1_735_689_600  # 1 January 2025
_CATEGORIES = ("grocery", "fuel", "restaurant", "pharmacy", "clothing", "travel", "electronics", "gift_cards")
_USUAL_CATEGORIES, _RESOLD_CATEGORIES = (30, 14, 20, 8, 12, 5, 8, 3), (12, 8, 8, 3, 14, 14, 26, 15)

_AT_TERMINALS, _ON_STOLEN_CARDS = 0.35, 0.4
"""Shares of the frauds. The rest are lone."""
_COMPROMISE_DAYS, _FRAUDS_A_TERMINAL_AND_DAY = 35, 2.0
_THEFT_DAYS, _FRAUDS_A_THEFT = 1.5, 6
_PAYMENTS_A_CARD_AND_DAY, _PAYMENTS_A_MERCHANT_AND_DAY = 1.2, 3.0
_ACCOUNT_DAYS = 1500
_TURNED_AWAY = 0.9
"""The share of a compromised terminal's honest payments that go elsewhere."""

Numbers = NDArray[np.int64]


def cards(draw: Draw) -> Columns:
    random, size, days = draw.random, len(draw.frauds), draw.seconds / DAY
    way = random.random(size)
    at_terminal, is_stolen = draw.frauds & (way < _AT_TERMINALS), draw.frauds & (way > 1 - _ON_STOLEN_CARDS)
    shows = draw._replace(frauds=draw.frauds & ~at_terminal)
    # Some frauds are blatant and some barely show, which gives a forest graded scores.
    boldness = random.uniform(0.55, 1.6, size) * np.where(is_stolen, 0.55, 1.15)

    card_count = max(100, round(draw.per_day / _PAYMENTS_A_CARD_AND_DAY))
    thefts = max(1, round(_ON_STOLEN_CARDS * draw.frauds_per_day * _THEFT_DAYS / _FRAUDS_A_THEFT))
    stolen = _victims(draw.seed, random.integers(0, thefts, size), days / _THEFT_DAYS, card_count)
    card = np.where(is_stolen, stolen, (card_count * random.random(size) ** 1.3).astype(np.int64))

    category = shows.choose(_USUAL_CATEGORIES, _RESOLD_CATEGORIES)
    favourite = (_fixed(draw.seed, 1, card) * len(_CATEGORIES) * 0.7).astype(np.int64)
    category = np.where(~shows.frauds & (random.random(size) < 0.3), favourite, category)
    merchant = _merchants(draw, category, at_terminal)
    usual_amount = 2.4 + 2 * _fixed(draw.seed, 2, card)
    return {
        "transaction_id": numbered(f"t{draw.seed}-", draw.first_row + np.arange(size)),
        "event_time": from_numpy(draw.seconds.astype(np.int64) + CARDS_START).cast(pa.timestamp("s", "UTC")),
        "card_id": numbered("card-", card),
        "merchant_id": numbered("shop-", merchant),
        "amount": np.exp(usual_amount + 0.65 * shows.normal(np.where(is_stolen, 2.4, 1.4 * boldness))).round(2),
        "category": texts(_CATEGORIES).take(from_numpy(merchant % len(_CATEGORIES))),
        "channel": shows.pick(("chip", "contactless", "online"), (35, 40, 25), (12, 20, 68)),
        "distance_km": np.exp(2 + 1.1 * shows.normal(2.0 * boldness)).round(1),
        "account_age_days": ((_ACCOUNT_DAYS * _fixed(draw.seed, 3, card) + days) % _ACCOUNT_DAYS).round(),
        "device_trust": (1 / (1 + np.exp(-1.5 - shows.normal(-2.3 * boldness)))).round(3),
        "is_fraud": draw.frauds.astype(np.int8),
    }


def _merchants(draw: Draw, category: Numbers, at_terminal: NDArray[np.bool_]) -> Numbers:
    """A merchant's number gives its category. They stand in groups, of which each has one compromised at a time."""
    random, size, kinds = draw.random, len(category), len(_CATEGORIES)
    groups = max(1, round(_AT_TERMINALS * draw.frauds_per_day / _FRAUDS_A_TERMINAL_AND_DAY))
    of_a_kind = max(4, round(draw.per_day / _PAYMENTS_A_MERCHANT_AND_DAY / groups / kinds))
    group, place = random.integers(0, groups, size), random.integers(0, of_a_kind, size)
    compromised = _victims(draw.seed + 1, group, draw.seconds / DAY / _COMPROMISE_DAYS, of_a_kind * kinds)
    place += (place * kinds + category == compromised) & (random.random(size) < _TURNED_AWAY)
    return group * of_a_kind * kinds + np.where(at_terminal, compromised, place % of_a_kind * kinds + category)


def _victims(seed: int, gangs: Numbers, turns: NDArray[np.float64], count: int) -> Numbers:
    """Each gang has one of so many victims for a turn. Their turns are staggered."""
    turn = (turns + _fixed(seed, 4, gangs)).astype(np.int64)
    return (_fixed(seed, 5, gangs << 24 | turn) * count).astype(np.int64)


def _fixed(seed: int, purpose: int, numbers: Numbers) -> NDArray[np.float64]:
    """A draw from 0 to 1 for each number, which is the same in every chunk."""
    salt = np.random.default_rng([seed, purpose]).integers(2**64, dtype=np.uint64)
    return (mix(numbers.astype(np.uint64) + salt) >> np.uint64(11)) / 2**53
