"""Workbooks (xlsx, xls, xlsb, ods), through python-calamine."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayesgenes._helpers.results import name_some
from bayesgenes.io.extras import library_for
from bayesgenes.io.header import tabulate
from bayesgenes.io.limits import check_size
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import Table, as_text, find_name

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_ROWS_PROBED = 50


def read_table(path: Path, dialect: Dialect, option: str, expect: str = "") -> Table:
    """Read one worksheet. ``option`` is the argument of ``read`` that chooses it."""
    with library_for(path, "python_calamine") as calamine, path.open("rb") as file:
        if zipfile.is_zipfile(path):  # all but .xls, which is not compressed
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(part.file_size for part in archive.infolist()))
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        chosen = None if dialect.worksheet is None else find_name(names, dialect.worksheet)
        opened = names if chosen is None else [names[chosen]]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in opened}
        filled = [name for name, sheet in sheets.items() if sheet.height]
        if len(filled) > 1:
            tables = [name for name in filled if _could_be_data(sheets[name], expect)]
            filled = tables if len(tables) == 1 and dialect.worksheet is None else filled
    if chosen is None and (dialect.worksheet is not None or len(filled) > 1):
        problem = "several worksheets" if dialect.worksheet is None else f"no {dialect.worksheet!r}"
        advice = (
            " If its header holds class codes instead of sample ids, add header_labels=True; if "
            "it has several columns of ids, choose one with id_column=."
        )
        raise ValueError(
            f"{path.name} has {problem}. Choose one of {name_some(filled, 20)} with {option}=."
            + (advice if option == "worksheet" else "")
        )
    if not filled:
        raise ValueError(f"{path.name}: the worksheet {name_some(opened[:1])} is empty.")
    sheet = sheets[filled[0]]
    cells = sheet.to_python(skip_empty_area=False)
    left = sheet.start[1]
    rows = [
        (number, "\t".join([as_text(cell, dialect.decimal) for cell in row[left:]]))
        for number, row in enumerate(cells, 1)
    ]
    dialect = replace(dialect, separator=None)
    return tabulate(f"{path.name} ({filled[0]})", rows, dialect, unit="row", expect=expect)


def _could_be_data(sheet: Any, expect: str) -> bool:
    """Tell a table (with the expected column, or else with numbers) from a page of notes."""
    if min(sheet.height, sheet.width) < 2:
        return False
    cells = [as_text(cell) for row in sheet.to_python(nrows=_ROWS_PROBED) for cell in row]
    if expect:
        return any(cell.casefold() == expect.casefold() for cell in cells)
    return any(map(is_number, cells))
