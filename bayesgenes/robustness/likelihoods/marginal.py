"""Marginal likelihoods by PyMC's sequential Monte Carlo, one gene at a time."""

import logging
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import logsumexp

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes.robustness.likelihoods import importance
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.families import Likelihood
from bayesgenes.robustness.likelihoods.fitting import Fitted, in_processes, is_closed_form, rng_of
from bayesgenes.robustness.likelihoods.graph import graph_of
from bayesgenes.robustness.likelihoods.model import CENTRE_DF, build
from bayesgenes.robustness.likelihoods.study import Study

# In nats for one gene. Sound runs of SMC differ from the exact value by about a tenth of this.
MOST_DISAGREEMENT = 1.0


@result
class MarginalLikelihoods(Result):
    """log p(X | y) of the chosen genes under each likelihood.

    Unlike held-out scores, these depend strongly on the priors.

    Attributes
    ----------
    table : DataFrame
        The likelihoods that explain every point, best first: ``log_evidence``, its Monte Carlo
        ``se`` (from the spread of the chains), ``log_bf`` against the best, ``check`` (the same
        quantity in closed form, or by importance sampling), ``points``, and whether the two
        methods agree on every gene (``reliable``).
    masked : DataFrame
        The same, without ``log_bf``, for a fit that dropped points. It explains other data, so it
        cannot be ranked with the rest.
    by_gene : DataFrame
        ``log_evidence``, ``se``, ``check`` and ``points`` by likelihood and gene.
    """

    table: pd.DataFrame
    masked: pd.DataFrame
    by_gene: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def summary(self) -> str:
        best = f" Highest: {self.table.index[0]}." if len(self.table) else ""
        lines = [f"Marginal likelihoods by sequential Monte Carlo.{best}"]
        lines += [
            f"{name} is not ranked, because it explains only the {points:,} points that it kept: "
            "see .masked."
            for name, points in self.masked["points"].items()
        ]
        doubtful = self.by_gene.index[~_agrees(self.by_gene)].to_frame(index=False)
        lines += [
            f"Do not trust {name}: SMC misses its check on {name_some(genes)} (raise particles)."
            for name, genes in doubtful.groupby("likelihood")["gene"]
        ]
        return "\n".join(lines)


def marginal_likelihoods(
    study: Study, fits: dict[str, Fitted], particles: int, chains: int, n_jobs: int | None
) -> MarginalLikelihoods:
    check_count("particles", particles, 100)
    check_count("chains", chains, 2)
    if sharing := [name for name, fit in fits.items() if fit.shared]:
        raise ValueError(
            f"The evidence is found gene by gene, but {name_some(sharing)} shares a parameter "
            "between genes. Compare without it."
        )
    # A gene that loses no point is the same problem for both conjugate rows, and is run once.
    runs, keys, rows = {}, [], []
    for name, fit in fits.items():
        columns = study.columns.without(fit.dropped)
        graph = graph_of(fit.likelihood, columns.layout)
        for gene in range(columns.width):
            column, rng = columns.take([gene]), rng_of(study, name, 2, gene)
            keys.append((fit.likelihood, gene, fit.dropped[:, gene].any()))
            runs[keys[-1]] = fit.likelihood, column, int(rng.integers(2**31))
            if is_closed_form(study, name):
                check = column.normal_log_evidence()[0]
            else:
                kept, draws = column.fitted.T, [fit.draws.of(gene)]
                check = importance.log_evidences(graph, column, kept, draws, rng)[0, 0]
            rows.append((check, column.fitted.sum(), column.measured.sum(), study.unit[gene]))
    outcomes = in_processes(_smc, (particles, chains), list(runs.values()), n_jobs)
    by_run = dict(zip(runs, outcomes, strict=True))
    by_chain = np.array([by_run[key] for key in keys])

    check, points, measured, unit = map(np.array, zip(*rows, strict=True))
    # Each flat prior absorbs one point.
    to_units = -(measured - 1 - study.columns.terms.shape[1]) * np.log(unit)
    by_gene = pd.DataFrame(
        {
            "log_evidence": logsumexp(by_chain, axis=1) - np.log(chains) + to_units,
            "se": stats.sem(by_chain, axis=1),
            "check": check + to_units,
            "points": points,
        },
        pd.MultiIndex.from_product([fits, study.genes], names=["likelihood", "gene"]),
    )
    return _tabulate(by_gene, study.columns.fitted.sum())


def _tabulate(by_gene: pd.DataFrame, all_points: int) -> MarginalLikelihoods:
    totals = by_gene.groupby("likelihood", sort=False).sum()
    totals["se"] = np.sqrt((by_gene["se"] ** 2).groupby("likelihood").sum())
    totals["reliable"] = _agrees(by_gene).groupby("likelihood").all()
    complete = totals["points"] == all_points
    table = totals[complete].sort_values("log_evidence", ascending=False, kind="stable")
    table.insert(2, "log_bf", table["log_evidence"] - table["log_evidence"].max())
    return MarginalLikelihoods(table, totals[~complete], by_gene)


def _agrees(by_gene: pd.DataFrame) -> pd.Series:
    return (by_gene["log_evidence"] - by_gene["check"]).abs() <= MOST_DISAGREEMENT


def _smc(size: tuple[int, int], run: tuple[Likelihood, Columns, int]) -> Floats:
    """Return each chain's log evidence of one column, under the flat prior on its centre.

    SMC starts from the prior, which must be proper. If Z is the evidence under a proper prior π,
    that under the flat one is Z times the posterior mean of 1/π.
    """
    (particles, chains), (likelihood, column, seed) = size, run
    scale = float(np.sqrt(np.nanmean(column.x**2)))
    model = build(likelihood, column, centre_scale=scale)[0]
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    level = (logger := logging.getLogger("pymc")).level
    logger.setLevel(logging.WARNING)  # or PyMC announces each of many runs
    try:
        with model, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "The effect of Potentials|.* link to a BLAS")
            fit = pm.sample_smc(particles, chains=chains, cores=1, random_seed=seed, **quiet)
    finally:
        logger.setLevel(level)
    # Chains take different numbers of stages, and all but the last are NaN.
    stages = fit.sample_stats["log_marginal_likelihood"].to_numpy().reshape(chains, -1)
    proper = np.array(
        [pd.Series(np.hstack(chain), dtype=float).dropna().iloc[-1] for chain in stages]
    )
    centre = fit.posterior["centre"].to_numpy()[..., 0]
    log_prior = stats.t.logpdf(centre, CENTRE_DF, scale=scale)
    return proper + logsumexp(-log_prior, axis=1) - np.log(particles)
