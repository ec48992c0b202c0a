"""Telling a wrong model from bad records."""

from ..domain import TauwatchError
from ..stream.log import NO_RECORDS, Records
from ..stream.progress import Outcome

PROOF_RECORDS = 100
"""A model that fails on this many records before it has scored one is the wrong model."""
_HOLD_SECONDS = 5.0


class Probation:
    """Until a model has scored a record, its failures are held back, not written off as dead letters."""

    def __init__(self, model: str, proven: bool) -> None:
        self._model, self._proven = model, proven
        self._held_until = 0.0
        self.held = NO_RECORDS

    def holds(self, records: Records, outcome: Outcome, now: float) -> bool:
        """``records`` begin with those already held. If no more come for a while, they were just bad records."""
        self._proven = self._proven or outcome.block is not None
        if not self._proven and len(records) >= PROOF_RECORDS:
            first = outcome.dead[0]
            raise TauwatchError(
                f"model {self._model} could score none of the first {len(records):,} records of topic {first.topic}, "
                f"which stay unread: {first.cause}. Are they the right bundle and --field names? `consume --dry-run` "
                "shows more, and `model rollback` undoes a deployment"
            )
        if len(records) > len(self.held):
            self._held_until = now + _HOLD_SECONDS
        self.held = records if not self._proven and now < self._held_until else NO_RECORDS
        return bool(self.held)
