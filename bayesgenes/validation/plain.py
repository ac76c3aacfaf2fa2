"""Plain naive Bayes, with no outlier test and no calibration, in many folds at once."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes.design.splits import Fold
from bayesgenes.models.gaussian import student
from bayesgenes.models.leaders import Race
from bayesgenes.models.location_scale import log_student
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.naive_bayes import NaiveLearner
from bayesgenes.predictors.scale import Witnesses
from bayesgenes.scores.evidence import Evidence
from bayesgenes.search.top_k import TopK
from bayesgenes.training.stack import Stack
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import Predictions

Job = tuple[Indices, Fold]  # labels for all samples, and a fold
# Fewer folds than this are quicker one by one, unless they are to be run under many shuffles.
_FEWEST_FOLDS = 20


class PlainFolds(NamedTuple):
    """Predicts as the learner would in each fold, for one size or ``by_size``.

    Attributes
    ----------
    witnesses : that must find a fold's test samples ordinary, with their stack; or None
    race : one that serves any labels; without it, one is made for the folds of the real labels
    """

    learner: NaiveLearner
    training: Training
    by_size: bool
    witnesses: tuple[Witnesses, Stack] | None
    race: Any = None

    @classmethod
    def of(cls, learner: Any, training: Training, by_size: bool = False) -> "PlainFolds | None":
        """Return None unless the evidence of complete genes is all that a fold needs."""
        if type(learner) is not NaiveLearner or not learner.is_plain or learner.discount:
            return None
        settings, sizes = learner.settings, learner.sizes
        suits = (
            (by_size or len(sizes) == 1)
            and (type(settings.scoring), type(settings.search)) == (Evidence, TopK)
            and Race.suits(settings.model, training, sizes[-1])
            and training.moments.count.sum() == training.data.X.size
        )
        if not suits:
            return None
        witnesses = Witnesses.of(training)
        return cls(learner, training, by_size, (witnesses, Stack(training, witnesses.genes)))

    def with_race(self, n_left_out: int = 0) -> "PlainFolds":
        model, k = self.learner.settings.model, int(self.learner.sizes[-1])
        return self._replace(race=Race(model, self.training, k, n_left_out))

    def predictions(
        self, labelled: Sequence[tuple[Training, Sequence[Fold]]], n_jobs: int | None
    ) -> list[list[Predictions | None]]:
        """Predict the folds of each view; None where an ordinary fit is needed."""
        if self.race is None:
            ((_, folds),) = labelled
            if len(folds) < _FEWEST_FOLDS:
                return [[None] * len(folds)]
            return self.with_race(max(len(f.left_out) for f in folds)).predictions(labelled, n_jobs)
        # The same fold of all views shares what is blind to class, so those go together.
        places = sorted((f, v) for v, (_, folds) in enumerate(labelled) for f in range(len(folds)))
        jobs = [(labelled[v][0].y, labelled[v][1][f]) for f, v in places]
        batches = [jobs[some] for some in self.race.batches(len(jobs), len(labelled))]
        found = run_tasks(PlainFolds._predict, self, batches, n_jobs, "folds", heavy=True)
        by_view: list[list[Predictions | None]] = [[] for _ in labelled]
        for (_, view), predictions in zip(places, chain(*found), strict=True):
            by_view[view].append(predictions)
        return by_view

    def _predict(self, jobs: Sequence[Job]) -> list[Predictions | None]:
        labels, lengths = np.array([y for y, _ in jobs]), [len(fold.test) for _, fold in jobs]
        tests = np.empty((len(jobs), max(lengths)), np.intp)
        for y, rows, (_, fold) in zip(labels, tests, jobs, strict=True):
            y[fold.left_out], rows[:], rows[: len(fold.test)] = -1, fold.test[0], fold.test
        log_proba, sure = self._log_proba(labels, tests)
        log_proba = log_proba if self.by_size else log_proba[:, 0]
        found = zip(log_proba.argmax(axis=-1), log_proba, lengths, sure.tolist(), strict=True)
        return [
            Predictions(best[..., :n], values[..., :n, :], True) if is_sure else None
            for best, values, n, is_sure in found
        ]

    def _log_proba(self, labels: Indices, tests: Indices) -> tuple[Floats, Mask]:
        """Return (views, sizes, samples, classes), and which views that is right for."""
        X, leaders, priors = self.training.data.X, self.race(labels), self.learner.priors
        prior = leaders.prior_df.ravel(), leaders.prior_ss.ravel()
        location, scale, df = student(leaders.moments, self.race.model.prior_count, *prior)
        shape = -1, len(labels), 1, self.race.k  # classes, views, samples, genes
        values = X.take(tests[:, :, None] * X.shape[1] + leaders.genes[:, None]).astype(float)
        df = df.reshape(shape)[..., :1]
        density = log_student(values, location.reshape(shape), scale.reshape(shape), df)
        log_likelihood = density @ (np.arange(self.race.k)[:, None] < self.learner.sizes)

        members, sure = self.race.stack.members(labels), leaders.sure
        if priors is None:
            priors = (sizes := members.sum(axis=2)[:, None, None]) / sizes.sum(3, keepdims=True)
        if self.witnesses:
            witnesses, stack = self.witnesses
            moments = stack.moments(members, np.arange(len(witnesses.genes))[None])[0]
            sure &= witnesses.find_ordinary(moments, members.sum(axis=(1, 2)), tests)
        return log_posterior(log_likelihood.transpose(1, 3, 2, 0), priors), sure
