"""Real scores to draw streams from: each ULB transaction scored by a forest that has not seen it."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

CACHE = Path.home() / ".cache" / "tauwatch" / "benchmarks"
FOLDS, TREES, DEPTH, FRAUD_WEIGHT, SEED = 5, 250, 20, 20, 42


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
    import xgboost
    from sklearn.model_selection import StratifiedKFold

    if "TAUWATCH_DATA" not in os.environ:
        raise SystemExit("Set TAUWATCH_DATA to the folder that holds creditcard.csv.gz.")
    table = pd.read_csv(Path(os.environ["TAUWATCH_DATA"]) / "creditcard.csv.gz")
    frauds = table.pop("Class").to_numpy(bool)
    table["hour"] = table.pop("Time") // 3600 % 24
    rows, scores = table.to_numpy(np.float32), np.empty(len(table), np.float32)
    settings = {
        "num_parallel_tree": TREES,
        "max_depth": DEPTH,
        "eta": 1,
        "reg_lambda": 0,
        "base_score": 0,
        "subsample": 0.632,
        "colsample_bynode": rows.shape[1] ** -0.5,
        "seed": SEED,
    }
    for fit, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=SEED).split(rows, frauds):
        training = xgboost.DMatrix(rows[fit], frauds[fit], weight=np.where(frauds[fit], FRAUD_WEIGHT, 1))
        scores[held_out] = xgboost.train(settings, training, 1).predict(xgboost.DMatrix(rows[held_out]))
    return Population(scores.clip(0, 1), frauds)
