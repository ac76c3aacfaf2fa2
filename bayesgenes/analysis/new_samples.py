"""A saved model on samples that were read from a file."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.results import name_some
from bayesgenes.data.dataset import Dataset


def classifier_of(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def classify(model: Any, data: Dataset) -> pd.DataFrame:
    """Return ``diagnose`` with the probability of each class, and the true class if it is known."""
    classifier = classifier_of(model)
    # Ids in a file are text, whatever they were in the session that saved the model.
    X = data.X.rename(columns={str(gene): gene for gene in classifier.all_genes_})
    if not classifier.by_id_:
        X = data.X.set_axis(range(X.shape[1]), axis=1)
        warnings.warn("The model has no gene ids, so genes are matched by position.", stacklevel=2)
    for _, transform in getattr(model, "steps", [])[:-1]:
        X = transform.transform(X)

    table = classifier.diagnose(X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the column off_scale says the same
        for name, column in zip(classifier.classes_, classifier.predict_proba(X).T, strict=True):
            table[f"p_{name}"] = column
    if data.y is not None:
        table.insert(0, "class", data.y)

    doubts = {
        "Over a quarter of the model's genes fit no class in {}. Are these samples on the scale of "
        "the file that the model was fitted to?": table["off_scale"],
        "Distrust the predictions for {}: they resemble no class.": table["resembles_no_class"]
        & ~table["off_scale"],
    }
    for doubt, samples in doubts.items():
        if samples.any():
            warnings.warn(doubt.format(name_some(table.index[samples])), stacklevel=2)
    return table


def summary(table: pd.DataFrame, classes: np.ndarray) -> list[str]:
    """Count the predictions, and how many are right."""
    names, predicted = [str(name) for name in classes], table["predicted"].astype(str)
    counts = ", ".join(f"{name} {(predicted == name).sum():,}" for name in names)
    lines = [f"Predicted {len(table):,} samples: {counts}."]
    if "class" in table:
        truth = table["class"].astype(str)
        known = truth.isin(names)
        if known.any():
            lines.append(f"{(truth == predicted).sum():,} of {known.sum():,} are right.")
        if not known.all():
            lines.append(
                f"Not scored: {(~known).sum():,} labelled {name_some(truth[~known].unique())}, "
                f"since the model's classes are {name_some(names)}."
            )
    return lines
