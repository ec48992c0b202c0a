"""What history saves, warm and from a cold start: test costs with a miss at 20 and a false alert at 1.

    python benchmarks/history.py [--seeds 0 1 2] [--data Sparkov terminals] [--learner boosting --engine sklearn]

Both are simulated, and so are their chargebacks' delays. The learner has its default options, on the default
split. `terminals` follows the simulator that the Fraud Detection Handbook describes (Le Borgne and others, 2022).
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from forests import data_file

from tauwatch.datasets import ColumnChoices, Table, read_table
from tauwatch.datasets.history import with_history
from tauwatch.domain.times import DAY
from tauwatch.models import Bundle, Scorer, TrainingOptions
from tauwatch.models.options import Engine, Learner
from tauwatch.models.training import train

CUSTOMERS, TERMINALS, DAYS = 5000, 10_000, 183
DATA = ("Sparkov", "terminals")
COLD_DAYS = (1, 7)


def terminals(seed: int) -> pd.DataFrame:
    """Customers pay at the terminals near them. Frauds are all amounts over 220, and these two kinds.

    Each day two terminals are compromised for 28 days, in which all their payments are frauds. And three cards are for
    14 days, in which a third of their payments are frauds of five times the amount.
    """
    random = np.random.default_rng(seed)
    homes, places = random.uniform(0, 100, (CUSTOMERS, 2)), random.uniform(0, 100, (TERMINALS, 2))
    counts, means = random.poisson(random.uniform(0, 4, CUSTOMERS) * DAYS), random.uniform(5, 100, CUSTOMERS)
    near = (np.flatnonzero(np.hypot(*(places - home).T) < 5) for home in homes)
    terminal = np.concatenate([random.choice(some, count) for some, count in zip(near, counts, strict=True)])
    card = np.repeat(np.arange(CUSTOMERS), counts)
    day, second = random.integers(0, DAYS, len(card)), random.normal(DAY / 2, 20_000, len(card))
    amount = random.normal(means[card], means[card] / 2)
    amount = np.where(amount < 0, random.uniform(0, 2 * means[card]), amount)
    fraud = amount > 220
    for start in range(DAYS):
        fraud |= np.isin(terminal, random.integers(0, TERMINALS, 2)) & (day >= start) & (day < start + 28)
        own = np.flatnonzero(np.isin(card, random.integers(0, CUSTOMERS, 3)) & (day >= start) & (day < start + 14))
        stolen = random.choice(own, len(own) // 3, replace=False)
        amount[stolen], fraud[stolen] = 5 * amount[stolen], True
    time = 1_522_540_800 + day * 86_400 + second.astype(int)
    columns = {"event_time": time, "customer_id": card, "terminal_id": terminal, "amount": amount.round(2)}
    return pd.DataFrame(columns | {"is_fraud": fraud})[(second > 0) & (second < DAY)].sort_values("event_time")


def file_of(name: str, seed: int, folder: Path) -> Path:
    if name == "Sparkov":
        return data_file("sparkov_2019.parquet")
    terminals(seed).to_parquet(folder / "world.parquet", index=False)
    return folder / "world.parquet"


def costs(bundle: Bundle, table: Table) -> np.ndarray:
    alerts = Scorer(bundle).score(table.transactions()).alerts
    return np.where(alerts, ~table.frauds, 20 * table.frauds)


def cold_starts(bundle: Bundle, plain: Bundle, test: Table) -> list[float]:
    """The first days after an empty start on each day of the test period, as a share of the plain model's cost."""
    found = np.zeros((len(COLD_DAYS), 2))
    for start in np.arange(test.times.min(), test.times.max() - COLD_DAYS[-1] * DAY, DAY):
        part = with_history(
            test.take(np.flatnonzero((test.times >= start) & (test.times < start + COLD_DAYS[-1] * DAY)))
        )
        both = np.array([costs(bundle, part), costs(plain, part)])
        found += [both[:, part.times < start + days * DAY].sum(axis=1) for days in COLD_DAYS]
    return (found[:, 0] / found[:, 1]).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--learner", choices=get_args(Learner), default="forest")
    parser.add_argument("--engine", choices=get_args(Engine), default="xgboost")
    options = parser.parse_args()
    print("| Data | Seed | Without | With | Share | PR-AUC | No history at all | First day | First week |")
    for name in options.data:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                file = file_of(name, seed, Path(folder))
                chosen = TrainingOptions(learner=options.learner, engine=options.engine, seed=seed)
                table = read_table(file)
                plain, done = train(read_table(file, None, ColumnChoices(history=False)), chosen), train(table, chosen)
            without, found = plain.report.test, done.report.test
            test = table.take(np.flatnonzero(~done.bundle.seen_rows(table)))
            blank = costs(done.bundle, replace(test, history=None)).sum() / without.cost
            cold = " | ".join(f"{share:.0%}" for share in (blank, *cold_starts(done.bundle, plain.bundle, test)))
            print(
                f"| {name} | {seed} | {without.cost:,.0f} | {found.cost:,.0f} | {found.cost / without.cost:.0%} "
                f"| {without.pr_auc:.3f} → {found.pr_auc:.3f} | {cold} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
