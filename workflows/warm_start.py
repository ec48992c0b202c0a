"""Giving a pipeline's history a past: from a file, from its topic, or from the rows that a replay leaves out."""

import logging
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from ..consumer.scoring.event_time import Present
from ..consumer.scoring.history.records import history_fields, record_events
from ..consumer.scoring.history.replica import Replica
from ..domain import Schema, TauwatchError
from ..domain.times import DAY
from ..history.events import EVENT, NOBODY, Events
from ..history.state import History
from ..stream.kafka.base import Broker, Offsets
from ..stream.redis.client import Store
from ..stream.redis.deployments import Deployments
from ..stream.redis.history import START, log_end, read_head, save_snapshot
from ..stream.redis.ledger import entity_key
from ..stream.redis.mappings import stored_mapping
from ..stream.redis.offsets import read_progress
from ..stream.serde.transactions import TransactionDecoder

if TYPE_CHECKING:
    from ..producer.simulation.plan import Plan

log = logging.getLogger(__name__)

TOPIC = "topic"
_RECORDS_AHEAD = 500
_TELLING_CARDS = 50


def warm_start(kafka: Broker, store: Store, source: str | PathLike[str]) -> None:
    """From the records before the scorers' offsets, and unless ``source`` is `TOPIC`, from that file too.

    It is done once for a pipeline, so a scorer can always be started with the same options.
    """
    schema, secret = Deployments(store).history_schema(), entity_key(kafka, store)
    if schema is None:
        raise TauwatchError("there is nothing to warm, since no model of this pipeline uses history")
    if read_head(store).snapshot.since is not None:
        log.info("The history has been warmed before, and stays as it is")
    while (before := read_head(store).snapshot).since is None:
        # The log's end first: what the scorers commit meanwhile is then read twice, and counts once.
        entry, history = log_end(store), History()
        past, ahead = _topic_events(kafka, store, schema, secret)
        if entry != START and _history_is_older(store, past):
            log.warning("The history is not warmed, since it already reaches further back than the topic")
            return
        if source != TOPIC:
            events, chargebacks = _file_events(Path(source), schema, secret, past, ahead)
            past = np.append(events, past)
            history.add_labels(chargebacks)
        if not len(past):
            log.warning("The history is not warmed, since there are no transactions before the scorers' offsets")
            return
        history.add(past[past["time"].argsort(kind="stable")])
        if schema.entity_column and not history.cards:
            raise TauwatchError(
                f"the history was not warmed, since no transaction has a card in {schema.entity_column!r}"
            )
        if save_snapshot(store, history.arrays(), entry, before, float(past["time"].min())):
            count = len(np.unique(past["id"]))
            log.info("Warmed the history with %s transactions of %s cards", f"{count:,}", f"{history.cards:,}")


def warm_for_replay(plan: Plan, kafka: Broker, store: Store) -> None:
    """Before the replay's first record. A history that the pipeline has already stays."""
    from ..producer.simulation.history import history_before

    before = read_head(store).snapshot
    if plan.schema.history and len(plan.traffic.earlier) and not before.name and log_end(store) == START:
        history = history_before(plan.traffic, plan.options, entity_key(kafka, store))
        if save_snapshot(store, history.arrays(), START, before, plan.traffic.history_since):
            log.info("Warmed the history with the %s earlier rows", f"{len(plan.traffic.earlier):,}")


def _topic_events(kafka: Broker, store: Store, schema: Schema, secret: int) -> tuple[Events, Events]:
    """All that are before the scorers' offsets, and the first few after them."""
    mapping, offsets = stored_mapping(store, "transactions"), read_progress(store).offsets
    bare = replace(schema, categorical=(), habit_column=None)
    decoder, present = TransactionDecoder(bare, mapping, extras=history_fields(schema)), Present(kafka, store)

    def read(starts: Offsets, ends: Offsets) -> Events:
        starts = {partition: first for partition, first in starts.items() if first < ends.get(partition, 0)}
        parts, total = [np.empty(0, EVENT)], sum(ends[partition] - first for partition, first in starts.items())
        with tqdm(total=total, desc="Warming", unit=" records", delay=2, leave=False) as bar:
            for records in kafka.read(mapping.topic, starts, ends) if starts else ():
                decoded = decoder.decode(records.values)
                parts.append(events := record_events(decoded, bare, schema, secret))
                events["time"], events["partition"] = present.clamp(events["time"]), records.partitions[decoded.rows]
                bar.update(len(records))
        return np.concatenate(parts)

    firsts, ends = (kafka.offsets(mapping.topic, end) if offsets else {} for end in ("earliest", "latest"))
    soon = {partition: min(end, offsets.get(partition, 0) + _RECORDS_AHEAD) for partition, end in ends.items()}
    return read(firsts, offsets), read(offsets, soon)


def _file_events(path: Path, schema: Schema, secret: int, past: Events, ahead: Events) -> tuple[Events, np.ndarray]:
    """With its chargebacks. Rows that are yet to be scored are left out, or they would be their own history."""
    from ..datasets import read_table
    from ..datasets.history import past_of

    events, chargebacks = past_of(read_table(path, schema, work_out_history=False), secret)
    on_topic = np.setdiff1d(np.append(past["card"], ahead["card"]), np.uint64(NOBODY))
    if len(on_topic) >= _TELLING_CARDS and not np.isin(on_topic, events["card"]).any():
        raise TauwatchError(
            f"the history was not warmed, since {path.name} has none of the topic's {len(on_topic):,} cards: are they "
            "spelled alike?"
        )
    # Under other ids than the topic's, a transaction that is in both would count twice.
    rivals = ahead if np.isin(past["id"], events["id"]).any() else np.append(past, ahead)
    end = rivals["time"].min(initial=np.inf)
    return events[(events["time"] <= end) & ~np.isin(events["id"], ahead["id"])], chargebacks


def _history_is_older(store: Store, past: Events) -> bool:
    (replica := Replica(store)).catch_up()
    return replica.history.since < past["time"].min(initial=np.inf) - DAY
