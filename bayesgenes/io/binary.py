"""Tables in binary files: workbooks, Parquet, and R's .rds and .RData."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Dialect
from bayesgenes.io.delimited import find_header, tabulate
from bayesgenes.io.limits import RefusedError, check_size, read_bytes
from bayesgenes.io.numbers import is_number
from bayesgenes.io.table import Table, TypedTable, as_text, find_name

_ROWS_PROBED = 50


@contextmanager
def library_for(path: Path, module: str) -> Iterator[Any]:
    """Import the reader of a format, and report its failure on a file as bad input."""
    package = module.split(".")[0].replace("_", "-")
    try:
        with warnings.catch_warnings(action="ignore"):  # they concern parts that are not used
            yield import_module(module)
    except ImportError as error:
        raise ImportError(f"To read {path.name}, run: python -m pip install {package}") from error
    except (MemoryError, PermissionError, RefusedError):
        raise
    except Exception as error:  # each library has its own types, and h5py raises OSError
        problem = f"is damaged, or holds something that {package} cannot read ({error!r})"
        raise ValueError(f"{path.name} {problem}. Save the table on its own.") from error


def read_workbook(path: Path, dialect: Dialect) -> Table:
    """Read one worksheet."""
    with library_for(path, "python_calamine") as calamine, path.open("rb") as file:
        if zipfile.is_zipfile(path):  # all but .xls, which is not compressed
            with zipfile.ZipFile(path) as archive:
                check_size(path, sum(part.file_size for part in archive.infolist()))
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        load = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
        name = _choose(path, names, lambda n: load(n).to_python(nrows=_ROWS_PROBED), dialect)
        sheet, name = load(name), f"{path.name} ({name})"
    rows = (
        (number, "\t".join([as_text(cell, dialect.decimal) for cell in row]))
        for number, row in enumerate(sheet.to_python(), 1 + (sheet.start or [0])[0])
        if number > dialect.skip_lines
    )
    return tabulate(name, *find_header(name, rows, dialect), dialect)


def read_parquet(path: Path, dialect: Dialect) -> Table:
    """Read a file as a table. An index saved by pandas becomes its first column."""
    with library_for(path, "pyarrow.parquet") as parquet, parquet.ParquetFile(path) as file:
        about = file.metadata
        encoded = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        # A zero takes eight bytes here and two in text, so sound files shrink further.
        check_size(path, max(encoded, 8 * about.num_rows * about.num_columns), ratio=1000)
        data = file.read().to_pandas()
    return TypedTable(path.name, data, dialect)


def read_r(path: Path, dialect: Dialect) -> Table:
    """Read a matrix or a data frame: the file's only object, or one of a list or a workspace."""

    def expand(constructor: Any, state: Any) -> Any:
        check_size(path, 8 * int(state.value[0]))  # R stores 1:n as its length alone
        return constructor(state)

    def data_frame(columns: Any, attributes: Any) -> pd.DataFrame:
        if len(columns) < len(attributes["names"]):  # rdata has kept one column of each name
            raise RefusedError(f"{path.name} repeats column names. Save as.matrix() of it instead.")
        return rdata.conversion.dataframe_constructor(columns, attributes)

    data = bytes(read_bytes(path, has_lines=False))
    with library_for(path, "rdata") as rdata:
        compact = dict(rdata.parser.DEFAULT_ALTREP_MAP)
        compact |= {k: partial(expand, v) for k, v in compact.items() if k.startswith(b"compact")}
        parsed = rdata.parser.parse_data(data, altrep_constructor_dict=compact)
        classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "data.frame": data_frame}
        found = rdata.conversion.convert(parsed, classes, default_encoding=dialect.encoding)
    tables = {
        str(name): part if isinstance(part, pd.DataFrame) else part.to_pandas()
        for name, part in (found if isinstance(found, dict) else {path.stem: found}).items()
        if (hasattr(part, "to_pandas") or isinstance(part, pd.DataFrame)) and part.ndim == 2
    }
    if not tables:
        raise ValueError(
            f"{path.name} holds no data frame, and no matrix of numbers with dimnames. Other "
            "objects are not read: in R, save as.matrix(assay(x)), exprs(x) or as.data.frame(x)."
        )
    tops = {n: [list(t), *t.head(_ROWS_PROBED).to_numpy().tolist()] for n, t in tables.items()}
    name = _choose(path, list(tables), tops.get, dialect)
    return TypedTable(path.name + f" ({name})" * (len(tables) > 1), tables[name], dialect)


def _choose(path: Path, names: list[str], top: Callable, dialect: Dialect) -> str:
    """Return the table asked for, or the only one with the expected name or else with numbers."""
    if (chosen := find_name(names, dialect.worksheet)) is not None:
        return names[chosen]
    tops, expect = {name: rows for name in names if (rows := top(name))}, dialect.expect
    fits = (lambda cell: cell.casefold() == expect.casefold()) if expect else is_number
    likely = [
        name
        for name, rows in tops.items()
        if min(len(rows), len(rows[0])) > 1 and any(fits(as_text(c)) for r in rows for c in r)
    ]
    if dialect.worksheet is None and (len(likely) == 1 or len(tops) < 2):
        return [*likely, *tops, *names][0]
    problem = "several tables" if dialect.worksheet is None else f"no {dialect.worksheet!r}"
    option = f"{dialect.argument}_worksheet".removeprefix("source_")
    advice = " For class codes as the header, add header_labels=True; to choose ids, id_column=."
    raise RefusedError(
        f"{path.name} has {problem}. Choose one of {name_some(tops, 20)} with {option}=."
        + advice * (option == "worksheet" and READERS.get(path.suffix.lower()) is read_workbook)
    )


READERS = dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook)
READERS |= dict.fromkeys([".parquet", ".pq"], read_parquet)
READERS |= dict.fromkeys([".rds", ".rdata", ".rda"], read_r)
