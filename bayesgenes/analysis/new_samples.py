"""A saved model on samples that were read from a file."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.results import name_some
from bayesgenes.analysis.controls import reference_for
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.ids import match
from bayesgenes.data.matrix import check_matrix
from bayesgenes.data.scale import LARGEST_LOG
from bayesgenes.design.measured import as_measured
from bayesgenes.io.annotation import REPEATED
from bayesgenes.io.labels import meaning
from bayesgenes.predictors.cohort import FEWEST_SAMPLES
from bayesgenes.predictors.matching import unusable
from bayesgenes.predictors.reading import OFF_SCALE_SHARE
from bayesgenes.validation.evaluation import Evaluation, evaluate


def classifier_of(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


class Classified(NamedTuple):
    """The ``table`` of predictions, what to say of it, and the ``model`` that made it.

    ``values`` are the samples' after the model's transform, and ``doubts`` were given as warnings.
    """

    table: pd.DataFrame
    lines: list[str]
    model: Any
    evaluation: Any
    values: pd.DataFrame
    doubts: Sequence[str] = ()


def classify(
    model: Any, data: Dataset, adapt: bool | None = None, priors: Any = None, reference: Any = None
) -> Classified:
    """Predict, after adapting if that is needed, and score the samples whose class is known."""
    classifier, (X, is_logged) = classifier_of(model), _values(model, data)
    lines, is_raw = [], _looks_raw(classifier, X)
    n_units = len(X) if data.groups is None else len(set(data.groups))  # a patient is no cohort
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # diagnose gives them
        needs = classifier.needs_adapting(X, **data.design) and not is_logged and not is_raw
        may = needs and n_units >= FEWEST_SAMPLES and not _is_mixed(classifier, X, data)
        if adapt or (adapt is None and (priors or may)):
            classifier = classifier.adapt(X, _by_class(priors, classifier.classes_), **data.design)
            model = _ending_in(classifier, model)
            shares = zip(classifier.classes_, classifier.class_prior_, strict=True)
            lines.append(
                "These samples are not on the scale of the training data. "
                * needs
                + "The model was adapted to them, without their labels, taking the classes' "
                f"shares to be {', '.join(f'{name} {share:.0%}' for name, share in shares)}."
                + " That assumes one laboratory, and every class among them. If you know the "
                "shares even roughly, give --share." * (not priors)
            )
            needs = False
        probabilities = classifier.predict_proba(X, **data.design)

    table, names = classifier.diagnose(X, **data.design), [f"p_{c}" for c in classifier.classes_]
    # A class may be called "typical".
    table = table.rename(columns={name: f"{name}_of_class" for name in names})
    table[names] = probabilities
    silenced = table["off_scale"] & bool(classifier.scale_)
    table["predicted"] = table["predicted"].astype(object).mask(silenced)
    table["off_scale"] |= is_logged
    doubts = _warn(table, classifier, X, is_logged, is_raw, needs)

    predicted = table["predicted"].dropna().astype(str)
    counts = ", ".join(f"{c} {(predicted == str(c)).sum():,}" for c in classifier.classes_)
    lines.append(f"Predicted {len(predicted):,} sample{'s' * (len(predicted) != 1)}: {counts}.")
    if data.y is None:
        return Classified(table, lines, model, None, X)
    if (measured := as_measured(data.y)) is not None:
        raise measured.needs_classes("Scoring this model", "Give the column of classes as label=.")
    table.insert(0, "class", data.y)
    evaluation, scored = _scored(classifier, X, data, reference, ~silenced.to_numpy())
    return Classified(table, lines + scored, model, evaluation, X, doubts)


def forecast(model: Any, data: Dataset, adapt: bool | None = None) -> Classified:
    """Do as ``classify`` does, with a model of a continuous or survival outcome."""
    last, (X, is_logged) = classifier_of(model), _values(model, data)
    lines = []
    n_units = len(X) if data.groups is None else len(set(data.groups))
    rule = last.predictor_
    # Standardising cannot make logarithms of raw values, nor undo a second logarithm.
    if is_logged or _is_raw(rule.mean.max(initial=0), X):
        raise ValueError(
            "These values are not of the kind that the model was fitted to: one is logged, and the "
            "other is not. Give it values like those of training."
        )
    needs = n_units >= FEWEST_SAMPLES and last.needs_adapting(X, **data.design)
    if adapt or (adapt is None and needs):
        model = _ending_in(last := last.adapt(X, **data.design), model)
        lines.append(
            "These samples are not on the scale of the training data. " * needs
            + "The model was adapted to them, taking their outcomes to be spread as in training."
        )
    last.predict(X, **data.design)  # which warns, or refuses
    table = last.diagnose(X, **data.design)
    lines.append(f"Predicted {len(X):,} sample{'s' * (len(X) != 1)}.")
    if data.y is None:
        return Classified(table, lines, model, None, X)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        run = evaluate(last, X, last.require_own(data.y), **data.design)
    lines.append(f"{run.NAME} {run.performance:.2f}.")
    return Classified(pd.concat([data.y.to_frame(), table], axis=1), lines, model, run, X)


def _ending_in(last: Any, model: Any) -> Any:
    steps = getattr(model, "steps", None)
    return Pipeline([*steps[:-1], (steps[-1][0], last)]) if steps else last


def _values(model: Any, data: Dataset) -> tuple[pd.DataFrame, bool]:
    """Return what the classifier is to read, and whether logarithms were logged again."""
    classifier = classifier_of(model)
    # The reader has numbered the copies of an id, which would pass for knowing which is which.
    numbered = data.genes.get("id", data.X.columns)
    repeated = data.genes.get(REPEATED, np.zeros(len(numbered), bool))
    columns = np.where(
        repeated, pd.Index(numbered).str.replace(r"#\d+$", "", regex=True), data.X.columns
    )
    # Ids in a file are text, whatever they were in the session that saved the model.
    X = data.X.set_axis(columns, axis=1).rename(columns={str(g): g for g in classifier.all_genes_})
    if not classifier.by_id_:
        X = data.X.set_axis(range(X.shape[1]), axis=1)
        warnings.warn("The model has no gene ids, so genes are matched by position.", stacklevel=2)
    is_logged = False
    for _, transform in getattr(model, "steps", [])[:-1]:
        is_logged |= transform.seems_logged(check_matrix(X)[0])
        X = transform.transform(X)
    return X, is_logged


def _is_mixed(classifier: Any, X: pd.DataFrame, data: Dataset) -> bool:
    """Tell whether a good part of the file is from the training laboratory, and needs nothing."""
    home = ~classifier.diagnose(X, **data.design)["off_scale"].to_numpy()
    if home.sum() < max(FEWEST_SAMPLES, len(X) / 5):
        return False
    design = {name: part[home] for name, part in data.design.items() if part is not None}
    return not classifier.needs_adapting(X[home], **design)


def _looks_raw(classifier: Any, X: pd.DataFrame) -> bool:
    return bool(classifier.profile_) and _is_raw(classifier.profile_.means.max(), X)


def _is_raw(highest: float, X: pd.DataFrame) -> bool:
    """Tell whether values are large and skewed, where training's ``highest`` was a logarithm."""
    means = X.mean().dropna()
    return bool(means.max() > LARGEST_LOG >= highest and means.mean() > 1.5 * abs(means.median()))


def _by_class(priors: dict[str, float] | None, classes: np.ndarray) -> Any:
    labels = {str(label): label for label in classes}
    return priors and {labels.get(name, name): share for name, share in priors.items()}


def _warn(
    table: pd.DataFrame,
    classifier: Any,
    X: pd.DataFrame,
    is_logged: bool,
    is_raw: bool,
    needs: bool,
) -> list[str]:
    found = match(X.columns, classifier.all_genes_)[0][classifier.predictor_.genes]
    blank = X.iloc[:, found[found >= 0]].isna().to_numpy().all(axis=1)
    if (
        len(found)
        and blank.all()
        and np.allclose(table["probability"], max(classifier.class_prior_))
    ):
        raise unusable(classifier.genes_)
    off, ordinary = table["off_scale"], ~table["off_scale"]
    remedy = "Are they on the scale of the file that the model was fitted to?"
    if is_raw:
        remedy = "They look like raw values, but the model was fitted to logarithms: log them."
    elif needs:
        remedy += f" A model can be adapted to {FEWEST_SAMPLES} or more samples of one laboratory."
    doubts = {
        f"Off the scale of the training data: {{}}. {remedy}": off & (not is_logged),
        f"As a cohort, {{}} differ from the training data. {remedy}": ordinary
        & (needs and not off.any()),
        "A shift common to all their genes was taken from {}.": ordinary & (table["shift"] != 0),
        "Over a quarter of the model's genes fit no class in {}.": ordinary
        & (table["set_aside"] > OFF_SCALE_SHARE),
        "Distrust the predictions for {}: they resemble no class.": ordinary
        & table["resembles_no_class"],
        "None of the model's genes has a value in {}, so only the class priors were used.": blank,
    }
    said = [text.format(name_some(table.index[own])) for text, own in doubts.items() if own.any()]
    for text in said:
        warnings.warn(text, stacklevel=3)
    return said


def _scored(
    classifier: Any, X: pd.DataFrame, data: Dataset, reference: Any, answered: np.ndarray
) -> tuple[Evaluation | None, list[str]]:
    """Evaluate the samples that got an answer, and are labelled with a class of the model."""
    labels, given = {str(label): label for label in classifier.classes_}, pd.Series(data.y)
    # Another file may write TUMOR for the model's Tumor, unless the model tells those apart.
    spellings, truth = {meaning(name): name for name in labels}, given.astype(str)
    if len(spellings) == len(labels):
        truth = truth.map(lambda label: spellings.get(meaning(label), label))
    known, evaluation, lines = truth.isin(labels).to_numpy(), None, []
    if (used := known & answered).any():
        design = {name: part[used] for name, part in data.design.items() if part is not None}
        reference = reference_for(pd.Series(classifier.classes_), labels.get(reference, reference))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            y = truth[used].map(labels).to_numpy()
            evaluation = evaluate(classifier, X[used], y, **design, reference=reference[0])
        right = np.sum(evaluation.misses == 0)
        lines.append(
            f"{right:,} of {used.sum():,} are right. Error {evaluation.error_interval:.0%}. "
            f"The baseline, always predicting the largest class, is {evaluation.baseline:.0%}."
        )
    if not known.all():
        lines.append(
            f"Not scored: {(~known).sum():,} labelled {name_some(truth[~known].unique())}, "
            f"since the model's classes are {name_some(labels)}."
        )
    if not answered.all():
        lines.append(f"Not scored: {(~answered).sum():,} off the scale.")
    return evaluation, lines
