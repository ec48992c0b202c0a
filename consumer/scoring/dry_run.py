"""A dry run: what would become of the next records."""

from typing import Any

from msgspec import Struct

from ...domain import Decisions
from ...domain.alerts import ACTION_NAMES
from ...models import Scorer
from ...stream.kafka.base import NO_RECORDS, Broker, Offsets
from ...stream.redis.client import Store
from ...stream.redis.deployments import Deployments
from ...stream.redis.ledger import entity_key
from ...stream.redis.offsets import read_counts
from ...stream.serde.mapping import TopicMapping
from ...stream.serde.transactions import Decoded, TransactionDecoder
from .history.chargebacks import ChargebackReader
from .history.records import record_events
from .history.replica import Replica


class Preview(Struct, kw_only=True, omit_defaults=True):
    """What would become of one record."""

    partition: int
    offset: int
    dead_letter: str | None = None
    transaction_id: str | None = None
    event_time: float | None = None
    features: dict[str, Any] | None = None
    score: float | None = None
    alert: bool | None = None
    action: str | None = None


def dry_run(
    kafka: Broker, store: Store, scorer: Scorer, mapping: TopicMapping, starts: Offsets, count: int
) -> list[Preview]:
    records = NO_RECORDS
    for more in kafka.read(mapping.topic, starts, kafka.offsets(mapping.topic, "latest")):
        records = (records + more)[:count]
        if len(records) == count:
            break
    schema = scorer.bundle.schema
    decoded = TransactionDecoder(schema, mapping).decode(records.values)
    positions = zip(records.partitions.tolist(), records.offsets.tolist(), strict=True)
    previews = [
        Preview(partition=partition, offset=offset, dead_letter=decoded.causes.get(row))
        for row, (partition, offset) in enumerate(positions)
    ]
    decisions = _with_history(kafka, store, scorer, decoded) if schema.history else scorer.score(decoded.transactions)
    columns = {name: decoded.columns.values(name) for name in schema.inputs}
    for name in filter(None, schema.history_keys):
        columns.setdefault(name, ["(present)" if key else None for key in decoded.keys(name)])
    for index, row in enumerate(decoded.rows.tolist()):
        preview = previews[row]
        preview.transaction_id, preview.event_time = decoded.ids[index], float(decoded.transactions.times[index])
        preview.features = {name: values[index] for name, values in columns.items()}
        preview.score, preview.alert = float(decisions.scores[index]), bool(decisions.alerts[index])
        preview.action = ACTION_NAMES[decisions.actions[index]]
    return previews


def _with_history(kafka: Broker, store: Store, scorer: Scorer, decoded: Decoded) -> Decisions:
    replica, schema, secret = Replica(store, read_only=True), scorer.bundle.schema, 0
    replica.catch_up()
    if read_counts(store)["scored"] or replica.history.cards:  # or asking for the key would draw one
        secret = entity_key(kafka, store)
    if Deployments(store).latest():
        with ChargebackReader(kafka, store) as chargebacks:
            chargebacks.read_into(replica.history)
    events = record_events(decoded, schema, schema, secret)
    return scorer.score_after(replica.history, events, decoded.transactions)[1]
