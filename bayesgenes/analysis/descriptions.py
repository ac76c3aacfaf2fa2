"""The report's tables of text: the samples of each class, hidden factors, and markers."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgenes.analysis.parts import Parts
from bayesgenes.inference.factor_survey import explained, followed

MOST_LEVELS, MOST_MARKERS = 12, 8


def design_table(found: Parts) -> pd.DataFrame | None:
    """Set batches, covariates and depth against the classes, if there are any."""
    sheet, strata = found._sheet, found._strata
    if sheet.columns.empty:
        return None
    rows = [("Samples", strata.value_counts().map("{:,}".format))]
    for name, column in sheet.items():
        if not isinstance(column.dtype, pd.CategoricalDtype):
            by_class = column.groupby(strata, observed=True)
            rows.append((str(name), by_class.apply(_median_and_range)))
            continue
        counts = pd.crosstab(column, strata).map("{:,}".format)
        rows += [(f"{name}: {level}", row) for level, row in counts[:MOST_LEVELS].iterrows()]
        if len(counts) > MOST_LEVELS:
            rest = strata[column.cat.codes.to_numpy() >= MOST_LEVELS].value_counts()
            rows.append((f"{name}: {len(counts) - MOST_LEVELS:,} more", rest.map("{:,}".format)))
    return pd.DataFrame([row[strata.categories] for _, row in rows], [name for name, _ in rows])


def _median_and_range(values: pd.Series) -> str:
    form = ",.0f" if values.abs().max() >= 100 else ".3g"
    return f"{values.median():{form}} ({values.min():{form}} to {values.max():{form}})"


def components_follow(found: Parts) -> str:
    """Say which of the things known of the samples go with the first two components."""
    if (drawn := found._components) is None:
        return ""
    columns = {found._noun_of_strata: pd.Series(found._strata)} | dict(found._sheet.items())
    scores = drawn.scores.to_numpy()
    fits = {name: explained(scores, column.iloc[drawn.rows]) for name, column in columns.items()}
    tables = (pd.DataFrame({n: f[i] for n, f in fits.items() if f}, [1, 2]) for i in (0, 1))
    texts = _follows(found, found._noun_of_strata, *tables)
    return " ".join(f"Component {n} goes with {text}." for n, text in texts.items() if text)


def factor_table(found: Parts) -> pd.DataFrame | None:
    if (factors := found.factors) is None or not len(factors.shares):
        return None
    outcome = "class" if found._outcome.categorical else "outcome"
    follows = _follows(found, outcome, factors.r_squared, factors.p_values)
    return pd.DataFrame({"share": factors.shares, "follows": follows})


def _follows(found: Parts, outcome: str, r_squared: pd.DataFrame, p: pd.DataFrame) -> pd.Series:
    """Whether anything goes with the outcome is for the test of a signal to say."""
    left_out = [] if found.signal.found else [outcome]
    return followed(r_squared.drop(columns=left_out, errors="ignore"), p)


def marker_table(found: Parts) -> pd.DataFrame | None:
    """Count, by class, the samples in which each marker is detected, or is an outlier."""
    training, strata, rows = found.outliers._training, found._strata, {}
    markers = found._markers[:MOST_MARKERS]
    others = found.outliers.subgroup_genes.difference(found._markers, sort=False)[:MOST_MARKERS]
    for gene in markers.append(others):
        column, row = training.data.positions([gene]), found.genes.loc[gene]
        values = training.with_outliers(None).columns(column)[:, 0]
        cells: Any = ~np.isnan(values)
        kind = "On/off: detected in"
        if gene in others or row["log_bf_outliers"] > row["log_bf_undetected"]:
            kept = training.columns(column)[:, 0]
            sides = np.sign(values - np.nanmean(kept)) * np.isnan(kept)
            side = 1 if np.nansum(sides) >= 0 else -1
            kind = "Possible subgroup" if gene in others else "Subgroup"
            cells, kind = sides == side, f"{kind}: {'high' if side > 0 else 'low'} in"
        counts = pd.Series(cells).groupby(strata, observed=True).agg(["sum", "size"])
        rows[gene] = [kind, *(f"{n:,} of {size:,}" for n, size in counts.to_numpy())]
    return pd.DataFrame(rows.values(), list(rows), ["", *strata.categories]) if rows else None
