"""Delimited text, as R, Excel and featureCounts write it: from lines to a header over rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice, pairwise
from statistics import mode, multimode
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Dialect
from bayesgenes.io.numbers import is_number, shows
from bayesgenes.io.table import Table, clean_all, find_name
from bayesgenes.io.vocabulary import GENE_ANNOTATION, ID_COLUMNS, NO_VALUE, are, key

# A row's number in its file, and its cells with tabs between them.
Row = tuple[int, str]
Rows = Iterator[Row]

_BLANK = "\t \xa0"
_PADDING = re.compile(rf"((#|```)[^\t]*+)?[{_BLANK}]*")
# Cells that Arrow and the csv module would cut differently, and ids of rows that are padding.
_TORN, _NO_ID = r'(?s) +".*|.*[\r\n].*|.*" *', r"|\x{feff}?[\s\xa0]*(#.*)?"
# Arrow's reader pays only for columns that are longer than this.
_BYTES_PER_COLUMN = 5000


@dataclass(frozen=True)
class Text:
    """A file's name and bytes. ``first`` is the number of the line that they start on."""

    name: str
    data: bytes | memoryview
    encoding: str = "utf-8"
    first: int = 1

    def lines(self) -> Iterator[str]:
        try:
            for line in io.TextIOWrapper(pa.BufferReader(self.data), self.encoding):
                yield line.removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{self.name} is not {self.encoding} text ({error}). Give its encoding=, such as "
                "'cp1252' or 'utf-16'. If it is not text at all, it lacks its usual suffix, or is "
                "in a format that is not read."
            ) from None

    def opens_with(self, pattern: str) -> bool:
        """Match the first lines that are not blank, in any letter case."""
        lines = islice(filter(None, map(str.strip, self.lines())), 2)
        return re.match(pattern, "\n".join(lines), re.IGNORECASE) is not None


def read_table(text: Text, dialect: Dialect) -> Table:
    """Read the table, finding its separator and its header."""
    lines = islice(enumerate(text.lines(), text.first), dialect.skip_lines, None)
    top = _head(lines)
    dialect = replace(dialect, separator=(separator := dialect.separator or _separator(top)))
    names, rows = find_header(text.name, split(text.name, chain(top, lines), separator), dialect)
    top = _head(rows)
    whole = cache(partial(tabulate, text.name, names, chain(top, rows), dialect))
    if not dialect.missing and len(text.data) > _BYTES_PER_COLUMN * max(len(names), 100):
        with suppress(ValueError):
            return _Parsed(text, tabulate(text.name, names, iter(top[:20]), dialect), whole)
    return whole()


def _head(rows: Rows) -> list[Row]:
    """Take rows to judge a file by: a hundred, or until long ones well outnumber the titles."""
    taken, lead, n = [], 0, 0
    while n < 100 and lead < 6 and (row := next(rows, None)) is not None:
        taken.append(row)
        if not row[1].startswith("#"):
            lead, n = lead + (1 if len(row[1]) > 5000 else -1), n + 1
    return taken


def _separator(top: list[Row]) -> str:
    """Return the mark that cuts the most lines into the same number of cells, or else a space."""
    lines = [re.sub(r'"[^"]*"', "", line) for _, line in top if line.strip() and line[0] != "#"]

    def agreement(mark: str) -> int:
        counts = [line.count(mark) for line in lines if mark in line]
        if mark == "\t" and len(counts) > 0.8 * len(lines):  # however ragged, this is no prose
            return len(lines)
        return counts.count(mode(counts)) if 3 * len(counts) >= len(lines) > 0 else 0

    best = max("\t;,|", key=agreement)  # a file with semicolons often has decimal commas too
    return best if agreement(best) else " "


def split(name: str, lines: Rows, separator: str) -> Rows:
    """Turn numbered lines into rows with tabs between their cells, and no quotes."""
    plain_id = re.compile(rf'^"([^"#\n{re.escape(separator)}]+)"(?!")')  # R quotes no other cell
    for number, line in lines:
        if '"' not in (line := plain_id.sub(r"\1", line)) and separator != " ":
            line = line if separator == "\t" else line.replace("\t", " ").replace(separator, "\t")
            yield number, line.removesuffix("\n")
            continue
        # A quoted cell may go on over several lines, but a comment never does.
        following = () if line.startswith("#") else (text for _, text in lines)
        source = chain([line.strip() + "\n" if separator == " " else line], following)
        try:
            cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True))
            if any("\n" in c.rstrip() and c.count(separator) >= len(cells) - 1 for c in cells):
                raise csv.Error  # the cell has swallowed a row
        except csv.Error:
            raise ValueError(f"{name}, line {number:,}: a quotation mark is not closed.") from None
        yield number, "\t".join([cell.replace("\t", " ") for cell in cells]).replace("\n", " ")


def find_header(name: str, rows: Rows, dialect: Dialect) -> tuple[list[str], Rows]:
    """Return the names of the columns, and the rows below them that are not blank or notes."""
    rows = (row for row in rows if not _PADDING.fullmatch(row[1]))
    if not (top := _head(rows)):
        skipped = f" after skip_lines={dialect.skip_lines}" * bool(dialect.skip_lines)
        raise ValueError(f"{name} is empty{skipped}.")
    texts = [clean_all(text.split("\t")) for _, text in top]
    ends = [text.rstrip(_BLANK).count("\t") + 1 for _, text in top]  # spreadsheets add empty cells
    body = [row for row, cells in enumerate(texts) if cells[0][:1] != "#"] or range(len(top))
    width = max(multimode(len(texts[row]) for row in body))  # on a tie, titles are the shorter
    used = min(width, max(ends[row] for row in body))
    start = _position(texts, width, used, dialect.expect)
    is_short = len(texts[start]) == width - 1 and ends[start] < used  # as in R's write.table
    names = [""] * is_short + [texts[start][0].lstrip("# "), *texts[start][1 : ends[start]]]
    return names + [""] * (used - len(names)), chain(top[start + 1 :], rows)


def _position(rows: list[list[str]], width: int, used: int, expect: str | None) -> int:
    """Return the first row that names the columns.

    Titles are too short for that. An imperfect row (a comment, or one with gaps or repeats, such
    as the names of groups) gives way to one that has a known name, or else no values.
    """

    def is_title(cells: list[str]) -> bool:
        filled = len(cells) - cells.count("")
        is_lone = filled == 1 and bool(cells[0]) and (used > 2 or len(cells) == used == 2)
        return is_lone or 2 * filled < used - 1 or len(cells) < min(width - 1, used)

    def has_values(cells: list[str]) -> bool:
        return any(cell and (cell in NO_VALUE or is_number(cell)) for cell in cells[1:])

    def is_known(cells: list[str]) -> tuple[bool, bool]:
        return find_name(cells, expect) is not None, key(cells[0]) in ID_COLUMNS

    position, *others = [row for row, cells in enumerate(rows) if not is_title(cells)] or [0]
    for row in others:
        cells, below = rows[position], rows[row]
        here, there, is_comment = is_known(cells), is_known(below), cells[0].startswith("#")
        if not is_comment and len(set(cells[1:used]) - {""}) == used - 1:
            gives_way = there[0] > here[0]
        elif any(here + there):
            gives_way = there > here or (is_comment and there == here)
        elif is_comment:
            gives_way = below[0][:1] in ("", "#") or not has_values(below)
        else:
            gives_way = not has_values(below) and any(map(has_values, rows[row + 1 : row + 4]))
        if gives_way:
            position = row
        elif not below[0].startswith("#"):
            break
    return position


def tabulate(name: str, names: list[str], rows: Rows, dialect: Dialect) -> Table:
    """Make a table of rows, without comments and without empty cells on the right."""
    texts, lines, width = [], [], len(names)
    for line, text in rows:
        found = text.count("\t") + 1
        if found == width or (found > width > text.rstrip(_BLANK).count("\t")):
            texts.append(text.rsplit("\t", found - width)[0])
            lines.append(line)
        elif not text.startswith("#"):
            first = name_some(text.split("\t")[:1])
            cause = "lacks cells" if found < width else "may hold the separator without quotes"
            raise ValueError(
                f"{name}, line {line:,} ({first}): found {found:,} cells, but the header has "
                f"{width:,}. The row {cause}, or the file is in a format that is not read."
            )
    return Table(name, names, texts, lines, dialect)


class _Parsed(Table):
    """Text in which each line is a whole row, turned straight into numbers on all cores.

    Other text is a ValueError. ``top`` shows which columns are numbers; ``whole`` has their text.
    """

    def __init__(self, text: Text, top: Table, whole: Callable[[], Table]) -> None:
        data, dialect, above = memoryview(text.data), top.dialect, top.lines[0] - text.first
        end = len(data) - len(data[-100:]) + len(bytes(data[-100:]).rstrip(b"\r\n"))
        worded = sorted({0, *top.text_columns, *top.called(GENE_ANNOTATION)})
        types = {str(c): "string" if c in worded else "float64" for c in top.columns}
        parsing = arrow.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False)
        typing = arrow.ConvertOptions(column_types=types, null_values=list(NO_VALUE))
        shown = (m for m in ",." if shows(top.cells(top.rows, np.delete(top.columns, worded)), m))
        typing.decimal_point = "." if dialect.is_plain else dialect.decimal or next(shown, "\n")
        # Arrow's own threads pass each block from core to core, which can double the work.
        find, n = re.compile("\n".encode(text.encoding)).search, min(max(pa.cpu_count(), 2), 8)
        cuts = {found.end() for i in range(1, n) if (found := find(data, end * i // n, end))}

        def parse(part: tuple[int, int]) -> pa.Table:
            reading = arrow.ReadOptions(use_threads=not cuts, block_size=2**21, column_names=types)
            reading.encoding, reading.skip_rows = text.encoding, 0 if part[0] else above
            parsed = arrow.read_csv(pa.BufferReader(data[slice(*part)]), reading, parsing, typing)
            if any(are(parsed[c], _TORN + _NO_ID * (c == 0)).any() for c in worded):
                raise ValueError("A row may be blank, a comment, or torn at a quotation mark.")
            return parsed

        parsed = pa.concat_tables(side_by_side(parse, [*pairwise(sorted({0, *cuts, end}))]))
        super().__init__(text.name, top.header, [], top.lines[0] + np.arange(len(parsed)), dialect)
        self.is_numeric, self._parsed, self._whole = ~np.isin(top.columns, worded), parsed, whole

    def cells(self, rows: Any, columns: Any) -> pa.ChunkedArray:
        if self.is_numeric[columns].any():
            return self._whole().cells(rows, columns)
        parts = [part for c in columns for part in self._parsed[int(c)].take(rows).chunks]
        return pa.chunked_array(parts, pa.string())

    def values(self, rows: Any, columns: Any) -> Floats:
        if not self.is_numeric[columns].all():
            return super().values(rows, columns)
        values = self._parsed.select(columns).to_pandas().to_numpy()
        values.setflags(write=True)  # pandas 3 guards the array, which nothing else holds
        return values if len(rows) == len(self.rows) else values[rows]
