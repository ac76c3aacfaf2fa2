"""From a linear score to the distribution of an outcome: all in which the two estimators differ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax, stdtrit

from bayesgenes._helpers.arrays import Floats
from bayesgenes.design.cox import RiskSets
from bayesgenes.design.measured import Continuous, Survival

# Validation checks the predictive intervals of this level.
CHECKED_LEVEL = 0.9
# The logarithm of a correction to the gain is integrated over this grid, under this prior SD.
_LOG_GAIN, _GAIN_SD = np.linspace(-2.5, 2.5, 51), 0.5


class Link(ABC):
    """Scores are 0 for the average training sample, and ``centre`` + score is the prediction."""

    centre: float

    @staticmethod
    def gain(outcome: Any, Z: Floats, held_out: Floats, worth: float) -> float:
        """Return what turns predictions of the column into scores. A sample has this ``worth``."""
        return 1.0

    @staticmethod
    @abstractmethod
    def slopes(outcome: Any, Z: Floats, offset: Floats) -> Floats:
        """Fit centred columns beside a given score, with a prior SD of 1 for each."""

    @classmethod
    @abstractmethod
    def learn(cls, outcome: Any, held_out: Floats, df: int) -> Self:
        """Learn from held-out scores, which leave ``df`` degrees of freedom."""

    @abstractmethod
    def checked(self, predicted: Floats, doubt: Any, outcome: Any) -> Floats:
        """Return the (samples, ...) summaries that validation sets against such an outcome."""

    @abstractmethod
    def columns(self, predicted: Floats, doubt: Floats) -> dict[str, Floats]:
        """Return what a table of predictions shows of each sample's distribution."""


@dataclass(frozen=True, eq=False)
class Errors(Link):
    """The outcome is the prediction plus ``scale`` times Student's t."""

    centre: float
    scale: float
    df: float

    @staticmethod
    def slopes(outcome: Continuous, Z: Floats, offset: Floats) -> Floats:
        return np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), Z.T @ (outcome.values - offset))

    @classmethod
    def learn(cls, outcome: Continuous, held_out: Floats, df: int) -> Self:
        centre = float(outcome.values.mean())
        variance = np.mean((outcome.values - centre - held_out) ** 2)
        return cls(centre, float(np.sqrt(variance * (df + 2) / df)), float(df))

    def interval(self, predicted: Floats, doubt: Any, level: float) -> Floats:
        half = np.hypot(self.scale, doubt) * stdtrit(self.df, (1 + level) / 2)
        return np.column_stack([predicted - half, predicted + half])

    def checked(self, predicted: Floats, doubt: Any, outcome: Continuous) -> Floats:
        return self.interval(predicted, doubt, CHECKED_LEVEL)

    def columns(self, predicted: Floats, doubt: Floats) -> dict[str, Floats]:
        low, high = self.interval(predicted, doubt, CHECKED_LEVEL).T
        return {"low": low, "high": high}


@dataclass(frozen=True, eq=False)
class Hazard(Link):
    """The prediction is a log hazard ratio to the ``baseline``, cumulative by ``times``."""

    times: Floats
    baseline: Floats
    centre: float = 0.0

    @staticmethod
    def gain(outcome: Survival, Z: Floats, held_out: Floats, worth: float) -> float:
        """To first order it is 1 over the share of events. Cox's likelihood corrects that."""
        gains = np.exp(_LOG_GAIN) / max(outcome.event.mean(), 1 / len(outcome))
        known = Z @ Hazard.slopes(outcome, Z, np.zeros(len(Z)))
        scores = known[:, None] + np.outer(held_out, gains)
        fit = RiskSets(outcome.time, outcome.event).hazards(scores).log_likelihood
        return float(softmax(worth * fit - (_LOG_GAIN / _GAIN_SD) ** 2 / 2) @ gains)

    @staticmethod
    def slopes(outcome: Survival, Z: Floats, offset: Floats) -> Floats:
        sets = RiskSets(outcome.time, outcome.event)
        return sets.fit(Z[:, None], 1.0, offset=offset[:, None])[0][0] if Z.size else np.zeros(0)

    @classmethod
    def learn(cls, outcome: Survival, held_out: Floats, df: int) -> Self:
        sets, times = RiskSets(outcome.time, outcome.event), np.unique(outcome.time[outcome.event])
        return cls(times, sets.cumulative(held_out[:, None], times))

    def survival(self, predicted: Floats, times: Floats) -> Floats:
        by_then = np.append(0.0, self.baseline)[self.times.searchsorted(times, "right")]
        return np.exp(-np.outer(np.exp(predicted.clip(-200, 200)), by_then))

    def checked(self, predicted: Floats, doubt: Any, outcome: Survival) -> Floats:
        return self.survival(predicted, outcome.horizons)

    def columns(self, predicted: Floats, doubt: Floats) -> dict[str, Floats]:
        times = np.quantile(self.times, [0.25, 0.5, 0.75], method="lower")
        chances = self.survival(predicted, times).T
        return {f"survival_{time:g}": each for time, each in zip(times, chances, strict=True)}
