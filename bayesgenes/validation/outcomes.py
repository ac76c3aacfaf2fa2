"""Held-out performance for a continuous outcome, and for survival."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.deferred import Deferred
from bayesgenes._helpers.results import Result, result
from bayesgenes.design.cox import concordant, kaplan_meier
from bayesgenes.design.measured import Continuous, Survival
from bayesgenes.predictors.regression.links import CHECKED_LEVEL
from bayesgenes.validation.intervals import (
    DIFFERENCE_INFLATION,
    INFLATION,
    RATE_INFLATION,
    UNKNOWN,
    Estimate,
    loss_interval,
    mean_interval,
    rate_interval,
)
from bayesgenes.validation.predictions import Losses, OutOfFold

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RISK_GROUPS = ("low risk", "middle risk", "high risk")


def _mean_of(metric: str) -> Any:
    return property(lambda self: float(self.terms(metric).mean()))


@result
class OutcomeValidation(Result):
    """What the two kinds share. A metric is NaN if the model does not give what it needs."""

    classifier: str
    method: str
    out_of_fold: OutOfFold
    _pairs: Deferred[OutOfFold]

    # The metrics that can rank models, the main one first; −1 where higher is better.
    SIGNS: ClassVar[dict[str, int]]
    # The main metric's name in prose, and its value for a model that knows nothing.
    NAME: ClassVar[str]
    CHANCE: ClassVar[float]
    # The factor on its variance. Both samples of a pair already carry that pair's luck into C.
    INFLATION: ClassVar[float]
    # A report's words for the outcome, for the table of metrics and for the plot.
    TITLE: ClassVar[str]
    LEGEND: ClassVar[str]
    CAPTION: ClassVar[str]

    @abstractmethod
    def terms(self, metric: str) -> Losses:
        """Return a value for each sample. Their mean is the metric, and their spread its error."""

    @abstractmethod
    def _skewed(self, estimate: float, margins: Floats, terms: Losses) -> Estimate:
        """Take the main metric's margins to a scale with no ends: its spread shrinks near one."""

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes": ...

    @property
    def samples(self) -> pd.Index:
        return self.out_of_fold.samples

    @property
    def performance(self) -> Estimate:
        """R², or Harrell's C, with its 95% interval."""
        return self._estimate(next(iter(self.SIGNS)))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Each metric's ``estimate``, with ``low`` and ``high`` ends of its 95% interval."""
        rows = self._rows()
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="metric"))

    @property
    def predictions(self) -> pd.DataFrame:
        """By sample: its outcome, and what was ``predicted``, averaged over repeats."""
        run = self.out_of_fold
        table = run.outcome.take(run.tested).to_frame().set_axis(run.tested_ids)
        return table.assign(predicted=run.by_sample(run.predictions.predicted))

    def summary(self) -> str:
        found, run = self.performance, self.out_of_fold
        lines = [
            f"{self.classifier}; {self.method}; {len(run.tested):,} samples.",
            f"{self.NAME} {found:.2f}; knowing nothing gives {self.CHANCE:g}.",
        ]
        lines += ["That is not clearly better than chance."] * (not found.low > self.CHANCE)
        return "\n".join(lines + run.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.metrics

    def _rows(self) -> dict[str, Estimate]:
        return {metric: self._estimate(metric) for metric in self.SIGNS}

    def _estimate(self, metric: str) -> Estimate:
        terms = self.terms(metric)
        if np.isnan(terms.mean()):
            return UNKNOWN
        if self.SIGNS[metric] > 0:
            return loss_interval(terms, surprise=0.0)
        dependence = terms.dependence * self.INFLATION / DIFFERENCE_INFLATION
        estimate, low, high = mean_interval(terms._replace(dependence=dependence))[0]
        return self._skewed(estimate, np.array([low, high]) - estimate, terms)


@result
class RegressionValidation(OutcomeValidation):
    """Held-out performance on a continuous outcome, with 95% intervals in ``metrics``.

    ``r2`` is 1 − ``mse`` over the variance of the outcomes, so it is a little under 0 on noise.
    ``coverage`` is the share of outcomes within their 90% predictive intervals.
    """

    SIGNS: ClassVar = {"r2": -1, "mse": 1, "mae": 1}
    NAME: ClassVar = "R²"
    CHANCE: ClassVar = 0.0
    INFLATION: ClassVar = INFLATION
    TITLE: ClassVar = "a continuous outcome"
    LEGEND: ClassVar = "R² is the share of the outcome's variance that is predicted."
    CAPTION: ClassVar = "Each outcome against its held-out prediction. The diagonal is exact."

    r2, mse, mae = map(_mean_of, SIGNS)

    @property
    def coverage(self) -> float:
        return float(self.metrics["estimate"]["coverage"])

    def terms(self, metric: str) -> Losses:
        run = self.out_of_fold
        errors = run.outcome.values[run.rows] - run.predictions.predicted
        losses = run.rate(np.abs(errors) if metric == "mae" else errors**2)
        if metric != "r2":
            return losses
        values = run.outcome.values[run.tested]
        squares, variance = (values - values.mean()) ** 2, values.var() or np.nan
        share = losses.mean() / variance
        return losses._replace(values=1 - share - (losses.values - share * squares) / variance)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each outcome against its held-out prediction."""
        from bayesgenes.plots.outcomes import draw_predictions

        outcome, predicted = self.predictions.to_numpy().T
        return draw_predictions(predicted, outcome, self.r2, ax)

    def _skewed(self, estimate: float, margins: Floats, terms: Losses) -> Estimate:
        left = max(1 - estimate, 1e-300)
        return Estimate(estimate, *(1 - left * np.exp((-margins / left).clip(max=700))).tolist())

    def _rows(self) -> dict[str, Estimate]:
        run, coverage = self.out_of_fold, UNKNOWN
        if run.predictions.has_probabilities:
            (low, high), values = run.predictions.score.T, run.outcome.values[run.rows]
            coverage = rate_interval(run.rate((low <= values) & (values <= high)))
        return super()._rows() | {"coverage": coverage}

    def summary(self) -> str:
        held = f"\n{CHECKED_LEVEL:.0%} predictive intervals hold {self.coverage:.0%} of outcomes."
        return super().summary() + held * self.out_of_fold.predictions.has_probabilities


@result
class SurvivalValidation(OutcomeValidation):
    """Held-out performance on survival, with 95% intervals in ``metrics``.

    ``concordance`` is Harrell's C. Like the AUC, it compares only samples that were held out
    together. ``brier`` is the mean of ``brier_by_time``, which takes censoring to be independent
    of the genes and covariates.
    """

    SIGNS: ClassVar = {"concordance": -1, "brier": 1}
    NAME: ClassVar = "Harrell's C"
    CHANCE: ClassVar = 0.5
    INFLATION: ClassVar = RATE_INFLATION
    TITLE: ClassVar = "survival"
    LEGEND: ClassVar = (
        "C is the share of pairs in the right order. The Brier score is the squared error of the "
        "survival curves, averaged over the deciles of the event times."
    )
    CAPTION: ClassVar = (
        "Kaplan–Meier curves of the thirds of held-out risk. Ticks are censored times. Samples "
        "helped to predict one another, so a log-rank test of these curves would overstate."
    )

    concordance, brier = map(_mean_of, SIGNS)

    @property
    def brier_by_time(self) -> pd.DataFrame:
        """By decile of the event times: the ``model``'s, and that of ``kaplan_meier`` alone."""
        run, outcome = self.out_of_fold, self.out_of_fold.outcome
        pooled = kaplan_meier(outcome.time, outcome.event, outcome.horizons)
        columns = {"model": self._chances(), "kaplan_meier": pooled}
        table = {k: run.by_sample(self._squares(v).T).mean(axis=1) for k, v in columns.items()}
        return pd.DataFrame(table, pd.Index(outcome.horizons, name="time"))

    @property
    def predictions(self) -> pd.DataFrame:
        """By sample: its outcome, ``predicted`` risk, and ``risk_group`` within its fold."""
        run = self._pairs.get()
        risks = pd.Series(run.predictions.predicted).groupby(run.fold)
        places = run.by_sample(((risks.rank() - 0.5) / risks.transform("size")).to_numpy())
        thirds = pd.Series(np.digitize(places, np.quantile(places, [1 / 3, 2 / 3])), run.tested)
        groups = pd.Categorical.from_codes(thirds[self.out_of_fold.tested], pd.Index(RISK_GROUPS))
        return super().predictions.assign(risk_group=groups)

    def terms(self, metric: str) -> Losses:
        if metric == "brier":
            return self.out_of_fold.rate(self._squares(self._chances()).mean(axis=1))
        run = self._pairs.get()
        time, event = run.outcome.time[run.rows], run.outcome.event[run.rows]
        right, met = np.zeros((2, len(time)))
        for own in (run.fold == fold for fold in np.unique(run.fold)):
            right[own], met[own] = concordant(time[own], event[own], run.predictions.predicted[own])
        pairs = met.sum() / 2 or np.nan
        share, repeats = right.sum() / 2 / pairs, np.bincount(run.rows)[run.rows]
        return run.rate(share + len(run.tested) * repeats * (right - share * met) / pairs)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the Kaplan–Meier curve of each third of the held-out risks."""
        from bayesgenes.plots.outcomes import draw_survival

        curves = {}
        for name, group in self.predictions.groupby("risk_group", observed=True):
            time, event = (group.sort_values("time")[c].to_numpy() for c in ("time", "event"))
            curves[f"{name} ({len(time):,})"] = time, kaplan_meier(time, event, time), ~event
        return draw_survival(curves, self.concordance, ax)

    def _skewed(self, estimate: float, margins: Floats, terms: Losses) -> Estimate:
        if margins[1] < 1e-9 or not 0 < estimate < 1:
            # Pairs that all agree show no spread, so C is taken for a share among the events.
            run = self._pairs.get()
            return rate_interval(terms.where(run.outcome.event[run.tested]))
        ends = expit(logit(estimate) + margins / (estimate * (1 - estimate)))
        return Estimate(estimate, *ends.tolist())

    def _chances(self) -> Any:
        predictions = self.out_of_fold.predictions
        return predictions.score if predictions.has_probabilities else np.nan

    def _squares(self, chances: Floats) -> Floats:
        """Return (predictions, times) squared errors, over the chance of being seen (Graf)."""
        run, outcome = self.out_of_fold, self.out_of_fold.outcome
        time, event, at = outcome.time[run.rows], outcome.event[run.rows], outcome.horizons
        until_then, until_own = (
            kaplan_meier(outcome.time, outcome.event, times, reverse=True).clip(1e-12)
            for times in (at, np.nextafter(time, -np.inf))
        )
        outlasts = time[:, None] > at
        weights = np.where(outlasts, 1 / until_then, (event / until_own)[:, None])
        return weights * (outlasts - chances) ** 2


VALIDATIONS: dict[type, Any] = {Continuous: RegressionValidation, Survival: SurvivalValidation}


def as_validation(run: OutOfFold, classifier: str = "", method: str = "") -> OutcomeValidation:
    """Judge a run on its own folds."""
    return VALIDATIONS[type(run.outcome)](classifier, method, run, Deferred(value=run))
