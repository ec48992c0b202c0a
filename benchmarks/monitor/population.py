"""Real scores to draw streams from: each ULB transaction scored by a forest that has not seen it."""

import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from forests import CACHE, SEED, data_file, fit_xgboost

FOLDS = 5


class Population(NamedTuple):
    scores: np.ndarray
    frauds: np.ndarray


@cache
def population() -> Population:
    path = CACHE / "ulb_out_of_fold.npz"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, **_score_out_of_fold()._asdict())
    return Population(**np.load(path))


def _score_out_of_fold() -> Population:
    import pandas as pd
    from sklearn.model_selection import StratifiedKFold

    table = pd.read_csv(data_file("creditcard.csv.gz"))
    frauds = table.pop("Class").to_numpy(bool)
    table["hour"] = table.pop("Time") // 3600 % 24
    rows, scores = table.to_numpy(np.float32), np.empty(len(table), np.float32)
    for fit, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=SEED).split(rows, frauds):
        scores[held_out] = fit_xgboost(rows[fit], frauds[fit]).inplace_predict(rows[held_out])
    return Population(scores.clip(0, 1), frauds)
