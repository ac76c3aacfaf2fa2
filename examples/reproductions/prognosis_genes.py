"""How many of van 't Veer's 231 prognosis genes are recovered, and how many beat chance?"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, studies

RULES = {"default": "auto", "no outlier removal": None}


def reproduce(folder, quick):
    """Rank the genes on the 78 training arrays, and look up the published ones."""
    X, y, _ = studies.load(folder, "vantveer")
    supplement = pd.read_excel(folder / "formats" / "415530a-s9.xls", engine="calamine")
    published = supplement["accession #"]
    n, weakest = len(published), supplement["correlation"].abs().min()
    correlation = X.corrwith(y == y.iloc[0]).abs()

    figure, ax = plt.subplots(figsize=(6, 3.2))
    columns = {}
    for name, outliers in RULES.items():
        scores = bg.score_genes(X, y, outliers=outliers)
        tested = bg.rsn(X, y, outliers=outliers, n_permutations=99 if quick else 999).genes
        listed = scores.index.isin(published)
        survives = tested.loc[scores.index, "p_adjusted"] < 0.05
        discovered = scores["q_value"] < 0.05
        columns[name] = {
            "published genes in the data": listed.sum(),
            f"genes whose |correlation| reaches {weakest:.2f}": (correlation >= weakest).sum(),
            f"published genes in our top {n}": listed[:n].sum(),
            "expected there by chance": n * listed.mean(),
            "published genes in our top 1000": listed[:1000].sum(),
            "genes with p_adjusted < 0.05": survives.sum(),
            "published genes with p_adjusted < 0.05": survives[listed].sum(),
            "genes with q_value < 0.05": discovered.sum(),
            "published genes with q_value < 0.05": discovered[listed].sum(),
        }
        ax.semilogx(np.arange(len(listed)) + 1, listed.cumsum(), label=name)
    ax.axvline(n, color="black", linewidth=0.5)
    ax.set(xlabel="genes taken from the top of our ranking", ylabel="published genes among them")
    ax.legend()
    return pd.DataFrame(columns).rename_axis("measure"), figure


if __name__ == "__main__":
    command.run(reproduce, "prognosis_genes")
