"""What the transformers share: checks, ids, and scikit-learn's conventions."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import Matrix, check_matrix
from bayesgenes.data.scale import LARGEST_LOG

# The highest raw value is tens to thousands of times the mean, and the highest logarithm 2 to 10.
# Values like those of training can seem up to twice as flat, as only the bright genes have levels.
_FLATTER = 2.5


class Transform(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """Base of the transformers. They never see labels, and treat each new sample on its own.

    A DataFrame comes back as a DataFrame with the same ids, and NaN stays NaN. The columns of new
    data are matched by id and returned in the order of training. Genes that were not in training
    are dropped; genes that the new data lacks stay absent, and up to half may.
    """

    # The attributes that ``_learn`` sets, which are all that is stored with a model.
    learnt: ClassVar[tuple[str, ...]]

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
        self._learn(values.astype(np.float64, copy=False))
        return self.set_genes(genes)

    def set_genes(self, genes: pd.Index) -> Self:
        """Record the genes of the training data."""
        self.genes_, self.n_features_in_ = genes, len(genes)
        if genes.inferred_type == "string":
            self.feature_names_in_ = genes.to_numpy(dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def transform(self, X: Any) -> Any:
        """Return the transformed values, like ``X``."""
        check_is_fitted(self)
        values, genes, samples = check_matrix(X)
        known = np.arange(self.n_features_in_)
        by_id = not isinstance(self.genes_, pd.RangeIndex) or genes.inferred_type == "integer"
        if isinstance(X, pd.DataFrame) and by_id:
            if not genes.equals(self.genes_):
                columns = self._match(genes)
                known = np.flatnonzero(columns >= 0)
                values, genes = values[:, columns[known]], self.genes_[known]
        elif len(genes) != self.n_features_in_:
            raise ValueError(
                f"X has {len(genes)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if self.seems_logged(values):
            warnings.warn(
                "These values look like logarithms, but the model was fitted to values that were "
                "not logged, and takes logarithms itself. Give it the raw values.",
                stacklevel=3,
            )
        values = self._apply(values.astype(np.float64, copy=False), known)
        return as_frame(values, samples, genes) if isinstance(X, pd.DataFrame) else values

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

    def _match(self, genes: pd.Index) -> Indices:
        columns = ids.locate(genes, self.genes_)
        # A sample is normalised by its bulk of unchanged genes, which a set of markers lacks.
        if (columns < 0).mean() > 0.5:
            raise ValueError(
                f"{type(self).__name__} normalises each sample by all its genes, but X has only "
                f"{(columns >= 0).sum():,} of the {len(columns):,} it was fitted on; it lacks "
                f"{name_some(self.genes_[columns < 0])}. Pass the whole matrix, with the same ids."
            )
        return columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
