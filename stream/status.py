"""One reading of a whole pipeline, from Redis alone."""

import time

from ..domain import Deployment, Schema, Snapshot
from ..domain.standing import Standing
from .deployments import Deployments
from .flag_log import stored_flags
from .monitor_store import Checkpoint, read_checkpoint, read_snapshot
from .progress import read_counts
from .store import Store
from .workers import Worker, live_workers


class Status(Standing, frozen=True, kw_only=True):
    name: str
    threshold: float | None
    problems: list[str]
    """What is wrong with the pipeline itself."""
    waiting_alerts: int = 0
    unseen_categories: int = 0
    unreadable_labels: int = 0
    lag: int | None = None
    per_second: float = 0.0
    auto: bool = False
    workers: list[Worker]
    deployment: Deployment | None
    schema: Schema | None


def read_status(store: Store) -> Status:
    deployments = Deployments(store)
    deployment, counts, workers = deployments.latest(), read_counts(store), live_workers(store)
    checkpoint, snapshot = read_checkpoint(store), read_snapshot(store) or Snapshot()
    duplicates = max(snapshot.duplicates, counts["resent_alerts"])
    lags = [worker.lag for worker in sorted(workers, key=lambda worker: worker.seen_at) if worker.lag is not None]
    summary = snapshot.summary
    if deployment is None:
        summary = f"Pipeline {store.name!r} has not started: run `tauwatch consume --model BUNDLE`."
    elif checkpoint is None and counts["scored"]:
        summary = "No monitor has run, so there is no cost or advice yet: run `tauwatch monitor`."
    return Status(
        name=store.name,
        summary=summary,
        transactions=counts["scored"] - duplicates,
        alerts=counts["alerts"],
        dead_letters=counts["dead_letters"],
        duplicates=duplicates,
        threshold=deployment.active.policy.threshold if deployment else None,
        cost=snapshot.overall.cost,
        flags=stored_flags(store),
        problems=_problems(store, workers, lags[-1] if lags else 0, counts["scored"], snapshot, checkpoint),
        waiting_alerts=store.call("zcard", store.keys.waiting),
        unseen_categories=counts["unseen_categories"],
        unreadable_labels=checkpoint.unreadable_labels if checkpoint else 0,
        lag=lags[-1] if lags else None,
        per_second=sum(worker.per_second for worker in workers if worker.role == "scorer"),
        auto=checkpoint is not None and checkpoint.auto,
        workers=workers,
        deployment=deployment,
        schema=deployments.schema(),
        monitor=snapshot,
    )


def _problems(
    store: Store, workers: list[Worker], lag: int, scored: int, snapshot: Snapshot, checkpoint: Checkpoint | None
) -> list[str]:
    problems: list[str] = []
    roles = {worker.role for worker in workers}
    unread = scored - snapshot.overall.transactions - snapshot.duplicates
    if lag and "scorer" not in roles:
        problems.append(f"No scorer is running, and {lag:,} records are waiting.")
    if unread > 0 and snapshot.overall.transactions and "monitor" not in roles:
        problems.append(f"No monitor is running: cost and advice leave out the last {unread:,} transactions.")
    replay = checkpoint and checkpoint.replay
    if replay and "monitor" in roles and not (replay.done or replay.is_running(time.time())):
        problems.append(
            f"A replay stopped after {replay.rows:,} transactions, and the monitor's clock waits for it: "
            "repeat its command, or `tauwatch reset`."
        )
    memory = store.memory()
    if memory.is_nearly_full:
        cause = "The horizon cannot fit: raise maxmemory" if "monitor" in roles else "Start the monitor, which trims it"
        problems.append(f"Redis is {memory.used / memory.limit:.0%} full, so scorers pause. {cause}.")
    return problems
