"""Compares the monitor with drift detectors and scheduled re-fits on simulated streams of real scores.

    python benchmarks/monitor/run.py --seeds 1000-1003

Results are appended to a file as they come, so a run can be stopped and started again, or widened with more seeds.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peers
from population import CACHE
from product import Pipeline, draw_card
from streams import END, PER_DAY, SCENARIOS, WARM_UP, Setting, Stream, draw_stream
from tables import print_tables
from tqdm import tqdm

Record = dict[str, Any]


def run_seed(setting: Setting, seed: int, levels: dict[str, float]) -> Iterator[Record]:
    card, quiet = draw_card(setting.volume, seed), draw_stream(setting, "seasons", seed)
    # Odd seeds hide the card, so that bursts must be found from the counts alone.
    warm = [Pipeline(card, auto, seed % 2 == 0).run(quiet, range(WARM_UP)) for auto in (False, True)]
    for name in SCENARIOS:
        stream = draw_stream(setting, name, seed)
        advised, automatic = (pipeline.fork().run(stream, range(WARM_UP, END)) for pipeline in warm)
        alarms = {peer: list(peers.DETECTORS[peer][0](peers.Desk(stream), level)) for peer, level in levels.items()}
        rungs = {"automatic mode": automatic.rungs, "following the flags": advised.rungs, **_peer_rungs(stream, alarms)}
        yield {
            "setting": setting,
            "seed": seed,
            "scenario": name,
            "flags": [(kind, (boundary - stream.change) / PER_DAY) for kind, boundary in advised.flags],
            "alarms": {peer: [(time - stream.change) / PER_DAY for time in times] for peer, times in alarms.items()},
            "oracle": stream.cost_above_oracle(advised.rungs)[1],
            "above_oracle": {policy: stream.cost_above_oracle(path)[0] for policy, path in rungs.items()},
            "moves": int((automatic.rungs[WARM_UP:] != automatic.rungs[WARM_UP - 1 : -1]).sum()),
        }


def _peer_rungs(stream: Stream, alarms: dict[str, list[int]]) -> Record:
    """Each peer with each window: a name is the peer, a colon and the window, and the tables keep the best."""
    rungs = {"keeping τ": peers.Desk(stream).rungs, "daily, matured labels": peers.scheduled(stream, 7, False, 30)}
    for days, corrected in itertools.product(peers.WINDOWS, (True, False)):
        kind = "corrected" if corrected else "uncorrected"
        rungs[f"daily, {kind}:{days}"] = peers.scheduled(stream, days, corrected)
        for peer, times in alarms.items():
            rungs[f"{peer}, {kind}:{days}"] = peers.triggered(stream, times, days, corrected)
    return rungs


def tuned_levels(setting: Setting) -> dict[str, float]:
    path = CACHE / "monitor_peers_{}_{}_{}.json".format(*setting)
    if not path.exists():
        path.write_text(json.dumps({name: peers.tune(name, setting) for name in peers.DETECTORS}))
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="1000-1003", help="first-last; the monitor was tuned on seeds under 200")
    parser.add_argument("--volumes", type=int, nargs="+", default=[142_000, 14_200], help="transactions a day")
    parser.add_argument("--medians", type=int, nargs="+", default=[3, 10, 20], help="chargeback delays, in days")
    parser.add_argument("--bursts", type=int, nargs="+", default=[1, 3], help="frauds to a card")
    parser.add_argument("--results", type=Path, default=CACHE / "monitor.jsonl", help="delete it to start anew")
    options = parser.parse_args()

    first, _, last = options.seeds.partition("-")
    settings = list(itertools.starmap(Setting, itertools.product(options.volumes, options.medians, options.bursts)))
    records = list(map(json.loads, options.results.read_text().splitlines())) if options.results.exists() else []
    done = {(record["seed"], Setting(*record["setting"])) for record in records}
    jobs = list(itertools.product(range(int(first), int(last or first) + 1), settings))
    for seed, setting in tqdm([job for job in jobs if job not in done], mininterval=10):
        new = list(run_seed(setting, seed, tuned_levels(setting)))
        with options.results.open("a") as results:
            results.write("".join(json.dumps(record) + "\n" for record in new))
        records += new
    print_tables([record for record in records if (record["seed"], Setting(*record["setting"])) in jobs])


if __name__ == "__main__":
    main()
