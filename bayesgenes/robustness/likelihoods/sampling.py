"""Run PyMC's NUTS on a compiled model. ``pm.sample`` would compile again for each data set."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.graph import CENTRE, FIRST_OFFSET, LOG_VARIANCE, Graph

SD_PER_MAD = 1.4826
# Chains start about this many posterior SDs apart, so that R-hat has something to detect.
START_SPREAD = 2.0
# Shares of the tuning steps. The mass matrix is estimated anew after each window but the last.
WINDOWS = (0.2, 0.45, 0.35)
# The previous mass matrix counts as this many draws.
MASS_WEIGHT = 10

# ArviZ's name for each of PyMC's statistics.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "tree_depth": "depth",
    "n_steps": "tree_size",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class Sampler:
    """How long to run NUTS."""

    draws: int
    tune: int
    chains: int
    target_accept: float

    def __post_init__(self) -> None:
        # With less, R-hat and the tail that PSIS fits cannot be estimated.
        for name, least in (("draws", 50), ("tune", 50), ("chains", 2)):
            check_count(name, getattr(self, name), least)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1; got {self.target_accept!r}.")


class Draws(NamedTuple):
    """``theta`` is (chain, draw, column, parameter), and each statistic (chain, draw)."""

    theta: Floats
    statistics: dict[str, Floats]

    def of(self, column: int) -> Floats:
        """Return one column's draws from all chains: (draw, parameter)."""
        return np.concatenate(self.theta[:, :, column])


def sample(graph: Graph, columns: Columns, sampler: Sampler, rng: np.random.Generator) -> Draws:
    """Draw from the posteriors of all columns together.

    Most of the cost of a step is Python's, so chains advance side by side, as copies of the
    columns. Each has its own start and momenta. They share their tuning and the length of each
    trajectory, and so the sampler's statistics.
    """
    # NUTS amplifies rounding error, so the order of a sum would otherwise change the draws.
    order = np.lexsort((*columns.x.T, columns.y))
    columns = replace(columns, x=columns.x[order], y=columns.y[order])
    start, variance = _start(graph, columns)
    copies = np.tile(np.arange(columns.width), sampler.chains)
    with graph.holding(columns.take(copies)):
        theta, steps = _run(graph, start[copies], variance[copies], sampler, rng)
    return Draws(
        theta.reshape(sampler.draws, sampler.chains, *start.shape).swapaxes(0, 1),
        {
            name: np.tile([step[key] for step in steps], (sampler.chains, 1))
            for name, key in STATISTICS.items()
        },
    )


def _run(
    graph: Graph, start: Floats, variance: Floats, sampler: Sampler, rng: np.random.Generator
) -> tuple[Floats, list[dict]]:
    jitter = START_SPREAD * np.sqrt(variance) * rng.uniform(-1, 1, start.shape)
    point = graph.to_point(start + jitter)

    def advance(step: pm.NUTS, count: int) -> tuple[Floats, list[dict]]:
        nonlocal point
        theta, steps = np.empty((count, *start.shape)), []
        for i in range(count):
            point, (statistics,) = step.step(point)
            theta[i] = graph.from_point(point)
            steps.append(statistics)
        return theta, steps

    # PyMC's own adaptation caps variances at 1e12, which one typo passes under normal errors.
    for share in WINDOWS:
        diagonal = np.concatenate([part.ravel() for part in graph.to_point(variance).values()])
        step = pm.NUTS(
            logp_dlogp_func=graph.gradient,
            initial_point=point,
            potential=QuadPotentialDiag(diagonal, rng=rng.spawn(1)[0]),
            target_accept=sampler.target_accept,
            step_scale=1.0,  # the mass matrix is already about right, so steps can start long
            rng=rng.spawn(1)[0],
        )
        theta = advance(step, round(share * sampler.tune))[0]
        settled = theta[len(theta) // 4 :]
        weight = len(settled) / (len(settled) + MASS_WEIGHT)
        within_chains = settled.var(axis=0).reshape(sampler.chains, -1, start.shape[1]).mean(axis=0)
        variance = weight * np.tile(within_chains, (sampler.chains, 1)) + (1 - weight) * variance
    step.stop_tuning()
    return advance(step, sampler.draws)


def _start(graph: Graph, columns: Columns) -> tuple[Floats, Floats]:
    """Return the likeliest of a few classical and robust estimates, and rough posterior variances.

    After a gross error, the posteriors of two likelihoods can be many orders of magnitude apart.
    """
    x, n_classes = columns.x, columns.n_classes
    by_class, count = pd.DataFrame(x).groupby(columns.y), columns.moments().count
    overall = np.tile(np.nanmedian(x, axis=0), (n_classes, 1))
    basis = _offset_basis(graph, columns)

    candidates = []
    for estimate in (by_class.median().to_numpy(), by_class.mean().to_numpy(), overall):
        mean = np.where(count > 0, estimate, overall)
        distance = np.abs(x - mean[columns.y])
        for scale in (
            SD_PER_MAD * np.nanmedian(distance, axis=0),
            np.sqrt(2) * np.nanmean(distance, axis=0),
            np.sqrt(np.nanmean(distance**2, axis=0)),
        ):
            n = count.sum(axis=0)
            variance = (n * scale**2 + columns.df * columns.variance) / (n + columns.df)
            own = np.tile(graph.own_start, (columns.width, 1))
            candidates.append(
                np.column_stack([mean.mean(axis=0), np.log(variance), mean.T @ basis.T, own])
            )
    density = np.array([graph.log_joint(columns, theta) for theta in candidates])
    if np.isinf(density.max(axis=0)).any():
        raise ValueError(
            "A likelihood gives some values a density of zero at every starting point. It must "
            "allow any real value: the data are centred before it sees them."
        )
    start = np.array(candidates)[density.argmax(axis=0), np.arange(columns.width)]

    of_mean = np.exp(start[:, LOG_VARIANCE]) * (1 / (count + 1)).mean(axis=0)
    variance = np.full_like(start, 0.5)
    variance[:, CENTRE] = of_mean / n_classes
    variance[:, LOG_VARIANCE] = 3 / (count.sum(axis=0) + columns.df)
    variance[:, FIRST_OFFSET : graph.first_own] = of_mean[:, None]
    return start, variance


def _offset_basis(graph: Graph, columns: Columns) -> Floats:
    """Return the orthonormal rows by which PyMC turns C − 1 free offsets into C that sum to 0."""
    theta = np.eye(graph.first_own + len(graph.own_start))[FIRST_OFFSET : graph.first_own]
    return graph.parameters(columns.take([0] * len(theta)), theta)["mean"]
