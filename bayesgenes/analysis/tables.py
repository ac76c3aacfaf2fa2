"""Tables as tab-separated text that is safe to open in a spreadsheet."""

import re
from typing import Any

import numpy as np
import pandas as pd

# Spreadsheets run a cell that starts like this, unless it is a lone sign or a plain number.
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_tsv(table: pd.DataFrame) -> str:
    """Return a table with its index. Text that a spreadsheet would run gets a leading apostrophe.

    >>> as_tsv(pd.DataFrame({"effect": [-1.5]}, pd.Index(["=1+1"], name="gene"))).split()
    ['gene', 'effect', "'=1+1", '-1.5']
    """
    table = table.reset_index(allow_duplicates=True)
    for place, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind == "f":  # thrice as fast as float_format
            numbers = table.iloc[:, place].tolist()
            table.isetitem(place, np.array([f"{x:.6g}" if x == x else "" for x in numbers], object))
        elif not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(place, table.iloc[:, place].astype(object).map(_as_text))
    header = [_as_text(name) for name in table.columns]
    return table.to_csv(
        sep="\t", index=False, header=header, float_format="%.6g", lineterminator="\n"
    )


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The writer quotes a line feed but not a lone carriage return, which would start a new row.
    cell = cell.replace("\r", "\n")
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
