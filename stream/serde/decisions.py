"""Decisions as the outbox keeps them, in columns, and as their topic has them, in JSON."""

from collections.abc import Sequence
from itertools import repeat

import msgspec
from msgspec import Struct

from ...domain.alerts import ACTION_NAMES
from . import formats
from .base import WantedFields
from .mapping import TopicMapping
from .transactions import ID

_JSON = msgspec.json.Encoder()


class Decision(Struct, frozen=True, gc=False):
    transaction_id: str | None
    event_time: float | None
    score: float | None
    action: str
    threshold: float
    model: str


class Unscored(Decision, frozen=True, gc=False):
    """The answer to a dead letter."""

    cause: str
    partition: int
    offset: int


class DecisionBlock(Struct, array_like=True):
    """The decisions of one batch. It holds all that its records are made of, so they come out the same every time."""

    threshold: float
    model: str
    ids: list[str] = []
    times: list[float] = []
    scores: list[float] = []
    actions: bytes = b""
    resent: dict[int, Decision] = {}
    """By row, an earlier decision that stands in place of the row's own."""
    unscored: list[Unscored] = []

    def __len__(self) -> int:
        return len(self.ids) + len(self.unscored)

    def records(self) -> tuple[list[bytes | None], list[bytes]]:
        """The keys, and the values."""
        actions, policy = map(ACTION_NAMES.__getitem__, self.actions), (repeat(self.threshold), repeat(self.model))
        scored = map(Decision, self.ids, self.times, self.scores, actions, *policy, strict=False)
        decisions = [*scored, *self.unscored]
        for row, first in self.resent.items():
            decisions[row] = first
        unscored = (answer.transaction_id.encode() if answer.transaction_id else None for answer in self.unscored)
        return [*map(str.encode, self.ids), *unscored], _JSON.encode_lines(decisions).splitlines()


def pack_decisions(blocks: Sequence[DecisionBlock]) -> bytes:
    return msgspec.msgpack.encode(blocks)


def unpack_decisions(data: bytes) -> list[DecisionBlock]:
    return msgspec.msgpack.decode(data, type=list[DecisionBlock])


class IdDecoder:
    """Reads the transaction id alone, from records whose other fields may be unreadable."""

    def __init__(self, mapping: TopicMapping) -> None:
        self._deserializer = formats.deserializer(mapping, WantedFields({"transaction_id": ID}, {}))

    def decode(self, values: Sequence[bytes | None]) -> list[str | None]:
        columns, rows, _ = self._deserializer.deserialize(values)
        found = dict(zip(rows.tolist(), map(str, columns.values("transaction_id")), strict=True))
        return list(map(found.get, range(len(values))))
