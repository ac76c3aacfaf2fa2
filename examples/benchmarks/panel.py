"""Measure the accuracy of our classifiers on public data sets, beside other classifiers.

    python examples/benchmarks/panel.py FOLDER panel [--sets alon khan]
    python examples/benchmarks/panel.py FOLDER further
    python examples/benchmarks/panel.py FOLDER khan

FOLDER holds ``sets/NAME/expression.tsv.gz`` (genes in rows) and ``sets/NAME/samples.tsv`` (columns
``sample``, ``class``, ...). ``panel`` and ``further`` draw their own folds, and run scikit-learn's
logistic regression on them too. To compare with results from elsewhere, give ``panel`` the files
``folds.tsv`` (``set``, ``sample`` and a column of fold numbers for each repeat) and ``peers.tsv``
(``set``, ``method``, ``error`` in per cent and ``log_loss`` on those folds). ``khan`` uses that
study's own training and test samples.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    PredefinedSplit,
    StratifiedGroupKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesgenes as bg

# Sets published as raw intensities, by the floor that is applied before taking logarithms.
FLOORS = {
    1: ("alon", "tox171"),
    10: ("prostate_chandran", "singh"),
    20: ("golub", "shipp_dlbcl_fl", "shipp_outcome", "yagi_aml"),
}
READ_COUNTS = ("bottomly", "cervical_mirna", "montgomery_sex", "pickrell_sex")
LEAST_PROBABILITY = 1e-6

OURS = {"ModelAverage": bg.ModelAverage(), "NaiveBayes": bg.NaiveBayes()}

# A task is a set, and its label as a function of the sample sheet; samples without one are unused.
PANEL = {
    name: (name, lambda sheet: sheet["class"])
    for name in (
        *("alizadeh", "alon", "cervical_mirna", "chiaretti_bcrabl", "golub", "khan"),
        *(
            "pickrell_sex",
            "pomeroy",
            "shipp_dlbcl_fl",
            "shipp_outcome",
            "singh",
            "tox171",
            "yagi_aml",
        ),
    )
} | {
    "lapointe": ("lapointe", lambda sheet: sheet["class"][sheet["class"] != "metastasis"]),
    "vantveer": ("vantveer", lambda sheet: sheet["class"][sheet["split"] == "train"]),
}
FURTHER = {
    "alizadeh DLBCL type": ("alizadeh_dlbcl_missing", lambda sheet: sheet["class"]),
    "bladder": ("bladder", lambda sheet: sheet["class"]),
    "bladder batch": ("bladder", lambda sheet: sheet["batch"]),
    "bottomly strain": ("bottomly", lambda sheet: sheet["class"]),
    "chiaretti sex": ("chiaretti_bcrabl", lambda sheet: sheet["sex"]),
    "golub subtype": ("golub", lambda sheet: sheet["subtype"]),
    "golub tissue": ("golub", lambda sheet: sheet["tissue"]),
    "lapointe 3 classes": ("lapointe", lambda sheet: sheet["class"]),
    "lapointe subtype": ("lapointe", lambda sheet: sheet["subtype"]),
    "vantveer ER": ("vantveer", lambda sheet: pd.cut(sheet["er_percent"], [-1, 9, 100])),
    "vantveer grade": ("vantveer", lambda sheet: pd.cut(sheet["grade"], [0, 2, 3])),
}


def read(folder, name):
    """Return log-scale values and the sample sheet. Each sample is transformed on its own."""
    place = folder / "sets" / name
    sheet = pd.read_table(place / "samples.tsv", dtype={"sample": str}).set_index("sample")
    X = bg.read(place / "expression.tsv.gz", samples_in="columns").X.loc[sheet.index]
    if name in READ_COUNTS:
        X = np.log2(1 + 1e6 * X.div(X.sum(axis="columns"), axis="index"))
    for floor, names in FLOORS.items():
        if name in names:
            logs = np.log2(X.clip(lower=floor))
            X = logs.sub(logs.mean(axis="columns"), axis="index")
    return X, sheet


def informative_columns(X):
    return X.loc[:, (X.count() > len(X) / 2) & (X.max() > X.min())].to_numpy()


def measure(classifier, X, labels, repeats):
    """Return the error in per cent and the log loss, given each repeat's fold numbers."""
    y = pd.factorize(labels, sort=True)[0]
    errors, losses = [], []
    for fold in repeats:
        cv = PredefinedSplit(fold)
        predicted = cross_val_predict(classifier, X, y, cv=cv, method="predict_proba")
        errors.append(predicted.argmax(axis=1) != y)
        losses.append(-np.log(np.choose(y, predicted.T).clip(LEAST_PROBABILITY)))
    return {"error": 100 * np.mean(errors), "log_loss": np.mean(losses)}


def on_given_folds(folder, chosen):
    folds = pd.read_table(folder / "folds.tsv", dtype={"sample": str}, index_col=["set", "sample"])
    peers = pd.read_table(folder / "peers.tsv")
    for name in chosen or peers["set"].unique():
        X, sheet = read(folder, name)
        used = folds.loc[name]
        task = informative_columns(X.loc[used.index]), sheet.loc[used.index, "class"], used.T.values
        for method, classifier in OURS.items():
            yield {"set": name, "method": method, **measure(classifier, *task)}
        yield from peers[peers["set"] == name].to_dict("records")


def split_task(folder, name, label):
    """Return values, labels and two repeats of five folds that keep a patient's arrays together."""
    X, sheet = read(folder, name)
    labels = label(sheet).dropna().astype(str)
    patients = sheet.get("patient", sheet.index.to_series())[labels.index]
    repeats = np.empty((2, len(labels)), int)
    for seed, fold in enumerate(repeats):
        splitter = StratifiedGroupKFold(5, shuffle=True, random_state=seed)
        for number, (_, test) in enumerate(splitter.split(labels, labels, patients)):
            fold[test] = number
    return informative_columns(X.loc[labels.index]), labels, repeats


def on_new_folds(folder, tasks, chosen):
    search = GridSearchCV(
        LogisticRegression(), {"C": np.logspace(-3, 1, 5)}, scoring="neg_log_loss", cv=3
    )
    # A ridge penalty is unchanged by rotation, so keeping every component only saves time.
    ridge = make_pipeline(SimpleImputer(), StandardScaler(), PCA(svd_solver="full"), search)
    methods = OURS | {"ridge": ridge}
    for title in chosen or tasks:
        task = split_task(folder, *tasks[title])
        for method, classifier in methods.items():
            yield {"set": title, "method": method, **measure(classifier, *task)}


def khan(folder):
    X, sheet = read(folder, "khan_with_non_srbct")
    train = sheet["split"] == "train"
    found = bg.ModelAverage().fit(X[train], sheet.loc[train, "class"]).diagnose(X[~train])
    truth = sheet.loc[~train, "class"]
    known = truth.isin(sheet.loc[train, "class"])
    flagged = found["resembles_no_class"]
    print(f"errors: {(found['predicted'] != truth)[known].sum()} of {known.sum()}")
    print(f"flagged: {flagged[known].sum()} of those {known.sum()}")
    print(f"flagged: {flagged[~known].sum()} of {(~known).sum()} samples of other tissues")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("study", choices=["panel", "further", "khan"])
    parser.add_argument("--sets", nargs="+", help="only these sets or tasks")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Over a quarter")  # a few arrays of these studies are bad
    if arguments.study == "khan":
        khan(arguments.folder)
        return
    if arguments.study == "panel" and (arguments.folder / "folds.tsv").exists():
        rows = on_given_folds(arguments.folder, arguments.sets)
    else:
        tasks = PANEL if arguments.study == "panel" else FURTHER
        rows = on_new_folds(arguments.folder, tasks, arguments.sets)
    results = pd.DataFrame(rows).set_index(["set", "method"])
    for metric, digits in (("error", 1), ("log_loss", 3)):
        table = results[metric].unstack()
        print(metric, pd.concat([table, table.agg(["mean"])]).round(digits).to_string(), sep="\n")


if __name__ == "__main__":
    main()
