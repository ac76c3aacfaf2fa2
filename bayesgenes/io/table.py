"""A header over rows of cells, before anything is known of what they mean."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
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
from bayesgenes.io.contents import Dialect
from bayesgenes.io.vocabulary import are, key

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
    is_missing = value is None or value is pd.NA or value is pd.NaT
    return "" if is_missing else str(value).removesuffix(" 00:00:00")


def find_name(names: Sequence[str], wanted: str | None) -> int | None:
    """Return the position of a name: spelt exactly, or else in the one other letter case."""
    if (wanted := as_text(wanted)) and wanted in names:
        return names.index(wanted)
    text, folded = "\n".join(names).casefold(), wanted.casefold()
    alike = text.split("\n") if folded and folded in text else []
    return alike.index(folded) if alike.count(folded) == 1 else None


class Table:
    """Cells of text, from ``rows`` that have tabs between their cells."""

    def __init__(self, name: str, header: list[str], rows: list[str], lines: Any, dialect: Dialect):
        if not len(lines) or not header:
            raise ValueError(f"{name} has no rows of data under its header, {name_some(header)}.")
        self.name, self.header, self.lines, self.dialect = name, header, lines, dialect
        # The header as the vocabulary spells it, and as messages do.
        self.keys = list(map(key, header))
        self.titles = [name or f"column {number}" for number, name in enumerate(header, 1)]
        self.rows, self.columns = np.arange(len(lines)), range(len(header))
        self._cells = pc.split_pattern(pa.array(rows, pa.large_string()), "\t").values
        self._texts: dict[int, list[str]] = {}
        self.is_numeric = np.zeros(len(header), bool)  # which columns are held as numbers

    def called(self, keys: Sequence[str]) -> list[int]:
        """Return the columns that have one of these names, in the order of the names."""
        ranks = {name: rank for rank, name in enumerate(keys)}
        found = [column for column, name in enumerate(self.keys) if name in ranks]
        return sorted(found, key=lambda column: ranks[self.keys[column]])

    def above_totals(self, ids: list[str]) -> np.ndarray:
        """Return the rows, less the last if its id is a word for totals."""
        is_total = len(ids) > 1 and key(ids[-1]) in ("total", "totals", "sum", "grandtotal")
        return self.rows[:-1] if is_total else self.rows

    def place(self, row: int) -> str:
        """Say where a row is, as its user's editor would number it."""
        return f"{'line' if self.dialect.separator else 'row'} {self.lines[row]:,}"

    def find(self, column: str | int, argument: str) -> int:
        """Return the position of a column given by name, or by number counting from 1."""
        if isinstance(column, str) and (position := find_name(self.header, column)) is not None:
            return position
        if str(column).isdecimal() and int(column) - 1 in self.columns:
            return int(column) - 1
        raise ValueError(
            f"{argument}={column!r} is not a column of {self.name}, which has "
            f"{name_some(self.header, 20)}. Give a name, or a number counting from 1."
        )

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        """Return a block, one column after another."""
        starts, step = np.multiply(rows, len(self.header)), 1 + _CELLS_PER_PART // len(rows)
        parts = (np.add.outer(columns[i : i + step], starts) for i in range(0, len(columns), step))
        return pa.chunked_array([self._cells.take(p.ravel()) for p in parts], pa.large_string())

    def text(self, column: int | None) -> list[str]:
        """Return the cells of one column, or else the numbers of the rows."""
        if column is None:
            return list(map(str, self.rows + 1))
        if column not in self._texts:
            self._texts[column] = clean_all(self.cells(self.rows, [column]).to_numpy().tolist())
        return self._texts[column]

    def is_id_like(self, column: int) -> bool:
        """Tell ids, of which a few may be repeated by mistake, from categories."""
        return 2 * len(set(self.text(column))) > len(self.rows)

    def is_unique(self, column: int) -> bool:
        return len(set(self.text(column))) == len(self.rows)

    def row(self, row: int, columns: Any) -> list[str]:
        return clean_all(self.cells([row], columns).to_pylist())

    def frame(self, without: Iterable[int | None]) -> pd.DataFrame:
        """Return the other columns as text, less any that has neither a name nor a cell."""
        others = sorted(set(self.columns).difference(without))
        columns = [column for column in others if self.header[column] or any(self.text(column))]
        names = tell_apart([self.titles[column] for column in columns])
        cells = dict(zip(names, map(self.text, columns), strict=True))
        return pd.DataFrame(cells, index=pd.RangeIndex(len(self.rows)), dtype=object)

    def values(self, rows: Any, columns: Any) -> Floats:
        """Return a block of cells as numbers."""

        def place(position: int) -> str:
            column, row = divmod(position, len(rows))
            return f"{self.name}, {self.place(rows[row])}, column {self.titles[columns[column]]!r}"

        values = numbers.parse(self.cells(rows, columns), self.dialect, place)
        return values.reshape(len(columns), len(rows)).T

    @cached_property
    def has_row_numbers(self) -> bool:
        """Whether the first column numbers the rows, as R and pandas did before any sorting."""
        number = rf"0|[1-9]\d{{0,{max(4, len(str(len(self.rows))) - 1)}}}"  # Entrez ids are longer
        return not self.header[0] and bool(are(self.text(0), number).all())

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns with more words than numbers. Fewer words than that are typing errors."""
        columns, n = np.flatnonzero(~self.is_numeric), len(self.rows)
        for size in (5, 40, n) if n * len(columns) > 2000 else [n]:  # a few rows show most kinds
            rows = np.linspace(0, n - 1, min(size, n)).astype(int)
            kinds = numbers.kinds(self.cells(rows, columns), self.dialect)
            words, figures = (kind.reshape(-1, len(rows)).sum(axis=1) for kind in kinds)
            columns = columns[words > figures if size == n else (words > 0) | (figures < 5)]
            if (words == 40).all():
                break
        return columns.tolist()


class TypedTable(Table):
    """A DataFrame seen as a table. Columns that are numbers already are never made text."""

    def __init__(self, name: str, data: pd.DataFrame, dialect: Dialect) -> None:
        self.has_index = not (isinstance(data.index, pd.RangeIndex) and data.index.name is None)
        names = [*data.index.names] * self.has_index + [*data.columns]
        self.data = data.reset_index(allow_duplicates=True) if self.has_index else data
        super().__init__(name, list(map(as_text, names)), [], range(1, len(data) + 1), dialect)
        self.is_numeric = np.array([dtype.kind in "fiu" for dtype in self.data.dtypes])

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        block = self.data.iloc[:, columns].iloc[rows].astype(object).to_numpy().ravel("F")
        return pa.chunked_array([[as_text(c, self.dialect.decimal) for c in block]], pa.string())

    def values(self, rows: Any, columns: Any) -> Floats:
        if not self.is_numeric[columns].all() or self.dialect.missing:
            return super().values(rows, columns)
        return self.data.iloc[rows, columns].to_numpy(np.float64, na_value=np.nan)
