"""The options of ``read``, and the files that a command reads and writes."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from bayesgenes.cli.options import FILE, together
from bayesgenes.io.writes import check_destination, write_together

if TYPE_CHECKING:
    import pandas as pd

    from bayesgenes.data.dataset import Dataset


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"needs an = sign, as in LumA=luminal; got {text!r}.")
    return name, value


def _renamed(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    return dict(map(_pair, texts)) or None


def _chosen(_context: Any, _option: Any, texts: tuple[str, ...]) -> Any:
    """Return sample ids, or the values wanted of each column."""
    if not any("=" in text for text in texts):
        return list(texts) or None
    if not all("=" in text for text in texts):
        raise click.BadParameter("takes either sample ids or COLUMN=VALUE, not both at once.")
    values: dict[str, list[str]] = {}
    for column, value in map(_pair, texts):
        values.setdefault(column, []).append(value)
    return values


def _column(_context: Any, _option: Any, text: str | None) -> str | int | None:
    return int(text) if text and text.isdecimal() else text


def _several(name: str, metavar: str, help: str, callback: Any = None) -> Any:
    return option(
        name, multiple=True, metavar=metavar, callback=callback, help=f"{help} Repeatable."
    )


_NUMBERED: dict[str, Any] = {"metavar": "COLUMN", "callback": _column}

reading = together(
    click.argument("source", metavar="EXPRESSION", type=click.Path(exists=True, path_type=Path)),
    option(
        "--samples",
        type=FILE,
        multiple=True,
        help="A sheet of samples or of patients, matched by id, or a CLS file. Repeatable.",
    ),
    option("--label", metavar="COLUMN", help="The column of classes."),
    option("--continuous", is_flag=True, help="The --label column holds a number, not classes."),
    option("--time", metavar="COLUMN", help="The column of survival or follow-up times."),
    option(
        "--event", metavar="COLUMN[=VALUE]", help="The column that tells events from censoring."
    ),
    option("--group", metavar="COLUMN", help="Samples that belong together, such as a patient's."),
    option("--batch", metavar="COLUMN", help="The column of batches."),
    option(
        "--covariate",
        "covariates",
        multiple=True,
        metavar="COLUMN",
        help="A column to allow for, such as age. Repeatable.",
    ),
)
layout = together(
    _several("--classes", "CLASS", "Keep only this class."),
    _several("--merge", "OLD=NEW", "Give a class a new name.", _renamed),
    _several("--keep", "ID|COLUMN=VALUE", "Keep only these samples.", _chosen),
    _several("--drop", "ID|COLUMN=VALUE", "Leave out these samples.", _chosen),
    option("--exact-labels", is_flag=True, help="Tell apart labels that differ only in case."),
    option("--annotation", type=FILE, help="A table of genes, whose symbols join the ids."),
    option("--symbol", metavar="COLUMN", help="The column of gene symbols."),
    option("--samples-in", type=click.Choice(["rows", "columns"]), help="If ids do not tell."),
    option("--id-column", **_NUMBERED, help="The ids in EXPRESSION, by name or number."),
    option("--sample-id", **_NUMBERED, help="The ids in the sheet, by name or number."),
    _several("--metadata", "NAME", "A row or column of numbers that is annotation."),
    option("--header-labels", is_flag=True, help="The header holds classes instead of ids."),
    option("--pivot", nargs=3, metavar="SAMPLE GENE VALUE", help="The columns of a long table."),
    option("--worksheet", metavar="NAME", help="The worksheet or R object of EXPRESSION."),
    option("--samples-worksheet", metavar="NAME", help="The worksheet of the sample sheet."),
    option("--annotation-worksheet", metavar="NAME", help="The worksheet of the annotation."),
    option("--layer", metavar="NAME", help="A layer of an .h5ad file, or raw."),
    option("--skip-lines", default=0, help="Lines to pass over above the header."),
    option("--separator", metavar="MARK", help="The mark between cells, or tab."),
    option("--decimal", metavar="MARK", help="The mark before decimals."),
    _several("--missing", "TEXT", "A further cell that stands for no value."),
    option("--encoding", default="utf-8", help="The encoding of text files."),
)


def read_data(options: Mapping[str, Any], known_genes: Iterable[str] | None = None) -> Dataset:
    """Read with the options that ``reading`` and ``layout`` add to a command."""
    from bayesgenes.io.reading import read

    return read(**{**options, "classes": options["classes"] or None}, known_genes=known_genes)


def read_labelled(options: Mapping[str, Any]) -> Dataset:
    from bayesgenes.analysis.preparation import labelled

    return labelled(read_data(options))


def reserve(folder: Path | None, names: Iterable[str]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would replace an input."""
    if folder is None:
        return
    check_destination(folder, names)
    parameters = click.get_current_context().params
    inputs = [path for key, path in parameters.items() if isinstance(path, Path) and key != "out"]
    inputs += parameters.get("samples", ())
    for output in (folder / name for name in names):
        if output.exists() and any(map(output.samefile, inputs)):
            raise ValueError(f"The results would replace the input {output}. Choose another --out.")


def save_tables(folder: Path | None, tables: Mapping[str, pd.DataFrame]) -> None:
    from bayesgenes.analysis.tables import as_tsv

    if folder is not None:
        write_together(folder, {name: as_tsv(table) for name, table in tables.items()})
        announce(folder, tables)


def announce(folder: Path, names: Iterable[str]) -> None:
    click.echo(f"\nWrote {', '.join(str(folder / name) for name in names)}")


def show(lines: Iterable[str], table: pd.DataFrame) -> None:
    """Print paragraphs, wrapped if this is a terminal, and then a table."""
    width = min(shutil.get_terminal_size().columns, 100)
    for line in "\n".join(lines).strip().splitlines():
        click.echo(
            textwrap.fill(line, width, subsequent_indent="  ") if sys.stdout.isatty() else line
        )
    click.echo("\n" + table.to_string(float_format="{:.3f}".format, na_rep=""))
