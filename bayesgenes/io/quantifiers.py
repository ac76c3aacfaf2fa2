"""What htseq-count, STAR, kallisto, Salmon and RSEM write for a sample, alone or in a folder."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.ids import tell_apart
from bayesgenes.io.contents import Contents, Dialect, Layout, check_sample_ids, counted
from bayesgenes.io.delimited import Text, read_table
from bayesgenes.io.limits import read_bytes
from bayesgenes.io.matrix import cut, orient
from bayesgenes.io.numbers import is_number
from bayesgenes.io.table import Table
from bayesgenes.io.vocabulary import ID_COLUMNS, SUMMARIES, sample_of_file

# In order of preference, since one run may write several of them.
_OUTPUTS = ["quant.sf", "abundance.tsv", "genes.results", "isoforms.results"]
_OUTPUTS += ["ReadsPerGene.out.tab", "star_gene_counts.tsv"]
# In a stranded library, one strand has more than this share of the reads.
_STRANDED = 0.8


def read_counts(table: Table, layout: Layout, path: Path | None) -> Contents | None:
    """Read a table if it is a quantifier's account of the sample that its path names."""
    sample = path.name.split(".")[0] if path else "sample"
    if path and re.fullmatch("abundance|quant|.*ReadsPerGene", sample):
        sample = sample_of_file(path.absolute().as_posix())
    found = table.called(("estcounts", "numreads", "expectedcount", "unstranded"))
    if len(found) == 1 and table.called(("tpm", "tpmunstranded")) and not layout.metadata:
        _, id_column = orient(table, replace(layout, samples_in="columns"), None)
        contents = cut(table, id_column, table.rows, found, names=[sample])
        contents.notes.append(f"Read {table.titles[found[0]]!r} as one sample, called {sample!r}.")
        return contents
    if table.header[0] == "N_unmapped" and len(table.header) == 4:  # both strands, and each
        each = cut(table, 0, table.rows, [1, 2, 3], names=["unstranded", "forward", "reverse"])
        each.drop_genes(each.genes.index.isin(SUMMARIES), "of totals")
        reads = each.values[1:].sum(axis=1)
        best = 1 + reads.argmax() if reads.max() > _STRANDED * reads.sum() else 0
        note = f"Read STAR's {each.samples.index[best]} counts, going by the reads on each strand."
        one = pd.DataFrame(index=[sample])
        return Contents(table.name, each.values[[best]], one, each.genes, [note])

    # htseq-count has no header. Its closing rows leave the columns of --additional-attr empty.
    if not table.header[0] or table.keys[0] in ID_COLUMNS or table.text(0)[-1] not in SUMMARIES:
        return None
    columns = [c for c in table.columns if is_number(table.text(c)[-1])]
    if not all(is_number(table.header[column]) for column in columns):
        return None
    whole = list(map("\t".join, [table.header, *zip(*map(table.text, table.columns), strict=True)]))
    lines = [table.lines[0] - 1, *table.lines]
    table = Table(table.name, ["annotation"] * len(table.header), whole, lines, table.dialect)
    names = [sample + f"_{n + 1}" * (len(columns) > 1) for n in range(len(columns))]
    return cut(table, 0, table.rows, columns, names=names)


def read_folder(folder: Path, dialect: Dialect) -> Contents:
    """Join the files of single samples, gene by gene."""
    paths = _find_files(folder)
    files = [path.relative_to(folder).as_posix() for path in paths]
    samples = [sample_of_file(path.absolute().as_posix()) for path in paths]
    check_sample_ids(str(folder), samples, files.__getitem__)
    rows, notes, genes = [], Counter[str](), pd.DataFrame()
    for path, file in zip(paths, files, strict=True):
        table = read_table(Text(file, read_bytes(path), dialect.encoding), dialect)
        if (one := read_counts(table, Layout(), None)) is None or len(one.samples) > 1:
            raise ValueError(f"{file} in {folder} is not a quantifier's whole output for a sample.")
        genes = one.genes if path == paths[0] else genes
        ours, theirs = tell_apart(genes.index), tell_apart(one.genes.index)
        if len(differing := ours.symmetric_difference(theirs)):
            raise ValueError(
                f"{file} and {files[0]} in {folder} differ in {counted(differing, 'gene')}. Are "
                "both whole, and quantified against the same annotation?"
            )
        rows.append(one.values[0, theirs.get_indexer(ours)])
        notes.update(note for note in one.notes if "STAR" in note)
    genes = genes.filter(regex=r"^(?i:length|annotation|gene_.*)$")  # TPM is one sample's own
    contents = Contents(str(folder), np.array(rows), pd.DataFrame(index=samples), genes)
    contents.note("Joined the counts of {}, one for each sample.", files, "file")
    contents.notes += [f"{note} That was so for {n:,} of them." for note, n in notes.items()]
    return contents


def _find_files(folder: Path) -> list[Path]:
    """Return the quantifications, by name or by htseq-count's totals."""
    files = sorted(path for depth in range(3) for path in folder.glob("*/" * depth + "[!.]*"))
    for name in _OUTPUTS:
        if found := [path for path in files if path.name.removesuffix(".gz").endswith(name)]:
            return found
    texts = [p for p in files if p.is_file() and re.search(r"(?i)txt|tsv|tab|count|htseq", p.name)]
    ends = [(bytes(d[:100]).split(b"\t")[0], bytes(d[-1000:])) for d in map(read_bytes, texts)]
    # A file that opens like the others but lacks the totals is kept, to be refused by name.
    openings = {first for first, last in ends if b"no_feature\t" in last}
    if not (found := [p for p, (first, _) in zip(texts, ends, strict=True) if first in openings]):
        raise ValueError(
            f"{str(folder)!r} is a folder with no 10x matrix in it, and no files of htseq-count or "
            f"that end in {name_some(_OUTPUTS, 6)}. Name the file of values itself."
        )
    return found
