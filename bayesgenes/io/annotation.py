"""Gene ids and their annotation."""

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import locate, tell_apart
from bayesgenes.data.symbols import KnownGenes, with_symbol
from bayesgenes.io.contents import Contents
from bayesgenes.io.table import Table, as_text, find_name
from bayesgenes.io.vocabulary import DATE, FLAG_COLUMNS, SUMMARIES, SYMBOL_COLUMNS, are, key

# In a file read for a model, the column that marks genes which only their order tells apart.
REPEATED = "repeated_id"
_NO_SYMBOL = frozenset(["", "---", "-", "NA", "nan"])


def tidy_genes(contents: Contents, known: KnownGenes) -> None:
    """Drop what is not a gene, and report ids that are empty, repeated or turned into dates."""
    contents.drop_genes(contents.genes.index.isin(SUMMARIES), "of reads that are in no gene")
    genes, ids = contents.genes, contents.genes.index.to_numpy()
    is_flagged = are(ids, f"(REV|CON)__.*|{DATE}")  # one pass over all the ids finds both kinds
    dates = (odd := ids[is_flagged])[is_date := are(odd, DATE)]
    is_flagged[is_flagged] = ~is_date
    for name in (name for name in genes if key(str(name)) in FLAG_COLUMNS):
        is_flagged |= genes[name].isin(["+"]).to_numpy()
    # A model gets every row that it was trained on.
    is_flagged[is_flagged] = [id_ not in known for id_ in genes.index[is_flagged]]
    contents.drop_genes(is_flagged, "flagged as decoy, contaminant or only identified by site")
    note = "A spreadsheet seems to have turned {} into dates, as it does MARCH1 and SEPT2."
    contents.note(f"{note} They are kept as they are.", dates, "gene name", aloud=True)
    if unnamed := (ids == "").sum():
        contents.notes.append(f"Genes without an id ({unnamed:,}) are called 'unnamed'.")
        contents.genes = contents.genes.rename(index={"": "unnamed"})
    repeated = contents.genes.index[contents.genes.index.duplicated()].unique()
    contents.note("Kept every copy of {}, as id#2 and so on.", repeated, "repeated gene id")


def attach(contents: Contents, tables: list[Table]) -> None:
    """Add the columns of an annotation table, matched on the column with most of the gene ids."""
    ids = set(contents.genes.index)
    shared = {(t, c): len(ids.intersection(t.text(c))) for t in tables for c in t.columns}
    (table, column), n_shared = max(shared.items(), key=lambda item: item[1])
    if not n_shared:
        raise ValueError(
            f"No column of {table.name} holds the gene ids of {contents.name}, which look like "
            f"{name_some(contents.genes.index[:3])}. Is it the annotation of another platform?"
        )
    listed = table.frame([column]).set_axis(table.text(column))
    repeated = listed.index.duplicated(keep=False)  # a probe has a row for each of its genes
    joined = listed[repeated].groupby(level=0).agg(lambda c: " /// ".join(filter(None, c.unique())))
    listed = pd.concat([listed[~repeated], joined]).reindex(contents.genes.index, fill_value="")
    own = contents.genes.drop(columns=listed, errors="ignore")
    contents.genes = pd.concat([listed, own], axis=1)
    contents.notes.append(f"{table.name} annotates {n_shared:,} of {len(ids):,} gene ids.")


def add_symbols(contents: Contents, symbol: str | None, is_annotated: bool) -> list[str]:
    """Return a label for each gene: its id, told from any copies, and its symbol if it has one."""
    genes, names = contents.genes, list(map(str, contents.genes))
    ids, keys = tell_apart(genes.index).tolist(), list(map(key, names))
    if (named := find_name(names, symbol)) is None and symbol:
        choices = name_some(names, 20) or "no columns"
        raise ValueError(f"symbol={symbol!r} is not a column of the annotation, with {choices}.")
    usual = [keys.index(name) for name in SYMBOL_COLUMNS if name in keys and symbol is None]
    for column in usual if named is None else [named]:
        cells = list(map(as_text, genes.iloc[:, column]))
        # Full names, such as "tumor protein p53", go by "gene name" too.
        if symbol or is_annotated or 2 * sum(" " in cell for cell in cells) < len(cells):
            rows = zip(ids, genes.index, cells, strict=True)
            return [i if s in _NO_SYMBOL or s == own else with_symbol(i, s) for i, own, s in rows]
    if symbol is None and is_annotated:
        contents.notes.append(f"To show symbols, name one of {name_some(names, 20)} in symbol=.")
    return ids


def label_genes(genes: pd.DataFrame, labels: list[str], known: KnownGenes) -> pd.DataFrame:
    """Return the annotation, indexed by unique labels. Those that a model knows come first."""
    ids = tell_apart(genes.index)
    if known:
        found = locate(pd.Index(known.labels), ids)
        labels = [own if i < 0 else known.labels[i] for i, own in zip(found, labels, strict=True)]
        if genes.index.has_duplicates:
            genes = genes.assign(**{REPEATED: genes.index.duplicated(keep=False)})
    if labels != ids.tolist():
        genes, ids = genes.assign(id=ids.tolist()), tell_apart(labels)
    return genes.set_axis(ids.rename("gene"))
