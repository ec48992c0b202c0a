"""The whole story in one process: train, replay with a drift, score, monitor, and price the advice."""

import logging
import math
import time
from importlib.util import find_spec

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from ..consumer.monitoring.service import MonitorService
from ..consumer.scoring.service import ScoringService
from ..datasets import synthetic_table
from ..datasets.table import Table
from ..domain.reports import Backtest, PipelineSummary
from ..domain.schema import month_seconds
from ..domain.times import format_duration
from ..models import Bundle, TrainingOptions
from ..models.options import Hyperparameters
from ..models.training.trainer import train
from ..monitor import MonitorSettings
from ..producer.replay import Replay
from ..producer.simulation.options import Scenario, TrafficOptions
from ..producer.simulation.plan import Plan, make_plan
from ..producer.simulation.traffic import loop_period
from ..stream.health.status import read_status
from ..stream.kafka.memory import MemoryBroker
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments
from ..util.text import threshold_text
from .backtest import backtest
from .warm_start import warm_for_replay

log = logging.getLogger(__name__)

_SYNTHETIC = {"rows": 280_000, "days": 140.0, "fraud_rate": 0.01}
_SYNTHETIC_TRAINING = TrainingOptions(fractions=(21, 14, 65), forest=Hyperparameters(trees=60))
# Enough for the monitor to learn the delays, and then to see a drift.
_MONTHS = 4
_FRAUDS = 600
_STRENGTH, _SYNTHETIC_STRENGTH = 1.5, 2.0
_MOST_TRANSACTIONS = 1_000_000
_MOST_MONTHS = 30


class _SkippingClock:
    """Nothing else is running, so there is nothing to wait for."""

    def __init__(self) -> None:
        self._now = time.time()

    def time(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += seconds


def run_demo(table: Table | None, scenario: Scenario, kafka: MemoryBroker, store: Store, seed: int) -> Backtest:
    """The figures and flags are those of the services. What the other strategies cost comes from a backtest."""
    synthetic = table is None
    if table is None:
        log.info("Making synthetic card payments")
        table, options = synthetic_table(seed=seed, **_SYNTHETIC), _SYNTHETIC_TRAINING
    else:
        options = TrainingOptions(engine="xgboost" if find_spec("xgboost") else "sklearn")
    log.info("Training a forest of %d trees with %s", options.forest.trees, options.engine)
    bundle = train(table, options).bundle
    log.info("The threshold that costs least is %s", threshold_text(bundle.policy.threshold))
    passes, span = _passes(table, bundle, loop=not synthetic)
    injected = Scenario(scenario.name, span / 3 if scenario.after is None else scenario.after, scenario.duration)
    strength = _SYNTHETIC_STRENGTH if synthetic else _STRENGTH
    plan = make_plan(table, bundle, TrafficOptions(loop=passes, scenarios=(injected,), strength=strength, seed=seed))
    log.info("Replaying %s of traffic, with a simulated %s injected", format_duration(span), scenario.name)
    _stream(plan, bundle, kafka, store)
    live = read_status(store)
    offline = backtest(plan, bundle, MonitorSettings(horizon=plan.schema.horizon, drift=False))
    standing = {name: getattr(live, name) for name in PipelineSummary.__struct_fields__}
    return replace(offline, **standing | {"summary": live.monitor.summary})  # that the services have ended is no fault


def _passes(table: Table, bundle: Bundle, loop: bool) -> tuple[int, float]:
    """How often to send the held-out rows, and the time that they then span."""
    assert table.frauds is not None
    held_out = ~bundle.seen_rows(table)
    span = float(np.ptp(table.times[held_out]))
    period = loop_period(span, table.schema.has_calendar)
    per_month = month_seconds(table.schema.horizon) / period
    for_frauds = _FRAUDS / max(1, int(table.frauds[held_out].sum()))
    wanted = np.clip(for_frauds, _MONTHS * per_month, _MOST_MONTHS * per_month)
    passes = max(1, min(math.ceil(wanted), _MOST_TRANSACTIONS // int(held_out.sum()))) if loop else 1
    return passes, span + (passes - 1) * period


def _stream(plan: Plan, bundle: Bundle, kafka: MemoryBroker, store: Store) -> None:
    clock = _SkippingClock()
    Deployments(store).deploy_if_new(bundle.metadata, bundle.to_bytes())
    # As in life, the newest transactions still wait for their labels when the demo ends.
    end = float(plan.traffic.times[-1])
    replay = Replay(plan, kafka, store.name, clock=clock)
    warm_for_replay(plan, kafka, store)
    scorer, monitor = ScoringService(kafka, store, clock=clock), MonitorService(kafka, store, {}, clock=clock)
    with tqdm(total=len(plan.traffic), desc="Streaming", unit=" transactions", leave=False, disable=None) as progress:
        while not replay.has_passed(end):
            replay.step(until=end)
            while scorer.step():
                pass
            monitor.step()
            progress.update(replay.rows_sent - progress.n)
    replay.pause()
    while monitor.step():
        pass
    scorer.close()
    monitor.close()
