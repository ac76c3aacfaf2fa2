"""The columns of new data, matched to the genes of training. Every estimator does it this way."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import Matrix, WithIds, as_pandas, check_matrix, dense, sample_ids


class Matched(NamedTuple):
    """New samples, whose columns are the training genes at ``present`` (None means all)."""

    values: Matrix
    samples: pd.Index
    present: Indices | None


class ByGene(BaseEstimator):
    """An estimator that takes NaN and sparse input, and matches columns by id."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _remember(self, genes: pd.Index, by_id: bool) -> None:
        self.all_genes_, self.by_id_, self.n_features_in_ = genes, by_id, len(genes)
        self.__dict__.pop("feature_names_in_", None)
        if genes.inferred_type == "string":
            self.feature_names_in_ = genes.to_numpy(object)

    def _columns(self, X: Any, required: Indices, reads: Any = slice(None)) -> Matched:
        """Check new data, which must have the ``required`` ones of the genes that are read."""
        check_is_fitted(self)
        X, name, trained = as_pandas(X), type(self).__name__, self.all_genes_
        if not (isinstance(X, pd.DataFrame) and self._goes_by_id(X.columns)):
            values, _, samples = check_matrix(X)
            if values.shape[1] != len(trained):
                raise ValueError(
                    f"X has {values.shape[1]} features, but {name} is expecting {len(trained)} "
                    "features as input. Genes are matched by id only if both the training data "
                    "and the new data have named columns."
                )
            if hasattr(self, "feature_names_in_"):
                warnings.warn(
                    f"X does not have valid feature names, but {name} was fitted with feature "
                    "names. Its columns are taken to be in the training order.",
                    stacklevel=5,
                )
            return Matched(values, samples, None)

        if ids.tell_apart(X.columns).equals(trained):
            return Matched(check_matrix(X)[0], X.index, None)
        source, unsure = ids.match(X.columns, trained)
        has = (source >= 0) | unsure
        self._require(X, has, required)
        if len(blank := trained[reads][unsure[reads]]):
            warnings.warn(
                f"Predicting without {name_some(blank)}: their ids are repeated, and such copies "
                "can be told apart only if all are there, with the genes in the order of training.",
                stacklevel=5,
            )
        present = np.flatnonzero(has)
        if not unsure.any():
            return Matched(check_matrix(X.iloc[:, source[present]])[0], X.index, present)
        # A position of −1 becomes a column of NaN.
        X = X.set_axis(range(X.shape[1]), axis=1).reindex(columns=source[present])
        return Matched(check_matrix(X.set_axis(trained[present], axis=1))[0], X.index, present)

    def _goes_by_id(self, columns: pd.Index) -> bool:
        return self.by_id_

    def _require(self, X: pd.DataFrame, has: np.ndarray, required: Indices) -> None:
        if len(absent := self.all_genes_[required[~has[required]]]):
            turned = X.index.isin(absent).any() and X.index.dtype.kind != "i"
            raise ValueError(
                f"X lacks genes that {type(self).__name__} needs: {name_some(absent)}. "
                + (
                    "They are among its rows: pass X.T."
                    if turned
                    else f"Its columns look like {name_some(X.columns[:3])}. "
                    "To predict without a gene, add it as a column of NaN."
                )
            )


class Step(TransformerMixin):
    """What a ``ByGene`` needs to pass samples on to the next step of a pipeline."""

    def fit_transform(self, X: Any, y: Any = None, **design: Any) -> Any:
        """Fit, and transform the same samples. Labels with ids must be in the order of X."""
        samples = sample_ids(X)
        for name, given in {"y": y, **design}.items():
            own = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
            if samples is None or own is None or own.equals(samples):
                continue
            if len(own) == len(samples) and own.isin(samples).all():
                raise ValueError(
                    f"{name} has the samples of X in another order, and a step after "
                    f"{type(self).__name__} may match them by position. Pass {name}.loc[X.index] "
                    f"to match by id, or {name}.to_numpy() to match by position."
                )
        return self._fit_and_transform(X, y, design)

    def _fit_and_transform(self, X: Any, y: Any, design: dict[str, Any]) -> Any:
        return self.fit(X, y, **design).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the ids of the genes that come out."""
        check_is_fitted(self)
        if input_features is None and self.by_id_:
            input_features = self.all_genes_.to_numpy(object)
        names = super().get_feature_names_out(input_features)
        return np.array([*map(str, names)], object) if self._container() == "polars" else names

    def _container(self) -> str:
        """Return what ``set_output`` or the global configuration asks for."""
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"])

    def _output(self, values: Matrix, X: Any) -> Any:
        """Return the values that were made from X, in a form that ``set_output`` can name."""
        samples, container = sample_ids(X), self._container()
        if container == "pandas":
            return as_frame(values, samples, pd.RangeIndex(values.shape[1]))
        if container != "default":
            return dense(values)
        return values if samples is None or sparse.issparse(values) else WithIds(values, samples)
