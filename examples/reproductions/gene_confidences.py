"""Second talk: the table of gene confidences, from converged and from unconverged annealing."""

import matplotlib.pyplot as plt
import pandas as pd

import bayesgenes as bg
from examples.reproductions import command, studies

# The talk's ten prostate confidences, in descending order.
REPORTED = (0.5, 0.34, 0.33, 0.27, 0.26, 0.25, 0.25, 0.24, 0.23, 0.2)


def reproduce(folder, quick):
    """Run RSN(5) on the prostate set with exact, converged and short searches."""
    X, y, patients = studies.load(folder, "lapointe")
    folds = studies.ten_folds(y, patients)
    options = {"k": 5, "repeats": 2 if quick else 10, "outliers": None, "cv": folds}
    found = {
        "exact": bg.rsn(X, y, search="top-k", n_permutations=99 if quick else 999, **options),
        "converged": bg.rsn(X, y, search="annealing", n_permutations=0, **options),
    }
    # The talk gives no schedule. These propose one gene at a time, and stop early.
    for moves in (20,) if quick else (1000, 100):
        short = bg.Annealing(max_moves=moves, block=1, polish=False)
        found[f"{moves} moves"] = bg.rsn(X, y, search=short, n_permutations=0, **options)
    confidence = pd.DataFrame({name: each.genes["confidence"] for name, each in found.items()})
    top = found["exact"].genes.head(len(REPORTED))
    overall = {
        "genes ever chosen": (confidence > 0).sum(),
        "share of variation between runs": {n: each.search_share for n, each in found.items()},
        "error": {name: each.error for name, each in found.items()},
    }
    genes = confidence.loc[top.index].join(top[["evidence", "p_adjusted"]])
    table = pd.concat([genes, pd.DataFrame(overall).T]).rename_axis("gene")

    figure, ax = plt.subplots(figsize=(6, 3.2))
    for name, style in zip(confidence, ("o-", "+", "s-", "^-"), strict=False):
        ranked = confidence[name].nlargest(20)
        ax.plot(range(1, len(ranked) + 1), ranked, style, label=name)
    ax.plot(range(1, len(REPORTED) + 1), REPORTED, "kx", label="the talk, on its own prostate set")
    ax.set(xlabel="rank by confidence", ylabel="confidence", xticks=[1, 5, 10, 15, 20])
    ax.legend()
    return table, figure


if __name__ == "__main__":
    command.run(reproduce, "gene_confidences")
