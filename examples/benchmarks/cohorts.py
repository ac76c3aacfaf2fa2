"""Measure short lists, adapting to new cohorts, and the tests that validate a model.

    python examples/benchmarks/cohorts.py FOLDER lists
    python examples/benchmarks/cohorts.py FOLDER cohorts
    python examples/benchmarks/cohorts.py FOLDER unneeded
    python examples/benchmarks/cohorts.py FOLDER simulated [--draws 1000]

FOLDER is as for panel.py. ``lists`` and ``unneeded`` use its ``folds.tsv``, and ``lists`` also
shows ``short_list_peers.tsv`` (``set``, ``method``, ``k``, ``error``, ``log_loss``) if it is there.
``simulated`` reads nothing.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from panel import informative_columns, measure, read
from scipy.special import expit

import bayesgenes as bg

PAIRS = [("er_hu", "er_bild"), ("prostate_chandran", "singh"), ("montgomery_sex", "pickrell_sex")]


def panel_tasks(folder):
    folds = pd.read_table(folder / "folds.tsv", dtype={"sample": str}, index_col=["set", "sample"])
    for name in folds.index.unique("set"):
        (X, sheet), used = read(folder, name), folds.loc[name]
        labels = sheet.loc[used.index, "class"].to_numpy()
        yield name, informative_columns(X.loc[used.index]), labels, used.T.to_numpy()


def lists(folder):
    rows = [
        {"method": scoring, "k": k, **measure(bg.NaiveBayes(k, scoring=scoring), *task)}
        for _, *task in panel_tasks(folder)
        for k in (5, 10)
        for scoring in ("evidence", "projection")
    ]
    if (peers := folder / "short_list_peers.tsv").exists():
        rows += pd.read_table(peers).drop(columns="set").to_dict("records")
    return pd.DataFrame(rows).groupby(["k", "method"]).mean()


def cohorts(folder):
    """Train on each of a pair, and predict the other: whole, and with the classes cut to 1:4."""
    rows = []
    for pair in PAIRS + [pair[::-1] for pair in PAIRS]:
        (X, sheet), (new, new_sheet) = (read(folder, name) for name in pair)
        genes = X.columns.intersection(new.columns)
        X, y, truth = X[genes], sheet["class"], new_sheet["class"]
        fitted = bg.ModelAverage().fit(X, y)
        first, second = (truth.index[truth == name] for name in fitted.classes_)
        lopsided = second.append(first[: len(second) // 4])
        for cohort, kept in {"whole": truth.index, "lopsided": lopsided}.items():
            Z = new.loc[kept, genes]
            by_hand = (Z - Z.mean()) / Z.std().replace(0, 1) * X.std() + X.mean()
            ways = {"standardised": (fitted, by_hand), "adapt": (fitted.adapt(Z), Z)}
            for method, (classifier, values) in ways.items():
                run = bg.evaluate(classifier, values, truth[kept])
                rows.append((cohort, method, run.error, run.balanced_error, run.log_loss, run.auc))
    names = ["cohort", "method", "error", "balanced_error", "log_loss", "auc"]
    return pd.DataFrame(rows, columns=names).groupby(names[:2]).mean()


def unneeded(folder):
    """Adapt to two fifths of the very study that the classifier was trained on."""
    rows = []
    for _, X, y, repeats in panel_tasks(folder):
        for held_out in [*(repeats < 2), *(repeats > 2)]:
            new, truth = X[held_out], y[held_out]
            for classifier in (bg.ModelAverage(), bg.NaiveBayes(10)):
                classifier.fit(X[~held_out], y[~held_out])
                errors = [1 - c.score(new, truth) for c in (classifier, classifier.adapt(new))]
                rows.append((repr(classifier), *errors))
    return (
        pd.DataFrame(rows, columns=["classifier", "as it is", "adapted"])
        .groupby("classifier")
        .mean()
    )


def simulated(draws):
    """Return how often evaluate's intervals cover, and how often added_value claims a gain."""
    rng, rows = np.random.default_rng(0), {}

    def draw(n, effect):
        y = 1 * (rng.random(n) < 0.45)
        return rng.normal(size=(n, 40)) + effect * y[:, None] * (np.arange(40) < 5), y

    def figures(run):
        calibration = run.calibration.to_numpy()[1].reshape(2, 3)
        index = [*run.metrics.index, "slope", "intercept"]
        return pd.DataFrame(np.vstack([run.metrics, calibration]), index, run.metrics.columns)

    for n, effect in [(50, 0.6), (100, 0.6), (100, 1.0), (300, 1.0)]:
        covered = []
        for _ in range(10):
            fitted = bg.NaiveBayes(5, n_jobs=1).fit(*draw(60, effect))
            truth = figures(bg.evaluate(fitted, *draw(50_000, effect)))["estimate"]
            for _ in range(draws // 10):
                found = figures(bg.evaluate(fitted, *draw(n, effect)))
                covered.append(truth.between(found["low"], found["high"]))
        rows[f"{n} samples, effect {effect}"] = pd.DataFrame(covered).mean()
    for n, noise, news in [(80, 1.0, 0), (200, 0.1, 0), (200, 1.0, 1)]:
        claims = []
        for _ in range(draws // 10):
            known = rng.normal(size=(n, 2))
            y = 1 * (rng.random(n) < expit(known @ [2, 1]))
            X = draw(n, 0)[0] + news * y[:, None] * (np.arange(40) >= 35)
            X[:, :20] = noise * X[:, :20] + np.tile(known, 10)
            found = bg.added_value(bg.NaiveBayes(5), X, y, covariates=known, cv=5, n_jobs=1)
            claims.append(found.adds)
        rows[f"{n} samples, noise {noise}, news {news}"] = pd.Series({"adds": np.mean(claims)})
    return pd.DataFrame(rows).T


def main():
    studies = {"lists": lists, "cohorts": cohorts, "unneeded": unneeded}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("study", choices=[*studies, "simulated"])
    parser.add_argument("--draws", type=int, default=1000)
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # a few arrays of these studies are bad
    study = studies.get(given.study)
    print((study(given.folder) if study else simulated(given.draws)).round(3).to_string())


if __name__ == "__main__":
    main()
