"""GenePattern's GCT, versions 1.2 and 1.3. Genes are its rows by definition."""

import re

import pandas as pd

from bayesgenes.data.ids import tell_apart
from bayesgenes.io.contents import Contents
from bayesgenes.io.delimited import split
from bayesgenes.io.header import under_header
from bayesgenes.io.matrix import genes_in_rows
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import clean

# Version 1.3 marks missing annotation with this number.
_NO_ANNOTATION = "-666"


def is_gct(lines: list[str]) -> bool:
    """Recognise the version line."""
    return bool(lines) and re.fullmatch(r'"?#1\.[23]"?\s*', lines[0]) is not None


def read_lines(name: str, lines: list[str], dialect: Dialect) -> Contents:
    """Read the values and the annotation, and check them against the declared size."""
    sizes = lines[1].split() if len(lines) > 2 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise ValueError(
            f"{name}, line 2: a GCT file gives its numbers of genes and samples here, above its "
            f"header and values; got {' '.join(sizes)[:60]!r}."
        )
    # Version 1.2 has one column of gene annotation, the description, and none for samples.
    default = [1, 0] if "1.2" in lines[0] else [0, 0]
    n_genes, n_samples, n_gene_fields, n_sample_fields = [*map(int, sizes), *default][:4]
    (_, top), *rows = split(name, lines[2:], first=3)
    table = under_header(name, [clean(cell) for cell in top.rstrip().split("\t")], rows, dialect)

    first = 1 + n_gene_fields
    found = len(table.rows) - n_sample_fields, len(table.header) - first
    if found != (n_genes, n_samples):
        raise ValueError(
            f"{name}, line 2, declares {n_genes:,} genes and {n_samples:,} samples, but the file "
            f"has {found[0]:,} and {found[1]:,}. Is it cut off? If it was edited, correct line 2."
        )
    contents = genes_in_rows(
        table, 0, range(first, len(table.header)), range(n_sample_fields, len(table.rows))
    )
    fields = [table.row(row) for row in range(n_sample_fields)]
    samples = pd.DataFrame(
        [cells[first:] for cells in fields],
        index=tell_apart([cells[0] for cells in fields]),
        columns=contents.samples.index,
    ).T
    contents.samples = samples.mask(samples == _NO_ANNOTATION, "")
    contents.genes = contents.genes.mask(contents.genes == _NO_ANNOTATION, "")
    return contents
