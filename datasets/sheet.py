"""A file's cells, before their meaning is known."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..domain import TauwatchError
from .names import key

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 200

Kind = Literal["number", "category", "text"]
"""What a column is expected to hold. It only lets a sheet read it faster: the cells may still come as anything."""

_CARD_NUMBER = re.compile(r"\d(?:[ ,.\xa0-]?\d){11,}")


def shown(value: object) -> str:
    """A value for a message: short, and with no card number in it."""
    text = _CARD_NUMBER.sub(lambda number: "…" + number[0][-4:], str(value))
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


class Sheet(ABC):
    points_group_thousands = False
    """Whether the file comes from a place where 1.234 may be over a thousand."""

    def __init__(self, name: str, names: Sequence[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise TauwatchError(f"{name} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
        self.name = name
        self.names = list(names)
        self._spellings: dict[str, list[str]] = {}
        for column in names:
            self._spellings.setdefault(key(column), []).append(column)

    @abstractmethod
    def sample(self, column: str) -> list[str]:
        """The column's first values as text, without the empty ones."""

    @abstractmethod
    def read(self, kinds: Mapping[str, Kind]) -> dict[str, "Cells"]:
        """These columns, whole. The first must be one that every row fills."""

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def find(self, *names: str | None) -> str | None:
        """The first of these columns that the sheet has, in the sheet's own spelling."""
        for name in filter(None, names):
            spellings = self._spellings.get(key(name), [])
            matches = [column for column in spellings if column == name] or spellings
            if len(matches) > 1:
                raise TauwatchError(f"{self.name} has several columns named {shown(name)}: keep one")
            if matches:
                return matches[0]
        return None

    def lacks(self, what: str, advice: str = "") -> TauwatchError:
        advice = advice and f": {advice}"
        return TauwatchError(f"{self.name} has no {what}{advice}. Its columns are {listed(self.names)}")


@dataclass(frozen=True)
class Cells:
    """One column as the file holds it, which can say where a bad value stands."""

    sheet: Sheet
    name: str
    values: pa.ChunkedArray | pa.Array

    def error(self, row: int, problem: str) -> TauwatchError:
        value = self.values[row].as_py()
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e19:
            value = int(value)
        cell = "an empty cell" if value in (None, "") else shown(value)
        return TauwatchError(f"{self.sheet.name}, {self.sheet.place(row)}, column {shown(self.name)}: {cell} {problem}")

    def refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise self.error(int(bad.argmax()), problem)
