"""The hidden factors of a data set, set against what is known of its samples."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincc

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.results import Result, result
from bayesgenes.data.matrix import aligned
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.models.whitening import centred

MOST_FACTORS = 10
# A factor is said to follow a column if this is the most that their p-value, times the number of
# such pairs, can be.
LEVEL = 0.05


@result
class HiddenFactors(Result):
    """What ``hidden_factors`` found.

    Attributes
    ----------
    scores : DataFrame of samples × factors, each with an SD of 1
    shares : Series by factor: its share of the typical gene's variance within classes
    r_squared, p_values : DataFrames of factors × columns, the class first
        How much of a factor a column explains, and the F-test of that.
    noise : Series by sample: the SD that the factors leave in it, over the median sample's
    """

    scores: pd.DataFrame
    shares: pd.Series
    r_squared: pd.DataFrame
    p_values: pd.DataFrame
    noise: pd.Series

    def summary(self) -> str:
        """Give the factors' share, and the columns that each follows."""
        if not len(self.shares):
            return "No hidden factor stands out from noise."
        lines = [
            f"{len(self.shares)} hidden factor(s) hold {self.shares.sum():.0%} of the variance "
            + (
                "that the outcome leaves."
                if "outcome" in self.r_squared.columns[:1]
                else "within classes."
            )
        ]
        follows = followed(self.r_squared, self.p_values)
        lines += [f"Factor {factor} follows {text}." for factor, text in follows.items() if text]
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """Return each factor's share, and its R² with each column."""
        return pd.concat([self.shares, self.r_squared], axis=1)

    def plot(self, ax: Any = None) -> Any:
        """Draw each factor's R² with each column."""
        return self.r_squared.plot.bar(ax=ax, ylabel="R²", ylim=(0, 1), rot=0)


def hidden_factors(
    X: Any,
    y: Any,
    sheet: pd.DataFrame | None = None,
    *,
    outliers: Any = "auto",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
) -> HiddenFactors:
    """Find what moves many genes together within the classes, as ``model="factors"`` allows for.

    The factors are the principal components of the genes' standardised residuals that stand above
    those of independent genes. Samples are then scored with their class differences left in, so a
    factor that follows the class shows as such.

    Parameters
    ----------
    X, y, outliers, groups, batches, covariates : as in ``score_genes``
        Batches and covariates are removed first. To see them among the factors, give them in
        ``sheet`` instead.
    sheet : DataFrame, optional
        Anything else that is known of the samples: numbers or categories, with gaps allowed.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> rng, y, day = np.random.default_rng(0), np.arange(20) % 2, np.arange(20) // 10
    >>> X = rng.normal(size=(20, 500)) + np.outer(day, rng.normal(size=500))
    >>> bg.hidden_factors(X, y, pd.DataFrame({"day": day})).r_squared["day"].round(1).tolist()
    [1.0]
    """
    data = check(X, y, groups, batches, covariates, any_outcome=True)
    if not isinstance(sheet, pd.DataFrame | None):
        raise ValueError(f"sheet must be a DataFrame; got a {type(sheet).__name__}.")
    outcome, columns = data.design.outcome, {"class": pd.Series(data.y, dtype="category")}
    if not outcome.categorical:
        columns = {"outcome": pd.Series(data.design.tested[:, 0])}
    for name, column in () if sheet is None else sheet.items():
        column = aligned(X, column, data.samples, "sheet")
        if not np.array_equal(pd.factorize(column)[0], pd.factorize(outcome.codes)[0]):
            columns.setdefault(name, column)
    training = resolve(outliers=outliers).training(data).ungrouped()
    found = training.estimates()
    genes = np.flatnonzero(training.comparable() & (found.variance > 0))
    values, gaps = centred(training, genes)
    values /= np.sqrt(found.variance[genes])
    values[gaps] = np.nan
    if training.diagonal:
        residuals = Moments.of(values, training.y, training.n_classes).mean[training.y]
    else:
        residuals = training.least_squares().fit(values, genes)
    np.subtract(values, residuals, out=residuals)
    values[gaps] = residuals[gaps] = 0.0

    variances, vectors = np.linalg.eigh(residuals @ residuals.T)
    df = max(found.df.max(), 1)
    edge = 1.05 * variances.sum() / df * (1 + np.sqrt(df / max(len(genes), 1))) ** 2
    chosen = np.flatnonzero(variances > edge)[::-1][: min(MOST_FACTORS, int(df) // 2)]
    loadings = vectors[:, chosen].T @ residuals
    # Each sample's own noise is in the loadings, and would pass for part of its score.
    scores = values @ loadings.T - vectors[:, chosen] * np.median(variances[::-1][: int(df)])
    scores *= np.sign((scores**3).sum(axis=0)) / scores.std(axis=0)
    noise = np.sqrt(np.delete(vectors**2 * variances.clip(0), chosen, axis=1).sum(axis=1))
    noise /= np.sqrt(np.maximum(len(genes) - np.count_nonzero(gaps, axis=1), 1))

    factors = pd.RangeIndex(1, len(chosen) + 1, name="factor")
    fits = {name: explained(scores, column) for name, column in columns.items()}
    return HiddenFactors(
        pd.DataFrame(scores, data.samples, factors),
        pd.Series(variances[chosen] / (variances.sum() or 1), factors, name="share"),
        pd.DataFrame({name: fit[0] for name, fit in fits.items() if fit}, factors),
        pd.DataFrame({name: fit[1] for name, fit in fits.items() if fit}, factors),
        pd.Series(noise / (np.median(noise) or 1), data.samples, name="noise"),
    )


def followed(r_squared: pd.DataFrame, p_values: pd.DataFrame) -> pd.Series:
    """Return, for each row, the columns that it clearly follows, in words."""
    rows = r_squared.where(p_values * p_values.size < LEVEL).iterrows()
    texts = [", ".join(f"{n} (R² {r:.2f})" for n, r in row.dropna().items()) for _, row in rows]
    return pd.Series(texts, r_squared.index, str)


def explained(scores: Floats, column: pd.Series) -> tuple[Floats, ...]:
    """Return R² and its p-value; nothing for a column that is constant, or nearly an id."""
    known = column.notna().to_numpy()
    column, scores = column[known], scores[known]
    is_number = pd.api.types.is_numeric_dtype(column) and np.isfinite(column.astype(float)).all()
    levels = column.nunique()
    d = 1 if is_number else levels - 1
    if levels < 2 or 2 * d >= len(column):
        return ()
    Z = (column.to_frame() if is_number else pd.get_dummies(column)).to_numpy(float)
    Z, scores = Z - Z.mean(axis=0), scores - scores.mean(axis=0)
    share = ((Z @ np.linalg.pinv(Z, 1e-9) @ scores) ** 2).sum(axis=0) / (scores**2).sum(axis=0)
    return share, betaincc(d / 2, (len(column) - 1 - d) / 2, share.clip(0, 1))
