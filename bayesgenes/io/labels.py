"""Labels, groups, batches, covariates and outcomes of samples, and the choice of samples."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesgenes._helpers.results import name_some
from bayesgenes.design.measured import Continuous, Measured, Survival
from bayesgenes.io.contents import Contents, Dialect, counted
from bayesgenes.io.numbers import is_number, parse
from bayesgenes.io.table import Table, as_text, find_name
from bayesgenes.io.vocabulary import MISSING, NO_NAME

# A covariate that counts up to more than this is a number.
MOST_CODES = 12


def as_list(values: Any) -> list[str]:
    """Accept no name, one or several."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(map(as_text, values if several else [] if values is None else [values]))


def meaning(text: str) -> str:
    """Return what is left of a label without its case, spacing and trailing ".0" or "."."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", words)


@dataclass
class Samples:
    """The columns that describe samples. Unless ``exact``, spellings of a value count as one."""

    contents: Contents
    exact: bool
    dialect: Dialect
    sheets: list[Table]

    def column(self, name: str, argument: str) -> pd.Series:
        """Return a column as text."""
        samples, names = self.contents.samples, list(map(str, self.contents.samples))
        if (position := find_name(names, name)) is None:
            choices = name_some(names, 30) or "only ids: pass a sheet with that column as samples="
            raise ValueError(
                f"{argument} names the column {name!r}, which was not found. The samples have "
                f"{choices}."
            )
        column = samples.iloc[:, position]
        if not samples.get(f"{names[position]}#2", column).equals(column):
            raise ValueError(f"Two different columns are called {name!r}. Rename one of them.")
        return pd.Series(as_list(column.tolist()), column.index, name=column.name, dtype=object)

    def unify(self, column: pd.Series) -> pd.Series:
        """Give the spellings of one value (Tumor, TUMOR; 1, 1.0) the commonest of them."""
        counts, spellings = Counter(column), defaultdict(list)
        for text in sorted(counts, key=lambda text: (-counts[text], text.isupper(), text)):
            spellings[text if self.exact else meaning(text)].append(text)
        for kept, *others in (same for same in spellings.values() if len(same) > 1):
            note = f"In {column.name!r}, merged {name_some(others)} into {kept!r}."
            self.contents.notes.append(note)
        return column.map({text: same[0] for same in spellings.values() for text in same}.get)

    def matching(self, column: pd.Series, wanted: Any, argument: str) -> np.ndarray:
        """Mark the samples with one of the wanted values. One that none has is a typing error."""
        reduce = str if self.exact or column.name is None else meaning  # ids have no name
        present = column.map({text: reduce(text) for text in column.unique()})
        asked = {reduce(text): text for text in as_list(wanted)}
        if unknown := [asked[key] for key in sorted(set(asked) - set(present))]:
            raise ValueError(
                f"{argument} names {name_some(unknown)}, which no sample has. In "
                f"{column.name or 'the ids'!r} there are {name_some(sorted(set(column)), 20)}."
            )
        return present.isin(list(asked)).to_numpy()

    def choose(self, roles: dict, classes: Any, merge: Any, keep: Any, drop: Any) -> dict:
        """Leave out the samples not chosen, and return the label, group and batch of the others."""
        named = as_list(classes) + as_list(merge)
        gaps = {"label": NO_NAME.difference(named), "group": MISSING, "batch": NO_NAME}
        columns = {role: self.column(name, role) for role, name in roles.items() if name}
        columns = {role: self.unify(c.mask(c.isin(gaps[role]), "")) for role, c in columns.items()}
        if "label" not in columns and (merge or classes is not None):
            raise ValueError("classes= and merge= need a label: name its column with label=.")
        if merge:
            columns["label"] = self._merge(columns["label"], merge)
        ids = self.contents.samples.index.to_series().rename(None)
        chosen = np.ones(len(ids), dtype=bool)
        for argument, given in (("keep", keep), ("drop", drop)):
            for name, wanted in (given if isinstance(given, Mapping) else {None: given}).items():
                if given is not None:
                    column = ids if name is None else self.column(name, argument)
                    chosen &= self.matching(column, wanted, argument) == (argument == "keep")
        if classes is not None:
            chosen &= self.matching(columns["label"], classes, "classes")
        if not chosen.any():
            raise ValueError("No sample is left after keep=, drop= and classes=. Loosen them.")
        self.contents.note("Left out {}, as asked.", ids.index[~chosen], "sample")
        self.contents.drop_samples(~chosen)
        for role, column in columns.items():
            if len(empty := ids.index[chosen & (column.to_numpy() == "")]):
                option, real = ("classes", "list it") if role == "label" else ("drop", "rename it")
                raise ValueError(
                    f"The {role} ({column.name!r}) is missing for {counted(empty, 'sample')}. Fill "
                    f"it in, or leave them out with {option}=. If NA is a real name, {real}."
                )
        return {role: column[chosen] for role, column in columns.items()}

    def _merge(self, y: pd.Series, merge: Any) -> pd.Series:
        """Rename classes, all at once, so that two names can be exchanged."""
        if not isinstance(merge, Mapping) or not all(map(np.isscalar, merge.values())):
            raise ValueError(f"merge must map each old class to its new name; got {merge!r}.")
        merged = y.copy()
        for new in dict.fromkeys(merge.values()):
            old = [text for key, value in merge.items() if value == new for text in as_list(key)]
            merged[self.matching(y, old, "merge")] = name = as_text(new)
            self.contents.notes.append(f"Merged {name_some(old, 20)} into the class {name!r}.")
        return merged

    def variable(self, name: str, role: str = "covariate") -> pd.Series:
        """Return a column as numbers or as categories, with NaN where it is missing."""
        column = self.column(name, f"The {role}")
        column = column.mask(column.isin([*NO_NAME, *self.dialect.missing]), "")
        filled = set(column) - MISSING
        words = sorted(text for text in filled if not is_number(text))
        if 2 * len(words) > len(filled):
            return self.unify(column).where(column != "")
        if words:
            raise ValueError(
                f"The {role} {column.name!r} mixes numbers with {name_some(words)}, for "
                f"{counted(column.index[column.isin(words)], 'sample')}. Correct that, or list it "
                "in missing= if it stands for no value. Categories must all be words."
            )
        # Sites and stages are often numbered, and levels allow for whatever a slope would.
        codes = {str(code + ("0" not in filled)) for code in range(len(filled))}
        is_coded = filled == codes and 2 < len(codes) <= min(len(column) // 4, MOST_CODES)
        if role == "covariate" and is_coded:
            self.contents.notes.append(
                f"The covariate {column.name!r} numbers {len(filled)} levels, each with its own "
                "mean. For a slope, write it with decimals, as in 1.0."
            )
            return column.where(column.isin(filled)).astype("category")
        cells = pa.chunked_array([column.tolist()], pa.string())
        place = [f"{name!r} of {id_!r}" for id_ in column.index].__getitem__
        sheets = [sheet for sheet in self.sheets if find_name(sheet.header, name) is not None]
        dialect = sheets[-1].dialect if sheets else self.dialect
        with suppress(ValueError):  # decimal= settles only what a sheet leaves in doubt
            return pd.Series(parse(cells, dialect, place), column.index, name=column.name)
        values = parse(cells, replace(dialect, decimal=self.dialect.decimal), place)
        return pd.Series(values, column.index, name=column.name)

    def outcome(self, names: list[str], event: str | None) -> Measured:
        """Return numbers, or times and events. ``event`` may end in "=" and the event's value."""
        columns = [self.variable(name, "outcome") for name in names]
        for column in columns:
            if lost := name_some(column.index[column.isna()]):
                raise ValueError(f"{column.name!r} is missing for {lost}. Add it, or use drop=.")
        if event and "=" in event:
            status, values = columns[1].map(as_text), event.partition("=")[2].split(",")
            columns[1] = pd.Series(self.matching(status, values, "event"), status.index)
        return Survival(*columns) if event else Continuous(*columns)
