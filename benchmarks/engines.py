"""The two training engines on the paper's forest and split of ULB: CPU time and PR-AUC, seed by seed.

    python benchmarks/engines.py [--seeds 10]

A scikit-learn fit takes minutes, so each is kept in the cache, where benchmarks/studies.py finds it too.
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
from sklearn.metrics import average_precision_score

from tauwatch.datasets import Table, read_table
from tauwatch.models.engines import fit_forest
from tauwatch.models.options import Engine, TrainingOptions
from tauwatch.models.prepared import prepare
from tauwatch.models.rows import Scored


class Fit(NamedTuple):
    seconds: float
    validation: Scored
    test: Scored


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
    forest = fit_forest(examples, options.forest, engine, seed, lambda _: None)
    seconds = time.process_time() - start
    fit = Fit(seconds, data.scored(data.split.validation, forest.score), data.scored(data.split.test, forest.score))
    if engine == "sklearn":
        CACHE.mkdir(parents=True, exist_ok=True)
        joblib.dump(tuple(fit), path)
    return fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    rows = []
    print(f"{'seed':>6}{'sklearn s':>12}{'xgboost s':>12}{'ratio':>8}{'sklearn AP':>12}{'xgboost AP':>12}")
    for seed in range(parser.parse_args().seeds):
        slow, fast = paper_fit("sklearn", seed), paper_fit("xgboost", seed)
        precisions = [average_precision_score(fit.test.frauds, fit.test.scores) for fit in (slow, fast)]
        rows.append((slow.seconds, fast.seconds, slow.seconds / fast.seconds, *precisions))
        print("{:>6}{:12.1f}{:12.2f}{:8.1f}{:12.4f}{:12.4f}".format(seed, *rows[-1]), flush=True)
    print("{:>6}{:12.1f}{:12.2f}{:8.1f}{:12.4f}{:12.4f}".format("mean", *np.mean(rows, axis=0)))
    gaps = np.array([row[4] - row[3] for row in rows])
    print(
        f"PR-AUC, xgboost less sklearn: {gaps.mean():+.4f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.4f} (standard error)"
    )


if __name__ == "__main__":
    main()
