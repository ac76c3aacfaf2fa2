"""The Gaussian model's evidence when samples come in pairs, repeats and batches.

Batches have free means, under the null and the class model alike. So do patients, if each of them
gave several classes. If only some did, patients are random, and the correlation ρ between a
patient's samples is integrated out gene by gene. All of it is least squares: each gene's sums of
products of (batches, classes, value), from which the batches and then the classes are eliminated.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled
from bayesgenes._helpers.names import name_of
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.variance_prior import learn_variance_prior
from bayesgenes.selection.effects import Effects, critical_value
from bayesgenes.selection.repeats import merge_repeats
from bayesgenes.training import Training

# A uniform prior on ρ, as masses on a grid that is even in logit ρ and starts with ρ = 0.
_RHO = np.append(0.0, expit(np.arange(-3, 10.1, 0.5)))
_LOG_MASS = np.log(np.diff(np.concatenate([[0], (_RHO[1:] + _RHO[:-1]) / 2, [1]])))
# A pivot is a weighted number of samples. One below this is the rounding error of a zero.
NO_INFORMATION = 1e-9
_CELLS_PER_CHUNK = 2**18


def block_evidence(training: Training, model: Any, batches: Indices | None = None) -> Floats | None:
    """Return each gene's log Bayes factor, allowing for the training's groups and for batches.

    ``batches`` has a code for each training sample. Models other than ``Gaussian`` count repeats
    once, but ignore pairing and refuse batches. For many permutations, call ``merge_repeats``
    once and relabel its result, so that they share the merging and the sorted genes.
    """
    training, batches = merge_repeats(
        training, batches, add=getattr(model, "expects_counts", False)
    )
    design = design_for(training, model, batches)
    return (model.fit(training) if design is None else design.fit(training, model)).log_bf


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
        groups = np.arange(len(y)) if training.groups is None else training.groups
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

    def complete_gene(self) -> tuple[Floats, Floats]:
        """Return the precision of the class means, and the degrees of freedom the blocks leave."""
        matrix, _, df, _ = self._adjusted(np.zeros((len(self.y), 1)))
        return matrix[:-1, :-1, 0, 0], df[0]

    def fit(self, training: Training, model: Gaussian) -> "BlockFit":
        parts = zip(
            *(self._sums(X, model.prior_count) for X in self._chunks(training)), strict=True
        )
        total, residual, log_null, log_occam, df, interval_df, best = (
            np.concatenate(part, axis=-1) for part in parts
        )
        variance = total[0] / np.maximum(df, 1)
        prior = learn_variance_prior(model.variance_prior, variance, max(int(df.max()), 1) + 1)
        if len(self.rho) > 1:
            log_null += _LOG_MASS[:, None]
        power = (prior.df + df) / 2
        null = logsumexp(log_null - power * np.log(prior.ss() + total), axis=0)
        linked = logsumexp(log_null + log_occam - power * np.log(prior.ss() + residual), axis=0)
        comparable = (total[0] > 0) & (np.trace(best[:-1, :-1]) > NO_INFORMATION)
        log_bf = np.where(comparable, linked - null, 0.0)
        return BlockFit(log_bf, comparable, np.moveaxis(best, -1, 0), df, interval_df)

    def _chunks(self, training: Training) -> Iterator[Floats]:
        cells = (self.n_batches + self.n_classes + 1) ** 2 * max(self.spread.shape)
        width = max(1, _CELLS_PER_CHUNK // cells)
        for _, X in training.blocks():
            yield from (X[:, start : start + width] for start in range(0, X.shape[1], width))

    def _adjusted(self, X: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return what the blocks leave of the sums of products: (classes + 1,)² × ρ × genes."""
        products, n_groups = _sums_of_products(
            np.ascontiguousarray(X[self.order].T),
            self.groups,
            self.y + self.n_batches,
            self.batches,
            self.n_batches + self.n_classes + 1,
            self.spread.shape[1],
        )
        between = np.zeros_like(self.spread) if self.all_paired else 1 / self.spread
        weights = np.column_stack([np.ones(len(between)), between])
        matrix = weights @ np.ascontiguousarray(np.moveaxis(products, (0, 1), (3, 2)))
        before = matrix[-1, -1, 0].copy()
        matrix, log_det, rank = _eliminate(matrix, self.n_batches)
        # What is left of a gene that is constant within its blocks is rounding error.
        varies = matrix[-1, -1, 0] > 1e-13 * before
        matrix[-1] *= varies
        matrix[:, -1] *= varies
        groups = n_groups.sum(axis=1)
        df = n_groups @ np.arange(1, n_groups.shape[1] + 1) - rank[0] - groups * self.all_paired
        log_det += np.log(self.spread) @ n_groups.T
        # With random groups, each is one piece of evidence about the variance of a difference.
        interval_df = np.minimum(df, groups - 1) if len(self.rho) > 1 else df
        return matrix, log_det, df, interval_df

    def _sums(self, X: Floats, prior_count: float) -> tuple[Floats, ...]:
        matrix, log_det, df, interval_df = self._adjusted(X)
        classes, within = np.arange(self.n_classes), (1 - self.rho)[:, None]
        penalised = matrix.copy()
        penalised[classes, classes] += prior_count
        residual, log_precision, _ = _eliminate(penalised, self.n_classes)
        log_occam = 0.5 * (self.n_classes * np.log(prior_count) - log_precision)
        best = np.zeros(len(df), np.intp)
        if len(self.rho) > 1:  # effects use the ρ of restricted maximum likelihood, with no prior
            free, log_free, rank = _eliminate(matrix, self.n_classes)
            deviance = log_det + log_free + (df - rank[0]) * np.log(np.maximum(free[0, 0], 1e-300))
            best = (deviance - 2 * _LOG_MASS[:, None]).argmin(axis=0)
        # The variance prior is on a single sample's variance, of which a share 1 − ρ is within.
        log_null = -0.5 * (log_det + df * np.log(within))
        total, left = np.maximum(matrix[-1, -1], 0) / within, np.maximum(residual[0, 0], 0) / within
        at_best = matrix[:, :, best, np.arange(len(best))]
        return total, left, log_null, log_occam, df, interval_df, at_best


@dataclass(frozen=True, eq=False)
class BlockFit:
    """Evidence by gene, with the (genes, classes + 1, classes + 1) sums that give the effects."""

    log_bf: Floats
    comparable: Mask
    products: Floats
    df: Floats
    interval_df: Floats

    def effects(self, training: Training) -> Effects:
        """Return class means with the blocks' effects removed, and their largest difference."""
        precision, score = self.products[:, :-1, :-1], self.products[:, :-1, -1]
        covariance, null_space, rank = invert(precision)
        offsets = np.einsum("gij,gj->ig", covariance, score)
        residual = np.maximum(self.products[:, -1, -1] - np.einsum("ig,gi->g", offsets, score), 0)
        variance = residual / np.maximum(self.df - rank, 1)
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
        t = critical_value(self.interval_df - rank, len(offsets))
        return Effects(means, effect, t * np.sqrt(variance * spread))


def invert(precision: Floats) -> tuple[Floats, Floats, Indices]:
    """Return pseudo-inverses, projections on what they leave undetermined, and ranks."""
    values, vectors = np.linalg.eigh(precision)
    known, transposed = values > NO_INFORMATION, np.swapaxes(vectors, -1, -2)
    inverse = vectors * (known / np.where(known, values, 1))[..., None, :] @ transposed
    return inverse, vectors * ~known[..., None, :] @ transposed, known.sum(axis=-1)


def of_difference(matrix: Floats, a: int, b: int) -> Floats:
    """Return the quadratic form of the contrast between classes a and b."""
    return matrix[..., a, a] + matrix[..., b, b] - 2 * matrix[..., a, b]


def _eliminate(matrix: Floats, n: int) -> tuple[Floats, Floats, Floats]:
    """Regress out the first n variables; return the rest, and their log determinant and rank."""
    log_det, rank = np.zeros((2, *matrix.shape[2:]))
    for _ in range(n):
        known = matrix[0, 0] > NO_INFORMATION
        pivot = np.where(known, matrix[0, 0], 1.0)
        matrix = matrix[1:, 1:] - matrix[1:, :1] * (matrix[:1, 1:] * (known / pivot))
        log_det += np.log(pivot)
        rank += known
    return matrix, log_det, rank


@compiled
def _sums_of_products(
    values: Floats, groups: Indices, classes: Indices, batches: Indices, width: int, largest: int
) -> tuple[Floats, Floats]:
    """Return, by gene, products within groups [0] and of the means of groups with m units [m].

    A unit is the mean of its observed samples' rows (batch indicators, class indicators, value).
    Samples are sorted by group and class. The second result counts the groups of each size.
    """
    products = np.zeros((len(values), largest + 1, width, width))
    n_groups = np.zeros((len(values), largest))
    unit, centre, n = np.zeros(width), np.zeros(width), len(groups)
    for g in range(len(values)):
        origin, seen, m = np.nan, 0, 0
        for i in range(n):
            if values[g, i] == values[g, i]:
                origin = origin if origin == origin else values[g, i]
                unit[batches[i]] += 1.0
                unit[classes[i]] += 1.0
                unit[width - 1] += values[g, i] - origin
                seen += 1
            group_ends = i == n - 1 or groups[i + 1] != groups[i]
            if seen and (group_ends or classes[i + 1] != classes[i]):
                m += 1
                for j in range(width):
                    unit[j] = unit[j] / seen - centre[j]
                    centre[j] += unit[j] / m
                _add_and_clear(products, g, 0, unit, (m - 1) / m)
                seen = 0
            if group_ends and m:
                _add_and_clear(products, g, m, centre, float(m))
                n_groups[g, m - 1] += 1
                m = 0
    return products, n_groups


@compiled
def _add_and_clear(products: Floats, g: int, slot: int, row: Floats, weight: float) -> None:
    for j in range(len(row) if weight else 0):
        if row[j] != 0:
            for k in range(len(row)):
                products[g, slot, j, k] += weight * row[j] * row[k]
    for j in range(len(row)):
        row[j] = 0.0
