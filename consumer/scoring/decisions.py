"""A batch's decisions, as they are to be published."""

import math
from collections.abc import Sequence

from ...domain import Decisions, DeployedModel
from ...stream.kafka.base import Records
from ...stream.redis.alerts.queue import earlier_alerts
from ...stream.redis.client import Store
from ...stream.redis.dead_letters import DeadLetter
from ...stream.serde.decisions import Decision, DecisionBlock, IdDecoder, Unscored
from ...stream.serde.mapping import TopicMapping
from ...stream.serde.transactions import Decoded, TransactionDecoder


class DecisionBlocks:
    def __init__(self, store: Store, active: DeployedModel, decoder: TransactionDecoder, mapping: TopicMapping) -> None:
        self._store, self._decoder, self._ids = store, decoder, IdDecoder(mapping)
        self._policy = float(active.policy.threshold), active.model

    def of_scored(self, decoded: Decoded, decisions: Decisions) -> DecisionBlock:
        """A transaction that has raised an alert before gets that answer again.

        The look-up need not be part of the commit: an alert under an earlier revision was committed before this
        scorer read the present one, and one under the same revision says what this batch does.
        """
        times, scores = decoded.transactions.times.tolist(), decisions.scores.tolist()
        resent = {
            row: Decision(
                first.transaction_id, first.event_time, first.score, first.action, first.threshold, first.model
            )
            for row, first in earlier_alerts(self._store, decoded.ids, times).items()
        }
        return DecisionBlock(*self._policy, decoded.ids, times, scores, decisions.actions.tobytes(), resent)

    def of_dead(self, records: Records, rows: Sequence[int], letters: Sequence[DeadLetter]) -> DecisionBlock:
        values = [records.values[row] for row in rows]
        times = [None if math.isnan(time) else time for time in self._decoder.times(values).tolist()]
        unscored = [
            Unscored(id, time, None, "review", *self._policy, letter.cause, letter.partition, letter.offset)
            for id, time, letter in zip(self._ids.decode(values), times, letters, strict=True)
        ]
        return DecisionBlock(*self._policy, unscored=unscored)
