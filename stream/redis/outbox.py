"""The outbox: decisions that are committed, and that Kafka has yet to acknowledge. `offsets.commit` adds to it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..serde.decisions import DecisionBlock, unpack_decisions
from .client import Store
from .entries import entry_time, read_through_now


class OutboxEntry(NamedTuple):
    id: bytes
    blocks: Sequence[DecisionBlock]

    @property
    def decisions(self) -> int:
        return sum(map(len, self.blocks))


def decisions_setting(store: Store) -> bool | None:
    """Whether the pipeline publishes decisions. None if it never has."""
    stored = store.call("hget", store.keys.inputs, "decisions")
    return stored and stored == b"on"


def set_decisions(store: Store, on: bool) -> None:
    """From now on Redis refuses any batch that was scored under the other setting."""
    if on or decisions_setting(store):
        store.run("put", "inputs", "decisions", "on" if on else "off")


def outbox_age(store: Store) -> float | None:
    """For how many seconds the oldest entry has waited. None if there is none."""
    oldest = store.call("xrange", store.keys.outbox, count=1)
    return max(0.0, store.time() - entry_time(oldest[0][0].decode())) if oldest else None


def read_outbox(store: Store, older_than: float) -> Iterator[OutboxEntry]:
    """Oldest first."""
    if (outbox_age(store) or 0) < older_than:
        return
    through = store.time() - older_than
    for entry, fields in read_through_now(store, store.keys.outbox):
        if entry_time(entry.decode()) > through:
            return
        yield OutboxEntry(entry, unpack_decisions(fields[b"decisions"]))


def delete_published(store: Store, entries: Sequence[bytes]) -> None:
    store.call("xdel", store.keys.outbox, *entries)
