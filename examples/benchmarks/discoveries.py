"""Count true and false discoveries on real data whose truth is known, beside R's packages.

    python examples/benchmarks/discoveries.py FOLDER arrays [--draws 10] [--seed 0] [--no-peers]
    python examples/benchmarks/discoveries.py FOLDER spike
    python examples/benchmarks/discoveries.py FOLDER counts

FOLDER is as for panel.py; ``sets/golden_spike`` also has ``truth.tsv`` (``gene``, ``true``). The
peers need Rscript with limma, sva, edgeR and DESeq2.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from panel import PANEL, informative_columns, read
from scipy import stats

import bayesgenes as bg

LEVEL, PLANTED_SHARE = 0.1, 0.05


def arrays(folder, rng, draws):
    """Plant effects in one class of real arrays; and confirm two classes' genes in the others."""
    for name in ("chiaretti_bcrabl", "golub", "singh", "vantveer", "lapointe"):
        X, sheet = read(folder, name)
        labels = PANEL[name][1](sheet)
        X, y = informative_columns(X.loc[labels.index]), pd.factorize(labels, sort=True)[0]
        X, y = (part[np.isnan(X).mean(axis=1) < 0.03] for part in (X, y))
        X = X[:, np.mean(X.min(axis=0) < X, axis=0) > 0.9]  # complete, and seldom tied
        for _ in range(draws):
            some = X[:, rng.permutation(X.shape[1])[:3000]]
            for n, size in ((12, 1.6), (30, 0.85)):
                null = some[rng.choice(np.flatnonzero(y == np.bincount(y).argmax()), n, False)]
                sham, true = np.arange(n) % 2, rng.random(some.shape[1]) < PLANTED_SHARE
                shift = true * rng.normal(0, size, len(true)) * null.std(axis=0, ddof=1)
                yield f"planted, {n}", null + sham[:, None] * shift, sham, true
            few = [rng.permutation(np.flatnonzero(y == c)) for c in (0, 1)]
            here, there = (
                stats.ttest_ind(*(some[rows[part]] for rows in few)).statistic
                for part in (slice(10), slice(10, None))
            )
            rows = np.concatenate([rows[:10] for rows in few])
            yield "real, 20", some[rows], y[rows], there * np.sign(here) > 2


def spike(folder, rng, draws):
    X, sheet = read(folder, "golden_spike")
    true = pd.read_table(folder / "sets/golden_spike/truth.tsv", index_col=0)["true"]
    yield "spike-in", X.to_numpy(), pd.factorize(sheet["class"])[0], true[X.columns].to_numpy() > 0


def counts(folder, rng, draws):
    """Thin some genes' reads in one random half of some samples, or in the other."""
    reads = bg.read(folder / "sets/pickrell_sex/expression.tsv.gz", samples_in="columns").X
    reads = reads.loc[:, reads.mean() >= 5].to_numpy(np.int64)
    for n in np.repeat([12, 30], draws):
        X = reads[np.ix_(rng.permutation(len(reads))[:n], rng.permutation(reads.shape[1])[:3000])]
        y, true = np.arange(n) % 2, rng.random(3000) < PLANTED_SHARE
        log2_ratio = true * rng.normal(0, 1, 3000)
        X = rng.binomial(X, 2 ** np.minimum(log2_ratio * (2 * y[:, None] - 1), 0))
        yield f"thinned, {n}", X[:, X.any(axis=0)], y, true[X.any(axis=0)]


def ours(model, X, y):
    """Return the q-values, and the genes from best to worst."""
    if X.dtype.kind == "i" and model != "counts":
        X = np.asarray(bg.LibrarySize().fit_transform(X))
    scores = bg.score_genes(X, y, model=model)
    return scores["q_value"].sort_index().to_numpy(), scores.index.to_numpy()


def theirs(session, place, method, X, y):
    np.asarray(X, float).tofile(place / "X")
    np.savetxt(place / "y", y)
    print(method, file=session.stdin, flush=True)
    if session.stdout.readline() != "done\n":
        raise RuntimeError(f"R could not run {method}.")
    p = np.nan_to_num(np.fromfile(place / "p"), nan=1.0)
    return stats.false_discovery_control(p), np.argsort(p)


def tally(trials, methods):
    """Also count the true genes in the longest list that really is at most 10% false."""
    rows = []
    for trial, X, y, true in trials:
        for name, method in methods.items():
            q_value, order = method(X, y)
            found, hits = true[q_value <= LEVEL], true[order].cumsum()
            longest = hits[hits >= (1 - LEVEL) * np.arange(1, len(hits) + 1)].max(initial=0)
            rows.append((trial, name, found.sum(), np.sum(~found) / max(len(found), 1), longest))
    table = pd.DataFrame(rows, columns=["trial", "method", "true", "false share", "true at 10%"])
    return table.groupby(["trial", "method"]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("trial", choices=["arrays", "spike", "counts"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    draw = {"arrays": arrays, "spike": spike, "counts": counts}[given.trial]
    trials = draw(given.folder, np.random.default_rng(given.seed), given.draws)
    models = ["gaussian", "factors"] + ["counts"] * (draw is counts)
    methods = {model: partial(ours, model) for model in models}
    if given.no_peers:
        return tally(trials, methods)
    with tempfile.TemporaryDirectory() as place:
        command = ["Rscript", Path(__file__).with_suffix(".R"), place]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as r:
            for peer in ("voom", "edgeR", "DESeq2") if draw is counts else ("limma", "sva"):
                methods[peer] = partial(theirs, r, Path(place), peer)
            return tally(trials, methods)


if __name__ == "__main__":
    print(main().round(3).to_string())
