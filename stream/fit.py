"""Trying a model or a mapping on the topic's own records, before scorers are made to use it."""

from collections import Counter
from collections.abc import Callable

import msgspec

from ..domain import ModelCard, Schema, TauwatchError
from .deployments import Deployments
from .feed import Feed, stored_feed
from .log import Log
from .progress import read_counts, read_mappings, read_progress
from .store import Store
from .transaction_wire import TransactionDecoder
from .workers import live_workers

_SAMPLE_RECORDS = 100


def model_fault(connect: Callable[[], Log], store: Store, card: ModelCard, feed: Feed | None = None) -> str:
    """Why a model could not score records that the active one can, or "". Kafka is asked only if that may be so."""
    active, stored = Deployments(store).schema(), stored_feed(store, "transactions")
    feed = feed or stored
    if active is None or not read_counts(store)["scored"] or (_needs_no_more(card.schema, active) and feed == stored):
        return ""
    readable = _readable(_sample(connect(), store, feed.topic, newest=True), active, stored)
    causes = TransactionDecoder(card.schema, feed).decode(readable).causes
    if not causes:
        return ""
    return (
        f"model {card.id} cannot score {len(causes):,} of {len(readable):,} recent records of topic {feed.topic}: "
        f"{_commonest(causes)}. Have the field sent, or map it with `consume --field`"
    )


def refuse_unfit_model(connect: Callable[[], Log], store: Store, card: ModelCard, feed: Feed | None = None) -> None:
    if fault := model_fault(connect, store, card, feed):
        raise TauwatchError(f"nothing was changed, since {fault}")


def refuse_unfit_start(kafka: Log, store: Store, card: ModelCard, feed: Feed) -> None:
    """A scorer's new model or mapping becomes that of every scorer."""
    deployments, stored = Deployments(store), stored_feed(store, "transactions")
    active = deployments.schema()
    if active is None or not read_counts(store)["scored"]:
        return
    if card.id not in deployments.cards():
        refuse_unfit_model(lambda: kafka, store, card, feed)
    elif feed.mapping() != stored.mapping():
        # With no scorer running and nothing unread, the mapping may be meant for records that are yet to come.
        is_scoring = any(worker.role == "scorer" for worker in live_workers(store))
        values = _sample(kafka, store, feed.topic, newest=is_scoring)
        decoded = TransactionDecoder(active, feed).decode(values)
        if not decoded.ids and _readable(values, active, stored):
            raise TauwatchError(
                f"the mapping was not changed, since the new one reads none of {len(values):,} recent records of topic "
                f"{feed.topic}: {_commonest(decoded.causes)}. For dead letters alone, use `dead retry --field`"
            )


def is_misread(store: Store, proof: str, values: list[bytes | None]) -> bool:
    """Whether records that a new model or mapping cannot read speak against it, and are not just bad records."""
    counts = read_counts(store)
    if counts[proof] or not counts["scored"]:
        return not counts[proof]
    deployments = Deployments(store)
    schemas = {deployments.card(model).schema for model in {past.active.model for past in deployments.history()}}
    used = [feed for changes in read_mappings(store)[0].values() for _, feed in changes]
    feeds = {msgspec.json.encode(feed): feed for feed in used}.values()
    return any(_readable(values[:_SAMPLE_RECORDS], schema, feed) for schema in schemas for feed in feeds)


def _needs_no_more(new: Schema, active: Schema) -> bool:
    return (
        set(new.numeric) <= set(active.numeric)
        and set(new.categorical) <= set(active.categorical)
        and new.amount_column in (None, active.amount_column)
        and new.entity_column in (None, active.entity_column)
    )


def _sample(kafka: Log, store: Store, topic: str, newest: bool) -> list[bytes | None]:
    """The records that scorers come to next; with ``newest``, the last ones where too few are unread."""
    firsts, ends = kafka.offsets(topic, "earliest"), kafka.offsets(topic, "latest")
    offsets, each = read_progress(store).offsets, max(1, _SAMPLE_RECORDS // len(ends))
    starts = {
        part: max(firsts[part], min(offsets.get(part, 0), end - each if newest else end)) for part, end in ends.items()
    }
    stops = {part: min(ends[part], start + each) for part, start in starts.items()}
    return [value for records in kafka.read(topic, starts, stops) for value in records.values]


def _readable(values: list[bytes | None], schema: Schema, feed: Feed) -> list[bytes | None]:
    return [values[row] for row in TransactionDecoder(schema, feed).decode(values).rows]


def _commonest(causes: dict[int, str]) -> str:
    return Counter(causes.values()).most_common(1)[0][0].rstrip(".?")
