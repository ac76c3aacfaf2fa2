"""Anyone's scikit-learn classifier, fitted and called on one fold."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from bayesgenes._helpers.arrays import Floats, Indices

_METHODS = ("fit", "transform", "predict", "predict_proba", "decision_function", "score")


class Foreign:
    """Clones, fits and calls a classifier on the values and labels as given."""

    def __init__(self, classifier: Any, seed: int) -> None:
        # The class is asked too, as a stack has no ``predict`` until it is fitted.
        predicts = hasattr(classifier, "predict") or hasattr(type(classifier), "predict")
        if isinstance(classifier, type) or not predicts:
            raise _not_a_classifier(classifier)
        self.classifier, self.description = clone(classifier), " ".join(repr(classifier).split())
        parameters = self.classifier.get_params()
        is_stack = any(name.endswith("stack_method") for name in parameters)
        for name, value in parameters.items():
            # Unseeded steps would make the result depend on the workers' timing.
            if name.endswith("random_state") and value is None:
                self.classifier.set_params(**{name: seed})
            # Scores must be by class, not by pair. Only in a stack's members is that another model.
            if name.endswith("decision_function_shape") and ("final_" in name or not is_stack):
                self.classifier.set_params(**{name: "ovr"})
        self.config = get_config()  # which scikit-learn keeps by thread, so workers lack it

    def takes(self, name: str) -> bool:
        """Tell whether any step is given this part of the design."""
        with config_context(enable_metadata_routing=True):
            return bool(_wanted(_with_requests(deepcopy(self.classifier), [name]), "fit", [name]))

    def withholding(self, name: str, kind: Any) -> str | None:
        """Name a wrapper that keeps this part of the design from the predictions of a ``kind``."""
        with config_context(enable_metadata_routing=True):
            nest = _with_requests(deepcopy(self.classifier), [name])
            for part in (nest, *nest.get_params().values()):
                inner = part.get_params().values() if isinstance(part, BaseEstimator) else ()
                if not any(isinstance(each, kind) for each in inner) or isinstance(part, Pipeline):
                    continue
                # A search calls its estimator's ``score``, unless it has a scorer.
                is_search = hasattr(part, "param_grid") or hasattr(part, "param_distributions")
                if part.scoring if is_search else not _wanted(part, "predict", [name]):
                    return type(part).__name__
        return None

    def predict(
        self,
        X_train: Any,
        labels_train: Any,
        X_test: Any,
        classes: np.ndarray | None,
        train_metadata: Mapping[str, Any],
        test_metadata: Mapping[str, Any],
    ) -> Any:
        """Return the fields of ``Predictions`` or, without ``classes``, numbers and their model.

        The metadata, such as ``groups``, go to every step and splitter that takes them.
        """
        names = [name for name, values in train_metadata.items() if values is not None]
        with config_context(enable_metadata_routing=True):
            model = _with_requests(deepcopy(self.classifier), names)
            is_routed = bool(_wanted(model, "fit", names) | _wanted(model, "predict", names))
        config = self.config | ({"enable_metadata_routing": True} if is_routed else {})

        def call(method: str, *data: Any, metadata: Mapping[str, Any] = test_metadata) -> Any:
            with config_context(**config):
                wanted = _wanted(model, method, names) & metadata.keys() if is_routed else ()
                return getattr(model, method)(*data, **{name: metadata[name] for name in wanted})

        call("fit", X_train, labels_train, metadata=train_metadata)
        if is_routed:  # a search routes nothing to the predictions of its winner
            model = getattr(model, "best_estimator_", model)
        if not hasattr(model, "predict"):
            raise _not_a_classifier(self.classifier)
        if classes is None:
            return call("predict", X_test), innermost(model)[0]
        return predictions_of(model, lambda method: call(method, X_test), classes)


def innermost(model: Any) -> tuple[Any, list[Any]]:
    """Return what predicts in a fitted nest of pipelines and searches, and the steps before it."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return model, []
    last, steps = innermost(model[-1])
    return last, [model[:-1]] * (len(model) > 1) + steps


def predictions_of(
    model: Any, call: Callable[[str], Any], classes: np.ndarray
) -> tuple[Indices, Floats, bool]:
    """Return the fields of ``Predictions``. ``call`` runs a method of the model on the samples."""
    codes = pd.Index(classes)
    predicted = codes.get_indexer(call("predict"))
    if (predicted < 0).any():
        raise ValueError(f"{type(model).__name__} predicts values that are not classes of y.")
    score = np.full((len(predicted), len(codes)), -np.inf)
    has_probabilities = hasattr(model, "predict_proba")
    seen = codes.get_indexer(getattr(model, "classes_", codes))
    if has_probabilities:
        with np.errstate(divide="ignore"):
            score[:, seen] = np.log(call("predict_proba"))
    elif hasattr(model, "decision_function"):
        margin = call("decision_function")
        score[:, seen] = np.column_stack([-margin, margin]) if margin.ndim == 1 else margin
    else:
        score = np.eye(len(codes))[predicted]
    return predicted, score, has_probabilities


def _not_a_classifier(given: Any) -> ValueError:
    return ValueError(f"The classifier must be an instance with fit and predict; got {given!r}.")


def _wanted(model: Any, method: str, names: Collection[str]) -> set[str]:
    return get_routing_for_object(model).consumes(method, names) if names else set()


def _with_requests(part: Any, names: Collection[str]) -> Any:
    """Have every estimator in a nest request the metadata that its methods take by name.

    scikit-learn routes nothing in a nest if one estimator has not said what it wants, or cannot.
    """
    if isinstance(part, list | tuple | dict):
        for inner in part.values() if isinstance(part, dict) else part:
            _with_requests(inner, names)
    if not names or isinstance(part, type) or not hasattr(part, "get_params"):
        return part
    parameters = _with_requests(part.get_params(deep=False), names)
    if parameters.keys() & {"param_grid", "param_distributions"}:
        _accept_all(part.estimator, names)
    if "stack_method" in parameters:
        _shield_final(part, names)
    try:
        requests, is_changed = get_routing_for_object(part), False
    except NotImplementedError:  # AdaBoost
        requests, is_changed = MetadataRequest(type(part).__name__), True
    own = requests
    if isinstance(requests, MetadataRouter):  # which may take metadata itself, too
        own = next((pair.router for name, pair in requests if name == "$self_request"), None)
    for method in _METHODS if own is not None else ():
        taken = signature(getattr(part, method)).parameters if hasattr(part, method) else {}
        for name in taken.keys() & names:
            if getattr(own, method).requests.get(name) is None:
                getattr(own, method).add_request(param=name, alias=True)
                is_changed = True
    if is_changed:
        _override(part, get_metadata_routing=lambda _: requests)
    return part


def _accept_all(pipeline: Any, names: Collection[str]) -> None:
    """Let a search swap the steps of a pipeline, which refuses metadata that no step requests."""
    if not isinstance(pipeline, Pipeline):
        return
    sink, mapping, own = MetadataRequest("sink"), MethodMapping(), type(pipeline)
    for method in ("fit", "score"):
        mapping.add(caller=method, callee=method)
        for name in names:
            getattr(sink, method).add_request(param=name, alias=True)

    def routing(self: Pipeline) -> MetadataRouter:
        return own.get_metadata_routing(self).add(method_mapping=mapping, __sink=sink)

    _override(pipeline, get_metadata_routing=routing)


def _shield_final(stack: Any, names: Collection[str]) -> None:
    """Keep from a stack's last estimator what it does not request, as the stack gives it all."""
    if stack.final_estimator is None:
        stack.final_estimator = LogisticRegression()
    own = type(stack.final_estimator)
    unwanted = set(names) - _wanted(stack.final_estimator, "fit", names)

    def fit(self: Any, X: Any, y: Any, **given: Any) -> Any:
        return own.fit(self, X, y, **{name: given[name] for name in given.keys() - unwanted})

    _override(stack.final_estimator, fit=fit)


def _override(part: Any, **methods: Any) -> None:
    # On a class of its own, because that alone survives ``clone``.
    part.__class__ = type(type(part).__name__, (type(part),), methods)
