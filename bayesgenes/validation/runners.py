"""Train on a fold and predict its held-out samples, with our classifiers or anyone's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    LeavePGroupsOut,
    StratifiedGroupKFold,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import name_some
from bayesgenes.design.study import Checked
from bayesgenes.predictors.base import Classifier, Learner
from bayesgenes.training.view import Training
from bayesgenes.validation.predictions import Outcome, OutOfFold
from bayesgenes.validation.splits import Fold

_GROUP_SPLITTERS = (
    GroupKFold, GroupShuffleSplit, LeaveOneGroupOut, LeavePGroupsOut, StratifiedGroupKFold
)  # fmt: skip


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
    if isinstance(classifier, type) or not hasattr(classifier, "predict"):
        raise ValueError(
            f"The classifier must be an instance with fit and predict; got {classifier!r}."
        )
    return ForeignRunner(classifier, data, isinstance(X, pd.DataFrame), seed)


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
    """Clones, fits and calls a scikit-learn classifier on the values and labels as given."""

    def __init__(self, classifier: Any, data: Checked, as_frame: bool, seed: int) -> None:
        self.classifier, self.as_frame = clone(classifier), as_frame
        # Unseeded steps would make the result depend on the workers' timing.
        parameters = self.classifier.get_params()
        unseeded = [p for p, v in parameters.items() if p.endswith("random_state") and v is None]
        self.classifier.set_params(**dict.fromkeys(unseeded, seed))
        self.training, self.description = Training(data), " ".join(repr(classifier).split())
        self.config = get_config()  # which scikit-learn keeps by thread, so workers lack it

    def predict(self, training: Training, fold: Fold) -> Outcome:
        with config_context(**self.config):
            return self._predict(training, fold)

    def _predict(self, training: Training, fold: Fold) -> Outcome:
        data, train = training.data, training.without(fold.left_out).rows
        fitted = clone(self.classifier)
        keywords = (
            {} if data.groups is None else dict.fromkeys(_group_routes(fitted), data.groups[train])
        )
        fitted.fit(self._rows(data, train), data.classes[data.y[train]], **keywords)

        X_test, codes = self._rows(data, fold.test), pd.Index(data.classes)
        predicted = codes.get_indexer(fitted.predict(X_test))
        if (predicted < 0).any():
            raise ValueError(f"{self.description} predicts values that are not classes of y.")
        score = np.full((len(predicted), len(codes)), -np.inf)
        has_probabilities = hasattr(fitted, "predict_proba")
        seen = codes.get_indexer(getattr(fitted, "classes_", codes))
        if has_probabilities:
            with np.errstate(divide="ignore"):
                score[:, seen] = np.log(fitted.predict_proba(X_test))
        elif hasattr(fitted, "decision_function"):
            margin = fitted.decision_function(X_test)
            score[:, seen] = np.column_stack([-margin, margin]) if margin.ndim == 1 else margin
        else:
            score = np.eye(len(codes))[predicted]
        return Outcome(predicted, score, has_probabilities)

    def _rows(self, data: Checked, rows: Indices) -> Floats | pd.DataFrame:
        if not self.as_frame:
            return data.X[rows]
        build = pd.DataFrame.sparse.from_spmatrix if sparse.issparse(data.X) else pd.DataFrame
        return build(data.X[rows], index=data.samples[rows], columns=data.genes)


def _group_routes(estimator: Any) -> list[str]:
    """Return the keywords of ``fit`` through which groups reach an estimator's inner folds."""
    routing = get_config()["enable_metadata_routing"]
    if routing and get_routing_for_object(estimator).consumes("fit", ["groups"]):
        return ["groups"]
    if isinstance(estimator, Pipeline) and not routing:
        return [
            f"{name}__{route}" for name, step in estimator.steps for route in _group_routes(step)
        ]
    takes_groups = hasattr(estimator, "fit") and has_fit_parameter(estimator, "groups")
    splits_by_group = isinstance(getattr(estimator, "cv", None), _GROUP_SPLITTERS)
    return ["groups"] if takes_groups or splits_by_group else []
