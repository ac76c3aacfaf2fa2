"""What the reader of any format is given (see ``read`` for the options), and what it returns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import name_some
from bayesgenes.data.symbols import KnownGenes


@dataclass(frozen=True)
class Dialect:
    """How a file is written."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    skip_lines: int = 0
    worksheet: str | None = None
    # The argument of ``read`` that names the file, and a column that its header should have.
    argument: str = "source"
    expect: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"separator must be one character; got {self.separator!r}.")
        if self.skip_lines < 0:
            raise ValueError(f"skip_lines must not be negative; got {self.skip_lines!r}.")

    @property
    def is_plain(self) -> bool:
        """Whether a cell such as 1.234 or -999 can only be that number."""
        return (self.decimal == "." if self.decimal else self.separator != ";") and not self.missing


@dataclass(frozen=True)
class Layout:
    """Where the ids and values of a table are."""

    samples_in: str | None = None
    id_column: str | int | None = None
    header_labels: bool = False
    known_genes: KnownGenes = field(default_factory=KnownGenes)
    metadata: tuple[str, ...] = ()
    pivot: tuple[str, ...] = ()
    # The label, group, batch and covariates, where the sample sheet does not have them.
    wanted: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.samples_in not in (None, "rows", "columns"):
            raise ValueError(f"samples_in must be 'rows' or 'columns'; got {self.samples_in!r}.")
        if self.header_labels and self.samples_in == "rows":
            raise ValueError("header_labels=True needs samples in columns; got samples_in='rows'.")
        if self.pivot and not len(self.pivot) == len(set(self.pivot)) == 3:
            raise ValueError(f"pivot must name samples, genes and values; got {self.pivot}.")

    def require(self, kind: str, samples_in: str = "columns") -> None:
        """Refuse options that a format with a fixed layout would ignore."""
        for option in ("samples_in", "id_column", "header_labels", "metadata", "pivot"):
            if (value := getattr(self, option)) and (option, value) != ("samples_in", samples_in):
                raise ValueError(f"{kind} has a fixed layout, so {option}={value!r} cannot apply.")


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

    def note(self, text: str, ids: Any, noun: str, aloud: bool = False) -> None:
        """Record what was done with ``ids``, if there are any. They are counted at the ``{}``."""
        if len(ids):
            self.notes.append(text.replace("{}", counted(ids, noun), 1))
            if aloud:
                warnings.warn(self.notes[-1], stacklevel=4)

    def drop_samples(self, marked: Any) -> None:
        if marked.any():
            self.values, self.samples = self.values[np.flatnonzero(~marked)], self.samples[~marked]

    def drop_genes(self, marked: Any, reason: str) -> None:
        self.note(f"Left out {{}} {reason}.", self.genes.index[marked], "row")
        if marked.any():
            self.values, self.genes = self.values[:, np.flatnonzero(~marked)], self.genes[~marked]


def check_sample_ids(name: str, ids: Sequence[str], places: Any, remedy: str = "") -> None:
    """Refuse empty and repeated ids. ``places(i)`` says where the i-th is."""
    seen: dict[str, int] = {}
    for position, id_ in enumerate(ids):
        if not id_:
            raise ValueError(f"{name}, {places(position)}: a sample has no id. {remedy}".strip())
        if seen.setdefault(id_, position) != position:
            raise ValueError(
                f"{name} has the sample id {id_!r} more than once, at {places(seen[id_])} and "
                f"{places(position)}. Give each sample an id of its own. {remedy}".strip()
            )


def counted(ids: Any, noun: str) -> str:
    """Count and name, as in "2 samples ('a', 'b')"."""
    return f"{len(ids):,} {noun}{'' if len(ids) == 1 else 's'} ({name_some(ids, 10)})"
