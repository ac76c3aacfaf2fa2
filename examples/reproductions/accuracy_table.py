"""Second talk: the accuracy of RSN(5), its stepwise form, stepwise regression and all genes."""

import matplotlib.pyplot as plt
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, paired, studies
from examples.reproductions.stepwise_regression import StepwiseRegression

K = 5
REPORTED = {
    "lapointe": {"RSN(5)": 96, "SW-RSN(5)": 95, "SW-LinReg(5)": 93, "Naive": 56},
    "lapointe, 25 samples": {"RSN(5)": 91, "SW-RSN(5)": 83, "SW-LinReg(5)": 74, "Naive": 49},
}


def accuracy(X, y, patients, seed, runs):
    """Return the ten-fold accuracy in per cent, by sample and method. The seed fixes the folds."""
    folds = {"cv": studies.ten_folds(y, patients, [seed]), "random_state": seed}
    options = {"outliers": None, "repeats": runs, "n_permutations": 0, **folds}
    all_genes = bg.NaiveBayes(X.shape[1], outliers=None, calibrate=False)
    results = {
        "RSN(5)": bg.rsn(X, y, K, search="annealing", **options),
        "SW-RSN(5)": bg.rsn(X, y, K, search="greedy", **options),
        "SW-LinReg(5)": bg.cross_validate(StepwiseRegression(K), X, y, **folds),
        "Naive": bg.cross_validate(all_genes, X, y, **folds),
    }
    wrong = pd.DataFrame({name: paired.misses(run) for name, run in results.items()}, patients)
    return 100 * (1 - wrong)


def reproduce(folder, quick):
    """Measure the four methods on the prostate set and on subsets of 25, beside the talk's."""
    shuffles, subsets, runs = (1, 2, 1) if quick else (5, 20, 10)
    prostate = studies.load(folder, "lapointe")
    whole = pd.concat(accuracy(*prostate, seed, runs) for seed in range(shuffles))
    small = pd.DataFrame(
        accuracy(*studies.subset(*prostate, seed), seed, runs).mean() for seed in range(subsets)
    )

    figure, axes = plt.subplots(1, 2, figsize=(9, 2.4), sharex=True, sharey=True)
    tables = {}
    for (name, reported), values, ax in zip(REPORTED.items(), (whole, small), axes, strict=True):
        tables[name] = table = paired.against(values, "RSN(5)").assign(talk=reported)
        ax.plot(table["mean"], table.index, "o", label="measured here")
        ax.plot(table["talk"], table.index, "x", label="the talk, on its own prostate set")
        ax.set(title=name, xlabel="accuracy, %", ylim=(3.5, -0.5))
    axes[0].legend(loc="upper left")
    return pd.concat(tables, names=["data"]), figure


if __name__ == "__main__":
    command.run(reproduce, "accuracy_table")
