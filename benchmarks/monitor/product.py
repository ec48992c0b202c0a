"""Runs the streams through tauwatch's own monitor, transaction by transaction."""

import copy
from typing import Any

import numpy as np
from msgspec.structs import replace
from streams import (
    COSTS,
    END,
    HORIZON,
    LADDER,
    PER_DAY,
    SCORES,
    START,
    STEP,
    WARM_UP,
    Stream,
    first_rung,
    usual,
)

from tauwatch.domain import Choice, Deployment, LedgerBlock, Mark, ModelCard, Move, Policy, Schema
from tauwatch.domain.label import LABEL_ROW
from tauwatch.models.calibration import fit_calibration
from tauwatch.models.reference import make_reference
from tauwatch.models.rows import Scored
from tauwatch.monitor import Monitor, MonitorSettings

_SCHEMA = Schema(name="resampled ULB", time_column="Time", label_column="Class", numeric=("Amount",))
_VALIDATION_FRAUDS, _VALIDATION_LEGITIMATE = 74, 42_647
_CHECKED_DAYS = (3, 7, 12, 18, 24, 30)


def draw_card(volume: int, seed: int) -> ModelCard:
    """A bundle whose calibration and reference come from as few rows as the paper's validation set."""
    random, mix = np.random.default_rng([seed, 74]), usual()
    legitimate = random.multinomial(_VALIDATION_LEGITIMATE, mix.legitimate / mix.legitimate.sum())
    frauds = random.multinomial(_VALIDATION_FRAUDS, mix.frauds / mix.frauds.sum())
    scores = np.concatenate([np.repeat(SCORES, frauds), np.repeat(SCORES, legitimate)]).astype(np.float64)
    ones = np.ones(len(scores))
    rows = Scored(scores, np.arange(len(scores)) < _VALIDATION_FRAUDS, ones.astype(np.float32), ones, volume)
    policy = Policy(float(LADDER[first_rung()]), COSTS, fit_calibration(rows))
    return ModelCard("model", _SCHEMA, policy, make_reference(rows, policy))


class Pipeline:
    """Scores a stream bucket by bucket. It applies each `refit` at once, or in automatic mode each move."""

    def __init__(self, card: ModelCard, auto: bool, with_entities: bool) -> None:
        self._card, self._auto, self._with_entities = card, auto, with_entities
        self._monitor = Monitor(MonitorSettings(horizon=HORIZON, auto=auto, drift=False))
        self._rows = self._revision = 0
        self.rungs = np.full(END, first_rung())
        self.flags: list[tuple[str, int]] = []
        self.estimates: list[tuple[float, ...]] = []
        self._held: list[np.ndarray] = []
        self._deploy(first_rung(), 0)

    def fork(self) -> "Pipeline":
        return copy.deepcopy(self, {id(self._card): self._card})

    def run(self, stream: Stream, buckets: range) -> "Pipeline":
        for bucket in buckets:
            self._send(stream, bucket)
            boundary = bucket + 1
            time = START + boundary * STEP
            whole = stream.outage.start - 1 if boundary in stream.outage else boundary
            self._monitor.add_mark(Mark(START + whole * STEP, time))
            while events := self._monitor.advance(time):
                for event in events:
                    self._act(event, boundary)
            if not self._auto and (boundary - WARM_UP) / PER_DAY in _CHECKED_DAYS:
                self._check_cost(stream, boundary)
        return self

    def _send(self, stream: Stream, bucket: int) -> None:
        frauds = slice(*np.searchsorted(stream.buckets, (bucket, bucket + 1)))
        scores = np.concatenate([SCORES[stream.bins[frauds]], np.repeat(SCORES, stream.legitimate[bucket])])
        count, fraud_count = len(scores), frauds.stop - frauds.start
        ids = np.arange(self._rows + 1, self._rows + 1 + count, dtype=np.uint64) * np.uint64(0xD1342543DE82EF95)
        ids ^= ids >> np.uint64(29)
        self._rows += count
        entities = None
        if self._with_entities:
            entities = (ids >> np.uint64(40)).astype(np.uint32)
            entities[:fraud_count] = stream.cards[frauds] >> np.uint64(40)
        times, amounts = np.full(count, START + (bucket + 0.5) * STEP, np.uint32), np.ones(count, np.float32)
        alerts = self._policy.decide(scores, amounts)
        no_features = np.empty((0, 1), np.uint8)
        self._monitor.add_block(
            LedgerBlock("model", self._revision, ids, times, scores, alerts, amounts, entities, no_features)
        )
        # Every fraud is charged back, and every alert gets its verdict after four hours.
        alerted = np.flatnonzero(alerts)
        rows = np.empty(fraud_count + len(alerted), LABEL_ROW)
        rows["id"] = np.append(ids[:fraud_count], ids[alerted])
        rows["is_chargeback"] = np.arange(len(rows)) < fraud_count
        rows["is_fraud"] = np.append(np.ones(fraud_count), alerted < fraud_count)
        rows["time"] = np.append(stream.charged_back[frauds], np.full(len(alerted), bucket + 1.5))
        # The warm-up cannot know whether an outage will follow, so labels due after it wait for the scenario.
        if bucket < WARM_UP:
            self._held.append(rows[rows["time"] > WARM_UP])
            rows = rows[rows["time"] <= WARM_UP]
        elif bucket == WARM_UP:
            rows = np.concatenate([*self._held, rows])
        rows["time"] = START + stream.released(rows["time"]) * STEP
        self._monitor.add_labels(rows)

    def _act(self, event: Any, boundary: int) -> None:
        if isinstance(event, Move):
            self._deploy(int(np.searchsorted(LADDER, event.threshold)), boundary)
        elif event.state == "raised":
            self.flags.append((event.evidence.get("direction", event.kind), boundary))
            if event.kind == "refit" and not self._auto:
                self._deploy(int(np.searchsorted(LADDER, event.recommended_threshold)), boundary)

    def _deploy(self, rung: int, bucket: int) -> None:
        self.rungs[bucket:] = rung
        self._revision += 1
        self._policy = replace(self._card.policy, threshold=float(LADDER[rung]))
        deployment = Deployment(revision=self._revision, active=Choice("model", self._policy))
        self._monitor.use(deployment, {"model": self._card})

    def _check_cost(self, stream: Stream, boundary: int) -> None:
        """Record the monitor's cost of the last week beside what that week will turn out to have cost."""
        recent = self._monitor.snapshot().recent
        assert recent is not None
        week, cost = np.arange(boundary - 7 * PER_DAY, boundary), recent.performance.cost
        false_alerts = (stream.legitimate[week] * (np.arange(len(SCORES)) > self.rungs[week, None])).sum()
        missed = (np.isin(stream.buckets, week) & (stream.bins <= self.rungs[stream.buckets])).sum()
        true = float(COSTS.fn * missed + COSTS.fp * false_alerts)
        self.estimates.append((true, cost.booked, cost.estimate, cost.low, cost.high))
