"""From a batch of records to what is written of it: a ledger block, alerts, dead letters and decisions."""

import time
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...domain import Alert, Clock, Decisions, DeployedModel, LedgerBlock, Schema
from ...domain.alerts import ACTION_NAMES
from ...domain.transactions import hash_entities, hash_ids
from ...models import Bundle, Scorer
from ...stream.kafka.base import Broker, Records
from ...stream.redis.client import Store
from ...stream.redis.dead_letters import DeadLetter
from ...stream.redis.deployments import Deployments
from ...stream.redis.ledger import entity_key
from ...stream.redis.offsets import ScoredBatch
from ...stream.redis.outbox import decisions_setting
from ...stream.serde.mapping import TopicMapping
from ...stream.serde.transactions import Decoded, TransactionDecoder
from .decisions import DecisionBlocks
from .event_time import Present
from .history.records import history_fields, keyless, record_events
from .history.replica import Replica


class BatchScorer:
    """The pipeline's present deployment, ready to score."""

    def __init__(
        self, kafka: Broker, store: Store, mapping: TopicMapping, before: BatchScorer | None = None, clock: Clock = time
    ) -> None:
        """The bundles and the history that ``before`` has loaded are not loaded again."""
        deployments = Deployments(store)
        self._entity_key = entity_key(kafka, store)
        self.deployment, self.mapping = deployments.current(), mapping
        active, shadow = self.deployment.active, self.deployment.shadow
        self.counter = f"scored:{active.model}:{mapping.fingerprint():x}"
        """The name under which Redis counts the records that this model has scored under this mapping."""
        earlier = (before._active, before._shadow) if before else ()
        loaded = {scorer.bundle.metadata.id: scorer.bundle for scorer in earlier if scorer}
        self._active: Scorer = _scorer(deployments, active, loaded)
        self._shadow: Scorer | None = shadow and _scorer(deployments, shadow, loaded)
        shadow_schema = self._shadow.bundle.schema if self._shadow else None
        self._history_schema = deployments.history_schema()
        extras = (*mapping.alert_fields, *history_fields(self._history_schema))
        self._decoder = TransactionDecoder(self._active.bundle.schema, mapping, shadow_schema, extras)
        self.publishes = bool(decisions_setting(store))
        self._decisions = DecisionBlocks(store, active, self._decoder, mapping)
        self.present: Present = before.present if before else Present(kafka, store, clock)
        self.replica: Replica | None = self._history_schema and ((before and before.replica) or Replica(store))
        if self.replica:
            self.replica.catch_up()

    def times(self, records: Records) -> NDArray[np.float64]:
        """NaN for a record that has none."""
        return self.present.clamp(self._decoder.times(records.values))

    def score(self, records: Records, is_retry: bool = False) -> tuple[Decoded, ScoredBatch]:
        """What it adds to the history is tentative until the replica hears that it is committed."""
        # 1. Decode. A record that cannot be read becomes a dead letter.
        decoded = self._decoder.decode(records.values)
        dead = [
            DeadLetter(self.mapping.topic, int(records.partitions[row]), int(records.offsets[row]), cause)
            for row, cause in sorted(decoded.causes.items())
        ]
        batch = ScoredBatch(dead=dead)
        if self.publishes and dead and not is_retry:
            batch.decisions = [self._decisions.of_dead(records, sorted(decoded.causes), dead)]
        if not decoded.ids:
            return decoded, batch
        # 2. Decide.
        schema = self._active.bundle.schema
        if self.replica and self._history_schema:
            events = record_events(decoded, schema, self._history_schema, self._entity_key)
            events["time"], events["partition"] = self.present.clamp(events["time"]), records.partitions[decoded.rows]
            transactions, decisions = self._active.score_after(self.replica.history, events, decoded.transactions, True)
            decoded, batch.events = replace(decoded, transactions=transactions), events.tobytes()
            batch.keyless, ids = keyless(events, schema), events["id"].copy()
        else:
            transactions, decisions = decoded.transactions, self._active.score(decoded.transactions)
            ids = hash_ids(decoded.ids)
        # 3. Keep every decision for the monitor, and explain the alerts.
        entities = None if decoded.entities is None else hash_entities(decoded.entities, self._entity_key)
        block = self._active.ledger_block(self.deployment.revision, ids, entities, transactions, decisions)
        batch.block, batch.alerts = self._with_shadow(block, decoded), self._alerts(decoded, decisions)
        batch.unseen_categories = self._active.bundle.unseen_categories(transactions)
        batch.unseen_missing = self._active.bundle.unseen_missing(transactions)
        if self.publishes:
            batch.decisions = [self._decisions.of_scored(decoded, decisions), *batch.decisions]
        return decoded, batch

    def _with_shadow(self, block: LedgerBlock, decoded: Decoded) -> LedgerBlock:
        if self._shadow is None:
            return block
        bundle = self._shadow.bundle
        reads_alike = _fields_read(bundle.schema) == _fields_read(self._active.bundle.schema)
        shadow = self._shadow.score(decoded.transactions if reads_alike else decoded.transactions_for(bundle.schema))
        scores = shadow.scores.astype(np.float32)
        return replace(block, shadow_model=bundle.metadata.id, shadow_scores=scores, shadow_alerts=shadow.alerts)

    def _alerts(self, decoded: Decoded, decisions: Decisions) -> list[Alert]:
        rows = np.flatnonzero(decisions.alerts)
        if not len(rows):
            return []
        bundle, policy = self._active.bundle, self._active.policy
        alerted, scores = decoded.transactions.take(rows), decisions.scores[rows]
        # Amounts come from the records, since 32 bits do not keep cents above 131,072.
        sent, amount = decoded.columns.take(rows.tolist()), bundle.schema.amount_column
        amounts = sent.values(amount) if amount else [None] * len(rows)
        fields = {name: sent.values(name) for name in self.mapping.alert_fields}
        times, losses = alerted.times.tolist(), policy.expected_loss(scores, alerted.amounts).tolist()
        return [
            Alert(
                transaction_id=decoded.ids[row],
                event_time=times[index],
                score=score,
                threshold=policy.threshold,
                model=bundle.metadata.id,
                amount=float(amounts[index] or 0),
                expected_loss=round(losses[index], 2),
                reasons=reasons,
                fields={name: _text(values[index]) for name, values in fields.items() if values[index] is not None},
                action=ACTION_NAMES[decisions.actions[row]],
            )
            for index, (row, score, reasons) in enumerate(
                zip(rows.tolist(), scores.tolist(), bundle.reasons(alerted), strict=True)
            )
        ]


def _scorer(deployments: Deployments, deployed: DeployedModel, loaded: dict[str, Bundle]) -> Scorer:
    if deployed.model in loaded:
        return Scorer(loaded[deployed.model], deployed.policy)
    scorer = Scorer(Bundle.from_bytes(deployments.bundle(deployed.model)), deployed.policy)
    scorer.warm_up()
    return scorer


def _fields_read(schema: Schema) -> object:
    return schema.numeric, schema.categorical, schema.amount_column, schema.doubles


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
