"""GEO series matrix files, with a sample sheet made from their characteristics."""

import re
from itertools import takewhile

import pandas as pd

from bayesgenes.io.contents import Contents
from bayesgenes.io.delimited import split
from bayesgenes.io.header import under_header
from bayesgenes.io.matrix import genes_in_rows
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import clean

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
# The other fields are protocols and addresses, which are the same for all samples.
_FIELDS = re.compile(
    r"!Sample_(title|description|platform_id|(source_name|characteristics)_ch\d)\t"
)
_COLON = re.compile(r"\([^()]*\)|\[[^][]*\]|:")


def is_series_matrix(lines: list[str]) -> bool:
    """Recognise the opening line."""
    opening = next((line for line in lines if line.strip()), "")
    return opening.lower().startswith(("!series_", "!sample_"))


def read_lines(name: str, lines: list[str], dialect: Dialect) -> Contents:
    """Read the table, and what the file says of its samples."""
    marks = {line.strip(): number for number, line in enumerate(lines) if line.startswith("!s")}
    if _BEGIN not in marks or _END not in marks:
        raise ValueError(
            f"{name} is a GEO series matrix that stops at line {len(lines):,}, before {_END}. It "
            "is cut off: download it again."
        )
    begin, end = marks[_BEGIN], marks[_END]
    rows = [row for row in split(name, lines[begin + 1 : end], first=begin + 2) if row[1].strip()]
    if len(rows) < 2:
        raise ValueError(
            f"{name} is a GEO series matrix with no values in it, only descriptions of the "
            "samples. That is usual for sequencing studies, whose counts are among the series' "
            "supplementary files. Read those, and pass this file as samples=."
        )
    header = [clean(cell) for cell in rows[0][1].rstrip().split("\t")]
    contents = genes_in_rows(
        under_header(name, header, rows[1:], dialect), 0, range(1, len(header))
    )
    sheet = read_sheet(name, lines[:begin])
    if "geo_accession" in sheet:
        sheet = sheet.set_index("geo_accession").reindex(contents.samples.index, fill_value="")
    if len(sheet) == len(contents.samples):
        contents.samples = sheet.set_axis(contents.samples.index)
    return contents


def read_sheet(name: str, lines: list[str]) -> pd.DataFrame:
    """Return a row for each sample, and a column for each characteristic.

    Characteristics are gathered by their own keys ("tissue: lung"), since a line of the file may
    hold different ones for different samples.
    """
    records: dict[int, dict[str, str]] = {}
    for number, line in _whole_lines(lines).items():
        if not (_FIELDS.match(line) or line.startswith("!Sample_geo_accession\t")):
            continue
        field, *cells = next(split(name, [line.rstrip()], first=number))[1].split("\t")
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


def _whole_lines(lines: list[str]) -> dict[int, str]:
    """Return the lines above the table by number, mending those that a break in a cell has cut."""
    whole, start = {0: ""}, 0
    for number, line in enumerate(takewhile(lambda line: not line.startswith(_BEGIN), lines), 1):
        if line.startswith("!"):
            start, whole[number] = number, line
        else:
            whole[start] += " " + line
    return whole
