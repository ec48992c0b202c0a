"""A second try for dead letters, in memory that does not grow with their number."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby

import numpy as np
from msgspec import Struct

from ...domain import TauwatchError
from ...stream.kafka.base import Broker, Consumer, Offsets, Records, read_until
from ...stream.redis.client import Store
from ...stream.redis.dead_letters import BATCH_OFFSETS, DeadBatch, Retry, read_dead_batches, read_dead_letters
from ...stream.redis.offsets import commit, read_progress
from ...stream.serde.mapping import TopicMapping
from .batch import BatchScorer
from .history.chargebacks import ChargebackReader
from .publisher import Publisher

_FETCHED_OFFSETS = 16 * BATCH_OFFSETS
# Reading through fewer records than this is quicker than seeking past them.
_SEGMENT = 50_000


class Retried(Struct):
    scored: int = 0
    still_dead: int = 0
    gone: int = 0
    """No longer in Kafka."""


def retry_dead_letters(kafka: Broker, store: Store, mapping: TopicMapping) -> Retried:
    """Score dead letters with today's model. Those that pass, and those that Kafka has deleted, leave the list."""
    scoring, topic_id, result = BatchScorer(kafka, store, mapping), read_progress(store).topic_id, Retried()
    listed = {(dead.partition, dead.offset): entry for entry, dead in read_dead_letters(store).items()}
    firsts = kafka.offsets(mapping.topic, "earliest") if kafka.require(mapping.topic).has_id(topic_id) else {}
    if scoring.replica:
        with ChargebackReader(kafka, store) as chargebacks:
            chargebacks.read_into(scoring.replica.history)
    publisher = Publisher(kafka, store) if scoring.publishes else None
    with publisher or nullcontext(), kafka.consumer(mapping.topic) as consumer:
        for page in _grouped(read_dead_batches(store), _FETCHED_OFFSETS):
            fetched = _fetch(consumer, page, firsts)
            for batches in _grouped(page, BATCH_OFFSETS):
                positions = {(batch.partition, offset) for batch in batches for offset in batch.offsets.tolist()}
                kept = sorted(positions & fetched.keys())
                records = Records.of(map(fetched.get, kept), (at[0] for at in kept), (at[1] for at in kept))
                while publisher and not publisher.has_room(wait=1):
                    pass
                scored = scoring.score(records, is_retry=True)[1]
                settled = positions - {(dead.partition, dead.offset) for dead in scored.dead}
                entries = [listed[position] for position in settled & listed.keys()]
                scored.retry = Retry([batch.entry for batch in batches], entries, len(positions) - len(records))
                done = commit(store, scoring.deployment.revision, mapping, topic_id, {}, scored, scoring.counter)
                if done is None:
                    raise TauwatchError("the model or the dead letters changed meanwhile: run this again for the rest")
                if publisher and done.unpublished:
                    publisher.add(done.unpublished)
                if scoring.replica:
                    scoring.replica.committed(done.history_entry)
                result.scored += len(records) - len(scored.dead)
                result.still_dead += len(scored.dead)
                result.gone += scored.retry.gone
    if publisher:
        publisher.raise_if_unfinished()
    return result


def _grouped(batches: Iterable[DeadBatch], most_offsets: int) -> Iterator[list[DeadBatch]]:
    group: list[DeadBatch] = []
    offsets = 0
    for batch in batches:
        if offsets + len(batch.offsets) > most_offsets:
            yield group
            group, offsets = [], 0
        group.append(batch)
        offsets += len(batch.offsets)
    if group:
        yield group


def _fetch(consumer: Consumer, batches: list[DeadBatch], firsts: Offsets) -> dict[tuple[int, int], bytes | None]:
    """By partition and offset, those of their records that Kafka still has. Its partitions now begin at ``firsts``."""
    positions = sorted(
        (batch.partition, offset)
        for batch in batches
        for offset in batch.offsets.tolist()
        if offset >= firsts.get(batch.partition, np.inf)
    )
    found: dict[tuple[int, int], bytes | None] = {}
    for (partition, _), near in groupby(positions, lambda position: (position[0], position[1] // _SEGMENT)):
        offsets = [offset for _, offset in near]
        consumer.seek({partition: offsets[0]})
        for records in read_until(consumer, {partition: offsets[0]}, {partition: offsets[-1] + 1}):
            wanted = records.where(np.isin(records.offsets, offsets))
            found |= {(partition, at): value for at, value in zip(wanted.offsets.tolist(), wanted.values, strict=True)}
    return found
