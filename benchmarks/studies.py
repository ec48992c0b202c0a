"""The published studies, run again: each figure is a mean and standard deviation over seeds.

    python benchmarks/studies.py [paper] [article] [paysim] [lightgbm] [--seeds 10]

Forests are fitted by the XGBoost engine; benchmarks/engines.py holds it against scikit-learn.
"""

import argparse
import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Iterator

os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"

import numpy as np
from forests import data_file
from lightgbm import LGBMClassifier
from tqdm import tqdm

from tauwatch.datasets import ColumnChoices, Table, read_table
from tauwatch.domain import Costs, Limits, Policy
from tauwatch.models.evaluation.baselines import BASELINES, OURS
from tauwatch.models.evaluation.comparison import fit_rival
from tauwatch.models.evaluation.metrics import measure
from tauwatch.models.options import Hyperparameters, TrainingOptions
from tauwatch.models.rows import LabelledScores
from tauwatch.models.thresholds.selection import choose_policy, sweep
from tauwatch.models.training.data import prepare

Rows = Iterator[tuple[str, dict[str, float]]]

BALANCES = ("oldbalanceOrg", "newbalanceOrig", "oldbalanceDest", "newbalanceDest")
PAYSIM_LEGITIMATE_WEIGHT = 59.95


@functools.cache
def table(name: str, include: tuple[str, ...] = ()) -> Table:
    return read_table(data_file(name), None, ColumnChoices(include=include, history=False), need_labels=True)


def figures(rows: LabelledScores, policy: Policy) -> dict[str, float]:
    outcome = measure(rows, policy, intervals=False)
    names = ("roc_auc", "pr_auc", "precision", "recall", "f1", "fp", "fn", "cost")
    return {"threshold": policy.threshold} | {name: getattr(outcome, name) or 0 for name in names}


def paper(seed: int) -> Rows:
    """Table 14. The forests at 0.5 have scikit-learn's default of 100 trees."""
    options = TrainingOptions(split="random", engine="xgboost", seed=seed)
    data = prepare(table("creditcard.csv.gz"), options)
    smaller = TrainingOptions(engine="xgboost", seed=seed, forest=Hyperparameters(trees=100))
    for name in ("forest", "forest-balanced", "forest-undersampled", "forest-oversampled"):
        yield f"{name} at 0.5", figures(fit_rival(name, data, smaller)[1], Policy(0.5))
    validation, test = fit_rival(OURS, data, options)
    yield "cs-rf at 0.5", figures(test, Policy(0.5))
    for rule in ("argmin", "calibrated"):
        yield f"cs-rf, {rule}", figures(test, choose_policy(validation, rule, Costs(), Limits()))


def article(seed: int) -> Rows:
    """A quarter of ULB is judged, with the threshold chosen on that quarter, or on 15% taken from training."""
    for way, fractions in (("chosen on test", (75, 25, 0)), ("chosen on validation", (60, 15, 25))):
        options = TrainingOptions(split="random", fractions=fractions, engine="xgboost", seed=seed)
        data = prepare(table("creditcard.csv.gz"), options)
        for name in ("logistic-weighted", "xgboost-weighted", "isolation-forest", OURS):
            if fractions[2]:
                chosen_on, judged = fit_rival(name, data, options)
            else:
                score = BASELINES[name].fit(data.examples.take(data.split.train), options)
                chosen_on = judged = data.scored(data.split.validation, score)
            yield f"{name}, {way}", figures(judged, choose_policy(chosen_on, "argmin", Costs(100, 5), Limits()))


def paysim(seed: int) -> Rows:
    """Every fraud, and a sample of the legitimate rows that is weighted back up to the whole."""
    options = TrainingOptions(split="random", engine="xgboost", seed=seed)
    for title, include in (("without balances", ()), ("with balances", BALANCES)):
        sample = table("paysim_all_frauds_sampled_legit.csv.gz", include)
        weighted = dataclasses.replace(sample, label_maturity=np.full(len(sample), PAYSIM_LEGITIMATE_WEIGHT))
        validation, test = fit_rival(OURS, prepare(weighted, options), options)
        yield f"{title}, least cost", figures(test, choose_policy(validation, "argmin", Costs(), Limits()))
        seen = sweep(validation, Policy(0.5))
        f1 = 2 * seen.caught / (seen.caught + seen.false_alerts + validation.frauds.sum())
        yield f"{title}, best F1", figures(test, Policy(seen.thresholds[f1.argmax()]))


def lightgbm(seed: int) -> Rows:
    """LightGBM on Sparkov at its own defaults, which `evaluate` does not use."""
    for split in ("random", "adversarial-event"):
        data = prepare(table("sparkov_2019.parquet"), TrainingOptions(split=split, fractions=(65, 15, 20), seed=seed))
        rows = data.examples.take(data.split.train)
        model = LGBMClassifier(n_estimators=200, verbose=-1, random_state=seed).fit(rows.inputs, rows.frauds)
        yield split, figures(data.scored(data.split.test, model.booster_.predict), Policy(0.5))


STUDIES = {study.__name__: study for study in (paper, article, paysim, lightgbm)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    for study in arguments.studies:
        results = defaultdict(list)
        for seed in tqdm(range(arguments.seeds), study, disable=None):
            for title, row in STUDIES[study](seed):
                results[title].append(row)
        print(f"\n{study}")
        for title, rows in results.items():
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            cells = (f"{name} {np.mean(values):.4g} ± {np.std(values, ddof=1):.3g}" for name, values in columns.items())
            print(f"  {title}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
