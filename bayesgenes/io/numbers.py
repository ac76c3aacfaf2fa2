"""Turn the text of value cells into numbers, without guessing at an ambiguous one.

The cells are handled as one string with a cell on each line. pandas' C parser then sees a single
column, and is as quick on 20,000 columns as on 20,000 rows.
"""

import csv
import io
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats
from bayesgenes.io.options import Dialect

MISSING = frozenset(
    ["", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "None"]
)
# qPCR's word for no amplification. In a sample sheet it may well be a class.
NO_VALUE = MISSING | {"Undetermined", "undetermined", "UNDETERMINED"}

_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
_ANY_STYLE = re.compile(r"[-+−]?(?:[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?|(?i:inf|infinity))")
# A cell such as 1,234: either a little over one, or over a thousand.
_EITHER = r"[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"
_GROUPED = r"^[-+]?[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+(?:[{decimal}][0-9]*)?$"
_SPACES = " \xa0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_IS_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)

# Says where the cell with a given position is.
Place = Callable[[int], str]


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in any country's style."""
    return _ANY_STYLE.fullmatch(cell) is not None


def parse(cells: str, dialect: Dialect, place: Place) -> Floats:
    """Return the number on each line of ``cells``; NaN for a missing one."""
    if not cells.isascii() or " " in cells:
        cells = re.sub(rf"[{_SPACES}]+$|^[{_SPACES}]+", "", cells, flags=re.M).replace("−", "-")
    if dialect.missing:
        cells = re.sub(rf"^(?:{'|'.join(map(re.escape, dialect.missing))})$", "", cells, flags=re.M)
    decimal = dialect.decimal or _decimal_mark(cells, dialect.separator, place)
    if any(mark in cells for mark in _OTHER_MARK[decimal] + _SPACES):
        cells = _ungroup(cells, decimal, dialect.decimal is not None, place)
    plain = cells.replace(",", ".") if decimal == "," else cells
    try:
        return _convert(plain)
    except ValueError:
        allowed = "|".join([_PLAIN, *map(re.escape, NO_VALUE)])
        wrong = re.search(rf"^(?!(?:{allowed})$).+", plain, flags=re.M)
        if wrong is None:
            raise
        raise ValueError(
            f"{_show(cells, wrong, place)} is not a number. Correct it; or, if it stands for no "
            "value, list it in missing=; or, if its whole row or column describes rather than "
            "measures, name that in metadata=."
        ) from None


def _convert(cells: str) -> Floats:
    # Before pandas 3.1 the quick parser is exact up to 15 digits only, so longer numbers get the
    # slow one. Since then it is always exact, and the option is deprecated.
    is_long = _IS_OLD_PANDAS and re.search(r"[0-9.]{17}", cells[:100_000]) is not None
    return pd.read_csv(
        io.BytesIO(f"0\n{cells}\n".encode()),  # the 0 keeps an empty first cell from being skipped
        sep="\t",
        header=None,
        dtype=np.float64,
        na_values=NO_VALUE,
        keep_default_na=False,
        skip_blank_lines=False,
        quoting=csv.QUOTE_NONE,
        **({"float_precision": "round_trip"} if is_long else {}),
    ).to_numpy()[1:, 0]


def _decimal_mark(cells: str, separator: str | None, place: Place) -> str:
    """Find a cell that can be read in one way only, such as 0,5 or 12.25."""
    if "," not in cells and separator != ";":
        return "."
    for mark in ".,":
        either = _EITHER.format(mark=mark)
        proof = rf"^(?!{either})[-+]?[0-9{_OTHER_MARK[mark]}{_SPACES}]*[{mark}][0-9]+(?:[eE].*)?$"
        if mark in cells and re.search(proof, cells, flags=re.M):
            return mark
    if doubt := re.search("^" + _EITHER.format(mark=".,"), cells, flags=re.M):
        raise _ambiguous(cells, doubt, place)
    return "."


def _ungroup(cells: str, decimal: str, is_certain: bool, place: Place) -> str:
    """Take out thousands separators, and refuse the other mark wherever it is not one."""
    other = _OTHER_MARK[decimal]
    if not is_certain and (doubt := re.search("^" + _EITHER.format(mark=other), cells, flags=re.M)):
        raise _ambiguous(cells, doubt, place)
    marks = other + _SPACES
    removal = str.maketrans("", "", marks)
    grouped = _GROUPED.format(marks=marks, decimal=decimal)
    cells = re.sub(grouped, lambda match: match[0].translate(removal), cells, flags=re.M)
    if stray := re.search(rf"^[-+]?[0-9]*[{other}][0-9]+(?:[eE].*)?$", cells, flags=re.M):
        source = f"decimal={decimal!r} was given" if is_certain else f"other cells use {decimal!r}"
        raise ValueError(
            f"{_show(cells, stray, place)} has {other!r} as its decimal mark, but {source}. "
            "Use one decimal mark throughout."
        )
    return cells


def _ambiguous(cells: str, doubt: re.Match[str], place: Place) -> ValueError:
    return ValueError(
        f"{_show(cells, doubt, place)} is ambiguous: its mark may be a decimal mark or separate "
        "thousands. Say which is the decimal mark, with decimal='.' or decimal=','."
    )


def _show(cells: str, match: re.Match[str], place: Place) -> str:
    position = cells.count("\n", 0, match.start())
    return f"{place(position)}: {cells[match.start() : match.end()][:60]!r}"
