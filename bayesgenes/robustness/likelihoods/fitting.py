"""Fit one likelihood, and score each held-out sample or group under it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import joblib
import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.arviz_versions import convergence, leave_out_weights
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.seeds import stream
from bayesgenes.robustness.likelihoods import importance
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.families import Likelihood
from bayesgenes.robustness.likelihoods.graph import Draws, Graph, graph_of
from bayesgenes.robustness.likelihoods.hamiltonian import Sampler
from bayesgenes.robustness.likelihoods.sampling import sample
from bayesgenes.robustness.likelihoods.study import Study

CONJUGATE = ("normal", "thompson")
# A refit only places the proposal for importance sampling, so it can be short.
REFIT = Sampler(draws=75, tune=60, chains=2, target_accept=0.65)
# Every column of a run takes as many steps as the one that needs most.
REFITS_PER_RUN = 64
# Pareto k is an estimate, and can be low for a point that moves the posterior beyond all its draws.
# So PSIS is also distrusted where the log likelihood varies by more than this over the posterior:
# the point at which ArviZ 0.23 distrusts WAIC.
MOST_INFLUENCE = 0.4
# In nats: a held-out density whose Monte Carlo error is larger counts as unresolved.
MOST_ERROR = 0.1
# A refit is averaged over this many values of the parameters that genes share.
SHARED_VALUES = 4


@dataclass(frozen=True, eq=False)
class Fitted:
    """One likelihood's posterior and held-out scores, on the standardised scale.

    Attributes
    ----------
    dropped : (samples, genes) cells that were scored but not fitted
    parameters : each (chain, draw, gene, ...); one that the genes share is repeated for each
    shared : the names of those
    log_likelihood : (chain, draw, samples, genes) for all cells; 0 where missing
    r_hat, ess : (genes,) the worst of each gene's parameters
    elpd, pareto_k, high_k : (groups, genes); k is NaN where PSIS was not tried
    exact, unresolved : (groups, genes) scores that are not from PSIS, and the imprecise of those
    """

    likelihood: Likelihood
    dropped: Mask
    draws: Draws
    parameters: dict[str, Floats]
    shared: tuple[str, ...]
    log_likelihood: Floats
    r_hat: Floats
    ess: Floats
    elpd: Floats
    pareto_k: Floats
    high_k: Mask
    exact: Mask
    unresolved: Mask


def rng_of(study: Study, name: str, *task: int) -> Generator:
    """Seed by name, so that a row does not depend on which others are fitted.

    Where nothing is dropped, the two conjugate rows then agree exactly.
    """
    key = "normal" if name in CONJUGATE else name
    return stream(study.seed, zlib.crc32(key.encode()), *task)


def in_processes(
    function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], n_jobs: int | None
) -> list[Any]:
    """Run tasks here, or in processes if asked: sampling holds the GIL."""
    if n_jobs is None or n_jobs == 1:
        return run_tasks(function, shared, tasks, 1, "Sampling")
    with joblib.parallel_config(backend="loky"):
        return run_tasks(function, shared, tasks, n_jobs, "Sampling")


def fit_all(
    study: Study, likelihoods: dict[str, Likelihood], n_jobs: int | None
) -> dict[str, Fitted]:
    fits = in_processes(_fit, study, list(likelihoods.items()), n_jobs)
    return dict(zip(likelihoods, fits, strict=True))


def _fit(study: Study, named: tuple[str, Likelihood]) -> Fitted:
    name, likelihood = named
    everything, members = study.columns, study.members
    graph, rng = graph_of(likelihood, everything.layout), rng_of(study, name)

    dropped = np.zeros(everything.x.shape, bool)
    by_fold = np.broadcast_to(dropped, (len(members), *dropped.shape))
    exact = np.zeros((len(members), everything.width), bool)
    if name == "thompson":
        dropped, by_fold = study.masks()
        # Reweighting can neither reach a dropped point, far out in the tail, nor change the mask.
        exact = (by_fold != dropped).any(axis=1)

    draws = sample(graph, everything.without(dropped), study.sampler, rng)
    parameters = graph.at_draws(graph.parameters, everything, draws)
    log_likelihood = _scores(graph, graph.pointwise, everything, draws)
    r_hat, ess = _worst_by_gene(parameters)

    observed, closed = members @ everything.fitted, is_closed_form(study, name)
    if not everything.layout.paired:  # repeats are merged, so a group is one sample
        by_group = log_likelihood[:, :, members.argmax(axis=1)]
    elif closed:
        exact, by_group = observed.copy(), log_likelihood
    else:  # a held-out group's own effect is unknown
        by_group = _scores(graph, graph.by_group, everything, draws)
    smoothed = observed & ~exact
    elpd, pareto_k, influence = _psis(by_group, smoothed, ess)
    # The limit of Vehtari et al., "Pareto smoothed importance sampling", for this many draws.
    limit = min(0.7, 1 - 1 / np.log10(study.sampler.draws * study.sampler.chains))
    high_k = smoothed & ~(pareto_k <= limit)
    exact |= high_k | (influence > MOST_INFLUENCE)

    # p(held out | rest) is the marginal likelihood of both over that of the rest.
    # Refits are sorted by score, so that their draws do not depend on the order of the rows.
    groups, genes = np.argwhere(exact)[np.argsort(elpd[exact], kind="stable")].T
    both = everything.take(genes).without(by_fold[groups, :, genes].T)
    rest = both.without(members[groups].T)
    unresolved = np.zeros_like(high_k)
    if len(genes) and closed:
        elpd[groups, genes] = both.normal_log_evidence() - rest.normal_log_evidence()
    elif len(genes):
        refitted, error = _refit(graph, everything, draws, genes, rest, rng)
        unresolved[groups, genes] = ~(error <= MOST_ERROR)
        elpd[groups, genes] = np.where(np.isfinite(refitted), refitted, elpd[groups, genes])
    shared = tuple(rv.name for rv in graph.parts.shared)
    return Fitted(
        likelihood, dropped, draws, parameters, shared, log_likelihood, r_hat, ess,
        elpd, pareto_k, high_k, exact, unresolved,
    )  # fmt: skip


def is_closed_form(study: Study, name: str) -> bool:
    return name in CONJUGATE and study.columns.limit is None


def _scores(
    graph: Graph, function: Callable[[Columns, Floats], Floats], columns: Columns, draws: Draws
) -> Floats:
    """Return (chain, draw, samples or groups, genes)."""
    found = graph.at_draws(lambda *given: {"x": function(*given).T}, columns, draws)
    return found["x"].swapaxes(-1, -2)


def _worst_by_gene(parameters: dict[str, Floats]) -> tuple[Floats, Floats]:
    # No score or effect depends on which member of a pair is taken for the outlier.
    judged = {name: each for name, each in parameters.items() if name != "group_effect"}
    r_hat, ess = (np.column_stack(list(each.values())) for each in convergence(judged))
    return r_hat.max(axis=1), ess.min(axis=1)


def _psis(log_likelihood: Floats, wanted: Mask, ess: Floats) -> tuple[Floats, Floats, Floats]:
    """Return elpd, Pareto k and the posterior variance of the log likelihood, by group and gene."""
    elpd, variance = np.zeros((2, *wanted.shape))
    pareto_k = np.full(wanted.shape, np.nan)
    for gene in np.flatnonzero(wanted.any(axis=0)):
        groups = wanted[:, gene]
        joint = np.concatenate(log_likelihood[..., gene])[:, groups]
        efficiency = float(np.fmin(ess[gene] / len(joint), 1))
        log_weights, pareto_k[groups, gene] = leave_out_weights(joint, efficiency)
        elpd[groups, gene] = logsumexp(log_weights + joint, axis=0)
        variance[groups, gene] = joint.var(axis=0)
    return elpd, pareto_k, variance


def _refit(
    graph: Graph, whole: Columns, draws: Draws, genes: Indices, rest: Columns, rng: Generator
) -> tuple[Floats, Floats]:
    """Return log p(held out | rest) and its error, for refits of the given genes.

    The usual average of the held-out likelihood over a refit's draws fails for a gross error, whose
    density comes from a part of the posterior that no draw visits. A ratio of evidences does not.
    """
    shared = np.concatenate(draws.shared)
    values = shared[:1]
    if graph.shared:  # evenly spaced quantiles, along the direction in which they vary most
        centred = shared - shared.mean(axis=0)
        order = np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])
        values = shared[[part[len(part) // 2] for part in np.array_split(order, SHARED_VALUES)]]

    guides, rest = [], replace(rest, shared=shared.mean(axis=0))
    for first in range(0, rest.width, REFITS_PER_RUN):
        batch = rest.take(slice(first, first + REFITS_PER_RUN))
        refits = sample(graph, batch, REFIT, rng)
        guides += [refits.of(i) for i in range(batch.width)]
    given, error = np.empty((2, len(genes), len(values)))
    for gene, (i, value) in product(np.unique(genes), enumerate(values)):
        column, own = replace(whole.take([gene]), shared=value), np.flatnonzero(genes == gene)
        kept = np.hstack([column.fitted, rest.fitted[:, own]]).T
        thetas = [draws.of(gene), *(guides[each] for each in own)]
        evidence, errors = importance.log_evidences(graph, column, kept, thetas, rng)
        given[own, i], error[own, i] = evidence[0] - evidence[1:], errors[1:]
    # The harmonic mean takes the held-out values back out of the shared parameters' posterior.
    # A few quantiles miss about a quarter of that correction, which is half the variance.
    elpd = np.log(len(values)) - logsumexp(-given, axis=1)
    return elpd, np.hypot(error.mean(axis=1), given.var(axis=1) / 8)
