"""``read``: from files to a ``Dataset``."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesgenes.data.dataset import Dataset, as_frame
from bayesgenes.data.scale import refuse_grouped_counts
from bayesgenes.data.symbols import KnownGenes
from bayesgenes.io import formats
from bayesgenes.io.annotation import add_symbols, attach, label_genes, tidy_genes
from bayesgenes.io.contents import Dialect, Layout
from bayesgenes.io.labels import Samples, as_list
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, find_name
from bayesgenes.io.vocabulary import MISSING, NO_NAME, are

Names = str | Iterable[str]


def read(
    source: Any,
    samples: Any = None,
    label: str | None = None,
    group: str | None = None,
    batch: str | None = None,
    *,
    continuous: bool = False,
    time: str | None = None,
    event: str | None = None,
    covariates: Names | None = None,
    classes: Names | None = None,
    merge: Mapping[str, str] | None = None,
    keep: Mapping[str, Names] | Names | None = None,
    drop: Mapping[str, Names] | Names | None = None,
    exact_labels: bool = False,
    annotation: Any = None,
    symbol: str | None = None,
    samples_in: str | None = None,
    known_genes: Iterable[str] | None = None,
    id_column: str | int | None = None,
    sample_id: str | int | None = None,
    metadata: Names = (),
    header_labels: bool = False,
    pivot: Iterable[str | int] = (),
    worksheet: str | None = None,
    samples_worksheet: str | None = None,
    annotation_worksheet: str | None = None,
    layer: str | None = None,
    skip_lines: int = 0,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Names = (),
    encoding: str = "utf-8",
) -> Dataset:
    """Read expression values with their labels, aligned by id.

    Ids and labels are text, as written. Whether samples are rows or columns is decided by the
    ids, never by the shape, and an ambiguous file is refused with the option that settles it.
    Values are not transformed. Read the result's ``notes``: they list all that was merged, left
    out or taken as annotation.

    Parameters
    ----------
    source : path, DataFrame or AnnData
        A table in text (plain or compressed), a workbook, Parquet, .rds or .RData; GCT, a GEO
        series matrix or .h5ad; a 10x folder; or the counts of one sample, or a folder of those.
    samples : path or DataFrame, or a list of them, optional
        Sheets of samples or of patients, matched by id, or a CLS file, matched by position.
    label, group, batch : str, optional
        Columns of the sheet, or of what ``source`` itself says of its samples. Samples of one
        group, such as a patient, are never split between folds.
    continuous : bool
        Read ``label`` as numbers, so that ``y`` is a ``Continuous``.
    time, event : str, optional
        Columns that make ``y`` a ``Survival``. If it is not plain which value marks the event, add
        it, as in ``event="status=2"``.
    covariates : str or list of str, optional
        Further such columns, such as age and sex: numbers if all their cells are, or else text.
        A few codes that count from 0 or 1 are categories.
    classes : list of str, optional
        Keep only these classes (after ``merge``). NA is a missing label unless it is listed here.
    merge : dict, optional
        New names for classes, as in ``{"LumA": "luminal", "LumB": "luminal"}``.
    keep, drop : dict or list, optional
        Samples to keep or leave out: by their values, as in ``{"split": "train"}``, or by id.
    exact_labels : bool
        Keep labels that differ only in case apart, as the genotypes Aa and AA need.
    annotation : path or DataFrame, optional
        A table of genes, or a GEO SOFT file. Its symbols join the ids, as in "1636_g_at (ABL1)".
    symbol : str, optional
        The column of symbols, in ``annotation`` or beside the values. One with a usual name, such
        as ``gene_name``, is found without this. Pass "" to keep the ids bare.
    samples_in : {"rows", "columns"}, optional
        Where the samples are, if the ids do not tell.
    known_genes : list of str, optional
        The genes of a model. They orient the file, and its genes take their labels.
    id_column, sample_id : str or int, optional
        The column of ids in ``source`` and in the sheet: a name, or a number counting from 1.
    metadata : list of str
        Columns or rows of ``source`` that hold numbers but are annotation.
    header_labels : bool
        The header holds each sample's class instead of its id, as in SAM's workbooks.
    pivot : three columns, optional
        The samples, genes and values of a long table, if they do not have usual names.
    worksheet, samples_worksheet, annotation_worksheet : str, optional
        The worksheet or the R object to read, where a file has several.
    layer : str, optional
        A layer of an AnnData, or "raw", to read instead of ``X``.
    skip_lines : int
        Lines of ``source`` to pass over, if its header is not found without help.
    separator, decimal, encoding : str, optional
        The marks between cells and before decimals in ``source``; the encoding of all text files.
    missing : list of str
        Further cells that stand for no value, such as "?" or "-999", in values and covariates.

    Returns
    -------
    Dataset
        ``X`` is (samples, genes) in the order of ``source``, and stays sparse. ``y`` may be None.

    Examples
    --------
    >>> values = pd.DataFrame({"gene": ["ABL1", "BCR"], "a": [9.1, 6.0], "b": [7.2, 6.1]})
    >>> sheet = pd.DataFrame({"sample": ["b", "a"], "class": ["control", "case"]})
    >>> data = read(values, samples=sheet, label="class")
    >>> data.y.to_dict(), data.X.loc["a"].to_dict()
    ({'a': 'case', 'b': 'control'}, {'ABL1': 9.1, 'BCR': 6.0})
    """
    separator = "\t" if separator in ("\\t", "tab") else separator
    dialect = Dialect(encoding, separator, decimal, (*as_list(missing),), skip_lines, worksheet)
    if (time is None) != (event is None) or (time and (label or continuous)):
        raise ValueError("Survival needs both time= and event=, and no label= or continuous=.")
    if continuous and label is None:
        raise ValueError("continuous= needs label= to name the column of numbers.")
    measured = as_list([time, event.partition("=")[0]] if event else label if continuous else None)
    adjusted, known = as_list(covariates), KnownGenes(as_list(known_genes))

    given = [] if samples is None else samples if isinstance(samples, list | tuple) else [samples]
    options = Dialect(encoding, worksheet=samples_worksheet, argument="samples", expect=label)
    listed = [formats.read_samples(each, options) for each in given]
    tables = [each for each in listed if isinstance(each, Table)]
    sheets = [Sheet(table, sample_id, measured + adjusted) for table in tables]
    sheets.sort(key=lambda sheet: bool(sheet.patient))  # the others name the patients
    conditions = [name for choice in (keep, drop) if isinstance(choice, Mapping) for name in choice]
    asked = as_list(filter(None, (label, group, batch, *measured, *adjusted, *conditions)))
    wanted = tuple(n for n in asked if all(find_name(t.header, n) is None for t in tables))
    described, long = tuple(as_list(metadata)), tuple(as_list(pivot))
    layout = Layout(samples_in, id_column, header_labels, known, described, long, wanted)

    contents = formats.read_contents(source, dialect, layout, next(iter(sheets), None), layer)
    refuse_grouped_counts(contents.values, contents.name, decimal)
    for cls in (each for each in listed if isinstance(each, list)):
        if len(cls) != len(contents.samples):
            raise ValueError(
                f"The CLS file has {len(cls):,} labels, but {contents.name} has "
                f"{len(contents.samples):,} samples. It has no ids, so the counts must agree."
            )
        contents.samples[label or "class"], contents.label = cls, label or "class"
        contents.notes.append("Labels were matched by position, since a CLS file has no ids.")
    for sheet in sheets:
        sheet.join(contents, group)
    contents.samples.index = pd.Index(contents.samples.index.tolist(), name="sample")
    about = Samples(contents, exact_labels, dialect, tables)
    label = None if measured else label or contents.label
    roles = {"label": label, "group": group or contents.group, "batch": batch}
    factors = about.choose(roles, classes, merge, keep, drop)
    y, groups, batches = (factors[r].infer_objects() if r in factors else None for r in roles)
    outcome = about.outcome(measured, event) if measured else y
    design = pd.DataFrame({c.name: c for c in map(about.variable, adjusted)}) if adjusted else None

    tidy_genes(contents, known)
    if is_annotated := annotation is not None:
        options = Dialect(encoding, worksheet=annotation_worksheet, argument="annotation")
        attach(contents, formats.read_annotation(annotation, replace(options, expect=symbol)))
    genes = label_genes(contents.genes, add_symbols(contents, symbol, is_annotated), known)
    table = _with_numbers(contents.samples, [column.name for column in factors.values()], NO_NAME)
    X, genes = as_frame(contents.values, table.index, genes.index), _with_numbers(genes, ["id"])
    return Dataset(X, outcome, groups, batches, table, genes, tuple(contents.notes), design)


def _with_numbers(table: pd.DataFrame, as_text: list[Any], gaps: Any = ()) -> pd.DataFrame:
    """Turn columns such as age into numbers. Codes with leading zeros stay text."""
    table = table.copy()
    for name, column in (each for each in table.items() if each[0] not in as_text):
        if (is_gap := column.isin(gaps)).any():
            table[name] = column = column.mask(is_gap)
        if pd.api.types.infer_dtype(column) == "string" and not are(column, r"(?s)0\d.*").any():
            with suppress(ValueError):
                table[name] = pd.to_numeric(column.mask(column.isin(MISSING)))
    return table
