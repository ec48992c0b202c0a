"""The scorers' offsets, and the atomic commit that stores a batch's results together with them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import msgspec

from ...domain import Alert, LedgerBlock
from ..kafka.base import Offsets
from ..serde.decisions import DecisionBlock, pack_decisions
from ..serde.ledger import pack_block
from ..serde.mapping import TopicMapping
from .client import Store, counted
from .dead_letters import DEAD_LETTERS_KEPT, DeadLetter, Retry, pack_offsets
from .entries import entry_fields
from .outbox import OutboxEntry


class Progress(NamedTuple):
    topic_id: str
    """Empty before the first scorer has started."""
    offsets: Offsets
    times: dict[int, float]
    """The event time that each partition has passed."""
    next_times: Mapping[int, float] = {}
    """For some partitions, the event time of the record at the offset. See `announce_next_times`."""

    def lag(self, ends: Offsets) -> int:
        return sum(max(0, end - self.offsets.get(partition, 0)) for partition, end in ends.items())


class Advance(NamedTuple):
    expected: int
    next: int
    time: float


class Committed(NamedTuple):
    history_entry: bytes | None
    unpublished: OutboxEntry | None


@dataclass(slots=True)
class ScoredBatch:
    """All that came of one batch."""

    block: LedgerBlock | None = None
    alerts: Sequence[Alert] = ()
    dead: Sequence[DeadLetter] = ()
    unseen_categories: int = 0
    retry: Retry | None = None
    """Set if the batch was made of dead letters."""
    events: bytes = b""
    """What it adds to the history."""
    keyless: Mapping[str, int] = field(default_factory=dict)
    """For "card" and "merchant", if the history needs them: how many transactions came after the last that had one."""
    unseen_missing: int = 0
    decisions: Sequence[DecisionBlock] = ()
    """Only where the pipeline publishes them."""


def read_progress(store: Store) -> Progress:
    stored = {name.decode(): value.decode() for name, value in store.call("hgetall", store.keys.progress).items()}

    def per_partition(prefix: str) -> dict[int, str]:
        return {int(name.removeprefix(prefix)): value for name, value in stored.items() if name.startswith(prefix)}

    offsets = {partition: int(value) for partition, value in per_partition("offset:").items()}
    times = {partition: float(value) for partition, value in per_partition("time:").items()}
    announced = {partition: value.split() for partition, value in per_partition("next:").items()}
    next_times = {part: float(time) for part, (offset, time) in announced.items() if int(offset) == offsets.get(part)}
    return Progress(stored.get("topic_id", ""), offsets, times, next_times)


def announce_next_times(store: Store, heads: Mapping[int, tuple[int, float]]) -> None:
    """The offset and time of each partition's next record, so that no scorer waits for earlier ones that never come."""
    fields = {f"next:{partition}": f"{offset} {time}" for partition, (offset, time) in heads.items()}
    store.call("hset", store.keys.progress, mapping=fields)


def set_offsets(store: Store, progress: Progress, topic_id: str, offsets: Offsets) -> None:
    """Set where partitions start, unless another scorer has acted since ``progress`` was read."""
    before = progress.offsets if topic_id == progress.topic_id else {}
    starts = ((partition, before.get(partition, ""), offset) for partition, offset in offsets.items())
    store.run("set_offsets", progress.topic_id, topic_id, *counted(chain.from_iterable(starts)))


def commit(
    store: Store,
    revision: int,
    mapping: TopicMapping,
    topic_id: str,
    advances: Mapping[int, Advance],
    batch: ScoredBatch,
    scored_counter: str,
) -> Committed | None:
    """None, with nothing written, if the offsets, the topic, the revision or `decisions_setting` are not as expected.

    ``scored_counter`` names the count of what this model has scored with this mapping.
    """
    block, retry = batch.block, batch.retry or Retry()
    counts = {
        "dead_letters": len(batch.dead),
        "unseen_categories": batch.unseen_categories,
        "unseen_missing": batch.unseen_missing,
    }
    if block:
        counts |= {"scored": len(block), scored_counter: len(block)}
    listed = batch.dead
    if batch.retry:  # its failures are listed and counted already
        listed, counts = (), counts | {"dead_letters": -len(block or ()), "dead_given_up": retry.gone}
    alerts = [entry_fields(alert) for alert in batch.alerts]
    keyless = [
        (f"without_{role}", "ends" if count < len(block or ()) else "goes on", count)
        for role, count in batch.keyless.items()
    ]
    reply = store.run(
        "commit",
        revision,
        topic_id,
        mapping.topic,
        msgspec.json.encode(mapping.canonical()),
        *counted(chain.from_iterable((partition, *advance) for partition, advance in advances.items())),
        *counted(retry.batches),
        *counted(retry.listed),
        pack_block(block) if block else b"",
        *counted(chain.from_iterable(count for count in counts.items() if count[1])),
        *counted(chain.from_iterable(pack_offsets(batch.dead))),
        *counted(chain.from_iterable((dead.partition, dead.offset, dead.cause) for dead in listed)),
        batch.events,
        *counted(chain.from_iterable(keyless)),
        pack_decisions(batch.decisions) if batch.decisions else b"",
        DEAD_LETTERS_KEPT,
        *counted(Alert.__struct_fields__),
        *counted(chain.from_iterable(alert.values() for alert in alerts)),
    )
    if not reply:
        return None
    history_entry, outbox_entry = reply
    return Committed(history_entry or None, OutboxEntry(outbox_entry, batch.decisions) if outbox_entry else None)


def read_counts(store: Store) -> Counter[str]:
    return Counter({name.decode(): int(value) for name, value in store.call("hgetall", store.keys.counts).items()})


def read_mappings(store: Store) -> tuple[dict[int, list[tuple[int, TopicMapping]]], list[TopicMapping]]:
    """For each partition, the offsets at which its mapping changed; and the mappings that scored dead letters."""
    changes: dict[int, list[tuple[int, TopicMapping]]] = {}
    for stored in store.call("lrange", store.keys.mapping_history, 0, -1):
        partition, offset, mapping = stored.split(b" ", 2)
        changes.setdefault(int(partition), []).append((int(offset), msgspec.json.decode(mapping, type=TopicMapping)))
    return changes, [mapping for _, mapping in changes.pop(-1, [])]
