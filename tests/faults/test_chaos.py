"""Kills, pauses, rebalances and restarts at random, under a replay that must end as if nothing had happened.

A longer run:  CHAOS_FAULTS=200 CHAOS_TRANSACTIONS=5000000 CHAOS_SEED=1 pytest -s tests/faults/test_chaos.py
"""

import math
import os
import random
import signal
import time
from collections import Counter
from unittest import mock

import numpy as np

from support.command import tauwatch_json
from support.pipeline import Pipeline, step_until, wait_for
from support.servers import CLIENTS
from tauwatch.domain import ServerUnavailable
from tauwatch.producer.options import Scenario, TrafficOptions
from tauwatch.producer.plan import make_plan
from tauwatch.stream.store import Store

FAULTS = int(os.environ.get("CHAOS_FAULTS", 14))
TRANSACTIONS = int(os.environ.get("CHAOS_TRANSACTIONS", 200_000))
SEED = int(os.environ.get("CHAOS_SEED", 0))
SECONDS_PER_FAULT = 3
STRENGTH = 10


class Chaos:
    def __init__(self, pipeline, servers, commands):
        self.pipeline, self.servers, self.commands = pipeline, servers, commands
        self.random = random.Random(SEED)
        self.running = {role: [self.start(role)] for role in commands}
        self.running["monitor"].append(self.start("monitor"))
        self.frozen = {}
        self.replayed = False

    def start(self, role):
        return self.pipeline.start(*self.commands[role], "--client", self.random.choice(CLIENTS))

    def faults(self):
        """Every kind in each round, in a new order."""
        kinds = [(action, role) for action in (self.kill, self.freeze) for role in self.commands]
        kinds += [(action, "scorer") for action in (self.freeze, self.kill, self.intrude, self.scale, self.scale)]
        kinds += [(self.restart, "redis"), (self.restart, "kafka"), (self.flush, "scripts")]
        while True:
            yield from self.random.sample(kinds, len(kinds))

    def kill(self, role):
        self.random.choice(self.running[role]).crash()

    def freeze(self, role):
        """Often long enough for another to take over."""
        victim = self.random.choice(self.running[role])
        victim.send_signal(signal.SIGSTOP)
        self.frozen[victim] = time.monotonic() + self.random.uniform(1, 14 if role == "monitor" else 7)
        if role == "scorer" and len(self.running[role]) == 1:
            self.scale(role)

    def intrude(self, role):
        """A scorer that the group has dropped and that never hears of it. A freeze makes one only by luck."""
        kafka, end = self.pipeline.kafka, time.monotonic() + 3
        ungrouped = mock.patch.object(kafka, "reader", lambda topic, group: type(kafka).reader(kafka, topic))
        with ungrouped, self.pipeline.scorer() as intruder:
            step_until(lambda: time.monotonic() > end, intruder)

    def scale(self, role):
        if len(self.running[role]) < self.random.choice([2, 3]):
            self.running[role].append(self.start(role))
        else:
            self.running[role].pop(self.random.randrange(len(self.running[role]))).terminate()

    def restart(self, server):
        self.servers.kill(server)
        self.servers.up()

    def flush(self, _):
        self.pipeline.store.call("script_flush")

    def supervise(self):
        """Starts again what was killed, or was started while a server was down. Any other end is a failure."""
        for process, until in list(self.frozen.items()):
            if time.monotonic() > until:
                process.send_signal(signal.SIGCONT)
                del self.frozen[process]
        for role, processes in self.running.items():
            for place, process in enumerate(processes):
                if process.poll() is None or (role == "replay" and self.replayed):
                    continue
                if role == "replay" and (process.returncode == 0 or "this file already" in process.output):
                    self.replayed = True
                    continue
                last_line = process.output.strip().rpartition("\n")[2]
                assert process.returncode == -signal.SIGKILL or "does not answer" in last_line, process.output
                processes[place] = self.start(role)

    def pass_time(self, seconds, until):
        end = time.monotonic() + seconds
        wait_for(lambda: time.sleep(0.1) or self.supervise() or until() or time.monotonic() > end)

    def status(self):
        self.supervise()
        try:
            return self.pipeline.status()
        except ServerUnavailable:  # a connection from before a restart
            return self.pipeline.status()


def test_chaos(private_servers, cards):
    passes = math.ceil(TRANSACTIONS / len(cards.ids))
    traffic = [
        cards.file,
        "--model",
        cards.model,
        "--all-rows",
        "--loop",
        passes,
        "--scenario",
        "flood",
        "--strength",
        STRENGTH,
    ]
    expected = tauwatch_json("backtest", *traffic, "--no-compare")
    plan = make_plan(
        cards.table,
        cards.bundle,
        TrafficOptions(all_rows=True, loop=passes, scenarios=(Scenario("flood"),), strength=STRENGTH),
    )
    alerted = []
    for places in np.array_split(np.arange(len(plan.traffic)), passes):
        scores = cards.bundle.score(plan.traffic.table(places).transactions())
        alerted += plan.traffic.ids(places[scores >= cards.bundle.policy.threshold])

    servers = private_servers.up()
    speed = np.ptp(plan.traffic.times) / (FAULTS * SECONDS_PER_FAULT)
    commands = {
        "replay": ["replay", *traffic, "--speed", speed],
        "scorer": ["consume", "--model", cards.model],
        "monitor": ["monitor"],
    }
    with Pipeline(servers.env, Store.connect(servers.redis, "chaos"), cards) as pipeline:
        chaos, struck = Chaos(pipeline, servers, commands), Counter()
        wait_for(lambda: chaos.status().transactions)
        for (action, target), number in zip(chaos.faults(), range(1, FAULTS + 1), strict=False):
            under_load = chaos.status().transactions < expected["transactions"]
            action(target)
            struck[f"{action.__name__} {target}"] += under_load
            # Faults are spread over the traffic, but a standstill is struck again before it has ended.
            chaos.pass_time(chaos.random.uniform(0.1, 0.6), until=lambda: False)
            share = 0.9 * expected["transactions"] * number / FAULTS
            chaos.pass_time(chaos.random.uniform(1, 8), until=lambda share=share: chaos.status().transactions > share)
        last_struck = chaos.status().transactions
        wait_for(lambda: chaos.status().monitor.clock == expected["monitor"]["clock"], "the end", 180 + 5 * FAULTS)
        print(f"{struck.total()} faults under load, in the first {last_struck:,} transactions: {dict(struck)}")
        assert pipeline.alerted() == sorted(alerted)
        status = pipeline.json("status")
        for field in ("transactions", "alerts", "duplicates", "dead_letters", "cost", "flags"):
            assert status[field] == expected[field]
        assert struck.total() >= 0.5 * FAULTS
