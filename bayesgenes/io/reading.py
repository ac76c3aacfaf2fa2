"""``read``: from files to a ``Dataset``."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes.data.dataset import Dataset, as_frame
from bayesgenes.data.symbols import KnownGenes
from bayesgenes.io import formats, labels
from bayesgenes.io.annotation import attach, label_genes, tidy_genes
from bayesgenes.io.contents import Contents, counted
from bayesgenes.io.numbers import MISSING
from bayesgenes.io.options import Dialect, Layout
from bayesgenes.io.outcomes import outcome_columns, outcome_of
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, find_name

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
    separator, decimal : str, optional
        The marks between cells and before decimals in ``source``.
    missing : list of str
        Further cells that stand for no value, such as "?" or "-999", in values and covariates.
    encoding : str
        The encoding of all text files.

    Returns
    -------
    Dataset
        With ``X`` of shape (n_samples, n_genes), in the order of ``source``. Sparse values stay
        sparse. ``y`` is None if there is no label.

    Examples
    --------
    >>> values = pd.DataFrame({"gene": ["ABL1", "BCR"], "a": [9.1, 6.0], "b": [7.2, 6.1]})
    >>> sheet = pd.DataFrame({"sample": ["b", "a"], "class": ["control", "case"]})
    >>> data = read(values, samples=sheet, label="class")
    >>> data.y.to_dict(), data.X.loc["a"].to_dict()
    ({'a': 'case', 'b': 'control'}, {'ABL1': 9.1, 'BCR': 6.0})
    """
    separator = "\t" if separator in ("\\t", "tab") else separator
    dialect = Dialect(
        encoding, separator, decimal, tuple(labels.as_list(missing)), skip_lines, worksheet
    )
    known = KnownGenes(labels.as_list(() if known_genes is None else known_genes))
    measured = outcome_columns(label, continuous, time, event)
    adjusted = measured + ([] if covariates is None else labels.as_list(covariates))

    given = [] if samples is None else samples if isinstance(samples, list | tuple) else [samples]
    options = Dialect(encoding, worksheet=samples_worksheet)
    listed = [formats.read_samples(each, options, label) for each in given]
    sheets = [Sheet(t, sample_id, label, adjusted) for t in listed if isinstance(t, Table)]
    sheets.sort(key=lambda sheet: bool(sheet.patient))  # the others name the patients

    def dialect_of(name: str) -> Dialect | None:
        tables = (sheet.table for sheet in reversed(sheets))
        return next((t.dialect for t in tables if find_name(t.header, name) is not None), None)

    conditions = [name for choice in (keep, drop) if isinstance(choice, Mapping) for name in choice]
    asked = (label, group, batch, *adjusted, *conditions)
    wanted = tuple(name for name in asked if name is not None and not dialect_of(name))
    described, long = (tuple(labels.as_list(names)) for names in (metadata, pivot or ()))
    layout = Layout(samples_in, id_column, header_labels, known, described, wanted, long)

    contents = formats.read_contents(source, dialect, layout, next(iter(sheets), None), layer)
    for by_position in (each for each in listed if isinstance(each, list)):
        _label_by_position(contents, by_position, label or "class")
    for sheet in sheets:
        sheet.join(contents, group)
    group = group or contents.group
    factors = _choose(
        contents,
        {"label": None if measured else label or contents.label, "group": group, "batch": batch},
        classes,
        merge,
        labels.choose_samples(contents, keep, drop, exact_labels),
        exact_labels,
    )
    roles = dict.fromkeys(adjusted, "covariate") | dict.fromkeys(measured, "outcome")
    columns = [
        labels.covariate(contents, name, exact_labels, dialect, dialect_of(name), roles[name])
        for name in adjusted
    ]

    tidy_genes(contents, known)
    if annotation is not None:
        options = Dialect(encoding, worksheet=annotation_worksheet)
        attach(contents, formats.read_annotation(annotation, options, symbol))
    genes = label_genes(contents, symbol, annotation is not None, known)

    ids = pd.Index(contents.samples.index.tolist(), name="sample")
    y, groups, batches = (
        pd.Series(factors[role].tolist(), ids, name=factors[role].name) if role in factors else None
        for role in ("label", "group", "batch")
    )
    if measured:
        y = outcome_of([column.set_axis(ids) for column in columns[: len(measured)]], event)
        columns = columns[len(measured) :]
    taken = [column.name for column in factors.values()]
    about = contents.samples.set_axis(ids)
    about = about.mask(about.isin(labels.NO_NAME) & ~about.columns.isin(taken))
    return Dataset(
        as_frame(contents.values, ids, genes.index),
        y,
        groups,
        batches,
        _with_numbers(about, taken),
        _with_numbers(genes, ["id"]),
        tuple(contents.notes),
        pd.DataFrame({c.name: c.values for c in columns}, ids) if columns else None,
    )


def _label_by_position(contents: Contents, classes: list[str], name: str) -> None:
    if len(classes) != len(contents.samples):
        raise ValueError(
            f"The CLS file has {len(classes):,} labels, but {contents.name} has "
            f"{len(contents.samples):,} samples. A CLS file has no ids, so the counts must agree."
        )
    contents.samples[name], contents.label = classes, name
    contents.notes.append("Labels were matched by position, since a CLS file has no ids.")


def _choose(
    contents: Contents,
    names: dict[str, str | None],
    classes: Names | None,
    merge: Mapping[str, str] | None,
    chosen: np.ndarray,
    exact: bool,
) -> dict[str, pd.Series]:
    """Leave out the samples not chosen, and return the label, group and batch of the others."""
    notes = contents.notes
    factors = {role: labels.column_of(contents, name, role) for role, name in names.items() if name}
    named = labels.as_list([] if classes is None else classes) + labels.as_list(merge or [])
    gaps = {"label": labels.NO_NAME.difference(named), "group": MISSING, "batch": labels.NO_NAME}
    factors = {role: column.mask(column.isin(gaps[role]), "") for role, column in factors.items()}
    if not exact:
        factors = {role: labels.unify(column, notes) for role, column in factors.items()}
    if "label" not in factors and (merge or classes is not None):
        raise ValueError("classes= and merge= need a label: name its column with label=.")
    if merge:
        factors["label"] = labels.merge_classes(factors["label"], merge, exact, notes)
    if classes is not None:
        chosen = chosen & labels.matching(factors["label"], classes, "classes", exact)
    if not chosen.any():
        raise ValueError("No sample is left after keep=, drop= and classes=. Loosen one of them.")
    if left_out := list(contents.samples.index[~chosen]):
        notes.append(f"Left out {counted(left_out, 'sample')}, as asked.")
    contents.take(chosen)
    factors = {role: column[chosen] for role, column in factors.items()}
    for role, column in factors.items():
        labels.require_filled(column, role)
    return factors


def _with_numbers(table: pd.DataFrame, as_text: list[Any]) -> pd.DataFrame:
    """Turn columns such as age into numbers. Codes with leading zeros stay text."""
    table = table.copy()
    for name in table.columns.difference(as_text, sort=False):
        column = table[name]
        if pd.api.types.infer_dtype(column) != "string" or column.str.match(r"0\d").any():
            continue
        with suppress(ValueError):
            table[name] = pd.to_numeric(column.mask(column.isin(MISSING)))
    return table
