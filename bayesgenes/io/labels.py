"""Labels, groups and batches from the sample sheet, and the choice of classes and samples."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.io.contents import Contents, counted
from bayesgenes.io.numbers import MISSING
from bayesgenes.io.table import as_text, find_name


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


def require_filled(column: pd.Series, argument: str, notes: list[str]) -> None:
    """Refuse empty cells. NA is a name like any other here, but users should hear of it."""
    if empty := list(column.index[column == ""]):
        remedy = "list the classes to keep in classes=" if argument == "label" else "use drop="
        raise ValueError(
            f"The {argument} ({column.name!r}) is missing for {counted(empty, 'sample')}. Fill it "
            f"in, or, to leave them out, {remedy}."
        )
    for text in sorted(MISSING.intersection(column)):
        notes.append(
            f"In {column.name!r}, {text!r} is taken as a name, not as missing, for "
            f"{counted(list(column.index[column == text]), 'sample')}."
        )
