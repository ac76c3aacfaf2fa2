"""Saving a fitted classifier as model.json, and loading it again."""

import hashlib
import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bayesgenes import __version__
from bayesgenes._helpers.names import name_of
from bayesgenes.data import transforms
from bayesgenes.io.writes import write_together
from bayesgenes.predictors import schema
from bayesgenes.predictors.average.estimator import ModelAverage
from bayesgenes.predictors.encoding import MOST_ITEMS, NotStorable, decode, encode
from bayesgenes.predictors.naive_bayes import NaiveBayes
from bayesgenes.predictors.regression.estimators import ESTIMATORS

FORMAT, VERSION = "bayesgenes model", 2

_KINDS: dict[str, tuple[Any, dict[str, schema.Key]]] = {
    **{each.__name__: (each, schema.CLASSIFIER) for each in (NaiveBayes, ModelAverage)},
    **{each.__name__: (each, schema.REGRESSOR) for each in ESTIMATORS.values()},
}
_DAMAGE = LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted classifier to a JSON file that every later release can open.

    The file holds ids and fitted parameters: no code, no pickle and no sample. An earlier file at
    ``path`` is replaced only once the new one is complete.

    Parameters
    ----------
    model : NaiveBayes, a ModelAverage of any outcome, or a Pipeline of our transforms and one
        It may have been fitted with your own score, search, outlier rule or plug-in estimator,
        since predicting needs none of them. A model with a density of its own is refused.
    path : path

    Examples
    --------
    >>> import tempfile
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100)
    >>> fitted = bg.NaiveBayes(k=5).fit(data.X, data.y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bg.save_model(fitted, f"{folder}/model.json")
    ...     loaded = bg.load_model(f"{folder}/model.json")
    >>> np.allclose(loaded.predict_proba(data.X), fitted.predict_proba(data.X))
    True
    """
    write_together(Path(path).parent, {Path(path).name: as_json(model)})


def load_model(path: str | PathLike[str]) -> Any:
    """Read what ``save_model`` wrote. Nothing that the file names is ever imported or run.

    Returns
    -------
    estimator or Pipeline
        Fitted, as it was saved. A parameter that was an object comes back as its name in angle
        brackets: set it again before you refit.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a bayesgenes model, or is damaged: it is not JSON ({error}). "
            "Give the model.json that analyze or save_model wrote."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(
            f"{path} is JSON, but not a bayesgenes model. Give the model.json that analyze or "
            "save_model wrote."
        )
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from bayesgenes {document.get('written_by')}, "
            f"but bayesgenes {__version__} reads versions up to {VERSION}. Upgrade bayesgenes."
        )
    try:
        if version not in range(1, VERSION + 1):
            raise ValueError(f"there is no format version {version!r}")
        if document["sha256"] != _digest(document["model"]):
            raise ValueError("it has changed since it was saved")
        return _rebuild(document["model"])
    except _DAMAGE as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}. Copy it again, or fit it again.") from None


def as_json(model: Any) -> str:
    """Return the text of model.json."""
    is_pipeline = isinstance(model, Pipeline)
    *steps, (name, classifier) = model.steps if is_pipeline else [(None, model)]
    stored = {
        "classifier": {"step": name, **_describe(classifier)},
        "transforms": [{"step": name, **transforms.to_dict(step)} for name, step in steps],
    }
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    return _dumps({**header, "sha256": _digest(stored), "model": stored}) + "\n"


def _describe(classifier: Any) -> dict[str, Any]:
    kind = type(classifier).__name__
    known, keys = _KINDS.get(kind, (None, {}))
    if known is not type(classifier):
        raise ValueError(
            f"Cannot store a {kind}: model must be a NaiveBayes or a ModelAverage of any outcome, "
            "alone or at the end of a Pipeline of bayesgenes's transforms."
        )
    check_is_fitted(classifier)
    try:
        # One id of each type says as much as all of them.
        classes = [classifier.classes_] if "classes" in keys else []
        encode([*classes, *{type(g): g for g in classifier.all_genes_}.values()])
    except NotStorable as error:
        raise ValueError(
            f"Cannot store classes or gene ids of type {error}. Turn them into text, and fit again."
        ) from None
    try:
        fitted = schema.write(classifier, keys)
        schema.check(classifier, keys, {})
    except ValueError as error:
        raise ValueError(f"Cannot store this {kind}: {error}. Pickle it instead.") from None
    except NotStorable as error:
        settings = classifier.settings_
        raise ValueError(
            f"Cannot store model={settings['model']}, scoring={settings['scoring']}: predicting "
            f"needs custom code ({error}), and model.json holds only numbers. Use a built-in model "
            "or bg.plug_in, or pickle the classifier."
        ) from None
    return {
        "kind": kind,
        "parameters": {key: _parameter(v) for key, v in classifier.get_params(deep=False).items()},
        "settings": classifier.settings_,
        **fitted,
    }


def _parameter(value: Any) -> Any:
    try:
        return encode(value)
    except NotStorable:
        # The brackets keep a refit from mistaking it for the built-in setting of the same name.
        return f"<{name_of(value)}>"


def _rebuild(stored: dict[str, Any]) -> Any:
    part = {**stored["classifier"]}
    name, kind, parameters, settings = map(part.pop, ["step", "kind", "parameters", "settings"])
    known, keys = _KINDS[kind]
    classifier = known(**{key: decode(value) for key, value in parameters.items()})
    if not all(isinstance(text, str) for text in [name or "", *settings.values()]):
        raise ValueError("its step and settings must be text")
    classifier.__dict__.update(schema.read(part, keys), settings_=settings)
    schema.check(classifier, keys, {})
    classifier._remember(classifier.all_genes_, classifier.by_id_)
    if name is None:
        return classifier
    steps = [(step["step"], _transform(step)) for step in stored["transforms"]]
    return Pipeline([*steps, (name, classifier)])


def _transform(stored: dict[str, Any]) -> Any:
    """Rebuild a transform, and try it on a flat sample, which any sound one can take."""
    transform = transforms.from_dict(stored)
    if transform.n_features_in_ > MOST_ITEMS:
        raise ValueError(f"its {stored['kind']} has too many genes")
    with warnings.catch_warnings(action="ignore"):
        flat = transform.transform(np.full((1, transform.n_features_in_), 1000.0))
    if not np.isfinite(flat).all():
        raise ValueError(f"its {stored['kind']} does not give numbers")
    return transform


def _dumps(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), sort_keys=sort_keys)


def _digest(stored: Any) -> str:
    """A checksum of the content, which indenting or reordering the file does not change."""
    return hashlib.sha256(_dumps(stored, sort_keys=True).encode()).hexdigest()
