"""What read counters write: featureCounts, htseq-count and STAR."""

import re
from dataclasses import replace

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


def restore_first_row(table: Table) -> Table:
    """Give htseq-count's output, which has no header, one made from the name of its file."""
    corner, *names = table.header
    if (
        not corner
        or key(corner) in ID_COLUMNS
        or not all(map(is_number, names))
        or not table.row(len(table.rows) - 1)[0].startswith("__")
    ):
        return table
    stem = table.name.split(".")[0]
    samples = [stem] if len(names) == 1 else [f"{stem}_{i}" for i in range(1, len(names) + 1)]
    return replace(
        table,
        header=["gene", *samples],
        rows=["\t".join(table.header), *table.rows],
        lines=[table.lines[0] - 1, *table.lines],
    )
