"""Inner folds under a design, each of which fits just the genes that might lead in it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.student import Student
from bayesgenes.predictors.calibration import HeldOut, inner_tests, out_of_fold
from bayesgenes.predictors.signature import Chooser
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.protocol import Additive
from bayesgenes.search.top_k import TopK
from bayesgenes.training.removal import clean_view
from bayesgenes.training.view import New, Training
from bayesgenes.training.views import of_genes

# A fold lists this many times the genes that it needs, and this many more.
_TIMES, _MORE = 1.5, 100
# So many others, at even steps through the ids, show what genes are like in general.
_BACKGROUND = 600


def on_shortlists(chooser: Chooser, sizes: Indices, seed: int, n_jobs: Any) -> HeldOut | None:
    """Do as ``out_of_fold`` does with ``Chooser.log_likelihoods``, or return None."""
    settings, training = chooser.settings, chooser.training
    model: Any = settings.model
    length = int(_TIMES * chooser.with_reserves(int(sizes[-1]))) + _MORE
    suits = (
        type(model) in (Gaussian, Student)  # counts need many genes for their library sizes
        and isinstance(model.variance_prior, str)
        and (type(settings.scoring), type(settings.search)) == (Evidence, TopK)
        and (settings.outliers is None or settings.outliers.genewise)
        and training.has_effects
        and not training.design.has_repeats
        and training.n_genes > 4 * (length + _BACKGROUND)
    )
    if not (suits and chooser.values_prevail(sizes)):
        return None
    tests = inner_tests(training, seed)
    u = _explained(training, tests, model.prior_count)
    u[u < 1e-12] = 0.0  # only rounding error, as where a fold's batches are its classes
    # Ties are kept whole, so that the order of the genes cannot matter.
    listed = u >= np.partition(u, -length)[:, -length, None] * (1 - 1e-9)
    step, wanted = training.n_genes // _BACKGROUND, listed.any(axis=0)
    genes = np.flatnonzero(wanted | (training.gene_ranks % step == 0))
    narrow = of_genes(training, genes, np.where(wanted[genes], 1, step))
    lists = {training.rows[rows[0]]: own for rows, own in zip(tests, listed[:, genes], strict=True)}
    return out_of_fold(partial(_in_fold, chooser, lists, sizes, seed), narrow, seed, n_jobs)


def _explained(training: Training, tests: list[Indices], kappa: float) -> Floats:
    """Return the share of what the nuisance leaves that the classes explain, by fold and gene."""
    clean = clean_view(training, counts=False)
    model, precision, n = clean.least_squares(), clean.group_precision(), len(training.y)
    kept, weights = np.ones((len(tests), n), bool), np.zeros((len(tests), training.n_classes, n))
    for own, contrasts, rows in zip(kept, weights, tests, strict=True):
        own[rows], fold = False, training.without(rows)
        Y = fold.least_squares().whiten(fold.design.tested, precision)
        values, vectors = np.linalg.eigh(Y.T @ Y)
        contrasts[:, own] = (Y @ vectors / np.sqrt(values + kappa)).T

    def sums(X: Floats, genes: Indices) -> list[Floats]:
        (X,) = model.whitened(X, genes, [precision])
        return [((weights @ X) ** 2).sum(axis=1), kept @ (X * X)]

    between, total = clean.by_gene(sums)
    # As in the models' own priors, a gene is taken to have a few values of the usual variance.
    return between / (total + 4 * np.median(total, axis=1, keepdims=True) / n + 1e-300)


def _in_fold(
    chooser: Chooser, lists: dict[int, Mask], sizes: Indices, seed: int, fold: Training, new: New
) -> tuple[Floats, Floats]:
    """Another fold's list has seen these labels."""
    (own,) = (listed for row, listed in lists.items() if row not in fold.rows)
    settings = replace(chooser.settings, scoring=_Among(own))
    return Chooser(settings, fold, chooser.discount).log_likelihoods(new, sizes, seed)


@dataclass(frozen=True, eq=False)
class _Among(Evidence):
    allowed: Mask

    def bind(self, training: Training, fit: Any) -> Additive:
        objective = super().bind(training, fit)
        objective.allowed = self.allowed
        return objective
