"""Do depth and composition pass for biology? Real counts with random labels.

python examples/benchmarks/depth.py FOLDER [--runs 60] [--whole 3]

FOLDER holds sets/NAME/expression.tsv.gz and samples.tsv, as for panel.py.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgenes as bg

SETS = ("pickrell_sex", "bottomly", "gtex_cortex")
PLANTED = 200


def changed(X, y, rng):
    """Yield each trial's name, its counts, and the genes that really differ."""
    yield "as they are", X, []
    thinned, dominated, planted = X.copy(), X.copy(), X.copy()
    thinned[y] = rng.binomial(X[y], 0.2)
    yield "thinned fivefold", thinned, []
    genes = rng.choice(np.flatnonzero(X.mean(axis=0) > 2), PLANTED, replace=False)
    dominated[y, genes[0]] = (X[y].sum(axis=1) - X[y, genes[0]]) * 3 // 7
    yield "one gene has 30%", dominated, genes[:1]
    for rows, some in ((y, genes[::2]), (~y, genes[1::2])):
        planted[np.ix_(rows, some)] = rng.binomial(X[np.ix_(rows, some)], 0.4)
    yield "planted", planted, genes


def discoveries(X, y, labelled=True):
    logs = bg.choose_transform(X)[0].fit_transform(X, y if labelled else None)
    scores = bg.score_genes(logs, y)
    return scores.index[scores["q_value"] <= 0.05]


def trials(X, runs, whole):
    for run in range(runs):
        rng = np.random.default_rng(run)
        # Every second run has a class of a quarter, where unequal variances do most harm.
        y = rng.permutation(len(X)) < len(X) // (4 if run % 2 else 2)
        for trial, counts, true in changed(X, y, rng):
            row = {"trial": trial}
            for name, labelled in (("", True), (", no labels", False)):
                found = discoveries(counts, y, labelled)
                false = len(found.difference(true))
                row |= {f"any false{name}": false > 0, f"false{name}": false}
                row[f"true{name}"] = len(found) - false
            if run < whole and len(true) < PLANTED:
                result = bg.analyze(bg.Dataset(pd.DataFrame(counts), pd.Series(y)), n_jobs=1)
                row["any holds up"] = len(result.confirmed_genes.difference(true)) > 0
                row["signal"] = result.signal.found
                row["balanced error"] = result.validation.balanced_error
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=60, help="of the transform and score_genes")
    parser.add_argument("--whole", type=int, default=3, help="how many of them run analyze too")
    parser.add_argument("--sets", nargs="+", default=SETS)
    given = parser.parse_args()
    for name in given.sets:
        place = given.folder / "sets" / name
        data = bg.read(place / "expression.tsv.gz", place / "samples.tsv", "class")
        X, y = data.X.to_numpy(int), data.y.to_numpy()
        real = [len(discoveries(X, y, labelled)) for labelled in (True, False)]
        print("\n{}: {:,} genes for the real classes; {:,} with no labels".format(name, *real))
        table = pd.DataFrame(trials(X, given.runs, given.whole)).set_index("trial").astype(float)
        print(table.groupby("trial", sort=False).mean().round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
