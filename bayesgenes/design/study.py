"""A matrix with its labels, checked once."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.matrix import Matrix, check_matrix, per_sample


@dataclass(frozen=True, eq=False)
class Checked:
    """A labelled matrix that has passed every check.

    Attributes
    ----------
    X : (samples, genes) read-only row-major floats, or a sparse matrix
    y : (samples,) class codes 0 ... C − 1
    classes : (C,) the labels that the codes stand for, sorted
    genes, samples : ids; positions when the input had none
    groups : (samples,) group codes, or None
    borrowed : whether X may share memory with the caller's data
    """

    X: Matrix
    y: Indices
    classes: np.ndarray
    genes: pd.Index
    samples: pd.Index
    groups: Indices | None = None
    borrowed: bool = True

    def positions(self, genes: Iterable[Hashable], argument: str = "genes") -> Indices:
        """Return the columns of the given gene ids."""
        return ids.find(self.genes, genes, argument)


def check(X: Any, y: Any, groups: Any = None) -> Checked:
    """Check a matrix with its labels and groups. The caller's data is never changed."""
    values, genes, samples = check_matrix(X)
    classes, codes = _check_labels(X, y, samples)
    group_codes = None if groups is None else check_factor(X, groups, samples, "groups")[0]
    first_gene = X.iloc[:, 0] if isinstance(X, pd.DataFrame) else X
    borrowed = sparse.issparse(values) or np.may_share_memory(values, first_gene)
    return Checked(values, codes, classes, genes, samples, group_codes, borrowed)


def check_factor(X: Any, values: Any, samples: pd.Index, argument: str) -> tuple[Indices, Any]:
    """Return codes and sorted levels for one value per sample, such as a group or a batch."""
    return pd.factorize(per_sample(X, values, samples, argument), sort=True)


def _check_labels(X: Any, y: Any, samples: pd.Index) -> tuple[np.ndarray, Indices]:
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
    return classes, codes
