"""Delimited text: CSV, TSV and what R, Excel and featureCounts write."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow

from bayesgenes._helpers.arrays import Floats
from bayesgenes.io import header
from bayesgenes.io.numbers import NO_VALUE, on_all_cores
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table

# In order of preference: a file with semicolons often has decimal commas too.
_SEPARATORS = "\t;,|"
_BYTES_PER_COLUMN = 5000


@dataclass(frozen=True)
class Text:
    """A file's name and bytes. ``first`` is the number of the line that they start on."""

    name: str
    data: bytes
    encoding: str = "utf-8"
    first: int = 1

    def lines(self) -> Iterator[str]:
        try:
            for line in io.TextIOWrapper(io.BytesIO(self.data), self.encoding):
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {self.encoding} text ({error}). Give its encoding=, such as "
                "'cp1252' or 'utf-16', or save it as UTF-8. If it is not text at all, it lacks its "
                "usual suffix, or is in a format that is not read."
            ) from None
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known text encoding.") from None

    def opens_with(self, pattern: str) -> bool:
        """Match the first lines that are not blank, in any letter case."""
        lines = islice(filter(None, map(str.strip, self.lines())), 2)
        return re.match(pattern, "\n".join(lines), re.IGNORECASE) is not None


def read_table(text: Text, dialect: Dialect, expect: str = "", is_fixed: bool = False) -> Table:
    """Read the table, finding its separator and, unless that ``is_fixed`` on top, its header."""
    separator, skipped = dialect.separator, dialect.skip_lines
    if told := re.fullmatch(r'"?sep=(.)"?\s*', next(text.lines(), "")):  # Excel's own hint
        separator, skipped = separator or told[1], max(skipped, 1)
    separator = separator or _find_separator(islice(text.lines(), skipped, None))
    dialect = replace(dialect, separator=separator, skip_lines=skipped)
    rows = split(text.name, islice(enumerate(text.lines(), text.first), skipped, None), separator)
    names, first, rest = header.find(text.name, rows, dialect, expect, is_fixed)
    tabulate = cache(partial(header.tabulate, text.name, names, chain([first], rest), dialect))
    # Arrow's reader pays only for long columns.
    if dialect.is_plain and len(text.data) > _BYTES_PER_COLUMN * max(len(names), 100):
        with suppress(ValueError):
            return _Parsed(text, names, first[0], dialect, tabulate)
    return tabulate()


class _Parsed(Table):
    """Text in which each line is a whole row, turned straight into numbers on all cores.

    Other text is a ValueError. ``tabulate`` is called only if the text of a number is wanted.
    """

    def __init__(
        self, text: Text, names: list[str], line: int, dialect: Dialect, tabulate: Callable
    ) -> None:
        data, above, tail = text.data, line - text.first, text.data[-100:]
        end = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))
        numbered = list(map(str, range(len(names))))
        parsed = arrow.read_csv(
            pa.BufferReader(memoryview(data)[:end]),
            arrow.ReadOptions(
                column_names=numbered, skip_rows=above, encoding=text.encoding, block_size=2**21
            ),
            arrow.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            arrow.ConvertOptions(column_types={"0": pa.string()}, null_values=list(NO_VALUE)),
        )
        super().__init__(text.name, names, [], range(line, line + len(parsed)), dialect)
        self._columns, self._tabulate = parsed.columns, tabulate
        self.is_numeric = np.array([kind in ("double", "int64") for kind in parsed.schema.types])
        if re.search(r"\n[\n#`]", "\n".join(["", *self.text(0), ""])):
            raise ValueError("A row may be blank, or a comment.")
        if b'"' in data and (
            data.count(b"\n", 0, end) + 1 != above + len(parsed)
            or f'{dialect.separator} "'.encode() in data
        ):
            raise ValueError("A quotation mark follows a space, or holds a line break.")

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        if any(self._columns[column].type != "string" for column in columns):
            return self._tabulate().cells(rows, columns)
        parts = [part for c in columns for part in self._columns[c].take(rows).chunks]
        return pa.chunked_array(parts, pa.string())

    def values(self, rows: Any, columns: Any) -> Floats:
        if not self.is_numeric[columns].all():
            return super().values(rows, columns)
        values = np.empty((len(columns), len(self.rows)))
        on_all_cores(np.copyto, values, [self._columns[column] for column in columns])
        return (values if len(rows) == len(self.rows) else values.take(rows, axis=1)).T


def split(name: str, lines: Iterable[tuple[int, str]], separator: str) -> Iterator[header.Row]:
    """Turn numbered lines into rows with tabs between their cells, and no quotes."""
    lines = iter(lines)
    for number, line in lines:
        if '"' not in line and separator != " ":
            line = line if separator == "\t" else line.replace("\t", " ").replace(separator, "\t")
            yield number, line.removesuffix("\n")
            continue
        # A quoted cell may go on over several lines, but a comment never does.
        following = () if line.startswith("#") else (text for _, text in lines)
        source = chain([line.strip() + "\n" if separator == " " else line], following)
        cells = None
        with suppress(csv.Error):
            cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True))
        if cells is None or any(
            "\n" in cell.rstrip() and cell.count(separator) >= max(1, len(cells) - 1)
            for cell in cells
        ):
            raise ValueError(
                f"{name}, line {number:,}: a quotation mark opens a cell and is not closed, so the "
                "cell would swallow the rows below. Remove or close it."
            )
        yield number, "\t".join([cell.replace("\t", " ") for cell in cells]).replace("\n", " ")


def _find_separator(lines: Iterable[str]) -> str:
    """Return the mark that cuts the most lines into the same number of cells."""
    content = (row for row in enumerate(lines) if row[1].strip() and not row[1].startswith("#"))
    probed = [re.sub(r'"[^"]*"', "", line) for _, line in header.head(content)]

    def agreement(separator: str) -> int:
        counts = [line.count(separator) for line in probed if separator in line]
        # Tabs are never part of the text of so many lines, however ragged these are.
        if separator == "\t" and len(counts) > 0.8 * len(probed):
            return len(probed)
        return counts.count(header.commonest(counts)) if 3 * len(counts) >= len(probed) > 0 else 0

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else " "
