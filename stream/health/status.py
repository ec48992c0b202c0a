"""One reading of a whole pipeline, from Redis alone."""

from ...domain import Deployment, Schema, Snapshot
from ...domain.problems import Health, Problem, ProblemKind
from ...domain.reports import ADVICE_WAITS, ALL_CLEAR, PipelineSummary
from ..redis.alerts.backlog import count_waiting
from ..redis.client import Store
from ..redis.deployments import Deployments
from ..redis.flags import stored_flags
from ..redis.monitor_state import read_checkpoint, read_snapshot
from ..redis.offsets import read_counts
from ..redis.workers import Worker, read_workers
from .problems import Diagnosis


class Status(PipelineSummary, frozen=True, kw_only=True):
    name: str
    health: Health
    threshold: float | None
    problems: list[str]
    """What is wrong with the pipeline itself, each with its cause and the next step."""
    problem_kinds: list[ProblemKind]
    """One for each of ``problems``."""
    notes: list[str]
    """What is worth knowing of the pipeline, and no problem."""
    waiting_alerts: int = 0
    declined: int = 0
    """They are among ``alerts``."""
    decisions: bool = False
    """Whether they are published."""
    decision_delay: float = 0.0
    """For how many seconds the oldest decision that Kafka does not have yet has waited."""
    dead_letters_given_up: int = 0
    unseen_categories: int = 0
    unseen_missing_values: int = 0
    unreadable_labels: int = 0
    lag: int | None = None
    per_second: float = 0.0
    auto: bool = False
    horizon: float | None = None
    """In seconds, once a monitor has run."""
    workers: list[Worker]
    deployment: Deployment | None
    schema: Schema | None

    @property
    def is_calm(self) -> bool:
        """Health is also `ok` while the monitor cannot judge yet, which is no cause for calm."""
        return self.health == "ok" and self.summary.startswith(ALL_CLEAR)

    @property
    def remarks(self) -> list[str]:
        """What there is to say besides the summary, the problems and the flags, each thing once."""
        monitor = self.monitor
        verdict = (
            [monitor.summary] if monitor.overall.transactions and not monitor.summary.startswith(ALL_CLEAR) else []
        )
        said = {self.summary, *(flag.message for flag in monitor.open_flags)}
        remarks = dict.fromkeys([*verdict, *monitor.suspicions, *self.notes, *monitor.notes])
        return [remark for remark in remarks if remark not in said]


def read_status(store: Store) -> Status:
    deployments = Deployments(store)
    deployment, counts, found = deployments.latest(), read_counts(store), read_workers(store)
    checkpoint, snapshot, workers = read_checkpoint(store), read_snapshot(store) or Snapshot(), found.live
    duplicates = max(snapshot.duplicates, counts["resent_alerts"])
    lags = [worker.lag for worker in sorted(workers, key=lambda worker: worker.seen_at) if worker.lag is not None]
    lag = lags[-1] if lags else None
    diagnosis = Diagnosis(store, deployment, found, counts, lag, checkpoint, snapshot)
    problems, doubts = diagnosis.problems(), diagnosis.doubts()
    return Status(
        name=store.name,
        health=_health(problems, doubts, snapshot),
        summary=_summary(problems, diagnosis.backlog(), snapshot),
        transactions=counts["scored"] - duplicates,
        alerts=counts["alerts"],
        dead_letters=counts["dead_letters"],
        dead_letters_given_up=counts["dead_given_up"],
        duplicates=duplicates,
        threshold=deployment.active.policy.threshold if deployment else None,
        cost=snapshot.overall.cost,
        flags=stored_flags(store),
        problems=[problem.message for problem in problems],
        problem_kinds=[problem.kind for problem in problems],
        notes=diagnosis.notes() + doubts,
        waiting_alerts=count_waiting(store),
        declined=counts["declined"],
        decisions=diagnosis.publishes,
        decision_delay=diagnosis.decision_delay,
        unseen_categories=counts["unseen_categories"],
        unseen_missing_values=counts["unseen_missing"],
        unreadable_labels=checkpoint.unreadable_labels if checkpoint else 0,
        lag=lag,
        per_second=sum(worker.per_second for worker in workers if worker.role == "scorer"),
        auto=checkpoint is not None and checkpoint.auto,
        horizon=checkpoint.horizon if checkpoint else None,
        workers=workers,
        deployment=deployment,
        schema=deployments.schema(),
        monitor=snapshot,
    )


def _health(problems: list[Problem], doubts: list[str], snapshot: Snapshot) -> Health:
    if problems:
        return "problem"
    if _calls_for_action(snapshot):
        return "act"
    signs = doubts, snapshot.suspicions, snapshot.notes, snapshot.open_flags, snapshot.summary.startswith(ADVICE_WAITS)
    return "watch" if any(signs) else "ok"


def _summary(problems: list[Problem], backlog: str, snapshot: Snapshot) -> str:
    """The monitor knows nothing of outages, so its calm words never stand above one."""
    if _calls_for_action(snapshot):
        return snapshot.summary
    if not problems:
        return backlog or snapshot.summary
    if problems[0].kind == "not_started":
        return problems[0].message
    return f"The pipeline has {'a problem' if len(problems) == 1 else f'{len(problems)} problems'}."


def _calls_for_action(snapshot: Snapshot) -> bool:
    return any(flag.severity != "info" for flag in snapshot.open_flags)
