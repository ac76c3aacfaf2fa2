"""From the ``estimators`` argument to one naive Bayes classifier for each."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone

from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes.design.study import Checked
from bayesgenes.models import MODELS
from bayesgenes.models.plug_ins import PlugIn
from bayesgenes.predictors.naive_bayes import NaiveBayes

ESTIMATORS = ("mean-sd", "thompson", "median-mad", "trimmed", "huber", "student")


def classifiers_for(estimators: Any, pooled: bool, **parameters: Any) -> dict[str, NaiveBayes]:
    """Return a classifier by name. A ``NaiveBayes`` among the estimators keeps its parameters."""
    if not isinstance(estimators, Mapping):
        several = isinstance(estimators, Iterable) and not isinstance(estimators, str)
        listed = list(estimators) if several else [estimators]
        names = [each if isinstance(each, str) else name_of(each) for each in listed]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(
                f"estimators has several called {name_some(repeated)}. Pass a dict that gives "
                "each a name of its own."
            )
        estimators = dict(zip(names, listed, strict=True))
    if not estimators:
        raise ValueError(f"estimators is empty. Choose from {', '.join(ESTIMATORS)}.")
    return {name: _classifier(each, pooled, parameters) for name, each in estimators.items()}


def check_classifiers(classifiers: Mapping[str, NaiveBayes], data: Checked) -> None:
    """Refuse bad parameters before any work is done, and warn if X is on the wrong scale."""
    for name, classifier in classifiers.items():
        try:
            classifier.learner(data).settings.training(data)
        except ValueError as error:
            error.add_note(f"This is about the estimator {name!r}.")
            raise


def _classifier(estimator: Any, pooled: bool, parameters: Mapping[str, Any]) -> NaiveBayes:
    if isinstance(estimator, NaiveBayes):
        return clone(estimator)
    outliers = None
    if isinstance(estimator, str):
        if estimator == "thompson":
            estimator, outliers = "mean-sd", "thompson"
        if estimator not in MODELS:
            raise ValueError(
                f"estimators must be among {', '.join(dict.fromkeys([*ESTIMATORS, *MODELS]))}, or "
                f"be models such as bg.plug_in(function); got {estimator!r}."
            )
        estimator = MODELS[estimator]()
        if isinstance(estimator, PlugIn):
            estimator = type(estimator)(pooled=pooled)
    return NaiveBayes(model=estimator, outliers=outliers, **parameters)
