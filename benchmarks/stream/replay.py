"""`tauwatch replay --speed max` beside a loop of pandas, json and confluent-kafka: whole processes, on ULB.

python benchmarks/stream/replay.py [--rounds 3]
"""

import argparse
import gzip
import sys

import numpy as np
from bench import ULB, Bench
from score_file import measured

PEER = """
import json, os, sys, pandas as pd
from confluent_kafka import Producer
producer = Producer({"bootstrap.servers": os.environ["TAUWATCH_KAFKA"], "linger.ms": 50, "enable.idempotence": True})
table = pd.read_csv(sys.argv[1]).sort_values("Time", kind="stable").rename(columns={"Time": "event_time"})
table = table.drop(columns="Class").assign(transaction_id=table.index.astype(str))
names = list(table)
for row in zip(*(table[name].tolist() for name in names)):
    if len(producer) > 90_000:
        producer.flush()
    producer.produce(sys.argv[2], json.dumps(dict(zip(names, row))), row[-1])
producer.flush()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with Bench() as bench:
        file, topic = bench.folder / "creditcard.csv", f"{bench.name}.transactions"
        file.write_bytes(gzip.decompress(ULB.read_bytes()))
        ours = bench.tauwatch("replay", file, "--all-rows", "--speed", "max")
        contenders = {
            "tauwatch, confluent": [*ours, "--client", "confluent"],
            "tauwatch, kafka-python": [*ours, "--client", "kafka-python"],
            "pandas + json + confluent": [sys.executable, "-c", PEER, file, topic],
        }
        found: dict[str, list[np.ndarray]] = {name: [] for name in contenders}
        for name in [*contenders] * rounds:
            for old in (topic, f"{bench.name}.labels"):
                bench.kafka.delete(old)
            bench.kafka.create(topic, 4, 3600)
            found[name].append(measured(*contenders[name]))
        rows = sum(bench.kafka.offsets(topic, "latest").values())
    medians = {name: np.median(runs, axis=0) for name, runs in found.items()}
    peer = medians["pandas + json + confluent"]
    print(f"{rows:<28,}  wall s  × peer   CPU s  × peer      MB")
    for name, (wall, cpu, megabytes) in medians.items():
        print(f"{name:<28}{wall:>8.2f}{peer[0] / wall:>8.2f}{cpu:>8.2f}{peer[1] / cpu:>8.2f}{megabytes:>8.0f}")


if __name__ == "__main__":
    main()
