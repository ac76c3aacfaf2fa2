"""From fits to the ranking, the effects and the verdict, in the units of X."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes._helpers.seeds import stream
from bayesgenes.robustness.likelihoods.fitting import Fitted, is_closed_form
from bayesgenes.robustness.likelihoods.study import Study

# The usual 1.01 is for one quantity. The worst of dozens passes it by chance in short, sound runs.
MOST_R_HAT = 1.02
LEAST_ESS = 400
# A likelihood is behind when the interval of its difference is below zero, and the difference is
# this many nats: the uncertainty of a smaller one is poorly estimated.
CLEAR_NATS = 4
BOOTSTRAPS = 4000
# A standard error from fewer samples or groups than this is little more than a guess.
FEWEST_GROUPS = 10
# Above this share of values equal to one another, a gene is not continuous.
MOST_TIED = 0.25
INTERVAL = (0.025, 0.975)


def held_out(study: Study, fitted: Fitted) -> Floats:
    """Return elpd by group and gene, as a density of X."""
    count = study.members.astype(float) @ study.columns.measured
    return fitted.elpd - count * np.log(study.unit)


def pointwise(study: Study, fits: dict[str, Fitted]) -> pd.DataFrame:
    """Return each held-out score with the way it was found, leaving out missing values."""
    index = pd.MultiIndex.from_product([study.group_ids, study.genes])
    observed = (study.members @ study.columns.fitted).ravel()
    tables = {}
    for name, fit in fits.items():
        method = np.where(fit.exact, "exact" if is_closed_form(study, name) else "refit", "psis")
        columns = {"elpd": held_out(study, fit), "pareto_k": fit.pareto_k, "method": method}
        tables[name] = pd.DataFrame({k: v.ravel() for k, v in columns.items()}, index)[observed]
    return pd.concat(tables, names=["likelihood", study.left_out, "gene"])


def ranking(study: Study, fits: dict[str, Fitted]) -> pd.DataFrame:
    """Return one row for each likelihood, best first."""
    # Genes are correlated, so it is samples or groups that count as independent.
    scores = pd.DataFrame({name: held_out(study, fit).sum(axis=1) for name, fit in fits.items()})
    order = scores.sum().sort_values(ascending=False, kind="stable").index
    behind = scores.sub(scores[order[0]], axis=0)
    se = np.sqrt(len(scores)) * scores.std()
    table = pd.DataFrame({"elpd": scores.sum(), "se": se, "elpd_diff": behind.sum()})
    # By the Bayesian bootstrap, because differences are skewed: one huge loss is only one standard
    # deviation from zero, however huge. All that is said of a difference comes from these draws.
    weights = stream(study.seed).dirichlet(np.ones(len(scores)), BOOTSTRAPS)
    totals = len(scores) * weights @ np.sort(behind, axis=0)
    table["diff_lower"], table["diff_upper"] = np.quantile(totals, INTERVAL, axis=0)
    table["dse"] = (table["diff_upper"] - table["elpd_diff"]) / ndtri(INTERVAL[1])
    table["p_worse"] = (totals < 0).mean(axis=0)
    table["behind"] = (table["diff_upper"] < 0) & (table["elpd_diff"] < -CLEAR_NATS)
    diagnostics = pd.DataFrame([_diagnostics(study, fit) for fit in fits.values()], list(fits))
    table = table.join(diagnostics)
    table["reliable"] = [not _faults(row) for _, row in table.iterrows()]
    return table.loc[order].rename_axis("likelihood")


def effects(study: Study, fits: dict[str, Fitted]) -> pd.DataFrame:
    """Return each difference from the first class, and its shift from the first likelihood's."""
    index = pd.MultiIndex.from_product([study.genes, study.contrasts], names=["gene", "contrast"])
    tables = {}
    for name, fit in fits.items():
        draws = (fit.parameters["effect"] * study.unit[:, None]).reshape(-1, len(index))
        lower, upper = np.quantile(draws, INTERVAL, axis=0)
        columns = {"effect": draws.mean(0), "sd": draws.std(0), "lower": lower, "upper": upper}
        tables[name] = pd.DataFrame(columns, index)
    reference = next(iter(tables.values()))
    for table in tables.values():
        table["shift"] = table["effect"] - reference["effect"]
        # Outliers inflate one SD of the two, which would hide the very shift that they cause.
        table["shift_sd"] = table["shift"] / np.minimum(table["sd"], reference["sd"])
    return pd.concat(tables, names=["likelihood"])


def tied(values: Floats) -> Mask:
    """Return the rows in which too many values are equal to one another."""
    ordered = np.sort(np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    most = np.maximum(MOST_TIED * (values == values).sum(axis=1, keepdims=True), 2).astype(int)
    ends = np.minimum(np.arange(ordered.shape[1]) + most, values.shape[1])
    return (ordered == np.take_along_axis(ordered, ends, 1)).any(axis=1)


def doubts(study: Study, table: pd.DataFrame) -> list[str]:
    """Return every reason not to trust the ranking, each with its remedy."""
    found = [f"{name}: {fault}" for name, row in table.iterrows() for fault in _faults(row)]
    if (count := len(study.members)) < FEWEST_GROUPS:
        found.append(f"standard errors rest on only {count} {study.left_out}s")
    if (spiked := tied(np.where(study.columns.measured, study.columns.x, np.nan).T)).any():
        found.append(
            f"over {MOST_TIED:.0%} of the values of {name_some(study.genes[spiked])} are equal, "
            "which rewards a spike whatever its tails (give limit, or leave such genes out)"
        )
    return found


def verdict(table: pd.DataFrame, reasons: list[str]) -> str:
    """Say which likelihood fits best, and whether to believe it."""
    best, others = table.index[0], table.iloc[1:]
    lines = [f"Best density fit: {best}." if len(others) else f"Only {best} was fitted."]
    for words, rows in (
        ("Not distinguishable from it", ~(others["diff_upper"] < 0)),
        (f"Behind by under {CLEAR_NATS} nats", (others["diff_upper"] < 0) & ~others["behind"]),
        ("Clearly behind", others["behind"]),
    ):
        if rows.any():
            lines.append(f"{words}: {', '.join(others.index[rows])}.")
    if reasons:
        trust = f"Do not trust the ranking yet: {'; '.join(reasons)}."
    else:
        trust = "The ranking can be trusted: the chains converged, with no divergences"
        high = table["high_k"].sum()
        trust += f", and all {high:,} cases of high Pareto k were resolved." if high else "."
    return f"{' '.join(lines)}\n{trust}"


def _diagnostics(study: Study, fit: Fitted) -> dict[str, float]:
    return {
        "points": study.columns.fitted.sum(),
        "dropped": fit.dropped.sum(),
        "r_hat": fit.r_hat.max(),
        "ess": fit.ess.min(),
        "divergences": fit.draws.statistics["diverging"].sum(),
        "pareto_k": np.fmax.reduce(fit.pareto_k, axis=None),
        "high_k": fit.high_k.sum(),
        "unresolved": fit.unresolved.sum(),
    }


def _faults(row: pd.Series) -> list[str]:
    found = []
    if not row["r_hat"] <= MOST_R_HAT:
        found.append(f"R-hat is {row['r_hat']:.3f} (raise draws and tune)")
    if not row["ess"] >= LEAST_ESS:
        found.append(f"the effective sample size is {row['ess']:.0f} (raise draws)")
    if row["divergences"]:
        found.append(f"{row['divergences']:,} draws diverged (raise target_accept)")
    if row["unresolved"]:
        found.append(f"{row['unresolved']:,} refits were imprecise (a gene may have two modes)")
    return found
