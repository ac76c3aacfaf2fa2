"""Time every function, estimator and command, on a small and a large simulated input.

    python examples/benchmarks/features.py [--rows "rsn*" "*student*"] [--sizes small] [--all]

Each stands beside the fastest installed peer that does the same kind of work. That is the same
task, not always the same statistic. Rows that would take minutes on the large input get the small
one alone, and long calls are not run again to measure their memory, unless --all is given.
search.py races the searches against simanneal to an equal score, and likelihoods.py the PyMC fits
against plain PyMC. Needs the ``benchmarks`` extra.
"""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from measuring import (
    Stopwatch,
    chosen_rows,
    parser_for,
    peak_bytes,
    print_heading,
    print_row,
    show_bytes,
    show_ratio,
    show_seconds,
    show_shape,
)
from sklearn import model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectKBest, SequentialFeatureSelector, f_classif
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import bayesgenes as bg
from bayesgenes.models import MODELS
from bayesgenes.scores import SCORINGS

SHAPES = {"small": (20, 500), "large": (200, 20000)}
TINY = (20, 40)
K = 5
LONGEST_TRACED = 2.0  # seconds; measuring memory takes another, slower run
PIPELINE = make_pipeline(SelectKBest(f_classif, k=K), GaussianNB())
CALIBRATED = CalibratedClassifierCV(PIPELINE)


class Input:
    """Simulated log-scale values, and the same as read counts, as files and as fitted models."""

    def __init__(self, shape, folder):
        self.shape, self.folder = shape, Path(folder)
        self.data = bg.simulate(*shape, 30, 1.0, 7, correlation=0.3, gross_errors=0.002)
        self.X, self.y = np.ascontiguousarray(self.data.X), pd.factorize(self.data.y)[0]
        self.counts = 1.0 * np.random.default_rng(0).poisson(50 * 2 ** self.X.clip(-4, 4))
        self.dose = self.y + np.random.default_rng(0).normal(size=len(self.y))
        self.times = bg.Survival(np.exp(self.dose), np.arange(len(self.y)) % 3 > 0)

    def of(self, model):
        return self.counts if model == "counts" else self.X, self.y

    @cached_property
    def files(self):
        self.data.X.T.to_csv(self.folder / "values.tsv", sep="\t", float_format="%.4f")
        self.data.y.rename("class").to_csv(self.folder / "samples.tsv", sep="\t")
        bg.save_model(bg.NaiveBayes().fit(self.data.X, self.data.y), self.folder / "model.json")
        return self.folder / "values.tsv", self.folder / "samples.tsv"

    @cached_property
    def fitted(self):
        classifiers = {"NaiveBayes": bg.NaiveBayes(k=K), "ModelAverage": bg.ModelAverage()}
        classifiers["peer"] = clone(CALIBRATED)
        return {name: each.fit(self.X, self.y) for name, each in classifiers.items()}


@dataclass
class Row:
    """A function of an ``Input``, or a command line, with its peers. A peer in R is ``None``.

    ``needs`` names a part of the input that is built on demand, and so must be built beforehand.
    """

    ours: Callable | str
    peers: dict = field(default_factory=dict)
    slow: bool = False
    needs: str = "X"


def call(function, *before, **keywords):
    """Return the work ``function(*before, X, y, **keywords)``."""
    model = keywords.get("model", getattr(before[0], "model", None) if before else None)
    return lambda given: function(*before, *given.of(model), **keywords)


def fit_and_evaluate(classifier, X, y):
    return bg.evaluate(clone(classifier).fit(X, y), X, y).metrics


def across_halves(classifiers, X, y):
    half = X.shape[1] // 2
    X = np.asarray(X)
    return bg.compare_across(
        classifiers, {"a": (X[:, :half], y), "b": (X[:, half:], y)}
    ).probabilities


def added_to_age(classifier, X, y):
    return bg.added_value(classifier, X, y, covariates=np.cos(np.arange(len(y))))


def fit(estimator):
    return call(lambda estimator, X, y: clone(estimator).fit(X, y), estimator)


@bg.gene_score
def mean_gap(X, y):
    return abs(np.nanmean(X[y == 0], axis=0) - np.nanmean(X[y == 1], axis=0))


@bg.set_score
def distance(X, y):
    return np.linalg.norm(np.nanmean(X[y == 0], axis=0) - np.nanmean(X[y == 1], axis=0))


@bg.plug_in
def mean_and_sd(X):
    return np.nanmean(X, axis=0), np.nanstd(X, axis=0, ddof=1)


def best_subset(X, y):
    from abess import LogisticRegression

    return LogisticRegression(support_size=[K], thread=0).fit(X, y)


def floating(X, y):
    from mlxtend.feature_selection import SequentialFeatureSelector

    workers = effective_n_jobs(None)  # mlxtend does not read joblib's configuration itself
    return SequentialFeatureSelector(GaussianNB(), K, floating=True, n_jobs=workers).fit(X, y)


def on_first(n_genes, function, *before, **keywords):
    return lambda given: function(*before, given.X[:, :n_genes], given.y, **keywords)


def data_rows():
    yield "simulate", Row(lambda given: bg.simulate(*given.shape))
    yield "datasets.leukemia", Row(lambda _: bg.datasets.leukemia(), slow=True)
    table = {"pandas.read_table": lambda given: pd.read_table(given.files[0], index_col=0)}
    yield "read", Row(lambda given: bg.read(*given.files, "class"), table, needs="files")
    yield "choose_transform", Row(lambda given: bg.choose_transform(given.X))
    for transform in (bg.LibrarySize, bg.LogIntensity, bg.QuantileNormalizer):
        yield transform.__name__, Row(lambda given, t=transform: t().fit_transform(given.counts))
    yield "thompson_threshold", Row(lambda given: bg.thompson_threshold(len(given.y), 0.01))
    for rule in ("pooled", "class", "single"):
        yield f"find_outliers {rule}", Row(call(bg.find_outliers, outliers=bg.Thompson(rule=rule)))
    yield "OutlierFilter", Row(call(bg.OutlierFilter().fit_transform))


def selection_rows():
    rankers = {"f_classif": call(f_classif), "limma": None}
    yield "score_genes no outliers", Row(call(bg.score_genes, outliers=None), rankers)
    for model in MODELS:
        yield f"score_genes {model}", Row(call(bg.score_genes, model=model))
    yield "score_genes survival", Row(lambda given: bg.score_genes(given.X, given.times))
    yield "hidden_factors", Row(call(bg.hidden_factors))
    yield "prior_sensitivity", Row(call(bg.prior_sensitivity))
    yield "log_evidence", Row(call(bg.log_evidence, genes=range(K)))
    sets = {f"from {start}": range(start, start + K) for start in range(20)}
    yield "compare_gene_sets", Row(call(bg.compare_gene_sets, gene_sets=sets))
    yield "select", Row(call(bg.select))
    subsets = {"abess": call(best_subset)} if find_spec("abess") else {}
    for scoring in SCORINGS:
        additive = scoring in ("evidence", "g-score")
        for search in ["top-k"] * additive + ["greedy", "floating", "annealing"]:
            ours = call(bg.select, k=K, scoring=scoring, search=search)
            peers = {"SelectKBest": fit(PIPELINE[0])} if additive else subsets
            yield f"select {scoring} {search}", Row(ours, peers)
        ours = on_first(30, bg.select, k=3, scoring=scoring, search="exhaustive")
        yield f"select {scoring} exhaustive, 3 of 30 genes", Row(ours)
    forward = SequentialFeatureSelector(GaussianNB(), n_features_to_select=K)
    wrappers = {"greedy": {"SequentialFeatureSelector": on_first(20, forward.fit)}}
    wrappers["floating"] = {"mlxtend": on_first(20, floating)} if find_spec("mlxtend") else {}
    for search, peers in wrappers.items():
        ours = on_first(20, bg.select, k=K, scoring=bg.Accuracy(5), search=search)
        yield f"select 5-fold accuracy {search}, 20 genes", Row(ours, peers)
    yield "select set_score", Row(call(bg.select, k=K, scoring=distance), slow=True)
    yield "posterior evidence", Row(call(bg.posterior))
    yield "posterior correlated", Row(call(bg.posterior, scoring="correlated"), slow=True)


def classifier_rows():
    plain = bg.NaiveBayes(k=K, outliers=None, calibrate=False)
    yield "NaiveBayes plain", Row(fit(plain), {"SelectKBest + GaussianNB": fit(PIPELINE)})
    yield "NaiveBayes", Row(fit(bg.NaiveBayes()), {"pamr": None})
    yield "ModelAverage", Row(fit(bg.ModelAverage()), dict.fromkeys(("glmnet", "pamr", "sda")))
    for model in MODELS:
        yield f"ModelAverage {model}", Row(fit(bg.ModelAverage(model=model)))
    yield (
        "ModelAverageRegressor",
        Row(lambda given: bg.ModelAverageRegressor().fit(given.X, given.dose)),
    )
    yield (
        "ModelAverageSurvival",
        Row(lambda given: bg.ModelAverageSurvival().fit(given.X, given.times)),
    )
    yield "WeightedVoting", Row(fit(bg.WeightedVoting()))
    yield "GeneSelector", Row(fit(bg.GeneSelector(k=K)), {"SelectKBest": fit(PIPELINE[0])})
    peer = {"CalibratedClassifierCV": lambda given: given.fitted["peer"].predict_proba(given.X)}
    for name in ("NaiveBayes", "ModelAverage"):
        ours = partial(lambda name, given: given.fitted[name].predict_proba(given.X), name)
        yield f"predict_proba {name}", Row(ours, peer, needs="fitted")

    def round_trip(given):
        bg.save_model(given.fitted["ModelAverage"], given.folder / "average.json")
        return bg.load_model(given.folder / "average.json")

    yield "save_model and load_model", Row(round_trip, needs="fitted")


def validation_rows():
    folds = partial(call, model_selection.cross_val_score, cv=10)
    calibrated = {"CalibratedClassifierCV": folds(CALIBRATED)}
    settings = {model: {"model": model} for model in MODELS}
    settings |= {name: {"scoring": name} for name in SCORINGS if name != "evidence"}
    settings |= {"plug_in": {"model": mean_and_sd}, "gene_score": {"scoring": mean_gap}}
    settings |= {"set_score": {"scoring": distance}}
    for name, keywords in settings.items():
        searched = name in ("correlated", "conditional", "accuracy", "set_score")
        ours = call(bg.cross_validate, bg.NaiveBayes(k=K, **keywords))
        yield f"cross_validate {name}", Row(ours, calibrated, searched)
        ours = call(bg.rsn, k=K, repeats=2, n_permutations=19, **keywords)
        yield f"rsn {name}, 2 repeats, 19 permutations", Row(ours, slow=searched)
    for model in ("counts", "student"):
        ours = call(bg.cross_validate, bg.NaiveBayes(model=model))
        yield f"cross_validate {model}, automatic k", Row(ours, calibrated)
    yield "rsn", Row(call(bg.rsn))
    ours = bg.NaiveBayes(k=K)
    yield "cross_validate loo", Row(call(bg.cross_validate, ours, cv="loo"))
    yield "cross_validate ModelAverage", Row(call(bg.cross_validate, bg.ModelAverage()))
    plain = {"SelectKBest + GaussianNB": folds(PIPELINE)}
    yield "cross_validate a foreign pipeline", Row(call(bg.cross_validate, PIPELINE), plain)
    yield "cross_val_score NaiveBayes", Row(folds(ours), calibrated)
    selector = make_pipeline(bg.GeneSelector(k=K), GaussianNB())
    yield "cross_val_score GeneSelector", Row(folds(selector), plain)
    filtered = make_pipeline(bg.OutlierFilter(), PIPELINE)
    yield "cross_val_score OutlierFilter", Row(folds(filtered))
    for curve in (bg.error_curve, bg.leaky_error_curve):
        yield curve.__name__, Row(call(curve, bg.NaiveBayes()))
    yield "permutation_test, 19", Row(call(bg.permutation_test, ours, n_permutations=19))
    yield "compare", Row(call(bg.compare, {"ours": ours, "theirs": PIPELINE}))
    yield "evaluate, with its fit", Row(call(fit_and_evaluate, ours))
    yield "compare_across", Row(call(across_halves, {"ours": ours, "theirs": PIPELINE}))
    yield "sample_size", Row(call(bg.sample_size))
    yield "added_value", Row(call(added_to_age, ours))
    yield "short_list", Row(call(bg.short_list, bg.NaiveBayes(5, scoring="projection")))
    yield "analyze", Row(lambda given: bg.analyze(given.data).save(given.folder / "analysis"))
    yield "robustness.compare_estimators", Row(call(bg.robustness.compare_estimators), slow=True)
    study = call(bg.robustness.contamination_study, repeats=1)
    yield "robustness.contamination_study, 1 repeat", Row(study, slow=True)
    ours = call(bg.robustness.compare, genes=[0, 1], likelihoods=["normal", "student"], chains=2)
    yield "robustness.compare, 2 genes, 2 likelihoods, 2 chains", Row(ours, slow=True)


def command_rows():
    labelled = "values.tsv --samples samples.tsv --label class"
    yield "bayesgenes --help", Row("--help", slow=True)
    yield "bayesgenes demo", Row("demo", slow=True)
    yield "bayesgenes demo, first run", Row("demo", slow=True)
    yield "bayesgenes analyze", Row(f"analyze {labelled} --out results")
    yield "bayesgenes predict", Row("predict model.json values.tsv")
    yield "bayesgenes outliers", Row(f"outliers {labelled}")
    yield "bayesgenes compare", Row(f"compare {labelled}")
    yield "bayesgenes robustness", Row(f"robustness {labelled} --only estimators", slow=True)


ROWS = {
    name: row
    for rows in (data_rows, selection_rows, classifier_rows, validation_rows, command_rows)
    for name, row in rows()
}
WITHOUT_INPUT = ("datasets.leukemia", "bayesgenes --help", "bayesgenes demo")


def measure(name, given, warm_up, watch, everything):
    """Return our seconds and peak bytes. A command pays for its own start-up, like a user's."""
    ours = ROWS[name].ours
    getattr(given, ROWS[name].needs)
    if callable(ours):
        if warm_up is not None:
            ours(warm_up)
        seconds = watch.seconds(ours, given)
        if seconds < LONGEST_TRACED:  # as a peer gets the better of two tries
            seconds = min(seconds, watch.seconds(ours, given))
        traced = everything or seconds < LONGEST_TRACED
        return seconds, peak_bytes(ours, given) if traced else None
    command = [sys.executable, "-m", "bayesgenes", *ours.split()]
    with tempfile.TemporaryDirectory() as empty:
        cache = {"NUMBA_CACHE_DIR": empty} if name.endswith("first run") else {}
        if name == "bayesgenes demo":
            watch.command(command, empty)  # fills the cache
        folder = empty if name.startswith(WITHOUT_INPUT) else given.files[0].parent
        return watch.command(command, folder, **cache)


def fastest_peer(row, given, warm_up, watch, known):
    """Return the seconds and name of the fastest peer. ``known`` keeps those that rows share."""
    times = {}
    for name, work in row.peers.items():
        if (key := (work or name, given)) not in known:
            known[key] = watch.in_r(name, given.X, given.y) if work is None else {}
            for _ in watch.backends() if work else ():
                work(warm_up)
                seconds = watch.seconds(work, given)
                known[key][name] = min(seconds, known[key].get(name, np.inf))
        times |= known[key]
    return min(zip(times.values(), times, strict=True), default=None)


def main(arguments=None):
    parser = parser_for(__doc__, runs=5)
    parser.add_argument("--sizes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument(
        "--all", action="store_true", help="slow rows too get every size and memory"
    )
    options = parser.parse_args(arguments)
    names = chosen_rows(parser, options, ROWS)
    watch = Stopwatch(options.cpu, options.runs, 0.3, options.rscript)
    method = (
        f"Medians of up to {watch.runs} warm runs; work is not repeated after {watch.patience} s. "
        f"k = {K} or automatic, with 10 folds. Memory is what a call allocates at its peak, or all "
        "that a command holds."
    )
    columns = "work", "input", "bayesgenes", "memory", "fastest peer", "peer's", "ratio"
    print_heading(method, columns, options.cpu)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as top, watch.cores(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about weak signal in the small inputs
        shapes = {"tiny": TINY} | ({} if options.tiny else {s: SHAPES[s] for s in options.sizes})
        inputs = {size: Input(shape, tempfile.mkdtemp(dir=top)) for size, shape in shapes.items()}
        warm_up, known = inputs["tiny"] if options.tiny else inputs.pop("tiny"), {}
        for name in names:
            row, fixed = ROWS[name], name.startswith(WITHOUT_INPUT)
            for number, (size, given) in enumerate(inputs.items()):
                if (fixed and number) or (row.slow and size == "large" and not options.all):
                    continue
                seconds, peak = measure(
                    name, given, None if number else warm_up, watch, options.all
                )
                cells = ["", "", ""]
                if peer := fastest_peer(row, given, warm_up, watch, known):
                    cells = peer[1], show_seconds(peer[0]), show_ratio(peer[0] / seconds)
                shape = "" if fixed else show_shape(given.shape)
                memory = "" if peak is None else show_bytes(peak)
                print_row(name, shape, show_seconds(seconds), memory, *cells)


if __name__ == "__main__":
    main()
