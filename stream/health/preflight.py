"""Trying a model or a mapping on the topic's own records, before scorers are made to use it."""

from collections import Counter
from collections.abc import Callable

import msgspec

from ...domain import ModelMetadata, Schema, TauwatchError
from ..kafka.base import Broker
from ..redis.client import Store
from ..redis.deployments import Deployments
from ..redis.mappings import stored_mapping
from ..redis.offsets import read_counts, read_mappings, read_progress
from ..redis.workers import live_workers
from ..serde.mapping import TopicMapping
from ..serde.transactions import TransactionDecoder

_SAMPLE_RECORDS, _TELLING_RECORDS = 100, 20


def model_fault(
    connect: Callable[[], Broker], store: Store, metadata: ModelMetadata, mapping: TopicMapping | None = None
) -> str:
    """Why a model could not score records that the active one can, or "". Kafka is asked only if that may be so."""
    active, stored = Deployments(store).schema(), stored_mapping(store, "transactions")
    mapping = mapping or stored
    if (
        active is None
        or not read_counts(store)["scored"]
        or (_needs_no_more(metadata.schema, active) and mapping == stored)
    ):
        return ""
    readable = _readable(_sample(connect(), store, mapping.topic, newest=True), active, stored)
    schema = metadata.schema
    decoded = TransactionDecoder(schema, mapping).decode(readable)
    causes = decoded.causes
    for name in filter(None, schema.history_keys):
        if len(decoded.ids) >= _TELLING_RECORDS and not any(decoded.keys(name)):
            causes = dict.fromkeys(range(len(readable)), f"none has the `{name}` that its history needs")
    if not causes:
        return ""
    return (
        f"model {metadata.id} cannot score {len(causes):,} of {len(readable):,} recent records of topic "
        f"{mapping.topic}: {_commonest(causes)}. Have the field sent, or map it with `consume --field`"
    )


def refuse_unfit_model(
    connect: Callable[[], Broker], store: Store, metadata: ModelMetadata, mapping: TopicMapping | None = None
) -> None:
    if fault := model_fault(connect, store, metadata, mapping):
        raise TauwatchError(f"nothing was changed, since {fault}")


def refuse_unfit_start(kafka: Broker, store: Store, metadata: ModelMetadata, mapping: TopicMapping) -> None:
    """A scorer's new model or mapping becomes that of every scorer."""
    deployments, stored = Deployments(store), stored_mapping(store, "transactions")
    active = deployments.schema()
    if active is None or not read_counts(store)["scored"]:
        return
    if metadata.id not in deployments.models():
        refuse_unfit_model(lambda: kafka, store, metadata, mapping)
    elif mapping.canonical() != stored.canonical():
        # With no scorer running and nothing unread, the mapping may be meant for records that are yet to come.
        is_scoring = any(worker.role == "scorer" for worker in live_workers(store))
        values = _sample(kafka, store, mapping.topic, newest=is_scoring)
        decoded = TransactionDecoder(active, mapping).decode(values)
        if not decoded.ids and _readable(values, active, stored):
            raise TauwatchError(
                f"the mapping was not changed, since the new one reads none of {len(values):,} recent records of topic "
                f"{mapping.topic}: {_commonest(decoded.causes)}. For dead letters alone, use `dead retry --field`"
            )


def is_misread(store: Store, counter: str, values: list[bytes | None]) -> bool:
    """Whether records that a new model or mapping cannot read speak against it, and are not just bad records."""
    counts = read_counts(store)
    if counts[counter] or not counts["scored"]:
        return not counts[counter]
    deployments = Deployments(store)
    schemas = {deployments.metadata(model).schema for model in {past.active.model for past in deployments.history()}}
    used = [mapping for changes in read_mappings(store)[0].values() for _, mapping in changes]
    distinct = {msgspec.json.encode(mapping): mapping for mapping in used}.values()
    return any(_readable(values[:_SAMPLE_RECORDS], schema, mapping) for schema in schemas for mapping in distinct)


def _needs_no_more(new: Schema, active: Schema) -> bool:
    return (
        set(new.numeric) <= set(active.numeric)
        and set(new.categorical) <= set(active.categorical)
        and new.amount_column in (None, active.amount_column)
        and new.entity_column in (None, active.entity_column)
        and new.merchant_column in (None, active.merchant_column)
        and new.history <= active.history
    )


def _sample(kafka: Broker, store: Store, topic: str, newest: bool) -> list[bytes | None]:
    """The records that scorers come to next; with ``newest``, the last ones where too few are unread."""
    firsts, ends = kafka.offsets(topic, "earliest"), kafka.offsets(topic, "latest")
    offsets, each = read_progress(store).offsets, max(1, _SAMPLE_RECORDS // len(ends))
    starts = {
        part: max(firsts[part], min(offsets.get(part, 0), end - each if newest else end)) for part, end in ends.items()
    }
    stops = {part: min(ends[part], start + each) for part, start in starts.items()}
    return [value for records in kafka.read(topic, starts, stops) for value in records.values]


def _readable(values: list[bytes | None], schema: Schema, mapping: TopicMapping) -> list[bytes | None]:
    return [values[row] for row in TransactionDecoder(schema, mapping).decode(values).rows]


def _commonest(causes: dict[int, str]) -> str:
    return Counter(causes.values()).most_common(1)[0][0].rstrip(".?")
