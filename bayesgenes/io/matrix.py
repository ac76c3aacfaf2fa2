"""Separate a table into values, ids and annotation."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, check_sample_ids, counted
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Layout
from bayesgenes.io.orientation import orient
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable, find_name


def cut(
    table: Table,
    id_column: int | None,
    rows: Any,
    columns: Any,
    about: Sequence[int] = (),
    names: Sequence[str] = (),
    samples_in: str = "columns",
) -> Contents:
    """Read a block as values. The other columns describe its rows, and ``about`` its columns."""
    if not len(rows) or not len(columns):
        raise ValueError(
            f"{table.name} has no columns of values; its header is {name_some(table.header)}. If "
            "that is not how its first row should be read, see separator= and skip_lines=."
        )
    ids, names = _ids(table, id_column), names or [table.header[column] for column in columns]
    others = sorted(set(range(len(table.header))) - {id_column, *columns})
    by_row = table.frame([c for c in others if table.header[c] or any(table.text(c))])
    by_row = by_row.set_axis(ids).iloc[rows]
    by_column = pd.DataFrame(index=names)
    for field, row in zip(tell_apart([ids[row] for row in about]), about, strict=True):
        by_column[field] = table.row(row, columns)
    if samples_in == "rows":
        remedy = "If the ids are in another column, name it with id_column=."
        check_sample_ids(table.name, list(by_row.index), lambda i: table.place(rows[i]), remedy)
        return Contents(table.name, table.values(rows, columns), by_row, by_column)
    remedy = (
        "If the header holds class codes, pass header_labels=True; if the column is not a sample, "
        "name it in metadata=."
    )
    check_sample_ids(table.name, names, lambda i: f"column {columns[i] + 1:,}", remedy)
    return Contents(table.name, table.values(rows, columns).T, by_column, by_row)


def read_matrix(table: Table, layout: Layout, sheet: Sheet | None) -> Contents:
    """Read a table whose layout is not fixed."""
    if not isinstance(table, TypedTable) and not layout.header_labels:
        _refuse_values_as_header(table, layout)
    if runs := set() if layout.samples_in == "rows" else _runs(table, sheet):
        proteins = table.called(vocabulary.PROTEIN_GROUPS)[0] + 1
        layout = replace(layout, id_column=layout.id_column or proteins, samples_in="columns")
    samples_in, id_column = orient(table, layout, None if runs else sheet)
    ids, titles = _ids(table, id_column), list(map(table.title, range(len(table.header))))
    for name in layout.metadata:
        if not _positions(titles + ids, [name]):
            raise ValueError(f"metadata= names {name!r}, which is not in {table.name}.")

    # Each axis may have entries that describe the other, by name or by custom.
    about, described = _positions(ids, layout.metadata), _positions(titles, layout.metadata)
    if samples_in == "rows":
        described |= _about_samples(titles, table.keys, table.text, layout, sheet)
        columns = _value_columns(table, id_column, described, layout.known_genes)
    else:
        described |= set(table.called(vocabulary.GENE_ANNOTATION))
        described |= {c for c, name in enumerate(table.header) if layout.header_labels and not name}
        listed = sheet.find(table.header) if sheet else {}
        columns = sorted(runs - described) or _value_columns(table, id_column, described, listed)
        cells = partial(table.row, columns=columns)
        about |= _about_samples(ids, list(map(str.lower, ids)), cells, layout, sheet)
    rows, notes = table.above_totals(ids[-1])
    about.discard(len(rows))

    rows, n = np.delete(rows, list(about)), len(columns)
    names = [f"s{i + 1:0{len(str(n))}}" for i in range(n)] if layout.header_labels else []
    contents = cut(table, id_column, rows, columns, sorted(about), names, samples_in)
    if kept := list(contents.samples.columns):
        across = "row" if samples_in == "columns" else "column"
        notes.append(f"Kept {counted(kept, across)} as sample annotation, not genes.")
    if samples_in == "columns" and (kept := list(contents.genes.columns)):
        notes.append(f"Kept {counted(kept, 'column')} as gene annotation.")
    if id_column is None:
        notes.append(f"{table.name} has no column of ids, so its rows were numbered.")
    elif samples_in == "rows" and table.header[id_column] and id_column not in table.text_columns:
        notes.append(f"The numbers in {titles[id_column]!r} are the sample ids.")
    if layout.header_labels:
        contents.samples["class"], contents.label = [table.header[c] for c in columns], "class"
    return replace(contents, notes=notes)


def _value_columns(
    table: Table, id_column: int | None, described: set[int], certain: Container[str]
) -> list[int]:
    """Return the columns with ``certain`` names, and the others that hold numbers."""
    empty = (c for c, name in enumerate(table.header) if not (name or any(table.text(c))))
    others = described.union(empty, table.text_columns, [0] * table.has_row_numbers)
    others = {column for column in others if table.header[column] not in certain}
    return [c for c in range(len(table.header)) if c not in others and c != id_column]


def _about_samples(
    names: list[str], keys: list[str], cells: Callable, layout: Layout, sheet: Sheet | None
) -> set[int]:
    """Return which would-be genes are a label, an age or the like, or a column of the sheet."""
    usual = set(vocabulary.SAMPLE_ANNOTATION)
    found = {p for p, key in enumerate(keys) if key in usual and names[p] not in layout.known_genes}
    if sheet:
        shared = _positions(names, sheet.table.header)
        found |= {p for p in shared if sheet.has_copy(names[p], cells(p))}
    return found | _positions(names, layout.wanted)


def _runs(table: Table, sheet: Sheet | None) -> set[int]:
    """Return the samples of a table of proteins, which has several kinds of column for each.

    They are of the kind that the sheet names, or else of the best kind.
    """
    if not table.called(vocabulary.PROTEIN_GROUPS):
        return set()
    named = sheet.table.text(sheet.best(table.header)[0]) if sheet else []
    listed = _positions(table.header, named)
    kinds = [
        set(np.flatnonzero(vocabulary.are(table.header, kind)).tolist()) for kind in vocabulary.RUNS
    ]
    if listed and any(kinds):
        return listed.union(*(kind for kind in kinds if kind & listed))
    return next((kind for kind in kinds if kind), set())


def _positions(names: Sequence[str], wanted: Iterable[str]) -> set[int]:
    found = (find_name(names, name) for name in wanted if name)
    return {position for position in found if position is not None}


def _ids(table: Table, id_column: int | None) -> list[str]:
    return list(map(str, table.rows + 1)) if id_column is None else table.text(id_column)


def _refuse_values_as_header(table: Table, layout: Layout) -> None:
    corner = table.header[0]
    if not corner or table.keys[0] in vocabulary.ID_COLUMNS:
        return
    words = {0, *table.text_columns}
    names = [name for column, name in enumerate(table.header) if column not in words]
    numbers = [name for name in names if is_number(name)]
    is_measured = any("." in name or "," in name or name[0] == "-" for name in numbers)
    is_gene = corner in layout.known_genes and not is_number(corner)
    if 2 * len(numbers) > len(names) and (
        is_measured or is_gene or vocabulary.are([corner], vocabulary.GENE_ID)[0]
    ):
        raise ValueError(
            f"{table.name} seems to have no header: its first row is {name_some(table.header)}. "
            "Add a row of ids. If these are ids, call the first cell 'id'."
        )
