"""A header over rows of cells, before anything is known of what they mean."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io import numbers
from bayesgenes.io.options import Dialect
from bayesgenes.io.vocabulary import key

_CELLS_PER_PART = 2**17


def clean(cell: str) -> str:
    """Remove what cannot be seen: colour codes, zero-width spaces, byte-order marks, padding."""
    if cell.isascii() and cell.isprintable():
        return cell.strip()
    cell = unicodedata.normalize("NFC", re.sub(r"\x1b\[[0-9;]*m|[\u200b\ufeff]", "", cell))
    return re.sub(r"[\s\x00-\x1f]", " ", cell).strip()


def clean_all(cells: list[str]) -> list[str]:
    return cells if re.fullmatch("[!-~]*", "".join(cells)) else list(map(clean, cells))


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
    text, folded = "\n".join(names).casefold(), wanted.casefold()
    alike = text.split("\n") if folded in text else []
    return alike.index(folded) if alike.count(folded) == 1 else None


class Table:
    """Cells of text, from ``rows`` that have tabs between their cells."""

    def __init__(
        self,
        name: str,
        header: list[str],
        rows: list[str],
        lines: Sequence[int],
        dialect: Dialect,
        unit: str = "line",
    ) -> None:
        self.name, self.header, self.lines = name, header, lines
        self.dialect, self.unit, self.rows = dialect, unit, np.arange(len(lines))
        self._cells = pc.split_pattern(pa.array(rows, pa.large_string()), "\t").values
        self._texts: dict[int, list[str]] = {}
        self.is_numeric = np.zeros(len(header), bool)  # which columns are held as numbers

    @cached_property
    def keys(self) -> list[str]:
        """The header, as the vocabulary spells it."""
        return list(map(key, self.header))

    def called(self, keys: Sequence[str]) -> list[int]:
        """Return the columns that have one of these names, in the order of the names."""
        ranks = {name: rank for rank, name in enumerate(keys)}
        found = [column for column, name in enumerate(self.keys) if name in ranks]
        return sorted(found, key=lambda column: ranks[self.keys[column]])

    def above_totals(self, last: str) -> tuple[np.ndarray, list[str]]:
        """Return the rows, less the last if its id is a word for totals, and a note if it is."""
        if len(self.rows) > 1 and key(last) in ("total", "totals", "sum", "grandtotal"):
            return self.rows[:-1], [f"Left out the last row of {self.name}, {last!r}."]
        return self.rows, []

    def place(self, row: int) -> str:
        """Say where a row is, as its user's editor would number it."""
        return f"{self.unit} {self.lines[row]:,}"

    def title(self, column: int) -> str:
        """Return a column's name, or its number if it has none."""
        return self.header[column] or f"column {column + 1}"

    def find(self, column: str | int, argument: str) -> int:
        """Return the position of a column given by name, or by number counting from 1."""
        position = None if isinstance(column, int) else find_name(self.header, column)
        if position is None and str(column).isdecimal() and 1 <= int(column) <= len(self.header):
            position = int(column) - 1
        if position is None:
            raise ValueError(
                f"{argument}={column!r} is not a column of {self.name}, which has "
                f"{name_some(self.header, 20)}. Give a name, or a number counting from 1."
            )
        return position

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        """Return a block, one column after another."""
        starts, step = np.multiply(rows, len(self.header)), 1 + _CELLS_PER_PART // len(rows)
        parts = (np.add.outer(columns[i : i + step], starts) for i in range(0, len(columns), step))
        return pa.chunked_array([self._cells.take(p.ravel()) for p in parts], pa.large_string())

    def text(self, column: int) -> list[str]:
        """Return the cells of one column."""
        if column not in self._texts:
            self._texts[column] = clean_all(self.cells(self.rows, [column]).to_numpy().tolist())
        return self._texts[column]

    def is_unique(self, column: int) -> bool:
        return len(set(self.text(column))) == len(self.rows)

    def row(self, row: int, columns: Any) -> list[str]:
        return clean_all(self.cells([row], columns).to_pylist())

    def frame(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return some columns as text."""
        names = tell_apart([self.title(column) for column in columns])
        cells = dict(zip(names, map(self.text, columns), strict=True))
        return pd.DataFrame(cells, index=pd.RangeIndex(len(self.rows)), dtype=object)

    def values(self, rows: Any, columns: Any) -> Floats:
        """Return a block of cells as numbers."""

        def place(position: int) -> str:
            column, row = divmod(position, len(rows))
            return f"{self.name}, {self.place(rows[row])}, column {self.title(columns[column])!r}"

        values = numbers.parse(self.cells(rows, columns), self.dialect, place)
        return values.reshape(len(columns), len(rows)).T

    @cached_property
    def has_row_numbers(self) -> bool:
        """Whether the first column is the unnamed count of rows that pandas and R write."""
        first = self.text(0)
        if self.header[0] or first[0] not in ("0", "1"):
            return False
        return first == list(map(str, self.rows + int(first[0])))

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns with more words than numbers. Fewer words than that are typing errors."""
        columns, n = np.flatnonzero(~self.is_numeric), len(self.rows)
        for size in (5, 40, n):  # a few rows show most columns to be numbers
            rows = np.linspace(0, n - 1, min(size, n)).astype(int)
            kinds = numbers.kinds(self.cells(rows, columns), self.dialect)
            words, figures = (kind.reshape(-1, len(rows)).sum(axis=1) for kind in kinds)
            columns = columns[words > figures if size == n else (words > 0) | (figures < 5)]
        return columns.tolist()


class TypedTable(Table):
    """A DataFrame seen as a table. Columns that are numbers already are never made text."""

    def __init__(self, name: str, data: pd.DataFrame, dialect: Dialect) -> None:
        if data.empty:
            raise ValueError(f"{name} has no data: its shape is {data.shape}.")
        self.has_index = not (isinstance(data.index, pd.RangeIndex) and data.index.name is None)
        names = [*data.index.names] * self.has_index + [*data.columns]
        self.data = data.set_axis(range(data.shape[1]), axis=1)
        if self.has_index:
            self.data = self.data.reset_index(names=list(map(str, range(data.index.nlevels))))
        super().__init__(
            name, list(map(as_text, names)), [], range(1, len(data) + 1), dialect, "row"
        )
        self.is_numeric = np.array([dtype.kind in "fiu" for dtype in self.data.dtypes])

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        block = self.data.iloc[:, columns].iloc[rows].astype(object).to_numpy().ravel("F")
        return pa.chunked_array([[as_text(c, self.dialect.decimal) for c in block]], pa.string())

    def values(self, rows: Any, columns: Any) -> Floats:
        if not self.is_numeric[columns].all() or self.dialect.missing:
            return super().values(rows, columns)
        return self.data.iloc[rows, columns].to_numpy(np.float64, na_value=np.nan)
