"""Train on a fold and predict its held-out samples, with our classifiers or anyone's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import name_some
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.study import Checked
from bayesgenes.predictors.base import Classifier, Learner
from bayesgenes.training.view import Training
from bayesgenes.validation.foreign import Foreign
from bayesgenes.validation.predictions import Outcome, OutOfFold
from bayesgenes.validation.splits import Fold


class Runner(ABC):
    """A classifier bound to the data that it will be validated on."""

    training: Training
    description: str

    @abstractmethod
    def predict(self, training: Training, fold: Fold) -> Outcome:
        """Learn without the fold's left-out rows, and predict its test rows."""

    def run(
        self, folds: Sequence[Fold], n_jobs: int | None, training: Training | None = None
    ) -> OutOfFold:
        """Predict every fold of the bound data, or of a relabelled view of it."""
        training = training or self.training
        try:
            outcomes = run_tasks(self.predict, training, folds, n_jobs, "folds")
        except ValueError as error:
            if shortage := _shortage(training, folds):
                error.add_note(shortage)
            raise
        return OutOfFold.join([fold.test for fold in folds], outcomes, training.data)


def _shortage(training: Training, folds: Sequence[Fold]) -> str | None:
    """Say what a fold lacks, since an error about its samples would read as one about them all."""
    for fold in folds:
        left = training.without(fold.left_out)
        if left.groups is not None and not np.ptp(left.groups):
            return (
                "A fold of the cross-validation trains on one group, so nothing can be tuned in "
                "it. Use NaiveBayes with a fixed k and calibrate=False, or smaller groups."
            )
        if len(scarce := training.data.classes[left.class_counts < 2]):
            return (
                f"A fold of the cross-validation trains on under 2 samples of {name_some(scarce)}."
            )
    return None


def bind(classifier: Any, data: Checked, X: Any, seed: int, like: Training | None = None) -> Runner:
    """Return the runner for a classifier, sharing the sums and sorting of ``like`` if given."""
    if is_ours(classifier):
        return OurRunner(classifier.learner(data), type(classifier).__name__, data, like)
    return ForeignRunner(classifier, data, has_named_columns(X), seed)


def is_ours(classifier: Any) -> bool:
    """Whether its learner is the whole story: a subclass may have changed fit or predict."""
    methods = ("fit", "predict", "predict_proba", "predict_log_proba")
    return all(getattr(type(classifier), m, None) is getattr(Classifier, m) for m in methods)


class OurRunner(Runner):
    def __init__(self, learner: Learner, name: str, data: Checked, like: Training | None) -> None:
        self.learner, settings = learner, learner.settings
        own = settings.training(data)  # which also warns of values on the wrong scale
        self.training = own if like is None else like.with_outliers(settings.outliers)
        self.description = f"{name} ({settings})"

    def predict(self, training: Training, fold: Fold) -> Outcome:
        predictor = self.learner.learn(training.without(fold.left_out))
        return Outcome.of(predictor.log_proba(training.raw(fold.test)))


class ForeignRunner(Runner):
    def __init__(self, classifier: Any, data: Checked, named: bool, seed: int) -> None:
        self.foreign, self.named = Foreign(classifier, seed), named
        self.training, self.description = Training(data), self.foreign.description

    def predict(self, training: Training, fold: Fold) -> Outcome:
        data, train = training.data, training.without(fold.left_out).rows
        (X_train, known), (X_test, new) = (self._rows(data, rows) for rows in (train, fold.test))
        labels = data.classes[data.y[train]]
        return Outcome(*self.foreign.predict(X_train, labels, X_test, data.classes, known, new))

    def _rows(self, data: Checked, rows: Indices) -> tuple[Any, dict[str, Any]]:
        X = as_frame(data.X[rows], data.samples[rows], data.genes) if self.named else data.X[rows]
        return X, {} if data.groups is None else {"groups": data.groups[rows]}
