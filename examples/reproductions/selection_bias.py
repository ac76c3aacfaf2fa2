"""First talk: leave-one-out error when genes are chosen before, or inside, the loop."""

import matplotlib.pyplot as plt
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, paired, studies

SETS = ("vantveer", "shipp_outcome", "cervical_mirna")  # the last stands in for the SAGE data
PLAIN = bg.NaiveBayes(model="mean-sd", outliers=None, calibrate=False)


def reproduce(folder, quick):
    """Draw the biased and the unbiased leave-one-out error against the number of genes."""
    sizes = range(1, 11 if quick else 301)
    figure, axes = plt.subplots(1, len(SETS), figsize=(11, 3))
    tables = {}
    for name, ax in zip(SETS, axes, strict=True):
        X, y, patients = studies.load(folder, name)
        options = {"k": sizes, "cv": studies.leave_one_out(y, patients)}
        curves = {
            "unbiased": bg.error_curve(PLAIN, X, y, **options),
            "biased": bg.leaky_error_curve(PLAIN, X, y, **options),
        }
        for method, curve in curves.items():
            curve.plot(ax, label=method)
        ax.set_title(studies.title(name))
        misses = {method: paired.misses(curve) for method, curve in curves.items()}
        tables[studies.title(name)] = paired.over_sizes(misses, patients, "unbiased")
    return pd.concat(tables, names=["set"]), figure


if __name__ == "__main__":
    command.run(reproduce, "selection_bias")
