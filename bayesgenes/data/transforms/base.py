"""What the transformers share: checks, ids, and scikit-learn's conventions."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.columns import ByGene, Step
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import Matrix, check_matrix, dense, frame_like, has_named_columns
from bayesgenes.data.scale import LARGEST_LOG

# The highest raw value is tens to thousands of times the mean, and the highest logarithm 2 to 10.
# Values like those of training can seem up to twice as flat, as only the bright genes have levels.
_FLATTER = 2.5
# So many steady genes size a sample to within a quarter of one gene's SD, and still fit a panel.
STABLE_GENES, _STABLE_CANDIDATES = 16, 500
_CELLS_PER_TASK, _LONG_ROW = 2**18, 4000


class Transform(Step, OneToOneFeatureMixin, ByGene, ABC):
    """Base of the transformers. They treat each new sample on its own.

    A frame comes back as a frame with the same ids, and NaN stays NaN. The columns of new
    data are matched by id and returned in the order of training. Genes that were not in training
    are dropped; genes that the new data lacks stay absent, and up to half may. More may
    if it has at least half of the ``stable_genes_``, which then size each sample alone. A sample
    with too few values to be sized comes back as NaN, with a warning.
    """

    # The attributes that ``_learn`` sets, which are all that is stored with a model.
    learnt: ClassVar[tuple[str, ...]]
    # Positions of the stable genes. Models that were saved without them have none.
    stable_: Indices = np.arange(0)

    @abstractmethod
    def _learn(self, X: Matrix) -> None: ...

    @abstractmethod
    def _apply(self, X: Matrix, genes: Indices) -> Matrix:
        """Transform ``X``, whose columns are the given columns of the training data."""

    def _levels(self) -> Floats:
        """Return the genes' usual raw values in training, in any unit, with 0 for unknown."""
        return np.zeros(1)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from training samples, of shape (n_samples, n_genes). ``y`` is ignored."""
        values, genes, _ = check_matrix(X)
        return self.set_genes(genes, has_named_columns(X))._fit(values, None)._find_stable(values)

    @property
    def stable_genes_(self) -> pd.Index:
        """Ids of the few genes that can stand for all in sizing a sample, as on a small panel."""
        return self.genes_[self.stable_]

    def _sizing(self) -> Floats:
        """Return the usual raw values of the genes that size a sample, and 0 for the others."""
        return np.zeros(self.n_features_in_)

    def _find_stable(self, X: Matrix) -> Self:
        """Among the brightest genes, keep those that follow the samples' sizes most closely."""
        levels, ranks = self._sizing(), partial(ids.ranks, self.genes_)
        self.stable_ = genes = best(
            np.where(levels > 0, levels, -np.inf), _STABLE_CANDIDATES, ranks
        )
        if len(genes) > STABLE_GENES:
            logs = np.log(np.fmax(dense(X[:, genes]) / levels[genes], 1e-300))
            logs -= np.median(logs, axis=1, keepdims=True)
            self.stable_ = genes[best(-logs.var(axis=0), STABLE_GENES, lambda: ranks()[genes])]
        return self

    def _sized(self, X: Matrix, genes: Indices, by: Callable[[Matrix, Indices], Floats]) -> Floats:
        """Size each sample by all its genes, or else by the stable ones, or else give NaN."""
        # On a panel, the other genes are markers.
        sizes = (
            by(X, genes) if 2 * len(genes) >= self.n_features_in_ else np.full(X.shape[0], np.nan)
        )
        if len(self.stable_) and len(rows := np.flatnonzero(np.isnan(sizes))):
            stable = np.flatnonzero(np.isin(genes, self.stable_))
            values = dense(X[:, stable])[rows]
            enough = 2 * (values > 0).sum(axis=1) >= len(self.stable_)
            sizes[rows[enough]] = by(values[enough], genes[stable])
        return sizes

    def _fit(self, X: Matrix, classes: Indices | None) -> Self:
        self.stable_ = np.arange(0)
        self._learn(X.astype(np.float64, copy=False))
        return self

    def learnt_from(self, X: Matrix, genes: pd.Index, rows: Indices, classes: Indices) -> Matrix:
        """Fit to some rows of a checked matrix, with their classes, and transform all of it."""
        training = X[rows]
        self.set_genes(genes)._fit(training, classes)._find_stable(training)
        return self._apply(X.astype(np.float64, copy=False), np.arange(len(genes)))

    def set_genes(self, genes: pd.Index, by_id: bool = False) -> Self:
        """Record the genes of the training data."""
        self._remember(genes, by_id or not isinstance(genes, pd.RangeIndex))
        self.genes_ = genes
        return self

    def transform(self, X: Any) -> Any:
        """Return the transformed values, like ``X``."""
        values, samples, present = self._columns(X, np.arange(0))
        known = np.arange(self.n_features_in_) if present is None else present
        if self.seems_logged(values):
            warnings.warn(
                "These values look like logarithms, but the model was fitted to values that were "
                "not logged, and takes logarithms itself. Give it the raw values.",
                stacklevel=3,
            )
        raw, values = values, self._apply(values.astype(np.float64, copy=False), known)
        gaps = np.flatnonzero(np.isnan(values.sum(axis=1)))
        if len(gaps) and len(lost := gaps[_has_values(raw[gaps]) & ~_has_values(values[gaps])]):
            warnings.warn(
                f"{type(self).__name__} cannot normalise the samples {name_some(samples[lost])}, "
                "so they come back as NaN: too few of the genes that size a sample have values. "
                "Give values for most genes, or for at least half of its stable_genes_.",
                stacklevel=3,
            )
        if self._container() != "default" and present is not None:
            # ``set_output`` promises the columns of training.
            frame = as_frame(values, samples, pd.Index(known))
            values = check_matrix(frame.reindex(columns=range(self.n_features_in_)))[0]
        if self._container() != "default" or not has_named_columns(X):
            return self._output(values, X)
        genes = self.genes_[known] if self.by_id_ or present is not None else None
        if isinstance(X, pd.DataFrame):
            return as_frame(values, samples, X.columns if genes is None else genes)
        return values if genes is None else frame_like(X, values, genes)

    def seems_logged(self, values: Matrix) -> bool:
        """Tell whether values are small and far flatter than those of training.

        Normalising brings them into the usual range, so no later check would notice.
        """
        cells = values.data if sparse.issparse(values) else values
        top, levels = np.fmax.reduce(cells, axis=None, initial=0), self._levels()
        if not 0 < top <= LARGEST_LOG:
            return False
        mean = np.nansum(np.abs(cells)) / (np.prod(values.shape) - np.isnan(cells).sum())
        return bool(levels.max() * mean > _FLATTER * top * levels.mean())

    def _goes_by_id(self, columns: pd.Index) -> bool:
        # A stored transformer does not know whether genes 0, 1, 2, ... were ids or positions.
        return self.by_id_ or columns.inferred_type == "integer"

    def _require(self, X: pd.DataFrame, has: np.ndarray, required: Indices) -> None:
        # A sample is normalised by its bulk of unchanged genes, which a set of markers lacks.
        if has.mean() < 0.5 and not (len(self.stable_) and has[self.stable_].mean() >= 0.5):
            stable = f", or add the genes {name_some(self.stable_genes_, STABLE_GENES)}"
            raise ValueError(
                f"{type(self).__name__} normalises each sample by all its genes, but X has only "
                f"{has.sum():,} of the {len(has):,} it was fitted on; it lacks "
                f"{name_some(self.genes_[~has])}. Pass the whole matrix, with the same ids"
                f"{stable * bool(len(self.stable_))}."
            )


def row_blocks(X: Matrix) -> list[slice]:
    """Split the samples among threads, unless they are so short that the GIL would be the limit."""
    n, width = X.shape[0], X.size // X.shape[0]
    height = 1 + _CELLS_PER_TASK // width if width >= _LONG_ROW else n
    return [slice(start, start + height) for start in range(0, n, height)]


def _has_values(X: Matrix) -> np.ndarray:
    """Tell which rows hold anything but zeros and NaN."""
    return np.asarray((abs(X) > 0).sum(axis=1)).ravel() > 0
