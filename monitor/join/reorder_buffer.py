"""Holds transactions until the clock reaches them, so that they are processed in order of event time."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from ...domain import LedgerBlock
from .columns import ROW, Columns, empty, mapped, pick, run_ends, stack

# Small blocks are gathered, so that numpy's cost per call is paid once for many of them.
_GATHER_ROWS = 1 << 15
_GATHER_BLOCKS = 512
_MAPPED_ROWS = 1 << 13

NO_ROWS = empty(ROW | {"revision": np.uint32})

Source = tuple[str, str | None]
"""The model that scored a row, and its shadow."""


class Sources(Struct):
    """Numbers the sources, so that a row names its own in two bytes. Segments keep the numbers, so they are saved."""

    known: list[Source] = []

    def number(self, source: Source) -> int:
        if source not in self.known:
            self.known.append(source)
        return self.known.index(source)

    def matching(self, numbers: np.ndarray, model: str, shadow: str | None = None) -> np.ndarray:
        """Which rows ``model`` scored, and ``shadow`` too if one is given."""
        wanted = [source[0] == model and shadow in (None, source[1]) for source in self.known]
        return np.array(wanted, np.bool_).take(numbers)


class ReorderBuffer:
    """Sorts blocks into buckets of event time, whatever their order and size."""

    def __init__(
        self, bucket_seconds: int, sources: Sources, on_sort: Callable[[Sequence[LedgerBlock], Columns], None] | None
    ) -> None:
        """``on_sort`` sees each block once, before its feature bins are dropped."""
        self.sources = sources
        self._bucket_seconds, self._on_sort = bucket_seconds, on_sort
        self._blocks: list[LedgerBlock] = []
        self._gathered = 0
        self._buckets: dict[int, list[Columns]] = {}
        self._order: list[int] = []

    def add(self, block: LedgerBlock) -> None:
        count = len(block.ids)
        if not count:
            return
        if self._blocks and _kind(block) != _kind(self._blocks[0]):
            self._sort()
        self._blocks.append(block)
        self._gathered += count
        if self._gathered >= _GATHER_ROWS or len(self._blocks) >= _GATHER_BLOCKS:
            self._sort()

    def has_sorted_rows(self) -> bool:
        """Whether no blocks are being gathered, so that `take` would not force an early sort."""
        return not self._blocks

    def first_bucket(self) -> int | None:
        self._sort()
        return self._order[0] if self._order else None

    def peek(self) -> Columns:
        """Every row, without removing it."""
        self._sort()
        parts = [part for bucket in sorted(self._buckets) for part in self._buckets[bucket]]
        return stack([NO_ROWS, *parts])

    def take(self, before: int) -> Columns | None:
        """Remove and return the rows that are older than a time."""
        self._sort()
        parts: list[Columns] = []
        while self._order and (self._order[0] + 1) * self._bucket_seconds <= before:
            parts += self._buckets.pop(heapq.heappop(self._order))
        if self._order and self._order[0] * self._bucket_seconds < before:
            rows = stack(self._buckets.pop(bucket := heapq.heappop(self._order)))
            due = rows["time"] < before
            if due.any():
                parts.append(pick(rows, due))
            if not due.all():
                self._keep(bucket, pick(rows, ~due))
        return stack(parts) if parts else None

    def _sort(self) -> None:
        if not self._blocks:
            return
        blocks, self._blocks, self._gathered = self._blocks, [], 0
        rows = self._rows(blocks)
        if self._on_sort:
            self._on_sort(blocks, rows)
        buckets = rows["time"] // np.uint32(self._bucket_seconds)
        ends, order = run_ends(buckets), None
        if len(ends) > 1 and (buckets[ends[1:]] < buckets[ends[:-1]]).any():
            order = buckets.argsort(kind="stable")
            ends = run_ends(buckets := buckets[order])
        # A backlog must leave memory as fast as it fills the store.
        if len(self._order) > 2 and len(buckets) >= _MAPPED_ROWS:
            rows = mapped(rows, order)
        elif order is not None:
            rows = pick(rows, order)
        start, reach = 0, int(buckets[len(buckets) // 2]) + len(ends)
        for last in ends.tolist():
            bucket, part = int(buckets[last]), pick(rows, slice(start, start := last + 1)) if len(ends) > 1 else rows
            if bucket > reach:  # a row with an outlying time must not keep its whole batch alive
                part = {name: values.copy() for name, values in part.items()}
            self._keep(bucket, part)

    def _keep(self, bucket: int, rows: Columns) -> None:
        if bucket not in self._buckets:
            heapq.heappush(self._order, bucket)
        self._buckets.setdefault(bucket, []).append(rows)

    def _rows(self, blocks: Sequence[LedgerBlock]) -> Columns:
        first, count = blocks[0], sum(map(len, blocks))

        def column(name: str, dtype: type) -> np.ndarray:
            if getattr(first, name) is None:
                return np.zeros(count, dtype)
            if len(blocks) == 1:
                return np.asarray(getattr(first, name), dtype)
            return np.concatenate([getattr(block, name) for block in blocks], dtype=dtype, casting="unsafe")

        return {
            "id": column("ids", np.uint64),
            "time": column("times", np.uint32),
            "score": column("scores", np.float32),
            "amount": column("amounts", np.float32),
            "entity": column("entities", np.uint32),
            "action": column("actions", np.uint8),
            "shadow_alert": column("shadow_alerts", np.bool_),
            "source": np.full(count, self.sources.number((first.model, first.shadow_model)), np.uint16),
            "revision": np.full(count, first.revision, np.uint32),
        }


def _kind(block: LedgerBlock) -> tuple[object, ...]:
    return block.model, block.revision, block.shadow_model, block.entities is None
