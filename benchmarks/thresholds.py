"""Ways to choose a threshold, by their cost on rows that they never saw, over many resplits.

    python benchmarks/thresholds.py [--resplits 200] [--first-seed 0]

Each data set is scored once, out of fold, by the paper's forest on the XGBoost engine. A resplit deals those scores
into 70/15/15 anew, keeping each card's rows together. Every rule gets the same scores.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any, NamedTuple, Self
from unittest import mock

os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"

import joblib
import numpy as np
from empulse.models import CSBoostClassifier, CSThresholdClassifier
from forests import CACHE, data_file
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV
from tqdm import tqdm

from tauwatch.datasets import ColumnChoices, read_table
from tauwatch.domain import Costs, Limits
from tauwatch.domain.transactions import hash_ids
from tauwatch.models.options import Rule, TrainingOptions
from tauwatch.models.rows import LabelledScores
from tauwatch.models.thresholds.selection import choose_policy
from tauwatch.models.training.data import prepare
from tauwatch.models.training.splits import folds_by_entity
from tauwatch.models.training.trainer import train

FILES = {"ULB": "creditcard.csv.gz", "Sparkov": "sparkov_2019.parquet"}
FLAT, BY_AMOUNT = Costs(20, 1), Costs(fp=5, by_amount=True)


class Resplit(NamedTuple):
    validation: LabelledScores
    all_but_test: LabelledScores
    test: LabelledScores
    boosted_alerts: np.ndarray
    """What empulse's own model decided on the test rows."""


class GivenScores(ClassifierMixin, BaseEstimator):
    """Hands a peer the forest's scores."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - X[:, 0], X[:, 0]])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (X[:, 0] >= 0.5).astype(int)


@joblib.Memory(CACHE, verbose=0).cache
def out_of_fold(name: str) -> tuple[LabelledScores, np.ndarray, np.ndarray]:
    """The forest's scores, empulse's cost-sensitive boosting's decisions, and each row's card."""
    table = read_table(data_file(FILES[name]), None, ColumnChoices(history=False), need_labels=True)
    options = TrainingOptions(engine="xgboost", all_rows=True)
    with mock.patch("tauwatch.models.training.trainer.last_change", return_value=None):  # keeps every row
        rows = train(table, options).validation
    inputs, boosted = prepare(table, options).examples.inputs, np.zeros(len(table), bool)
    for fitted, held in folds_by_entity(table, rows.frauds, options.seed):
        costs: dict[str, Any] = {"fn_cost": BY_AMOUNT.of_missing(rows.amounts[fitted]), "fp_cost": BY_AMOUNT.fp}
        boosted[held] = (
            CSBoostClassifier().fit(inputs[fitted], rows.frauds[fitted].astype(int), **costs).predict(inputs[held])
        )
    return rows, boosted, np.unique(hash_ids(table.entities() or table.ids()), return_inverse=True)[1]


def resplit(rows: LabelledScores, boosted: np.ndarray, cards: np.ndarray, seed: int) -> Resplit:
    draw = np.random.default_rng(seed).random(cards.max() + 1)[cards]
    validation, others, test = map(np.flatnonzero, ((draw >= 0.7) & (draw < 0.85), draw < 0.85, draw >= 0.85))
    return Resplit(rows.take(validation), rows.take(others), rows.take(test), boosted[test])


def ours(rows: LabelledScores, test: LabelledScores, rule: Rule, costs: Costs) -> np.ndarray:
    return choose_policy(rows, rule, costs, Limits()).decide(test.scores, test.amounts)


def tuned(rows: LabelledScores, test: LabelledScores, cv: int | str) -> np.ndarray:
    # Rows under 0.01 cost the same at every threshold worth trying, and leaving them out saves hours.
    kept = rows.scores >= 0.01
    X, y = rows.scores[kept, None], rows.frauds[kept].astype(int)
    saving = make_scorer(lambda y, alert: -FLAT.fn * np.sum(y > alert) - FLAT.fp * np.sum(y < alert))
    model = TunedThresholdClassifierCV(GivenScores().fit(X, y), scoring=saving, cv=cv, refit=cv != "prefit")
    return model.fit(X, y).predict(test.scores[:, None]) == 1


def empulse_threshold(rows: LabelledScores, test: LabelledScores, calibrator: str) -> np.ndarray:
    model = CSThresholdClassifier(GivenScores(), calibrator=calibrator, random_state=0)
    model.fit(rows.scores[:, None], rows.frauds.astype(int), fn_cost=typical(rows).fn, fp_cost=BY_AMOUNT.fp)
    return model.predict(test.scores[:, None], fn_cost=BY_AMOUNT.of_missing(test.amounts), fp_cost=BY_AMOUNT.fp) == 1


def typical(rows: LabelledScores) -> Costs:
    return Costs(float(rows.amounts[rows.frauds].mean()), BY_AMOUNT.fp)


Rules = dict[str, Callable[[Resplit], np.ndarray]]
FLAT_RULES: Rules = {
    "calibrated (the default)": lambda s: ours(s.validation, s.test, "calibrated", FLAT),
    "argmin": lambda s: ours(s.validation, s.test, "argmin", FLAT),
    "TunedThresholdClassifierCV, validation rows": lambda s: tuned(s.validation, s.test, "prefit"),
    "TunedThresholdClassifierCV, 5 folds of 85%": lambda s: tuned(s.all_but_test, s.test, 5),
    "calibrated, 5 folds of 85% (--all-rows)": lambda s: ours(s.all_but_test, s.test, "calibrated", FLAT),
    "0.5": lambda s: s.test.scores >= 0.5,
}
AMOUNT_RULES: Rules = {
    "--cost-fn amount": lambda s: ours(s.validation, s.test, "calibrated", BY_AMOUNT),
    "--cost-fn amount --rule argmin": lambda s: ours(s.validation, s.test, "argmin", BY_AMOUNT),
    "flat argmin at the mean amount": lambda s: ours(s.validation, s.test, "argmin", typical(s.validation)),
    "empulse CSThresholdClassifier, sigmoid": lambda s: empulse_threshold(s.validation, s.test, "sigmoid"),
    "empulse CSThresholdClassifier, isotonic": lambda s: empulse_threshold(s.validation, s.test, "isotonic"),
    "empulse CSBoostClassifier": lambda s: s.boosted_alerts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resplits", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in FILES:
        scored = out_of_fold(name)
        paid: dict[str, list[float]] = {rule: [] for rule in FLAT_RULES | AMOUNT_RULES}
        for seed in tqdm(range(arguments.first_seed, arguments.first_seed + arguments.resplits), name, disable=None):
            split = resplit(*scored, seed)
            for rules, costs in ((FLAT_RULES, FLAT), (AMOUNT_RULES, BY_AMOUNT)):
                for rule, decide in rules.items():
                    paid[rule].append(costs.total(decide(split), split.test.frauds, split.test.amounts))
        for title, rules in (
            ("costs 20 and 1", FLAT_RULES),
            ("a miss costs its amount, a false alert 5", AMOUNT_RULES),
        ):
            print(f"\n{name}, {title}: mean test cost, and its excess over the first ± a standard error")
            first = np.array(paid[next(iter(rules))])
            for rule in rules:
                excess = (paid[rule] - first) / first.mean()
                error = excess.std(ddof=1) / len(excess) ** 0.5
                print(f"  {rule:<46}{np.mean(paid[rule]):10,.1f}{excess.mean():+9.1%} ± {error:.1%}", flush=True)


if __name__ == "__main__":
    main()
