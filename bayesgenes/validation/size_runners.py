"""Runners that predict each fold at several numbers of genes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from bayesgenes._helpers.arrays import Indices
from bayesgenes.design.study import Checked
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.predictors.naive_bayes import NaiveBayes, NaiveLearner, check_sizes
from bayesgenes.scores.problem import Problem
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import Outcome
from bayesgenes.validation.runners import OurRunner, Runner, bind
from bayesgenes.validation.splits import Fold


class SizesRunner(OurRunner):
    """Fits ``NaiveBayes`` once in each fold, for all sizes."""

    learner: NaiveLearner

    def __init__(self, classifier: NaiveBayes, k: Any, data: Checked) -> None:
        learner = clone(classifier).set_params(k=k).learner(data)
        super().__init__(learner, type(classifier).__name__, data, None)
        self.sizes = learner.sizes

    def predict(self, training: Training, fold: Fold) -> Outcome:
        learnt_from, X_new = training.without(fold.left_out), training.raw(fold.test)
        return Outcome.of(self.learner.log_proba_by_size(learnt_from, X_new))


class RefittingRunner(Runner):
    """Fits any classifier afresh for each value of its parameter k."""

    def __init__(self, classifier: Any, k: Any, data: Checked, X: Any, seed: int) -> None:
        first = bind(classifier, data, X, seed)
        names = [name for name in classifier.get_params() if name.split("__")[-1] == "k"]
        if len(names) != 1:
            raise ValueError(
                f"error_curve needs a classifier with one parameter called k, but "
                f"{first.description} has {len(names)}. Put bg.GeneSelector in front of it."
            )
        self.sizes = check_sizes(k, len(data.genes), resolve())
        variants = (clone(classifier).set_params(**{names[0]: int(size)}) for size in self.sizes)
        self.runners = [bind(variant, data, X, seed) for variant in variants]
        self.training, self.description = first.training, first.description

    def predict(self, training: Training, fold: Fold) -> Outcome:
        predicted, score, known = zip(
            *(r.predict(training, fold) for r in self.runners), strict=True
        )
        return Outcome(np.stack(predicted), np.stack(score), known[0])


class LeakyRunner(SizesRunner):
    """Learns densities and temperature in the fold, but takes the genes from all samples."""

    def __init__(self, classifier: NaiveBayes, k: Any, data: Checked) -> None:
        super().__init__(classifier, k, data)
        settings = _LeakySettings(**vars(self.learner.settings), everything=self.training)
        self.learner = replace(self.learner, settings=settings)


@dataclass(frozen=True)
class _LeakySettings(Settings):
    everything: Training
    answers: dict[int, Indices] = field(default_factory=dict)

    def ranked(self, problem: Problem, k: int, n_reserves: int, seed: int) -> Indices:
        if k not in self.answers:
            whole = self.problem(self.everything, self.model.fit(self.everything))
            self.answers[k] = super().ranked(whole, k, n_reserves, seed)
        return self.answers[k]
