"""Every label that the monitor has read, and every alert, by hashed id. `export` reads them here, not in Kafka."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...domain import Action, LedgerBlock
from ...domain.labels import LABEL_ROW
from ...domain.times import DAY
from ..kafka.base import Offsets
from .checkpoint import ArchiveTrim
from .client import Store
from .entries import before_last, read_entries


@dataclass
class Archived:
    labels: list[NDArray[np.void]] = field(default_factory=list)
    alerts: list[NDArray[np.uint64]] = field(default_factory=list)
    declined: list[NDArray[np.uint64]] = field(default_factory=list)
    """They are among the alerts too."""

    def add(self, block: LedgerBlock) -> None:
        self.alerts.append(block.ids[block.alerts])
        self.declined.append(block.ids[block.actions == Action.DECLINE.value])

    def label_rows(self) -> NDArray[np.void]:
        return np.concatenate([np.empty(0, LABEL_ROW), *self.labels])

    def entry(self) -> tuple[str | bytes, ...]:
        """The fields of a stream entry, or none if there is nothing to keep."""
        labels, alerts = self.label_rows().tobytes(), b"".join(ids.tobytes() for ids in self.alerts)
        declined = b"".join(ids.tobytes() for ids in self.declined)
        return ("labels", labels, "alerts", alerts, "declined", declined) if labels or alerts else ()


def read_archive(store: Store, after: str = "0-0") -> Archived:
    found = Archived()
    for _, fields in read_entries(store, store.keys.labels, after.encode()):
        found.labels.append(np.frombuffer(fields[b"labels"], LABEL_ROW))
        found.alerts.append(np.frombuffer(fields[b"alerts"], "<u8"))
        found.declined.append(np.frombuffer(fields[b"declined"], "<u8"))
    return found


def read_archived_labels(store: Store, after: bytes) -> Iterator[tuple[bytes, NDArray[np.void]]]:
    """Each later entry's id and labels."""
    for entry, fields in read_entries(store, store.keys.labels, after):
        yield entry, np.frombuffer(fields[b"labels"], LABEL_ROW)


def archive_end(store: Store) -> str:
    """The id of the newest entry, for `read_archive` to go on after."""
    return before_last(store, store.keys.labels, 0).decode()


def trim_archive(store: Store, due: ArchiveTrim, firsts: Offsets, ends: Offsets) -> ArchiveTrim:
    """Labels stay for as long as Kafka keeps their transactions, whose topic now reaches from ``firsts`` to ``ends``.

    The ends are noted a day after the time that they stand for, since a label may come before its transaction.
    """
    now = store.time()
    if due.time and due.ends is None:
        return ArchiveTrim(due.time, ends) if now > due.time + DAY else due
    if due.ends is not None:
        if any(firsts.get(partition, 0) < end for partition, end in due.ends.items()):
            return due
        store.call("xtrim", store.keys.labels, minid=int(due.time * 1000), approximate=False)
    return ArchiveTrim(now)
