"""What the estimators that learn from labels share: reading new samples, and scoring them."""

from collections.abc import Iterator
from inspect import signature
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.columns import ByGene
from bayesgenes.data.matrix import aligned, dense
from bayesgenes.training.view import CELLS_PER_BLOCK


class GeneEstimator(ByGene):
    """An estimator that learns from labels, and reads new samples a few at a time."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _match(self, X: Any, required: Indices) -> "NewData":
        """Check new data, in which only the ``required`` training genes have to be present."""
        return NewData(*self._columns(X, required, required), self.n_features_in_)


class GeneClassifier(ClassifierMixin, GeneEstimator):
    """A classifier whose ``score`` matches labels to samples as ``fit`` does."""

    __metadata_request__score: ClassVar = {"groups": True, "batches": True, "covariates": True}

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        batches: Any = None,
        covariates: Any = None,
    ) -> float:
        """Return the share of samples that are classified rightly."""
        design = {"groups": groups, "batches": batches, "covariates": covariates}
        used = design.keys() & signature(self.predict).parameters
        predicted = self.predict(X, **{key: design[key] for key in used if design[key] is not None})
        rows = pd.RangeIndex(len(predicted))
        if sample_weight is not None:
            sample_weight = aligned(X, sample_weight, rows, "sample_weight")
        labels = aligned(X, y, rows, "y").infer_objects()
        return accuracy_score(labels, predicted, sample_weight=sample_weight)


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
