"""Labels, groups, batches and covariates of samples, and the choice of classes and samples."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Contents, counted
from bayesgenes.io.numbers import MISSING, is_number, parse
from bayesgenes.io.options import Dialect
from bayesgenes.io.table import as_text, find_name

# What is missing among names. A treatment may be "None", and a genotype "null".
NO_NAME = MISSING - {"None", "null", "NULL"}
# A covariate that counts up to more than this is a number.
MOST_CODES = 12


def as_list(values: Any) -> list[str]:
    """Accept one name or several."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [as_text(value) for value in (values if several else [values])]


def column_of(contents: Contents, name: str, argument: str) -> pd.Series:
    """Return a column of the samples' table as text."""
    names = [str(column) for column in contents.samples.columns]
    position = find_name(names, name)
    if position is None:
        choices = (
            f"The samples have {name_some(names, 30)}."
            if names
            else "Only the ids of the samples are known: pass a sheet with that column as samples=."
        )
        raise ValueError(f"{argument} names the column {name!r}, which was not found. {choices}")
    column = contents.samples.iloc[:, position]
    twin = contents.samples.get(f"{names[position]}#2")
    if twin is not None and not twin.equals(column):
        raise ValueError(f"Two different columns are called {name!r}. Rename one of them.")
    return pd.Series(as_list(column.tolist()), column.index, name=column.name, dtype=object)


def unify(column: pd.Series, notes: list[str]) -> pd.Series:
    """Give the spellings of one value (Tumor, TUMOR; 1, 1.0) the commonest of them."""
    counts = Counter(column)
    spellings = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text.isupper(), text)):
        spellings[meaning(text)].append(text)
    for kept, *others in spellings.values():
        if others:
            notes.append(f"In {column.name!r}, merged {name_some(others)} into {kept!r}.")
    return column.map({text: same[0] for same in spellings.values() for text in same})


def meaning(text: str) -> str:
    """Return what is left of a label without its case, spacing and trailing ".0" or "."."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", words)


def matching(column: pd.Series, wanted: Any, argument: str, exact: bool) -> np.ndarray:
    """Mark the samples with one of the wanted values. A value that none has is a typing error."""
    reduce = str if exact else meaning
    present = column.map({text: reduce(text) for text in column.unique()})
    asked = {reduce(text): text for text in as_list(wanted)}
    if unknown := [asked[key] for key in sorted(set(asked) - set(present))]:
        where = "the sample ids" if column.name is None else repr(column.name)
        raise ValueError(
            f"{argument} names {name_some(unknown)}, which no sample has. In {where} "
            f"there are {name_some(sorted(set(column)), 20)}."
        )
    return present.isin(list(asked)).to_numpy()


def merge_classes(
    y: pd.Series, merge: Mapping[Any, Any], exact: bool, notes: list[str]
) -> pd.Series:
    """Rename classes, all at once, so that two names can be exchanged."""
    merged = y.copy()
    sources: dict[str, list[str]] = defaultdict(list)
    if not isinstance(merge, Mapping) or not all(np.isscalar(new) for new in merge.values()):
        raise ValueError(
            "merge must map each old class to its new name, as in {'Her2': 'other', 'LumA': "
            f"'other'}}; got {merge!r}."
        )
    for old, new in merge.items():
        merged[matching(y, old, "merge", exact)] = as_text(new)
        sources[as_text(new)] += as_list(old)
    notes += [
        f"Merged {name_some(old, 20)} into the class {new!r}." for new, old in sources.items()
    ]
    return merged


def choose_samples(contents: Contents, keep: Any, drop: Any, exact: bool) -> np.ndarray:
    """Mark the samples that meet every condition of ``keep`` and none of ``drop``."""
    ids = contents.samples.index.to_series().rename(None)
    chosen = np.ones(len(ids), dtype=bool)
    for argument, conditions in (("keep", keep), ("drop", drop)):
        if conditions is None:
            continue
        if isinstance(conditions, Mapping):
            marks = [
                matching(column_of(contents, name, argument), wanted, argument, exact)
                for name, wanted in conditions.items()
            ]
        else:
            marks = [matching(ids, conditions, argument, exact=True)]
        for marked in marks:
            chosen &= marked if argument == "keep" else ~marked
    return chosen


def require_filled(column: pd.Series, argument: str) -> None:
    """Refuse samples with no label, group or batch, since any guess at one could mislead."""
    if empty := list(column.index[column == ""]):
        remedy = (
            "list the classes to keep in classes=. If NA is a real class, list it too"
            if argument == "label"
            else "use drop=. If NA is a real name, spell it out"
        )
        raise ValueError(
            f"The {argument} ({column.name!r}) is missing for {counted(empty, 'sample')}: empty, "
            f"or NA. Fill it in, or, to leave them out, {remedy}."
        )


def covariate(
    contents: Contents,
    name: str,
    exact: bool,
    dialect: Dialect,
    sheet_dialect: Dialect | None,
    role: str = "covariate",
) -> pd.Series:
    """Return a column as numbers or as categories, with NaN where it is missing.

    ``sheet_dialect`` is that of the sheet, if the column is from there.
    """
    column = column_of(contents, name, "covariates" if role == "covariate" else "The outcome")
    column = column.mask(column.isin([*NO_NAME, *dialect.missing]), "")
    filled = set(column) - MISSING
    words = sorted(text for text in filled if not is_number(text))
    if 2 * len(words) > len(filled):
        return (column if exact else unify(column, contents.notes)).where(column != "")
    if words:
        raise ValueError(
            f"The {role} {column.name!r} mixes numbers with {name_some(words)}, for "
            f"{counted(list(column.index[column.isin(words)]), 'sample')}. Correct that, or list "
            "it in missing= if it stands for no value. Categories must all be words."
        )

    # Sites and stages are often numbered, and levels allow for whatever a slope would.
    codes = {str(code) for code in range("0" not in filled, len(filled) + ("0" not in filled))}
    if (
        role == "covariate"
        and filled == codes
        and 2 < len(codes) <= min(len(column) // 4, MOST_CODES)
    ):
        contents.notes.append(
            f"The covariate {column.name!r} numbers {len(codes)} levels, each with its own mean. "
            "For a slope, write it with decimals, as in 1.0."
        )
        return column.where(column.isin(filled)).astype("category")

    def numbers(dialect: Dialect) -> pd.Series:
        values = parse(
            pa.chunked_array([column.tolist()], pa.string()),
            dialect,
            lambda i: f"{name!r} of {column.index[i]!r}",
        )
        return pd.Series(values, column.index, name=column.name)

    if sheet_dialect is not None:
        with suppress(ValueError):  # decimal= settles only what the sheet leaves in doubt
            return numbers(sheet_dialect)
        dialect = replace(sheet_dialect, decimal=dialect.decimal)
    return numbers(dialect)
