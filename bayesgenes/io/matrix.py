"""Separate a table into values, ids and annotation. Its ids orient it, and never its shape."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, Layout, check_sample_ids
from bayesgenes.io.numbers import is_number
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table, TypedTable, find_name
from bayesgenes.io.vocabulary import GENE_ID, ID_COLUMNS, SAMPLE_ID, SYMBOL_COLUMNS, are

_IDS_PROBED = 2000


def cut(
    table: Table, ids_in: int | None, rows: Any, columns: Any, names: Any = (), turn: bool = False
) -> Contents:
    """Read a block, with samples in columns unless ``turn``. Other rows and columns describe it."""
    if not len(rows) or not len(columns):
        raise ValueError(
            f"{table.name} has no columns of values; its header is {name_some(table.header)}. If "
            "that is not how its first row should be read, see separator= and skip_lines=."
        )
    ids, names = table.text(ids_in), names or [table.header[column] for column in columns]
    by_row = table.frame([ids_in, *columns]).set_axis(pd.Index(np.array(ids, object))).iloc[rows]
    about = np.delete(table.rows, rows).tolist()
    fields = zip(tell_apart([ids[row] for row in about]), about, strict=True)
    by_column = pd.DataFrame({field: table.row(row, columns) for field, row in fields}, names)
    if turn:
        remedy = "If the ids are in another column, name it with id_column=."
        check_sample_ids(table.name, list(by_row.index), lambda i: table.place(rows[i]), remedy)
        return Contents(table.name, table.values(rows, columns), by_row, by_column)
    remedy = "If these are classes, pass header_labels=True; if it is no sample, use metadata=."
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
    ids, titles, turn = table.text(id_column), table.titles, samples_in == "rows"
    if unknown := [name for name in layout.metadata if find_name(titles + ids, name) is None]:
        raise ValueError(f"metadata= names {name_some(unknown)}, which is not in {table.name}.")

    def of_samples(names: list[str], keys: Iterable[str], cells: Callable) -> set[int]:
        """Find would-be genes that are a label, an age or the like, or a column of the sheet."""
        usual, known = set(vocabulary.SAMPLE_ANNOTATION), layout.known_genes
        found = {p for p, key in enumerate(keys) if key in usual and names[p] not in known}
        shared = _positions(names, sheet.table.header if sheet else [])
        found |= {p for p in shared if sheet and sheet.has_copy(names[p], cells(p))}
        return found | _positions(names, layout.wanted)

    # Each axis may have entries that describe the other. Words do, unless their name is certain.
    about, described = _positions(ids, layout.metadata), _positions(titles, layout.metadata)
    annotation = set(table.called(vocabulary.GENE_ANNOTATION))
    nameless = [column for column, name in enumerate(table.header) if not name]
    described.update(c for c in nameless if layout.header_labels or not any(table.text(c)))
    described.update(table.text_columns, [0] * table.has_row_numbers)
    described |= of_samples(titles, table.keys, table.text) if turn else annotation
    certain = layout.known_genes if turn else sheet.find(titles) if sheet else {}
    described = {column for column in described if titles[column] not in certain}
    columns = sorted((runs or set(table.columns)) - described - {id_column})
    if not turn:
        about |= of_samples(ids, map(str.lower, ids), partial(table.row, columns=columns))
    rows, n = np.setdiff1d(table.above_totals(ids), list(about), assume_unique=True), len(columns)
    names = [f"s{i + 1:0{len(str(n))}}" for i in range(n) if layout.header_labels]
    contents = cut(table, id_column, rows, columns, names, turn)
    sample_part, gene_part = ("column", "row") if turn else ("row", "column")
    contents.note("Kept {} as sample annotation, not genes.", contents.samples.columns, sample_part)
    contents.note("Kept {} as gene annotation.", contents.genes.columns, gene_part)
    if id_column is None:
        contents.notes.append(f"{table.name} has no column of ids, so its rows were numbered.")
    elif turn and table.header[id_column] and id_column not in table.text_columns:
        contents.notes.append(f"The numbers in {titles[id_column]!r} are the sample ids.")
    if layout.header_labels:
        contents.samples["class"], contents.label = [table.header[c] for c in columns], "class"
    return contents


def orient(table: Table, layout: Layout, sheet: Sheet | None) -> tuple[str, int | None]:
    """Return where the samples are, and the column with the ids of the rows, if there is one."""
    candidates = _id_columns(table, layout, sheet)
    usual = candidates[0] if candidates else None
    header = [name for column, name in enumerate(table.header) if column != usual]
    ids = [] if usual is None else table.text(usual)
    given = layout.samples_in or ("columns" if layout.header_labels else None)
    patients = find_name(table.header, sheet.patient) if sheet else None
    if patients is not None and not table.is_unique(patients):  # it says whose each sample is
        return "rows", next((c for c in candidates if c != patients), None)

    def best_column(find: Callable) -> tuple[int | None, int]:
        counts = {column: len(find(table.text(column))) for column in candidates}
        return max(counts.items(), key=lambda item: item[1], default=(None, 0))

    sample_column, by_sheet, known = usual, None, layout.known_genes.among
    if sheet:
        found, in_rows = sheet.find(header), 0
        # Words that match a whole sheet are no coincidence, so long gene columns need no search.
        if given == "rows" or len(found) < len(sheet.table.rows) or any(map(is_number, header)):
            sample_column, in_rows = best_column(sheet.find)
        if not found and not in_rows and not layout.header_labels:
            raise sheet.no_match(table.name, *filter(None, [header, ids]))
        by_sheet = _clearly(rows=in_rows, columns=len(found))
        matched, other = (sheet.find(ids), header) if by_sheet == "rows" else (found, ids)
        # Sample numbers also turn up among numbered genes, so other signs can overrule them.
        if by_sheet and not given and sample_column == usual and all(map(is_number, matched)):
            sheet.refuse_respellings(table.name, [] if in_rows and found else other)
            by_sheet = by_sheet if _by_custom(table, header, usual) in (None, by_sheet) else None
    gene_column, genes_in_rows = best_column(known)
    samples_in = (
        given
        or by_sheet
        or _clearly(rows=len(known(header)), columns=genes_in_rows)
        or _clearly(*(len(_positions(names, layout.wanted)) for names in (header, ids)))
        or _by_custom(table, header, usual)
    )
    if samples_in is None:
        reason = "both match the sample sheet" if sheet else "there is no sheet (samples=) to say"
        raise ValueError(
            f"Cannot tell whether the samples of {table.name} are its columns "
            f"({name_some(header, 3)}) or its rows ({name_some(ids, 3) or 'without ids'}): "
            f"{reason}. Pass samples_in='columns' or samples_in='rows'."
            + f" No row or column is called {name_some(layout.wanted)}." * bool(layout.wanted)
            + " For class codes, pass header_labels=True." * (len(set(header)) < len(header))
        )
    return samples_in, sample_column if samples_in == "rows" else gene_column


def _id_columns(table: Table, layout: Layout, sheet: Sheet | None) -> list[int]:
    """Return the columns that could hold ids, the likeliest first."""
    if layout.id_column is not None:
        return [table.find(layout.id_column, "id_column")]
    named = sorted(table.called(ID_COLUMNS), key=lambda c: (table.keys[c] in SYMBOL_COLUMNS, c))
    asked, corner = _positions(table.header, layout.wanted + layout.metadata), table.header[0]
    words = [c for c in table.text_columns if c not in asked and table.is_id_like(c)]
    numbered = corner[-1:].isdigit() and len({n.rstrip("0123456789") for n in table.header[:2]}) < 2
    holds_values = (
        corner in layout.known_genes
        or (sheet and sheet.find([corner]))
        or (corner and 0 not in table.text_columns and "." in "".join(table.text(0)))
        or (named and numbered and 0 not in table.text_columns)
        or (isinstance(table, TypedTable) and not table.has_index and table.is_numeric[0])
    )
    if 0 not in named and (holds_values or 0 in asked):
        order = [*named, *words]
    elif table.has_row_numbers:
        order = [*filter(table.is_id_like, named), 0, *named, *words]
    elif 0 in named or 0 in words or table.is_id_like(0):
        order = [0, *named, *words]
    else:  # the first column is a category, such as a probe's class
        order = [*(c for c in named if c in words), *words, 0, *named]
    return list(dict.fromkeys(order))


def _clearly(rows: int, columns: int) -> str | None:
    """Numbered samples match numbered genes by chance, so a narrow lead decides nothing."""
    return "rows" if rows > 2 * columns else "columns" if columns > 2 * rows else None


def _by_custom(table: Table, header: list[str], id_column: int | None) -> str | None:
    """Go by well-known kinds of id, then by the name of the id column."""
    ids, corner = ([], "") if id_column is None else (table.text(id_column), table.keys[id_column])

    def support(samples: list[str], genes: list[str]) -> int:
        return are(samples[:_IDS_PROBED], SAMPLE_ID).sum() + are(genes[:_IDS_PROBED], GENE_ID).sum()

    # Some portals write "sample" above their genes, but a DataFrame labels its index reliably.
    by_samples = isinstance(table, TypedTable) and corner in vocabulary.SAMPLE_ID_COLUMNS
    by_name = _clearly(rows=by_samples, columns=corner in vocabulary.GENE_ID_COLUMNS)
    return _clearly(rows=support(ids, header), columns=support(header, ids)) or by_name


def _runs(table: Table, sheet: Sheet | None) -> set[int]:
    """Return the samples of a table of proteins: the kind of column in the sheet, or the best."""
    if not table.called(vocabulary.PROTEIN_GROUPS):
        return set()
    named = _positions(table.header, sheet.table.text(sheet.best(table.header)[0]) if sheet else [])
    kinds = [set(np.flatnonzero(are(table.header, kind)).tolist()) for kind in vocabulary.RUNS]
    if named and any(kinds):
        return named.union(*(kind for kind in kinds if kind & named))
    return next(filter(None, kinds), set())


def _positions(names: Sequence[str], wanted: Sequence[str]) -> set[int]:
    text = "\n".join(names).casefold() if wanted else ""  # searched at once, since most are absent
    return {p for n in wanted if n.casefold() in text and (p := find_name(names, n)) is not None}


def _refuse_values_as_header(table: Table, layout: Layout) -> None:
    if not (corner := table.header[0]) or table.keys[0] in ID_COLUMNS:
        return
    names = [table.header[column] for column in set(table.columns[1:]) - set(table.text_columns)]
    numbers = list(filter(is_number, names))
    is_gene = (corner in layout.known_genes and not is_number(corner)) or are([corner], GENE_ID)[0]
    if 2 * len(numbers) > len(names) and (is_gene or are(numbers, "-.*|.*[.,].*").any()):
        raise ValueError(
            f"{table.name} seems to have no header: its first row is {name_some(table.header)}. "
            "Add a row of ids. If these are ids, call the first cell 'id'."
        )
