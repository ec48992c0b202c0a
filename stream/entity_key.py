"""The key under which a pipeline's ledger hashes cards."""

import os

from .store import Store


def entity_key(store: Store) -> int:
    """Drawn at random when it is first asked for."""
    while (key := store.call("hget", store.keys.feeds, "entity_key")) is None:
        store.call("hsetnx", store.keys.feeds, "entity_key", os.urandom(8))
    return int.from_bytes(key)
