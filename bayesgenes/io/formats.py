"""Send a source to the reader of its format."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgenes.io import binary, delimited, genepattern, geo, quantifiers, single_cell
from bayesgenes.io.contents import Contents
from bayesgenes.io.delimited import Text
from bayesgenes.io.limits import read_bytes
from bayesgenes.io.long import read_long
from bayesgenes.io.matrix import read_matrix
from bayesgenes.io.options import Dialect, Layout
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable
from bayesgenes.io.vocabulary import NOT_READ


def read_contents(
    source: Any, dialect: Dialect, layout: Layout, sheet: Sheet | None, layer: str | None
) -> Contents:
    """Read the expression values."""
    is_anndata = single_cell.is_anndata(source)
    path = None if is_anndata or isinstance(source, pd.DataFrame) else _path(source, "source")
    if is_anndata or (path and path.suffix.lower() == ".h5ad"):
        layout.require("An AnnData", "rows")
        return single_cell.read_anndata(path or source, layer)
    if layer is not None:
        raise ValueError(f"layer={layer!r} applies to AnnData only.")
    if path and (matrix := single_cell.find_matrix(path)):
        layout.require("A 10x matrix", "columns")
        return single_cell.read_10x(matrix, dialect)
    if path and path.is_dir():
        layout.require("A folder of quantifications", "columns")
        return quantifiers.read_folder(path, dialect)

    opened = _open(source, "source", dialect)
    if isinstance(opened, Text):
        if opened.opens_with(genepattern.CLS):
            genepattern.read_cls(opened)  # says so if they are continuous
            raise ValueError(f"{opened.name} is a CLS file of labels. Pass it as samples=.")
        if opened.opens_with(genepattern.GCT):
            layout.require("A GCT file", "columns")
            return genepattern.read_gct(opened, dialect)
        if opened.opens_with(geo.SERIES):
            layout.require("A GEO series matrix", "columns")
            return geo.read_series(opened, dialect)
        if opened.opens_with(geo.SOFT):
            raise ValueError(
                f"{opened.name} is a GEO SOFT file, whose values are not read. Read the series "
                "matrix, and pass this file as annotation=."
            )
        opened = delimited.read_table(opened, dialect)
    return (
        quantifiers.read_counts(opened, layout, path)
        or read_long(opened, layout, sheet)
        or read_matrix(opened, layout, sheet)
    )


def read_samples(source: Any, dialect: Dialect, label: str | None) -> Table | list[str]:
    """Read a sample sheet, or the labels of a CLS file."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or label or "class")
    opened = _open(source, "samples", dialect, label or "")
    if isinstance(opened, Table):
        return opened
    if opened.opens_with(genepattern.CLS) or ".cls" in Path(opened.name.lower()).suffixes[-2:]:
        return genepattern.read_cls(opened)
    if opened.opens_with(geo.SERIES):
        return TypedTable(opened.name, geo.read_sheet(opened), dialect)
    return delimited.read_table(opened, dialect, label or "")


def read_annotation(source: Any, dialect: Dialect, symbol: str | None) -> list[Table]:
    """Read a table of gene annotation, or one for each platform of a SOFT file."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "symbol")
    opened = _open(source, "annotation", dialect, symbol or "", until=geo.FIRST_SAMPLE)
    if isinstance(opened, Table):
        return [opened]
    parts = geo.tables(opened, "(?:platform|dataset)") or [opened]
    return [delimited.read_table(part, dialect, symbol or "") for part in parts]


def _open(
    source: Any, argument: str, dialect: Dialect, expect: str = "", until: bytes = b""
) -> Table | Text:
    """Return a table, or a text whose content will tell its format."""
    if isinstance(source, pd.DataFrame):
        return TypedTable(f"the {argument} table", source, dialect)
    path, option = _path(source, argument), f"{argument}_worksheet".removeprefix("source_")
    if path.is_dir():
        raise ValueError(f"{argument} must be a file, but {str(source)!r} is a folder.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in binary.WORKBOOKS and suffix == path.suffix.lower():
        return binary.read_workbook(path, dialect, option, expect)
    if suffix in binary.R_FILES:
        return binary.read_r(path, dialect, option, expect)
    if dialect.worksheet is not None:
        raise ValueError(f"{option}= applies to workbooks and R's files; {path.name} is neither.")
    if suffix in binary.PARQUET:
        return binary.read_parquet(path, dialect)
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
