"""One scorer with history beside a tuned consumer with a dict, and a rebalance with millions of cards.

    python benchmarks/stream/history.py [--rounds 3] [--cards 10000000] [--only throughput|cards]

The traffic is Sparkov, keyed by card, with simulated chargebacks. Rates are timed as in throughput.py.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from bench import CACHE, Bench, data_file
from onnx import TensorProto, helper
from throughput import scorer_rates

from tauwatch.datasets import read_table
from tauwatch.domain.categories import category_key
from tauwatch.domain.times import DAY
from tauwatch.history.cards import CARD
from tauwatch.history.events import EVENT
from tauwatch.history.state import History
from tauwatch.models import Bundle, Forest, TrainingOptions
from tauwatch.models.training import train
from tauwatch.stream.redis.history import START, Snapshot, save_snapshot
from tauwatch.stream.redis.workers import live_workers
from tauwatch.workflows.reset import reset

SPARKOV = data_file("sparkov_2019.parquet")
PARTITIONS = 4


def to_onnx(forest: Forest) -> bytes:
    nodes = forest.arrays()
    places = np.arange(len(nodes["value"]))
    tree = np.searchsorted(nodes["roots"], places, "right") - 1
    first, leaf = nodes["roots"][tree], nodes["left"] < 0
    arrays = {
        "nodes_treeids": tree,
        "nodes_nodeids": places - first,
        "nodes_featureids": np.maximum(nodes["feature"], 0),
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": nodes["threshold"],
        "nodes_truenodeids": np.where(leaf, 0, nodes["left"] - first),
        "nodes_falsenodeids": np.where(leaf, 0, nodes["right"] - first),
        "target_treeids": tree[leaf],
        "target_nodeids": (places - first)[leaf],
        "target_ids": 0 * tree[leaf],
        "target_weights": nodes["value"][leaf] / forest.n_trees,
    }
    lists = {name: array.tolist() for name, array in arrays.items()}
    node = helper.make_node("TreeEnsembleRegressor", ["X"], ["Y"], domain="ai.onnx.ml", n_targets=1, **lists)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in "XY"]
    graph = helper.make_graph([node], "forest", *ends)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)], ir_version=9
    ).SerializeToString()


def throughput(bench: Bench, rounds: int) -> None:
    table, bundle, onnx = read_table(SPARKOV), bench.bundle, bench.folder / "forest.onnx"
    onnx.write_bytes(to_onnx(bundle.model.warm))
    names = {category_key(name): name for name in table.columns["category"].unique().to_pylist()}
    encoding = bundle.features.encoding
    categories = json.dumps(dict(zip(map(names.get, encoding.categories[0]), encoding.usual_amounts, strict=False)))
    replay = bench.tauwatch("replay", SPARKOV, "--all-rows", "--speed", "max")
    subprocess.run(list(map(str, replay)), check=True, capture_output=True)
    peer = [sys.executable, Path(__file__).with_name("history_peer.py"), bench.name, onnx, bundle.policy.threshold]
    contenders = {"tauwatch": bench.tauwatch("consume")}
    contenders |= {f"dict, onnxruntime, {size:,}": [*peer, categories, size] for size in (1000, 10_000)}
    found = [
        [scorer_rates(bench, command, bundle.policy.threshold, len(table)) for command in contenders.values()]
        for _ in range(rounds)
    ]
    medians = np.median(found, axis=0)
    best = medians[1:].max(axis=0)
    print(f"{len(table):<29,}  a second   × peer  a CPU second   × peer  alerts")
    for name, (wall, cpu, alerts) in zip(contenders, medians, strict=True):
        print(f"{name:<29}{wall:>10,.0f}{wall / best[0]:>9.2f}{cpu:>14,.0f}{cpu / best[1]:>9.2f}{alerts:>8.2%}")


def store_cards(bench: Bench, cards: int, now: float) -> None:
    """Each card has paid once in the last 30 days."""
    history, random = History(), np.random.default_rng(0)
    for times in np.array_split(np.linspace(now - 30 * DAY, now, cards), 100):
        events = np.zeros(len(times), EVENT)
        events["id"], events["card"] = random.integers(1, 2**64, (2, len(times)), np.uint64)
        events["time"], events["merchant"] = times, random.integers(1, 100_000, len(times)) * 0x9E3779B97F4B
        history.add(events)
    before = bench.store.memory().used
    save_snapshot(bench.store, history.arrays(), START, Snapshot(), now - 30 * DAY)
    in_redis = (bench.store.memory().used - before) / cards
    print(f"{cards:,} cards: {CARD.itemsize} bytes a card, and {in_redis:.0f} in Redis with its one transaction")


def rebalance(bench: Bench, cards: int) -> None:
    reset(bench.kafka, bench.store)
    bench.start_afresh(bench.bundle.policy.threshold)
    bench.kafka.create(topic := f"{bench.name}.transactions", PARTITIONS, 3600)
    store_cards(bench, cards, time.time())
    producer, sent = bench.kafka.producer(), 0

    def wait_for_a_round(seconds: float = 120) -> float:
        """Send a record to each partition, and say how long it took until all were scored."""
        nonlocal sent
        began, record = time.monotonic(), {"event_time": time.time(), "amt": 5, "category": "home", "merchant": "m"}
        values = (record | {"transaction_id": sent + part, "cc_num": part} for part in range(PARTITIONS))
        producer.send(topic, [(part, None, json.dumps(value).encode()) for part, value in enumerate(values)])
        producer.flush()
        sent += PARTITIONS
        bench.reading(stays, bench.scored, sent, seconds)
        return time.monotonic() - began

    def sharing() -> bool:
        return sum(worker.state == "scoring" for worker in live_workers(bench.store)) == 2

    with ExitStack() as running:
        stays = running.enter_context(bench.running(bench.tauwatch("consume")))
        print(
            f"the first scorer's start: {wait_for_a_round():.1f} s, {stays.memory_info().rss / cards:.0f} bytes a card"
        )
        for how in ("terminate", "kill"):
            leaves, pauses = running.enter_context(bench.running(bench.tauwatch("consume"))), [0.0]
            while not sharing():
                pauses.append(wait_for_a_round())
            print(f"the longest pause while another joins: {max(*pauses, wait_for_a_round()):.1f} s")
            getattr(leaves, how)()
            print(f"the longest pause after {how}: {max(wait_for_a_round() for _ in range(30)):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cards", type=int, default=10_000_000)
    parser.add_argument("--only", choices=["throughput", "cards"])
    options, model = parser.parse_args(), CACHE / "sparkov.tauwatch"
    if not model.exists():
        train(read_table(SPARKOV), TrainingOptions(engine="xgboost")).bundle.save(model)
    with Bench(Bundle.load(model)) as bench:
        if options.only != "cards":
            throughput(bench, options.rounds)
        if options.only != "throughput":
            rebalance(bench, options.cards)


if __name__ == "__main__":
    main()
