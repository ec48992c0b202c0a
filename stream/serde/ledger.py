"""Ledger blocks as bytes: a header, the models' ids, and then one array after another, little-endian.

Two feature bins share a byte, and two transactions' actions do. Format 1 kept an alert in its score's sign bit.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from ...domain import LedgerBlock, TauwatchError
from ...domain.ledger import drift_sample
from ...domain.migration import amounts_from_format_1
from ...domain.policy import Action

_VERSION = 2
_SHADOW_ALERT = np.uint8(4)
# version, has entities, length of the model's id, of the shadow's id, features, revision, rows
_HEADER = struct.Struct("<B?BBHII")


def pack_block(block: LedgerBlock) -> bytes:
    model, shadow = block.model.encode(), (block.shadow_model or "").encode()
    features = block.feature_bins.shape[1]
    header = _HEADER.pack(
        _VERSION, block.entities is not None, len(model), len(shadow), features, block.revision, len(block)
    )
    columns = [block.ids, block.times, block.scores, block.amounts]
    if block.entities is not None:
        columns.append(block.entities)
    actions = block.actions
    if block.shadow_scores is not None and block.shadow_alerts is not None:
        columns.append(block.shadow_scores)
        actions = actions | block.shadow_alerts * _SHADOW_ALERT
    columns += _in_pairs(block.feature_bins.ravel()), _in_pairs(actions)
    return b"".join([header, model, shadow, *(column.tobytes() for column in columns)])


def unpack_block(data: bytes) -> LedgerBlock:
    try:
        return _unpack(data)
    except (struct.error, ValueError) as error:
        raise TauwatchError(f"a ledger block in Redis cannot be read: {error}") from None


def _in_pairs(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    pairs = values[::2].copy()
    pairs[: len(values) // 2] |= values[1::2] << 4
    return pairs


def _unpack(data: bytes) -> LedgerBlock:
    version, has_entities, model_length, shadow_length, features, revision, rows = _HEADER.unpack_from(data)
    if version not in (1, _VERSION):
        raise ValueError(f"it has format {version}, and this tauwatch reads 1 to {_VERSION}")
    read = _HEADER.size

    def take(dtype: str, count: int) -> NDArray:
        nonlocal read
        values = np.frombuffer(data, dtype, count, read)
        read += values.nbytes
        return values.copy()  # aligned and writable

    def take_pairs(count: int) -> NDArray[np.uint8]:
        pairs = take("u1", (count + 1) // 2)
        return np.stack([pairs & 15, pairs >> 4], axis=1, dtype=np.uint8).ravel()[:count]

    model, shadow = (take("u1", length).tobytes().decode() for length in (model_length, shadow_length))
    ids, times, scores, amounts = (take(dtype, rows) for dtype in ("<u8", "<u4", "<f4", "<f4"))
    entities = take("<u4", rows) if has_entities else None
    shadow_scores = take("<f4", rows if shadow else 0)
    sampled = int(np.count_nonzero(drift_sample(ids, features)))
    bins = take_pairs(sampled * features)
    if version == 1:
        actions = np.signbit(scores).view(np.uint8)
        if shadow:
            actions[np.signbit(shadow_scores)] |= _SHADOW_ALERT
        scores, shadow_scores = np.abs(scores), np.abs(shadow_scores)
    else:
        actions = take_pairs(rows)
    if read != len(data):
        raise ValueError("it is longer than its header says")
    if np.isinf(amounts).any() or not np.isfinite(scores).all() or (actions & ~_SHADOW_ALERT > Action.DECLINE).any():
        raise ValueError("it holds a score, an action or an amount that cannot be")
    return LedgerBlock(
        model=model,
        revision=revision,
        ids=ids,
        times=times,
        scores=scores,
        actions=actions & ~_SHADOW_ALERT,
        amounts=amounts_from_format_1(amounts) if version == 1 else amounts,
        entities=entities,
        feature_bins=bins.reshape(sampled, features),
        shadow_model=shadow or None,
        shadow_scores=shadow_scores if shadow else None,
        shadow_alerts=actions >= _SHADOW_ALERT if shadow else None,
    )
