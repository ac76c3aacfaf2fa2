"""What every estimator shares: remembering the training genes, and matching new data to them."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.training.view import CELLS_PER_BLOCK


class GeneEstimator(BaseEstimator):
    """An estimator that takes NaN and sparse input, and matches columns by id."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _remember(self, genes: pd.Index, by_id: bool) -> None:
        self.all_genes_, self.by_id_, self.n_features_in_ = genes, by_id, len(genes)
        self.__dict__.pop("feature_names_in_", None)
        if genes.inferred_type == "string":
            self.feature_names_in_ = genes.to_numpy(object)

    def _match(self, X: Any, required: Indices) -> "NewData":
        """Check new data, in which only the ``required`` training genes have to be present."""
        check_is_fitted(self)
        name = type(self).__name__
        if not (self.by_id_ and isinstance(X, pd.DataFrame)):
            values, _, samples = check_matrix(X)
            if values.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {values.shape[1]} features, but {name} is expecting "
                    f"{self.n_features_in_} features as input. Genes are matched by id only if "
                    "both the training data and the new data are DataFrames."
                )
            if hasattr(self, "feature_names_in_"):
                warnings.warn(
                    f"X does not have valid feature names, but {name} was fitted with feature "
                    "names. Its columns are taken to be in the training order.",
                    stacklevel=4,
                )
            return NewData(values, samples, None, self.n_features_in_)

        columns = ids.tell_apart(X.columns)
        if columns.equals(self.all_genes_):
            return NewData(check_matrix(X)[0], X.index, None, self.n_features_in_)
        source = ids.locate(columns, self.all_genes_)
        if (absent := required[source[required] < 0]).size:
            turned = X.index.isin(self.all_genes_[absent]).any() and X.index.dtype.kind != "i"
            raise ValueError(
                f"X lacks genes that {name} needs: {name_some(self.all_genes_[absent])}. "
                + (
                    "They are among its rows: pass X.T."
                    if turned
                    else f"Its columns look like {name_some(columns[:3])}. To predict without a "
                    "gene, add it as a column of NaN."
                )
            )
        present = np.flatnonzero(source >= 0)
        values = check_matrix(X.iloc[:, source[present]])[0]
        return NewData(values, X.index, present, self.n_features_in_)


class NewData:
    """New samples, whose columns are the training genes at ``present`` (None means all)."""

    def __init__(self, values: Any, samples: pd.Index, present: Indices | None, n_genes: int):
        self.values = values.tocsr() if sparse.issparse(values) else values
        self.samples, self.present, self.n_genes = samples, present, n_genes

    def chunks(self) -> Iterator[Floats]:
        """Yield a few rows at a time, laid out like the training matrix, absent genes as NaN."""
        height = max(1, CELLS_PER_BLOCK // self.n_genes)
        for start in range(0, len(self.samples), height):
            rows = dense(self.values[start : start + height])
            if self.present is None:
                yield rows
            else:
                wide = np.full((len(rows), self.n_genes), np.nan, rows.dtype)
                wide[:, self.present] = rows
                yield wide

    def columns(self, genes: Indices) -> Any:
        """Return training genes that are known to be present."""
        return self.values[:, genes if self.present is None else self.present.searchsorted(genes)]
