"""The two training engines on the paper's forest and split of ULB: CPU time and PR-AUC, seed by seed.

    python benchmarks/engines.py [SEED ...]

A scikit-learn fit takes minutes, so each is kept in the cache.
"""

import argparse
import functools
import os
import time
from typing import NamedTuple

os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"

import joblib
import numpy as np
from forests import CACHE, data_file

from tauwatch.datasets import Table, read_table
from tauwatch.domain import Costs, Limits
from tauwatch.models.evaluation.metrics import measure
from tauwatch.models.options import Engine, TrainingOptions
from tauwatch.models.rows import LabelledScores
from tauwatch.models.thresholds.selection import choose_policy
from tauwatch.models.training.data import prepare
from tauwatch.models.training.engines import fit_trees


class Fit(NamedTuple):
    seconds: float
    validation: LabelledScores
    test: LabelledScores


@functools.cache
def ulb() -> Table:
    return read_table(data_file("creditcard.csv.gz"), need_labels=True)


def paper_fit(engine: Engine, seed: int) -> Fit:
    path = CACHE / f"paper-{engine}-{seed}.joblib"
    if path.exists():
        return Fit(*joblib.load(path))
    options = TrainingOptions(split="random", seed=seed)
    data = prepare(ulb(), options)
    examples = data.examples.take(data.split.train)
    start = time.process_time()
    forest = fit_trees(examples, options.forest, engine, seed)
    seconds = time.process_time() - start
    fit = Fit(seconds, data.scored(data.split.validation, forest.score), data.scored(data.split.test, forest.score))
    if engine == "sklearn":
        CACHE.mkdir(parents=True, exist_ok=True)
        joblib.dump(tuple(fit), path)
    return fit


def figures(fit: Fit) -> list[float]:
    policy = choose_policy(fit.validation, "argmin", Costs(), Limits())
    test = measure(fit.test, policy, intervals=False)
    return [fit.seconds, test.pr_auc or 0, policy.threshold, test.fn, test.fp, test.cost]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(10))
    line = "{:>6}{:>9}{:9.2f}{:9.4f}{:9.3f}{:8.1f}{:8.1f}{:8.1f}".format
    print(f"{'seed':>6}{'engine':>9}{'CPU s':>9}{'PR-AUC':>9}{'argmin':>9}{'missed':>8}{'false':>8}{'cost':>8}")
    rows: dict[Engine, list[list[float]]] = {"sklearn": [], "xgboost": []}
    for seed in parser.parse_args().seeds:
        for engine, results in rows.items():
            results.append(figures(paper_fit(engine, seed)))
            print(line(seed, engine, *results[-1]), flush=True)
    for engine, results in rows.items():
        print(line("mean", engine, *np.mean(results, axis=0)))
        print(line("sd", engine, *np.std(results, axis=0, ddof=1)))
    slow, fast = map(np.array, rows.values())
    gaps = fast[:, 1] - slow[:, 1]
    print(f"xgboost is {slow[:, 0].sum() / fast[:, 0].sum():.0f} times as fast.")
    print(f"Its PR-AUC is higher by {gaps.mean():+.4f} on average, from {gaps.min():+.4f} to {gaps.max():+.4f}.")


if __name__ == "__main__":
    main()
