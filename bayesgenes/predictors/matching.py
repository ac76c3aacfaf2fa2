"""What the estimators that learn from labels share: reading new samples, and scoring them."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.data.columns import ByGene
from bayesgenes.data.matrix import aligned, dense, per_sample
from bayesgenes.data.rows import CELLS_PER_BLOCK
from bayesgenes.design.covariates import Terms, check_sheet
from bayesgenes.training.adjustment import Adjustment
from bayesgenes.training.view import New

# With scikit-learn's metadata routing on, the design arrives without being asked for.
DESIGN = {"groups": True, "batches": True, "covariates": True}
# A sample is predicted alone, so its group is not asked for.
NEW_DESIGN = DESIGN | {"groups": False}


def warn_of(doubts: dict[str, Mask], samples: pd.Index, advice: str = "") -> None:
    """Give each doubt that any sample raises, with their names in its braces."""
    for doubt, rows in doubts.items():
        if rows.any():
            warnings.warn(doubt.format(name_some(samples[rows])) + advice, stacklevel=4)


def unusable(genes: pd.Index, answer: str = "class") -> ValueError:
    """Return the error for new data that would get nothing but the class priors."""
    return ValueError(
        "No gene of the model has a usable value in any sample, so each would get the same "
        f"{answer}. It reads {name_some(genes)}. Are those empty, or their ids repeated?"
    )


def given(**design: Any) -> dict[str, Any]:
    """Keep the keywords that have values: a subclass's method may not take the others."""
    return {keyword: value for keyword, value in design.items() if value is not None}


class GeneEstimator(ByGene):
    """An estimator that learns from labels, and reads new samples a few at a time."""

    __metadata_request__fit: ClassVar = DESIGN

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _match(
        self,
        X: Any,
        required: Indices,
        adjustment: Adjustment | None = None,
        design: tuple[Any, ...] = (None, None, None),
    ) -> "NewData":
        """Check new data, in which only the ``required`` training genes have to be present.

        ``design`` is its groups, batches and covariates. Each sample is read alone, whatever its
        group.
        """
        values, samples, present = self._columns(X, required, required)
        if design[0] is not None:
            per_sample(X, design[0], samples, "groups")
        terms = Terms() if adjustment is None else adjustment.terms
        sheet = terms.columns(len(samples), *check_sheet(X, samples, *design[1:]))
        return NewData(values, samples, present, self.n_features_in_, sheet)


class MayLackGenes(GeneEstimator):
    """An average over many genes, of which new data may lack ``max_absent`` of the weight."""

    max_absent: float

    def _check_max_absent(self) -> None:
        if not isinstance(self.max_absent, int | float) or not 0 <= self.max_absent < 1:
            raise ValueError(f"max_absent must be at least 0 and under 1; got {self.max_absent!r}.")

    def _require(self, X: pd.DataFrame, has: np.ndarray, required: Indices) -> None:
        if has[required].all() or not has.any() or not self.max_absent:
            super()._require(X, has, required)
            return
        share = self.gene_weights_[~has[self.predictor_.genes]].sum()
        names = name_some(self.all_genes_[required[~has[required]]])
        lost = f"genes with {share:.0%} of the model's weight: {names}"
        if share > self.max_absent:
            raise ValueError(f"X lacks {lost}. At most {self.max_absent:.0%} may be absent.")
        warnings.warn(f"Predicting without {lost}. They count as missing.", stacklevel=6)


class GeneClassifier(ClassifierMixin, GeneEstimator):
    """A classifier whose ``score`` matches labels to samples as ``fit`` does."""

    __metadata_request__score: ClassVar = DESIGN
    __metadata_request__predict: ClassVar = NEW_DESIGN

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
        predicted = self.predict(X, **given(batches=batches, covariates=covariates))
        rows = pd.RangeIndex(len(predicted))
        if sample_weight is not None:
            sample_weight = aligned(X, sample_weight, rows, "sample_weight")
        labels = aligned(X, y, rows, "y").infer_objects()
        return accuracy_score(labels, predicted, sample_weight=sample_weight)


class NewData:
    """New samples, whose columns are the training genes at ``present`` (None means all)."""

    def __init__(
        self, values: Any, samples: pd.Index, present: Indices | None, n_genes: int, sheet: Floats
    ):
        self.values = values.tocsr() if sparse.issparse(values) else values
        self.samples, self.present, self.n_genes, self.sheet = samples, present, n_genes, sheet

    def chunks(self, width: int = 0) -> Iterator[New]:
        """Yield a few rows at a time, laid out like the training matrix, absent genes as NaN.

        ``width`` is the number of cells that each row will take, if that is more than the genes.
        """
        height = max(1, CELLS_PER_BLOCK // max(self.n_genes, width))
        for start in range(0, len(self.samples), height):
            rows = dense(self.values[start : start + height])
            if self.present is not None:
                rows, given = np.full((len(rows), self.n_genes), np.nan, rows.dtype), rows
                rows[:, self.present] = given
            yield New(rows, self.sheet[start : start + height])

    def columns(self, genes: Indices) -> Any:
        """Return training genes that are known to be present."""
        return self.values[:, genes if self.present is None else self.present.searchsorted(genes)]
