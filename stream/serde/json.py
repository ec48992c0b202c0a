"""JSON as a wire format. One pass decodes just the fields that are wanted, however they are nested."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...domain import BadRecord, TauwatchError
from ...domain.columns import as_numbers
from .base import MAX_RECORD_BYTES, Deserialized, WantedFields
from .mapping import TopicMapping

_DECODING_ERRORS = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, BadRecord)
# msgspec's messages that are known to quote nothing of a record. Others, such as for an enum, quote the value.
_QUOTES_NOTHING = re.compile(
    r"Expected `|Object missing required field|JSON is malformed|Input data was truncated|Invalid UTF-8"
    r"|(Number|Integer value) out of range"
)
# msgspec takes no field name that JSON must escape, such as a spreadsheet's header with a line break.
_LOOKALIKES = {ord('"'): "＂", ord("\\"): "＼", **{code: chr(0x2400 + code) for code in range(32)}}


class JsonDeserializer:
    def __init__(self, mapping: TopicMapping, wanted: WantedFields) -> None:
        self._layout = _RecordLayout(mapping, *wanted)

    def deserialize(self, values: Sequence[Any]) -> Deserialized:
        try:
            if max(map(len, values), default=0) <= MAX_RECORD_BYTES:
                records = list(map(self._layout.decode_unchecked, values))
                return Deserialized(_JsonColumns(self._layout, records), np.arange(len(values)), {})
        except (*_DECODING_ERRORS, TypeError):
            pass  # find out which, one by one
        sound, causes = dict[int, Any](), dict[int, str]()
        for row, value in enumerate(values):
            try:
                sound[row] = self._layout.decode(value)
            except _DECODING_ERRORS as error:
                causes[row] = _cause_of(error)
        return Deserialized(_JsonColumns(self._layout, list(sound.values())), np.fromiter(sound, np.intp), causes)


@dataclass(frozen=True, slots=True)
class _JsonColumns:
    layout: _RecordLayout
    records: list[Any]

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: Sequence[int]) -> _JsonColumns:
        return _JsonColumns(self.layout, [self.records[row] for row in rows])

    def values(self, name: str) -> list[Any]:
        return list(map(self.layout.getter(name), self.records))

    def numbers(self, names: Sequence[str], kind: type[np.floating]) -> NDArray[np.floating]:
        if not names:
            return np.empty((len(self), 0), kind)
        getter = self.layout.getter(*names)
        try:
            row = struct.Struct(f"{len(names)}{np.dtype(kind).char}")
            numbers = np.frombuffer(bytearray().join(starmap(row.pack, map(getter, self.records))), kind)
        except struct.error, TypeError, OverflowError:
            # Slower, but it takes null, and a single column.
            numbers = as_numbers(list(map(getter, self.records)), kind)
        return numbers.reshape(len(self), len(names))


class _RecordLayout:
    """A msgspec Struct in the shape of a topic's records, and where each wanted field is in it."""

    def __init__(self, mapping: TopicMapping, required: Mapping[str, Any], optional: Mapping[str, Any]) -> None:
        self._attributes: dict[str, str] = {}
        wanted = {**optional, **required}
        # Only a mapped name is a path: a table's own column may have a dot in its name.
        paths = {name: tuple(mapping.paths[name].split(".")) if name in mapping.paths else (name,) for name in wanted}
        plain = {name: tuple(key.translate(_LOOKALIKES) for key in path) for name, path in paths.items()}
        record = self._struct(plain, wanted, required, "")
        self.decode_unchecked: Callable[[Any], Any] = (
            msgspec.json.Decoder(record).decode
            if plain == paths
            else lambda value: msgspec.convert(_with_plain_keys(msgspec.json.decode(value)), record)
        )

    def decode(self, value: bytes | None) -> Any:
        """Raises one of `_DECODING_ERRORS`, which `_cause_of` puts into words."""
        if not value:
            raise BadRecord("the record is a tombstone" if value is None else "the record is empty")
        if len(value) > MAX_RECORD_BYTES:
            raise BadRecord(f"the record has {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
        return self.decode_unchecked(value)

    def getter(self, *names: str) -> Callable[[Any], Any]:
        return attrgetter(*(self._attributes[name] for name in names))

    def _struct(
        self, paths: Mapping[str, tuple[str, ...]], types: Mapping[str, Any], required: Mapping[str, Any], prefix: str
    ) -> Any:
        by_key: dict[str, list[str]] = {}
        for name, path in paths.items():
            by_key.setdefault(path[0], []).append(name)
        fields: list[Any] = []
        empty_objects: dict[str, Any] = {}
        for index, (key, names) in enumerate(by_key.items()):
            attribute, needed = f"field{index}", any(name in required for name in names)
            below = {name: paths[name][1:] for name in names}
            if all(below.values()):
                kind = self._struct(below, types, required, f"{prefix}{attribute}.")
                if not needed:
                    empty_objects[attribute], kind = kind(), kind | None
            elif any(below.values()):
                raise TauwatchError(f"{key!r} is mapped both as a value and as an object")
            else:
                kind = types[min(names, key=lambda name: name not in required)]
                self._attributes |= dict.fromkeys(names, prefix + attribute)
            fields.append((attribute, kind, msgspec.field(name=key, default=msgspec.NODEFAULT if needed else None)))

        def fill_absent_objects(record: Any) -> None:
            for attribute, empty in empty_objects.items():
                setattr(record, attribute, getattr(record, attribute) or empty)

        namespace = {"__post_init__": fill_absent_objects} if empty_objects else {}
        return msgspec.defstruct("Record", fields, namespace=namespace, kw_only=True, gc=False)


def _with_plain_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key.translate(_LOOKALIKES): _with_plain_keys(inner) for key, inner in value.items()}


def _cause_of(error: BaseException) -> str:
    """Causes go to Redis and to logs, so none holds a value of the record."""
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return "the record is not UTF-8"
    if isinstance(error, BadRecord) or _QUOTES_NOTHING.match(str(error)):
        return str(error)
    return "a field has a value that it cannot take"
