"""Is dropping points better than a robust likelihood? Fit each with PyMC, and rank them."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesgenes._helpers.arviz_versions import Inference
from bayesgenes._helpers.names import by_name, name_of
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.design.study import check
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.outliers import rule_for
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.robustness.likelihoods import checks, marginal, sensitivity, tables
from bayesgenes.robustness.likelihoods.export import to_arviz, to_pymc
from bayesgenes.robustness.likelihoods.families import Likelihood, outlier_probability, resolve
from bayesgenes.robustness.likelihoods.fitting import REFIT, Fitted, fit_all
from bayesgenes.robustness.likelihoods.hamiltonian import Sampler
from bayesgenes.robustness.likelihoods.study import Study, prepare

CAVEAT = (
    "If the genes were chosen on these same samples, every fit is flattered and the effects are "
    "overstated. elpd measures density fit, not which estimator classifies best."
)


@result
class LikelihoodComparison(Result):
    """Likelihoods ranked by how well they predict held-out values. See ``compare``.

    Attributes
    ----------
    table : DataFrame
        By likelihood, best first. ``elpd`` is the held-out log density of all ``points``, with its
        ``se``, and ``elpd_diff`` its difference from the best (never positive). One Bayesian
        bootstrap gives that difference's 95% interval (``diff_lower``, ``diff_upper``), ``dse``
        (the distance to the upper end, over 1.96) and ``p_worse``, the probability that it is
        negative. ``behind`` marks an interval below zero with a difference over 4 nats.
        ``r_hat``, ``ess`` and ``pareto_k`` are the worst of the fit. ``high_k`` counts the scores
        whose Pareto k was too high, and ``unresolved`` those that a refit could not make precise.
    effects : DataFrame
        By likelihood, gene and contrast: the difference from the reference in the units of X,
        its ``sd`` and 95% interval, and its ``shift`` from the first likelihood fitted (by default
        ``normal``). ``shift_sd`` divides that by the smaller of the two posterior SDs.
    doubts : tuple of str
        The reasons, if any, not to trust the ranking.
    """

    table: pd.DataFrame
    effects: pd.DataFrame
    doubts: tuple[str, ...]
    settings: str
    _study: Study = field(repr=False)
    _fits: dict[str, Fitted] = field(repr=False)

    @property
    def best(self) -> str:
        return self.table.index[0]

    @property
    def reliable(self) -> bool:
        """Whether the ranking can be trusted."""
        return not self.doubts

    @property
    def verdict(self) -> str:
        """Which likelihood is best, which are as good, and whether to believe it."""
        return tables.verdict(self.table, list(self.doubts))

    @cached_property
    def fits(self) -> dict[str, Inference]:
        """Each fit as an ArviZ object, in the units of X.

        The posterior has ``mean``, ``effect``, ``sigma`` and the likelihood's own parameters; with
        a design, also ``coefficient``, ``group_effect`` and ``group_sd``. The log likelihood covers
        every observed point, dropped ones too, given its group's effect.
        """
        return {name: to_arviz(self._study, fit) for name, fit in self._fits.items()}

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """``elpd``, ``pareto_k`` and ``method`` by likelihood, sample (or group) and gene."""
        return tables.pointwise(self._study, self._fits)

    @property
    def dropped(self) -> pd.DataFrame:
        """The cells that ``thompson`` was not fitted on: samples by genes."""
        return self._study.like_X(self._fit_of("thompson").dropped)

    @cached_property
    def outlier_probability(self) -> pd.DataFrame:
        """Each value's probability of being an outlier under ``mixture``; NaN if not measured."""
        columns, parameters = self._study.columns, self._fit_of("mixture").parameters
        draws = {name: np.concatenate(each) for name, each in parameters.items()}
        design, rows = {"coefficient": columns.terms, "group_effect": columns.pairs}, []
        for i, x in enumerate(np.where(columns.measured, columns.x, np.nan)):
            shift = sum(draws[name] @ values[i] for name, values in design.items() if values.size)
            residual = (x - draws["mean"][..., columns.y[i]] - shift) / draws["sigma"]
            rows.append(outlier_probability(residual, draws["contamination"]).mean(axis=0))
        return self._study.like_X(np.array(rows))

    def predictive_checks(self) -> checks.PredictiveChecks:
        """Compare each gene's spread, extremes and skew with data simulated from each fit."""
        return checks.predictive_checks(self._study, self._fits)

    def prior_sensitivity(
        self, priors: Mapping[str, Gaussian] | None = None, *, n_jobs: int | None = None
    ) -> sensitivity.Sensitivity:
        """Fit everything again under other priors, each as costly as the comparison itself.

        ``priors`` maps names to ``Gaussian`` models. By default there are five: the effect scale
        divided and multiplied by 4, the prior variance multiplied by 4, its degrees of freedom
        divided by 4, and the prior densities of the likelihoods' own parameters squared.
        """
        return sensitivity.to_prior(self._study, self._fits, priors, n_jobs)

    def alpha_sensitivity(
        self, alphas: Iterable[float] = sensitivity.ALPHAS
    ) -> sensitivity.Sensitivity:
        """Fit ``thompson`` again at other levels α, and rank it against the other fits."""
        return sensitivity.to_alpha(self._study, self._fits, alphas)

    def marginal_likelihoods(
        self, *, particles: int = 1000, chains: int = 2, n_jobs: int | None = None
    ) -> marginal.MarginalLikelihoods:
        """Run ``pm.sample_smc`` for every gene and likelihood, at a few seconds each."""
        return marginal.marginal_likelihoods(self._study, self._fits, particles, chains, n_jobs)

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def summary(self) -> str:
        study, lines = self._study, [self.verdict]
        if len(self._fits) > 1:
            shifts = self.effects["shift_sd"].abs()
            name, gene, _ = shifts.index[shifts.argmax()]
            lines.append(
                f"The effect that moves most from {next(iter(self._fits))} is that of "
                f"{name_some([gene])}: {shifts.max():.2g} posterior SDs under {name}."
            )
        title = (
            f"Likelihoods for {len(study.genes):,} genes × {len(study.data.y):,} samples, leaving "
            f"out one {study.left_out} at a time ({self.settings})."
        )
        return "\n".join([title, *lines, CAVEAT])

    def plot(self, ax: Any = None) -> Any:
        """Draw how far each likelihood trails the best, with its 95% interval."""
        from bayesgenes.plots import likelihoods

        difference, lower, upper = self.table[["elpd_diff", "diff_lower", "diff_upper"]].values.T
        return likelihoods.ranking(self.table.index, difference, lower, upper, ax)

    def plot_effects(self, ax: Any = None) -> Any:
        """Draw each gene's effect, with its 95% interval, under every likelihood."""
        from bayesgenes.plots import likelihoods

        contrasts = self._study.contrasts
        labels = [
            gene if len(contrasts) == 1 else f"{gene}: {contrast}"
            for gene in self._study.genes
            for contrast in contrasts
        ]
        values = self.effects[["effect", "lower", "upper"]].to_numpy().T
        effect, lower, upper = values.reshape(3, len(self._fits), -1)
        title = f"Effect ({contrasts[0]})" if len(contrasts) == 1 else "Effect"
        return likelihoods.effects(labels, self._fits, effect, lower, upper, title, ax)

    def plot_outliers(self, ax: Any = None) -> Any:
        """Draw every value, shaded by its outlier probability, and ring those Thompson drops."""
        from bayesgenes.plots import likelihoods

        study, probability = self._study, self.outlier_probability.to_numpy()
        dropped = self._fits.get("thompson", self._fits["mixture"]).dropped
        return likelihoods.outliers(study.genes, study.columns.x, probability, dropped, ax)

    def _fit_of(self, name: str) -> Fitted:
        if name not in self._fits:
            raise ValueError(f"This needs the {name!r} fit; add it to likelihoods in compare.")
        return self._fits[name]


def compare(
    X: Any,
    y: Any,
    genes: Iterable[Hashable],
    *,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    limit: Any = None,
    likelihoods: Iterable[str] | None = None,
    extra: Mapping[str, Likelihood] | None = None,
    model: str | Gaussian = "gaussian",
    outliers: Any = "thompson",
    draws: int = 500,
    tune: int = 300,
    chains: int = 4,
    target_accept: float = 0.8,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> LikelihoodComparison:
    """Fit several likelihoods to a few genes with PyMC, and rank them by held-out density.

    A value in class c is μ + δ_c + σ·e, with the priors of ``Gaussian``, plus the effects of its
    batch, covariates and group. Only the errors e differ: ``normal``; ``thompson``, normal once
    outliers are dropped; ``student``; ``laplace``; ``mixture``, normal with a small share of Cauchy
    outliers; and ``shared_student``, with one ν for all the genes.

    Every likelihood is scored on every observed point, by ArviZ's PSIS-LOO. Where Pareto k is
    high, or the point is influential, the score is computed in closed form or by refitting. The
    outlier rule never sees the value being scored.

    The ranking is of density fit, which heavy tails can win even where dropping points estimates
    the effects as well. Genes chosen on the same samples flatter every fit.

    Parameters
    ----------
    X : (samples, genes) DataFrame or array
        NaN is missing. Pass all genes, because the prior on the variance is learnt across them.
    y : (samples,) labels of two or more classes
    genes : list of ids
        The genes to fit.
    groups, batches, covariates, reference : optional
        As in ``score_genes``. They are terms of every model, and a group is held out whole.
    limit : number, or one for each gene, optional
        A detection limit. Every likelihood is then left-censored: a value at or under the limit
        says only that it lies there. NaN is still missing.
    likelihoods : list of str, optional
        By default all but ``shared_student``, and with a limit also without ``thompson``.
    extra : dict, optional
        Your own likelihoods by name. Each is a function of ``location`` (sample, gene) and
        ``scale`` (gene,) that returns an unnamed PyMC distribution, and declares any parameter of
        its own with ``dims="gene"``, or without dims if the genes share it. It sees centred and
        scaled values.
    model : "gaussian" or Gaussian
        The priors on the effect and the variance, which all likelihoods share.
    outliers : "thompson", Thompson or callable
        The rule of the ``thompson`` row.
    draws, tune, chains, target_accept
        As in ``pm.sample``, for a Hamiltonian sampler that advances all genes at once.
    random_state : int or Generator
    n_jobs : int, optional
        Processes among which to share the likelihoods. Each must load PyMC, so by default the
        work stays in this one. The result is the same.

    Returns
    -------
    LikelihoodComparison

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=60, n_genes=100, n_informative=4, gross_errors=0.05)
    >>> found = compare(data.X, data.y, data.informative, likelihoods=["normal", "student"])
    >>> found.best, found.reliable
    ('student', True)
    """
    functions = resolve(likelihoods, extra, limit is not None)
    sampler = Sampler(draws, tune, chains, target_accept)
    prior, rule = _prior_and_rule(model, outliers)
    seed = as_seed(random_state)
    data = check(X, y, groups, batches, covariates, reference)
    study = prepare(data, genes, prior, rule_for(rule), sampler, seed, len(functions), limit)

    fits = fit_all(study, functions, n_jobs)
    table = tables.ranking(study, fits)
    settings = f"model: {name_of(prior)}; outliers: {name_of(rule)}; {chains} × {draws:,} draws"
    doubts = tuple(tables.doubts(study, table))
    return LikelihoodComparison(table, tables.effects(study, fits), doubts, settings, study, fits)


def pymc_model(
    X: Any,
    y: Any,
    genes: Iterable[Hashable],
    likelihood: str | Likelihood = "normal",
    *,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    limit: Any = None,
    model: str | Gaussian = "gaussian",
    outliers: Any = "thompson",
) -> pm.Model:
    """Return the model that ``compare`` fits, as a plain ``pm.Model`` to sample or change.

    ``likelihood`` is a name or a function, and the other arguments are those of ``compare``.
    ``mean``, ``effect``, ``sigma``, ``coefficient``, ``group_effect`` and ``group_sd`` are in the
    units of X. The observed variable ``x`` holds each gene less its median, over its robust SD. If
    any value is missing or dropped, ``x`` is a potential instead.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=20, n_genes=50, n_informative=2)
    >>> pymc_model(data.X, data.y, data.informative, "shared_student").free_RVs
    [centre, variance, offset, nu]
    """
    names, extra = ([], {"yours": likelihood}) if callable(likelihood) else ([likelihood], None)
    ((name, function),) = resolve(names, extra, limit is not None).items()
    prior, rule = _prior_and_rule(model, outliers)
    data = check(X, y, groups, batches, covariates, reference)
    study = prepare(data, genes, prior, rule_for(rule), REFIT, 0, 0, limit)
    dropped = study.masks()[0] if name == "thompson" else ~study.columns.fitted
    return to_pymc(study, function, dropped)


def _prior_and_rule(model: str | Gaussian, outliers: Any) -> tuple[Gaussian, Any]:
    prior = by_name("model", model, {"gaussian": Gaussian})
    rule = by_name("outliers", outliers, {"thompson": Thompson, "auto": Thompson})
    if not callable(rule):
        raise ValueError(
            f"outliers must be 'thompson', a Thompson or a function; got {outliers!r}. To drop "
            "nothing, leave 'thompson' out of likelihoods."
        )
    return prior, rule
