"""Long tables, which have a row for each sample and gene."""

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, check_sample_ids
from bayesgenes.io.options import Layout
from bayesgenes.io.sheet import Sheet, is_id_like
from bayesgenes.io.table import Table

# A wider table has genes in its columns, whatever the others are called.
_MOST_COLUMNS = 100


def read_long(table: Table, layout: Layout, sheet: Sheet | None) -> Contents | None:
    """Pivot a table if it is long. Other columns describe the sample or gene that they follow."""
    chosen = [table.find(name, "pivot") for name in layout.pivot]
    if not (chosen := chosen or _recognise(table, layout, sheet)):
        return None
    used, notes = table.above_totals(table.text(0)[-1])
    sample, gene, value = map(table.title, chosen)
    (rows, samples), (columns, genes) = (
        pd.Index(table.text(c))[used].factorize() for c in chosen[:2]
    )
    check_sample_ids(table.name, list(samples), lambda i: table.place((rows == i).argmax()))
    cells = rows * len(genes) + columns
    if (repeated := pd.Index(cells).duplicated()).any():
        row = repeated.argmax()
        raise ValueError(
            f"{table.name} has two values of {genes[columns[row]]!r} in {samples[rows[row]]!r}, at "
            f"{table.place((cells == cells[row]).argmax())} and {table.place(row)}. Average such "
            "replicates, or name other columns of samples, genes and values in pivot=."
        )
    values = np.full((len(samples), len(genes)), np.nan)
    values[rows, columns] = table.values(used, chosen[2:])[:, 0]
    notes.append(f"Pivoted: samples from {sample!r}, genes from {gene!r}, values from {value!r}.")
    if values.size > len(cells):
        notes.append(f"Values with no row ({values.size - len(cells):,}) are missing.")
    others = table.frame([c for c in range(len(table.header)) if c not in chosen]).iloc[used]
    if vocabulary.key(gene) == "olinkid":
        others = others.rename(columns=lambda name: "symbol" if name.lower() == "assay" else name)

    def following(codes: np.ndarray, ids: pd.Index) -> pd.DataFrame:
        first = others.iloc[np.unique(codes, return_index=True)[1]]
        is_fixed = (first.to_numpy()[codes] == others.to_numpy()).all(axis=0)
        return first.loc[:, is_fixed].set_axis(ids)

    return Contents(table.name, values, following(rows, samples), following(columns, genes), notes)


def _recognise(table: Table, layout: Layout, sheet: Sheet | None) -> list[int]:
    """Return the columns of samples, genes and values, if the samples repeat from gene to gene."""
    genes, values = table.called(vocabulary.LONG_GENES), table.called(vocabulary.LONG_VALUES)
    if not genes or layout.samples_in or len(table.header) > _MOST_COLUMNS:
        return []
    gene = genes[0] if layout.id_column is None else table.find(layout.id_column, "id_column")
    words = [column for column in table.text_columns if column != gene]
    samples = [column for column in words if sheet and sheet.find(table.text(column)[:1])]
    samples += table.called(vocabulary.SAMPLE_ID_COLUMNS)
    if not samples or table.is_unique(samples[0]):
        return []
    if not values:
        if any(is_id_like(table.text(column)) for column in (gene, *words)):
            return []
        numbers = range(table.has_row_numbers, len(table.header))
        if len(values := sorted(set(numbers) - {gene, *words, *samples})) != 1:
            raise ValueError(
                f"{table.name} seems to have a row for each sample and gene. Name its columns of "
                f"samples, genes and values in pivot=, out of {name_some(table.header, 20)}."
            )
    return [samples[0], gene, values[0]]
