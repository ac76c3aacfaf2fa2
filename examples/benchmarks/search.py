"""Measure the searches: how good their sets are, and how soon they find them.

    python examples/benchmarks/search.py small      # annealing against exhaustive search
    python examples/benchmarks/search.py copies     # an independent gene against noisy copies
    python examples/benchmarks/search.py peers      # greedy against scikit-learn and mlxtend
    python examples/benchmarks/search.py posterior  # the exact posterior of many genes
    python examples/benchmarks/search.py real FOLDER       # annealing against greedy with swaps
    python examples/benchmarks/search.py annealers FOLDER  # annealing against simanneal

FOLDER is laid out as in docs/measurements/data-sets.md. Every set in it is used, unless ``--sets``
names some; a ``folds.tsv`` there (see panel.py) limits them to the panel's sets and samples.
Without FOLDER the bundled leukaemia arrays are used. Times are CPU seconds on one core, after
compilation. The peers come with the ``benchmarks`` extra.
"""

import argparse
import random
import time
from pathlib import Path

import numpy as np
import pandas as pd
from panel import informative_columns, read
from threadpoolctl import threadpool_limits

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.scores import SCORINGS
from bayesgenes.search.moves import Budget, Trace, climb


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def problem_of(X, y, scoring):
    settings = resolve(scoring=scoring)
    training = settings.training(check(X, y))
    return settings.problem(training)


def anneal(problem, k, seed, **schedule):
    return timed(bg.Annealing(**schedule), problem, range(k, k + 1), np.random.default_rng(seed))


def small(options):
    for scoring in SCORINGS:
        hits, seconds = [], []
        for draw, effect in enumerate([0, 0.5, 1, 1.5, 2.5] * 2):
            data = bg.simulate(60, 30, 8, effect, draw, correlation=0.6 * (draw % 2), block_size=10)
            problem = problem_of(data.X, data.y, scoring)
            best = bg.Exhaustive()(problem, range(4, 5), None).score
            for seed in range(options.runs):
                found, took = anneal(problem, 4, seed)
                hits.append(found.score >= best - 1e-10)
                seconds.append(took)
        print(
            f"{scoring:12} optimum in {sum(hits)} of {len(hits)} runs, {np.median(seconds):.3f} s"
        )


def copies(options):
    y, taken = np.repeat([0, 1], 50), {"correlated": 0, "conditional": 0, "evidence": 0}
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        strong = rng.normal(size=100) + 1.5 * y
        noisy = strong[:, None] + rng.normal(0, 0.3, (100, 20))
        X = np.column_stack([strong, noisy, rng.normal(size=100) + y])
        for scoring in taken:
            taken[scoring] += 21 in bg.select(X, y, k=2, scoring=scoring).genes
    print("Draws of 1,000 in which the independent gene is taken:", taken)


def greedy_with_swaps(problem, k):
    found, trace = bg.Greedy()(problem, range(k, k + 1), None), Trace(range(k, k + 1))
    trace.offer(found.genes, found.score)
    climb(problem, trace, Budget())
    return trace.score


def data_sets(options):
    folder, samples = options.folder, {}
    if folder is None:
        data = bg.datasets.leukemia()
        yield "leukemia", data.X, data.y
        return
    if (folder / "folds.tsv").exists():
        folds = pd.read_table(folder / "folds.tsv", dtype=str)
        samples = {name: rows["sample"] for name, rows in folds.groupby("set")}
    for name in options.sets or samples or sorted(path.name for path in folder.glob("sets/*/")):
        X, sheet = read(folder, name)
        labels = sheet.loc[samples.get(name, sheet.index), "class"].dropna()
        yield name, informative_columns(X.loc[labels.index]), labels.to_numpy()


def real(options):
    rows = []
    for name, X, y in data_sets(options):
        problem = problem_of(X, y, "correlated")
        for k in (5, 10):
            baseline = greedy_with_swaps(problem, k)
            for seed in range(options.runs):
                found, seconds = anneal(problem, k, seed)
                rows.append((name, k, found.score - baseline, seconds))
    runs = pd.DataFrame(rows, columns=["set", "k", "gain", "seconds"])
    runs = runs.assign(matched=runs["gain"] > -1e-9, beaten=runs["gain"] > 0.1)
    print(runs.groupby(["set", "k"]).mean().round(2).to_string())
    print(runs.drop(columns="set").groupby("k").agg(["mean", "max"]).round(3).to_string())


def peers(options):
    from mlxtend.feature_selection import SequentialFeatureSelector as Mlxtend
    from sklearn.feature_selection import SequentialFeatureSelector
    from sklearn.naive_bayes import GaussianNB

    data = bg.simulate(n_genes=200)
    X, y = data.X.to_numpy(), data.y.to_numpy()
    theirs = timed(SequentialFeatureSelector(GaussianNB(), n_features_to_select=5).fit, X, y)[1]
    print(f"5 of 200 genes: scikit-learn {theirs:.1f} s")
    print(f"  mlxtend {timed(Mlxtend(GaussianNB(), k_features=5).fit, X, y)[1]:.1f} s")
    for scoring in (bg.Accuracy(n_folds=5), "accuracy", "conditional", "correlated", "evidence"):
        runs = [timed(bg.select, X, y, k=5, scoring=scoring, search="greedy")[1] for _ in range(9)]
        ours = np.median(runs)
        print(f"  greedy, {scoring}: {1000 * ours:.1f} ms, {theirs / ours:,.0f} times as fast")


def annealers(options):
    ratios = []
    for name, X, y in data_sets(options):
        problem = problem_of(X, y, "correlated")
        anneal(problem, 5, 0, max_moves=10)
        for k, seed in ((k, seed) for k in (5, 10) for seed in range(options.runs)):
            target, theirs = timed(simanneal_score, problem, k, seed)
            ours = seconds_to_reach(problem, k, seed, target)
            print(
                f"{name}, k={k}: simanneal ends on {target:.2f} after {theirs:.2f} s; "
                f"annealing is there after {ours:.3f} s, {theirs / ours:.0f} times as soon"
            )
            ratios.append(theirs / ours)
    print("Least, quartiles and most:", np.quantile(ratios, [0, 0.25, 0.5, 0.75, 1]).round(1))
    print(f"At least ten times as soon in {sum(r >= 10 for r in ratios)} of {len(ratios)} runs")


def simanneal_score(problem, k, seed):
    """Run simanneal's default 50,000 steps, at temperatures that suit a score in nats."""
    from simanneal import Annealer

    candidates = problem.candidates.tolist()

    class Swaps(Annealer):
        Tmax, Tmin, updates, copy_strategy = 2.0, 0.05, 0, "slice"

        def move(self):
            if (gene := random.choice(candidates)) not in self.state:
                self.state[random.randrange(k)] = gene

        def energy(self):
            return -problem(self.state)

    random.seed(seed)
    return -Swaps(random.sample(candidates, k)).anneal()[1]


def seconds_to_reach(problem, k, seed, target):
    """Return the time until default annealing first looks at a set as good as the target."""

    class Watched(bg.Problem):
        reached = np.inf

        def with_each(self, genes, candidates, base=None):
            scores = super().with_each(genes, candidates, base)
            if len(genes) == k - 1 and self.reached == np.inf and scores.max() >= target - 1e-9:
                self.reached = time.process_time()
            return scores

    watched, start = Watched(problem.objective, problem.training), time.process_time()
    anneal(watched, k, seed)
    return watched.reached - start


def posterior(options):
    bg.posterior(np.eye(40, dtype=np.float32), np.arange(40) % 2)
    for n_genes in (24_000, 850_000):
        y = np.arange(40) % 2
        X = np.random.default_rng(0).standard_normal((40, n_genes), dtype=np.float32)
        X[y == 1, : n_genes // 100] += 1.5
        found, seconds = timed(bg.posterior, X, y)
        print(f"{n_genes:,} genes: {seconds:.2f} s, {found.inclusion.sum():,.0f} expected")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, copies, peers, posterior, real, annealers)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+", help="only these sets of the folder")
    parser.add_argument("--runs", type=int, default=3, help="seeds for each problem")
    options = parser.parse_args()
    with threadpool_limits(1):
        parts[options.part](options)
