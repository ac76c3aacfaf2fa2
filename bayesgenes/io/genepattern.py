"""GenePattern's formats: GCT 1.2 and 1.3 for values, and CLS for classes, which has no ids."""

import re
import warnings
from dataclasses import replace
from itertools import islice

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Contents
from bayesgenes.io.delimited import Text, read_table
from bayesgenes.io.matrix import cut
from bayesgenes.io.options import Dialect

# How each file opens.
GCT, CLS = r'"?#1\.[23]"?(\n|$)', r"#\s*numeric(\n|$)|\d+\s+\d+\s+1\n#"


def read_gct(text: Text, dialect: Dialect) -> Contents:
    """Read the values and the annotation, and check them against the declared size."""
    version, declared, *_ = *islice(text.lines(), 2), ""
    if not re.fullmatch(r"(\s*\d+\s+\d+){1,2}\s*", declared):
        raise ValueError(
            f"{text.name}, line 2: a GCT file gives its numbers of genes and samples here, above "
            f"its header and values; got {declared.strip()[:60]!r}."
        )
    # Version 1.2 has one column of gene annotation, the description, and none for samples.
    sizes = [*map(int, declared.split()), int("1.2" in version), 0]
    n_genes, n_samples, n_gene_fields, n_sample_fields = sizes[:4]
    table = read_table(text, replace(dialect, separator="\t", skip_lines=2), is_fixed=True)
    rows, columns = table.rows[n_sample_fields:], range(1 + n_gene_fields, len(table.header))
    if (len(rows), len(columns)) != (n_genes, n_samples):
        raise ValueError(
            f"{text.name}, line 2, declares {n_genes:,} genes and {n_samples:,} samples, but the "
            f"file has {len(rows):,} and {len(columns):,}. Is it cut off? If it was edited, "
            "correct line 2."
        )
    contents = cut(table, 0, rows, columns, range(n_sample_fields))
    for about in (contents.samples, contents.genes):
        about[about == "-666"] = ""  # the mark of missing annotation in version 1.3
    return contents


def read_cls(text: Text) -> list[str]:
    """Return the class names, in the order of the samples."""
    name, (first, *rest) = (
        text.name,
        [line.strip() for line in text.lines() if line.strip()] or [""],
    )
    if re.fullmatch(r"#\s*numeric", first, re.IGNORECASE):
        raise ValueError(
            f"{name} is a continuous (#numeric) CLS file: it holds measurements, not classes. Use "
            "a categorical CLS file or a sample sheet."
        )
    if not re.fullmatch(r"\d+\s+\d+(\s+1)?", first) or not rest:
        raise ValueError(
            f"{name}, line 1: a CLS file opens with its numbers of samples and classes, such as "
            f"'38 2 1', and goes on with the labels; got {first[:60]!r}."
        )
    n_samples, n_classes = map(int, first.split()[:2])
    names = rest.pop(0)[1:].split() if rest[0].startswith("#") else None
    labels = " ".join(rest).split()
    if len(labels) != n_samples:
        raise ValueError(f"{name} declares {n_samples:,} samples but has {len(labels):,} labels.")
    used = list(dict.fromkeys(labels))
    if names is None and len(used) == n_classes:
        return labels
    names = used if names is None else names
    if len(names) != n_classes or len(used) > n_classes:
        raise ValueError(
            f"{name} declares {n_classes} classes, but names {name_some(names)} and uses the "
            f"labels {name_some(used)}. A class name cannot contain spaces."
        )
    meaning = _meaning(name, used, names)
    return [meaning[label] for label in labels]


def _meaning(name: str, used: list[str], names: list[str]) -> dict[str, str]:
    """Map labels to names: as they are, as codes from 0 or 1, or in order of appearance."""
    # Codes from 0 are what the format specifies, even where the names are the same numbers.
    codes = [str(code) for code in range(len(names))]
    is_coded = "0" in used and set(used) <= set(codes) and names != codes
    if set(used) <= set(names) and not is_coded:
        return {label: label for label in used}
    by_appearance = dict(zip(used, names, strict=False))
    for start in (0, 1):
        by_code = {str(code): class_ for code, class_ in enumerate(names, start)}
        if set(used) <= set(by_code):
            if any(by_code[label] != by_appearance[label] for label in used):
                warnings.warn(
                    f"The codes in {name} do not first appear in rising order. They were read as "
                    f"{by_code}; GSEA would read {by_appearance}. To leave no doubt, write the "
                    "class names instead of codes.",
                    stacklevel=2,
                )
            return by_code
    by_case = {class_.casefold(): class_ for class_ in names}
    if all(label.casefold() in by_case for label in used):
        return {label: by_case[label.casefold()] for label in used}
    return by_appearance
