"""Run PyMC's NUTS on a compiled model. ``pm.sample`` would compile again for each data set."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.blocking import DictToArrayBijection
from pymc.step_methods.hmc.integration import CpuLeapfrogIntegrator
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.graph import CENTRE, FIRST_OFFSET, LOG_VARIANCE, Draws, Graph

SD_PER_MAD = 1.4826
# Chains start about this many posterior SDs apart, so that R-hat has something to detect.
START_SPREAD = 2.0
# Shares of the tuning steps. The mass matrix is estimated anew after each window but the last.
WINDOWS = (0.2, 0.45, 0.35)
# The previous mass matrix counts as this many draws.
MASS_WEIGHT = 10

# A variance in the mass matrix that holds a parameter where it is.
STILL = 1e-20

# ArviZ's name for each of PyMC's statistics of a whole trajectory.
STATISTICS = {"tree_depth": "depth", "n_steps": "tree_size", "step_size": "step_size"}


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


def sample(graph: Graph, columns: Columns, sampler: Sampler, rng: np.random.Generator) -> Draws:
    """Draw from the posteriors of all columns together, holding any ``columns.shared`` fixed.

    Most of the cost of a step is Python's, so chains advance side by side, as copies of the
    columns, with one step size and number of steps. Each has its own start, momenta, energy and
    divergences. Copies cannot each have their own shared parameters, so those chains run in turn.
    """
    # NUTS amplifies rounding error, so the order of a sum would otherwise change the draws.
    order = np.lexsort((*columns.x.T, columns.y))
    rows = {name: getattr(columns, name)[order] for name in ("x", "y", "terms", "pairs")}
    free = len(graph.shared) > len(columns.shared)
    columns = replace(columns, **rows, shared=graph.start[1] if free else columns.shared)
    start, variance = _start(graph, columns)
    together = 1 if free else sampler.chains
    copies = np.tile(np.arange(columns.width), together)
    runs = [
        _run(
            graph,
            columns.take(copies),
            start[copies],
            variance[copies],
            together,
            free,
            sampler,
            rng,
        )
        for _ in range(sampler.chains // together)
    ]
    theta, shared, statistics = zip(*runs, strict=True)
    joined = {name: np.concatenate([each[name] for each in statistics]) for name in statistics[0]}
    return Draws(np.concatenate(theta), np.concatenate(shared), joined)


class _Recorder(CpuLeapfrogIntegrator):
    """Keeps the states of the latest trajectory, by their place in it, in the order reached."""

    def compute_state(self, q: Any, p: Any) -> Any:
        self.states = {0: super().compute_state(q, p)}
        return self.states[0]

    def step(self, epsilon: float, state: Any) -> Any:
        state = super().step(epsilon, state)
        self.states[state.index_in_trajectory] = state
        return state


def _run(
    graph: Graph,
    columns: Columns,
    start: Floats,
    variance: Floats,
    chains: int,
    free: bool,
    sampler: Sampler,
    rng: np.random.Generator,
) -> Draws:
    def spread(theta: Floats, shared: Floats) -> dict[str, Floats]:
        return graph.to_point(replace(columns, shared=shared), theta)

    def ravel(theta: Floats, shared: Floats) -> Floats:
        return np.concatenate([part.ravel() for part in spread(theta, shared).values()])

    def jitter(centre: Floats, variance: Floats) -> Floats:
        return centre + START_SPREAD * np.sqrt(variance) * rng.uniform(-1, 1, centre.shape)

    of_shared = np.full(len(graph.shared), 0.1 if free else STILL)
    point = spread(jitter(start, variance), jitter(columns.shared, of_shared))
    # The chain of each raveled value. Shared ones either have a single chain, or do not move.
    chain_of = np.arange(len(start)) // (len(start) // chains)
    owner = ravel(np.broadcast_to(chain_of[:, None], start.shape), 0 * of_shared).astype(int)

    def kinetic(state: Any) -> Floats:
        return np.bincount(owner, state.p * state.v / 2)

    def culprit(states: list[Any]) -> int:
        """Return the chain whose energy had changed most when the trajectory diverged."""
        energy = []
        for state in (states[0], states[-1]):
            theta, shared = graph.from_point(DictToArrayBijection.rmap(state.q))
            density = graph.log_joint(replace(columns, shared=shared), theta)
            energy.append(kinetic(state) - np.bincount(chain_of, density))
        return int(np.abs(energy[1] - energy[0]).argmax())  # NaN counts as the largest

    def advance(step: pm.NUTS, count: int) -> tuple[Floats, Floats, list[dict]]:
        nonlocal point
        theta, shared = np.empty((count, *start.shape)), np.empty((count, len(of_shared)))
        steps = []
        for i in range(count):
            point, (found,) = step.step(point)
            theta[i], shared[i] = graph.from_point(point)
            if not step.tune:
                states = step.integrator.states
                diverged = culprit(list(states.values())) if found["diverging"] else -1
                steps.append(
                    {name: np.full(chains, found[key]) for name, key in STATISTICS.items()}
                    | {"diverging": np.arange(chains) == diverged}
                    | {"energy": kinetic(states[found["index_in_trajectory"]])}
                    | {"acceptance_rate": np.full(chains, found["mean_tree_accept"])}
                )
        return theta, shared, steps

    # PyMC's own adaptation caps variances at 1e12, which one typo passes under normal errors.
    with graph.holding(columns), np.errstate(all="ignore"):
        for share in WINDOWS:
            step = pm.NUTS(
                logp_dlogp_func=graph.gradient,
                initial_point=point,
                potential=QuadPotentialDiag(ravel(variance, of_shared), rng=rng.spawn(1)[0]),
                target_accept=sampler.target_accept,
                step_scale=1.0,  # the mass matrix is already about right, so steps can start long
                rng=rng.spawn(1)[0],
            )
            theta, shared, _ = advance(step, round(share * sampler.tune))
            first = len(theta) // 4
            weight = (len(theta) - first) / (len(theta) - first + MASS_WEIGHT)
            within = theta[first:].var(axis=0).reshape(chains, -1, start.shape[1]).mean(axis=0)
            variance = weight * np.tile(within, (chains, 1)) + (1 - weight) * variance
            if free:
                of_shared = weight * shared[first:].var(axis=0) + (1 - weight) * of_shared
        step.stop_tuning()
        step.integrator = _Recorder(step.potential, graph.gradient)
        theta, shared, steps = advance(step, sampler.draws)
    return Draws(
        theta.reshape(sampler.draws, chains, -1, start.shape[1]).swapaxes(0, 1),
        np.tile(shared, (chains, 1, 1)),
        {name: np.transpose([each[name] for each in steps]) for name in steps[0]},
    )


def with_energy(graph: Graph, columns: Columns, draws: Draws, log_likelihood: Floats) -> Draws:
    """Give each chain its log density, ``lp``, and add its potential to the kinetic ``energy``."""
    priors = graph.at_draws(lambda *given: {"prior": graph.log_prior(*given)}, columns, draws)
    lp = log_likelihood + priors["prior"].sum(axis=-1)
    energy = draws.statistics["energy"] - lp
    return draws._replace(statistics=draws.statistics | {"lp": lp, "energy": energy})


def _start(graph: Graph, columns: Columns) -> tuple[Floats, Floats]:
    """Return the likeliest of a few classical and robust estimates, and rough posterior variances.

    After a gross error, the posteriors of two likelihoods can be many orders of magnitude apart.
    """
    x, n_classes, terms, pairs = columns.x, columns.n_classes, columns.terms, columns.pairs
    count = np.eye(n_classes)[columns.y].T @ columns.fitted
    n, own = count.sum(axis=0), np.tile(graph.start[0], (columns.width, 1))
    size = FIRST_OFFSET + n_classes - 1 + terms.shape[1] + bool(pairs.size)
    size += own.shape[1] + pairs.shape[1]
    # The orthonormal rows by which PyMC turns C − 1 free offsets into C that sum to 0.
    units = np.eye(size)[FIRST_OFFSET : FIRST_OFFSET + n_classes - 1]
    basis = graph.parameters(columns.take([0] * len(units)), units)["mean"]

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
        for scale in (
            SD_PER_MAD * np.nanmedian(distance, axis=0),
            np.sqrt(2) * np.nanmean(distance, axis=0),
            np.sqrt(np.nanmean(distance**2, axis=0)),
        ):
            variance = (n * scale**2 + columns.df * columns.variance) / (n + columns.df)
            grouped = [own]
            if pairs.size:
                tau = np.sqrt(effects.var(axis=0) + variance / 4)
                stride = tau / np.sqrt(tau**2 + columns.variance / 2)
                levels = effects / stride + stride * ((pairs / pairs.sum(axis=0)).T @ location)
                grouped = [np.log(tau / np.sqrt(variance)), own, levels.T]
            fixed = [mean.mean(axis=0), np.log(variance), mean.T @ basis.T, weights.T]
            candidates.append(np.column_stack(fixed + grouped))
    density = np.array([graph.log_joint(columns, theta) for theta in candidates])
    if np.isinf(density.max(axis=0)).any():
        raise ValueError(
            "A likelihood gives some values a density of zero at every starting point. It must "
            "allow any real value: the data are centred before it sees them."
        )
    start = np.array(candidates)[density.argmax(axis=0), np.arange(columns.width)]

    noise, first_term = np.exp(start[:, [LOG_VARIANCE]]), FIRST_OFFSET + n_classes - 1
    of_mean, ratio = noise * (1 / (count + 1)).mean(axis=0)[:, None], first_term + terms.shape[1]
    variance = np.full_like(start, 0.5)
    variance[:, [CENTRE]] = of_mean / n_classes
    variance[:, LOG_VARIANCE] = 3 / (n + columns.df)
    variance[:, FIRST_OFFSET:first_term] = of_mean
    variance[:, first_term:ratio] = noise / n[:, None]
    if pairs.size:
        variance[:, [CENTRE]] += noise * np.exp(2 * start[:, [ratio]]) / pairs.shape[1]
        variance[:, ratio], variance[:, -pairs.shape[1] :] = 1 / pairs.shape[1], noise / 2
    return start, variance
