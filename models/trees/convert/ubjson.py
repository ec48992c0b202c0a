"""Universal Binary JSON, as XGBoost writes it. Reading it here keeps damaged files away from native code."""

from typing import Any

import numpy as np

NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(data: bytes) -> Any:
    """Raises ValueError for anything that is not one whole document."""
    reader = _Reader(data)
    document = reader.value()
    if reader.position != len(data):
        raise ValueError("more follows the end of the model")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in NUMBERS:
            return self._numbers(marker, 1)[0]
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        if marker == b"{":
            return dict(iter(lambda: None if self._skip(b"}") else (self._text(), self.value()), None))
        raise ValueError(f"byte {self.position:,} begins no value")

    def _array(self) -> list[Any]:
        kind = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._length()
            return self._numbers(kind, count) if kind else [self.value() for _ in range(count)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        dtype = np.dtype(NUMBERS[marker])
        return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        if type(length := self.value()) is not int or length < 0:
            raise ValueError(f"byte {self.position:,} ends no length")
        return length

    def _skip(self, marker: bytes) -> bool:
        found = self._data.startswith(marker, self.position)
        self.position += found
        return found

    def _take(self, count: int) -> bytes:
        if self.position + count > len(self._data):
            raise ValueError("it is cut short")
        self.position += count
        return self._data[self.position - count : self.position]
