"""Second talk: error against the number of genes k."""

import matplotlib.pyplot as plt
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, paired, studies

SIZES = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000)
CLASSIFIER = bg.NaiveBayes(outliers=None, calibrate=False)  # the classifier inside RSN


def misses(X, y, patients=None, repeats=1):
    """Return the ten-fold error in per cent, by sample and k. The last column uses all genes."""
    sizes = [k for k in SIZES if k < X.shape[1]] + [X.shape[1]]
    folds = 10 if patients is None else studies.ten_folds(y, patients, range(repeats))
    curve = bg.error_curve(CLASSIFIER, X, y, k=sizes, cv=folds)
    return pd.DataFrame(100 * paired.misses(curve).T, patients, sizes)


def reproduce(folder, quick):
    """Draw error against k on the simulation, the prostate set and small subsets of it."""
    draws = range(2 if quick else 20)
    prostate = studies.load(folder, "lapointe")
    simulated = (bg.simulate(100, 1000, 30, effect=0.8, random_state=seed) for seed in draws)
    subsets = (studies.subset(*prostate, seed) for seed in draws)
    errors = {
        "simulation": pd.DataFrame(misses(data.X, data.y).mean() for data in simulated),
        "lapointe": misses(*prostate, repeats=1 if quick else 10),
        "lapointe, 25 samples": pd.DataFrame(misses(*subset).mean() for subset in subsets),
    }
    tables = {name: paired.against(values, baseline=5) for name, values in errors.items()}

    figure, ax = plt.subplots(figsize=(6, 3.2))
    for name, table in tables.items():
        ax.semilogx(table["mean"], "o-", markersize=3, label=name)
    ax.set(xlabel="number of genes, k", ylabel="ten-fold error, %", ylim=(0, None))
    ax.legend()
    return pd.concat(tables, names=["data", "k"]), figure


if __name__ == "__main__":
    command.run(reproduce, "model_complexity")
