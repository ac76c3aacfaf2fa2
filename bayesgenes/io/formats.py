"""Send a source to the reader of its format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgenes.io import cls, counters, delimited, excel, gct, geo, h5ad, parquet
from bayesgenes.io.contents import Contents
from bayesgenes.io.matrix import read_matrix
from bayesgenes.io.options import Dialect, Layout
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable


def read_contents(
    source: Any, dialect: Dialect, layout: Layout, sheet: Sheet | None, layer: str | None
) -> Contents:
    """Read the expression values."""
    if h5ad.is_anndata(source):
        _fixed("An AnnData", "rows", layout)
        return h5ad.read_object(source, layer)
    if not isinstance(source, pd.DataFrame):
        source = _path(source, "source")
        if source.suffix.lower() == ".h5ad":
            _fixed("An AnnData", "rows", layout)
            return h5ad.read_file(source, layer)
    if layer is not None:
        raise ValueError(f"layer={layer!r} applies to AnnData only.")
    opened = _open(source, "source", dialect, "worksheet")
    sample = counters.sample_of_output(source) if isinstance(source, Path) else "sample"
    if isinstance(opened, Table):
        return read_matrix(opened, layout, sheet, sample)
    if cls.is_cls(opened):
        cls.read_labels(source.name, opened)  # says so if they are continuous
        raise ValueError(f"{source.name} is a CLS file: labels, not values. Pass it as samples=.")
    if gct.is_gct(opened):
        _fixed("A GCT file", "columns", layout)
        return gct.read_lines(source.name, opened, dialect)
    if geo.is_series_matrix(opened):
        _fixed("A GEO series matrix", "columns", layout)
        return geo.read_lines(source.name, opened, dialect)
    return read_matrix(delimited.read_table(source.name, opened, dialect), layout, sheet, sample)


def read_samples(source: Any, dialect: Dialect, label: str | None) -> Table | list[str]:
    """Read a sample sheet, or the labels of a CLS file."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or label or "class")
    opened = _open(source, "samples", dialect, "samples_worksheet", label or "")
    if isinstance(opened, Table):
        return opened
    name = Path(source).name
    if cls.is_cls(opened) or ".cls" in Path(name.lower()).suffixes[-2:]:
        return cls.read_labels(name, opened)
    if geo.is_series_matrix(opened):
        return TypedTable(name, geo.read_sheet(name, opened), dialect)
    return delimited.read_table(name, opened, dialect, label or "")


def read_annotation(source: Any, dialect: Dialect, symbol: str | None) -> Table:
    """Read a table of gene annotation."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "symbol")
    opened = _open(source, "annotation", dialect, "annotation_worksheet", symbol or "")
    if isinstance(opened, Table):
        return opened
    # GEO wraps its platform tables in lines that start with these marks.
    lines = ["" if line.startswith(("!", "^")) else line for line in opened]
    return delimited.read_table(Path(source).name, lines, dialect, symbol or "")


def _open(
    source: Any, argument: str, dialect: Dialect, worksheet_option: str, expect: str = ""
) -> Table | list[str]:
    """Return a table, or the lines of a text file, whose content will tell its format."""
    if isinstance(source, pd.DataFrame):
        return TypedTable(f"the {argument} table", source, replace(dialect, separator=None))
    path = _path(source, argument)
    if path.suffix.lower() in excel.SUFFIXES:
        return excel.read_table(path, dialect, worksheet_option, expect)
    if dialect.worksheet is not None:
        raise ValueError(f"{worksheet_option}= applies to workbooks, and {path.name} is not one.")
    if path.suffix.lower() in parquet.SUFFIXES:
        return parquet.read_table(path, dialect)
    return delimited.read_lines(path, dialect.encoding)


def _path(source: Any, argument: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"{argument} must be a path or a DataFrame; got {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_dir():
        raise ValueError(f"{argument} must be a file, but {str(source)!r} is a folder.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {str(source)!r} (given as {argument}).")
    return path


def _fixed(kind: str, samples_in: str, layout: Layout) -> None:
    """Refuse options that would otherwise be ignored."""
    if layout.samples_in not in (None, samples_in):
        raise ValueError(
            f"{kind} has samples in {samples_in}; got samples_in={layout.samples_in!r}."
        )
    for option in ("id_column", "header_labels", "metadata"):
        if getattr(layout, option):
            raise ValueError(f"{kind} has a fixed layout, so {option}= does not apply to it.")
