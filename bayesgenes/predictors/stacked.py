"""Gaussian naive Bayes on the best genes, in many views at once."""

from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.inference.settings import Settings
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.inner_leaders import inner_leaders
from bayesgenes.models.leaders import Leaders
from bayesgenes.models.location_scale import log_student
from bayesgenes.predictors.calibration import HeldOut, inner_tests
from bayesgenes.predictors.redundancy import ENOUGH_PER_CLASS, weights_in_views
from bayesgenes.predictors.signature import Chooser, by_size, set_aside
from bayesgenes.scores.evidence import Evidence
from bayesgenes.search.top_k import TopK
from bayesgenes.training.stack import Stack, members_of
from bayesgenes.training.view import Training

_MOST_DENSITIES = 2**21


def stacks(settings: Settings, training: Training) -> bool:
    """Tell whether the best genes are those with the best Gaussian evidence, and no subclass's."""
    kinds = type(settings.model), type(settings.scoring), type(settings.search)
    return kinds == (Gaussian, Evidence, TopK) and Stack.suits(training)


def padded_rows(rows: list[Indices]) -> tuple[Indices, Mask]:
    """Return lists of rows as one array, padded with their last; and the places that are real."""
    lengths = np.array([len(each) for each in rows])[:, None]
    places = np.minimum(np.arange(lengths.max()), lengths - 1) + lengths.cumsum(axis=0) - lengths
    return np.concatenate(rows)[places], np.arange(lengths.max()) < lengths


def values_of(leaders: Leaders, X: Floats, rows: Indices) -> Floats:
    """Return the (views, samples, k) values of each view's leaders in its (views, samples) rows."""
    return np.asarray(X.take(rows[:, :, None] * X.shape[1] + leaders.genes[:, None]), np.float64)


def log_densities(leaders: Leaders, values: Floats) -> Floats:
    """Return (views, samples, classes, k)."""
    return log_student(values[:, :, None], *leaders.student())


def in_inner_folds(chooser: Chooser, sizes: Indices, seed: int) -> HeldOut | None:
    """Do as ``out_of_fold`` does with ``Chooser.log_likelihoods``, or return None."""
    training, rule, fit = chooser.training, chooser.settings.outliers, chooser.fit
    k = min(chooser.with_reserves(int(sizes[-1])), training.n_genes)
    n, n_classes = len(training.y), training.n_classes
    small = n <= ENOUGH_PER_CLASS and n * n_classes * k <= _MOST_DENSITIES
    if not (small and stacks(chooser.settings, training) and chooser.values_prevail(sizes)):
        return None
    (rows, real), fold = padded_rows(inner_tests(training, seed)), np.empty(n, np.intp)
    fold[rows[real]] = real.nonzero()[0]
    members = members_of(np.where(fold == np.arange(len(rows))[:, None], -1, training.y), n_classes)
    if not members.any(axis=2).all():
        return None
    leaders, stack = inner_leaders(fit, training, fold, members, k)
    if not leaders.sure.all():
        return None

    values = values_of(leaders, stack.raw, rows)
    weights: Any = leaders.usable
    if chooser.discount:
        weights = weights * weights_in_views(stack.by_gene, leaders.genes, members)
    density = log_densities(leaders, values) * weights[:, None, None]
    np.copyto(density, 0.0, where=np.isnan(values)[:, :, None])
    accepted = rule.accepted(leaders.moments) if rule else None
    aside = set_aside(values, None if accepted is None else leaders.by_view(accepted))
    found = by_size(density[real], aside[real], sizes)
    return HeldOut(found, np.zeros(found.shape[1:]), training.y[rows[real]])
