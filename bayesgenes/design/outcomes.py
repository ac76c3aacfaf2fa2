"""What the genes are set against: the outcome of each sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import aligned, per_sample
from bayesgenes.design.propensity import Propensity

# Shuffled labels must follow the covariates as closely as the real ones, so little is shrunk.
_SHUFFLING_SD = 10.0


class Outcome(ABC):
    """All that the design asks of an outcome.

    Attributes
    ----------
    codes : (samples,) equal for equal outcomes. Shuffles move them, and repeats share one.
    labels : the names of the ``classes``
    categorical : whether its columns mark the classes, so that class moments say everything
    own_effects : None, or ``own_effects(X, design)`` for each gene's effect and its variance, where
        those are not the linear model's
    """

    codes: Indices
    labels: np.ndarray
    categorical: ClassVar[bool] = True
    own_effects: Any = None

    @property
    def classes(self) -> Indices:
        """Each sample's class. An outcome that is not categorical has just one."""
        return self.codes

    @property
    def strata(self) -> Indices:
        """A code for each sample. Folds get an even share of each."""
        return self.codes

    @property
    def strata_labels(self) -> np.ndarray:
        """The names of the strata, by which plots group the samples."""
        return self.labels

    @property
    def target(self) -> np.ndarray:
        """What a user's function is given as y."""
        return self.codes

    @abstractmethod
    def columns_given(self, Z: Floats) -> Floats:
        """Return the (samples, classes) columns that are tested, beside the nuisance Z."""

    @abstractmethod
    def log_chances(self, Z: Floats) -> Floats:
        """Return (samples, codes) log p(outcome | Z), but for terms in the sample or code alone."""

    @abstractmethod
    def describe(self) -> str:
        """Say in a few words what the outcomes are like."""

    @abstractmethod
    def take(self, rows: Indices) -> Self:
        """Return the outcomes of some samples."""

    @abstractmethod
    def recoded(self, codes: Indices) -> Self:
        """Return other outcomes from the same list."""


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    """``codes`` 0 ... C − 1 for the sorted ``labels``; effects are measured from ``reference``."""

    codes: Indices
    labels: np.ndarray
    reference: int = 0

    @property
    def columns(self) -> Floats:
        return np.eye(len(self.labels))[self.codes]

    def columns_given(self, Z: Floats) -> Floats:
        return self.columns

    def log_chances(self, Z: Floats) -> Floats:
        return Propensity.learn(Z[:, 1:], self, _SHUFFLING_SD).log_odds(Z[:, 1:])

    def describe(self) -> str:
        sizes = np.bincount(self.codes, minlength=len(self.labels))
        return ", ".join(f"{label} {n:,}" for label, n in zip(self.labels, sizes, strict=True))

    def take(self, rows: Indices) -> "Classes":
        return self.recoded(self.codes[rows])

    def recoded(self, codes: Indices) -> "Classes":
        return Classes(codes, self.labels, self.reference)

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
                "needed. Cut it into classes or, to use the numbers, pass bg.Continuous(y)."
            )
    elif kind.startswith("mixed"):
        raise ValueError(f"y mixes text and numbers: {name_some(pd.unique(labels))}. Use one type.")
    if labels.dtype == object and kind in ("integer", "boolean", "floating"):
        labels = np.array(labels.tolist())  # scikit-learn takes objects for text
    classes, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {name_some(classes)}; at least two are needed.")
    if (counts < 2).any():
        hint = " Is y a column of ids? If it is continuous, pass bg.Continuous(y)."
        raise ValueError(
            f"A class needs at least 2 samples, but {name_some(classes[counts < 2])} of y has "
            f"only one. Merge it with another class, or leave it out."
            + hint
            * bool((counts < 2).mean() > 0.5)
        )
    if reference is not None:
        return Classes(codes, classes, Classes(codes, classes).code(reference, "reference"))
    if not isinstance(y, np.ndarray | list):
        column = aligned(X, y, samples, "y").squeeze()
        if isinstance(column.dtype, pd.CategoricalDtype):
            return Classes(codes, classes, int(codes[column.cat.codes.argmin()]))
    return Classes(codes, classes)
