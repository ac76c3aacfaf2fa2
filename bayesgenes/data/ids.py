"""Gene and sample ids: telling repeats apart, ordering them and looking them up."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.data.symbols import bare_id, unversioned

# The "#2" of "A#2" or "A#2 (ABL1)".
_COPY_NUMBER = re.compile(r"#\d+(?= \(|$)", re.MULTILINE)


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
    ids = ids.to_flat_index()
    unordered = ids.inferred_type.startswith("mixed") or ids.hasnans
    keys = np.array([str(id_) for id_ in ids], object) if unordered else ids.to_numpy()
    places = np.arange(len(ids))
    if keys.dtype == object:  # Python sorts its own strings twice as fast as NumPy does
        order: Any = sorted(range(len(ids)), key=keys.tolist().__getitem__)
    else:
        order = keys.argsort(kind="stable")
    places[order] = places.copy()
    return places


def locate(known: pd.Index, wanted: pd.Index) -> Indices:
    """Return where each wanted id is among the known ones, or −1.

    An id also matches itself with a symbol attached: "1636_g_at" and "1636_g_at (ABL1)". An Ensembl
    id matches any version of itself. Neither holds where it would leave a choice.
    """
    positions = known.get_indexer(wanted)
    lost = np.flatnonzero(positions < 0)
    if len(lost) and known.inferred_type == wanted.inferred_type == "string":
        for our_form, their_form in ((bare_id, str), (str, bare_id), (unversioned, unversioned)):
            free, lost = np.setdiff1d(np.arange(len(known)), positions), lost[positions[lost] < 0]
            if not len(lost):
                break
            ours, theirs = known[free].map(our_form), wanted[lost].map(their_form)
            single = ~ours.duplicated(keep=False)
            found = ours[single].get_indexer(theirs)
            sure = (found >= 0) & ~theirs.duplicated(keep=False)
            positions[lost[sure]] = free[single][found[sure]]
    return positions


def match(columns: pd.Index, trained: pd.Index) -> tuple[Indices, Mask]:
    """Return the column of each training gene, or −1, and which are there but cannot be told apart.

    Copies of an id are numbered in order of appearance, so sorting or filtering a table renumbers
    them. Columns that have the numbers written out are taken at their word.

    >>> match(pd.Index(["B", "A", "A"]), pd.Index(["A", "A#2", "B"]))
    (array([-1, -1,  0]), array([ True,  True, False]))
    """
    source, unsure = locate(tell_apart(columns), trained), np.zeros(len(trained), bool)
    if not columns.has_duplicates and (
        not _has_numbers(trained[source < 0]) or _has_numbers(columns)
    ):
        return source, unsure
    ours, theirs = (
        pd.Index([unversioned(bare_id(_COPY_NUMBER.sub("", str(id_)))) for id_ in side.tolist()])
        for side in (columns, trained)
    )
    is_copy = np.array(["#" in str(id_) for id_ in trained.tolist()]) & theirs.duplicated(
        keep=False
    )
    repeated = ours[columns.duplicated()].append(theirs[is_copy])
    copies, expected = (side.value_counts().reindex(theirs).to_numpy() for side in (ours, theirs))
    is_reordered = (np.diff(source[source >= 0]) < 0).any()
    unsure = theirs.isin(repeated) & (copies > 0) & ((copies != expected) | is_reordered)
    return np.where(unsure, -1, source), unsure


def _has_numbers(ids: pd.Index) -> bool:
    return bool(_COPY_NUMBER.search("\n".join(map(str, ids.tolist()))))


def find(known: pd.Index, wanted: Iterable[Hashable] | str, argument: str) -> Indices:
    """Return the positions of gene ids, refusing unknown and repeated ones."""
    asked = pd.Index([wanted] if isinstance(wanted, str) else list(wanted), tupleize_cols=False)
    positions = locate(known, asked)
    if (positions < 0).any():
        raise ValueError(
            f"{argument} names genes that X does not have: {name_some(asked[positions < 0])}. "
            f"Its gene ids look like {name_some(known[:3])}."
        )
    if asked.has_duplicates:
        raise ValueError(f"{argument} repeats {name_some(asked[asked.duplicated()].unique())}.")
    return positions
