"""How u, a gene's class contrasts, follows r, its residuals: a regression across genes.

No class effect enters r, but a hidden factor that differs between the classes, if only by chance,
moves both. Errors are Student-t, and wider in genes with effects, so null genes set the slopes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats
from bayesgenes.models.precision import dots, squares
from bayesgenes.models.sample_covariance import Covariance, Space, moderated

# The variance of u given r, in a null gene and in two kinds of gene with an effect.
_INFLATIONS = np.array([1.0, 6.0, 36.0])[:, None]
# Their shares are fixed. If they were learnt, a few very quiet genes could pass for the null.
_SHARES = np.array([0.9, 0.07, 0.03])[:, None]
# The rounds of EM; that in which the lesser directions join in; and the steps that they take.
_ROUNDS, _LESSER_ROUND, _STEPS = 15, 5, 2


class Slopes(NamedTuple):
    """What ``regress`` found.

    Attributes
    ----------
    given : (contrasts, samples) the map from a gene's values to u given r
    covariance : that of u given r in null genes, where r has variance 1
    leading, lesser : the effective number of slopes on each kind of direction, over that of genes
    """

    given: Floats
    covariance: Floats
    leading: float
    lesser: float


def regress(space: Space, found: Covariance, X: Floats) -> Slopes:
    """Regress the coefficients of the design's last columns, by EM on some genes."""
    residual = found.precision.lengths(X)
    variance, df = moderated(residual, space.df)
    X = X if residual.all() else X.compress(residual > 0, axis=1)
    d, n, ridge, scale = space.n_last, X.shape[1], found.ridge, np.sqrt(variance[residual > 0])
    to_u, lesser, tiny = found.to_design[-d:], 0.0, 1e-9 * np.eye(d)
    u, r = np.split(np.vstack([to_u, found.to_white]) @ X / scale, [d])
    inverse = np.linalg.inv((gram := r @ r.T / n) + np.diag(ridge))
    slopes = u @ r.T / n @ inverse
    errors = u - slopes @ r
    covariance = errors @ errors.T / n + tiny
    covariance *= np.median(squares(errors)) / np.trace(covariance) * 2 ** (1 / d)
    priors = _SHARES * _INFLATIONS ** (-d / 2)
    for done in range(_ROUNDS):
        distance = dots(errors, np.linalg.inv(covariance + tiny) @ errors)
        spread = df + distance / _INFLATIONS
        kinds = priors * (spread / spread[-1]) ** (-(df + d) / 2)
        weights = (df + d) / _INFLATIONS[:, 0] @ (kinds / spread) / kinds.sum(axis=0)
        slopes += ((weights * errors) @ r.T / weights.sum() - slopes * ridge) @ inverse
        if done == _LESSER_ROUND and found.n_lesser:
            more, lesser = _on_lesser(found, X, scale, u - slopes @ r, weights / weights.sum())
            to_u = to_u - more
            u = to_u @ X / scale
        errors = u - slopes @ r
        covariance = (weights * errors) @ errors.T / n
    leading = float(np.sum(inverse * gram))
    return Slopes(to_u - slopes @ found.to_white, covariance + tiny, leading / n, lesser)


def _on_lesser(
    found: Covariance, X: Floats, scale: Floats, u: Floats, weights: Floats
) -> tuple[Floats, float]:
    """Regress on what the leading directions leave, with weights that sum to 1.

    Many weak factors add up. Conjugate gradients find the one blend of them that moves u, without
    finding each. The ridge is James and Stein's, so without such factors there are hardly slopes.
    Also return the share of noise that this fits, which u shows if half its signs are changed.
    """
    lesser, d = replace(found.precision, shares=np.ones(len(found.precision.maps))), len(u)
    both = np.vstack([u, u * (-1) ** np.arange(len(scale))])
    first = gradient = dual = X @ (weights / scale * both).T
    way, slopes = lesser.times(dual), np.zeros(dual.shape)  # and way stays lesser.times(dual)
    size, noise = dots(gradient, way)[:d].sum(), found.n_lesser * np.sum((weights * u) ** 2)
    if size <= noise:
        return slopes.T[:d], 0.0
    ridge = noise / (size - noise)
    for _ in range(min(_STEPS, found.n_lesser)):
        bend = X @ (weights / scale**2 * (way.T @ X)).T + ridge * dual
        step = size / (dots(way, bend)[:d].sum() + 1e-20 * noise)
        slopes, gradient = slopes + step * way, gradient - step * bend
        before, size = size, dots(gradient, steepest := lesser.times(gradient))[:d].sum()
        turn = size / (before + 1e-20 * noise)
        way, dual = steepest + turn * way, gradient + turn * dual
    return slopes.T[:d], dots(slopes, first)[d:].sum() / (weights @ squares(u))
