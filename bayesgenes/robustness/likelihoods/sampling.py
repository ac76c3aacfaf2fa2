"""Start the chains of a model, and run them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.families import LOG_CONCAVE
from bayesgenes.robustness.likelihoods.graph import Draws, Graph
from bayesgenes.robustness.likelihoods.hamiltonian import Sampler

SD_PER_MAD = 1.4826


@np.errstate(all="ignore")
def sample(graph: Graph, columns: Columns, sampler: Sampler, rng: np.random.Generator) -> Draws:
    """Draw from the posteriors of all columns together, holding any ``columns.shared`` fixed."""
    # Chains amplify rounding error, so the order of a sum would otherwise change the draws.
    order = np.lexsort((*columns.x.T, columns.y))
    rows = {name: getattr(columns, name)[order] for name in ("x", "y", "terms", "pairs")}
    n_free = len(graph.shared) - len(columns.shared)
    columns = replace(columns, **rows, shared=graph.start[1] if n_free else columns.shared)
    start, variance = _start(graph, columns)
    _check_independent(graph, columns.take([0, 0]), start[0])
    width, size = start.shape
    # Much of the cost of a step is Python's, so chains stand side by side, as copies of the
    # columns. Copies cannot each have their own shared parameters, so those chains take turns.
    copies = np.arange(width).repeat(1 if n_free else sampler.chains)
    gradient = graph.gradient(columns.take(copies))

    def side_by_side(theta: Floats) -> tuple[Floats, Floats]:
        by_column, _, slope, _ = gradient(theta.reshape(-1, size), columns.shared)
        return by_column.reshape(width, -1), slope.reshape(theta.shape)

    def in_turn(theta: Floats) -> tuple[Floats, Floats]:
        log_density, slope = np.zeros(theta.shape[:2]), np.zeros(theta.shape)
        for chain in range(sampler.chains):
            found = gradient(theta[:width, chain], theta[width:, chain, 0])
            log_density[:width, chain], log_density[width, chain] = found[:2]
            slope[:width, chain], slope[width:, chain, 0] = found[2:]
        return log_density, slope

    # Each free shared parameter is a block of its own, after those of the columns.
    first = np.eye(size)[[0] * n_free]
    start = np.vstack([start, first * columns.shared[:n_free, None]])
    sd = np.vstack([np.sqrt(variance), 0.3 * first])
    density = in_turn if n_free else side_by_side
    shifts = _shifts(columns, (len(start), sampler.chains, size), n_free > 0, rng)
    hops = None if graph.likelihood in LOG_CONCAVE else shifts
    theta, statistics = sampler.run(density, start, sd, n_free > 0, rng, hops)
    return Draws(theta[:, :, :width], theta[:, :, width:, 0], statistics)


def _check_independent(graph: Graph, twins: Columns, theta: Floats) -> None:
    gradient = graph.gradient(twins)
    alike, apart = (gradient(theta + np.c_[[0, gap]], twins.shared)[0][0] for gap in (0, 0.1))
    if not np.isclose(alike, apart, rtol=1e-9):
        raise ValueError(
            "A likelihood lets one gene's density depend on another's parameters. Give any sum or "
            "mean axis=0, and declare what the genes share as a parameter without dims."
        )


def _shifts(
    columns: Columns, shape: tuple[int, int, int], coupled: bool, rng: np.random.Generator
) -> Callable[[], Floats]:
    """Return a function that draws shifts of a class's mean by the gap between two of its values.

    Under heavy tails the mean has a mode at each cluster of those values. Rows are sorted by class.
    """
    n_classes, genes = columns.n_classes, np.arange(columns.width)[:, None]
    first, count = np.searchsorted(columns.y, range(n_classes)), np.bincount(columns.y)
    directions = np.zeros((n_classes, shape[2]))
    directions[:, 0], directions[:, 2 : n_classes + 1] = 1 / n_classes, helmert(n_classes).T

    def shifts() -> Floats:
        label = (n_classes * rng.random((len(genes), shape[1]))).astype(int)
        rows = first[label] + (count[label] * rng.random((2, *label.shape))).astype(int)
        gap, found = np.subtract(*columns.x[rows, genes]), np.zeros(shape)
        if coupled:  # the genes are accepted together, so only one moves
            gap *= genes == rng.integers(len(genes), size=shape[1])
        found[: len(genes)] = np.where(gap == gap, gap, 0)[..., None] * directions[label]
        return found

    return shifts


def _start(graph: Graph, columns: Columns) -> Floats:
    """Return the likeliest of a few classical and robust estimates, and rough posterior variances.

    After a gross error, the posteriors of two likelihoods can be many orders of magnitude apart.
    """
    x, n_classes, terms, pairs = columns.x, columns.n_classes, columns.terms, columns.pairs
    count = np.eye(n_classes)[columns.y].T @ columns.fitted
    n, share = count.sum(axis=0), (1 / (count + 1)).mean(axis=0)
    # One gross error can call for tails far from those at which PyMC would start.
    owns = np.unique(graph.start[0] + [[-3], [0], [3]], axis=0)

    candidates = []
    for average, by_class in (("median", True), ("mean", True), ("median", False)):
        # Values are in robust SDs, so clipping keeps a gross error out of the design's effects.
        tame = np.nan_to_num(x if average == "mean" else x.clip(-4, 4))
        weights = terms.T @ tame / len(x)
        rest = x - terms @ weights
        mean = pd.DataFrame(rest).groupby(columns.y).agg(average).to_numpy()
        mean = np.where((count > 0) & by_class, mean, np.nanmedian(rest, axis=0))
        location = mean[columns.y] + terms @ weights
        sizes = np.maximum(pairs.T @ columns.fitted, 1)
        effects = pairs.T @ np.where(columns.fitted, tame - location, 0.0) / sizes
        distance = np.abs(x - location - pairs @ effects)
        scales = [SD_PER_MAD * np.nanmedian(distance, 0), np.sqrt(2) * np.nanmean(distance, 0)]
        for scale, own in product([*scales, np.sqrt(np.nanmean(distance**2, 0))], owns):
            noise = (n * scale**2 + columns.df * columns.variance) / (n + columns.df)
            tau = np.sqrt(np.sum(effects**2, axis=0) / max(len(effects), 1) + noise / 4)
            stride = tau / np.sqrt(tau**2 + columns.variance / 2)
            levels = effects / stride + stride * ((pairs / pairs.sum(axis=0)).T @ location)
            between = (tau**2 / len(effects)) if pairs.size else 0
            parts = [  # in the order of theta, each with its variance
                (mean.mean(axis=0), noise * share / n_classes + between),
                (np.log(noise), 3 / (n + columns.df)),
                (helmert(n_classes) @ mean, noise * share),
                (weights, noise / n),
                *([(np.log(tau / np.sqrt(noise)), 1 / len(effects))] if pairs.size else []),
                (own[:, None] + np.zeros(len(n)), 0.5),
                (levels, noise / 2),
            ]
            rows = [np.broadcast_arrays(np.atleast_2d(value), spread) for value, spread in parts]
            candidates.append(np.concatenate(rows, axis=1).mT)
    gradient = graph.gradient(columns)
    density = np.fmax([gradient(theta, columns.shared)[0] for theta, _ in candidates], -np.inf)
    if np.isinf(density.max(axis=0)).any():
        raise ValueError(
            "A likelihood gives some values a density of zero at every starting point. It must "
            "allow any real value: the data are centred before it sees them."
        )
    return np.array(candidates)[density.argmax(axis=0), :, np.arange(len(n))].swapaxes(0, 1)
