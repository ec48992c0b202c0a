"""Every command on a synthetic PaySim-shaped file, and on a tenth of it: whole processes.

    python benchmarks/stream/scale.py [--rows 6362620]

Both files span PaySim's 31 days. The first pass has a horizon longer than that, so that Redis and the monitor must
hold everything. The second has PaySim's own of 6 days, and runs the services together, to show them level off.
"""

import argparse
import subprocess
import time
from contextlib import ExitStack

import numpy as np
from bench import TAUWATCH, Bench
from score_file import measured

from tauwatch.stream.status import read_status
from tauwatch.workflows.pipeline import reset


def ledger_bytes(bench: Bench) -> int:
    return bench.store.call("memory_usage", bench.store.keys.ledger, samples=0) or 0


def one_by_one(bench: Bench, rows: int) -> dict[str, np.ndarray]:
    file, model, out = bench.folder / "paysim.csv", bench.folder / "paysim.tauwatch", bench.folder / "out.parquet"
    traffic = [file, "--model", model, "--all-rows"]
    commands = {
        "synth": [TAUWATCH, "synth", "--shape", "paysim", "--rows", rows, "--out", file],
        "train": [TAUWATCH, "train", file, "--engine", "xgboost", "--trees", 50, "--out", model],
        "score": [TAUWATCH, "score", file, "--model", model, "--out", bench.folder / "scores.csv"],
        "backtest": [TAUWATCH, "backtest", *traffic],
        "replay": bench.tauwatch("replay", *traffic, "--speed", "max"),
        "consume": bench.tauwatch("consume", "--model", model, "--until-drained"),
        "monitor": bench.tauwatch("monitor", "--until-drained", "--no-dashboard", "--horizon", "100d"),
        "status": bench.tauwatch("status"),
        "alerts export": bench.tauwatch("alerts", "export", "--out", bench.folder / "alerts.csv"),
        "export": bench.tauwatch("export", "--out", out),
    }
    reset(bench.kafka, bench.store)
    found = {name: measured(*command) for name, command in commands.items()}
    blocks = bench.store.call("xlen", bench.store.keys.ledger)
    print(
        f"{rows:,} transactions: the ledger has {ledger_bytes(bench) / rows:.1f} bytes for each, in {blocks:,} blocks"
    )
    return found


def sharing(bench: Bench, rows: int) -> None:
    """CPU for each record of the filled topic, from when every scorer has its partitions."""
    consume = bench.tauwatch("consume", "--model", bench.folder / "paysim.tauwatch")
    for count in (1, 2):
        bench.store.clear()
        with ExitStack() as stack:
            scorers = [stack.enter_context(bench.running(consume)) for _ in range(count)]
            while sum(worker.per_second > 0 for worker in read_status(bench.store).workers) < count:
                time.sleep(0.1)
            first, last = (
                np.array([bench.reading(scorer, bench.scored, target) for scorer in scorers])
                for target in (0, 0.9 * rows)
            )
        records, _, cpu = (last - first).T
        print(f"{count} scoring: {1e6 * cpu.sum() / records.mean():.2f} CPU µs a record, shared as {cpu.round(1)} s")


def together(bench: Bench, rows: int) -> None:
    """Two scorers and the monitor, on the file and model of the last pass."""
    file, model = bench.folder / "paysim.csv", bench.folder / "paysim.tauwatch"
    reset(bench.kafka, bench.store)
    consume = bench.tauwatch("consume", "--model", model)
    replay = bench.tauwatch("replay", file, "--all-rows", "--speed", 50_000)
    with (
        bench.running(consume),
        bench.running(consume),
        bench.running(bench.tauwatch("monitor", "--no-dashboard")) as monitor,
        subprocess.Popen(list(map(str, replay)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
    ):
        print("\nshare sent  ledger MB  monitor MB")
        for share in (0.001, 0.2, 0.4, 0.6, 0.8, 0.99):
            while read_status(bench.store).monitor.overall.transactions < share * rows:
                time.sleep(0.3)
            print(f"{share:>10.0%}{ledger_bytes(bench) / 2**20:>11.1f}{monitor.memory_info().rss / 2**20:>12.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6_362_620)
    rows = parser.parse_args().rows
    with Bench() as bench:
        small, large = one_by_one(bench, rows // 10), one_by_one(bench, rows)
        print(f"\n{'':<14}{'a tenth: CPU s':>15}{'MB':>7}{'whole: CPU s':>15}{'MB':>7}{'wall s':>8}{'CPU ratio':>11}")
        for name, (wall, cpu, megabytes) in large.items():
            _, small_cpu, small_megabytes = small[name]
            tenth = f"{small_cpu:>15.1f}{small_megabytes:>7.0f}"
            print(f"{name:<14}{tenth}{cpu:>15.1f}{megabytes:>7.0f}{wall:>8.1f}{cpu / small_cpu:>11.1f}")
        sharing(bench, rows)
        together(bench, rows)


if __name__ == "__main__":
    main()
