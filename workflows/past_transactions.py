"""The scored transactions that Kafka still has, each read by the mapping of its time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray
from tqdm import tqdm

from ..datasets.inference.names import ID, TIME
from ..datasets.io.arrow import from_numpy, to_numpy
from ..domain import Schema
from ..domain.columns import as_text
from ..domain.transactions import hash_ids
from ..stream.kafka.base import Broker, Records
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments
from ..stream.redis.mappings import stored_mapping
from ..stream.redis.offsets import read_mappings, read_progress
from ..stream.serde.mapping import TopicMapping
from ..stream.serde.transactions import Decoded, TransactionDecoder, mappable_fields


@dataclass(frozen=True)
class PastTransactions:
    table: pa.Table | None
    """Those that were asked for: in time order, each id once."""
    ids: NDArray[np.uint64]
    all_times: NDArray[np.float64]
    """Of every transaction that could be read, sorted."""
    deleted_before: float
    """The latest time at which a partition now begins, of those that Kafka has shortened."""


def read_past(kafka: Broker, store: Store, since: float, until: float, extras: Sequence[str]) -> PastTransactions:
    progress, reader = read_progress(store), _Reader(store, extras)
    topic = kafka.require(reader.mapping.topic)
    firsts = kafka.offsets(reader.mapping.topic, "earliest", topic)
    ends = progress.offsets if topic.has_id(progress.topic_id) else {}
    starts = {partition: first for partition, first in firsts.items() if first < ends.get(partition, 0)}
    chunks: list[pa.Table] = []
    hashes, times, begins = [np.empty(0, np.uint64)], [np.empty(0)], dict[int, float]()
    total = sum(ends[partition] - first for partition, first in starts.items())
    with tqdm(total=total, desc="Reading", unit=" records", delay=2, leave=False) as bar:
        for records in kafka.read(reader.mapping.topic, starts, ends):
            for partition, chunk in reader.tables(records):
                times.append(to_numpy(chunk[TIME]))
                begins.setdefault(partition, float(times[-1][0]) if firsts[partition] else 0.0)
                if (wanted := (times[-1] >= since) & (times[-1] < until)).any():
                    chunks.append(chunk.filter(from_numpy(wanted)))
                    hashes.append(hash_ids(chunks[-1][ID].to_pylist()))
            bar.update(len(records))
    ids, positions = np.unique(np.concatenate(hashes), return_index=True)
    table = None
    if chunks:
        table = pa.concat_tables(chunks)
        order = np.argsort(to_numpy(table[TIME])[positions], kind="stable")
        table, ids = table.take(from_numpy(positions[order])), ids[order]
    return PastTransactions(table, ids, np.sort(np.concatenate(times)), max(begins.values(), default=0.0))


class _Reader:
    """Gives the active model's columns. A record is a transaction if any model of the pipeline could score it."""

    def __init__(self, store: Store, extras: Sequence[str]) -> None:
        deployments = Deployments(store)
        models = dict.fromkeys(past.active.model for past in reversed(deployments.history()))
        self._schemas = list(dict.fromkeys(deployments.metadata(model).schema for model in models))
        paths = {name: path for name, _, path in (extra.partition("=") for extra in extras)}
        stored, extras = stored_mapping(store, "transactions").canonical(), list(paths)
        self.mapping = replace(stored, paths=stored.paths | {name: path for name, path in paths.items() if path})
        self._changes, self._retried = read_mappings(store)
        active = self._schemas[0]
        self._numbers = list(filter(None, (*active.numeric, active.amount_column)))
        self._texts = list(filter(None, (*active.categorical, active.entity_column, active.merchant_column, *extras)))
        self._decoders = cache(self._make_decoders)

    def tables(self, records: Records) -> Iterator[tuple[int, pa.Table]]:
        for partition in np.unique(records.partitions).tolist():
            ours = records.where(records.partitions == partition)
            changes = np.searchsorted([offset for offset, _ in self._changes.get(partition, [])], ours.offsets, "right")
            for change in np.unique(changes).tolist():
                values = ours.where(changes == change).values
                for schema, decoder in self._decoders(partition, change):
                    decoded = decoder.decode(values)
                    if decoded.ids:
                        yield partition, self._columns(schema, decoded)
                    if not (values := [values[row] for row in sorted(decoded.causes)]):
                        break

    def _make_decoders(self, partition: int, change: int) -> list[tuple[Schema, TransactionDecoder]]:
        """In the order in which to try them, after so many changes of a partition's mapping."""
        changes = self._changes.get(partition)
        own = changes[max(change - 1, 0)][1] if changes else self.mapping
        return [
            (
                schema,
                TransactionDecoder(schema, self._completed(mapping, schema), extras=[*self._numbers, *self._texts]),
            )
            for schema in self._schemas
            for mapping in [own, *(other for other in reversed(self._retried) if other != own)]
        ]

    def _completed(self, mapping: TopicMapping, schema: Schema) -> TopicMapping:
        """A field that a model did not read was in no mapping then, so today's says where it is."""
        later = {name: path for name, path in self.mapping.paths.items() if name not in mappable_fields(schema)}
        return replace(mapping, paths=later | mapping.paths)

    def _columns(self, schema: Schema, decoded: Decoded) -> pa.Table:
        columns: dict[str, Any] = {ID: pa.array(decoded.ids, pa.string()), TIME: decoded.transactions.times}
        for name in self._numbers:
            values = decoded.columns.values(name)
            if name not in (*schema.numeric, schema.amount_column):
                values = [value if isinstance(value, int | float) else None for value in values]
            numbers = np.array(values, np.float64)
            columns[name] = pa.array(numbers, mask=np.isnan(numbers))
        for name in self._texts:
            columns.setdefault(name, pa.array(map(as_text, decoded.columns.values(name)), pa.string()))
        return pa.table(columns)
