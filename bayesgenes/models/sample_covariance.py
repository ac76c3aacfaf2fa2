"""The covariance between samples that many genes share: leading directions, and each one's noise.

The directions are hidden factors, or the noisiest arrays. In a small study they are all that there
are, and the covariance is a full one. In a large study the rest is a variance for each sample.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats
from bayesgenes.models.precision import Precision, squares
from bayesgenes.models.variance_prior import learn_variance_prior
from bayesgenes.training.view import Training

# On real arrays, more directions than this find no more genes.
_MOST_DIRECTIONS = 48
# A covariance fits its own genes too well unless shrunk by this many times directions / genes.
_LEAST_SHRINKAGE = 2.0
_ROUNDS = 3


class Space(NamedTuple):
    """Where the residuals of a design lie, once the effects of groups are whitened.

    Attributes
    ----------
    grouped : as in ``Precision``
    design : (samples, columns) orthonormal columns, to which residuals are at right angles
    room : (samples,) the variance that this leaves of white noise
    n_last : how many of the columns ``without`` added
    """

    grouped: Callable[[Floats], Floats] | None
    design: Floats
    room: Floats
    n_last: int = 0

    @classmethod
    def of(cls, training: Training) -> "Space":
        """Return the space that the nuisance leaves, which is blind to class."""
        model, precision = training.least_squares(), training.group_precision()
        design, pairs = model.basis(precision), model.design.pairs
        room = 1 - squares(design.T)
        if pairs is None:
            return cls(None, design, room)
        room -= model.free_groups / (pairs.T @ pairs.sum(axis=1))
        return cls(partial(model.grouped, precision=precision), design, room)

    @property
    def df(self) -> int:
        return round(self.room.sum())

    def left(self, X: Floats) -> Floats:
        """Return the residuals of some columns."""
        X = self.grouped(X) if self.grouped else X
        fitted = self.design @ (self.design.T @ X)
        return np.subtract(X, fitted, out=fitted)

    def without(self, columns: Floats) -> "Space":
        """Return the space that some more columns leave. They come last in its design."""
        more, lengths, _ = np.linalg.svd(self.left(columns), full_matrices=False)
        more = more[:, lengths > 1e-6]
        room = self.room - squares(more.T)
        return Space(self.grouped, np.hstack([self.design, more]), room, more.shape[1])


class Covariance(NamedTuple):
    """What ``learn`` found. Maps have a column for each sample.

    Attributes
    ----------
    precision : that of the residuals
    to_design, to_white : maps to a gene's coefficients by weighted least squares: on the design,
        and on the leading directions in units of their SDs
    ridge : (directions,) the share of each one's variance that is shrinkage, over the rest
    n_lesser : the number of directions of the residuals that are not leading ones
    """

    precision: Precision
    to_design: Floats
    to_white: Floats
    ridge: Floats
    n_lesser: int


def learn(space: Space, X: Floats, most: int = _MOST_DIRECTIONS) -> Covariance | None:
    """Learn from (samples, genes) values, if they show more structure than noise would.

    Each round is a step of subspace iteration, which starts from genes evenly spaced among these.
    """
    r, m = space.left(X), space.df
    r_squared = r * r
    total = r_squared.sum(axis=0)
    varies, k = total > 1e-12 * squares(X), min(m, most)
    if (n_genes := np.count_nonzero(varies)) <= _LEAST_SHRINKAGE * k:
        return None
    # Independent genes give eigenvalues of variance m / genes. The largest k hold up to 4k/m of it.
    chance = k / n_genes * (4 - 3 * np.sqrt(k / m))
    residual = total
    start = np.flatnonzero(varies)[np.linspace(0, n_genes - 1, 2 * k, dtype=np.intp)]
    image = r[:, start] / np.sqrt(total[start])
    for _ in range(_ROUNDS):  # a gene's own scale and the covariance each need the other
        directions, lengths, _ = np.linalg.svd(image, full_matrices=False)
        directions = directions[:, :k][:, lengths[:k] > 1e-9 * lengths[0]]
        scores, weights = directions.T @ r, varies / moderated(residual * varies, m)[0]
        weights *= m / (weights @ total)  # so that the mean eigenvalue is 1
        image = r @ (scores * weights).T
        variances, turn = np.linalg.eigh(within := directions.T @ image)
        # What the directions leave of each sample's variance, over what they leave of white noise.
        room = np.maximum(space.room - squares(directions.T), 0)
        noise = r_squared @ weights - ((2 * image - directions @ within) * directions).sum(axis=1)
        noise = np.where(room > 1e-6, noise.clip(0) / room.clip(1e-6), 1.0)
        spread = (np.sum((variances - 1) ** 2) + room @ (noise - 1) ** 2) / m
        # Ledoit and Wolf's rule.
        shrinkage = max(chance / max(spread, 1e-12), _LEAST_SHRINKAGE * k / n_genes)
        if shrinkage >= 1:
            return None
        variances, noise = (shrinkage + (1 - shrinkage) * v for v in (variances, noise))
        usual = room @ noise / room.sum() if m > len(variances) else 1.0
        white = turn.T @ scores
        residual = total / usual + (1 / variances - 1 / usual) @ white**2

    columns, q = np.hstack([space.design, directions @ turn]), space.design.shape[1]
    root = np.linalg.inv(np.linalg.cholesky(columns.T / noise @ columns))
    maps = root @ (columns.T / noise)
    maps = space.grouped(maps.T).T if space.grouped else maps
    to_white = root.T[q:] / np.sqrt(variances)[:, None]
    kept, turn = np.linalg.eigh(to_white.T @ to_white)
    precision = Precision(space.grouped, 1 / noise, turn.T @ maps, 1 - kept)
    ridge = shrinkage / (1 - shrinkage) / variances
    both = root.T[:q] @ maps, to_white @ maps
    return Covariance(precision, *both, ridge, m - len(ridge))


def moderated(residual: Floats, df: int) -> tuple[Floats, float]:
    """Return each gene's moderated variance, and its degrees of freedom."""
    prior = learn_variance_prior("learnt", residual / df, df + 1)
    return (prior.ss() + residual) / (prior.df + df), prior.df + df
