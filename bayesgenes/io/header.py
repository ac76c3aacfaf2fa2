"""Find the header among titles and comments, and check that the rows under it are whole."""

from collections import Counter
from collections.abc import Sequence

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.numbers import MISSING, is_number
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table, clean, find_name

# A row's number in its file, and its cells with tabs between them.
Row = tuple[int, str]

_ROWS_SEARCHED = 200
_BLANK = "\t \xa0"


def commonest(counts: Sequence[int]) -> int:
    """Return the most frequent count; the larger on a tie, since titles are short."""
    return max(Counter(counts).items(), key=lambda item: (item[1], item[0]))[0]


def tabulate(
    name: str, rows: Sequence[Row], dialect: Dialect, *, unit: str = "line", expect: str = ""
) -> Table:
    """Make a table of rows. ``expect`` is a name that its header should have."""
    rows = [row for row in rows if row[0] > dialect.skip_lines and not _is_padding(row[1])]
    if not rows:
        skipped = f" after skip_lines={dialect.skip_lines}" * bool(dialect.skip_lines)
        raise ValueError(f"{name} is empty{skipped}.")
    body = [text for _, text in rows if not text.startswith("#")] or [rows[0][1]]
    width = commonest([text.count("\t") + 1 for text in body])
    # Spreadsheets leave empty columns on the right.
    used = min(width, max(text.rstrip(_BLANK).count("\t") + 1 for text in body))
    start = _find_header([text for _, text in rows[:_ROWS_SEARCHED]], width, used, expect)
    header = _cells(rows[start][1])
    is_short = len(header) == width - 1
    while header and not header[-1]:
        header.pop()
    if is_short and len(header) < used:
        header.insert(0, "")  # R's write.table does not name the column of row names
    header[0] = header[0].lstrip("# ")
    header += [""] * (used - len(header))
    return under_header(name, header, rows[start + 1 :], dialect, unit)


def under_header(
    name: str, header: list[str], rows: Sequence[Row], dialect: Dialect, unit: str = "line"
) -> Table:
    """Make a table of rows whose header is known."""
    texts, lines, tabs = [], [], len(header) - 1
    for line, text in rows:
        if _is_padding(text):
            continue
        found = text.count("\t")
        if found > tabs and text.rstrip(_BLANK).count("\t") <= tabs:
            text = "\t".join(text.split("\t")[: tabs + 1])
        elif found != tabs:
            if text.startswith("#"):
                continue
            cause = (
                "Is the file cut off, or is a cell missing?"
                if found < tabs
                else "Does a cell hold the separator without quotes around it?"
            )
            raise ValueError(
                f"{name}, {unit} {line:,} ({name_some(_cells(text)[:1])}): found {found + 1:,} "
                f"cells, but the header has {len(header):,}. {cause}"
            )
        texts.append(text)
        lines.append(line)
    if not texts:
        raise ValueError(f"{name} has no rows of data under its header, {name_some(header)}.")
    return Table(name, header, texts, lines, dialect, unit)


def _is_padding(text: str) -> bool:
    """Blank rows, code fences, and comments with nothing but empty cells after them."""
    text = text.rstrip(_BLANK)
    return not text or (text.startswith(("#", "```")) and "\t" not in text)


def _cells(text: str) -> list[str]:
    return [clean(cell) for cell in text.split("\t")]


def _find_header(texts: list[str], width: int, used: int, expect: str) -> int:
    """Return the first row that names the columns.

    A row is passed over if it is too short to be the header, or if it is an imperfect one (a
    comment, with gaps, or with repeats) directly above a perfect one: a row of group names, say.
    """
    candidates = (
        (position, cells)
        for position, cells in enumerate(map(_cells, texts))
        if len(cells) >= min(width - 1, used) and _fills(cells, used)
    )
    position, cells = next(candidates, (0, []))
    for below_position, below in candidates:
        if expect and find_name(cells, expect) is not None and not cells[0].startswith("#"):
            break
        if expect and find_name(below, expect) is not None:
            return below_position
        is_comment = (
            cells[0].startswith("#") and vocabulary.key(cells[0]) not in vocabulary.ID_COLUMNS
        )
        is_replaced = (is_comment and below[0].startswith("#")) or (
            (is_comment or not _is_perfect(cells, used))
            and _is_header_like(below, used, texts[below_position + 1 :], is_comment)
        )
        if not is_replaced:
            break
        position, cells = below_position, below
    return position


def _fills(cells: list[str], used: int) -> bool:
    filled = sum(map(bool, cells))
    is_title = filled == 1 and bool(cells[0]) and (used > 2 or len(cells) == used == 2)
    return not is_title and 2 * filled >= used - 1


def _is_perfect(cells: list[str], used: int) -> bool:
    names = cells[1:used]
    return len(cells) >= used and all(names) and len(set(names)) == len(names)


def _is_header_like(cells: list[str], used: int, below: list[str], after_comment: bool) -> bool:
    """Tell a header from a row of data: by its first name, or by words over numbers."""
    if vocabulary.key(cells[0]) in vocabulary.ID_COLUMNS or (after_comment and not cells[0]):
        return True
    if any(cell in MISSING - {""} or is_number(cell) for cell in cells[1:]):
        return False
    has_numbers = any(is_number(cell) for text in below[:3] for cell in _cells(text)[1:])
    return after_comment or (has_numbers and sum(map(bool, cells)) >= used - 1)
