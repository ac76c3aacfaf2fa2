"""Values with the design removed, for weighing evidence: the route to a design for any model.

Evidence must not forget what the removal cost, so the residuals are widened.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.training.expected import at_floor
from bayesgenes.training.removal import clean_view, logged, plain_view, unlogged
from bayesgenes.training.view import Training

# Residuals say nothing of a gene's shape if they have under this many degrees of freedom each.
_SCARCE = 0.4


def for_evidence(training: Training, counts: bool) -> Training:
    """Return independent samples that hold the same evidence on the classes as these do.

    Each is its class's least-squares mean plus its residual. Residuals are scaled, gene by gene,
    so that a plain t interval is that of the linear model. For a measured outcome, they are what
    the nuisance leaves.
    """
    if not training.has_effects:
        return training
    clean, y = clean_view(training, counts), training.y
    if not training.categorical:
        blind = partial(clean.least_squares().fit, blind=True)
        (fitted,) = clean.by_gene(lambda *a: [blind(*a)])
        view = plain_view(training, training.X - fitted + clean.moments.blind()[1])
        view.source = training
        return view
    found, model = clean.estimates(), clean.least_squares()
    values = logged(training.X, counts)
    residuals = values - clean.by_gene(lambda *a: [model.fit(*a)])[0]
    # A pair with an error is not in that fit, but a robust model is to see it.
    genes = np.flatnonzero((np.isnan(residuals) & ~np.isnan(values)).any(axis=0))
    others = values[:, genes] - model.fit(values[:, genes], genes)
    residuals[:, genes] = np.where(np.isnan(residuals[:, genes]), others, residuals[:, genes])
    residuals[_fitted_exactly(training)] = np.nan
    # Tied values would be put in the order of their covariates, which a model of ranks would take
    # for evidence. So would residuals that the design nearly fixes. Both become normal scores.
    seen, present = ~np.isnan(residuals), np.count_nonzero(clean.moments.count, axis=0)
    scarce = found.df < _SCARCE * (seen.sum(axis=0) - present)
    shapeless = np.flatnonzero(scarce | at_floor(values).any(axis=0))
    share = np.where(scarce, (found.df + present) / seen.sum(axis=0).clip(1), 1.0)[shapeless]
    residuals[:, shapeless] = _normal_scores(
        residuals[:, shapeless], y, training.sample_ranks, share
    )
    counted = ~np.isnan(residuals) & ~np.isnan(clean.X)
    count = np.eye(training.n_classes)[y].T @ counted
    n = count.sum(axis=0)
    assert found.undetermined is not None
    # The summed variance of the class contrasts that can be estimated: as it is, and if plain.
    plain = ((1 - np.einsum("ccg->cg", found.undetermined)) / np.maximum(count, 1)).sum(axis=0)
    plain *= (np.where(counted, residuals, 0.0) ** 2).sum(axis=0)
    plain /= np.maximum(n - present, 1)
    quantile = stdtrit(np.arange(len(y) + 1).clip(1), 0.975)
    widening = np.sqrt(found.variance * np.einsum("ccg->g", found.covariance) / (plain + 1e-300))
    widening *= (
        quantile[found.df.clip(0).astype(np.intp)] / quantile[(n - present).clip(0).astype(np.intp)]
    )
    # A class that the design confounds is left out, and a gene that it explains is constant.
    means = np.where(np.einsum("ccg->cg", found.undetermined) < 1 - 1e-6, found.means, np.nan)
    X = np.where(clean.comparable(), means[y] + widening * residuals, 0.0)
    view = plain_view(training, unlogged(X, counts))
    view.source = training
    return view


def _fitted_exactly(training: Training) -> Mask:
    """Return the cells that say nothing, such as a lone sample of its batch or pair.

    The design fits them whatever their values, so any irregular values will find them.
    """
    model, gaps = training.least_squares(), np.isnan(training.X)
    exact, genes = np.isnan(model.studentising) & ~gaps, np.flatnonzero(gaps.any(axis=0))
    probe = np.where(gaps[:, genes], np.nan, np.cos(training.sample_ranks**2.0)[:, None])
    exact[:, genes] = np.abs(probe - model.fit(probe, genes, blind=True)) < 1e-9
    return exact


def _normal_scores(residuals: Floats, y: Indices, ranks: Indices, share: Floats) -> Floats:
    """Keep this share of each class, by sample id, as normal scores of the residuals' size."""
    scores, by_id = np.empty(residuals.shape), np.argsort(ranks)
    for c in np.unique(y):
        own = residuals[rows := by_id[y[by_id] == c]]
        count = np.maximum(np.rint(share * np.sum(own == own, axis=0)), 1)
        own[np.cumsum(own == own, axis=0) > count] = np.nan
        places = own.round(9).argsort(axis=0, kind="stable").argsort(axis=0)
        scores[rows] = np.where(own == own, ndtri((places + 0.5) / count), np.nan)
    size = np.nansum(residuals**2, axis=0) / np.nansum(scores**2, axis=0).clip(1e-300)
    return scores * np.sqrt(size)
