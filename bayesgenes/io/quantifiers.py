"""What htseq-count, STAR, kallisto, Salmon and RSEM write for a sample, alone or in a folder."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io import delimited
from bayesgenes.io.contents import Contents, check_sample_ids, counted
from bayesgenes.io.limits import read_bytes
from bayesgenes.io.matrix import cut
from bayesgenes.io.numbers import is_number
from bayesgenes.io.options import Dialect, Layout
from bayesgenes.io.orientation import orient
from bayesgenes.io.table import Table, find_name
from bayesgenes.io.vocabulary import ID_COLUMNS, SUMMARIES, sample_of_file

# In order of preference, since one run may write several of them.
_OUTPUTS = (
    "quant.sf",
    "abundance.tsv",
    "genes.results",
    "isoforms.results",
    "ReadsPerGene.out.tab",
)
# In a stranded library, one strand has more than this share of the reads.
_STRANDED = 0.8


def read_counts(table: Table, layout: Layout, path: Path | None) -> Contents | None:
    """Read a table if it is a quantifier's account of the sample that its path names."""
    sample = path.name.split(".")[0] if path else "sample"
    if path and sample in ("abundance", "quant", "ReadsPerGene"):  # each sample has a folder
        sample = path.absolute().parent.name or sample
    keys, corner = table.keys, table.header[0]
    found = table.called(("estcounts", "numreads", "expectedcount"))
    if (
        len(found) == 1
        and "tpm" in keys
        and find_name(layout.metadata, table.title(*found)) is None
    ):
        _, id_column = orient(table, replace(layout, samples_in="columns"), None)
        contents = cut(table, id_column, table.rows, found, names=[sample])
        contents.notes.append(f"Read {table.title(*found)!r} as one sample, called {sample!r}.")
        return contents
    if corner == "N_unmapped" and len(keys) == 4:
        return _read_star(table, re.sub("[._]?ReadsPerGene$", "", sample))

    # htseq-count has no header. Its closing rows leave the columns of --additional-attr empty.
    if not corner or keys[0] in ID_COLUMNS or table.text(0)[-1] not in SUMMARIES:
        return None
    last = table.row(table.rows[-1], range(len(keys)))
    columns = [column for column, cell in enumerate(last) if is_number(cell)]
    if not all(is_number(table.header[column]) for column in columns):
        return None
    body = zip(*map(table.text, range(len(keys))), strict=True)
    whole = list(map("\t".join, [table.header, *body]))
    header = ["gene", *["annotation"] * (len(keys) - 1)]
    for number, column in enumerate(columns, 1):
        header[column] = f"{sample}_{number}" if len(columns) > 1 else sample
    table = Table(table.name, header, whole, [table.lines[0] - 1, *table.lines], table.dialect)
    return cut(table, 0, table.rows, columns)


def _read_star(table: Table, sample: str) -> Contents:
    """Take the one of STAR's three counts that suits the library."""
    rows = [row for row, id_ in enumerate(table.text(0)) if id_ not in SUMMARIES]
    contents = cut(table, 0, rows, [1, 2, 3], names=["unstranded", "forward", "reverse"])
    reads = contents.values[1:].sum(axis=1)
    column = 1 + reads.argmax() if reads.max() > _STRANDED * reads.sum() else 0
    note = (
        f"Read STAR's {contents.samples.index[column]} counts, going by the reads on each strand."
    )
    samples = pd.DataFrame(index=[sample])
    return Contents(table.name, contents.values[[column]], samples, contents.genes, [note])


def read_folder(folder: Path, dialect: Dialect) -> Contents:
    """Join the files of single samples, gene by gene."""
    paths, ignored = _find_files(folder)
    files = [path.relative_to(folder).as_posix() for path in paths]
    samples = [sample_of_file(path.absolute().as_posix()) for path in paths]
    check_sample_ids(str(folder), samples, files.__getitem__)
    rows: list[np.ndarray] = []
    notes, genes = Counter[str](), pd.DataFrame()
    for path, file in zip(paths, files, strict=True):
        table = delimited.read_table(
            delimited.Text(file, read_bytes(path), dialect.encoding), dialect
        )
        if (one := read_counts(table, Layout(), None)) is None or len(one.samples) > 1:
            raise ValueError(f"{file} in {folder} is not a quantifier's whole output for a sample.")
        genes = genes if rows else one.genes
        ours, theirs = tell_apart(genes.index), tell_apart(one.genes.index)
        if len(differing := ours.symmetric_difference(theirs)):
            raise ValueError(
                f"{file} and {files[0]} in {folder} differ in {counted(list(differing), 'gene')}. "
                "Are both whole, and quantified against the same annotation?"
            )
        rows.append(one.values[0, theirs.get_indexer(ours)])
        notes.update(note for note in one.notes if "STAR" in note)
    said = [f"Joined the counts of {counted(files, 'file')}, one for each sample."]
    said += [f"{note} That was so for {n:,} of them." for note, n in notes.items()]
    said += [f"Passed over {counted(ignored, 'other file')}."] * bool(ignored)
    # The other columns, such as TPM, are the first sample's own.
    genes = genes.filter(regex=r"^(?i:length|annotation|gene_id)$")
    return Contents(str(folder), np.array(rows), pd.DataFrame(index=samples), genes, said)


def _find_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the quantifications, by name or by htseq-count's totals, and the other files."""
    files = sorted(
        path for depth in ("[!.]*", "*/[!.]*", "*/*/[!.]*") for path in folder.glob(depth)
    )
    for name in _OUTPUTS:
        if found := [path for path in files if path.name.removesuffix(".gz").endswith(name)]:
            return found, []
    texts = [p for p in files if p.is_file() and re.search(r"(?i)txt|tsv|tab|count|htseq", p.name)]
    seen = {}
    for path in texts:
        data = read_bytes(path)
        seen[path] = data[:100].partition(b"\t")[0], b"no_feature\t" in data[-1000:]
    # A file that opens like the others but lacks the totals is kept, to be refused by name.
    openings = {opening for opening, has_totals in seen.values() if has_totals}
    if not (found := [path for path in texts if seen[path][0] in openings]):
        raise ValueError(
            f"{str(folder)!r} is a folder with no 10x matrix in it, and no files of htseq-count or "
            f"called {name_some(_OUTPUTS)}. Name the file of values itself."
        )
    return found, [path.name for path in texts if path not in found]
