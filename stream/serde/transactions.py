"""Reading transactions from a topic's records, in any wire format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...domain import BadRecord, Schema, Transactions
from ...domain.calendar import zone
from ...domain.columns import LARGEST_NUMBER, Columns, as_text, to_transactions, unscorable
from ...domain.times import LATEST_TIME
from . import formats
from .base import RecordColumns, WantedFields
from .mapping import TIME_UNITS, TopicMapping

MAX_ID_LENGTH = 256
ID = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
_NUMBER = float | bool | None
_TEXT = str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Decoded:
    """The records that could be read, and why the others could not."""

    rows: NDArray[np.intp]
    """The index of each transaction among the records."""
    ids: list[str]
    transactions: Transactions
    entities: list[str] | None
    columns: RecordColumns
    """The transactions' fields as they were sent."""
    causes: dict[int, str]

    def transactions_for(self, schema: Schema) -> Transactions:
        """The same records for a shadow model. A value that it cannot take counts as missing."""
        read = to_transactions(_LenientColumns(self.columns), schema, self.transactions.times)
        return replace(read, history=self.transactions.history)

    def keys(self, name: str) -> list[str]:
        """Cards or merchants as text, in which "" is a missing one."""
        return _keys(self.columns.values(name))


class TransactionDecoder:
    def __init__(
        self, schema: Schema, mapping: TopicMapping, shadow: Schema | None = None, extras: Sequence[str] = ()
    ) -> None:
        """A record that lacks what only the ``shadow`` model or ``extras`` want is still scored."""
        self._schema, self._mapping, self._timezone = schema, mapping, zone(schema.timezone)
        self._time_only = formats.deserializer(mapping, WantedFields({"event_time": float | str}, {}))
        required: dict[str, Any] = {"transaction_id": ID, "event_time": float | str}
        required |= dict.fromkeys(schema.numeric, _NUMBER) | dict.fromkeys(schema.categorical, _TEXT)
        optional: dict[str, Any] = dict.fromkeys(extras, Any)
        if shadow:
            optional |= dict.fromkeys(filter(None, (*shadow.inputs, shadow.amount_column)), Any)
        for name, kind in (
            (schema.amount_column, _NUMBER),
            (schema.entity_column, _TEXT),
            (schema.merchant_column, _TEXT),
        ):
            optional |= {name: kind} if name else {}
        self._deserializer = formats.deserializer(mapping, WantedFields(required, optional))

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        columns, rows, causes = self._deserializer.deserialize(values)
        times, faults = self._times(columns.values("event_time"))
        transactions = to_transactions(columns, self._schema, times)
        if faults := faults | unscorable(transactions, self._schema):
            causes |= {int(rows[index]): cause for index, cause in faults.items()}
            sound = np.delete(np.arange(len(rows)), list(faults))
            columns, rows, transactions = columns.take(sound.tolist()), rows[sound], transactions.take(sound)
        entity = self._schema.entity_column
        entities = _keys(columns.values(entity)) if entity else None
        return Decoded(rows, list(map(str, columns.values("transaction_id"))), transactions, entities, columns, causes)

    def times(self, values: Sequence[bytes | None]) -> NDArray[np.float64]:
        """Each record's event time and no more. NaN where it has none."""
        columns, rows, _ = self._time_only.deserialize(values)
        times, (found, faults) = np.full(len(values), np.nan), self._times(columns.values("event_time"))
        found[list(faults)] = np.nan
        times[rows] = found
        return times

    def _times(self, values: list[float | str]) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Epoch seconds, and a cause for each time that cannot be."""
        mapping, has_calendar = self._mapping, self._schema.has_calendar
        try:
            times = np.array(values, np.float64) / TIME_UNITS[mapping.time_unit]
        except ValueError:  # some are dates
            times = np.full(len(values), np.nan)
        faults = {}
        for index in np.flatnonzero(~((times >= mapping.earliest(has_calendar)) & (times <= LATEST_TIME))).tolist():
            try:
                times[index] = mapping.seconds(values[index], has_calendar, self._timezone)
            except BadRecord as error:
                faults[index] = f"event_time: {error}"
        return times, faults


@dataclass(frozen=True)
class _LenientColumns:
    columns: Columns

    def __len__(self) -> int:
        return len(self.columns)

    def values(self, name: str) -> list[Any]:
        return [value if isinstance(value, _TEXT) else None for value in self.columns.values(name)]

    def numbers(self, names: Sequence[str], kind: type[np.floating]) -> NDArray[np.floating]:
        numbers = np.empty((len(self), len(names)), kind)
        for index, name in enumerate(names):
            numbers[:, index] = [
                value if isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER else np.nan
                for value in self.columns.values(name)
            ]
        return numbers


def _keys(values: list[Any]) -> list[str]:
    if {str} >= set(map(type, values)):
        return values
    return [value if type(value) is str else (isinstance(value, _TEXT) and as_text(value)) or "" for value in values]


def mappable_fields(schema: Schema) -> set[str]:
    return set(filter(None, ("transaction_id", "event_time", *schema.inputs, *schema.history_columns.values())))
