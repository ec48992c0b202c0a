"""Compares the monitor with keeping τ and with a tuned scheduled re-fit, in worlds drawn at random.

    python benchmarks/monitor/run_worlds.py --families tuning

Tune the monitor on the tuning families alone, and run those set aside only to report.
"""

import argparse
from typing import get_args

import numpy as np
import results
from clock import PER_DAY, START, STEP, WEEK, WORLD_BUCKETS, WORLD_DAYS
from product import Pipeline, Raised
from refit import GRID, scheduled
from results import Record
from world_tables import AUTOMATIC, FOLLOWING, KEEPING, print_tables
from worlds import SET_ASIDE, TUNING, World, draw_world

from tauwatch.models.options import Learner

GROUPS = {"tuning": TUNING, "set-aside": SET_ASIDE}
CHECKED_DAYS = (7, 14, 21, *range(30, WORLD_DAYS + 1, 10))


def run_world(family: str, seed: int, learner: Learner) -> Record:
    world = draw_world(family, seed, learner)
    advised = Pipeline(world, auto=False)
    estimates = [_estimate(world, advised.run(day * PER_DAY), day) for day in CHECKED_DAYS]
    automatic = Pipeline(world, auto=True).run(WORLD_BUCKETS)
    rungs = {KEEPING: np.full(WORLD_BUCKETS, world.first_rung), FOLLOWING: advised.rungs, AUTOMATIC: automatic.rungs}
    return {
        "family": family,
        "seed": seed,
        "quiet": world.quiet,
        "delays": world.delays,
        "volume": world.volume,
        "reviewed": world.review_share > 0,
        "oracle": world.oracle_cost(),
        "costs": {policy: float(world.cost(path)) for policy, path in rungs.items()},
        "grid": world.cost(scheduled(world, GRID)).round(2).tolist(),
        "estimates": estimates,
        "refits": [_refit(world, raised) for raised in advised.flags if raised.flag.kind == "refit"],
        "flags": [(raised.flag.kind, raised.boundary / PER_DAY) for raised in advised.flags],
        "moves": int(np.count_nonzero(np.diff(automatic.rungs))),
    }


def _estimate(world: World, pipeline: Pipeline, day: int) -> Record:
    """The last week's cost as the monitor gives it now, and as it will turn out."""
    recent = pipeline.monitor.snapshot().recent
    assert recent is not None
    buckets = np.arange(max(int(recent.start - START) // STEP, 0), int(recent.end - START) // STEP)
    cost, true = recent.performance.cost, world.realised_costs[buckets, pipeline.rungs[buckets]].sum()
    return {"day": day, "true": float(true), "estimate": cost.estimate, "low": cost.low, "high": cost.high}


def _refit(world: World, raised: Raised) -> Record:
    """What a flag claimed that its move would save in a week, beside what it saved in the week that followed."""
    flag, week = raised.flag, slice(raised.boundary, raised.boundary + WEEK)

    def saving(costs: np.ndarray) -> float:
        return float((costs[:, raised.rung] - costs[:, raised.advised]).sum())

    return {
        "claimed": flag.saving,
        "low": flag.saving_low,
        "high": flag.saving_high,
        "whole_week": week.stop <= WORLD_BUCKETS,
        "steady": not world.changing[week].any(),
        "realised": saving(world.realised_costs[week]),
        # In a quiet world, over all its days, so that a lucky week does not excuse a flag.
        "false": saving(world.costs if world.quiet else world.costs[week]) <= 0,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--families", nargs="+", default=["tuning"], help="tuning, set-aside, or names of families")
    parser.add_argument("--learner", choices=get_args(Learner), default="forest", help="whose scores are monitored")
    results.add_options(parser, "worlds", seeds="1000-1011")
    options = parser.parse_args()
    families = [family for name in options.families for family in GROUPS.get(name, [name])]
    if unknown := set(families) - {*TUNING, *SET_ASIDE}:
        parser.error(f"there is no family {unknown.pop()!r}")
    jobs = [(family, seed, options.learner) for seed in options.seeds for family in families]
    print_tables(results.collect(run_world, jobs, options.results, options.jobs))


if __name__ == "__main__":
    main()
