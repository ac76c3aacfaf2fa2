"""Second talk: gene confidences when 30 of 1,000 genes differ between 50 + 50 samples."""

import matplotlib.pyplot as plt
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command

SIZES = (5, 30)  # the talk's k on real data, and the true number


def describe(genes):
    true, null = genes[genes["true"]], genes[~genes["true"]]
    return {
        "share of confidence on true genes": true["confidence"].sum() / genes["confidence"].sum(),
        "true genes ever chosen": (true["confidence"] > 0).sum(),
        "true genes with confidence >= 0.5": (true["confidence"] >= 0.5).sum(),
        "null genes with confidence >= 0.5": (null["confidence"] >= 0.5).sum(),
        "highest confidence of a null gene": null["confidence"].max(),
        "true genes with p_adjusted < 0.05": (true["p_adjusted"] < 0.05).sum(),
        "null genes with p_adjusted < 0.05": (null["p_adjusted"] < 0.05).sum(),
    }


def reproduce(folder, quick):
    """Run RSN on simulated data. The data folder is not read."""
    figure, axes = plt.subplots(1, len(SIZES), figsize=(11, 3), sharey=True)
    tables = {}
    for k, ax in zip(SIZES, axes, strict=True):
        draws = []
        for seed in range(2 if quick else 20):
            data = bg.simulate(100, 1000, n_informative=30, effect=0.8, random_state=seed)
            # Sorting gives what converged annealing would: the score is a sum over genes.
            genes = bg.rsn(data.X, data.y, k, outliers=None, n_permutations=199).genes
            draws.append(genes.assign(true=genes.index.isin(data.informative)))
        tables[f"RSN({k})"] = pd.DataFrame(map(describe, draws)).agg(["mean", "sem"]).T

        first = draws[0].loc[data.X.columns].reset_index()
        for true, label, style in (
            (False, "null", "C7."),
            (True, "differentially expressed", "C3o"),
        ):
            ax.plot(first.loc[first["true"] == true, "confidence"], style, label=label)
        ax.set(title=f"RSN({k}), first draw", xlabel="gene")
    axes[0].set_ylabel("confidence")
    figure.legend(handles=ax.lines, loc="outside lower center", ncols=2)
    return pd.concat(tables, names=["method", "measure"]), figure


if __name__ == "__main__":
    command.run(reproduce, "simulation")
