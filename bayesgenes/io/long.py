"""Long tables, which have a row for each sample and gene."""

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, Layout, check_sample_ids
from bayesgenes.io.sheet import Sheet
from bayesgenes.io.table import Table

# A wider table has genes in its columns, whatever the others are called.
_MOST_COLUMNS = 100


def read_long(table: Table, layout: Layout, sheet: Sheet | None) -> Contents | None:
    """Pivot a table if it is long. Other columns describe the sample or gene that they follow."""
    chosen = [table.find(name, "pivot") for name in layout.pivot]
    if not (chosen := chosen or _recognise(table, layout, sheet)):
        return None
    used = table.above_totals(table.text(0))
    sample, gene, value = (table.titles[column] for column in chosen)
    rows, samples = pd.Index(table.text(chosen[0]))[used].factorize()
    columns, genes = pd.Index(table.text(chosen[1]))[used].factorize()
    if not sheet:  # which leaves out blank wells, and controls that are on every plate
        check_sample_ids(table.name, list(samples), lambda i: table.place((rows == i).argmax()))
    values = np.full((len(samples), len(genes)), np.nan)
    values[rows, columns] = listed = table.values(used, chosen[2:])[:, 0]
    # A value may be given again, as a protein's is for each of its peptides.
    matters = samples.isin(list(sheet.find(list(samples)) if sheet else samples))[rows]
    if (clash := matters & ~np.isclose(values[rows, columns], listed, 0, 0, equal_nan=True)).any():
        same = np.flatnonzero((rows == rows[clash][0]) & (columns == columns[clash][0]))
        raise ValueError(
            f"{table.name} has two values of {genes[columns[same[0]]]!r} in "
            f"{samples[rows[same[0]]]!r}, at {table.place(clash.argmax())} and "
            f"{table.place(same[-1])}. Average such replicates, or name other columns in pivot=."
        )
    notes = [f"Pivoted: samples from {sample!r}, genes from {gene!r}, values from {value!r}."]
    notes += [f"Left out the last row, {id_!r}." for id_ in table.text(0)[len(used) :]]
    if lacking := values.size - len(pd.unique(rows * len(genes) + columns)):
        notes.append(f"Values with no row ({lacking:,}) are missing.")
    others = table.frame(chosen).iloc[used]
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
    samples = [c for c in words if sheet and sheet.find(table.text(c)[:1])]
    samples += table.called(vocabulary.SAMPLE_ID_COLUMNS)
    if not samples or table.is_unique(samples[0]):
        return []
    if not values and any(map(table.is_id_like, (gene, *words))):
        return []
    numbers = set(table.columns[table.has_row_numbers :]) - {gene, *words, *samples}
    if not values and len(numbers) != 1:
        raise ValueError(
            f"{table.name} seems to have a row for each sample and gene. Name its columns of "
            f"samples, genes and values in pivot=, out of {name_some(table.header, 20)}."
        )
    return [samples[0], gene, [*values, *numbers][0]]
