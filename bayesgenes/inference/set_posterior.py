"""The posterior over gene sets of one data set."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.arviz_versions import convergence
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data import ids
from bayesgenes.design.study import check
from bayesgenes.inference.beliefs import LearntPrior
from bayesgenes.inference.settings import replicated, resolve
from bayesgenes.inference.sizes import sizes_of, with_knowledge
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.scores.with_prior import Weights, not_log_probability
from bayesgenes.search.exact import NEGLIGIBLE_NATS, OverSets, exact_posterior, over_sets_of
from bayesgenes.search.sampling import Draws, sample_sets
from bayesgenes.search.stand_ins import stand_in_groups

# By default, chains grow through these lengths until they meet both aims.
LENGTHS = (1000, 2000, 4000, 8000)
AIMED_R_HAT, AIMED_ESS = 1.01, 1000
# Beyond these the result is flagged. An ESS of 100 gives a probability to about ±0.05.
MOST_R_HAT, LEAST_ESS = 1.05, 100
# Diagnostics are given for this many of the likeliest genes that were drawn this often.
MOST_DIAGNOSED, LEAST_DIAGNOSED_SHARE = 20, 0.05
# `size` lists at least this many sizes, however unlikely, and then any above this probability.
SIZES_LISTED, LEAST_LISTED = 50, 1e-15


@result
class Posterior(Result):
    """What ``posterior`` found.

    Attributes
    ----------
    inclusion : Series
        By gene, in the order of X's columns, the probability of being in the set.
    higher_in : Series
        By gene, the class in which it is highest.
    size : Series
        By k, the probability that the set has k genes. Sizes not listed have none to speak of.
    top_sets : DataFrame
        The likeliest sets: ``genes``, ``size`` and ``probability``.
    stand_ins : DataFrame
        Groups of correlated genes that take one another's place: ``genes``, ``size`` and the
        ``probability`` that the set holds at least one. An additive score counts every copy of a
        gene in full, so it has none.
    exact : bool
        Whether all sets were summed over, instead of sampled.
    diagnostics : DataFrame
        ``r_hat`` and ``ess`` of the score, the size and the likeliest genes. Empty if exact.
        R-hat is NaN for a quantity that never changed.
    settings : dict
        The resolved ``model``, ``outliers`` and ``scoring``.
    """

    inclusion: pd.Series
    higher_in: pd.Series
    size: pd.Series
    top_sets: pd.DataFrame
    stand_ins: pd.DataFrame
    exact: bool
    diagnostics: pd.DataFrame
    settings: dict[str, str]

    @property
    def r_hat(self) -> float:
        """The largest R-hat; 1 if exact."""
        return float(np.fmax.reduce(self.diagnostics["r_hat"].to_numpy(), initial=1.0))

    @property
    def ess(self) -> float:
        """The smallest effective sample size; infinite if exact."""
        return float(np.fmin.reduce(self.diagnostics["ess"].to_numpy(), initial=np.inf))

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.05 and the effective sample size at least 100."""
        return self.r_hat <= MOST_R_HAT and self.ess >= LEAST_ESS

    def summary(self) -> str:
        """Give the size, the groups of stand-ins, the settings and the diagnostics."""
        low, high = self.size.index[self.size.cumsum().searchsorted([0.025, 0.975])]
        method = "exact" if self.exact else f"MCMC, R-hat {self.r_hat:.2f}, ESS {self.ess:,.0f}"
        lines = [
            f"Posterior over gene sets ({method}): {self.inclusion.sum():,.1f} genes expected, "
            f"{low:,} to {high:,} with 95% probability",
            ", ".join(f"{keyword}={name}" for keyword, name in self.settings.items()),
        ]
        for genes, probability in self.stand_ins[["genes", "probability"]].head().to_numpy():
            lines.append(f"One of {name_some(genes)}: probability {probability:.2f}")
        return "\n".join(lines if self.converged else [*lines, _NOT_CONVERGED])

    def to_frame(self) -> pd.DataFrame:
        """Return the genes, likeliest first, each with its row in ``stand_ins`` if any has one."""
        table = self.inclusion.to_frame().assign(higher_in=self.higher_in)
        if len(self.stand_ins):
            group = {g: row for row, genes in self.stand_ins["genes"].items() for g in genes}
            table["stand_ins"] = pd.array([group.get(gene) for gene in table.index], "Int64")
        return table.iloc[np.lexsort((ids.ranks(table.index), -self.inclusion.round(12)))]

    def plot(self, ax: Any = None) -> Any:
        """Draw the posterior of the number of genes."""
        from bayesgenes.plots.search import draw_sizes

        return draw_sizes(self.size.index.to_numpy(), self.size.to_numpy(), ax)


_NOT_CONVERGED = (
    "The chains have not converged, so these probabilities are unreliable. Raise n_draws, or "
    "allow fewer genes through k."
)


def posterior(
    X: Any,
    y: Any,
    k: int | range | str = "auto",
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    size_prior: Any = None,
    weights: Weights | None = None,
    include: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    n_sets: int = 10,
    n_draws: int | None = None,
    n_chains: int = 4,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Posterior:
    """Weigh every gene set by p(S | Data) ∝ p(S) · exp(score(S)).

    An additive score is summed over all sets exactly. Any other is sampled by MCMC, with a warning
    if the chains disagree. The default, ``evidence``, asks which genes differ between classes, and
    takes them to be independent: correlated genes make it too sure of the size. ``correlated``
    asks which are needed once the others are known.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    y : class labels, ``Continuous`` or ``Survival``
    k : int, range or "auto"
        The sizes allowed; any, by default.
    model, outliers, scoring : name or object
        The score must be a log probability.
    size_prior : name or SizePrior
        By default ``evidence`` has the prior that ``score_genes`` learns, so that ``inclusion`` is
        its ``probability``; other scores have ``"beta-binomial"``. Either is restricted to the
        sizes allowed.
    weights, include, exclude : optional
        Prior knowledge: see ``WithPrior``.
    groups, batches, covariates : optional
        The design, as in ``score_genes``.
    n_sets : int
        How many of the likeliest sets to list.
    n_draws, n_chains : int
        Draws kept in each chain, one for every four moves, and the number of chains. By default
        the draws double from 1,000 to at most 8,000, until R-hat is 1.01 and the ESS 1,000.
    random_state : int or Generator
        The seed of the chains.
    n_jobs : int, optional
        How many chains run at once. It does not change the result.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=200, n_informative=4, effect=2)
    >>> sets = bg.posterior(data.X, data.y)
    >>> set(sets.inclusion[sets.inclusion > 0.95].index) == set(data.informative)
    True
    """
    check_count("n_sets", n_sets)
    if n_draws is not None:
        check_count("n_draws", n_draws, least=4)
    check_count("n_chains", n_chains, least=2)
    data = check(X, y, groups, batches, covariates, any_outcome=True)
    settings = resolve(model, outliers, scoring)
    if not settings.scoring.log_probability:
        raise not_log_probability("posterior", settings.scoring)
    knowledge = {"size_prior": size_prior, "weights": weights, "include": include}
    learns = size_prior is None and isinstance(settings.scoring, Evidence)
    if learns:
        settings = replace(settings, scoring=LearntPrior(settings.model))
    settings = with_knowledge(settings, None if learns else "auto", **knowledge, exclude=exclude)
    sizes = sizes_of(k, len(data.genes), settings, len(data.genes))
    problem = settings.problem(replicated(settings.training(data)))
    if (available := len(problem.candidates) + len(problem.forced)) < sizes[0]:
        raise ValueError(
            f"k={sizes[0]:,} is above the {available:,} genes that can be chosen: the others are "
            "constant, missing, excluded or without a score."
        )

    free = problem.free_sizes(sizes)
    diagnostics, stand_ins = pd.DataFrame({"r_hat": [], "ess": []}), []
    if exact := problem.per_gene is not None:
        over_sets = exact_posterior(problem, free, n_sets)
    elif exact := free[-1] == 0:
        over_sets = OverSets(np.zeros(problem.n_genes), np.ones(1), [(NO_GENES, 1.0)])
    else:
        lengths = LENGTHS if n_draws is None else [n_draws]
        for draws in sample_sets(problem, free, lengths, n_chains, as_seed(random_state), n_jobs):
            diagnostics = _diagnostics(draws, problem)
            if not ((diagnostics["r_hat"] > AIMED_R_HAT) | (diagnostics["ess"] < AIMED_ESS)).any():
                break
        over_sets = draws.summarised(problem, n_sets)
        stand_ins = stand_in_groups(draws, problem.training)

    inclusion = pd.Series(over_sets.inclusion, data.genes.rename("gene"), name="inclusion")
    inclusion.iloc[problem.forced] = 1.0
    top_sets = [(np.concatenate([problem.forced, genes]), p) for genes, p in over_sets.top_sets]
    found = Posterior(
        inclusion,
        settings.higher_in(problem),
        _sizes(over_sets, len(problem.forced), available),
        _table(top_sets, data.genes),
        _table(stand_ins, data.genes),
        exact,
        diagnostics,
        settings.names(search=False),
    )
    if not found.converged:
        detail = f"R-hat is {found.r_hat:.2f} and the effective sample size {found.ess:.0f}."
        warnings.warn(f"{detail} {_NOT_CONVERGED}", stacklevel=2)
    return found


def posterior_of_scores(scores: pd.DataFrame, genes: pd.Index, n_sets: int = 10) -> Posterior:
    """Return the default posterior from the table of ``score_genes``, with no second fit."""
    table = scores[["probability", "higher_in"]].reindex(genes).rename_axis("gene")
    log_odds = np.minimum(logit(table["probability"].to_numpy()), NEGLIGIBLE_NATS)
    ranked = genes.get_indexer(scores.index[scores["probability"] > 0])
    over_sets = over_sets_of(ranked, log_odds, np.zeros(len(ranked) + 1), n_sets)
    return Posterior(
        table["probability"].rename("inclusion"),
        table["higher_in"],
        _sizes(over_sets, 0, len(ranked)),
        _table(over_sets.top_sets, genes),
        _table([], genes),
        True,
        pd.DataFrame({"r_hat": [], "ess": []}),
        scores.attrs["settings"] | {"scoring": LearntPrior.name},
    )


def _sizes(over_sets: OverSets, n_forced: int, available: int) -> pd.Series:
    likely = np.flatnonzero(over_sets.size > LEAST_LISTED)[-1] + n_forced
    listed = pd.RangeIndex(max(likely, min(SIZES_LISTED, available)) + 1, name="k")
    size = pd.Series(over_sets.size, np.arange(len(over_sets.size)) + n_forced, name="probability")
    return size.reindex(listed, fill_value=0.0)


def _table(sets: list[tuple[Indices, float]], genes: pd.Index) -> pd.DataFrame:
    rows = [(tuple(genes[members]), len(members), probability) for members, probability in sets]
    table = pd.DataFrame(rows, columns=["genes", "size", "probability"])
    return table.astype({"size": int, "probability": float})


def _diagnostics(draws: Draws, problem: Problem) -> pd.DataFrame:
    genes = problem.best(draws.inclusion, MOST_DIAGNOSED)
    genes = genes[draws.inclusion[genes] >= LEAST_DIAGNOSED_SHARE]
    # Ranks would magnify the rounding that tells apart two visits to one set.
    series = np.dstack([draws.score.round(6), draws.size, draws.indicators(genes)])
    r_hat, ess = convergence({"series": series})
    index = ["score", "size", *(f"gene {gene}" for gene in problem.training.data.genes[genes])]
    return pd.DataFrame({"r_hat": r_hat["series"], "ess": ess["series"]}, index)
