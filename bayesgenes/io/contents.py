"""What every format is read into, before a sample sheet or any choice is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some


@dataclass
class Contents:
    """Values with samples in rows (dense or sparse), and a table by id for each axis."""

    name: str
    values: Any
    samples: pd.DataFrame
    genes: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    # The columns of ``samples`` that are the label and the group, unless others are asked for.
    label: str | None = None
    group: str | None = None

    def take(self, rows: Any) -> None:
        """Keep the samples marked True."""
        if not np.all(rows):
            self.values, self.samples = self.values[np.flatnonzero(rows)], self.samples.loc[rows]

    def drop_genes(self, marked: np.ndarray, reason: str) -> None:
        if marked.any():
            self.notes.append(
                f"Left out {counted(list(self.genes.index[marked]), 'row')} {reason}."
            )
            self.values, self.genes = self.values[:, np.flatnonzero(~marked)], self.genes[~marked]


def check_sample_ids(name: str, ids: Sequence[str], places: Any, remedy: str = "") -> None:
    """Refuse empty and repeated ids. ``places(i)`` says where the i-th is."""
    seen: dict[str, int] = {}
    for position, id_ in enumerate(ids):
        if not id_:
            raise ValueError(f"{name}, {places(position)}: a sample has no id. {remedy}".strip())
        if id_ in seen:
            raise ValueError(
                f"{name} has the sample id {id_!r} more than once, at {places(seen[id_])} and "
                f"{places(position)}. Give each sample an id of its own. {remedy}".strip()
            )
        seen[id_] = position


def counted(ids: Sequence[str], noun: str) -> str:
    """Count and name, for a note.

    >>> counted(["a", "b"], "sample")
    "2 samples ('a', 'b')"
    """
    return f"{len(ids):,} {noun}{'' if len(ids) == 1 else 's'} ({name_some(ids, 10)})"
