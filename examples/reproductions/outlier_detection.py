"""First talk: naive Bayes with and without outlier detection, and nearest neighbours."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, paired, studies

SETS = ("vantveer", "shipp_outcome", "cervical_mirna")
ALPHAS = (1e-2, 1e-5, 1e-10, 1e-15, 1e-20)
NEIGHBOURS = 5  # the talk gives no number; this is scikit-learn's default


def naive_bayes_misses(X, y, patients, most, outliers):
    """Return (k, samples): the leave-one-out misses of the talk's classifier on 1 to most genes."""
    classifier = bg.NaiveBayes(model="mean-sd", outliers=outliers, calibrate=False)
    sizes, folds = range(1, most + 1), studies.leave_one_out(y, patients)
    return paired.misses(bg.error_curve(classifier, X, y, k=sizes, cv=folds))


def neighbour_misses(X, y, patients, most):
    """Return the same for nearest neighbours on two classes, with gaps filled by the gene's mean.

    ``bg.error_curve`` would refit a pipeline for every k. Here each fold ranks its genes once, and
    the squared distances for all k are one cumulative sum.
    """
    selector = bg.GeneSelector(most, model="mean-sd", outliers=None)
    second = pd.factorize(y)[0] == 1
    wrong = np.empty((most, len(y)))
    for train, test in studies.leave_one_out(y, patients):
        chosen = X[selector.fit(X.iloc[train], y.iloc[train]).genes_]
        values = chosen.fillna(chosen.iloc[train].mean()).to_numpy()
        for sample in test:
            distances = np.cumsum((values[train] - values[sample]) ** 2, axis=1)
            nearest = np.argsort(distances, axis=0, kind="stable")[:NEIGHBOURS]
            wrong[:, sample] = (second[train][nearest].mean(axis=0) > 0.5) != second[sample]
    return wrong


def tasks(folder):
    for name in SETS:
        yield studies.title(name), *studies.load(folder, name)
    # The talk does not say whether it took logarithms, and raw intensities have more outliers.
    place = folder / "sets" / "shipp_outcome"
    raw = bg.read(place / "expression.tsv.gz", samples=place / "samples.tsv", label="class")
    yield f"{studies.title('shipp_outcome')}, not logged", raw.X, raw.y, raw.X.index


def reproduce(folder, quick):
    """Draw each classifier's unbiased leave-one-out error against the number of genes."""
    most, alphas = (10, ALPHAS[:2]) if quick else (300, ALPHAS)
    figure, axes = plt.subplots(2, 2, figsize=(11, 6), sharex=True)
    colours = ["black", *plt.cm.Blues_r(np.linspace(0.1, 0.7, len(alphas))), "C1"]
    tables = {}
    for (title, X, y, patients), ax in zip(tasks(folder), axes.flat, strict=True):
        misses = {"NB": naive_bayes_misses(X, y, patients, most, None)}
        for alpha in alphas:
            rule = bg.Thompson(alpha, alpha_new=0.01, rule="single")
            misses[f"NB+OD {alpha:.0e}"] = naive_bayes_misses(X, y, patients, most, rule)
        misses["KNN"] = neighbour_misses(X, y, patients, most)
        tables[title] = paired.over_sizes(misses, patients, "NB")

        for (method, wrong), colour in zip(misses.items(), colours, strict=True):
            error = 100 * wrong.mean(axis=1)
            ax.plot(range(1, most + 1), error, color=colour, linewidth=1, label=method)
        ax.lines[0].set(linewidth=1.8, zorder=3)
        ax.set_title(title)
    figure.supxlabel("number of genes")
    figure.supylabel("leave-one-out error, %")
    figure.legend(handles=ax.lines, loc="outside right center")
    return pd.concat(tables, names=["set"]), figure


if __name__ == "__main__":
    command.run(reproduce, "outlier_detection")
