"""A topic's records as the events of a history."""

import numpy as np

from ....domain import Schema
from ....domain.transactions import hash_ids
from ....history.events import NOBODY, Events, hash_keys, make_events
from ....stream.serde.transactions import Decoded


def history_fields(schema: Schema | None) -> list[str]:
    return list(filter(None, schema.history_columns.values())) if schema else []


def record_events(decoded: Decoded, read_as: Schema, schema: Schema, secret: int) -> Events:
    """The records were decoded for the schema ``read_as``, with the `history_fields` of ``schema``."""
    transactions = decoded.transactions
    if (read_as.amount_column, read_as.habit_column) != (schema.amount_column, schema.habit_column):
        read_as, transactions = schema, decoded.transactions_for(schema)
    cards, merchants = (
        hash_keys(decoded.keys(name), secret) if name else None
        for name in (schema.entity_column, schema.merchant_column)
    )
    return make_events(read_as, transactions, hash_ids(decoded.ids), cards, merchants)


def keyless(events: Events, schema: Schema) -> dict[str, int]:
    """For the card and the merchant, if the model needs them: how many events come after the last that has one."""
    roles = [role for role in ("card", "merchant") if schema.history and schema.history_columns[role]]
    return {role: int(np.append(events[role][::-1] != NOBODY, True).argmax()) for role in roles}
