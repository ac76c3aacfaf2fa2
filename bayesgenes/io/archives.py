"""The fixed formats of GEO (series matrix, SOFT) and of GenePattern (GCT 1.2 and 1.3, CLS)."""

import re
import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import islice, takewhile

import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Contents, Dialect
from bayesgenes.io.delimited import Text, read_table, split
from bayesgenes.io.matrix import cut
from bayesgenes.io.table import clean

# How each file opens. In a family's SOFT file, the platforms come before the samples.
SERIES, SOFT, FIRST_SAMPLE = "!s(eries|ample)_", r"\^\w+ = ", b"\n^SAMPLE = "
GCT, CLS = r'"?#1\.[23]"?(\n|$)', r"#\s*numeric(\n|$)|\d+\s+\d+\s+1\n#"
# The other fields are protocols and addresses, which are the same for all samples.
_FIELDS = r"!Sample_(title|geo_accession|description|platform_id|source_name|characteristics)"
# A key may explain its codes, as in "status (0:alive, 1:dead): 1".
_PAIR = re.compile(r"((?:\([^()]*\)|\[[^][]*\]|[^:])*+|[^:]*):(.*)")


def tables(text: Text, kinds: str) -> list[Text]:
    """Return what lies between each pair of the marks that begin and end a table."""
    whole, found = "".join(text.lines()), []
    for begin in re.finditer(rf"(!(?:{kinds})_table_)begin.*\n", whole):
        if (end := whole.find(f"{begin[1]}end", begin.end())) < 0:
            raise ValueError(f"{text.name} is cut off before {begin[1]}end. Download it again.")
        first = whole.count("\n", 0, begin.end()) + 1
        found.append(Text(text.name, whole[begin.end() : end].encode(), first=first))
    return found


def read_series(text: Text, dialect: Dialect) -> Contents:
    """Read the table of a series, and what the file says of its samples."""
    if not (found := tables(text, "series_matrix")):
        raise ValueError(f"{text.name} is cut off before its table of values. Download it again.")
    if not found[0].opens_with(r".*\n."):
        raise ValueError(
            f"{text.name} is a GEO series matrix with no values, as is usual for sequencing. Read "
            "the counts among the series' supplementary files, and pass this file as samples=."
        )
    table = read_table(found[0], replace(dialect, separator="\t", skip_lines=0))
    contents, sheet = cut(table, 0, table.rows, table.columns[1:]), read_sheet(text)
    if "geo_accession" in sheet:
        sheet = sheet.set_index("geo_accession").reindex(contents.samples.index, fill_value="")
    if len(sheet) == len(contents.samples):
        contents.samples = sheet.set_axis(contents.samples.index)
    return contents


def read_sheet(text: Text) -> pd.DataFrame:
    """Gather characteristics by their own keys ("tissue: lung"), since a line may mix them."""
    records: dict[int, dict[str, str]] = defaultdict(dict)
    above = takewhile(lambda line: not line.startswith("!series_matrix_table"), text.lines())
    lines = re.sub(r"\n(?!!)", " ", "".join(above)).split("\n")  # a cell may hold line breaks
    wanted = ((n, line.rstrip()) for n, line in enumerate(lines, 1) if re.match(_FIELDS, line))
    for _, row in split(text.name, wanted, "\t"):
        field, *cells = map(clean, row.split("\t"))
        field = field.removeprefix("!Sample_").removesuffix("_ch1")
        for sample, value in enumerate(cells):
            record, key = records[sample], field
            if field.startswith("characteristics") and (pair := _PAIR.match(value)):
                key, value = clean(pair[1]) + field.removeprefix("characteristics"), clean(pair[2])
            if value:
                record[key] = f"{record[key]}; {value}" if key in record else value
    return pd.DataFrame(list(records.values()), dtype=str).fillna("")


def read_gct(text: Text, dialect: Dialect) -> Contents:
    """Read the values and the annotation, and check them against the declared size."""
    version, declared, *_ = *islice(text.lines(), 2), ""
    if not re.fullmatch(r"(\s*\d+\s+\d+){1,2}\s*", declared):
        raise ValueError(f"{text.name}, line 2: a GCT file counts its genes and samples here.")
    # Version 1.2 has one column of gene annotation, the description, and none for samples.
    n_genes, n_samples, left, top, *_ = *map(int, declared.split()), int("1.2" in version), 0
    table = read_table(text, replace(dialect, separator="\t", skip_lines=2))
    rows, columns = table.rows[top:], table.columns[1 + left :]
    if (len(rows), len(columns)) != (n_genes, n_samples):
        raise ValueError(
            f"{text.name}, line 2, declares {n_genes:,} genes and {n_samples:,} samples, but the "
            f"file has {len(rows):,} and {len(columns):,}. Is it cut off, or was it edited?"
        )
    contents = cut(table, 0, rows, columns)
    for about in (contents.samples, contents.genes):
        about[about == "-666"] = ""  # the mark of missing annotation in version 1.3
    return contents


def read_cls(text: Text) -> list[str]:
    """Return the class names, in the order of the samples."""
    name, whole = text.name, "".join(text.lines())
    if not (found := re.fullmatch(r"\s*(\d+)\s+(\d+)[ \t1]*\n\s*(?:#(.*))?((?s:.*))", whole)):
        raise ValueError(
            f"{name} is a continuous (#numeric) CLS file: it holds measurements, not classes."
            if text.opens_with(r"#\s*numeric")
            else f"{name}, line 1: a CLS file opens with its numbers of samples and classes."
        )
    n_samples, n_classes, labels = int(found[1]), int(found[2]), found[4].split()
    if len(labels) != n_samples:
        raise ValueError(f"{name} declares {n_samples:,} samples but has {len(labels):,} labels.")
    used = list(dict.fromkeys(labels))
    if len(names := found[3].split() if found[3] else used) != n_classes or len(used) > n_classes:
        raise ValueError(
            f"{name} declares {n_classes} classes, but names {name_some(names)} and uses the "
            f"labels {name_some(used)}. A class name cannot contain spaces."
        )
    # Codes from 0 are what the format specifies, even where the names are the same numbers.
    from_0, from_1 = ({str(c): class_ for c, class_ in enumerate(names, n)} for n in (0, 1))
    by_order = dict(zip(used, names, strict=False))
    by_name = {label: n for label in used for n in names if label.casefold() == n.casefold()}
    by_name |= {class_: class_ for class_ in names}
    readings = [from_0] * bool("0" in used and found[3]) + [by_name, from_0, from_1, by_order]
    meaning = next(reading for reading in readings if set(used) <= set(reading))
    if meaning != by_name and not by_order.items() <= meaning.items():
        message = f"The codes in {name} were read as {meaning}; GSEA would read {by_order}."
        warnings.warn(f"{message} To leave no doubt, write the class names.", stacklevel=2)
    return [meaning[label] for label in labels]
