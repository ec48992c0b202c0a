"""Parsing columns of text: ids, categories and labels."""

import logging
import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...domain.categories import category_text
from ...domain.transactions import hash_ids
from .arrow import first_filled, from_numpy, matching, null_where, pc, texts, to_numpy, whole
from .numbers import MISSING
from .raw_table import RawColumn, listed

log = logging.getLogger(__name__)

MAX_ID_BYTES = 256

_MOST_LABELS = 5
FRAUD_LABELS = {"1", "true", "t", "yes", "y", "fraud", "fraudulent", "chargeback"}
LEGITIMATE_LABELS = {
    "0", "false", "f", "no", "n", "legitimate", "legit", "genuine", "normal", "valid", "ok", "notfraud", "nonfraud",
    "nofraud", "reversal", "reversed",
}  # fmt: skip
_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]*)?(e[-+]?[0-9]+)?")
_FORMATTED = r"^(\d+\.0|\d{1,3}([,\pZ]\d{3})*)$"
_FORMATTING = r"\.0$|[,\pZ]"
_ROUNDED = r"^\d([.,]\d+)?[eE]\+\d+$"


def read_text(column: RawColumn) -> pa.ChunkedArray:
    """Ids and card numbers as they are written, null where empty. A column of whole numbers loses formatting."""
    values = column.values
    if pa.types.is_floating(values.type):
        values = null_where(pc.is_nan(values), values)
        numbers = np.nan_to_num(to_numpy(values))
        if (numbers == np.floor(numbers)).all() and (np.abs(numbers) < 2 ** (np.finfo(numbers.dtype).nmant + 1)).all():
            values = values.cast(pa.int64())
    values = values.cast(pa.string())
    values = null_where(pc.invert(pc.binary_length(values).cast(pa.bool_())), values)
    head = first_filled(values)
    if matching(head, _FORMATTING).any() and all(matching(part, _FORMATTED, True).all() for part in (head, values)):
        return pc.replace_substring_regex(values, _FORMATTING, "")
    return values


def read_entities(column: RawColumn) -> pa.ChunkedArray:
    values = read_text(column)
    if matching(values[:1000], _ROUNDED).any():
        log.warning("%r went through a spreadsheet and lost digits, so some cards may be taken for one", column.name)
    return values


def read_ids(column: RawColumn) -> pa.Array:
    ids = whole(read_text(column))
    column.refuse(to_numpy(ids.is_null()), "is not an id")
    column.refuse(
        to_numpy(pc.binary_length(ids)) > MAX_ID_BYTES, f"is over the limit of {MAX_ID_BYTES} bytes for an id"
    )
    column.refuse(matching(ids, _ROUNDED), "has lost digits to a spreadsheet or a float: save the ids as text")
    return ids


def read_unique_ids(column: RawColumn) -> pa.Array:
    ids = read_ids(column)
    # Sorted hashes take a tenth of the memory that a hash table of the ids would.
    hashes = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), 1 << 16):
        hashes[start : start + (1 << 16)] = hash_ids(ids[start : start + (1 << 16)].to_pylist())
    ordered = np.sort(hashes)
    first_rows: dict[str, int] = {}
    for row in map(int, np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))):
        first = first_rows.setdefault(ids[row].as_py(), row)
        if first != row:
            advice = f"If the column does not name transactions, pass --ignore {column.name}"
            raise column.error(row, f"is also the id on {column.table.location(first)}. {advice}")
    return ids


def read_category(column: RawColumn) -> pa.DictionaryArray:
    """With one spelling for each value, in order of appearance."""
    values = column.values
    if pa.types.is_floating(values.type):
        values = read_text(column)
    if not pa.types.is_dictionary(values.type):
        values = values.cast(pa.string()).dictionary_encode()
    encoded = whole(values)
    spellings = [category_text(value) or "" for value in encoded.dictionary.to_pylist()]
    codes = {value: code for code, value in enumerate(filter(None, dict.fromkeys(spellings)))}
    recoded = from_numpy(np.array([codes.get(value, -1) for value in spellings], np.int32))
    recoded = null_where(from_numpy(to_numpy(recoded) < 0), recoded)
    return pa.DictionaryArray.from_arrays(recoded.take(encoded.indices), texts(list(codes)))


def read_frauds(column: RawColumn, fraud_values: tuple[str, ...]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows are frauds, and which have no label. Where only frauds are marked, an empty cell is legitimate."""
    labels = read_category(column)
    spellings = labels.dictionary.to_pylist()
    codes = to_numpy(labels.indices, missing=len(spellings))
    keys = [*map(label_key, spellings), ""]

    def among(vocabulary: set[str]) -> NDArray[np.bool_]:
        return np.array([key in vocabulary for key in keys])[codes]

    frauds = among(set(map(label_key, fraud_values)) or FRAUD_LABELS)
    if fraud_values:
        if not frauds.any():
            # Many different values suggest the wrong column, which may hold people's names.
            found = listed(spellings) if len(spellings) <= _MOST_LABELS else f"{len(spellings):,} different values"
            log.warning("No label in %r is one of --fraud-values; it has %s", column.name, found)
        return frauds, np.zeros_like(frauds)
    legitimate, blank = among(LEGITIMATE_LABELS), among(set(map(label_key, MISSING)))
    advice = "Use 1 and 0, true and false, or yes and no, or name the labels that mean fraud with --fraud-values"
    column.refuse(~(frauds | legitimate | blank), f"is not a label. {advice}")
    return frauds, blank if legitimate.any() or not frauds.any() else np.zeros_like(blank)


def label_key(value: str) -> str:
    value = value.strip("'\" ").casefold()
    if _NUMBER.fullmatch(value):
        return f"{float(value.replace(',', '.')):g}"
    return re.sub(r"[\s_-]", "", value)
