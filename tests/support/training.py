"""Small tables and quick training options."""

import numpy as np
import pandas as pd

from tauwatch.datasets import ColumnChoices
from tauwatch.models.options import Hyperparameters, TrainingOptions
from tauwatch.models.rows import LabelledScores

NO_HISTORY = ColumnChoices(history=False)
START = 1_735_689_600  # 1 January 2025


def quick(**options):
    return TrainingOptions(**{"forest": Hyperparameters(trees=10), **options})


def payments(rows=3000, seed=0, days=120, fraud_rate=0.05):
    """Frauds are larger, further from home and more often cash."""
    random = np.random.default_rng(seed)
    frauds = random.random(rows) < fraud_rate
    kinds = np.where(
        random.random(rows) < np.where(frauds, 0.8, 0.2), "CASH_OUT", random.choice(["PAY", "DEBIT"], rows)
    )
    return pd.DataFrame(
        {
            "event_time": np.sort(START + random.integers(0, days * 86400, rows)),
            "card_id": [f"4929{card:012}" for card in random.integers(0, 400, rows)],
            "amount": np.exp(random.normal(3 + 1.5 * frauds)).round(2),
            "distance": random.normal(2.0 * frauds).round(4),
            "kind": kinds,
            "is_fraud": frauds.astype(int),
        }
    )


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def scored(scores, frauds, amounts=None, weights=None, per_day=1000.0):
    ones = np.ones(len(scores))
    return LabelledScores(
        np.asarray(scores, float),
        np.asarray(frauds, bool),
        np.asarray(ones if amounts is None else amounts, np.float32),
        np.asarray(ones if weights is None else weights, float),
        per_day,
    )
