"""Decide from the ids, never from the shape, whether samples are rows or columns."""

import re
from collections.abc import Callable, Sequence

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Layout
from bayesgenes.io.sheet import Sheet, is_id_like
from bayesgenes.io.table import Table, TypedTable, find_name

# Says how strongly a list of ids speaks for being the samples.
Evidence = Callable[[Sequence[str]], int]

_IDS_PROBED = 2000


def orient(table: Table, layout: Layout, sheet: Sheet | None) -> tuple[str, int | None]:
    """Return where the samples are, and the column with the ids of the rows, if there is one."""
    if layout.id_column is not None:
        candidates = [table.find(layout.id_column, "id_column")]
    else:
        candidates = _id_candidates(table, layout, sheet)
    usual = candidates[0] if candidates else None
    header = [name for column, name in enumerate(table.header) if column != usual]

    def best_column(evidence: Evidence) -> tuple[int | None, int]:
        scores = {column: evidence(table.text(column)) for column in candidates}
        return max(scores.items(), key=lambda item: item[1], default=(None, 0))

    def in_sheet(ids: Sequence[str]) -> int:
        return len(sheet.best(ids)[1]) if sheet else 0

    def known(ids: Sequence[str]) -> int:
        return len(layout.known_genes.intersection(ids))

    in_header = in_sheet(header)
    is_whole = sheet is not None and in_header == len(sheet.table.rows) and _has_words(header)
    # Words that match a whole sheet are no coincidence, so the long gene columns need no search.
    skip = is_whole and layout.samples_in != "rows"
    sample_column, in_rows = (usual, 0) if skip else best_column(in_sheet)
    gene_column, genes_in_rows = best_column(known) if layout.known_genes else (usual, 0)
    ids = [] if usual is None else table.text(usual)
    if sheet and not in_header and not in_rows and not layout.header_labels:
        raise sheet.no_match(table.name, *filter(None, [header, ids]))

    by_custom = _by_custom(table, header, ids, usual)
    by_sheet = _clearly(rows=in_rows, columns=in_header)
    if sheet and by_sheet and not layout.samples_in:
        matched, other = (ids, header) if by_sheet == "rows" else (header, ids)
        # Sample numbers also turn up among numbered genes, so other signs can overrule them.
        if sample_column == usual and all(map(is_number, sheet.best(matched)[1])):
            if not min(in_rows, in_header):
                sheet.refuse_respellings(table.name, other)
            by_sheet = by_sheet if by_custom in (None, by_sheet) else None

    samples_in = (
        layout.samples_in
        or ("columns" if layout.header_labels else None)
        or by_sheet
        or _clearly(rows=known(header), columns=genes_in_rows)
        or _clearly(rows=_named(header, layout.wanted), columns=_named(ids, layout.wanted))
        or by_custom
    )
    if samples_in is None:
        reason = "both match the sample sheet" if sheet else "neither says which are the genes"
        raise ValueError(
            f"Cannot tell whether the samples of {table.name} are its columns "
            f"({name_some(header, 3)}) or its rows ({name_some(ids, 3) or 'without ids'}): "
            f"{reason}. Pass samples_in='columns' or samples_in='rows'"
            + ("." if sheet else ", or a sample sheet as samples=.")
            + (f" No row or column is called {name_some(layout.wanted)}." if layout.wanted else "")
            + (" If the header holds class codes, pass header_labels=True." * _repeats(header))
        )
    if samples_in == "rows":
        return samples_in, sample_column if in_rows else usual
    return samples_in, gene_column if genes_in_rows else usual


def _id_candidates(table: Table, layout: Layout, sheet: Sheet | None) -> list[int]:
    """Return the columns that could hold ids, the likeliest first."""
    named = [
        column
        for column, name in enumerate(table.header)
        if vocabulary.key(name) in vocabulary.ID_COLUMNS
    ]
    named.sort(key=lambda column: vocabulary.key(table.header[column]) in vocabulary.SYMBOL_COLUMNS)
    asked = {find_name(table.header, name) for name in (*layout.wanted, *layout.metadata)}
    unique = [c for c in table.text_columns if c not in asked and is_id_like(table.text(c))]
    first, corner = table.text(0), table.header[0]
    if named and table.has_row_numbers:
        return list(dict.fromkeys([*named, 0, *unique]))
    holds_values = (
        corner in layout.known_genes
        or (sheet is not None and bool(sheet.best([corner])[1]))
        or (0 not in table.text_columns and any("." in cell for cell in first) and bool(corner))
        or (isinstance(table, TypedTable) and not table.has_index and table.is_numeric[0])
    )
    is_id = 0 in named or not (holds_values or 0 in asked)
    if is_id and 0 not in named and not is_id_like(first):  # a category, such as a probe's class
        return list(dict.fromkeys([*(c for c in named if c in unique), *unique, 0, *named]))
    return list(dict.fromkeys([*[0] * is_id, *named, *unique]))


def _has_words(names: Sequence[str]) -> bool:
    return not any(map(is_number, names))


def _repeats(names: Sequence[str]) -> bool:
    return len(set(names)) < len(names)


def _clearly(*, rows: int, columns: int) -> str | None:
    """Numbered samples match numbered genes by chance, so a narrow lead decides nothing."""
    if rows > 2 * columns:
        return "rows"
    return "columns" if columns > 2 * rows else None


def _named(ids: Sequence[str], wanted: Sequence[str]) -> int:
    return sum(find_name(ids, name) is not None for name in wanted)


def _by_custom(
    table: Table, header: Sequence[str], ids: Sequence[str], id_column: int | None
) -> str | None:
    """Go by well-known kinds of id, then by the name of the id column.

    An id column called "sample" proves nothing: some portals write that above their genes.
    """

    def count(pattern: re.Pattern[str], names: Sequence[str]) -> int:
        return sum(pattern.fullmatch(name) is not None for name in names[:_IDS_PROBED])

    by_kind = _clearly(
        rows=count(vocabulary.GENE_ID, header) + count(vocabulary.SAMPLE_ID, ids),
        columns=count(vocabulary.GENE_ID, ids) + count(vocabulary.SAMPLE_ID, header),
    )
    corner = "" if id_column is None else vocabulary.key(table.header[id_column])
    if by_kind:
        return by_kind
    if corner in vocabulary.GENE_ID_COLUMNS:
        return "columns"
    # A DataFrame labels its index reliably.
    return (
        "rows" if isinstance(table, TypedTable) and corner in vocabulary.SAMPLE_ID_COLUMNS else None
    )
