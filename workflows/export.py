"""Past transactions from Kafka, with their labels as the monitor joins them, in a file that `train` reads."""

import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ..consumer.monitoring.label_intake import LabelIntake
from ..datasets import write_table
from ..datasets.inference.names import LABEL_MATURITY, LABEL_SOURCE, LABEL_TIME, TIME
from ..datasets.io.arrow import from_numpy, to_numpy
from ..domain import Schema, Snapshot, TauwatchError
from ..domain.transactions import hash_ids
from ..monitor import labels_for_export
from ..stream import AlertQueue
from ..stream.kafka.base import Broker
from ..stream.redis.checkpoint import Checkpoint
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments
from ..stream.redis.label_archive import read_archive
from ..stream.redis.monitor_state import event_time_now, read_checkpoint, read_snapshot
from ..stream.redis.scored import read_scored
from .past_transactions import PastTransactions, read_past

log = logging.getLogger(__name__)

_WRITTEN_ROWS = 65_536


class Exported(Struct):
    rows: int
    frauds: int
    young: int
    """Rows whose chargeback may yet come. Training weighs them by their label maturity."""
    unreadable_labels: int
    missing_values: dict[str, int]
    """For each column that some rows lack, how many."""


def export(
    kafka: Broker, store: Store, path: Path, since: float, until: float, extras: Sequence[str], skip_gap: bool = False
) -> Exported:
    """Refuses, unless ``skip_gap``, where transactions or labels from that time are gone."""
    deployments = Deployments(store)
    schema = deployments.metadata(deployments.current().active.model).schema
    checkpoint, snapshot = read_checkpoint(store), read_snapshot(store)
    if checkpoint is None or snapshot is None:
        raise TauwatchError(
            "an export needs the monitor's estimate of label delays, and no monitor has run: start `tauwatch monitor`"
        )
    now = event_time_now(store)
    labels = _labels(kafka, store, checkpoint, now, skip_gap)
    # What was scored is read before the topic, which then holds all of it unless it is gone.
    scored_ids, scored_times = _scored(store, since, until)
    past = read_past(kafka, store, since, until, extras)
    # Under a horizon made longer, what had matured is not known by id again.
    known_from = max(checkpoint.matured_before, (snapshot.clock or 0) - checkpoint.horizon)
    gone = _gone(past, scored_times[~np.isin(scored_ids, past.ids)], snapshot, known_from, since, until)
    times = np.empty(0) if past.table is None else to_numpy(past.table[TIME])
    for fault in _faults(gone, times, checkpoint, schema):
        if not skip_gap:
            raise TauwatchError(f"nothing was written, since {fault}; --skip-gap writes what there is all the same")
        log.warning("The file is incomplete, since %s", fault)
    if past.table is None:
        raise TauwatchError("Kafka has no scored transactions from that time")

    # Every label that has come counts, also one that is newer than the traffic.
    present = max(now, checkpoint.marked_time)
    unknown_from = 0.0 if checkpoint.reading.held else present
    complete = snapshot.labels.complete_through
    all_alerts = checkpoint.alert_action == "decline" or snapshot.labels.alerts_are_declined
    frauds, label_times, maturity = labels_for_export(
        past.ids,
        times,
        np.isin(past.ids, _declined(store, all_alerts)),
        labels,
        horizon=checkpoint.horizon,
        as_of=math.inf,
        stats=replace(snapshot.labels, complete_through=unknown_from if complete is None else min(complete, present)),
    )
    missing = {name: count for name in past.table.column_names if (count := past.table[name].null_count)}
    table = past.table.append_column(schema.label_column, from_numpy(frauds.astype(np.int8)))
    table = table.append_column(LABEL_TIME, pa.array(label_times, mask=np.isnan(label_times)))
    table = table.append_column(LABEL_MATURITY, from_numpy(maturity))
    charged = np.isin(past.ids, labels["id"][labels["is_chargeback"]])
    sources = pa.array(np.where(charged, "chargeback", "review"), pa.string(), mask=np.isnan(label_times))
    table = table.append_column(LABEL_SOURCE, sources)
    write_table((table.slice(first, _WRITTEN_ROWS) for first in range(0, len(table), _WRITTEN_ROWS)), path)
    return Exported(len(table), int(frauds.sum()), int((maturity < 1).sum()), checkpoint.reading.unreadable, missing)


def _labels(kafka: Broker, store: Store, checkpoint: Checkpoint, now: float, skip_gap: bool) -> NDArray[np.void]:
    """Those that the monitor has read, and those that it will read next."""
    with LabelIntake(kafka, store, checkpoint, skip_gap) as intake:
        unread = [new.rows for new in intake.read(now)]
        return np.concatenate([intake.archived(), *unread])


def _declined(store: Store, all_alerts: bool) -> NDArray[np.uint64]:
    """The queue has the newest alerts, and the archive those that it has trimmed."""
    queued = (alert.transaction_id for alert in AlertQueue(store).read() if all_alerts or alert.action == "decline")
    archive = read_archive(store)
    return np.concatenate([hash_ids(queued), *(archive.alerts if all_alerts else archive.declined)])


def _scored(store: Store, since: float, until: float) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """The ledger rounds times down, so a second on either edge is left out."""
    ids, times = [np.empty(0, np.uint64)], [np.empty(0, np.uint32)]
    for some_ids, some_times in read_scored(store):
        wanted = (some_times >= since) & (some_times <= until - 1)
        ids.append(some_ids[wanted])
        times.append(some_times[wanted])
    unique, firsts = np.unique(np.concatenate(ids), return_index=True)
    return unique, np.concatenate(times)[firsts]


def _gone(
    past: PastTransactions,
    lacking: NDArray[np.uint32],
    snapshot: Snapshot,
    known_from: float,
    since: float,
    until: float,
) -> tuple[int, float]:
    """How many scored transactions were not read, and the time from which on all were.

    ``lacking`` has the times of those that Redis knows by id. Of older ones, the monitor has a count for each period.
    """
    count, complete_from, counted_to = 0, 0.0, 0.0
    for period in takewhile(lambda period: period.start < known_from, snapshot.periods):
        counted_to = period.end
        read = int(np.diff(past.all_times.searchsorted([period.start, period.end]))[0])
        end = past.deleted_before if period.start < past.deleted_before < period.end else period.end
        if read < period.performance.transactions and end > since and period.start < until:
            count, complete_from = count + period.performance.transactions - read, end
    lacking = lacking[lacking >= counted_to]
    return count + len(lacking), float(lacking.max()) + 1 if len(lacking) else complete_from


def _faults(gone: tuple[int, float], times: NDArray[np.float64], checkpoint: Checkpoint, schema: Schema) -> list[str]:
    (count, complete_from), reading = gone, checkpoint.reading
    causes = [f"{count:,} scored transactions are no longer in Kafka, or can no longer be read"] if count else []
    if unsure := int(np.count_nonzero(times < reading.whole_from)):
        causes.append(f"labels for {unsure:,} transactions may have left their topic before the monitor read them")
        complete_from = max(complete_from, reading.whole_from)
    faults = [f"{', and '.join(causes)}: --since {_typed(complete_from, schema)} leaves them out"] if causes else []
    if reading.held:
        faults.append(f"many labels cannot be read ({reading.cause}): `tauwatch status` says how to mend that")
    return faults


def _typed(time: float, schema: Schema) -> str:
    """As a user would give it to an option."""
    seconds = math.ceil(time)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if schema.has_calendar else str(seconds)
