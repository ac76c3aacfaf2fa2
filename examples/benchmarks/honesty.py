"""Do the intervals cover, and is noise called noise? Simulations with known answers.

python examples/benchmarks/honesty.py [--draws 200] [--classifier forest]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import bayesgenes as bg

NEW_SAMPLES = 1500
CLASSIFIERS = {
    "naive-bayes": bg.NaiveBayes(k=20),
    "average": bg.ModelAverage(),
    "svm": SVC(kernel="linear"),
    "forest": RandomForestClassifier(50),
}
DESIGNS = {
    "noise, 20 + 20": {"sizes": (20, 20), "effect": 0.0},
    "noise, 20 + 20, leave-one-out": {"sizes": (20, 20), "effect": 0.0, "cv": "loo"},
    "weak, 20 + 20": {"sizes": (20, 20), "effect": 0.7},
    "weak, 20 + 59": {"sizes": (20, 59), "effect": 0.7},
    "strong, 20 + 20": {"sizes": (20, 20), "effect": 1.3},
    "3 classes of 20": {"sizes": (20, 20, 20), "effect": 1.0},
    "weak, 2 arrays each": {"sizes": (20, 20), "effect": 0.7, "arrays": 2},
}


def draw(rng, sizes, effect, arrays=1):
    """Return 300 genes, 10 of them raised in each class but the first, and each array's patient."""
    patient = np.repeat(np.arange(sum(sizes)), arrays)
    y = np.repeat(np.arange(len(sizes)), sizes)[patient]
    X = rng.normal(size=(sum(sizes), 300))[patient] + 0.3 * rng.normal(size=(len(y), 300))
    return X + effect * (np.arange(300) // 10 + 1 == y[:, None]), y, patient


def coverage(rng, sizes, effect, arrays=1, cv=10, classifier="naive-bayes"):
    """Whether each interval holds the performance, on new samples, of the classifier as fitted."""
    X, y, patient = draw(rng, sizes, effect, arrays)
    groups = patient if arrays > 1 else None
    rivals = {"tested": CLASSIFIERS[classifier], "5": bg.NaiveBayes(k=5)}
    found = bg.compare(rivals, X, y, cv=cv, groups=groups, n_jobs=1)

    X_new, y_new, _ = draw(rng, [NEW_SAMPLES * n // sum(sizes) for n in sizes], effect)
    everyone = np.append(patient, patient.max() + 1 + np.arange(len(y_new)))
    split = [np.split(np.arange(len(everyone)), [len(y)])]
    both = np.vstack([X, X_new]), np.append(y, y_new)
    truth = bg.compare(rivals, *both, cv=split, groups=everyone if arrays > 1 else None).runs

    def holds(low, value, high):
        return np.nan if np.isnan(value) else float(low <= value <= high)

    intervals = found.runs["tested"].metrics.iterrows()
    covered = {m: holds(r.low, getattr(truth["tested"], m), r.high) for m, r in intervals}
    (worse, better), pair = next(found.differences.iterrows())
    difference = getattr(truth[worse], found.metric) - getattr(truth[better], found.metric)
    _, low, high = found.corrected
    return covered | {
        "difference": holds(pair.low, difference, pair.high),
        "corrected": holds(low, getattr(truth[found.winner], found.metric), high),
    }


def on_noise(rng, sizes, n_genes):
    X, y = rng.normal(size=(sum(sizes), n_genes)), np.repeat([0, 1], sizes)
    classifier = bg.NaiveBayes(k=20)
    run = bg.cross_validate(classifier, X, y, cv="loo", n_jobs=1)
    genes = bg.rsn(X, y, n_permutations=99, n_jobs=1).genes
    return {
        "balanced_error": run.balanced_error,
        "auc": run.auc,
        "leaky_error": bg.leaky_error_curve(classifier, X, y, k=20, n_jobs=1).error.iloc[0],
        "top_confidence": genes["confidence"].max(),
        "any_gene_passes": (genes["p_adjusted"] < 0.05).any(),
    }


def table(study, designs, draws):
    rng = np.random.default_rng(1)
    means = {
        name: pd.DataFrame(study(rng, **design) for _ in range(draws)).mean()
        for name, design in designs.items()
    }
    return pd.DataFrame(means).T.round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--classifier", choices=CLASSIFIERS, default="naive-bayes")
    arguments = parser.parse_args()
    draws, study = arguments.draws, partial(coverage, classifier=arguments.classifier)
    warnings.filterwarnings("ignore", "Over a quarter")
    print(f"Coverage of 95% intervals, {draws} draws\n{table(study, DESIGNS, draws)}\n")
    if arguments.classifier != "naive-bayes":
        return
    shapes = {"13 + 13": (13, 13), "20 + 20": (20, 20), "20 + 59": (20, 59)}
    noise = {name: {"sizes": sizes, "n_genes": 1987} for name, sizes in shapes.items()}
    print(f"Pure noise, 1,987 genes, mean of {draws} draws\n{table(on_noise, noise, draws)}")


if __name__ == "__main__":
    main()
