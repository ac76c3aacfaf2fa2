"""Turn the text of value cells into numbers, without guessing at an ambiguous one."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.io.options import Dialect
from bayesgenes.io.vocabulary import are

MISSING = frozenset(
    ["", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "None"]
)
# qPCR's word for no amplification. In a sample sheet it may well be a class.
NO_VALUE = MISSING | {"Undetermined", "undetermined", "UNDETERMINED"}

_SPACES = " \xa0\u202f"
_PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
_ANY_STYLE = re.compile(rf"[-+−]?(?:[.,]?\d[\d.,{_SPACES}]*(?:[eE][-+]?\d+)?|(?i:inf|infinity))")
# A cell such as 1,234: either a little over one, or over a thousand.
_EITHER = r"[-+−]?[1-9]\d?\d?[{}]\d\d\d"
_OTHER = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in any country's style."""
    return _ANY_STYLE.fullmatch(cell) is not None


def kinds(cells: pa.ChunkedArray, dialect: Dialect) -> tuple[Mask, Mask]:
    """Mark the words, and the numbers. Missing cells are neither."""
    cells = _without_gaps(pc.utf8_trim_whitespace(cells), dialect)
    figures = are(cells, _ANY_STYLE.pattern)
    return np.asarray(cells.is_valid(), bool) & ~figures, figures


def parse(cells: pa.ChunkedArray, dialect: Dialect, place: Callable[[int], str]) -> Floats:
    """Return the numbers, with NaN for missing ones. ``place(i)`` says where the i-th cell is."""
    decimal = dialect.decimal
    if dialect.is_plain:
        with suppress(pa.ArrowInvalid):
            return _convert(cells, dialect)
    shown = pc.utf8_trim_whitespace(cells)
    cells = _without_gaps(shown, dialect)

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            position = int(wrong.argmax())
            raise ValueError(f"{place(position)}: {shown[position].as_py()[:60]!r} {problem}")

    marks = [mark for mark in ".," if pc.any(pc.match_substring(cells, mark)).as_py()]
    if not decimal:
        is_usual = "," not in marks and dialect.separator != ";"
        decimal = "." if is_usual else next((m for m in marks if _shows(cells, m)), "")
        if doubted := "".join(mark for mark in marks if mark != decimal):
            refuse(
                are(cells, _EITHER.format(doubted)),
                "is ambiguous: its mark may be a decimal mark or separate thousands. Say which is "
                "the decimal mark, with decimal='.' or decimal=','.",
            )
    decimal = decimal or "."
    other = _OTHER[decimal]
    if other not in marks:
        with suppress(pa.ArrowInvalid):
            return _convert(
                pc.replace_substring(cells, ",", ".") if "," in marks else cells, dialect
            )
    grouped = are(cells, rf"[-+−]?[1-9]\d?\d?(?:[{other}{_SPACES}]\d\d\d)+(?:[{decimal}]\d*)?")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{other}{_SPACES}]", ""), cells)
    source = f"decimal={decimal!r} was given" if dialect.decimal else f"other cells use {decimal!r}"
    refuse(
        are(cells, rf"[-+−]?\d*[{other}]\d+(?:[eE].*)?"),
        f"has {other!r} as its decimal mark, but {source}. Use one decimal mark throughout.",
    )
    cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "−", "-")
    refuse(
        np.asarray(cells.is_valid()) & ~are(cells, _PLAIN),
        "is not a number. Correct it; or, if it stands for no value, list it in missing=; or, if "
        "its whole row or column describes rather than measures, name that in metadata=.",
    )
    return _convert(pc.utf8_ltrim(cells, "+"), dialect)


def _shows(cells: pa.ChunkedArray, mark: str) -> bool:
    """Look for a cell in which a mark can only be the decimal one, such as 0,5 or 12.25."""
    pattern = rf"[-+−]?[\d{_OTHER[mark]}{_SPACES}]*[{mark}]\d+(?:[eE].*)?"
    parts = (cells[:1000], cells)
    return any((are(part, pattern) & ~are(part, _EITHER.format(mark))).any() for part in parts)


def _without_gaps(cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    return pc.if_else(
        pc.is_in(cells, pa.array([*NO_VALUE, *dialect.missing], cells.type)), None, cells
    )


def _convert(cells: pa.ChunkedArray, dialect: Dialect) -> Floats:
    values, ends = np.empty(len(cells)), np.cumsum(list(map(len, cells.chunks)))

    def convert(part: pa.Array, out: Floats) -> None:
        try:
            part[:1000].cast("float64")  # each cell that fails is slow, so try a few first
            out[:] = part.cast("float64")
        except pa.ArrowInvalid:
            out[:] = _without_gaps(part, dialect).cast("float64")

    on_all_cores(convert, cells.chunks, np.split(values, ends[:-1]))
    return values


def on_all_cores(work: Callable, *parts: Iterable) -> None:
    """Map work that Arrow does, and so needs no lock, over threads."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(work, *parts))
