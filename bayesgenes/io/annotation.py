"""Gene ids and their annotation."""

import warnings

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import locate, tell_apart
from bayesgenes.data.symbols import KnownGenes, with_symbol
from bayesgenes.io import vocabulary
from bayesgenes.io.contents import Contents, counted
from bayesgenes.io.table import Table, as_text, find_name

# In a file read for a model, the column that marks genes which only their order tells apart.
REPEATED = "repeated_id"
_NO_SYMBOL = frozenset(["", "---", "-", "NA", "nan"])


def tidy_genes(contents: Contents, known: KnownGenes) -> None:
    """Drop what is not a gene, and report ids that are empty, repeated or turned into dates."""
    is_summary = contents.genes.index.isin(vocabulary.SUMMARIES)
    contents.drop_genes(is_summary, "of reads that are in no gene")
    genes, ids = contents.genes, contents.genes.index.tolist()
    is_flagged = vocabulary.are(ids, "(REV|CON)__.*")
    for name, column in genes.items():
        if vocabulary.key(str(name)) in vocabulary.FLAG_COLUMNS:
            is_flagged |= column.isin(["+"]).to_numpy()
    # A model gets every row that it was trained on.
    is_flagged[is_flagged] = [id_ not in known for id_ in genes.index[is_flagged]]
    contents.drop_genes(is_flagged, "flagged as decoy, contaminant or only identified by site")
    if dates := list(genes.index[vocabulary.are(ids, vocabulary.DATE)]):
        note = (
            f"A spreadsheet seems to have turned {counted(dates, 'gene name')} into dates, as it "
            "does MARCH1 and SEPT2. They are kept as they are."
        )
        contents.notes.append(note)
        warnings.warn(note, stacklevel=3)
    if unnamed := ids.count(""):
        contents.notes.append(f"Genes without an id ({unnamed:,}) are called 'unnamed'.")
        contents.genes = contents.genes.rename(index={"": "unnamed"})
    index = contents.genes.index
    if repeated := list(index[index.duplicated()].unique()):
        contents.notes.append(
            f"Kept every copy of {counted(repeated, 'repeated gene id')}, as id#2 and so on."
        )


def attach(contents: Contents, tables: list[Table]) -> None:
    """Add the columns of an annotation table, matched on the column with most of the gene ids."""
    ids = set(contents.genes.index)
    shared = {
        (t, c): len(ids.intersection(t.text(c))) for t in tables for c in range(len(t.header))
    }
    (table, column), n_shared = max(shared.items(), key=lambda item: item[1])
    if not n_shared:
        raise ValueError(
            f"No column of {table.name} holds the gene ids of {contents.name}, which look like "
            f"{name_some(contents.genes.index[:3])}. Is it the annotation of another platform?"
        )
    others = [c for c in range(len(table.header)) if c != column]
    listed = table.frame(others).set_axis(table.text(column))
    if listed.index.has_duplicates:  # a probe that maps to several genes has a row for each
        repeated = listed.index.duplicated(keep=False)
        joined = listed[repeated].groupby(level=0).agg(_join_distinct)
        listed = pd.concat([listed[~repeated], joined])
    listed = listed.reindex(contents.genes.index, fill_value="")
    own = contents.genes.drop(columns=listed, errors="ignore")
    contents.genes = pd.concat([listed, own], axis=1)
    contents.notes.append(f"{table.name} annotates {n_shared:,} of {len(ids):,} gene ids.")


def _join_distinct(cells: pd.Series) -> str:
    return " /// ".join(dict.fromkeys(filter(None, cells)))


def label_genes(
    contents: Contents, symbol: str | None, is_annotated: bool, known: KnownGenes
) -> pd.DataFrame:
    """Return the annotation, indexed by unique labels. Those that a model knows come first."""
    genes = contents.genes
    ids = labels = tell_apart(genes.index).tolist()
    if (symbols := _symbols(contents, symbol, is_annotated)) is not None:
        labels = [
            id_ if text in _NO_SYMBOL or text == original else with_symbol(id_, text)
            for id_, original, text in zip(ids, genes.index, symbols, strict=True)
        ]
    if known:
        found = locate(pd.Index(known.labels), pd.Index(ids))
        labels = [
            label if i < 0 else known.labels[i] for i, label in zip(found, labels, strict=True)
        ]
        if genes.index.has_duplicates:
            genes = genes.assign(**{REPEATED: genes.index.duplicated(keep=False)})
    if labels != ids:
        genes = genes.assign(id=ids)
    return genes.set_axis(tell_apart(labels).rename("gene"))


def _symbols(contents: Contents, symbol: str | None, is_annotated: bool) -> list[str] | None:
    names = [str(name) for name in contents.genes.columns]
    if symbol:
        column = find_name(names, symbol)
        if column is None:
            raise ValueError(
                f"symbol={symbol!r} is not a column of the gene annotation, which has "
                f"{name_some(names, 20) or 'no columns'}."
            )
    elif symbol is None:
        keys = [vocabulary.key(name) for name in names]
        usual = (keys.index(key) for key in vocabulary.SYMBOL_COLUMNS if key in keys)
        column = next((c for c in usual if is_annotated or _is_terse(contents.genes, c)), None)
        if column is None and is_annotated:
            contents.notes.append(
                f"To show symbols, name one of {name_some(names, 20)} in symbol=."
            )
    else:
        column = None
    return None if column is None else [as_text(cell) for cell in contents.genes.iloc[:, column]]


def _is_terse(genes: pd.DataFrame, column: int) -> bool:
    """Tell symbols from full names, such as "tumor protein p53", which go by "gene name" too."""
    return bool(genes.iloc[:, column].astype(str).str.contains(" ", regex=False).mean() < 0.5)
