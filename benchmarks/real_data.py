"""Backtests on public data, unaltered and with each scenario: the flags, beside hindsight.

    python benchmarks/real_data.py [--seed 7] [--data Sparkov hotel] [--unaltered]

The hotel's labels are cancellations, and come when they really did. The others' chargebacks are simulated. Each
scenario starts a third of the way through, at strength 1.
"""

import argparse
from collections import Counter
from typing import NamedTuple

from forests import data_file

from tauwatch.datasets import read_table
from tauwatch.datasets.options import ColumnChoices
from tauwatch.domain import Costs
from tauwatch.domain.flags import FlagRecord
from tauwatch.domain.reports import Backtest
from tauwatch.domain.schema import month_seconds
from tauwatch.domain.times import DAY
from tauwatch.models import TrainingOptions
from tauwatch.models.options import Hyperparameters
from tauwatch.models.training.trainer import train
from tauwatch.monitor import MonitorSettings
from tauwatch.producer.simulation.options import SCENARIOS, Scenario, TrafficOptions
from tauwatch.producer.simulation.plan import make_plan
from tauwatch.workflows.backtest import backtest


class Run(NamedTuple):
    file: str
    training: TrainingOptions
    loop: int = 1
    inject: bool = False
    horizon: float | None = None


_ULB = TrainingOptions(engine="xgboost", fractions=(35, 16, 49))
_HOTEL = TrainingOptions(engine="xgboost", fractions=(15, 10, 75), forest=Hyperparameters(trees=100), costs=Costs(fn=3))
RUNS = {
    "Sparkov": Run("sparkov_2019.parquet", TrainingOptions(engine="xgboost", fractions=(15, 10, 75)), inject=True),
    "hotel": Run("hotel_cancellations.parquet", _HOTEL),
    "hotel, 60-day horizon": Run("hotel_cancellations.parquet", _HOTEL, horizon=60 * DAY),
    "ULB": Run("creditcard.csv.gz", _ULB),
    "ULB, looped": Run("creditcard.csv.gz", _ULB, loop=5, inject=True),
}
_FLAGS_SHOWN = 3


def flag_text(flag: FlagRecord, start: float, horizon: float) -> str:
    """With its time from the scenario's start, or else from the first transaction.

    That is in days. Where a short horizon quickens the monitor's pace, it is in the monitor's months.
    """
    moved = f" {flag.recommended_threshold:.2g}" if flag.recommended_threshold is not None else ""
    since, month = flag.event_time - start, month_seconds(horizon)
    when = f"{since / DAY:+.1f} d" if month == 30 * DAY else f"{since / month:+.2f} months"
    return f"{flag.kind}{moved} at {when}"


def flags_text(result: Backtest, start: float) -> str:
    texts = [flag_text(flag, start, result.schema.horizon) for flag in result.flags[:_FLAGS_SHOWN]]
    later = Counter(flag.kind for flag in result.flags[_FLAGS_SHOWN:])
    return ", ".join([*texts, *(f"{count} later {kind}" for kind, count in later.items())]) or "none"


def row(name: str, scenario: str, result: Backtest, start: float) -> str:
    keep, follow, auto, hindsight = result.strategies
    frauds = keep.missed + keep.alerts - keep.false_alerts
    left = hindsight.cost / (frauds * result.history[0].active.policy.costs.fn)
    savings = (f"{strategy.saving / keep.cost:.1%}" for strategy in (follow, auto, hindsight))
    cells = [
        name,
        scenario,
        flags_text(result, start),
        f"{keep.thresholds[0]:.2g} → {hindsight.thresholds[-1]:.2g}",
        *savings,
        f"{left:.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--data", nargs="+", choices=["Sparkov", "hotel", "ULB"], help="default: all")
    parser.add_argument("--unaltered", action="store_true", help="inject no scenarios")
    options = parser.parse_args()
    seed = options.seed
    print("| Data | Scenario | Flags | τ → best | Following saves | Automatic | Hindsight | Loss left at best |")
    print("|---|---|---|---|--:|--:|--:|--:|")
    for name, (file, training, loop, inject, horizon) in RUNS.items():
        if options.data and name.partition(",")[0] not in options.data:
            continue
        table = read_table(data_file(file), None, ColumnChoices(horizon=horizon, history=False))
        bundle = train(table, training).bundle
        settings = MonitorSettings(horizon=table.schema.horizon)
        plain = make_plan(table, bundle, TrafficOptions(loop=loop, seed=seed))
        first, last = plain.traffic.times[[0, -1]].tolist()
        print(row(name, "none", backtest(plain, bundle, settings), first), flush=True)
        for scenario in SCENARIOS if inject and not options.unaltered else ():
            injected = (Scenario.parse(f"{scenario}@{(last - first) / 3:.0f}s"),)
            plan = make_plan(table, bundle, TrafficOptions(loop=loop, seed=seed, scenarios=injected))
            result = backtest(plan, bundle, settings)
            print(row(name, scenario, result, result.scenarios[0].start), flush=True)


if __name__ == "__main__":
    main()
