"""Gene and sample ids: telling repeats apart, ordering them and looking them up."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import name_some


def tell_apart(ids: Iterable[Hashable]) -> pd.Index:
    """Make repeated ids unique, in order of appearance.

    >>> list(tell_apart(["A", "B", "A"]))
    ['A', 'B', 'A#2']
    """
    index = ids if isinstance(ids, pd.Index) else pd.Index(list(ids))
    if isinstance(index, pd.MultiIndex):
        index = index.to_flat_index()
    if index.is_unique:
        return index
    unique, taken = list(index), set(index)
    copies: Counter[Hashable] = Counter()
    for position in np.flatnonzero(index.duplicated()):
        original = unique[position]
        while unique[position] in taken:
            copies[original] += 1
            unique[position] = f"{original}#{copies[original] + 1}"
        taken.add(unique[position])
    return pd.Index(unique, name=index.name, tupleize_cols=False)


def ranks(ids: pd.Index) -> Indices:
    """Return each id's place in sorted order, which does not depend on the order of the table."""
    comparable = ids.astype(str) if ids.inferred_type.startswith("mixed") else ids
    places = np.empty(len(ids), dtype=np.intp)
    places[np.argsort(comparable.to_numpy(), kind="stable")] = np.arange(len(ids))
    return places


def find(known: pd.Index, wanted: Iterable[Hashable] | str, argument: str) -> Indices:
    """Return the positions of gene ids, refusing unknown and repeated ones."""
    asked = pd.Index([wanted] if isinstance(wanted, str) else list(wanted), tupleize_cols=False)
    positions = known.get_indexer(asked)
    if (positions < 0).any():
        raise ValueError(
            f"{argument} names genes that X does not have: {name_some(asked[positions < 0])}. "
            f"Its gene ids look like {name_some(known[:3])}."
        )
    if asked.has_duplicates:
        raise ValueError(f"{argument} repeats {name_some(asked[asked.duplicated()].unique())}.")
    return positions
