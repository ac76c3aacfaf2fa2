"""A saved model on samples that were read from a file."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.results import name_some
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.ids import match
from bayesgenes.data.matrix import check_matrix
from bayesgenes.io.annotation import REPEATED
from bayesgenes.io.labels import meaning


def classifier_of(model: Any) -> Any:
    return model[-1] if isinstance(model, Pipeline) else model


def classify(model: Any, data: Dataset) -> pd.DataFrame:
    """Return ``diagnose`` with the probability of each class, and the true class if it is known."""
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

    table = classifier.diagnose(X, **data.design)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the column off_scale says the same
        probabilities = classifier.predict_proba(X, **data.design)
    names = [f"p_{name}" for name in classifier.classes_]
    # A class may be called "typical".
    table = table.rename(columns={name: f"{name}_of_class" for name in names})
    table[names] = probabilities
    if data.y is not None:
        table.insert(0, "class", data.y)

    found = match(X.columns, classifier.all_genes_)[0][classifier.predictor_.genes]
    table["off_scale"] |= is_logged
    doubts = {
        "Over a quarter of the model's genes fit no class in {}. Are these samples on the scale of "
        "the file that the model was fitted to?": table["off_scale"] & (not is_logged),
        "Distrust the predictions for {}: they resemble no class.": table["resembles_no_class"]
        & ~table["off_scale"],
        "None of the model's genes has a value in {}, so only the class priors were used.": (
            X.iloc[:, found[found >= 0]].isna().to_numpy().all(axis=1)
        ),
    }
    for doubt, samples in doubts.items():
        if samples.any():
            warnings.warn(doubt.format(name_some(table.index[samples])), stacklevel=2)
    return table


def summary(table: pd.DataFrame, classes: np.ndarray) -> list[str]:
    """Count the predictions, and how many are right."""
    names, predicted = [str(name) for name in classes], table["predicted"].astype(str)
    counts = ", ".join(f"{name} {(predicted == name).sum():,}" for name in names)
    lines = [f"Predicted {len(table):,} sample{'s' * (len(table) > 1)}: {counts}."]
    if "class" in table:
        # Another file may write TUMOR for the model's Tumor, unless the model tells those apart.
        spellings = {meaning(name): name for name in names}
        truth = table["class"].astype(str)
        if len(spellings) == len(names):
            truth = truth.map(lambda label: spellings.get(meaning(label), label))
        known = truth.isin(names)
        if known.any():
            lines.append(f"{(truth == predicted).sum():,} of {known.sum():,} are right.")
        if not known.all():
            lines.append(
                f"Not scored: {(~known).sum():,} labelled {name_some(truth[~known].unique())}, "
                f"since the model's classes are {name_some(names)}."
            )
    return lines
