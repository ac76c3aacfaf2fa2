"""A header over rows of cells, before anything is known of what they mean."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io import numbers
from bayesgenes.io.options import Dialect

# Terminal colour codes, zero-width spaces and byte-order marks.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\u200b\ufeff]")
_ROWS_PROBED = 5


def clean(cell: str) -> str:
    """Remove the differences between texts that cannot be seen."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    return re.sub(r"[\s\x00-\x1f]", " ", cell).strip()


def as_text(value: Any, decimal: str | None = None) -> str:
    """Write a typed cell as a spreadsheet would show it: 7 and not 7.0, and no time at midnight."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, float | np.floating):
        return "" if value != value else str(value).removesuffix(".0").replace(".", decimal or ".")
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def find_name(names: Sequence[str], wanted: str) -> int | None:
    """Return the position of a name: spelt exactly, or else in the one other letter case."""
    wanted = clean(str(wanted))
    if wanted in names:
        return names.index(wanted)
    folded = wanted.casefold()
    alike = [position for position, name in enumerate(names) if name.casefold() == folded]
    return alike[0] if len(alike) == 1 else None


@dataclass(eq=False)
class Table:
    """Cells of text. Each row is one string with tabs between its cells, which saves memory."""

    name: str
    header: list[str]
    rows: Sequence[Any]
    lines: Sequence[int]
    dialect: Dialect = field(default_factory=Dialect)
    unit: str = "line"

    def __post_init__(self) -> None:
        self._columns: dict[int, list[str]] = {}

    def place(self, row: int) -> str:
        """Say where a row is, as its user's editor would number it."""
        return f"{self.unit} {self.lines[row]:,}"

    def title(self, column: int) -> str:
        """Return a column's name, or its number if it has none."""
        return self.header[column] or f"column {column + 1}"

    def find(self, column: str | int, argument: str) -> int:
        """Return the position of a column given by name, or by number counting from 1."""
        position = find_name(self.header, str(column))
        is_number = isinstance(column, int) or (position is None and str(column).isdecimal())
        if is_number:
            position = int(column) - 1 if 1 <= int(column) <= len(self.header) else None
        if position is None:
            raise ValueError(
                f"{argument}={column!r} is not a column of {self.name}, which has "
                f"{name_some(self.header, 20)}. Give a name, or a number counting from 1."
            )
        return position

    def text(self, column: int) -> list[str]:
        """Return the cells of one column."""
        if column not in self._columns:
            self._columns[column] = self._read_text(column)
        return self._columns[column]

    def frame(self, columns: Sequence[int], rows: Sequence[int] | None = None) -> pd.DataFrame:
        """Return some columns as text."""
        names = tell_apart([self.title(column) for column in columns])
        cells = {name: self.text(column) for name, column in zip(names, columns, strict=True)}
        frame = pd.DataFrame(cells, index=pd.RangeIndex(len(self.rows)), dtype=object)
        return frame if rows is None else frame.iloc[list(rows)]

    def row(self, row: int) -> list[str]:
        """Return the cells of one row."""
        return [clean(cell) for cell in self.rows[row].split("\t")]

    def values(self, rows: Sequence[int], columns: Sequence[int]) -> Floats:
        """Return a block of cells as numbers."""

        def place(position: int) -> str:
            row, column = divmod(position, len(columns))
            return f"{self.name}, {self.place(rows[row])}, column {self.title(columns[column])!r}"

        cells = "\n".join(self._cells(rows, columns))
        return numbers.parse(cells, self.dialect, place).reshape(len(rows), len(columns))

    @cached_property
    def has_row_numbers(self) -> bool:
        """Whether the first column is the unnamed count of rows that pandas and R write."""
        counts = (list(map(str, range(start, start + len(self.rows)))) for start in (0, 1))
        return not self.header[0] and self.text(0) in counts

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns with more words than numbers. Fewer words than that are typing errors."""
        probed = np.unique(np.linspace(0, len(self.rows) - 1, _ROWS_PROBED).astype(int))
        suspects = set()
        for row in probed:
            cells = self.row(row)
            suspects |= {column for column, cell in enumerate(cells) if not numbers.is_number(cell)}
        if not suspects:
            return []
        columns = sorted(suspects)
        # The balance of words over numbers is judged on up to 200 rows spread over the table.
        balance = dict.fromkeys(columns, 0)
        missing = numbers.NO_VALUE.union(self.dialect.missing)
        for row in np.unique(np.linspace(0, len(self.rows) - 1, 200).astype(int)):
            cells = self.row(row)
            for column in columns:
                if cells[column] not in missing:
                    balance[column] += -1 if numbers.is_number(cells[column]) else 1
        return [column for column in columns if balance[column] > 0]

    def _read_text(self, column: int) -> list[str]:
        return [clean(row.split("\t", column + 1)[column]) for row in self.rows]

    def _cells(self, rows: Sequence[int], columns: Sequence[int]) -> list[str]:
        """Return, for each row, its chosen cells with a line break between them."""
        first = columns[0]
        if list(columns) == list(range(first, len(self.header))):
            return [self.rows[row].split("\t", first)[first].replace("\t", "\n") for row in rows]
        if len(columns) == 1:
            return [self.text(first)[row] for row in rows]
        pick = itemgetter(*columns)
        return ["\n".join(pick(self.rows[row].split("\t"))) for row in rows]


class TypedTable(Table):
    """A DataFrame seen as a table. Columns that are numbers already are never made text."""

    def __init__(self, name: str, data: pd.DataFrame, dialect: Dialect) -> None:
        if data.empty:
            raise ValueError(f"{name} has no data: its shape is {data.shape}.")
        self.has_index = not (isinstance(data.index, pd.RangeIndex) and data.index.name is None)
        header = [as_text(column) for column in data.columns]
        if self.has_index:
            header = [as_text(level) for level in data.index.names] + header
            data = data.set_axis(range(data.shape[1]), axis=1).rename_axis(
                [f"level {level}" for level in range(data.index.nlevels)]
            )
            data = data.reset_index()
        self.data = data
        self.is_numeric = np.array([dtype.kind in "fiu" for dtype in data.dtypes])
        super().__init__(name, header, range(len(data)), range(1, len(data) + 1), dialect, "row")

    def row(self, row: int) -> list[str]:
        return [as_text(value, self.dialect.decimal) for value in self.data.iloc[row]]

    def values(self, rows: Sequence[int], columns: Sequence[int]) -> Floats:
        if not self.is_numeric[list(columns)].all() or self.dialect.missing:
            return super().values(rows, columns)
        return self.data.iloc[list(rows), list(columns)].to_numpy(np.float64, na_value=np.nan)

    @cached_property
    def text_columns(self) -> list[int]:
        def is_text(cells: list[str]) -> bool:
            filled = [cell for cell in cells if cell not in numbers.NO_VALUE]
            return 2 * sum(map(numbers.is_number, filled)) < len(filled)

        return [c for c in np.flatnonzero(~self.is_numeric).tolist() if is_text(self.text(c))]

    def _read_text(self, column: int) -> list[str]:
        return [as_text(cell, self.dialect.decimal) for cell in self.data.iloc[:, column].tolist()]

    def _cells(self, rows: Sequence[int], columns: Sequence[int]) -> list[str]:
        texts = [self.text(column) for column in columns]
        return ["\n".join(text[row] for text in texts) for row in rows]
