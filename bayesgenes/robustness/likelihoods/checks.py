"""Posterior predictive checks: could each fitted model have produced the data?"""

from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.arviz_versions import Inference
from bayesgenes._helpers.results import Result, result
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.export import to_arviz
from bayesgenes.robustness.likelihoods.fitting import Fitted, rng_of
from bayesgenes.robustness.likelihoods.graph import graph_of
from bayesgenes.robustness.likelihoods.study import Study
from bayesgenes.robustness.likelihoods.tables import INTERVAL

STATISTICS = ("spread", "extreme", "skew", "spread_ratio")
# Each gene has four checks, so 0.05 would fail a sound model on many genes.
FAILS_BELOW = 0.01


@result
class PredictiveChecks(Result):
    """Statistics of the data beside those of data simulated from each fit.

    All are of the residuals from the class medians, once any design is removed by least squares,
    over every observed point, dropped or not.
    ``spread`` is their median size, ``extreme`` their largest size, ``skew`` the asymmetry of
    their 10% and 90% quantiles, and ``spread_ratio`` the interquartile range of the narrowest
    class over that of the widest. The data are used twice, so these p-values are conservative.

    Attributes
    ----------
    table : DataFrame
        By likelihood, gene and statistic: ``observed``, the 95% interval of the simulated values
        (``lower``, ``upper``), and a two-sided ``p_value``.
    fits : dict
        The ArviZ objects, with a ``posterior_predictive`` group.
    """

    table: pd.DataFrame
    fits: dict[str, Inference] = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Return how many genes fail each check, at p < 0.01."""
        fails = (self.table["p_value"] < FAILS_BELOW).groupby(["likelihood", "statistic"]).sum()
        return fails.unstack().loc[list(self.fits), list(STATISTICS)]

    def summary(self) -> str:
        failures, genes = self.to_frame().sum(axis=1), len(self.table.index.unique("gene"))
        return (
            f"Posterior predictive checks on {genes:,} genes. Passing every one: "
            f"{', '.join(failures.index[failures == 0]) or 'none'}.\n"
            f"Genes that fail (p < {FAILS_BELOW}), by statistic:"
        )

    def plot(self, ax: Any = None, *, statistic: str = "extreme") -> Any:
        """Draw each gene's observed statistic against every likelihood's predictive interval."""
        from bayesgenes.plots import likelihoods

        if statistic not in STATISTICS:
            raise ValueError(
                f"statistic must be one of {', '.join(STATISTICS)}; got {statistic!r}."
            )
        rows = self.table.xs(statistic, level="statistic")
        observed, lower, upper = (
            rows[name].to_numpy().reshape(len(self.fits), -1)
            for name in ("observed", "lower", "upper")
        )
        genes = rows.index.unique("gene")
        log = statistic == "extreme"
        return likelihoods.checks(genes, self.fits, observed[0], lower, upper, statistic, log, ax)


def predictive_checks(study: Study, fits: dict[str, Fitted]) -> PredictiveChecks:
    tables, exported = {}, {}
    for name, fit in fits.items():
        replicates = _replicate(study, name, fit)
        exported[name] = to_arviz(study, fit, replicates)
        by_gene = [
            _check(study.values[:, gene], np.concatenate(replicates[..., gene]), study.columns)
            for gene in range(len(study.genes))
        ]
        index = pd.MultiIndex.from_product([study.genes, STATISTICS], names=["gene", "statistic"])
        tables[name] = pd.concat(by_gene).set_axis(index)
    return PredictiveChecks(pd.concat(tables, names=["likelihood"]), exported)


def _replicate(study: Study, name: str, fit: Fitted) -> Floats:
    """Return one simulated matrix for each draw: (chain, draw, samples, genes)."""
    graph, rng = graph_of(fit.likelihood, study.columns.layout), rng_of(study, name, 1)
    x = graph.at_draws(lambda *at: {"x": graph.simulate(rng, *at).T}, study.columns, fit.draws)["x"]
    values = study.centre + study.unit * x.swapaxes(-1, -2)
    return values if study.limits is None else np.maximum(values, study.limits[study.positions])


def _check(values: Floats, replicates: Floats, columns: Columns) -> pd.DataFrame:
    seen = ~np.isnan(values)
    x, y = np.vstack([values, replicates])[:, seen], columns.y[seen]
    if (design := np.hstack([columns.terms, columns.pairs])[seen]).size:
        whole = np.hstack([design, np.eye(columns.n_classes)[y]])
        x = x - x @ np.linalg.pinv(whole).T @ whole.T
    statistics = _statistics(x, y)
    observed, simulated = statistics[0], statistics[1:]
    tail = np.minimum((simulated <= observed).sum(axis=0), (simulated >= observed).sum(axis=0))
    lower, upper = np.quantile(simulated, INTERVAL, axis=0)
    p_value = np.minimum(2 * (tail + 1) / (len(simulated) + 1), 1)
    return pd.DataFrame({"observed": observed, "lower": lower, "upper": upper, "p_value": p_value})


def _statistics(x: Floats, y: Indices) -> Floats:
    """Return ``STATISTICS`` for each row of x."""
    residuals, ranges = np.empty_like(x), []
    for label in np.unique(y):
        lower, median, upper = np.quantile(x[:, y == label], [0.25, 0.5, 0.75], axis=1)
        residuals[:, y == label] = x[:, y == label] - median[:, None]
        ranges.append(upper - lower)
    size, (low, high) = np.abs(residuals), np.quantile(residuals, [0.1, 0.9], axis=1)
    tiny = np.finfo(float).tiny
    skew = (high + low) / np.maximum(high - low, tiny)
    ratio = np.min(ranges, axis=0) / np.maximum(np.max(ranges, axis=0), tiny)
    return np.column_stack([np.median(size, axis=1), size.max(axis=1), skew, ratio])
