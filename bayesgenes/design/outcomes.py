"""What the genes are set against: the outcome of each sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import aligned, per_sample


class Outcome(ABC):
    """All that the design asks of an outcome."""

    @property
    @abstractmethod
    def columns(self) -> Floats:
        """The (samples, columns) part of the design matrix whose coefficients are tested."""

    @property
    @abstractmethod
    def strata(self) -> Indices:
        """A code for each sample. Folds get an even share of each, and repeats have one code."""

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """Return the outcomes of some samples."""


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    """``codes`` 0 ... C − 1 for the sorted ``labels``; effects are measured from ``reference``."""

    codes: Indices
    labels: np.ndarray
    reference: int = 0

    @property
    def columns(self) -> Floats:
        return np.eye(len(self.labels))[self.codes]

    @property
    def strata(self) -> Indices:
        return self.codes

    def take(self, rows: Indices) -> "Classes":
        return Classes(self.codes[rows], self.labels, self.reference)

    @property
    def others(self) -> list[int]:
        """The classes that are set against the reference."""
        return [c for c in range(len(self.labels)) if c != self.reference]

    def code(self, label: Any, argument: str) -> int:
        """Return the code of a class that the user names."""
        if label not in (labels := list(self.labels)):
            raise ValueError(f"{argument} must be one of {name_some(labels, 20)}; got {label!r}.")
        return labels.index(label)


def check_classes(X: Any, y: Any, samples: pd.Index, reference: Any = None) -> Classes:
    """Check labels. The reference is by default a categorical's first level, or the first class."""
    if y is None:
        raise ValueError("This requires y to be passed, but the target y is None.")
    labels = per_sample(X, y, samples, "y")
    kind = pd.api.types.infer_dtype(labels)
    if kind in ("floating", "mixed-integer-float"):
        numbers = labels.astype(float)
        if (odd := numbers[np.isinf(numbers) | (numbers != np.round(numbers))]).size:
            raise ValueError(
                f"Unknown label type: y is continuous (it has {odd[0]:g}), but classes are "
                "needed. Cut it into classes first."
            )
    elif kind.startswith("mixed"):
        raise ValueError(f"y mixes text and numbers: {name_some(pd.unique(labels))}. Use one type.")
    if labels.dtype == object and kind in ("integer", "boolean", "floating"):
        labels = np.array(labels.tolist())  # scikit-learn takes objects for text
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {name_some(classes)}; at least two are needed.")
    if (counts < 2).any():
        hint = " Is y continuous, or a column of ids?" if (counts < 2).mean() > 0.5 else ""
        raise ValueError(
            f"A class needs at least 2 samples, but {name_some(classes[counts < 2])} of y has "
            f"only one. Merge it with another class, or leave it out.{hint}"
        )
    if reference is not None:
        return Classes(codes, classes, Classes(codes, classes).code(reference, "reference"))
    if not isinstance(y, np.ndarray | list):
        column = aligned(X, y, samples, "y").squeeze()
        if isinstance(column.dtype, pd.CategoricalDtype):
            return Classes(codes, classes, int(codes[column.cat.codes.argmin()]))
    return Classes(codes, classes)
