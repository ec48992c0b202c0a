"""What `consume --decisions` costs one scorer on a filled topic, as a ratio to the same scorer without it.

    python benchmarks/stream/decisions.py [--passes 4] [--rounds 3] [--model BUNDLE]

The traffic is ULB, looped, and the method is that of throughput.py. The ratios are medians over the rounds.
"""

import argparse

import numpy as np
from bench import ULB, Bench
from throughput import replay_rates, scorer_rates

from tauwatch.datasets import read_table
from tauwatch.models import Bundle
from tauwatch.stream.names import Topics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", type=Bundle.load, help="a bundle for ULB, in place of the paper's forest")
    options = parser.parse_args()
    with Bench(options.model) as bench:
        bench.callback(bench.kafka.delete, Topics(bench.name).decisions)
        total, threshold = options.passes * len(read_table(ULB)), bench.bundle.policy.threshold
        replay_rates(bench, options.passes, total)
        print(f"{'':<14}{'a second':^30}{'a CPU second':^30}\n{'':<14}{f'{"off":>10}{"on":>10}{"ratio":>10}' * 2}")
        for client in ("confluent", "kafka-python"):
            commands = [
                bench.tauwatch("consume", "--client", client, flag) for flag in ("--no-decisions", "--decisions")
            ]
            rounds = [
                [scorer_rates(bench, command, threshold, total)[:2] for command in commands]
                for _ in range(options.rounds)
            ]
            off, on = np.swapaxes(rounds, 0, 1)
            medians = zip(*(np.median(rates, axis=0) for rates in (off, on, on / off)), strict=True)
            print(
                f"{client:<14}" + "".join("{:>10,.0f}{:>10,.0f}{:>10.2f}".format(*row) for row in medians), flush=True
            )


if __name__ == "__main__":
    main()
