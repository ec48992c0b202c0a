"""The forests and boosted models that the benchmarks score, each with float32 rows that it has not seen.

Each is fitted once, from the files in $TAUWATCH_DATA, and then read from a cache.
"""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

CACHE = Path.home() / ".cache" / "tauwatch" / "benchmarks"
ULB_FEATURES = [*(f"V{number}" for number in range(1, 29)), "Amount", "hour"]
TREES, DEPTH, FRAUD_WEIGHT, SEED = 250, 20, 20, 42

Fitted = tuple[Any, np.ndarray]
log = logging.getLogger(__name__)


def cached(fit: Callable[[], Fitted], name: str = "") -> Callable[[], Fitted]:
    @functools.wraps(fit)
    def load() -> Fitted:
        path = CACHE / f"{name or fit.__name__.removesuffix('_forest')}.joblib"
        if not path.exists():
            log.warning("Fitting %s once", path)
            CACHE.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{os.getpid()}")
            joblib.dump(fit(), unfinished)
            unfinished.replace(path)
        return joblib.load(path)

    return load


def data_file(name: str) -> Path:
    if "TAUWATCH_DATA" not in os.environ:
        raise SystemExit(f"Set TAUWATCH_DATA to the folder that holds {name}.")
    return Path(os.environ["TAUWATCH_DATA"]) / name


def as_rows(table: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray(table, np.float32)


def cost_sensitive_forest() -> RandomForestClassifier:
    return RandomForestClassifier(
        TREES, max_depth=DEPTH, max_features="sqrt", class_weight={0: 1, 1: FRAUD_WEIGHT}, random_state=SEED
    )


def ulb_split() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The paper's 199,364 training rows, their labels, and its validation and test rows together."""
    table = pd.read_csv(data_file("creditcard.csv.gz"))
    table["hour"] = table["Time"] // 3600 % 24
    labels = table["Class"].to_numpy()
    rows, held_out, labels, _ = train_test_split(
        as_rows(table[ULB_FEATURES]), labels, test_size=0.3, stratify=labels, random_state=SEED
    )
    return rows, labels, held_out


@cached
def paper_forest() -> Fitted:
    """The paper's forest on ULB_FEATURES. Fitting it takes several minutes."""
    rows, labels, held_out = ulb_split()
    return cost_sensitive_forest().fit(rows, labels), held_out


def fit_xgboost(rows: np.ndarray, labels: np.ndarray) -> Any:
    """The same kind of forest, as an XGBoost booster of one round."""
    import xgboost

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
    return xgboost.train(settings, xgboost.DMatrix(rows, labels, weight=np.where(labels, FRAUD_WEIGHT, 1)), 1)


@cached
def xgboost_forest() -> Fitted:
    rows, labels, held_out = ulb_split()
    return fit_xgboost(rows, labels), held_out


@cached
def paysim_forest() -> Fitted:
    """Type, amount and hour of day, on 70% of a sample of PaySim at its own fraud rate."""
    table = pd.read_csv(data_file("paysim_uniform.csv.gz"))
    features = pd.get_dummies(table[["amount", "type"]]).assign(hour=table["step"] % 24)
    rows, held_out, labels, _ = train_test_split(as_rows(features), table["isFraud"], test_size=0.3, random_state=SEED)
    return cost_sensitive_forest().fit(rows, labels), held_out


@cached
def sparkov_forest() -> Fitted:
    """Category, amount, hour and weekday, on 60,000 rows of Sparkov."""
    table = pd.read_parquet(data_file("sparkov_2019.parquet")).sample(100_000, random_state=SEED)
    times = pd.to_datetime(table["trans_date_trans_time"]).dt
    features = pd.get_dummies(table[["amt", "category"]]).assign(hour=times.hour, weekday=times.weekday)
    rows, held_out = np.split(as_rows(features), [60_000])
    return cost_sensitive_forest().fit(rows, table["is_fraud"][:60_000]), held_out


@cached
def bushy_forest() -> Fitted:
    """About a million nodes in balanced trees, grown on simulated rows with noisy labels."""
    random = np.random.default_rng(SEED)
    rows, held_out = np.split(random.normal(size=(40_000, 16)).astype(np.float32), [17_000])
    labels = rows[:, :8].sum(axis=1) + random.normal(scale=2, size=len(rows)) > 0
    return RandomForestClassifier(TREES, max_depth=DEPTH, random_state=SEED).fit(rows, labels), held_out


def sparkov_split() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `ulb_split`, on 200,000 rows. The first three columns are codes of category, state and job."""
    table = pd.read_parquet(data_file("sparkov_2019.parquet")).sample(240_000, random_state=SEED)
    times = pd.to_datetime(table["trans_date_trans_time"]).dt
    codes = table[["category", "state", "job"]].apply(lambda column: pd.factorize(column)[0])
    numbers = table[["amt", "city_pop", "lat", "long"]].assign(hour=times.hour, weekday=times.weekday)
    rows, held_out = np.split(as_rows(codes.join(numbers)), [200_000])
    return rows, table["is_fraud"].to_numpy()[:200_000], held_out


def fit_boosted(name: str) -> Fitted:
    """More trees learn more slowly, so that the last still find splits."""
    library, data, count = name.split("-")
    rows, labels, held_out = ulb_split() if data in ("ulb", "shallow") else sparkov_split()
    settings = {"learning_rate": 10 / int(count), "reg_lambda": 1, "seed": SEED, "nthread": 1}
    if library == "xgboost":
        import xgboost

        settings |= {"objective": "binary:logistic", "max_depth": 3 if data == "shallow" else 6}
        return xgboost.train(settings, xgboost.DMatrix(rows, labels), int(count)), held_out
    import lightgbm

    examples = lightgbm.Dataset(rows, labels, categorical_feature=[0, 1, 2] if data == "categories" else [])
    return lightgbm.train(settings | {"objective": "binary", "verbose": -1}, examples, int(count)), held_out


BOOSTED = {
    name: cached(functools.partial(fit_boosted, name), name)
    for name in (
        "lightgbm-ulb-100",
        "lightgbm-ulb-1000",
        "lightgbm-sparkov-300",
        "lightgbm-categories-300",
        "xgboost-shallow-100",
        "xgboost-ulb-100",
        "xgboost-ulb-500",
        "xgboost-sparkov-100",
        "xgboost-sparkov-1000",
    )
}
FORESTS = {
    "paper": paper_forest,
    "xgboost": xgboost_forest,
    "paysim": paysim_forest,
    "sparkov": sparkov_forest,
    "bushy": bushy_forest,
}
