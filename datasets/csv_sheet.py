"""Separated text, read block by block.

pyarrow parses every block. One that is not plainly a row to a line is first tidied by the csv module, which also
knows the line on which a broken row stands.
"""

import csv
import io
from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from tqdm import tqdm

from ..domain import TauwatchError
from .arrays import pc, texts, whole
from .choices import ColumnChoices
from .dialect import find_dialect
from .numbers import MISSING, all_plain
from .sheet import SAMPLE_ROWS, Cells, Kind, Sheet, shown
from .write import unguarded

MAX_LINE = 1 << 20
MAX_TITLE_LINES = 30
_BLOCK = 1 << 22
_TYPES = {"number": pa.float64(), "category": pa.dictionary(pa.int32(), pa.string()), "text": pa.string()}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


class CsvSheet(Sheet):
    def __init__(
        self,
        name: str,
        open_text: Callable[[], AbstractContextManager[TextIO]],
        expected: Collection[str],
        choices: ColumnChoices,
    ) -> None:
        self.name, self._open_text, self._decimal = name, open_text, choices.decimal
        with open_text() as file:
            lines = self._lines(file, 1)
            head = list(islice(lines, MAX_TITLE_LINES + 1))
            dialect = find_dialect(head, expected)
            if dialect is None:
                raise TauwatchError(f"{name} is empty")
            super().__init__(name, unguarded(texts(dialect.names)).to_pylist())
            self._separator, _, self._header_lines = dialect
            body = chain(head[self._header_lines :], lines)
            self._sample = [cells for _, cells in islice(self._rows(body, self._header_lines + 1), SAMPLE_ROWS)]
        self.points_group_thousands = self._separator == ";"
        # pyarrow takes a quote that follows a space for part of the value.
        self._is_padded = any(f'{self._separator} "' in line for line in head) or f"{self._separator} " in head[0]
        self._block_starts = [0]
        self._block_lines: list[Sequence[int]] = []

    def sample(self, column: str) -> list[str]:
        place = self.names.index(column)
        return [value for cells in self._sample if (value := cells[place].strip())]

    def place(self, row: int) -> str:
        block = bisect_right(self._block_starts, row) - 1
        return f"line {self._block_lines[block][row - self._block_starts[block]]}"

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, Cells]:
        is_plain = self._decimal != "," and not self.points_group_thousands
        is_plain &= all(all_plain(self.sample(name)) for name, kind in kinds.items() if kind == "number")
        types = {
            str(self.names.index(name)): _TYPES["text" if kind == "number" and not is_plain else kind]
            for name, kind in kinds.items()
        }
        chunks: list[list[pa.Array]] = [[] for _ in kinds]
        self._block_starts, self._block_lines = [0], []
        progress = tqdm(desc=f"Reading {self.name}", unit=" rows", unit_scale=True, delay=2, leave=False, disable=None)
        with self._open_text() as file, progress:
            for table, lines in self._blocks(file, types):
                for column, values in zip(chunks, table.columns, strict=True):
                    column.extend(map(_trimmed, values.chunks))
                self._block_starts.append(self._block_starts[-1] + len(table))
                self._block_lines.append(lines)
                progress.update(len(table))
        return {name: Cells(self, name, _joined(column)) for name, column in zip(kinds, chunks, strict=True)}

    def _blocks(self, file: TextIO, types: dict[str, pa.DataType]) -> Iterator[tuple[pa.Table, Sequence[int]]]:
        """Tables, each with the line numbers of its rows."""
        line = 1 + len(list(islice(self._lines(file, 1), self._header_lines)))
        while block := file.read(_BLOCK):
            rest = file.readline(MAX_LINE + 1)
            block += rest
            table = None if self._is_padded or len(rest) > MAX_LINE else self._row_to_a_line(block, types)
            if table is not None:
                yield table, range(line, line + len(table))
                line += len(table)
                continue
            tidy, lines, line = self._tidied(block, file, line)
            if lines:
                yield self._parse(tidy, types, block_size=len(tidy) + 1), array("q", lines)

    def _row_to_a_line(self, block: str, types: dict[str, pa.DataType]) -> pa.Table | None:
        try:
            data = block.encode()
            table = self._parse(data, types, block_size=MAX_LINE)
        except (pa.ArrowInvalid, UnicodeEncodeError):
            return None
        lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) + (not block.endswith("\n"))
        ends_inside_quotes = block.count('"', block.rfind("\n", 0, -1) + 1) % 2
        first = table.column(0)
        has_blanks = first.null_count or (
            first.type == pa.string() and pc.min(pc.binary_length(pc.ascii_trim_whitespace(first))).as_py() == 0
        )
        return None if len(table) != lines or ends_inside_quotes or has_blanks else table

    def _parse(self, data: bytes, types: dict[str, pa.DataType], block_size: int) -> pa.Table:
        def parse(types: dict[str, pa.DataType]) -> pa.Table:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(self.names)))), block_size=block_size),
                pyarrow.csv.ParseOptions(delimiter=self._separator),
                pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=MISSING),
            )

        try:
            return parse(types)
        except pa.ArrowInvalid:
            return parse({name: pa.string() if kind == pa.float64() else kind for name, kind in types.items()})

    def _tidied(self, block: str, file: TextIO, first_line: int) -> tuple[bytes, list[int], int]:
        """The block's rows as strict CSV, their lines, and the next line. A last row is read on to its end."""
        own_lines = list(self._lines(io.StringIO(block, newline=""), first_line))
        next_line = first_line + len(own_lines)
        in_row = False

        def source() -> Iterator[str]:
            nonlocal in_row, next_line
            for text in own_lines:
                in_row = True
                yield text
            further = self._lines(file, next_line)
            while in_row and (text := next(further, None)) is not None:
                next_line += 1
                yield text

        tidy, lines = io.StringIO(), []
        writer = csv.writer(tidy, delimiter=self._separator)
        for line, cells in self._rows(source(), first_line, keep_blank=True):
            in_row = False
            if cells:
                writer.writerow(cells)
                lines.append(line)
        return tidy.getvalue().encode(), lines, next_line

    def _rows(self, lines: Iterable[str], first_line: int, keep_blank: bool = False) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        width = len(self.names)
        named = max(place for place, name in enumerate(self.names) if name) + 1
        line = first_line
        try:
            for cells in reader:
                if not "".join(cells).strip():
                    if keep_blank:
                        yield line, []
                elif len(cells) < named or "".join(cells[width:]).strip():
                    cause = "Was the file cut off?" if len(cells) < named else "Does a value hold the separator?"
                    raise TauwatchError(
                        f"{self.name}, line {line}: the row that starts {shown(cells[0])} has {len(cells)} values, "
                        f"but the header on line {self._header_lines} has {named}. {cause}"
                    )
                else:
                    yield line, cells[:width] + [""] * (width - len(cells))
                line = first_line + reader.line_num
        except csv.Error as error:
            raise TauwatchError(
                f"{self.name}, line {line}: a quote is not closed where it should be ({error})"
            ) from None

    def _lines(self, file: TextIO, first_line: int) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), first_line):
            if len(line) > MAX_LINE:
                raise TauwatchError(f"{self.name}, line {number} is over the limit of {MAX_LINE:,} characters")
            try:
                line.encode()
            except UnicodeEncodeError:
                raise TauwatchError(
                    f"{self.name}, line {number} is not text in this encoding: pass --encoding (Windows often saves "
                    "cp1252), or save the table as UTF-8 CSV"
                ) from None
            yield line


def _trimmed(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, _trimmed(cells.dictionary))
    return unguarded(pc.utf8_trim_whitespace(cells)) if cells.type == pa.string() else cells


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if len({chunk.type for chunk in chunks}) != 1:
        return pa.chunked_array([whole(chunk).cast(pa.string()) for chunk in chunks], pa.string())
    return pa.chunked_array(chunks)
