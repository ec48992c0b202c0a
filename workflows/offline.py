"""The pipeline without Kafka or Redis: the scorer's blocks and the replay's labels go straight to the monitor."""

from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ..datasets.history import table_events
from ..datasets.table import Table
from ..domain import Decisions, DeployedModel, Deployment, Flag, LedgerBlock, ThresholdChange, Transactions
from ..domain.labels import label_rows
from ..domain.times import DAY
from ..domain.transactions import hash_entities, hash_ids
from ..history.events import Events
from ..history.state import History
from ..models import Bundle, Scorer
from ..monitor import Monitor, MonitorSettings
from ..producer.simulation.history import history_before
from ..producer.simulation.labels import LabelSimulator
from ..producer.simulation.plan import Plan

StrategyName = Literal["keep", "follow", "auto"]
_CHUNK_ROWS = 32_768


@dataclass
class Run:
    monitor: Monitor
    history: list[Deployment]
    alerts: NDArray[np.bool_]
    flags: list[Flag] = field(default_factory=list)


class OfflinePipeline:
    """Scores the traffic once, and can then run it under any threshold strategy."""

    def __init__(self, plan: Plan, bundle: Bundle) -> None:
        traffic = plan.traffic
        self._plan, self._models = plan, {bundle.metadata.id: bundle.metadata}
        self._start = Deployment(revision=1, active=DeployedModel(bundle.metadata.id, bundle.policy))
        self._blocks: list[LedgerBlock] = []
        self.frauds, scorer = traffic.frauds, Scorer(bundle)
        self.scores = np.empty(len(traffic))
        history = history_before(traffic, plan.options) if bundle.schema.history else None
        for positions in tqdm(_chunks(plan), "Scoring", unit=" chunks", delay=2, leave=False):
            table, ids = traffic.table(positions), hash_ids(traffic.ids(positions))
            transactions = table.transactions()
            if history is None:
                decisions = scorer.score(transactions)
            else:
                events = table_events(table, ids)
                decisions = _score_with_chargebacks(scorer, history, events, transactions, plan.labels, positions[0])
            self.scores[positions] = decisions.scores
            entities = _entities(table, frauds_only=not plan.options.review_error)
            block = scorer.ledger_block(self._start.revision, ids, entities, transactions, decisions)
            cuts = np.searchsorted(table.times, plan.labels.boundaries)
            self._blocks += block.split(np.unique(cuts[(cuts > 0) & (cuts < len(positions))]).tolist())
        self.amounts = np.concatenate([block.amounts for block in self._blocks])

    def run(self, settings: MonitorSettings, strategy: StrategyName) -> Run:
        """With every flag and cost, on until all has matured."""
        run = self._send(settings, strategy)
        self._advance(run, float(self._plan.labels.boundaries[-1]), strategy)
        return run

    def run_thresholds_only(self, settings: MonitorSettings, strategy: StrategyName) -> Run:
        """Only the alerts and the history: the monitor leaves out all that cannot move the threshold."""
        tests = {"refit": strategy == "follow", "retrain": False, "drift": False}
        return self._send(msgspec.structs.replace(settings, keep_totals=False, **tests), strategy)

    def _send(self, settings: MonitorSettings, strategy: StrategyName) -> Run:
        since = self._plan.traffic.history_since
        monitor = Monitor(msgspec.structs.replace(settings, auto=strategy == "auto", history_since=since))
        run = Run(monitor, [self._start], np.zeros(len(self.scores), np.bool_))
        monitor.use(self._start, self._models)
        labels, times = self._plan.labels, self._plan.traffic.times
        for mark in labels.marks(-np.inf, np.inf):
            monitor.add_mark(mark)

        def were_alerted(ids: list[str]) -> list[bool]:
            return run.alerts[[labels.fraud_positions[id] for id in ids]].tolist()

        first = charged = 0
        for block in tqdm(self._blocks, f"Monitoring ({strategy})", delay=2, leave=False):
            self._advance(run, float(block.times[0]), strategy)
            rows = slice(first, first := first + len(block))
            deployment = run.history[-1]
            actions = deployment.active.policy.actions(self.scores[rows], block.amounts)
            monitor.add_block(block := replace(block, revision=deployment.revision, actions=actions))
            run.alerts[rows] = alerts = block.alerts
            # Labels may come early, since the monitor waits for each one's own time, and many at once are cheaper.
            through = rows.stop if labels.alerts_prevent_chargebacks else rows.stop + -rows.stop % _CHUNK_ROWS
            if chargebacks := labels.chargebacks_of(charged, through, were_alerted):
                monitor.add_labels(label_rows(chargebacks))
            charged = through
            if self._plan.options.review and alerts.any():
                monitor.add_labels(labels.verdicts(block.ids[alerts], times[rows][alerts]))
        return run

    def _advance(self, run: Run, watermark: float, strategy: StrategyName) -> None:
        for event in run.monitor.events_until(watermark):
            current = run.history[-1]
            if isinstance(event, ThresholdChange):
                self._deploy(run, current.moved(event, 0.0))
                continue
            run.flags.append(event)
            if strategy == "follow" and event.state == "raised" and event.recommended_threshold is not None:
                active = current.active.at(event.recommended_threshold)
                self._deploy(run, current.revised("apply", event.finding, {}, 0.0, event.event_time, active=active))

    def _deploy(self, run: Run, deployment: Deployment) -> None:
        run.history.append(deployment)
        run.monitor.use(deployment, self._models)


def _chunks(plan: Plan) -> list[NDArray[np.intp]]:
    """Where alerts prevent chargebacks, a day's history depends on the decisions of the day before."""
    times, cuts = plan.traffic.times, np.arange(_CHUNK_ROWS, len(plan.traffic), _CHUNK_ROWS)
    if plan.schema.history and plan.labels.alerts_prevent_chargebacks:
        cuts = np.union1d(cuts, np.flatnonzero(np.diff(times // DAY)) + 1)
    return np.split(np.arange(len(times)), cuts)


def _score_with_chargebacks(
    scorer: Scorer, history: History, events: Events, transactions: Transactions, labels: LabelSimulator, first: int
) -> Decisions:
    """For the traffic from a position on. Payments are declined at the model's own threshold, under any strategy."""
    stop = first + len(events)
    if not labels.alerts_prevent_chargebacks:
        history.add_labels(label_rows(labels.chargebacks_of(first, stop)))
    decisions = scorer.score_after(history, events, transactions)[1]

    def were_alerted(ids: list[str]) -> list[bool]:
        return decisions.alerts[[labels.fraud_positions[id] - first for id in ids]].tolist()

    if labels.alerts_prevent_chargebacks:
        history.add_labels(label_rows(labels.chargebacks_of(first, stop, were_alerted)))
    return decisions


def _entities(table: Table, frauds_only: bool) -> NDArray[np.uint32] | None:
    """The monitor reads only those of rows labelled fraud, and hashing them all would take a tenth of a backtest."""
    if table.frauds is None:
        return None
    rows = np.flatnonzero(table.frauds) if frauds_only else np.arange(len(table))
    if (entities := table.take(rows).entities()) is None:
        return None
    hashes = np.zeros(len(table), np.uint32)
    hashes[rows] = hash_entities(entities)
    return hashes
