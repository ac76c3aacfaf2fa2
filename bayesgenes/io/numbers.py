"""Turn the text of value cells into numbers, without guessing at an ambiguous one."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.io.contents import Dialect
from bayesgenes.io.vocabulary import NO_VALUE, are

_SPACES = " \xa0\u202f"
_PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
_ANY_STYLE = rf"[-+−]?(?:[.,]?\d[\d.,{_SPACES}]*(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
# A cell such as 1,234: either a little over one, or over a thousand.
_EITHER = r"[-+−]?[1-9]\d?\d?[{}]\d\d\d"
_OTHER = {".": ",", ",": "."}

# Whether a cell is a number in any country's style.
is_number = re.compile(_ANY_STYLE).fullmatch


def kinds(cells: pa.ChunkedArray, dialect: Dialect) -> tuple[Mask, Mask]:
    """Mark the words, and the numbers. Missing cells are neither."""
    cells = _without_gaps(pc.utf8_trim_whitespace(cells), dialect)
    figures = are(cells, _ANY_STYLE)
    return np.asarray(cells.is_valid(), bool) & ~figures, figures


def parse(cells: pa.ChunkedArray, dialect: Dialect, place: Callable[[int], str]) -> Floats:
    """Return the numbers, with NaN for missing ones. ``place(i)`` says where the i-th cell is."""
    if dialect.is_plain:
        with suppress(pa.ArrowInvalid):
            return _convert(cells, dialect)
    cells = shown = _without_gaps(pc.utf8_trim_whitespace(cells), dialect)

    def refuse(wrong: Mask, problem: str) -> None:
        if wrong.any():
            position = int(wrong.argmax())
            raise ValueError(f"{place(position)}: {shown[position].as_py()[:60]!r} {problem}")

    marks = [mark for mark in ".," if pc.any(pc.match_substring(cells, mark)).as_py()]
    is_usual = "," not in marks and dialect.separator != ";"
    decimal = dialect.decimal or next((m for m in marks if is_usual or shows(cells, m)), None)
    if not dialect.decimal and (doubted := "".join(mark for mark in marks if mark != decimal)):
        problem = "is ambiguous: its mark may separate thousands. Pass decimal='.' or decimal=','."
        refuse(are(cells, _EITHER.format(doubted)), problem)
    other = _OTHER[decimal := decimal or "."]
    if other not in marks:
        with suppress(pa.ArrowInvalid):
            pointed = pc.replace_substring(cells, ",", ".") if "," in marks else cells
            return _convert(pointed, dialect)
    grouped = are(cells, rf"[-+−]?[1-9]\d?\d?(?:[{other}{_SPACES}]\d\d\d)+(?:[{decimal}]\d*)?")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{other}{_SPACES}]", ""), cells)
    problem = f"has {other!r} as its decimal mark, where other cells or decimal= have {decimal!r}."
    refuse(are(cells, rf"[-+−]?\d*[{other}]\d+(?:[eE].*)?"), problem)
    cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "−", "-")
    refuse(
        np.asarray(cells.is_valid()) & ~are(cells, _PLAIN),
        "is not a number. Correct it; or, if it stands for no value, list it in missing=; or, if "
        "its whole row or column describes rather than measures, name that in metadata=.",
    )
    return _convert(pc.utf8_ltrim(cells, "+"), dialect)


def shows(cells: pa.ChunkedArray, mark: str) -> bool:
    """Look for a cell in which a mark can only be the decimal one, such as 0,5 or 12.25."""
    pattern = rf"[-+−]?[\d{_OTHER[mark]}{_SPACES}]*[{mark}]\d+(?:[eE].*)?"
    parts = (cells[:1000], cells)
    return any((are(part, pattern) & ~are(part, _EITHER.format(mark))).any() for part in parts)


def _without_gaps(cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    gaps = pa.array([*NO_VALUE, *dialect.missing], cells.type)
    return pc.if_else(pc.is_in(cells, gaps), None, cells)


def _convert(cells: pa.ChunkedArray, dialect: Dialect) -> Floats:
    def convert(part: pa.Array) -> pa.Array:
        with suppress(pa.ArrowInvalid):
            part[:1000].cast("float64")  # each cell that fails is slow, so try a few first
            return part.cast("float64")
        return _without_gaps(part, dialect).cast("float64")

    return np.concatenate(side_by_side(convert, cells.chunks))
