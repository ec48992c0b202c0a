"""Telling a wrong model from bad records, so that a wrong model does not turn a topic into dead letters."""

from ...domain import TauwatchError
from ...stream.health.preflight import is_misread
from ...stream.kafka.base import NO_RECORDS, Records
from ...stream.redis.client import Store
from ...stream.redis.offsets import ScoredBatch, read_counts

MOST_FAILURES = 100
"""A model that fails on this many records before it has scored one is the wrong one, unless all would fail."""
_HOLD_SECONDS = 5.0


class DeadLetterLimit:
    """Until a model has scored a record, its failures are held back, not written off as dead letters."""

    def __init__(self, store: Store, model: str, counter: str) -> None:
        """``counter`` is the name under which Redis counts what the model has scored with this mapping."""
        self._store, self._model, self._counter = store, model, counter
        self._has_scored = read_counts(store)[counter] > 0
        self._held_until = 0.0
        self.held = NO_RECORDS

    def holds(self, records: Records, batch: ScoredBatch, now: float) -> bool:
        """``records`` begin with those already held. If no more come for a while, they were just bad records."""
        self._has_scored = self._has_scored or batch.block is not None
        if not self._has_scored and len(records) >= MOST_FAILURES:
            if not is_misread(self._store, self._counter, records.values):
                self.held = NO_RECORDS
                return False
            first = batch.dead[0]
            raise TauwatchError(
                f"model {self._model} could score none of the first {len(records):,} records of topic {first.topic}, "
                f"which stay unread: {first.cause}. Are they the right bundle and --field names? `consume --dry-run` "
                "shows more, and `model rollback` undoes a deployment"
            )
        # A payment that waits for its decision is not kept waiting by later ones.
        if len(records) > len(self.held) and not (self.held and batch.decisions):
            self._held_until = now + _HOLD_SECONDS
        self.held = records if not self._has_scored and now < self._held_until else NO_RECORDS
        return bool(self.held)
