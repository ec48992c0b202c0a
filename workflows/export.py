"""Past transactions from Kafka, with their labels as the monitor joins them, in a file that `train` reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray
from tqdm import tqdm

from ..datasets import write_table
from ..datasets.arrays import from_numpy, to_numpy
from ..datasets.names import EXPOSURE, ID, LABEL_TIME, TIME
from ..domain import Schema, TauwatchError
from ..domain.label import label_rows
from ..domain.transactions import hash_ids
from ..monitor import join_labels
from ..stream import AlertQueue
from ..stream.deployments import Deployments
from ..stream.feed import stored_feed
from ..stream.label_wire import read_label_topic, read_verdicts
from ..stream.log import Log
from ..stream.monitor_store import event_time_now, read_checkpoint, read_snapshot
from ..stream.progress import read_progress
from ..stream.store import Store
from ..stream.transaction_wire import Decoded, TransactionDecoder, as_text

_WRITTEN_ROWS = 65_536


class Exported(Struct):
    rows: int
    frauds: int
    young: int
    """Rows whose chargeback may yet come. Training weighs them by their exposure."""


def export(kafka: Log, store: Store, path: Path, since: float, until: float, extras: Sequence[str]) -> Exported:
    deployments = Deployments(store)
    schema = deployments.card(deployments.current().active.model).schema
    checkpoint, snapshot = read_checkpoint(store), read_snapshot(store)
    if checkpoint is None or snapshot is None:
        raise TauwatchError(
            "how late labels come is the monitor's to learn, and none has run: start `tauwatch monitor`"
        )
    now = event_time_now(store)
    table, ids = _scored_transactions(kafka, store, schema, since, until, extras)
    labels = read_label_topic(kafka, stored_feed(store, "labels")).labels
    labels += [label for _, found in read_verdicts(store, "0-0", now) for label in found.labels]
    declined = AlertQueue(store).read() if checkpoint.alert_action == "decline" else ()
    alerted = hash_ids(alert.transaction_id for alert in declined)
    frauds, label_times, exposure = join_labels(
        ids,
        to_numpy(table[TIME]),
        np.isin(ids, alerted),
        label_rows(labels),
        horizon=checkpoint.horizon,
        as_of=max(now, checkpoint.marked_time) + 1,  # a corrected verdict lies just after the present
        feed=snapshot.labels,
        alert_action=checkpoint.alert_action,
    )
    table = table.append_column(schema.label_column, from_numpy(frauds.astype(np.int8)))
    table = table.append_column(LABEL_TIME, pa.array(label_times, mask=np.isnan(label_times)))
    table = table.append_column(EXPOSURE, from_numpy(exposure))
    write_table((table.slice(first, _WRITTEN_ROWS) for first in range(0, len(table), _WRITTEN_ROWS)), path)
    return Exported(len(table), int(frauds.sum()), int((exposure < 1).sum()))


def _scored_transactions(
    kafka: Log, store: Store, schema: Schema, since: float, until: float, extras: Sequence[str]
) -> tuple[pa.Table, NDArray[np.uint64]]:
    """In time order, each id once."""
    feed, ends = stored_feed(store, "transactions"), read_progress(store).offsets
    starts = {part: first for part, first in kafka.offsets(feed.topic, "earliest").items() if part in ends}
    decoder = TransactionDecoder(schema, feed, extras=extras)
    chunks: list[pa.Table] = []
    hashes = [np.empty(0, np.uint64)]
    total = sum(ends[partition] - first for partition, first in starts.items())
    with tqdm(total=total, desc="Reading", unit=" records", delay=2, leave=False) as progress:
        for records in kafka.read(feed.topic, starts, ends):
            decoded = decoder.decode(records.values)
            wanted = (decoded.transactions.times >= since) & (decoded.transactions.times < until)
            if wanted.any():
                chunks.append(_columns(decoder, decoded, schema, extras).filter(from_numpy(wanted)))
                hashes.append(hash_ids(decoded.ids)[wanted])
            progress.update(len(records))
    if not chunks:
        raise TauwatchError(f"topic {feed.topic} has no scored transactions from that time")
    table = pa.concat_tables(chunks)
    ids, firsts = np.unique(np.concatenate(hashes), return_index=True)
    order = np.argsort(to_numpy(table[TIME])[firsts], kind="stable")
    return table.take(from_numpy(firsts[order])), ids[order]


def _columns(decoder: TransactionDecoder, decoded: Decoded, schema: Schema, extras: Sequence[str]) -> pa.Table:
    columns: dict[str, Any] = {ID: pa.array(decoded.ids, pa.string()), TIME: decoded.transactions.times}
    for name in filter(None, (*schema.numeric, schema.amount_column)):
        numbers = np.array(decoder.column(decoded.records, name), np.float64)
        columns[name] = pa.array(numbers, mask=np.isnan(numbers))
    for name in filter(None, (*schema.categorical, schema.entity_column, *extras)):
        columns.setdefault(name, pa.array(map(as_text, decoder.column(decoded.records, name)), pa.string()))
    return pa.table(columns)
