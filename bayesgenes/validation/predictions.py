"""Out-of-fold predictions, and the loss that each sample contributes to each metric."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.design.study import Checked

LOSSES = ("error", "balanced_error", "log_loss", "brier")
# As in scikit-learn, a probability of 0 costs 36 nats instead of making the mean infinite.
LOG_FLOOR = float(np.log(np.finfo(float).eps))
# The spread between fewer groups than this is itself too uncertain to vouch for an interval.
FEW_GROUPS = 10


class Predictions(NamedTuple):
    """Predictions for one fold. Leading axes, if any, are variants such as set sizes.

    For an outcome other than classes, ``predicted`` is a number and ``score`` is ``Link.checked``.
    """

    predicted: Any  # (..., samples)
    score: Floats  # (..., samples, classes): log probabilities, or else decision values
    has_probabilities: bool
    n_off: int = 0  # how many samples were off the scale, and got only the class priors

    @classmethod
    def of(cls, log_proba: Floats) -> "Predictions":
        return cls(log_proba.argmax(axis=-1), log_proba, True)

    @classmethod
    def of_numbers(
        cls, outcome: Any, link: Any, predicted: Any, doubt: Any = 0.0, off: Any = 0
    ) -> "Predictions":
        """Without our ``link``, a number is all that is known of a sample."""
        predicted = np.asarray(predicted, float).ravel()
        score = link.checked(predicted, doubt, outcome) if link else np.empty((len(predicted), 0))
        return cls(predicted, score, link is not None, int(np.sum(off)))


class Losses(NamedTuple):
    """A metric is the weighted mean of ``values``, one for each sample that was tested."""

    values: Floats  # (..., samples), averaged over repeats
    weights: Floats  # (samples,), summing to 1
    units: Indices  # (samples,) codes 0, 1, ... of the independent units: groups, or samples
    dependence: float  # a further factor on the variance, for how much the training sets overlap

    def inflation(self, usual: float) -> float:
        """Return the factor on the variance. It is 1 for a lone fold, whose dependence is 0."""
        return usual * self.dependence or 1.0

    def mean(self) -> Floats:
        return self.values @ self.weights

    def where(self, chosen: np.ndarray) -> "Losses":
        """Return the losses of some samples, equally weighted."""
        weights = np.ones(chosen.sum()) / max(chosen.sum(), 1)
        units = np.unique(self.units[chosen], return_inverse=True)[1]
        return Losses(self.values[..., chosen], weights, units, self.dependence)


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Every prediction of a run. A sample appears once for each fold that tested it."""

    rows: Indices
    fold: Indices
    predictions: Predictions
    y: Indices
    groups: Indices | None
    samples: pd.Index
    outcome: Any = None

    @classmethod
    def join(
        cls, tests: Sequence[Indices], by_fold: Sequence[Predictions], data: Checked
    ) -> "OutOfFold":
        predicted, score, has_probabilities, n_off = zip(*by_fold, strict=True)
        predictions = Predictions(
            np.concatenate(predicted, axis=-1),
            np.concatenate(score, axis=-2),
            has_probabilities[0],
            sum(n_off),
        )
        fold = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        known = data.y, data.groups, data.samples, data.design.outcome
        return cls(np.concatenate(tests), fold, predictions, *known)

    def variant(self, place: int) -> "OutOfFold":
        """Return the run of one variant, such as one set size."""
        predicted, score, known, _ = self.predictions
        return replace(self, predictions=Predictions(predicted[place], score[place], known))

    @property
    def tested(self) -> Indices:
        """The rows that were predicted at least once, in order."""
        return np.bincount(self.rows).nonzero()[0]

    @property
    def tested_ids(self) -> pd.Index:
        return self.samples[self.tested]

    @property
    def misses(self) -> pd.Series:
        return pd.Series(self.losses("error").values, self.tested_ids, name="missed")

    @property
    def truth(self) -> Indices:
        return self.y[self.rows]

    @property
    def probabilities(self) -> Floats:
        score = self.predictions.score
        return np.exp(score) if self.predictions.has_probabilities else np.full(score.shape, np.nan)

    def doubts(self) -> list[str]:
        """Return what any summary should add about the samples' scale and independence."""
        n_off = self.predictions.n_off
        off = (
            f"{n_off:,} held-out predictions were off the scale of the training data"
            + ", and got only the class priors" * (self.outcome is None or self.outcome.categorical)
            + ". For samples of another laboratory, use adapt and then evaluate."
        )
        return [off] * bool(n_off) + self._dependence()

    def _dependence(self) -> list[str]:
        if self.groups is not None:
            n = len(np.unique(self.groups[self.rows]))
            return [f"Only {n} group(s) were tested: distrust the intervals."] * (n < FEW_GROUPS)
        repeated = self.samples[self.samples.duplicated()].unique()
        doubt = f"Sample ids repeat: {name_some(repeated)}. If each is one patient, pass groups."
        return [doubt] if len(repeated) else []

    def by_sample(self, values: Floats) -> Floats:
        """Average (..., predictions) values over the repeats of each tested sample."""
        order, counts = self.rows.argsort(kind="stable"), np.bincount(self.rows)[self.tested]
        sums = np.add.reduceat(values[..., order].astype(float), counts.cumsum() - counts, axis=-1)
        return sums / counts

    def rate(self, events: np.ndarray) -> Losses:
        """Return (..., predictions) values as losses of equally weighted samples."""
        tested = self.tested
        units, weights = np.arange(len(tested)), np.full(len(tested), 1 / len(tested))
        if self.groups is not None:
            units = np.unique(self.groups[tested], return_inverse=True)[1]
        # Folds that hold out under a twentieth of the samples share almost all of their luck.
        tiny_folds = 20 * len(self.rows) < (self.fold[-1] + 1) * len(self.y)
        dependence = 1.5 if tiny_folds else 1.0
        return Losses(self.by_sample(events), weights, units, dependence * bool(self.fold[-1]))

    def losses(self, metric: str) -> Losses:
        """Return the losses of a metric; NaN if it needs probabilities and there are none."""
        if self.outcome is not None and not self.outcome.categorical:
            raise self.outcome.needs_classes(f"The {metric}", "Read .performance instead.")
        truth = self.truth
        if metric == "log_loss":
            log_truth = self.predictions.score[..., np.arange(len(truth)), truth]
            known = 1 if self.predictions.has_probabilities else np.nan
            return self.rate(-np.maximum(log_truth, LOG_FLOOR) * known)
        if metric == "brier":
            n_classes = self.predictions.score.shape[-1]
            squares = ((self.probabilities - np.eye(n_classes)[truth]) ** 2).sum(axis=-1)
            return self.rate(squares / 2 if n_classes == 2 else squares)  # scikit-learn's scale
        errors = self.rate(self.predictions.predicted != truth)
        if metric == "error":
            return errors
        labels = self.y[self.tested]
        weights = 1 / np.bincount(labels)[labels]
        return errors._replace(weights=weights / weights.sum())


def check_metric(metric: str, *runs: OutOfFold) -> None:
    if metric not in LOSSES:
        raise ValueError(f"metric must be one of {', '.join(LOSSES)}; got {metric!r}.")
    if "error" not in metric and not all(run.predictions.has_probabilities for run in runs):
        raise ValueError(
            f'metric={metric!r} needs classifiers with predict_proba. Use metric="error".'
        )
