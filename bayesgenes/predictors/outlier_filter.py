"""Outlier removal as a step in front of any scikit-learn classifier."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.data.columns import Step
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.predictors.base import OFF_SCALE_SHARE
from bayesgenes.predictors.matching import DESIGN, GeneEstimator
from bayesgenes.training.adjustment import for_prediction, read
from bayesgenes.training.view import Training

REPLACEMENTS = ("mean", "clip", "nan")
# Fewer outliers than this, among a handful of genes, do not suggest another scale.
FEWEST_OFF_SCALE = 5


class OutlierFilter(Step, OneToOneFeatureMixin, GeneEstimator):
    """Replace outliers and missing values, for classifiers that cannot leave a value out.

    ``fit`` drops outliers as ``NaiveBayes`` does, and learns a range for each gene: it spans the
    values that were kept and every class's 1 − ``alpha_new`` prediction interval, and stops short
    of the values dropped beyond them. ``transform`` replaces what is missing or out of range.

    Training samples and new ones go through that same step, which never sees a label. Filling a
    training cell with its class's mean would write the label into the data, and the next step would
    trust a difference that new samples lack. The price is that a value which is odd only for its
    own class stays. Put the filter inside the pipeline that is cross-validated.

    Parameters
    ----------
    outliers : name or object
        The rule; by default ``Thompson()``. With None, only missing values are filled.
    replace : {"mean", "clip", "nan"}
        ``"mean"`` is the mean of the gene's kept training values, over all classes. ``"clip"``
        moves an outlier to the end of the range, which suits extremes that are real, and fills a
        missing value with the mean. ``"nan"`` leaves gaps, for a classifier that takes them.

    Attributes
    ----------
    low_, high_, mean_ : (genes,) the range and the replacement, in the training order
    settings_ : the resolved rule

    Examples
    --------
    >>> import bayesgenes as bg
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> data = bg.simulate(gross_errors=0.05, missing=0.05)
    >>> pipeline = make_pipeline(OutlierFilter(), bg.GeneSelector(k=30), SVC())
    >>> bg.cross_validate(pipeline, data.X, data.y).error < 0.15
    True
    """

    __metadata_request__transform: ClassVar = DESIGN

    def __init__(self, outliers: Any = "auto", *, replace: str = "mean") -> None:
        self.outliers = outliers
        self.replace = replace

    def fit(
        self, X: Any, y: Any, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Self:
        """Learn each gene's range and mean from samples in rows, allowing for the design."""
        if self.replace not in REPLACEMENTS:
            raise ValueError(
                f"replace must be one of {', '.join(REPLACEMENTS)}; got {self.replace!r}."
            )
        data, settings = check(X, y, groups, batches, covariates), resolve(outliers=self.outliers)
        training = settings.training(data)
        view, self.adjustment_ = for_prediction(training, counts=False)
        self.low_, self.high_ = _ranges(view, settings.outliers)
        self.mean_ = view.moments.blind()[1]
        self.settings_ = {"outliers": name_of(settings.outliers)}
        self._remember(data.genes, has_named_columns(X))
        return self

    def transform(
        self, X: Any, *, groups: Any = None, batches: Any = None, covariates: Any = None
    ) -> Any:
        """Return a copy of X with its genes in the training order, matched by id in a frame."""
        check_is_fitted(self)
        design, adjustment, parts, off_scale = (
            (groups, batches, covariates),
            self.adjustment_,
            [],
            [],
        )
        new = self._match(X, np.arange(self.n_features_in_), adjustment, design)
        for chunk in new.chunks():
            rows, values = chunk.X, read(adjustment, chunk)[0]
            shift = 0 if adjustment is None else adjustment.offsets(chunk)[0] @ adjustment.effects
            outside, missing = (values < self.low_) | (values > self.high_), np.isnan(rows)
            least = np.maximum(OFF_SCALE_SHARE * (~missing).sum(axis=1), FEWEST_OFF_SCALE - 1)
            off_scale.append(outside.sum(axis=1) > least)
            fill = np.nan if self.replace == "nan" else self.mean_
            if self.replace == "clip":
                fill = np.where(missing, fill, np.clip(values, self.low_, self.high_))
            filled = np.where(outside | missing, fill + shift, rows)
            filled = filled.astype(rows.dtype, copy=False)
            parts.append(type(new.values)(filled) if sparse.issparse(new.values) else filled)
        if len(odd := new.samples[np.concatenate(off_scale)]):
            warnings.warn(
                f"Over a quarter of the values are outliers in samples {name_some(odd)}. Are they "
                "bad arrays, or not on the scale of the training data?",
                stacklevel=3,
            )
        if len(parts) > 1:
            parts = [sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)]
        return self._output(parts[0], X)

    def _fit_and_transform(self, X: Any, y: Any, design: dict[str, Any]) -> Any:
        return self.fit(X, y, **design).transform(X, **design)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _ranges(training: Training, rule: OutlierRule | None) -> tuple[Floats, Floats]:
    """Return the lowest and the highest value of each gene that passes unchanged."""
    moments = training.moments
    least, most = np.full(training.n_genes, -np.inf), np.full(training.n_genes, np.inf)
    if rule is None:
        return least, most
    accepted = (rule if rule.sets_aside or isinstance(rule, Thompson) else Thompson()).accepted(
        moments
    )
    if accepted is None:
        raise ValueError(
            "OutlierFilter judges every value as a new one, so its rule needs an alpha_new; got "
            f"outliers={name_of(rule)}. To fill missing values only, pass outliers=None."
        )
    for genes, X in training.blocks():
        least[genes], most[genes] = np.fmin.reduce(X), np.fmax.reduce(X)
    low = np.fmin(least, np.fmin.reduce(np.where(moments.count > 0, accepted[0], np.nan)))
    high = np.fmax(most, np.fmax.reduce(np.where(moments.count > 0, accepted[1], np.nan)))
    # A tiny class has a prediction interval wide enough to take the dropped values back in.
    _, columns, values = training.dropped
    below, above = values < least[columns], values > most[columns]
    np.maximum.at(low, columns[below], np.nextafter(values[below], np.inf))
    np.minimum.at(high, columns[above], np.nextafter(values[above], -np.inf))
    # Nothing was learnt of a gene without values, so it stays constant for the next step.
    return np.nan_to_num(low), np.nan_to_num(high)
