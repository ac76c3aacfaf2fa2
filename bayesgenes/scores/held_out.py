"""Scores of how well naive Bayes predicts each training sample from the others.

Naive Bayes adds one term per gene, so every gene's held-out densities are tabulated once. After
that a set's predictions are a sum of rows of the table, and no move refits anything.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import progress
from bayesgenes._helpers.seeds import stream
from bayesgenes.design import folds
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.scores.g_score import own_merit
from bayesgenes.scores.protocol import Objective, Scoring
from bayesgenes.training.view import Training

# The most that one gene costs in the breaking of ties: far below any difference that matters.
TIE_BREAK = 1e-7
# Cells of the table worked on at a time, so that they stay in the processor's cache.
CELLS_PER_CHUNK = 2**15
# A density of zero becomes this log ratio, so that two of them can still be added.
LARGEST_LOG_RATIO = 1e9


@dataclass(frozen=True)
class Predicting(Scoring):
    """The settings and the table that ``Conditional`` and ``Accuracy`` share."""

    n_folds: int | None = None
    model: Any = field(default=Gaussian(), repr=False, kw_only=True)

    predicts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.n_folds is not None and not (
            isinstance(self.n_folds, int | np.integer) and self.n_folds >= 2
        ):
            raise ValueError(
                f"n_folds must be 2 or more, or None to leave one out; got {self.n_folds!r}."
            )

    def for_model(self, model: Any) -> Self:
        return replace(self, model=model)

    def bind(self, training: Training, fit: Any) -> Objective:
        y, counts = training.y, training.class_counts
        present = np.flatnonzero(counts)
        places = (
            np.searchsorted(present, np.arange(len(counts))) + np.arange(1, len(present))[:, None]
        )
        wrong, held_out = present[places % len(present)], self._folds(training)
        table = fit.left_out_log_odds(training, wrong) if len(held_out) == len(y) else None
        if table is None:
            table = self._table(training, fit, wrong[:, y], held_out)
        table[~training.moments.comparable()] = 0.0
        # Class shares are those of all training samples: a fold's own would betray its label.
        prior = np.log(counts[wrong[:, y]] / counts[y])
        return _Tabulated(self, prior, table, _costs(training, fit))

    def slopes(self, log_odds: Floats) -> Floats | None:
        """Return the gradient at one set's (wrong, samples) log odds, if the score is concave."""
        return None

    @abstractmethod
    def of_odds(self, log_odds: Floats) -> Floats:
        """Score (sets, wrong, samples) log odds of each wrong class against the right one."""

    def _table(
        self, training: Training, fit: Any, wrong: Indices, held_out: list[Indices]
    ) -> Floats:
        X, y, genes = training.X, training.y, np.arange(training.n_genes)
        table = np.empty((len(y), len(wrong), len(genes)))
        with progress(len(held_out), "Held-out densities") as bar:
            for rows in held_out:
                predictive = self.model.refit(fit, training, rows).predictive(genes)
                for row, density in zip(
                    rows, predictive.log_density(training.raw(rows)), strict=True
                ):
                    density = np.maximum(density, -LARGEST_LOG_RATIO)
                    odds = density[wrong[:, row]] - density[y[row]]
                    table[row] = np.where(np.isnan(odds + X[row]), 0.0, odds)
                bar.update()
        return np.ascontiguousarray(table.T)

    def _folds(self, training: Training) -> list[Indices]:
        groups, ranks = training.groups, training.sample_ranks
        if groups is not None and (groups == groups[0]).all():
            raise ValueError(
                "groups has one value among the training samples: none can be held out."
            )
        if self.n_folds is None:
            return folds.leave_one_out(groups, ranks)
        return training.design.folds(self.n_folds, stream(0))


@dataclass(frozen=True)
class Conditional(Predicting):
    """Σ log p(y_i | x_i, the other samples) of naive Bayes on the set, under any model.

    A gene earns its place by mending the others' mistakes, so copies add little. The score nears
    0 on easy data, where ties go to the genes with more evidence, and then to the smaller set. The
    search sees the held-out labels, so the best set's score flatters it. ``posterior`` accepts the
    score, as a pseudo-likelihood whose probabilities are not calibrated.

    Parameters
    ----------
    n_folds : int, optional
        Hold out this many stratified folds, instead of each sample (or each group) in turn. It
        saves time with a model that is slow to fit.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=50, n_informative=2, effect=2)
    >>> set(bg.select(data.X, data.y, k=2, scoring=Conditional()).genes) == set(data.informative)
    True
    """

    name: ClassVar[str] = "conditional"
    log_probability: ClassVar[bool] = True

    def of_odds(self, log_odds: Floats) -> Floats:
        # Odds of e^−60 are lost next to 1, and exp is slow where it underflows.
        if log_odds.max(initial=0) < 600:
            odds = np.exp(np.maximum(log_odds, -60.0, out=log_odds), out=log_odds)
            return -np.log(1 + odds.sum(axis=1)).sum(axis=1)
        return -np.logaddexp.reduce(log_odds, axis=1, initial=0.0).sum(axis=1)

    def slopes(self, log_odds: Floats) -> Floats:
        return -np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=0, initial=0.0))


@dataclass(frozen=True)
class Accuracy(Predicting):
    """The share of held-out training samples that naive Bayes on the set gets right.

    This is the usual "wrapper" score. Many sets tie, and ties go to the genes with more evidence,
    and then to the smaller set. The search sees the held-out labels, so the best set's score is
    no estimate of accuracy: use ``cross_validate``. The parameters are those of ``Conditional``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=50, n_informative=2, effect=6)
    >>> round(bg.select(data.X, data.y, k=2, scoring=Accuracy()).score, 3)
    1.0
    """

    name: ClassVar[str] = "accuracy"

    def of_odds(self, log_odds: Floats) -> Floats:
        strongest = log_odds.max(axis=1)
        right = (strongest < 0).sum(axis=1, dtype=float)
        if (tied := strongest == 0).any():
            right += (tied / (1 + (log_odds == 0).sum(axis=1))).sum(axis=1)
        return right / log_odds.shape[2]


class _Tabulated(Objective):
    def __init__(self, scoring: Predicting, prior: Floats, table: Floats, costs: Floats) -> None:
        self.of_odds, self.prior, self.table, self.costs = scoring.of_odds, prior, table, costs
        self.slopes = scoring.slopes

    def __call__(self, genes: Indices) -> float:
        return float(self.of_odds(self._log_odds(genes)[None])[0] - self.costs[genes].sum())

    def gains(self, genes: Indices, candidates: Indices) -> Floats:
        current, scores = self._log_odds(genes), np.empty(len(candidates))
        chunk = CELLS_PER_CHUNK // max(current.size, 1) + 1
        for start in range(0, len(candidates), chunk):
            log_odds = self.table.take(candidates[start : start + chunk], axis=0)
            log_odds += current
            scores[start : start + chunk] = self.of_odds(log_odds)
        return scores - self.of_odds(current[None]) - self.costs[candidates]

    def most_gains(self, genes: Indices) -> Floats | None:
        slopes = self.slopes(self._log_odds(genes))  # a concave score lies below its tangent
        return None if slopes is None else self.table.reshape(len(self.table), -1) @ slopes.ravel()

    def _log_odds(self, genes: Indices) -> Floats:
        return self.prior + self.table.take(genes, axis=0).sum(axis=0)


def _costs(training: Training, fit: Any) -> Floats:
    """Return a tiny cost for each gene, the smaller the more evidence it has."""
    merit = np.nan_to_num(own_merit(training, fit), posinf=0.0, neginf=0.0)
    shortfall = merit.max() + 1 - merit
    return TIE_BREAK * shortfall / (merit.max() + 1 - min(merit.min(), 0))
