"""Batches that are scored and not yet written."""

from ..domain import LedgerBlock
from ..stream.log import Offsets
from ..stream.progress import Outcome

# A trickle of quiet transactions is written in few blocks, not in a script call each. An alert never waits.
_LINGER_SECONDS = 0.05
_LINGER_RECORDS = 512


class Unwritten:
    def __init__(self) -> None:
        self._outcomes: list[Outcome] = []
        self._since = 0.0
        self.offsets: Offsets = {}
        self.records = self.alerts = 0

    def add(self, outcome: Outcome, offsets: Offsets, records: int, now: float) -> None:
        if not self._outcomes:
            self._since = now
        self._outcomes.append(outcome)
        self.offsets |= offsets
        self.records += records
        self.alerts += len(outcome.alerts)

    def is_due(self, now: float) -> bool:
        return self.alerts > 0 or self.records >= _LINGER_RECORDS or now - self._since > _LINGER_SECONDS

    def outcome(self) -> Outcome:
        blocks = [outcome.block for outcome in self._outcomes if outcome.block]
        return Outcome(
            LedgerBlock.joined(blocks) if blocks else None,
            [alert for outcome in self._outcomes for alert in outcome.alerts],
            [letter for outcome in self._outcomes for letter in outcome.dead],
            sum(outcome.unseen_categories for outcome in self._outcomes),
        )
