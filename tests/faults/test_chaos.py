"""Faults at random, on three brokers and a replicated Redis, under a replay that must end as if nothing had happened.

A longer run:  CHAOS_FAULTS=200 CHAOS_TRANSACTIONS=2000000 CHAOS_SEED=1 pytest -s tests/faults/test_chaos.py
With history, on a file of your choice:  CHAOS_HISTORY=sparkov_2019.parquet, and CHAOS_UNKEYED=1 to send it round-robin.
"""

import math
import os
import random
import signal
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from support.cluster import BROKERS
from support.command import tauwatch, tauwatch_json
from support.pipeline import Pipeline, step_until, wait_for
from support.proxies import CUT, LOSE_REPLY, KafkaProxy, Proxy
from support.supervisor import Supervisor
from support.upstream import FIELD, RENAMED, Upstream
from tauwatch.datasets import read_table
from tauwatch.domain import ServerUnavailable
from tauwatch.domain.times import DAY
from tauwatch.producer.simulation.options import Scenario, TrafficOptions
from tauwatch.producer.simulation.plan import make_plan
from tauwatch.stream.redis.client import Store

ON_KAFKA = ("cut_connections", "freeze_leader", "roll_brokers", "kill_brokers")
ON_THE_REST = (
    *(f"{action} {role}" for action in ("kill", "freeze") for role in ("replay", "scorer", "monitor")),
    *("freeze scorer", "kill scorer", "intrude", "scale", "scale", "kill_redis", "fail_over", "flush_scripts"),
)
FAULTS = int(os.environ.get("CHAOS_FAULTS", len(ON_KAFKA) + len(ON_THE_REST) + 1))
TRANSACTIONS = int(os.environ.get("CHAOS_TRANSACTIONS", 120_000))
SEED = int(os.environ.get("CHAOS_SEED", 0))
HISTORY_FILE, UNKEYED = os.environ.get("CHAOS_HISTORY"), bool(os.environ.get("CHAOS_UNKEYED"))
STRENGTH = 10
RENAMED_SECONDS = 3 * DAY


def schedule(chance):
    """Every kind in each round, in a new order, with Kafka's spread out. Renamings come near the end.

    With history there are none, since a transaction that is scored late has another history.
    """
    faults, renamings = [], 0 if HISTORY_FILE else max(1, FAULTS // 50)
    while len(faults) < FAULTS:
        others = chance.sample(ON_THE_REST, len(ON_THE_REST))
        for place, fault in enumerate(chance.sample(ON_KAFKA, len(ON_KAFKA))):
            faults += [fault, *others[place :: len(ON_KAFKA)]]
    del faults[FAULTS - renamings :]
    for _ in range(renamings):
        faults.insert(chance.randint(int(0.85 * FAULTS), len(faults)), "rename")
    return faults


def unless_away(call, *arguments):
    with suppress(ServerUnavailable):
        return call(*arguments)


class Chaos(ExitStack):
    """One fault of Kafka's at a time runs in the background, so that the others strike while it lasts."""

    def __init__(self, cluster, cards, commands, times, folder):
        super().__init__()
        self.cluster, self.times, self.random = cluster, times, random.Random(SEED)
        self.kafka = self.enter_context(KafkaProxy(cluster.kafka))
        self.redis = self.enter_context(Proxy(cluster.port(cluster.primary())))
        env = {"TAUWATCH_KAFKA": self.kafka.servers, "TAUWATCH_REDIS": f"redis://127.0.0.1:{self.redis.port}/0"}
        store = Store.connect(env["TAUWATCH_REDIS"], f"chaos-{uuid.uuid4().hex[:8]}")
        self.pipeline = self.enter_context(Pipeline(env, store, cards))
        self.upstream, self.renamed, self.allowed = Upstream(folder / "upstream.json"), [], float(times[0])
        self.services = self.enter_context(Supervisor(commands, self.pipeline.env, self.upstream, folder))
        self.background = self.enter_context(ThreadPoolExecutor(1))
        self.on_kafka = self.background.submit(cluster.heal)

    def allow(self, end):
        self.upstream.allow(self.allowed, end, self.renamed)
        self.allowed = end

    def strike(self, fault, end):
        """With traffic up to the event time ``end``."""
        action, *arguments = fault.split()
        if fault in ON_KAFKA:
            self.await_kafka()
            self.on_kafka = self.background.submit(getattr(self, action), random.Random(self.random.random()))
        elif fault == "rename":
            self.rename()
        self.allow(max(end, self.allowed))
        if fault in ON_THE_REST:
            self.pause(self.random.uniform(0.5, 2))
            getattr(self, action)(*arguments)

    def await_kafka(self):
        self.services.wait_for(self.on_kafka.done, "Kafka's last fault", 300)
        self.on_kafka.result()

    def await_scoring(self):
        before = self.status().transactions
        self.services.wait_for(lambda: self.status().transactions > before, "scoring to go on")

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.services.wait_for(lambda: time.monotonic() > end, "time to pass")

    def status(self):
        return wait_for(lambda: unless_away(self.pipeline.status), "Redis")

    def kill(self, role):
        self.random.choice(self.services.running[role]).end(signal.SIGKILL)

    def freeze(self, role):
        """Often long enough for another to take over."""
        self.random.choice(self.services.running[role]).freeze(self.random.uniform(1, 14 if role == "monitor" else 7))
        if role == "scorer" and len(self.services.running[role]) == 1:
            self.services.start(role)

    def intrude(self):
        """A scorer that the group has dropped and that never hears of it. A freeze makes one only by luck."""
        kafka, end = self.pipeline.kafka, time.monotonic() + 3
        ungrouped = mock.patch.object(kafka, "consumer", lambda topic, group=None: type(kafka).consumer(kafka, topic))
        with ungrouped, self.pipeline.scorer() as intruder:
            step_until(lambda: self.services.check() or time.monotonic() > end, intruder)

    def scale(self):
        scorers = self.services.running["scorer"]
        if len(scorers) < self.random.choice([2, 3]):
            self.services.start("scorer")
        else:
            self.services.retire("scorer", self.random.choice(scorers))

    def kill_redis(self):
        primary = self.cluster.primary()
        with self.services.outage():
            self.cluster.kill(primary)
            self.cluster.up("--only", primary)
            self.reconnect()

    def fail_over(self):
        """Connections that are open stay with the old primary, which is now read-only."""
        with self.services.outage():
            self.redis.target = self.cluster.fail_over()
            self.reconnect()

    def reconnect(self):
        """The test's own connections. Only a write shows that they reach the primary."""
        wait_for(lambda: unless_away(self.pipeline.store.call, "set", "chaos", 1), "Redis")

    def flush_scripts(self):
        self.pipeline.store.call("script_flush")

    def rename(self):
        """For three days, and mended within three more. Their chargebacks may come first."""
        start, end = self.allowed, self.allowed + RENAMED_SECONDS
        count = int(((self.times > start) & (self.times <= end)).sum())
        self.renamed.append((start, end))
        self.allow(end + RENAMED_SECONDS)
        self.services.wait_for(lambda: self.status().dead_letters == count, f"{count} dead letters")

        def mended():
            retry = self.pipeline.start("dead", "retry", "--field", f"{FIELD}={RENAMED}")
            self.services.wait_for(lambda: retry.poll() is not None, "dead retry")
            assert retry.returncode == 0 or "does not answer" in retry.output, retry.output
            return not self.status().dead_letters

        wait_for(mended, "the dead letters to be scored")

    def cut_connections(self, chance):
        self.kafka.rule = lambda _: chance.random() < 0.1 and chance.choice([CUT, LOSE_REPLY])
        time.sleep(5)
        self.kafka.rule = lambda _: None

    def freeze_leader(self, chance):
        """Often long enough for clients to give up on it, and for its partitions to move."""
        topics = self.pipeline.topics
        topic = chance.choice([topics.transactions, topics.labels, topics.decisions])
        with self.cluster.frozen(self.cluster.leader(topic)):
            time.sleep(chance.uniform(5, 13))
        self.cluster.heal()

    def roll_brokers(self, chance):
        for broker in chance.sample(BROKERS, len(BROKERS)):
            self.cluster.stop(broker)
            self.cluster.heal()

    def kill_brokers(self, _):
        with self.services.outage():
            for broker in BROKERS:
                self.cluster.kill(broker)
            self.cluster.heal()


def raised_before(flags, time):
    return [
        flag | {"cleared_at": flag["cleared_at"] if (flag["cleared_at"] or math.inf) <= time else None}
        for flag in flags
        if flag["event_time"] <= time
    ]


def flooded(cards):
    """The model, the replay's arguments, the times of its traffic, each id's score, and the ids that must alert."""
    passes = math.ceil(TRANSACTIONS / len(cards.ids))
    traffic = [cards.file, "--model", cards.model, "--all-rows", "--loop", passes]
    traffic += ["--scenario", "flood", "--strength", STRENGTH]
    options = TrafficOptions(all_rows=True, loop=passes, scenarios=(Scenario("flood"),), strength=STRENGTH)
    plan = make_plan(cards.table, cards.bundle, options)
    scored, alerted, times = {}, [], plan.traffic.times
    for places in np.array_split(np.arange(len(times)), passes):
        scores = cards.bundle.score(plan.traffic.table(places).transactions())
        scored |= zip(plan.traffic.ids(places), scores.tolist(), strict=True)
        alerted += plan.traffic.ids(places[scores >= cards.bundle.policy.threshold])
    return cards.model, traffic, times, scored, alerted


def with_history(folder):
    """The same, with the alerts of `score`. A replay keys by card only for a model with history."""
    model, plain, scores = folder / "history.tauwatch", folder / "plain.tauwatch", folder / "scores.parquet"
    tauwatch("train", HISTORY_FILE, "--engine", "xgboost", "--out", model)
    tauwatch("score", HISTORY_FILE, "--model", model, "--out", scores)
    if UNKEYED:
        tauwatch("train", HISTORY_FILE, "--engine", "xgboost", "--trees", 1, "--no-history", "--out", plain)
    traffic = [HISTORY_FILE, "--model", plain if UNKEYED else model, "--all-rows"]
    rows = pd.read_parquet(scores)
    scored = dict.fromkeys(rows.transaction_id) if UNKEYED else dict(zip(rows.transaction_id, rows.score, strict=True))
    alerted = rows.query("alert == 1").transaction_id.tolist()
    return model, traffic, np.sort(read_table(HISTORY_FILE).times), scored, alerted


def test_chaos(cluster, cards, tmp_path):
    model, traffic, times, scored, alerted = with_history(tmp_path) if HISTORY_FILE else flooded(cards)
    expected = tauwatch_json("backtest", *traffic, "--model", model, "--no-compare")
    commands = {
        "replay": ["replay", *traffic, "--speed", "max", "--skip-finished"],
        "scorer": ["consume", "--model", model, "--decisions"],
        "monitor": ["monitor"],
    }
    with Chaos(cluster, cards, commands, times, tmp_path) as chaos:
        faults = schedule(chaos.random)
        # Each fault has its share of the traffic, and some is left for after the last.
        first, *ends = np.linspace(times[0], times[int(0.95 * len(times))], len(faults) + 2)[1:].tolist()
        chaos.allow(first)
        for role in ("replay", *["scorer"] * (3 if HISTORY_FILE else 2), "monitor", "monitor"):
            chaos.services.start(role)
        chaos.await_scoring()
        began = time.monotonic()
        for fault, end in zip(faults, ends, strict=True):
            if fault in ON_KAFKA:  # or the faults might all strike a pipeline that stands still
                chaos.await_kafka()
                chaos.await_scoring()
            print(f"{time.monotonic() - began:6.1f} s, {chaos.status().transactions:9,} scored: {fault}")
            chaos.strike(fault, end)
        chaos.await_kafka()
        chaos.allow(math.inf)
        clock = expected["monitor"]["clock"]
        chaos.services.wait_for(lambda: chaos.status().monitor.clock == clock, "the end", 180 + FAULTS)
        chaos.services.wait_for(lambda: not chaos.services.leaving, "scorers to stop")
        chaos.services.wait_for(chaos.pipeline.has_published_all, "the last decisions")
        print(f"{len(faults)} faults in {time.monotonic() - began:.0f} s: {dict(Counter(faults))}")
        print(f"{chaos.services.refused_starts} starts were refused while a server was away")

        status, differing = chaos.pipeline.json("status"), set(chaos.pipeline.alerted()) ^ set(alerted)
        cost, due = status["cost"]["booked"], expected["cost"]["booked"]
        print(f"{len(differing)} of {len(alerted):,} alerts differ; a cost of {cost:,.0f} against {due:,.0f}")
        assert (status["transactions"], status["duplicates"]) == (len(times), 0)
        unscored, repeats = chaos.pipeline.assert_decided(scored)
        print(f"{len(scored):,} decisions, {len(unscored):,} answers to dead letters, and {repeats:,} repeats")
        renamed = sum(((times > start) & (times <= end)).sum() for start, end in chaos.renamed)
        assert len(unscored) == len({answer["transaction_id"] for answer in unscored} & scored.keys()) == renamed
        if UNKEYED:
            assert cost == pytest.approx(due, rel=0.02)
            return
        assert chaos.pipeline.alerted() == sorted(alerted)
        for field in ("alerts", "dead_letters", "cost"):
            assert status[field] == expected[field]
        # Transactions that are scored late can change when a flag comes.
        first_renamed = chaos.renamed[0][0] if chaos.renamed else math.inf
        flags = raised_before(expected["flags"], first_renamed)
        assert flags or HISTORY_FILE
        assert raised_before(status["flags"], first_renamed) == flags
