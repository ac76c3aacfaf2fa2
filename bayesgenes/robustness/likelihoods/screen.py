"""Which likelihood fits a whole array, and whose conclusions depend on it? No gene is sampled."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, stats

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.design.design import Design
from bayesgenes.design.study import check
from bayesgenes.robustness.likelihoods import regressions
from bayesgenes.robustness.likelihoods.comparison import LikelihoodComparison, compare
from bayesgenes.robustness.likelihoods.families import components
from bayesgenes.robustness.likelihoods.regressions import RESIDUALS, Regressions, regress
from bayesgenes.robustness.likelihoods.study import arranged, standardised, terms_of
from bayesgenes.robustness.likelihoods.tables import CLEAR_NATS, INTERVAL, MOST_TIED, tied
from bayesgenes.training.view import Training

# ν or ε is chosen on this many genes, which fix it to about a step of its grid.
GENES_FOR_SHAPE = 600
SHARES = (0.002, 0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.2)

# Each law's log density, and the values of its shape. The grids stop short of the normal law.
LAWS: dict[str, tuple[Callable[[Floats, float], Floats], Iterable[float]]] = {
    "normal": (lambda r, _: stats.norm.logpdf(r), [np.nan]),
    "shared_student": (stats.t.logpdf, (1.5, 2, 2.5, 3, 4, 5, 7, 10, 14, 20)),
    "laplace": (lambda r, _: -np.sqrt(2) * np.abs(r) - np.log(2) / 2, [np.nan]),
    "mixture": (lambda r, share: np.log(sum(components(r, share, np.exp))), SHARES),
}


@result
class ScreenCheck(Result):
    """A screen's answer for a few genes, beside PyMC's.

    Attributes
    ----------
    table : DataFrame
        By likelihood: the screen's ``log_bf`` on these genes alone, and PyMC's ``elpd_diff`` with
        its interval and ``behind``.
    comparison : LikelihoodComparison
        PyMC's fits.
    """

    table: pd.DataFrame
    comparison: LikelihoodComparison = field(repr=False)

    @property
    def agrees(self) -> bool:
        """Whether the screen's best on these genes is PyMC's, or not distinguishable from it."""
        return not self.table["behind"].iloc[0]

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def summary(self) -> str:
        return (
            f"PyMC {'agrees' if self.agrees else 'disagrees'} with the screen, whose best on these "
            f"genes is {self.table.index[0]}.\n{self.comparison.verdict}"
        )


@result
class LikelihoodScreen(Result):
    """Likelihoods ranked on every gene of an array. See ``screen_likelihoods``.

    Attributes
    ----------
    table : DataFrame
        By likelihood, best first. ``log_bf`` is against the best, with a 95% interval (``lower``,
        ``upper``) that takes genes as independent; ``behind`` marks one below zero and over 4 nats.
        ``shape`` is the ν or ε that the genes share, ``genes_best`` the share of genes that it
        fits best, and ``discoveries`` the number with q ≤ ``fdr``.
    genes : DataFrame
        By gene: a ``q_...`` value under each likelihood, the ``best`` one, whether being a
        discovery ``depends`` on which, and ``shift_sd``, the widest gap between two estimates of
        an effect, over the least SD. Those that depend come first, and then the largest shifts.
    effects : DataFrame
        ``effect`` and ``sd`` by likelihood, gene and contrast. Nothing is shrunk.
    log_bf : DataFrame
        Genes by likelihoods, against ``normal``.
    skipped : Index
        Genes with too many equal values, or too few values for the design.
    """

    table: pd.DataFrame
    genes: pd.DataFrame
    effects: pd.DataFrame
    log_bf: pd.DataFrame
    skipped: pd.Index
    fdr: float
    notes: tuple[str, ...]
    _compare: Callable[..., LikelihoodComparison] = field(repr=False)
    _seed: int = field(repr=False)

    @property
    def best(self) -> str:
        return self.table.index[0]

    @property
    def dependent(self) -> pd.Index:
        """The genes that are discoveries under some likelihoods but not under all."""
        return self.genes.index[self.genes["depends"]]

    def check(self, genes: int | Iterable[Hashable] = 8, **options: Any) -> ScreenCheck:
        """Fit the same likelihoods with PyMC to some genes, or to so many drawn at random.

        ``options`` go to ``compare``.
        """
        if isinstance(genes, Iterable):
            genes = [genes] if isinstance(genes, str) else list(genes)
        else:
            check_count("genes", genes, 1)
            shuffled = self.log_bf.sample(frac=1, random_state=stream(self._seed, 1))
            genes = list(shuffled.index[:genes])
        if skipped := [gene for gene in genes if gene in self.skipped]:
            raise ValueError(f"genes has {name_some(skipped)}, which the screen skipped.")
        found = self._compare(genes, likelihoods=list(LAWS), **options)
        ours = self.log_bf.loc[genes].sum().sort_values(ascending=False, kind="stable")
        theirs = found.table[["elpd_diff", "diff_lower", "diff_upper", "behind"]]
        return ScreenCheck((ours - ours.max()).to_frame("log_bf").join(theirs), found)

    def plot(self, ax: Any = None) -> Any:
        """Draw how far each likelihood trails the best, for the average gene."""
        from bayesgenes.plots import likelihoods

        totals = self.table[["log_bf", "lower", "upper"]].to_numpy().T
        middle, lower, upper = totals / len(self.genes)
        label = "Log Bayes factor per gene, against the best (95% interval)"
        return likelihoods.ranking(self.table.index, middle, lower, upper, ax, label)

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def summary(self) -> str:
        close = self.table.index[1:][~self.table["behind"].iloc[1:]]
        tied = f" Not distinguishable from it: {', '.join(close)}." if len(close) else ""
        some = f": {name_some(self.dependent)}" if len(self.dependent) else ""
        lines = [
            f"Best likelihood for {len(self.genes):,} genes: {self.best}.{tied}",
            f"At q ≤ {self.fdr:g}, the conclusion depends on the likelihood for "
            f"{len(self.dependent):,} genes{some}.",
        ]
        return "\n".join([*lines, *self.notes])


def screen_likelihoods(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    fdr: float = 0.05,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> LikelihoodScreen:
    """Rank ``normal``, ``shared_student``, ``laplace`` and ``mixture`` on all genes, in seconds.

    Each gene is regressed on the design under each law of errors. Its evidence is integrated by
    importance sampling about the mode, under flat priors on the weights and on log σ, so that only
    the shape of its residuals counts. ν and ε are shared by the genes. Where groups hold several
    classes, only differences within groups are used.

    Parameters
    ----------
    X, y, groups, batches, covariates, reference
        As in ``score_genes``.
    fdr : float
        A discovery has a Benjamini-Hochberg q at or under this, from a Wald test of the classes.
    random_state : int or Generator
    n_jobs : int, optional
        Threads. The result is the same.

    Returns
    -------
    LikelihoodScreen
        Its ``check`` puts the same question to PyMC, for a few genes.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=60, n_genes=200, tail_df=4)
    >>> screen_likelihoods(data.X, data.y).best
    'shared_student'
    """
    if not 0 < fdr < 1:
        raise ValueError(f"fdr must be between 0 and 1; got {fdr!r}.")
    seed = as_seed(random_state)
    data = arranged(check(X, y, groups, batches, covariates, reference))
    training, n_effects = Training.of(data), len(data.classes) - 1
    # In the order of the ids, so that neither that of rows nor that of columns decides anything.
    rows, order = np.argsort(data.design.ranks), np.argsort(training.gene_ranks)
    values, design, notes = _regression_of(training.X[rows].T[order], data.design.take(rows))
    x, _, unit = standardised(values.T, centred=data.design.pairs is None)
    x, ids = np.ascontiguousarray(x.T), data.genes[order].rename("gene")

    paired = data.design.pairs is not None
    fits = run_tasks(_fit, (x, design, paired, seed), list(LAWS), n_jobs, "Screening")
    shapes, found = zip(*fits, strict=True)
    evidence = pd.DataFrame(np.transpose([f.log_evidence for f in found]), ids, list(LAWS))
    kept = np.isfinite(evidence).all(axis=1).to_numpy()
    if not kept.any():
        raise ValueError(
            f"No gene of X can be fitted: each has over {MOST_TIED:.0%} of its values equal, or "
            "under two more than the design has terms. Give continuous values, such as logarithms."
        )
    if not kept.all():
        notes.append(f"{(~kept).sum():,} genes have many equal values, or too few: see .skipped.")
    log_bf = evidence[kept].sub(evidence["normal"][kept], axis=0).rename_axis(columns="likelihood")

    effect = np.array([f.weights[kept, :n_effects] for f in found])
    covariance = np.array([f.covariance[kept, :n_effects, :n_effects] for f in found])
    wald = (effect * np.linalg.solve(covariance, effect[..., None])[..., 0]).sum(axis=-1)
    p = stats.f.sf(wald / n_effects, n_effects, found[0].df[kept])
    q = stats.false_discovery_control(p, axis=1)
    sd, hits = np.sqrt(np.einsum("lgcc->lgc", covariance)), q <= fdr

    genes = pd.DataFrame(q.T, log_bf.index, [f"q_{name}" for name in LAWS]).assign(
        best=log_bf.idxmax(axis=1),
        depends=hits.any(axis=0) & ~hits.all(axis=0),
        shift_sd=(np.ptp(effect, axis=0) / sd.min(axis=0)).max(axis=1),
    )
    contrasts = [f"{label} - {data.classes[0]}" for label in data.classes[1:]]
    index = pd.MultiIndex.from_product(
        [list(LAWS), log_bf.index, contrasts], names=["likelihood", "gene", "contrast"]
    )
    effects = {"effect": effect * unit[kept, None], "sd": sd * unit[kept, None]}
    table = _ranking(log_bf).assign(shape=shapes, discoveries=hits.sum(axis=1))
    given = {"groups": groups, "batches": batches, "covariates": covariates, "reference": reference}
    return LikelihoodScreen(
        table.sort_values("log_bf", ascending=False, kind="stable"),
        genes.sort_values(["depends", "shift_sd"], ascending=False),
        pd.DataFrame({name: each.ravel() for name, each in effects.items()}, index),
        log_bf,
        ids[~kept],
        fdr,
        tuple(notes),
        partial(compare, X, y, **given, random_state=seed),
        seed,
    )


def _regression_of(values: Floats, design: Design) -> tuple[Floats, Floats, list[str]]:
    """Return (genes, rows) values, NaN if many are tied, and their design, classes first."""
    values = np.where(tied(values)[:, None], np.nan, values)

    classes = design.outcome.columns[:, 1:]
    columns = np.column_stack([classes, np.ones(len(classes)), terms_of(design)[0]])
    if design.pairs is None:
        return values, columns, []
    members: list[Indices] = [np.flatnonzero(group) for group in design.pairs.toarray()]
    within = np.vstack([linalg.helmert(len(m)) @ np.eye(len(classes))[m] for m in members])
    gaps = np.isnan(values) @ (within != 0).T.astype(float) > 0
    values, columns = np.where(gaps, np.nan, np.nan_to_num(values) @ within.T), within @ columns
    # What is the same throughout a group has gone with its effect.
    nuisance, sizes, _ = np.linalg.svd(columns[:, classes.shape[1] :], full_matrices=False)
    columns = np.column_stack([columns[:, : classes.shape[1]], nuisance[:, sizes > 1e-6]])
    lone = sum(len(m) == 1 for m in members)
    return values, columns, [f"{lone:,} samples have no partner, and are not used."] * bool(lone)


def _fit(shared: tuple[Floats, Floats, bool, int], name: str) -> tuple[float, Regressions]:
    (x, design, paired, seed), (log_density, grid) = shared, LAWS[name]
    tables = {
        shape: regressions.of_differences(lambda r, shape=shape: log_density(r, shape))  # type: ignore[misc]
        if paired and name != "normal"
        else log_density(RESIDUALS, shape)
        for shape in grid
    }
    usable = np.flatnonzero((x == x).any(axis=1))
    some = x[stream(seed, 0).permutation(usable)[:GENES_FOR_SHAPE]]
    evidence = np.array([regress(some, design, t, seed).log_evidence for t in tables.values()])
    shape = list(tables)[evidence[:, np.isfinite(evidence).all(axis=0)].sum(axis=1).argmax()]
    return shape, regress(x, design, tables[shape], seed)


def _ranking(log_bf: pd.DataFrame) -> pd.DataFrame:
    behind = log_bf.sub(log_bf[log_bf.sum().idxmax()], axis=0)
    total, error = behind.sum(), np.sqrt(len(behind)) * behind.std()
    lower, upper = (total + stats.norm.ppf(end) * error for end in INTERVAL)
    table = pd.DataFrame({"log_bf": total, "lower": lower, "upper": upper})
    wins = log_bf.idxmax(axis=1).value_counts(normalize=True).reindex(table.index, fill_value=0.0)
    return table.assign(behind=(upper < 0) & (total < -CLEAR_NATS), genes_best=wins)
