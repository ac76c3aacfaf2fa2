"""Send a source to the reader of its format."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgenes.io import archives, binary, quantifiers, single_cell
from bayesgenes.io.contents import Contents, Dialect, Layout
from bayesgenes.io.delimited import Text, read_table
from bayesgenes.io.limits import read_bytes
from bayesgenes.io.long import read_long
from bayesgenes.io.matrix import read_matrix
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable
from bayesgenes.io.vocabulary import NOT_READ


def read_contents(
    source: Any, dialect: Dialect, layout: Layout, sheet: Sheet | None, layer: str | None
) -> Contents:
    """Read the expression values."""
    is_anndata = all(hasattr(source, name) for name in ("obs_names", "var_names", "layers"))
    path = None if is_anndata or isinstance(source, pd.DataFrame) else _path(source, "source")
    if is_anndata or (path and path.suffix.lower() == ".h5ad"):
        layout.require("An AnnData", "rows")
        return single_cell.read_anndata(path or source, layer)
    if layer is not None:
        raise ValueError(f"layer={layer!r} applies to AnnData only.")
    if path and (path.is_dir() or ".mtx" in path.suffixes[-2:]):
        layout.require(path.name)
        return single_cell.read_10x(path, dialect) or quantifiers.read_folder(path, dialect)
    if isinstance(opened := _open(source, dialect), Text):
        if opened.opens_with(archives.CLS):
            archives.read_cls(opened)  # says so if they are continuous
            raise ValueError(f"{opened.name} is a CLS file of labels. Pass it as samples=.")
        if opened.opens_with(archives.SOFT):
            raise ValueError(f"{opened.name} is a GEO SOFT file, read only as annotation=.")
        readers = {archives.GCT: archives.read_gct, archives.SERIES: archives.read_series}
        for opening, read in readers.items():
            if opened.opens_with(opening):
                layout.require(opened.name)
                return read(opened, dialect)
        opened = read_table(opened, dialect)
    return (
        quantifiers.read_counts(opened, layout, path)
        or read_long(opened, layout, sheet)
        or read_matrix(opened, layout, sheet)
    )


def read_samples(source: Any, dialect: Dialect) -> Table | list[str]:
    """Read a sample sheet, or the labels of a CLS file."""
    if isinstance(opened := _open(source, dialect, "class"), Table):
        return opened
    if opened.opens_with(archives.CLS) or ".cls" in Path(opened.name.lower()).suffixes[-2:]:
        return archives.read_cls(opened)
    if opened.opens_with(archives.SERIES):
        return TypedTable(opened.name, archives.read_sheet(opened), dialect)
    return read_table(opened, dialect)


def read_annotation(source: Any, dialect: Dialect) -> list[Table]:
    """Read a table of gene annotation, or one for each platform of a SOFT file."""
    if isinstance(opened := _open(source, dialect, "symbol", archives.FIRST_SAMPLE), Table):
        return [opened]
    parts = archives.tables(opened, "platform|dataset") or [opened]
    return [read_table(part, dialect) for part in parts]


def _open(source: Any, dialect: Dialect, column: str = "", until: bytes = b"") -> Table | Text:
    """Return a table, or a text whose content tells its format. ``column`` names a bare Series."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or dialect.expect or column)
    if isinstance(source, pd.DataFrame):
        return TypedTable(f"the {dialect.argument} table", source, dialect)
    if (path := _path(source, dialect.argument)).is_dir():
        raise ValueError(f"{dialect.argument} must be a file, but {str(source)!r} is a folder.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    read = binary.READERS.get(suffix)
    if dialect.worksheet is not None and read in (None, binary.read_parquet):
        raise ValueError(f"{path.name} has no worksheets; got {dialect.worksheet!r}.")
    if read:
        return read(path, dialect)
    remedy = next((say for suffixes, say in NOT_READ.items() if suffix in suffixes.split()), "")
    if not remedy:
        text = Text(path.name, read_bytes(path, until=until), dialect.encoding)
        if not text.opens_with(r"<[?!a-z][^>\t,]*>\s*(<|\n|$)|[\[{]\s*[\"\[{]|.*\x00"):
            return text
        remedy = "It is markup, JSON or binary. If it is a table in UTF-16, give its encoding=."
    raise ValueError(f"{path.name} is in a format that is not read. {remedy}")


def _path(source: Any, argument: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{argument} must be a path or a DataFrame; got {type(source).__name__}.")
    if not (path := Path(source).expanduser()).exists():
        raise FileNotFoundError(f"There is no file {str(source)!r} (given as {argument}).")
    return path
