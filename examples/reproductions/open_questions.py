"""First talk's open questions: is removal better than robust estimates, and does it help others?"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayesgenes as bg
from examples.benchmarks.panel import PANEL
from examples.reproductions import command, paired, studies

K = 50
TALK_RULE = bg.Thompson(rule="single")
ESTIMATORS = {name: name for name in bg.robustness.ESTIMATORS} | {
    "talk's rule": bg.NaiveBayes(K, model=bg.MeanSD(pooled=True), outliers=TALK_RULE)
}
SELECTOR = bg.GeneSelector(K, model="mean-sd", outliers=None)
CLASSIFIERS = {
    "5 neighbours": [SELECTOR, KNeighborsClassifier(5)],
    "linear SVM": [SELECTOR, StandardScaler(), SVC(kernel="linear")],
    "weighted voting": [bg.WeightedVoting(K)],
}
FILTERS = {
    "no removal": bg.OutlierFilter(None),  # only fills missing values
    "thompson": bg.OutlierFilter(),
    "talk's rule": bg.OutlierFilter(TALK_RULE),
}


def measure(X, y, **folds):
    """Return the held-out loss by question and method, all on the same folds."""
    estimators = bg.robustness.compare_estimators(X, y, ESTIMATORS, k=K, **folds).runs
    losses = {}
    for method, run in estimators.items():
        losses["naive Bayes: log loss", method] = run.log_loss
        losses["naive Bayes: error, %", method] = 100 * run.error
    for name, steps in CLASSIFIERS.items():
        for method, first in FILTERS.items():
            run = bg.cross_validate(make_pipeline(first, *steps), X, y, **folds)
            losses[f"{name}: error, %", method] = 100 * run.error
    return pd.Series(losses)


def reproduce(folder, quick):
    """Compare outlier removal with robust estimates, and put it in front of other classifiers."""
    names = ["vantveer", "lapointe"] if quick else sorted(PANEL)
    folds = {"cv": 2} if quick else {"cv": 5, "repeats": 2}
    rows = {}
    for name in names:
        X, y, patients = studies.load(folder, name)
        rows[name] = measure(X, y, groups=patients, **folds)
    losses = pd.DataFrame(rows).T

    tables, questions = {}, losses.columns.unique(0)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4))
    for question, ax in zip(questions, axes[[0, 1, 2, 2, 2]], strict=True):
        values, (classifier, unit) = losses[question], question.split(": ")
        baseline = "thompson" if classifier == "naive Bayes" else "no removal"
        tables[question] = table = paired.against(values, baseline).join(values.T)
        for method in values.columns.drop(baseline):
            label = method if classifier == "naive Bayes" else f"{classifier}, {method}"
            ax.plot(values[method] - values[baseline], [label] * len(values), ".", color="0.6")
            ax.plot(table.loc[method, ["low", "high"]], [label] * 2, "C0", linewidth=3)
            ax.plot(table.loc[method, "difference"], label, "C0o")
        ax.axvline(0, color="black", linewidth=0.5)
        ax.set_xlabel(f"{unit}:\nchange from {baseline}")
    figure.suptitle("Each data set (grey), and the mean with its 95% interval. Left is better.")
    return pd.concat(tables, names=["measure"]).rename(columns=studies.title), figure


if __name__ == "__main__":
    command.run(reproduce, "open_questions")
