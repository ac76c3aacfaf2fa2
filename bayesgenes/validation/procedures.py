"""A classifier, ours or anyone's, as something that learns on a fold and predicts its test rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import name_some
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.matrix import check_matrix
from bayesgenes.data.transforms import Transform
from bayesgenes.design.splits import Fold
from bayesgenes.design.study import Checked
from bayesgenes.predictors.base import Classifier, Learner
from bayesgenes.predictors.regression.estimators import Regressor
from bayesgenes.predictors.regression.learner import RegressionLearner
from bayesgenes.predictors.scale import Witnesses, silenced
from bayesgenes.training.adjustment import for_prediction
from bayesgenes.training.view import New, Training
from bayesgenes.training.views import Views
from bayesgenes.validation.foreign import Foreign
from bayesgenes.validation.plain import PlainFolds
from bayesgenes.validation.predictions import OutOfFold, Predictions


@dataclass(frozen=True, eq=False)
class Procedure:
    """``predict(fold, test)`` learns from a fold of ``training``, and predicts those rows.

    ``plain``, if there is one, gives the same for most folds, many at a time.
    """

    training: Training
    description: str
    predict: Callable[[Training, Indices], Predictions]
    plain: PlainFolds | None = None

    def run(self, folds: Sequence[Fold], n_jobs: int | None) -> OutOfFold:
        """Predict every fold of the bound data."""
        return self.runs([(self.training, folds)], n_jobs)[0]

    def runs(
        self,
        labelled: Sequence[tuple[Training, Sequence[Fold]]],
        n_jobs: int | None,
        like: Sequence[Training] | None = None,
    ) -> list[OutOfFold]:
        """Predict the folds of each of some relabelled views. ``like`` is as in ``Views``."""
        runs, quick = [], self.plain and self.plain.predictions(labelled, n_jobs)
        for (training, folds), found in zip_longest(labelled, quick or ()):
            tests = [fold.test for fold in folds]
            if found is None:
                by_fold = self._fit(training, folds, n_jobs, like)
            elif found[1].all():
                by_fold = [Predictions.of(found[0])]
            else:
                parts = np.split(found[0], np.cumsum([*map(len, tests)])[:-1], axis=-2)
                by_fold, rest = [*map(Predictions.of, parts)], np.flatnonzero(~found[1]).tolist()
                fitted = self._fit(training, [folds[i] for i in rest], n_jobs)
                for i, own in zip(rest, fitted, strict=True):
                    by_fold[i] = own
            runs.append(OutOfFold.join(tests, by_fold, training.data))
        return runs

    def _fit(
        self, training: Training, folds: Sequence[Fold], n_jobs: int | None, like: Any = None
    ) -> list[Predictions]:
        views, tests = replace(Views.of_folds(training, folds), like=like), [f.test for f in folds]
        try:
            return views.map(partial(_on_fold, self.predict, tests), n_jobs, "folds")
        except ValueError as error:
            if shortage := _shortage(views):
                error.add_note(shortage)
            raise

    def unguarded(self) -> "Procedure":
        """Return a ``plain`` procedure that reads held-out samples as they are, however odd."""
        assert self.plain is not None
        predict = partial(_as_they_are, self.plain.learner)
        return replace(self, predict=predict, plain=self.plain._replace(witnesses=None))


def procedure_of(classifier: Any, whole: Training, named: bool, seed: int) -> Procedure:
    """Bind a classifier to the samples. ``named`` says whether X had named columns."""
    classifies = isinstance(classifier, BaseEstimator) and is_classifier(classifier)
    if classifies and not whole.categorical:
        raise whole.design.outcome.needs_classes(type(classifier).__name__)
    transforms, ours = own_parts(classifier, Regressor)
    if ours is not None:
        learner = ours.learner(whole.data)
        training = learner.settings.training(whole.data, whole, raw=bool(transforms))
        predict = partial(forecast, learner, transforms, None)
        return Procedure(training, _after(repr(ours), transforms), predict)
    transforms, ours = own_parts(classifier)
    if ours is not None:
        learner = ours.learner(whole.data)
        own = of_learner(ours, learner, transforms, whole, partial(log_proba_of, learner))
        return own if transforms else replace(own, plain=PlainFolds.of(learner, own.training))
    foreign = Foreign(classifier, seed)
    if "covariates" in whole.data.given and (
        wrapper := foreign.withholding("covariates", Classifier | Regressor)
    ):
        raise ValueError(
            f"{wrapper} passes no covariates to the predictions of the classifier inside it, which "
            "needs them. Use the classifier alone or in a pipeline, or in a search with the "
            "default scoring."
        )
    if "covariates" in whole.data.given and not foreign.takes("covariates"):
        warnings.warn(
            f"{foreign.description} takes no covariates, so it learns from the genes as they are. "
            "Put bg.GeneSelector in front of it to choose its genes with them.",
            stacklevel=3,
        )
    return Procedure(whole, foreign.description, partial(_foreign, foreign, named))


def own_parts(classifier: Any, base: type = Classifier) -> tuple[list[Transform], Any]:
    """Split our classifier from our transforms before it; None if any part is someone else's."""
    steps = classifier.steps if type(classifier) is Pipeline else [(None, classifier)]
    *transforms, last = (step for _, step in steps)
    # A subclass may have changed fit or predict, and then its learner is not the whole story.
    methods = ("fit", "predict", "predict_proba", "predict_log_proba")
    is_ours = all(getattr(type(last), m, None) is getattr(base, m, None) for m in methods)
    if is_ours and all(isinstance(step, Transform) for step in transforms):
        return transforms, last
    return [], None


def of_learner(
    classifier: Classifier,
    learner: Learner,
    transforms: list[Transform],
    whole: Training,
    log_proba: Callable[[Training, New], Floats],
) -> Procedure:
    """Bind one of our learners, behind transforms that each fold learns afresh."""
    settings = learner.settings
    training = settings.training(whole.data, whole, raw=bool(transforms))
    description = _after(f"{type(classifier).__name__} ({settings})", transforms)
    witnesses = None if transforms else Witnesses.of(training)
    predict = partial(_own, learner, transforms, witnesses, log_proba)
    return Procedure(training, description, predict)


def _after(name: str, transforms: list[Transform]) -> str:
    return " after ".join([name, *map(repr, reversed(transforms))])


def forecast(
    learner: RegressionLearner,
    transforms: list[Transform],
    among: Indices | None,
    fold: Training,
    test: Indices,
) -> Predictions:
    """Learn from a fold, ``among`` some genes or all, and predict the test rows."""
    fold = _transformed(transforms, fold)
    rule = learner.learn(fold, among)
    found = rule.predict(fold.new(test))[0]
    return Predictions.of_numbers(fold.data.design.outcome, rule.link, *found[:3])


def _transformed(transforms: list[Transform], fold: Training) -> Training:
    for transform in transforms:  # which treats each sample alone, so all can go through at once
        data, strata = fold.data, fold.design.outcome.strata
        values = clone(transform).learnt_from(data.X, data.genes, fold.rows, strata)
        fold = fold.with_values(check_matrix(values)[0])
    return fold


def _on_fold(predict: Any, tests: list[Indices], fold: Training, index: int) -> Predictions:
    return predict(fold, tests[index])


def log_proba_of(learner: Learner, fold: Training, new: New) -> Floats:
    return learner.learn(fold).log_proba(new)


def _as_they_are(learner: Learner, fold: Training, test: Indices) -> Predictions:
    return Predictions.of(log_proba_of(learner, fold, fold.new(test)))


def _own(
    learner: Learner,
    transforms: list[Transform],
    witnesses: Witnesses | None,
    log_proba: Any,
    fold: Training,
    test: Indices,
) -> Predictions:
    fold = _transformed(transforms, fold)
    new, adjusts = fold.new(test), fold.data.design.sheet.size
    clear = (
        witnesses
        and not adjusts
        and witnesses.are_ordinary(fold.ungrouped(), test, not learner.is_plain)
    )
    if clear or (scale := learner.scale(fold, witnesses)) is None:
        return Predictions.of(log_proba(fold, new))
    adjustment = for_prediction(fold, counts=False)[1]
    placed = scale.place(adjustment.moved(new, -1) if adjustment else new, adjustment)
    found = log_proba(fold, placed.unshifted(new))
    found = silenced(found, placed.off, partial(learner.class_priors, fold))
    return Predictions.of(found)._replace(n_off=int(placed.off.sum()))


def _foreign(foreign: Foreign, named: bool, fold: Training, test: Indices) -> Predictions:
    data, parts = fold.data, []
    for rows in (fold.rows, test):
        X, design = data.X[rows], {name: given.iloc[rows] for name, given in data.given.items()}
        design |= {} if data.groups is None else {"groups": data.groups[rows]}
        parts.append((as_frame(X, data.samples[rows], data.genes) if named else X, design))
    (X_train, known), (X_test, new) = parts
    if "covariates" in known:
        known["covariates"], new["covariates"] = _as_seen(
            known["covariates"], new["covariates"], data
        )
    if not fold.categorical:
        y = fold.design.outcome.for_others()
        predicted, last = foreign.predict(X_train, y, X_test, None, known, new)
        link = last.predictor_.link if isinstance(last, Regressor) else None
        return Predictions.of_numbers(data.design.outcome, link, predicted)
    labels = data.classes[fold.y]
    return Predictions(*foreign.predict(X_train, labels, X_test, data.classes, known, new))


def _as_seen(train: pd.DataFrame, test: pd.DataFrame, data: Checked) -> tuple[Any, Any]:
    """A fold may lack a rare level. It is read as the commonest, and a constant is left out."""
    terms = data.design.terms
    for name, levels in zip(terms.names, terms.levels, strict=True):
        if levels:
            known = test[name].isin(train[name])
            test = test.assign(**{name: test[name].where(known, train[name].mode()[0])})
    varying = train.columns[train.nunique() > 1]
    return (train[varying], test[varying]) if len(varying) else (None, None)


def _shortage(folds: Views) -> str | None:
    """Say what a fold lacks, since an error about its samples would read as one about them all."""
    for fold in folds:
        if fold.groups is not None and not np.ptp(fold.groups):
            return (
                "A fold of the cross-validation trains on one group, so nothing can be tuned in "
                "it. Use NaiveBayes with a fixed k and calibrate=False, or smaller groups."
            )
        if len(scarce := fold.data.classes[fold.class_counts < 2]):
            return (
                f"A fold of the cross-validation trains on under 2 samples of {name_some(scarce)}."
            )
    return None
