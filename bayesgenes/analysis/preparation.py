"""Checks and choices that come before any analysis of a data set."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.names import by_name, name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.analysis.scales import done_by
from bayesgenes.data.dataset import Dataset, as_frame
from bayesgenes.data.ids import tell_apart
from bayesgenes.data.matrix import check_matrix
from bayesgenes.data.transforms import (
    LibrarySize,
    LogIntensity,
    QuantileNormalizer,
    Transform,
    choose_transform,
)
from bayesgenes.design.measured import as_measured
from bayesgenes.design.study import Checked
from bayesgenes.models import model_for
from bayesgenes.models.counts import Counts

TRANSFORMS: dict[str, Any] = {
    "none": lambda: None,
    "log-intensity": LogIntensity,
    "library-size": LibrarySize,
    "quantile": QuantileNormalizer,
}
# With fewer, the inner folds that tune a classifier have next to nothing left to learn from.
FEWEST_SAMPLES, FEWEST_GROUPS = 6, 4
# On a smaller panel, a sound sample may well be zero for every marker.
GENES_TO_BE_BLANK = 50


def labelled(data: Any) -> Dataset:
    """Return the data set with its matrix as a DataFrame whose genes can be told apart."""
    if not isinstance(data, Dataset):
        raise TypeError(
            f"data must be a Dataset, from bg.read or bg.Dataset(X, y); got {type(data).__name__}."
        )
    if data.y is None:
        columns = data.samples.columns
        raise ValueError(
            "The data have no classes. "
            + (
                f"Read them with label= set to one of {name_some(columns, 20)}."
                if len(columns)
                else "Read them with samples= and label= for a sample sheet and its column."
            )
            + " For survival, give time= and event= instead."
        )
    values, genes, samples = check_matrix(data.X)
    # The caller may have sorted or filtered the genes since the annotation was read.
    annotation = data.genes.set_axis(tell_apart(data.genes.index)).reindex(genes)
    y = data.y if (measured := as_measured(data.y)) is None else measured.matched(data.X, samples)
    return replace(data, X=as_frame(values, samples, genes), y=y, genes=annotation)


def require_enough(data: Checked) -> None:
    """Refuse a study too small to hold any samples out."""
    n_groups = len(data.y) if data.groups is None else data.groups.max() + 1
    if len(data.y) < FEWEST_SAMPLES or n_groups < FEWEST_GROUPS:
        grouped, sizes = data.groups is not None, data.design.outcome.describe()
        raise ValueError(
            f"Too few samples to analyse: there are {len(data.y)} ({sizes})"
            f"{f' in {n_groups} group(s)' * grouped}, and holding some out needs at least "
            f"{FEWEST_SAMPLES}{f' in {FEWEST_GROUPS} groups' * grouped}. bg.score_genes can still "
            "rank the genes, in Python."
        )


def blank_samples(data: Checked) -> pd.Index:
    """Return the samples with nothing but NaN and 0, which outlier tests may have no hold on."""
    if data.X.shape[1] < GENES_TO_BE_BLANK:
        return data.samples[:0]
    signs = np.asarray((data.X > 0).sum(axis=1) + (data.X < 0).sum(axis=1))
    return data.samples[signs.ravel() == 0]


def with_reference_genes(
    genes: Sequence[Hashable] | None, transform: Any, model: Any = None
) -> tuple[Any, Any]:
    """Return the transform and the model, with the genes given to the one that sizes libraries."""
    if genes is None or not len(genes):
        return transform, model
    named = [genes] if isinstance(genes, str) else list(genes)
    if model == "counts" or isinstance(model, Counts):
        return transform, replace(Counts() if model == "counts" else model, reference_genes=named)
    if transform in ("auto", "library-size"):
        transform = LibrarySize()
    if not isinstance(transform, LibrarySize):
        raise ValueError(
            "reference_genes= sets the library sizes of counts, so transform= must be auto or "
            f"library-size; got {transform!r}."
        )
    return clone(transform).set_params(reference_genes=named), model


def transform_for(X: pd.DataFrame, transform: Any, model: Any = None) -> tuple[Any, str]:
    """Return the unfitted transform, or None, and a sentence that says why."""
    if isinstance(transform, str) and transform == "auto":
        if expects_counts(model):
            return None, f"The {name_of(model)} model reads raw counts, so they are left alone."
        return choose_transform(X)
    transform = by_name("transform", transform, {"auto": lambda: None, **TRANSFORMS})
    if transform is None:
        return None, "The values are used as they are, as was asked."
    if not isinstance(transform, Transform):
        raise ValueError(
            f"transform must be one of auto, {', '.join(TRANSFORMS)}, or one of bayesgenes's "
            f"transformers, such as bg.LibrarySize(total=1e4); got {transform!r}."
        )
    return clone(transform), f"The values are {done_by(transform)}, as was asked."


def transformed(data: Dataset, transform: Any) -> pd.DataFrame:
    """Return all samples under a transform learnt from them. Never hold any of them out."""
    return data.X if transform is None else clone(transform).fit_transform(data.X, data.y)


def to_logs(data: Dataset, transform: Any, model: Any) -> Any:
    """Return a fitted transform to logarithms. If the model reads counts, pictures need one."""
    if transform is None and expects_counts(model):
        transform = LibrarySize(reference_genes=getattr(model, "reference_genes", None))
    return None if transform is None else clone(transform).fit(data.X, data.y)


def depth_by_class(fitted: Any, data: Checked, thins: bool) -> str:
    """Say how deeply each class was sequenced, if the values are counts."""
    if not (isinstance(fitted, LibrarySize) and fitted.counted_):
        return ""
    strata = data.design.outcome.strata_labels[data.design.outcome.strata]
    depths = pd.Series(fitted.sizes_).groupby(strata).agg(["median", "min", "max"])
    each = "; ".join("{} {:,.0f} ({:,.0f} to {:,.0f})".format(*row) for row in depths.itertuples())
    what = "class" if data.design.outcome.categorical else "outcome"
    return f" Median depth by {what}, in reads: {each}." + (
        f" Depth follows the {what}, so deeper libraries are thinned to {fitted.depth_:,.0f} reads."
    ) * bool(thins and fitted.depth_)


def expects_counts(model: Any) -> bool:
    return model is not None and model_for(model).expects_counts


def behind(transform: Any, classifier: Any) -> Any:
    """Return the classifier, after the transform if there is one."""
    if transform is None:
        return classifier
    return Pipeline([("transform", transform), ("classifier", classifier)])
