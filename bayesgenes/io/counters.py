"""What read counters write: featureCounts, htseq-count, STAR, kallisto, Salmon and RSEM."""

import re
from dataclasses import replace
from pathlib import Path

from bayesgenes.io.numbers import is_number
from bayesgenes.io.table import Table
from bayesgenes.io.vocabulary import ID_COLUMNS, key

_SUMMARY = re.compile(
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def is_summary(id_: str) -> bool:
    """Tell whether a row counts the reads that belong to no gene."""
    return _SUMMARY.fullmatch(id_) is not None


def sample_of_file(path: str) -> str:
    """Return the sample in a path, which is how featureCounts names its columns.

    >>> sample_of_file("aligned/S1.sorted.bam"), sample_of_file("S2_Aligned.sortedByCoord.out.bam")
    ('S1', 'S2')
    """
    ending = r"([._]?(Aligned|sortedByCoord|sorted|out|dedup|markdup))*\.(bam|sam|cram|cel)(\.gz)?"
    found = re.fullmatch(rf"(?:.*[/\\])?(.+?){ending}", path, re.IGNORECASE)
    return found[1] if found else path


def sample_of_output(path: Path) -> str:
    """Name the sample of a quantifier's file. kallisto and Salmon give each a folder."""
    stem = path.name.split(".")[0]
    return (stem in ("abundance", "quant") and path.absolute().parent.name) or stem


def estimated_counts(table: Table) -> int | None:
    """Return the column of counts, if the table is a quantifier's account of one sample."""
    keys = [key(name) for name in table.header] if len(table.header) < 20 else []
    found = [c for c, name in enumerate(keys) if name in ("estcounts", "numreads", "expectedcount")]
    return found[0] if len(found) == 1 and "tpm" in keys else None


def restore_first_row(table: Table) -> Table:
    """Give htseq-count's output, which has no header, one made from the name of its file."""
    corner, last = table.header[0], table.row(len(table.rows) - 1)
    if not corner or key(corner) in ID_COLUMNS or not last[0].startswith("__"):
        return table
    # The closing rows leave the columns of --additional-attr empty.
    columns = [column for column, cell in enumerate(last) if is_number(cell)]
    if not all(is_number(table.header[column]) for column in columns):
        return table
    stem = table.name.split(".")[0]
    samples = {c: f"{stem}_{i}" if len(columns) > 1 else stem for i, c in enumerate(columns, 1)}
    return replace(
        table,
        header=["gene", *(samples.get(column, "annotation") for column in range(1, len(last)))],
        rows=["\t".join(table.header), *table.rows],
        lines=[table.lines[0] - 1, *table.lines],
    )
