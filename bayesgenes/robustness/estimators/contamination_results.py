"""The result of a contamination study."""

from typing import TYPE_CHECKING

import pandas as pd

from bayesgenes._helpers.results import Result, result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Each measure, with the words for its axis.
MEASURES = {
    "effect_bias": "bias of the class difference",
    "effect_rmse": "RMS error of the class difference",
    "scale_bias": "inflation of the scale",
    "recovery": "genes recovered",
    "error": "error on spoilt samples",
    "clean_error": "error on unspoilt samples",
    "seconds": "processor seconds for one fit",
}
_NOT_SHARES = ("effect_rmse", "seconds")


@result
class ContaminationStudy(Result):
    """Each estimator's performance against the share of cells with a gross error.

    The reference genes and their class differences are the true ones if ``simulated``, and
    otherwise those that the estimator itself finds in the untouched matrix.

    Attributes
    ----------
    table : DataFrame with a row for each ``estimator``, ``rate`` and ``repeat``
        - ``effect_bias``: the relative bias of the reference genes' class differences; −0.1 means
          that they come out 10% too small.
        - ``effect_rmse``: their root mean square error, in units of the gene's spread.
        - ``scale_bias``: how much larger their scales are than without errors; 0.5 means 50%.
        - ``recovery``: the share of the reference genes that are among the k chosen.
        - ``error``: five-fold cross-validated error, with the held-out samples spoilt too.
        - ``clean_error``: the same on their unspoilt values, which isolates the harm to training.
        - ``seconds``: processor time to fit all genes and choose k.
    """

    table: pd.DataFrame
    simulated: bool
    shape: tuple[int, int]
    k: int
    error_scale: float

    @property
    def means(self) -> pd.DataFrame:
        """The measures by rate and estimator, averaged over repeats."""
        return self._over_repeats("mean")

    @property
    def standard_errors(self) -> pd.DataFrame:
        """Monte Carlo standard errors of ``means``; NaN with one repeat."""
        return self._over_repeats("sem")

    def summary(self) -> str:
        what = "simulated data" if self.simulated else "the given matrix"
        against = "the truth" if self.simulated else "each estimator's answer without the errors"
        return (
            f"Gross errors of {self.error_scale:g} SD put into {what} ({self.shape[0]:,} samples × "
            f"{self.shape[1]:,} genes); k={self.k}; repeats={self.table['repeat'].nunique()}.\n"
            f"Bias and recovery are measured against {against}."
        )

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None, *, measure: str = "recovery") -> "Axes":
        """Draw one measure against the rate, with a band of one standard error."""
        from bayesgenes.plots.outliers import draw_contamination

        if measure not in MEASURES:
            raise ValueError(f"measure must be one of {', '.join(MEASURES)}; got {measure!r}.")
        names = self.table["estimator"].unique()
        mean, error = (t[measure].unstack()[names] for t in (self.means, self.standard_errors))
        curves = mean.index.to_numpy(), mean.to_numpy().T, error.to_numpy().T
        return draw_contamination(names, *curves, MEASURES[measure], measure not in _NOT_SHARES, ax)

    def plot_all(self) -> "Figure":
        """Draw every measure in one figure."""
        from bayesgenes.plots.outliers import draw_panels

        return draw_panels(lambda ax, measure: self.plot(ax, measure=measure), list(MEASURES))

    def _over_repeats(self, statistic: str) -> pd.DataFrame:
        table = self.table.sort_values("rate", kind="stable")
        return table.groupby(["rate", "estimator"], sort=False)[list(MEASURES)].agg(statistic)

    def _head(self) -> tuple[pd.DataFrame, str]:
        return self.means, "These are means over the repeats in .table."
