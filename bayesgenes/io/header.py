"""From rows of cells to a table: find the header among titles, and check the rows under it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import multimode

from bayesgenes._helpers.results import name_some
from bayesgenes.io.numbers import MISSING, is_number
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table, clean_all, find_name
from bayesgenes.io.vocabulary import ID_COLUMNS, key

# A row's number in its file, and its cells with tabs between them.
Row = tuple[int, str]

_BLANK = "\t \xa0"


def commonest(counts: Iterable[int]) -> int:
    """Return the most frequent count; the larger on a tie, since titles are short."""
    return max(multimode(counts))


def head(rows: Iterator[Row]) -> list[Row]:
    """Take rows to judge a file by: a hundred, or until long ones well outnumber the titles."""
    taken: list[Row] = []
    lead = 0
    while len(taken) < 100 and lead < 6 and (row := next(rows, None)) is not None:
        taken.append(row)
        lead += 1 if len(row[1]) > 5000 else -1
    return taken


def find(
    name: str, rows: Iterable[Row], dialect: Dialect, expect: str = "", is_fixed: bool = False
) -> tuple[list[str], Row, Iterator[Row]]:
    """Return the header, which should have the name ``expect``, the row below, and the rest."""
    rows = (row for row in rows if row[0] > dialect.skip_lines and not _is_padding(row[1]))
    if not (top := head(rows)):
        skipped = f" after skip_lines={dialect.skip_lines}" * bool(dialect.skip_lines)
        raise ValueError(f"{name} is empty{skipped}.")
    texts = [clean_all(text.split("\t")) for _, text in top]
    body = [cells for cells in texts if not cells[0].startswith("#")] or texts
    width = commonest(map(len, body))
    used = min(width, max(len(_trimmed(cells)) for cells in body))  # spreadsheets add empty cells
    start = 0 if is_fixed else _position(texts, width, used, expect)
    names = _trimmed(texts[start]) or [""]
    names[0] = names[0].lstrip("# ")
    if not is_fixed:
        is_short = len(texts[start]) == width - 1 and len(names) < used  # as in R's write.table
        names = [""] * is_short + names + [""] * (used - len(names) - is_short)
    rest = chain(top[start + 1 :], rows)
    if (below := next(rest, None)) is None:
        raise ValueError(f"{name} has no rows of data under its header, {name_some(names)}.")
    return names, below, rest


def tabulate(
    name: str, names: list[str], rows: Iterable[Row], dialect: Dialect, unit: str = "line"
) -> Table:
    """Make a table of rows, without comments and without empty cells on the right."""
    texts, lines, width = [], [], len(names)
    for line, text in rows:
        found = text.count("\t") + 1
        if found == width or (found > width > text.rstrip(_BLANK).count("\t")):
            texts.append(text.rsplit("\t", found - width)[0])
            lines.append(line)
        elif not text.startswith("#"):
            first = text.partition("\t")[0]
            cause = "lacks cells" if found < width else "may hold the separator without quotes"
            raise ValueError(
                f"{name}, {unit} {line:,} ({name_some([first])}): found {found:,} cells, "
                f"but the header has {width:,}. The row {cause}, or the file is not one table, and "
                "so in a format that is not read."
            )
    if not lines:
        raise ValueError(f"{name} has no rows of data under its header, {name_some(names)}.")
    return Table(name, names, texts, lines, dialect, unit)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next((n for n in range(len(cells), 0, -1) if cells[n - 1]), 0)]


def _is_padding(text: str) -> bool:
    """Blank rows, code fences, and comments with nothing but empty cells after them."""
    text = text.rstrip(_BLANK)
    return not text or (text.startswith(("#", "```")) and "\t" not in text)


def _position(rows: list[list[str]], width: int, used: int, expect: str) -> int:
    """Return the first row that names the columns.

    Titles are too short for that. An imperfect row (a comment, or one with gaps or repeats, such
    as the names of groups) gives way if the next one looks more like a header than like data.
    """

    def is_title(cells: list[str]) -> bool:
        filled = len(cells) - cells.count("")
        is_lone = filled == 1 and bool(cells[0]) and (used > 2 or len(cells) == used == 2)
        return is_lone or 2 * filled < used - 1 or len(cells) < min(width - 1, used)

    def gives_way(cells: list[str], below: list[str], data: list[list[str]]) -> bool:
        is_marked = cells[0].startswith("#")
        is_comment = is_marked and key(cells[0]) not in ID_COLUMNS
        has_values = any(cell and (cell in MISSING or is_number(cell)) for cell in below[1:])
        if is_marked and below[0].startswith("#"):  # cBioPortal has four such rows
            return is_comment or not has_values
        here, there = (bool(expect) and find_name(c, expect) is not None for c in (cells, below))
        if here or there:
            return there and (is_marked or not here)
        if not is_comment and len(set(cells[1:used]) - {""}) == used - 1:
            return False
        if key(below[0]) in ID_COLUMNS or (is_comment and not below[0]):
            return True
        is_full = len(below) - below.count("") >= used - 1
        over_numbers = is_full and any(is_number(cell) for row in data for cell in row[1:])
        return not has_values and (is_comment or over_numbers)

    candidates = (position for position, cells in enumerate(rows) if not is_title(cells))
    position = next(candidates, 0)
    for below in candidates:
        if not gives_way(rows[position], rows[below], rows[below + 1 : below + 4]):
            break
        position = below
    return position
