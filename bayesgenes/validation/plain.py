"""Plain naive Bayes, with no outlier test and no calibration, in many folds at once."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes.design.splits import Fold
from bayesgenes.models.left_out_leaders import left_out_leaders
from bayesgenes.models.race import Race, batches
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.naive_bayes import NaiveLearner
from bayesgenes.predictors.scale import Witnesses
from bayesgenes.predictors.stacked import log_densities, padded_rows, stacks, values_of
from bayesgenes.training.stack import members_of
from bayesgenes.training.view import Training

# Fewer folds than this are quicker one by one, unless they are to be run under many shuffles.
_FEWEST_FOLDS = 20


class PlainFolds(NamedTuple):
    """Predicts as the learner would in each fold, for one size or ``by_size``.

    Attributes
    ----------
    witnesses : that must find a fold's test samples ordinary; or None
    leaders : finds those of any views; without it, a way is chosen for the real labels' folds
    """

    learner: NaiveLearner
    training: Training
    by_size: bool
    witnesses: Witnesses | None
    leaders: Any = None

    @classmethod
    def of(cls, learner: Any, training: Training, by_size: bool = False) -> "PlainFolds | None":
        """Return None unless the evidence of complete genes is all that a fold needs."""
        if type(learner) is not NaiveLearner or not learner.is_plain or learner.discount:
            return None
        settings, sizes = learner.settings, learner.sizes
        suits = (
            (by_size or len(sizes) == 1)
            and stacks(settings, training)
            and Race.suits(settings.model, training, sizes[-1])
            and training.moments.count.sum() == training.data.X.size
        )
        if not suits:
            return None
        return cls(learner, training, by_size, Witnesses.of(training))

    def with_race(self, alone: bool = False) -> "PlainFolds":
        """``alone`` says that each view is the real labels, less one sample."""
        given = self.learner.settings.model, self.training, int(self.learner.sizes[-1])
        return self._replace(leaders=partial(left_out_leaders, *given) if alone else Race(*given))

    def predictions(
        self, labelled: Sequence[tuple[Training, Sequence[Fold]]], n_jobs: int | None
    ) -> list[tuple[Floats, Mask]] | None:
        """Return each view's (..., tested, classes) log probabilities, and its sure folds."""
        folds = [fold for _, own in labelled for fold in own]
        if self.leaders is None:
            if len(folds) < _FEWEST_FOLDS:
                return None
            alone = all(len(fold.left_out) == 1 for fold in folds)
            return self.with_race(alone).predictions(labelled, n_jobs)
        counts = [len(own) for _, own in labelled]
        whole = np.array([view.y for view, _ in labelled])
        owners = np.arange(len(whole)).repeat(counts)
        left_out = padded_rows([fold.left_out for fold in folds])[0]
        tests, real = padded_rows([fold.test for fold in folds])
        plain, parts = self, batches(self.training, self.learner.sizes[-1], len(folds))
        if len(labelled) > 1 and all(own is labelled[0][1] for _, own in labelled):
            # The same fold of all views shares what is blind to class, so those go together.
            parts = list(np.arange(len(folds)).reshape(len(labelled), -1).T)
            plain = self._replace(leaders=self.leaders.in_folds(whole))
        tasks = [(whole, owners[views], left_out[views], tests[views]) for views in parts]
        found = run_tasks(PlainFolds._log_proba, plain, tasks, n_jobs, "folds", heavy=True)
        order = np.concatenate(parts).argsort()
        log_proba, sure = (np.concatenate(part)[order] for part in zip(*found, strict=True))
        log_proba, ends = log_proba[real].swapaxes(0, 1), np.cumsum(counts)[:-1]
        last_tests = real.sum(axis=1).cumsum()[ends - 1]
        by_view = np.split(log_proba if self.by_size else log_proba[0], last_tests, axis=-2)
        return list(zip(by_view, np.split(sure, ends), strict=True))

    def _log_proba(self, task: tuple[Indices, ...]) -> tuple[Floats, Mask]:
        """Return (views, samples, sizes, classes), and which views that is right for."""
        (whole, owners, left_out, tests), priors = task, self.learner.priors
        np.put_along_axis(labels := whole[owners], left_out, -1, axis=1)
        leaders, members = self.leaders(labels), members_of(labels, self.training.n_classes)
        density = log_densities(leaders, values_of(leaders, self.training.data.X, tests))
        chosen = 1.0 * (np.arange(density.shape[-1])[:, None] < self.learner.sizes)
        log_likelihood, sure = np.tensordot(density, chosen, 1).swapaxes(2, 3), leaders.sure
        if priors is None:
            priors = (sizes := members.sum(axis=2)[:, None, None]) / sizes.sum(3, keepdims=True)
        if self.witnesses:
            sure &= self.witnesses.find_ordinary(members, tests)
        return log_posterior(log_likelihood, priors), sure
