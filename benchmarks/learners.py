"""The forest against boosting, each as `train` ships it: test costs with a miss at 20 and a false alert at 1.

    python benchmarks/learners.py [--seeds 0 1 2] [--data ULB PaySim]

The splits are random, so that each seed tests on other frauds. PaySim is simulated, and its sample has only 86 frauds.
"""

import argparse
import time

import numpy as np
from forests import data_file

from tauwatch.datasets import read_table
from tauwatch.models import TrainingOptions
from tauwatch.models.options import Engine, Learner
from tauwatch.models.training import train

DATA = {"ULB": ("creditcard.csv.gz", (70, 15, 15)), "PaySim": ("paysim_uniform.csv.gz", (50, 20, 30))}
MODELS: list[tuple[Learner, Engine]] = [("forest", "xgboost"), ("boosting", "sklearn"), ("boosting", "xgboost")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    options = parser.parse_args()
    print("| Data | Learner | Engine | Cost, by seed | With no model | Mean PR-AUC | CPU s |")
    for name in options.data:
        file, fractions = DATA[name]
        table = read_table(data_file(file), need_labels=True)
        for learner, engine in MODELS:
            start, tests = time.process_time(), []
            for seed in options.seeds:
                chosen = TrainingOptions(split="random", fractions=fractions, learner=learner, engine=engine, seed=seed)
                tests.append(train(table, chosen).report.test)
            print(
                f"| {name} | {learner} | {engine} | {', '.join(f'{test.cost:,.0f}' for test in tests)} "
                f"| {tests[0].cost_without_model:,.0f} | {np.mean([test.pr_auc or 0 for test in tests]):.3f} "
                f"| {(time.process_time() - start) / len(tests):.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
