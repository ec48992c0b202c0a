"""Scoring outside the service: a dry run over the next records, and a second try for dead letters."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from ..domain import Policy, TauwatchError
from ..models import Bundle
from ..stream.deployments import Deployments
from ..stream.feed import Feed, stored_feed
from ..stream.log import NO_RECORDS, Log, Offsets, Records, read_until
from ..stream.progress import MAX_ALERTS_PER_COMMIT, Outcome, commit, read_dead_letters, read_progress
from ..stream.store import Store
from ..stream.transaction_wire import TransactionDecoder
from .scoring import Scoring

_STRETCH = 50_000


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


def dry_run(kafka: Log, bundle: Bundle, policy: Policy, feed: Feed, starts: Offsets, count: int) -> list[Preview]:
    records = NO_RECORDS
    for more in kafka.read(feed.topic, starts, kafka.offsets(feed.topic, "latest")):
        records = (records + more)[:count]
        if len(records) == count:
            break
    decoder = TransactionDecoder(bundle.schema, feed)
    decoded = decoder.decode(records.values)
    places = zip(records.partitions.tolist(), records.offsets.tolist(), strict=True)
    previews = [
        Preview(partition=partition, offset=offset, dead_letter=decoded.causes.get(row))
        for row, (partition, offset) in enumerate(places)
    ]
    scores = bundle.score(decoded.transactions)
    alerts = policy.decide(scores, decoded.transactions.amounts)
    columns = {name: decoder.column(decoded.records, name) for name in bundle.schema.inputs}
    for place, row in enumerate(decoded.rows.tolist()):
        preview = previews[row]
        preview.transaction_id, preview.event_time = decoded.ids[place], float(decoded.transactions.times[place])
        preview.features = {name: values[place] for name, values in columns.items()}
        preview.score, preview.alert = float(scores[place]), bool(alerts[place])
    return previews


class Retried(Struct):
    scored: int = 0
    still_dead: int = 0
    gone: int = 0
    """No longer in Kafka."""


def retry_dead_letters(kafka: Log, store: Store) -> Retried:
    """Score dead letters with today's model and field names. Those that now pass are taken off the list."""
    scoring = Scoring(Deployments(store), stored_feed(store, "transactions"))
    topic, topic_id = scoring.feed.topic, read_progress(store).topic_id
    entries = {(dead.partition, dead.offset): entry for entry, dead in read_dead_letters(store).items()}
    result = Retried()
    for records in _fetch(kafka, topic, sorted(entries)) if kafka.require(topic).id == topic_id else ():
        decoded, outcome = scoring.score(records)
        passed = [entries[int(records.partitions[row]), int(records.offsets[row])] for row in decoded.rows]
        scored = Outcome(outcome.block, outcome.alerts, (), outcome.unseen_categories, passed)
        if not commit(store, scoring.deployment.revision, topic, topic_id, {}, scored, scoring.proof):
            raise TauwatchError("the model or the dead letters changed meanwhile: run this again for the rest")
        result.scored += len(passed)
        result.still_dead += len(outcome.dead)
    result.gone = len(entries) - result.scored - result.still_dead
    return result


def _fetch(kafka: Log, topic: str, places: list[tuple[int, int]]) -> Iterator[Records]:
    """The records at sorted (partition, offset) places, reading through short stretches and jumping long ones."""
    firsts = kafka.offsets(topic, "earliest")
    kept = [(partition, offset) for partition, offset in places if offset >= firsts[partition]]
    with kafka.reader(topic) as reader:
        for (partition, _), near in groupby(kept, lambda place: (place[0], place[1] // _STRETCH)):
            offsets = [offset for _, offset in near]
            reader.seek({partition: offsets[0]})
            for records in read_until(reader, {partition: offsets[0]}, {partition: offsets[-1] + 1}):
                yield from records.where(np.isin(records.offsets, offsets)).parts(MAX_ALERTS_PER_COMMIT)
