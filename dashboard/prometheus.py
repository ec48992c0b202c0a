"""Every Prometheus metric, with its meaning. All carry the label ``pipeline``."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from ..domain import TauwatchError
from ..domain.flags import FLAG_KINDS
from ..domain.problems import Health, ProblemKind
from ..domain.reports import Performance
from ..stream.health.status import Status, read_status
from ..stream.redis.client import Store
from ..stream.redis.workers import Heartbeat, Role


class Definition(NamedTuple):
    name: str
    """One that ends in _total is a counter."""
    meaning: str
    read: Callable[[Any], Any]
    """Gives a number, or a dict of them by the value of ``label``. None is unknown, and is left out."""
    label: str = ""


def _recent(status: Status) -> Performance:
    return status.monitor.recent.performance if status.monitor.recent else Performance()


def _workers(status: Status) -> dict[str, int]:
    running = Counter(worker.role for worker in status.workers)
    return {role: running[role] for role in get_args(Role)}


def _open_flags(status: Status) -> dict[str, int]:
    kinds = Counter(flag.kind for flag in status.monitor.open_flags)
    return {kind: kinds[kind] for kind in FLAG_KINDS}


def _problem_kinds(status: Status) -> dict[str, bool]:
    return {kind: kind in status.problem_kinds for kind in get_args(ProblemKind)}


def _recommended(status: Status) -> float | None:
    return next((flag.recommended_threshold for flag in status.monitor.open_flags if flag.kind == "refit"), None)


OF_A_PROCESS = (
    Definition("tauwatch_process_records_total", "Records that this process has handled.", lambda beat: beat.total),
    Definition("tauwatch_process_silent_seconds", "Time since this process's loop went round.", Heartbeat.silent_for),
    Definition("tauwatch_process_state", "1 for what it is doing.", lambda beat: {beat.state: 1}, "state"),
    Definition("tauwatch_process_waiting", "1 while it waits for Kafka or Redis.", lambda beat: bool(beat.trouble)),
)
REDIS_UP = Definition("tauwatch_redis_up", "1 if the pipeline could be read from Redis, else 0.", bool)
HEALTH = Definition(
    "tauwatch_health",
    "1 for the pipeline's health, as `status` gives it. It is `problem` while Redis is away.",
    lambda s: {health: health == (s.health if s else "problem") for health in get_args(Health)},
    "health",
)
OF_A_PIPELINE = (
    Definition("tauwatch_workers", "Running scorers and monitors.", _workers, "role"),
    Definition("tauwatch_problems", "Faults of the pipeline that `status` names.", lambda s: len(s.problems)),
    Definition("tauwatch_problem", "1 while `status` names a problem of this kind.", _problem_kinds, "kind"),
    Definition("tauwatch_lag_records", "Records in Kafka that are still to be scored.", lambda s: s.lag),
    Definition("tauwatch_scored_total", "Records scored, duplicates too.", lambda s: s.transactions + s.duplicates),
    Definition("tauwatch_duplicates_total", "Transactions that were sent again.", lambda s: s.duplicates),
    Definition("tauwatch_alerts_total", "Alerts raised.", lambda s: s.alerts),
    Definition("tauwatch_declined_total", "Alerts that declined the payment.", lambda s: s.declined),
    Definition(
        "tauwatch_decision_delay_seconds",
        "How long the oldest unpublished decision has waited.",
        lambda s: s.decision_delay if s.decisions else None,
    ),
    Definition("tauwatch_waiting_alerts", "Alerts that reviewers have yet to settle.", lambda s: s.waiting_alerts),
    Definition("tauwatch_dead_letters", "Records that could not be scored or retried.", lambda s: s.dead_letters),
    Definition("tauwatch_unseen_categories_total", "Categories new to the model.", lambda s: s.unseen_categories),
    Definition(
        "tauwatch_unseen_missing_values_total",
        "Values missing in a feature that was never missing in training.",
        lambda s: s.unseen_missing_values,
    ),
    Definition(
        "tauwatch_labels",
        "Labels, by what became of them.",
        lambda s: (
            {outcome: getattr(s.monitor.labels, outcome) for outcome in ("matched", "unmatched", "late")}
            | {"unreadable": s.unreadable_labels}
        ),
        "outcome",
    ),
    Definition(
        "tauwatch_label_delay_seconds", "Median wait for a chargeback.", lambda s: s.monitor.labels.median_delay
    ),
    Definition("tauwatch_event_time_seconds", "The event time that the monitor has judged.", lambda s: s.monitor.clock),
    Definition("tauwatch_revision", "Changes of model or policy.", lambda s: s.deployment and s.deployment.revision),
    Definition("tauwatch_threshold", "The active threshold.", lambda s: s.threshold),
    Definition("tauwatch_recommended_threshold", "Where the open refit flag would move it.", _recommended),
    Definition("tauwatch_open_flags", "Flags that still hold.", _open_flags, "kind"),
    Definition(
        "tauwatch_cost",
        "Cost so far: the estimate, the ends of its 90% interval, and the part that is booked.",
        lambda s: {figure: getattr(s.cost, figure) for figure in ("estimate", "low", "high", "booked")},
        "figure",
    ),
    Definition("tauwatch_matured_ratio", "The share of the labels due that has arrived.", lambda s: s.cost.matured),
    Definition("tauwatch_alert_ratio", "Alerts per transaction, of late.", lambda s: _recent(s).alert_rate),
    Definition("tauwatch_precision_ratio", "Frauds per alert, of late.", lambda s: _recent(s).precision),
    Definition("tauwatch_recall_ratio", "The share of frauds that alerted, of late.", lambda s: _recent(s).recall),
    Definition(
        "tauwatch_drift_ratio",
        "How far a signal has moved, in multiples of what raises a notice.",
        lambda s: {reading.signal: reading.shift for reading in s.monitor.drift},
        "signal",
    ),
    Definition(
        "tauwatch_shadow_saving",
        "What the shadow model would have saved, and the ends of the 90% interval.",
        lambda s: (
            (shadow := s.monitor.shadow)
            and {"estimate": shadow.saving, "low": shadow.saving_low, "high": shadow.saving_high}
        ),
        "figure",
    ),
)


@dataclass
class Metrics(Collector):
    """Read when Prometheus asks, so they cost the service's loop nothing."""

    store: Store
    heartbeat: Heartbeat

    def collect(self) -> Iterator[Metric]:
        yield from (self._metric(definition, self.heartbeat) for definition in OF_A_PROCESS)
        if self.heartbeat.latest.role != "monitor":
            return
        try:
            status = read_status(self.store)
        except TauwatchError:
            status = None
        yield from (self._metric(definition, status) for definition in (REDIS_UP, HEALTH))
        if status:
            yield from (self._metric(definition, status) for definition in OF_A_PIPELINE)

    def _metric(self, definition: Definition, source: object) -> Metric:
        name, meaning, read, label = definition
        metric = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
        reading = read(source)
        for key, value in ((reading or {}) if label else {"": reading}).items():
            if value is not None:
                metric.add_sample(name, {"pipeline": self.store.name} | ({label: key} if label else {}), float(value))
        return metric
