"""GEO's series matrix, with a sample sheet made from its characteristics, and SOFT tables."""

import re
from dataclasses import replace
from itertools import takewhile

import pandas as pd

from bayesgenes.io.contents import Contents
from bayesgenes.io.delimited import Text, read_table, split
from bayesgenes.io.matrix import cut
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import clean

# How each file opens. In a family's SOFT file, the platforms come before the samples.
SERIES, SOFT, FIRST_SAMPLE = "!s(eries|ample)_", r"\^\w+ = ", b"\n^SAMPLE = "
# The other fields are protocols and addresses, which are the same for all samples.
_FIELDS = (
    r"!Sample_(title|geo_accession|description|platform_id|(source_name|characteristics)_ch\d)\t"
)
_COLON = re.compile(r"\([^()]*\)|\[[^][]*\]|:")


def tables(text: Text, kind: str) -> list[Text]:
    """Return what lies between each pair of the marks that begin and end a table."""
    whole, found = "".join(text.lines()), []
    for begin in re.finditer(rf"(!{kind}_table_)begin.*\n", whole):
        if (end := whole.find(f"{begin[1]}end", begin.end())) < 0:
            raise ValueError(f"{text.name} is cut off before {begin[1]}end. Download it again.")
        first = whole.count("\n", 0, begin.end()) + 1
        found.append(Text(text.name, whole[begin.end() : end].encode(), first=first))
    return found


def read_series(text: Text, dialect: Dialect) -> Contents:
    """Read the table, and what the file says of its samples."""
    if not (found := tables(text, "series_matrix")):
        raise ValueError(f"{text.name} is cut off before its table of values. Download it again.")
    if not found[0].opens_with(r".*\n."):
        raise ValueError(
            f"{text.name} is a GEO series matrix with no values in it, only descriptions of the "
            "samples. That is usual for sequencing studies, whose counts are among the series' "
            "supplementary files. Read those, and pass this file as samples=."
        )
    table = read_table(found[0], replace(dialect, separator="\t", skip_lines=0), is_fixed=True)
    contents, sheet = cut(table, 0, table.rows, range(1, len(table.header))), read_sheet(text)
    if "geo_accession" in sheet:
        sheet = sheet.set_index("geo_accession").reindex(contents.samples.index, fill_value="")
    if len(sheet) == len(contents.samples):
        contents.samples = sheet.set_axis(contents.samples.index)
    return contents


def read_sheet(text: Text) -> pd.DataFrame:
    """Return a row for each sample, and a column for each characteristic.

    Characteristics are gathered by their own keys ("tissue: lung"), since a line of the file may
    hold different ones for different samples.
    """
    records: dict[int, dict[str, str]] = {}
    above = takewhile(lambda line: not line.startswith("!series_matrix_table"), text.lines())
    lines = re.sub(r"\n(?!!)", " ", "".join(above)).split("\n")  # a cell may hold line breaks
    wanted = ((n, line.rstrip()) for n, line in enumerate(lines, 1) if re.match(_FIELDS, line))
    for _, row in split(text.name, wanted, "\t"):
        field, *cells = row.split("\t")
        field = field.removeprefix("!Sample_").removesuffix("_ch1")
        for sample, cell in enumerate(cells):
            record = records.setdefault(sample, {})
            key, value = field, clean(cell)
            if field.startswith("characteristics") and ":" in value:
                # A key may explain its codes, as in "status (0:alive, 1:dead): 1".
                colons = [found.start() for found in _COLON.finditer(value) if found[0] == ":"]
                colon = colons[0] if colons else value.index(":")
                key, value = clean(value[:colon]), clean(value[colon + 1 :])
                key += field.removeprefix("characteristics")
            if value:
                record[key] = f"{record[key]}; {value}" if key in record else value
    return pd.DataFrame(list(records.values()), dtype=str).fillna("")
