"""Separate a table into values, ids and annotation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io import counters, vocabulary
from bayesgenes.io.contents import Contents, check_sample_ids, counted
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Layout
from bayesgenes.io.orientation import orient
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable, find_name

_TOTALS = ("total", "totals", "sum", "grandtotal")


def read_matrix(table: Table, layout: Layout, sheet: Sheet | None, sample: str) -> Contents:
    """Read a table whose layout is not fixed. ``sample`` is its name if it holds only one."""
    counts = counters.estimated_counts(table)
    if counts is not None and counts not in _positions(table.header, layout.metadata):
        _, id_column = orient(table, replace(layout, samples_in="columns"), None)
        contents = genes_in_rows(table, id_column, [counts], samples=[sample])
        contents.notes.append(f"Read {table.header[counts]!r} as one sample, called {sample!r}.")
        return contents
    if not isinstance(table, TypedTable):
        table = counters.restore_first_row(table)
        if not layout.header_labels:
            _refuse_values_as_header(table, layout)
    samples_in, id_column = orient(table, layout, sheet)
    ids = _ids(table, id_column)
    for name in layout.metadata:
        if not _positions([*map(table.title, range(len(table.header))), *ids], [name]):
            raise ValueError(
                f"metadata= names {name!r}, which is no row or column of {table.name}."
            )

    rows = list(range(len(table.rows)))
    has_totals = len(rows) > 1 and vocabulary.key(ids[-1]) in _TOTALS
    if has_totals:
        rows.pop()
    read = _samples_in_rows if samples_in == "rows" else _samples_in_columns
    contents = read(table, id_column, rows, layout, sheet)
    if has_totals:
        contents.notes.append(f"Left out the last row of {table.name}, {ids[-1]!r}.")
    if id_column is None:
        contents.notes.append(f"{table.name} has no column of ids, so its rows were numbered.")
    return contents


def genes_in_rows(
    table: Table,
    id_column: int | None,
    columns: Sequence[int],
    rows: Sequence[int] | None = None,
    samples: Sequence[str] | None = None,
) -> Contents:
    """Read ``columns`` as samples, and keep the other columns as gene annotation."""
    rows = range(len(table.rows)) if rows is None else rows
    _require_values(table, rows, columns)
    samples = samples or [table.header[column] for column in columns]
    check_sample_ids(
        table.name,
        samples,
        lambda i: f"column {columns[i] + 1:,}",
        "If the header holds class codes, pass header_labels=True; if the column is not a sample, "
        "name it in metadata=.",
    )
    genes = _annotation(table, id_column, rows, columns)
    return Contents(table.name, table.values(rows, columns).T, pd.DataFrame(index=samples), genes)


def _samples_in_columns(
    table: Table, id_column: int | None, rows: list[int], layout: Layout, sheet: Sheet | None
) -> Contents:
    header, ids = table.header, _ids(table, id_column)
    listed = sheet.best(header)[1] if sheet else {}
    described = _described(table, layout.metadata, vocabulary.GENE_ANNOTATION)
    if layout.header_labels:
        described |= {column for column, name in enumerate(header) if not name}
    columns = [
        column
        for column, name in enumerate(header)
        if column != id_column and (name in listed or column not in described)
    ]
    # Rows such as "class", under the header, describe the samples.
    about = _positions(ids, (*layout.wanted, *layout.metadata))
    usual = set(vocabulary.SAMPLE_ANNOTATION)
    about |= {
        row for row in rows if ids[row].lower() in usual and ids[row] not in layout.known_genes
    }
    for row in _positions(ids, sheet.table.header) if sheet else ():
        cells = table.row(row)
        if sheet and sheet.has_copy(ids[row], [cells[column] for column in columns]):
            about.add(row)
    names = [f"s{i:0{len(str(len(columns)))}}" for i in range(1, len(columns) + 1)]
    contents = genes_in_rows(
        table,
        id_column,
        columns,
        [row for row in rows if row not in about],
        names if layout.header_labels else None,
    )
    for row in sorted(about):
        cells = table.row(row)
        contents.samples[ids[row]] = [cells[column] for column in columns]
    if kept := list(contents.samples.columns):
        contents.notes.append(f"Kept {counted(kept, 'row')} as sample annotation, not genes.")
    if layout.header_labels:
        contents.samples["class"], contents.label = [header[c] for c in columns], "class"
    if kept := list(contents.genes.columns):
        contents.notes.append(f"Kept {counted(kept, 'column')} as gene annotation.")
    return contents


def _samples_in_rows(
    table: Table, id_column: int | None, rows: list[int], layout: Layout, sheet: Sheet | None
) -> Contents:
    described = _described(table, (*layout.wanted, *layout.metadata), vocabulary.SAMPLE_ANNOTATION)
    if sheet:
        shared = _positions(table.header, sheet.table.header)
        described |= {c for c in shared if sheet.has_copy(table.header[c], table.text(c))}
    columns = [
        column
        for column, name in enumerate(table.header)
        if column != id_column and (name in layout.known_genes or column not in described)
    ]
    ids = _ids(table, id_column)
    about = sorted(_positions(ids, layout.metadata))
    rows = [row for row in rows if row not in about]
    _require_values(table, rows, columns)
    samples = _annotation(table, id_column, rows, columns)
    check_sample_ids(
        table.name,
        list(samples.index),
        lambda i: table.place(rows[i]),
        "If the ids are in another column, name it with id_column=.",
    )
    genes = pd.DataFrame(index=[table.header[column] for column in columns])
    for row in about:
        cells = table.row(row)
        genes[ids[row]] = [cells[column] for column in columns]
    contents = Contents(table.name, table.values(rows, columns), samples, genes)
    if kept := list(samples.columns):
        contents.notes.append(f"Kept {counted(kept, 'column')} as sample annotation, not genes.")
    if id_column is not None and id_column not in table.text_columns and table.header[id_column]:
        contents.notes.append(f"The numbers in {table.header[id_column]!r} are the sample ids.")
    return contents


def _described(table: Table, named: Sequence[str], usual: Sequence[str]) -> set[int]:
    """Return the columns that hold annotation: text, named by the user, or usually so."""
    titles = [table.title(column) for column in range(len(table.header))]
    columns = _positions(titles, named)
    keys = set(usual)
    for column, name in enumerate(table.header):
        if vocabulary.key(name) in keys or not (name or any(table.text(column))):
            columns.add(column)
    return columns.union(table.text_columns, [0] * table.has_row_numbers)


def _positions(names: Sequence[str], wanted: Iterable[str]) -> set[int]:
    found = (find_name(names, name) for name in wanted if name)
    return {position for position in found if position is not None}


def _ids(table: Table, id_column: int | None) -> list[str]:
    if id_column is None:
        return [str(row) for row in range(1, len(table.rows) + 1)]
    return table.text(id_column)


def _annotation(
    table: Table, id_column: int | None, rows: Sequence[int], value_columns: Sequence[int]
) -> pd.DataFrame:
    others = sorted(set(range(len(table.header))) - {id_column, *value_columns})
    others = [column for column in others if table.header[column] or any(table.text(column))]
    ids = _ids(table, id_column)
    return table.frame(others, rows).set_axis([ids[row] for row in rows])


def _require_values(table: Table, rows: Sequence[int], columns: Sequence[int]) -> None:
    if not rows or not columns:
        raise ValueError(
            f"{table.name} has no columns of values; its header is {name_some(table.header)}. If "
            "that is not how its first row should be read, see separator= and skip_lines=."
        )


def _refuse_values_as_header(table: Table, layout: Layout) -> None:
    corner = table.header[0]
    if not corner or vocabulary.key(corner) in vocabulary.ID_COLUMNS:
        return
    words = {0, *table.text_columns}
    names = [name for column, name in enumerate(table.header) if column not in words]
    numbers = [name for name in names if is_number(name)]
    is_measured = any("." in name or "," in name or name[0] == "-" for name in numbers)
    is_gene = corner in layout.known_genes and not is_number(corner)
    if 2 * len(numbers) > len(names) and (
        is_measured or is_gene or vocabulary.GENE_ID.fullmatch(corner)
    ):
        raise ValueError(
            f"{table.name} seems to have no header: its first row is {name_some(table.header)}. "
            "Add a row of ids. If these are ids, call the first cell 'id'."
        )
