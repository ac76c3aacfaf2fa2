"""The Gaussian model's evidence when samples come in pairs, repeats and batches.

Batches have free means, under the null and the class model alike. So do patients, if each of them
gave several classes. If only some did, patients are random, and the correlation ρ between a
patient's samples is integrated out gene by gene. All of it is least squares: each gene's sums of
products of (batches, classes, value), from which the batches and then the classes are eliminated.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.names import name_of
from bayesgenes.inference.effects import Effects, critical_value
from bayesgenes.inference.least_squares import NO_INFORMATION, eliminate, sums_of_products
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.variance_prior import learn_variance_prior
from bayesgenes.training.view import Training

# A uniform prior on ρ, as masses on a grid that is even in logit ρ and starts with ρ = 0.
_RHO = np.append(0.0, expit(np.arange(-3, 10.1, 0.5)))
_LOG_MASS = np.log(np.diff(np.concatenate([[0], (_RHO[1:] + _RHO[:-1]) / 2, [1]])))
# Sums of products for this many cells stay in the processor's cache.
_CELLS_PER_CHUNK = 2**18


class BlockFit(NamedTuple):
    """Each gene's log Bayes factor, and whether its classes can be compared within blocks."""

    log_bf: Floats
    comparable: Mask


def design_for(training: Training, model: Any, batches: Indices | None) -> "Design | None":
    """Return the blocks of samples whose repeats are merged, or None if there are none to fit."""
    if batches is not None and not isinstance(model, Gaussian):
        raise ValueError(
            f'batches needs model="gaussian"; got {name_of(model)}. Use that model, or remove the '
            "batch effects from X first."
        )
    if not isinstance(model, Gaussian) or (batches is None and training.groups is None):
        return None
    design = Design(training, batches)
    return design if design.n_paired or batches is not None else None


class Design:
    """Who is compared with whom. A *unit* is all the samples of one class from one group."""

    def __init__(self, training: Training, batches: Indices | None) -> None:
        y, self.n_classes = training.y, training.n_classes
        groups = training.units
        self.order = np.lexsort((y, groups))
        self.y = y[self.order]
        self.groups = np.unique(groups, return_inverse=True)[1][self.order]
        batches = np.zeros(len(y), np.intp) if batches is None else batches
        self.batches = np.unique(batches, return_inverse=True)[1][self.order]
        self.n_batches = int(self.batches.max()) + 1
        units = np.bincount(np.unique(self.groups * self.n_classes + self.y) // self.n_classes)
        self.n_groups, self.n_paired = len(units), int(np.count_nonzero(units > 1))
        self.all_paired = self.n_paired == self.n_groups
        self.rho = _RHO if 0 < self.n_paired < self.n_groups else np.zeros(1)
        # In units of the variance within a group, the sum of m units over √m has this variance.
        sizes = np.arange(1, units.max() + 1)
        self.spread = 1 + sizes * (self.rho / (1 - self.rho))[:, None]
        # By ρ, the weights of products within groups and, unless their means are free, between.
        between = [] if self.all_paired else [1 / self.spread]
        self.weights = np.hstack([np.ones((len(self.rho), 1)), *between])
        self.columns = np.column_stack([self.batches, self.y + self.n_batches])

    def complete_gene(self) -> tuple[Floats, Floats]:
        """Return the precision of the class means, and the degrees of freedom the blocks leave."""
        matrix, _, df, _ = self._adjusted(np.zeros((len(self.y), 1)), np.zeros(1))
        return matrix[:-1, :-1, 0, 0], df[0]

    def fit(self, training: Training, model: Gaussian) -> BlockFit:
        """Return the evidence, with ρ integrated out."""
        chunks = [self._sums(*chunk, model.prior_count) for chunk in self._chunks(training)]
        variance, df, comparable = (np.concatenate([c[i] for c in chunks]) for i in range(3))
        prior = learn_variance_prior(model.variance_prior, variance, max(int(df.max()), 1) + 1)
        log_bf, genes = np.empty(len(df)), slice(0, 0)
        for *_, squares, log_weight in chunks:
            genes = slice(genes.stop, genes.stop + squares.shape[-1])
            terms = log_weight - (prior.df + df[genes]) / 2 * np.log(prior.ss(genes) + squares)
            # This is logsumexp over ρ. SciPy's would take longer than all the rest.
            peak = terms.max(axis=1)
            terms = np.exp(np.maximum(terms - peak[:, None], -50.0))
            null, linked = peak + np.log(terms.sum(axis=1))
            log_bf[genes] = linked - null
        return BlockFit(np.where(comparable, log_bf, 0.0), comparable)

    def effects(self, training: Training) -> Effects:
        """Return class means with the blocks' effects removed, and their largest difference."""
        parts = zip(*(self._at_best_rho(*chunk) for chunk in self._chunks(training)), strict=True)
        products, df, interval_df = map(np.concatenate, parts)
        precision, score = products[:, :-1, :-1], products[:, :-1, -1]
        covariance, null_space, rank = invert(precision)
        offsets = np.einsum("gij,gj->ig", covariance, score)
        residual = np.maximum(products[:, -1, -1] - np.einsum("ig,gi->g", offsets, score), 0)
        variance = residual / np.maximum(df - rank, 1)
        effect, spread = np.full((2, len(rank)), np.nan)
        for a, b in combinations(range(len(offsets)), 2):
            difference = offsets[b] - offsets[a]
            take = (of_difference(null_space, a, b) < 1e-6) & ~(np.abs(difference) <= effect)
            effect[take] = (difference if len(offsets) == 2 else np.abs(difference))[take]
            spread[take] = of_difference(covariance, a, b)[take]
        count, (n, centre, _) = training.moments.count, training.moments.blind()
        means = centre + offsets - (count * offsets).sum(axis=0) / np.maximum(n, 1)
        # A class that cannot be set against any other keeps its plain mean.
        alone = np.einsum("gii->ig", precision) < NO_INFORMATION
        means = np.where(count > 0, np.where(alone, training.moments.mean, means), np.nan)
        t = critical_value(interval_df - rank, len(offsets))
        return Effects(means, effect, t * np.sqrt(variance * spread))

    def _chunks(self, training: Training) -> Iterator[tuple[Floats, Floats]]:
        """Yield some genes' values, with the samples sorted by group and class, and their means."""
        cells = (self.n_batches + self.n_classes + 1) ** 2 * max(self.spread.shape)
        width, centre = min(max(_CELLS_PER_CHUNK // cells, 32), 1024), training.moments.blind()[1]
        for genes, X in training.blocks():
            for start in range(0, X.shape[1], width):
                some = slice(start, start + width)
                yield np.ascontiguousarray(X[self.order, some]), centre[genes][some]

    def _adjusted(self, X: Floats, centre: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return what the blocks leave of the sums of products: (classes + 1,)² × ρ × genes."""
        width, largest = self.n_batches + self.n_classes + 1, self.spread.shape[1]
        products = np.zeros((width, width, self.weights.shape[1], X.shape[1]))
        n_groups = np.zeros((largest, X.shape[1]))
        sums_of_products(X, centre, self.groups, self.columns, products, n_groups)
        matrix = self.weights @ products
        before = matrix[-1, -1, 0].copy()
        matrix, log_det, rank = eliminate(matrix, self.n_batches)
        # What is left of a gene that is constant within its blocks is rounding error.
        flat = matrix[-1, -1, 0] <= 1e-13 * before
        if flat.any():
            matrix[-1][..., flat] = matrix[:, -1][..., flat] = 0.0
        groups = n_groups.sum(axis=0)
        df = np.arange(1, largest + 1) @ n_groups - rank[0] - groups * self.all_paired
        log_det += np.log(self.spread) @ n_groups
        # With random groups, each is one piece of evidence about the variance of a difference.
        interval_df = np.minimum(df, groups - 1) if len(self.rho) > 1 else df
        return matrix, log_det, df, interval_df

    def _sums(self, X: Floats, centre: Floats, prior_count: float) -> tuple[Floats, ...]:
        """Return what the evidence needs, before the variance prior is known.

        That is each gene's variance, degrees of freedom and whether it is comparable; and its sum
        of squares and log weight by (null or class model, ρ, gene).
        """
        matrix, log_det, df, _ = self._adjusted(X, centre)
        squares, log_weight = np.empty((2, 2, *log_det.shape))
        squares[0], within = matrix[-1, -1], (1 - self.rho)[:, None]
        comparable = (squares[0, 0] > 0) & (np.trace(matrix[:-1, :-1, 0]) > NO_INFORMATION)
        for c in range(self.n_classes):
            matrix[c, c] += prior_count
        residual, log_precision, _ = eliminate(matrix, self.n_classes)
        squares[1] = residual[0, 0]
        # The variance prior is on a single sample's variance, of which a share 1 − ρ is within.
        squares = np.maximum(squares, 0) / within
        log_weight[0] = _LOG_MASS[: len(within), None] - 0.5 * (log_det + df * np.log(within))
        log_weight[1] = log_weight[0] + 0.5 * (self.n_classes * np.log(prior_count) - log_precision)
        return squares[0, 0] / np.maximum(df, 1), df, comparable, squares, log_weight

    def _at_best_rho(self, X: Floats, centre: Floats) -> tuple[Floats, Floats, Floats]:
        """Return sums of products by gene, at the ρ of restricted maximum likelihood."""
        matrix, log_det, df, interval_df = self._adjusted(X, centre)
        free, log_free, rank = eliminate(matrix.copy(), self.n_classes)
        deviance = log_det + log_free + (df - rank[0]) * np.log(np.maximum(free[0, 0], 1e-300))
        best = (deviance - 2 * _LOG_MASS[: len(self.rho), None]).argmin(axis=0)
        return np.moveaxis(matrix[:, :, best, np.arange(len(best))], -1, 0), df, interval_df


def invert(precision: Floats) -> tuple[Floats, Floats, Indices]:
    """Return pseudo-inverses, projections on what they leave undetermined, and ranks."""
    values, vectors = np.linalg.eigh(precision)
    known, transposed = values > NO_INFORMATION, np.swapaxes(vectors, -1, -2)
    inverse = vectors * (known / np.where(known, values, 1))[..., None, :] @ transposed
    return inverse, vectors * ~known[..., None, :] @ transposed, known.sum(axis=-1)


def of_difference(matrix: Floats, a: int, b: int) -> Floats:
    """Return the quadratic form of the contrast between classes a and b."""
    return matrix[..., a, a] + matrix[..., b, b] - 2 * matrix[..., a, b]
