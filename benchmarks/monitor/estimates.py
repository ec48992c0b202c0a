"""Checks the monitor's estimate of cost against what the transactions turn out to have cost.

    python benchmarks/monitor/estimates.py --seeds 1000-1003

The streams are those of run.py, and each `refit` is applied at once.
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
from product import SHOPS, Pipeline, draw_card
from streams import COSTS, END, PER_DAY, SCENARIOS, SCORES, START, STEP, WARM_UP, Setting, Stream, draw_stream
from tables import print_table
from tqdm import tqdm

Check = dict[str, object]

YOUNG_DAYS, CHECKED_DAYS = (5, 10, 20), (3, 7, 12, 18, 24, 30)
"""Counted from the start of the stream, and from the end of the warm-up."""
AGES = (1, 3, 7, 11, 19)
"""Of the single days that are checked: 1 is the newest."""
QUIET, FIRST_WEEK, LATER, YOUNG = "quiet", "first week of a change", "later", "first 20 days of a stream"


def run_seed(setting: Setting, seed: int, shop: str) -> Iterator[Check]:
    warm, done = Pipeline(draw_card(setting.volume, seed), False, seed % 2 == 0, shop), 0
    quiet, keys = draw_stream(setting, "seasons", seed), {"volume": setting.volume, "shop": shop}
    for day in YOUNG_DAYS:
        warm.run(quiet, range(done, done := day * PER_DAY))
        yield from _check(warm, quiet, {**keys, "when": YOUNG})
    warm.run(quiet, range(done, WARM_UP))
    for name, scenario in SCENARIOS.items():
        stream, pipeline, done = draw_stream(setting, name, seed), warm.fork(), WARM_UP
        for day in CHECKED_DAYS:
            pipeline.run(stream, range(done, done := WARM_UP + day * PER_DAY))
            when = QUIET if scenario.answer is None else FIRST_WEEK if day <= 7 else LATER
            yield from _check(pipeline, stream, {**keys, "when": when, "scenario": name})


def _check(pipeline: Pipeline, stream: Stream, keys: Check) -> Iterator[Check]:
    false_alerts = (stream.legitimate * (np.arange(len(SCORES)) > pipeline.rungs[:, None])).sum(axis=1)
    missed = np.bincount(stream.buckets[stream.bins <= pipeline.rungs[stream.buckets]], minlength=END)
    by_bucket, snapshot = COSTS.fn * missed + COSTS.fp * false_alerts, pipeline.monitor.snapshot()
    days = {age: snapshot.periods[-age] for age in AGES if age <= len(snapshot.periods)}
    for span, period in {"week": snapshot.recent, **days}.items():
        assert period is not None
        true = by_bucket[int(period.start - START) // STEP : int(period.end - START) // STEP].sum()
        cost = period.performance.cost
        figures = {"booked": cost.booked, "estimate": cost.estimate, "width": cost.high - cost.low}
        yield {**keys, **figures, "span": span, "true": true, "held": cost.low <= true <= cost.high}


def _bias_and_coverage(checks: pd.DataFrame) -> str:
    return f"{checks.estimate.sum() / checks.true.sum() - 1:+.1%}, {checks.held.mean():.0%}"


def _details(checks: pd.DataFrame) -> list[str]:
    true = checks.true.sum()
    errors = (f"{checks[name].sum() / true - 1:+.1%}" for name in ("booked", "estimate"))
    typical, width = (checks.estimate - checks.true).abs().sum() / true, checks.width.sum() / true
    return [f"{len(checks):,}", *errors, f"{typical:.1%}", f"{checks.held.mean():.1%}", f"{width:.0%}"]


def _cross_table(title: str, checks: pd.DataFrame, rows: str, columns: str) -> None:
    cells = checks.groupby([rows, "volume", columns], sort=False).apply(_bias_and_coverage)
    table = cells.unstack(["volume", columns], sort=False)
    header = (rows, *(f"{volume:,}: {column}" for volume, column in table.columns))
    print_table(f"{title}: the estimate's error, and how often its interval held", header, table.itertuples())


def print_tables(checks: pd.DataFrame) -> None:
    weeks, days = checks[checks.span == "week"], checks[(checks.span != "week") & checks.when.isin([QUIET, LATER])]
    grown, rows = weeks[weeks.when != YOUNG], []
    for volume, some in weeks.groupby("volume", sort=False):
        rows.append((f"{volume:,}", "all after the warm-up", *_details(some[some.when != YOUNG])))
        for when in (QUIET, FIRST_WEEK, LATER, YOUNG):
            rows.append((f"{volume:,}", when, *_details(some[some.when == when])))
    header = ("A day", "When", "Checks", "Booked", "Estimate", "Mean absolute error", "Interval held", "Its width")
    print_table("The last week's cost against what it turned out to be", header, rows)
    _cross_table("By shop", grown.assign(when="all"), "shop", "when")
    _cross_table("After each change", grown[grown.when != QUIET], "scenario", "when")
    _cross_table("Single days, by age", days, "span", "when")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="1000-1003", help="first-last; the estimate was tuned on seeds under 200")
    parser.add_argument("--volumes", type=int, nargs="+", default=[142_000, 14_200], help="transactions a day")
    options = parser.parse_args()

    first, _, last = options.seeds.partition("-")
    settings = itertools.starmap(Setting, itertools.product(options.volumes, (3, 10, 20), (1, 3)))
    jobs = list(itertools.product(settings, range(int(first), int(last or first) + 1), SHOPS))
    print_tables(pd.DataFrame([check for job in tqdm(jobs, mininterval=10) for check in run_seed(*job)]))


if __name__ == "__main__":
    main()
