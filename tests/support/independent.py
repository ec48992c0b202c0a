"""Card payments that have nothing to do with each other, so that each one's score follows from its own fields."""

from unittest import mock

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tauwatch.datasets.catalog.card_payments import CARDS_START
from tauwatch.datasets.catalog.draw import numbered
from tauwatch.datasets.catalog.presets import PRESETS, Preset
from tauwatch.datasets.catalog.public import CARDS
from tauwatch.datasets.catalog.synthetic import synthetic_chunks

CATEGORIES = ("grocery", "fuel", "restaurant", "pharmacy", "clothing", "travel", "electronics", "gift_cards")
NUMERIC = (
    *("amount", "distance_km", "account_age_days", "payments_last_day"),
    *("minutes_since_last", "device_trust", "merchant_risk"),
)
SCHEMA = replace(CARDS, numeric=NUMERIC, merchant_column=None)


def independent_payments(rows, seed, days, fraud_rate):
    def share(log_odds):
        return (1 / (1 + np.exp(-log_odds))).round(3)

    def columns(draw):
        size = len(draw.frauds)
        boldness = draw.random.uniform(0.55, 1.6, size)
        return {
            "transaction_id": numbered(f"t{seed}-", draw.first_row + np.arange(size)),
            "event_time": pa.array(draw.seconds.astype(np.int64) + CARDS_START).cast(pa.timestamp("s", "UTC")),
            "card_id": numbered("card-", draw.random.integers(0, max(100, rows // 40), size)),
            "amount": np.exp(3.4 + 0.9 * draw.normal(1.2 * boldness)).round(2),
            "category": draw.pick(CATEGORIES, (30, 14, 20, 8, 12, 5, 8, 3), (12, 8, 8, 3, 14, 14, 26, 15)),
            "channel": draw.pick(("chip", "contactless", "online"), (35, 40, 25), (12, 20, 68)),
            "distance_km": np.exp(2 + 1.1 * draw.normal(1.7 * boldness)).round(1),
            "account_age_days": np.exp(6.5 + 0.7 * draw.normal(-1.0 * boldness)).round(),
            "payments_last_day": np.floor(np.exp(0.7 + 0.6 * draw.normal(1.4 * boldness))),
            "minutes_since_last": np.exp(5.5 + 1.2 * draw.normal(-1.4 * boldness)).round(1),
            "device_trust": share(1.5 + draw.normal(-1.9 * boldness)),
            "merchant_risk": share(-2 + draw.normal(1.6 * boldness)),
            "is_fraud": draw.frauds.astype(np.int8),
        }

    with mock.patch.dict(PRESETS, independent=Preset(columns, days, fraud_rate)):
        return list(synthetic_chunks(rows, seed, "independent"))
