"""Decide from the ids, never from the shape, whether samples are rows or columns."""

from collections.abc import Callable, Sequence

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Layout
from bayesgenes.io.sheet import Sheet, is_id_like
from bayesgenes.io.table import Table, TypedTable, find_name

_IDS_PROBED = 2000


def orient(table: Table, layout: Layout, sheet: Sheet | None) -> tuple[str, int | None]:
    """Return where the samples are, and the column with the ids of the rows, if there is one."""
    candidates = _id_candidates(table, layout, sheet)
    usual = candidates[0] if candidates else None
    header = [name for column, name in enumerate(table.header) if column != usual]
    ids = [] if usual is None else table.text(usual)
    given = layout.samples_in or ("columns" if layout.header_labels else None)
    if sheet and sheet.patient:  # the table may say whose each sample is
        column = find_name(table.header, sheet.patient)
        if column is not None and not table.is_unique(column):
            return "rows", next((c for c in candidates if c != column), None)

    def best_column(count: Callable[[Sequence[str]], int]) -> tuple[int | None, int]:
        counts = {column: count(table.text(column)) for column in candidates}
        return max(counts.items(), key=lambda item: item[1], default=(None, 0))

    def known(names: Sequence[str]) -> int:
        return (
            len({name for name in names if name in layout.known_genes}) if layout.known_genes else 0
        )

    def wanted(names: Sequence[str]) -> int:
        return sum(find_name(names, name) is not None for name in layout.wanted)

    sample_column, by_sheet = usual, None
    if sheet:
        found = sheet.find(header)
        # Words that match a whole sheet are no coincidence, so long gene columns need no search.
        is_whole = len(found) == len(sheet.table.rows) and not any(map(is_number, header))
        in_rows = 0
        if not is_whole or given == "rows":
            sample_column, in_rows = best_column(lambda names: len(sheet.find(names)))
        if not found and not in_rows and not layout.header_labels:
            raise sheet.no_match(table.name, *filter(None, [header, ids]))
        by_sheet = _clearly(rows=in_rows, columns=len(found))
        matched, other = (sheet.find(ids), header) if by_sheet == "rows" else (found, ids)
        # Sample numbers also turn up among numbered genes, so other signs can overrule them.
        if by_sheet and not given and sample_column == usual and all(map(is_number, matched)):
            if not (in_rows and found):
                sheet.refuse_respellings(table.name, other)
            by_sheet = by_sheet if _by_custom(table, header, usual) in (None, by_sheet) else None

    gene_column, genes_in_rows = best_column(known)
    samples_in = (
        given
        or by_sheet
        or _clearly(rows=known(header), columns=genes_in_rows)
        or _clearly(rows=wanted(header), columns=wanted(ids))
        or _by_custom(table, header, usual)
    )
    if samples_in is None:
        reason = "both match the sample sheet" if sheet else "neither says which are the genes"
        raise ValueError(
            f"Cannot tell whether the samples of {table.name} are its columns "
            f"({name_some(header, 3)}) or its rows ({name_some(ids, 3) or 'without ids'}): "
            f"{reason}. Pass samples_in='columns' or samples_in='rows'"
            + ("." if sheet else ", or a sample sheet as samples=.")
            + f" No row or column is called {name_some(layout.wanted)}." * bool(layout.wanted)
            + " If the header holds class codes, pass header_labels=True."
            * (len(set(header)) < len(header))
        )
    return samples_in, sample_column if samples_in == "rows" else gene_column


def _id_candidates(table: Table, layout: Layout, sheet: Sheet | None) -> list[int]:
    """Return the columns that could hold ids, the likeliest first."""
    if layout.id_column is not None:
        return [table.find(layout.id_column, "id_column")]
    named = sorted(table.called(vocabulary.ID_COLUMNS))
    named.sort(key=lambda column: table.keys[column] in vocabulary.SYMBOL_COLUMNS)
    asked = {find_name(table.header, name) for name in (*layout.wanted, *layout.metadata)}
    unique = [c for c in table.text_columns if c not in asked and is_id_like(table.text(c))]
    first, corner = table.text(0), table.header[0]
    if named and table.has_row_numbers:
        return list(dict.fromkeys([*named, 0, *unique]))
    holds_values = (
        corner in layout.known_genes
        or (sheet is not None and bool(sheet.find([corner])))
        or (0 not in table.text_columns and any("." in cell for cell in first) and bool(corner))
        or (isinstance(table, TypedTable) and not table.has_index and table.is_numeric[0])
    )
    is_id = 0 in named or not (holds_values or 0 in asked)
    if is_id and 0 not in named and not is_id_like(first):  # a category, such as a probe's class
        return list(dict.fromkeys([*(c for c in named if c in unique), *unique, 0, *named]))
    return list(dict.fromkeys([*[0] * is_id, *named, *unique]))


def _clearly(*, rows: int, columns: int) -> str | None:
    """Numbered samples match numbered genes by chance, so a narrow lead decides nothing."""
    if rows > 2 * columns:
        return "rows"
    return "columns" if columns > 2 * rows else None


def _by_custom(table: Table, header: Sequence[str], id_column: int | None) -> str | None:
    """Go by well-known kinds of id, then by the name of the id column.

    An id column called "sample" proves nothing: some portals write that above their genes.
    """
    ids, corner = ([], "") if id_column is None else (table.text(id_column), table.keys[id_column])
    (genes_across, samples_across), (genes_down, samples_down) = (
        [
            vocabulary.are(names[:_IDS_PROBED], kind).sum()
            for kind in (vocabulary.GENE_ID, vocabulary.SAMPLE_ID)
        ]
        for names in (header, ids)
    )
    if by_kind := _clearly(rows=genes_across + samples_down, columns=genes_down + samples_across):
        return by_kind
    if isinstance(table, TypedTable) and corner in vocabulary.SAMPLE_ID_COLUMNS:
        return "rows"  # a DataFrame labels its index reliably
    return "columns" if corner in vocabulary.GENE_ID_COLUMNS else None
