import runpy
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bayesgenes as bg
from bayesgenes.models import MODELS
from bayesgenes.scores import SCORINGS
from bayesgenes.search import SEARCHES
from bayesgenes.testing import (
    ContractError,
    check_model,
    check_outliers,
    check_scoring,
    check_search,
)


@pytest.mark.parametrize("model", MODELS)
def test_built_in_models(model):
    assert check_model(model) is None


@pytest.mark.parametrize("rule", ["pooled", "class", "single"])
def test_built_in_outlier_rules(rule):
    assert check_outliers(bg.Thompson(rule=rule)) is None


@pytest.mark.parametrize(
    "scoring",
    [
        *SCORINGS,
        bg.Conditional(n_folds=3),
        bg.WithPrior(size_prior="bernoulli", weights={"g01": 3}, include=["g10"]),
        bg.WithPrior("correlated", size_prior="beta-binomial", include=["g10"], exclude=["g11"]),
    ],
    ids=str,
)
def test_built_in_scores(scoring):
    assert check_scoring(scoring) is None


@pytest.mark.parametrize("model", MODELS)
def test_held_out_scores_work_under_every_model(model):
    assert check_scoring("conditional", model) is None


@pytest.mark.parametrize("search", SEARCHES)
def test_built_in_searches(search):
    assert check_search(search) is None


class UnitNormal:
    """A user's model that inherits nothing, and whose parts the tests break one at a time."""

    def __init__(self, **changes):
        self.changes = changes

    def fit(self, training):
        source = training.data if self.changes.get("leak") else training
        X, y = source.X, source.y
        means = np.array([np.nanmean(X[y == c], axis=0) for c in range(training.n_classes)])

        def log_density(X_new, genes):
            return -0.5 * (X_new[:, None, genes] - means[:, genes]) ** 2

        log_bf = self.changes.get("log_bf", lambda values: values)(means.var(axis=0))
        log_density = self.changes.get("log_density", lambda function: function)(log_density)
        return SimpleNamespace(log_bf=log_bf, log_density=log_density)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"leak": True}, "held-out samples leak"),
        ({"log_bf": lambda b: -b}, "sign"),
        ({"log_bf": lambda b: b - 1}, "0 for a constant gene"),
        ({"log_bf": lambda b: b[:-1]}, r"shape \(genes,\)"),
        ({"log_density": lambda f: lambda X, g: f(X, g).sum(axis=2)}, "samples, classes, len"),
        ({"log_density": lambda f: lambda X, g: -f(X, g)}, "right class"),
        ({"log_density": lambda f: lambda X, g: f(X, np.sort(g))}, "order of genes"),
        ({"log_density": lambda f: lambda X, g: f(X - X.mean(axis=0), g)}, "affects another"),
    ],
)
def test_broken_models_are_caught(changes, message):
    with pytest.raises(ContractError, match=message):
        check_model(UnitNormal(**changes))


def zero_in_place(X, y):
    X[X > 20] = 0
    return X == 0


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda X, y: np.abs(X) < 20, "True must mean drop"),
        (lambda X, y: (np.abs(X) > 20).any(axis=0), "boolean mask of shape"),
        (lambda X, y: np.random.default_rng().random(X.shape) < 0.2, "two runs differ"),
        (lambda X, y: np.abs(X - X[0]) > 3, "order of the rows"),
        (zero_in_place, "work on a copy"),
    ],
)
def test_broken_outlier_rules_are_caught(rule, message):
    with pytest.raises(ContractError, match=message):
        check_outliers(rule)


def gap(X, y, mean=np.nanmean):
    return np.abs(mean(X[y == 0], axis=0) - mean(X[y == 1], axis=0))


class WrongGains(bg.Scoring):
    def bind(self, training, fit):
        def objective(genes):
            return fit.log_bf[genes].sum()

        objective.gains = lambda genes, candidates: objective(genes) + fit.log_bf[candidates]
        return objective


class NotAdditive(bg.Scoring):
    additive = True

    def bind(self, training, fit):
        return lambda genes: fit.log_bf[genes].max(initial=0)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (bg.gene_score(lambda X, y: -gap(X, y)), "Larger must be better"),
        (bg.gene_score(lambda X, y: gap(X, y, np.mean)), "missing=False.*np.nanmean"),
        (bg.gene_score(lambda X, y: gap(X, y) + np.arange(12) / 99), "order of the columns"),
        (bg.set_score(gap), "must return one number"),
        (WrongGains(), r"gains\(genes, candidates\) must be"),
        (NotAdditive(), "per_gene"),
    ],
)
def test_broken_scores_are_caught(scoring, message):
    with pytest.raises(ContractError, match=message):
        check_scoring(scoring)


def test_a_complication_can_be_skipped():
    assert check_scoring(bg.gene_score(lambda X, y: gap(X, y, np.mean)), missing=False) is None


def searching(pick, **attributes):
    def search(objective, sizes, rng):
        ranking = objective.in_order(objective.candidates)
        genes = pick(ranking, sizes[-1])
        return bg.Found(genes, objective(genes))

    vars(search).update(attributes)
    return search


calls = count()


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda objective, sizes, rng: objective.candidates[: sizes[0]], "must return bg.Found"),
        (lambda o, sizes, rng: bg.Found(o.candidates[: sizes[0]], 0.0), "Found.score"),
        (searching(lambda ranking, k: ranking[::-1][:k]), "misses a clear marker"),
        (searching(lambda ranking, k: ranking[[0] * k]), "more than once"),
        (searching(lambda ranking, k: ranking[: k + 1]), "at most"),
        (searching(lambda ranking, k: ranking[: k - 1]), "at least"),
        (searching(lambda ranking, k: np.arange(k)), "not among objective.candidates"),
        (searching(lambda ranking, k: np.roll(ranking[:k], next(calls))), "two runs differ"),
        (searching(lambda r, k: np.append(r[0], np.sort(r[1:]))[:k]), "order of the columns"),
        (searching(lambda ranking, k: ranking[:k][::-1], nested=True), "nested is True"),
    ],
)
def test_broken_searches_are_caught(search, message):
    with pytest.raises(ContractError, match=message):
        check_search(search)


def quartiles(X):
    low, middle, high = np.nanquantile(X, [0.25, 0.5, 0.75], axis=0)
    return middle, (high - low) / 1.349


@pytest.mark.parametrize(
    "extension",
    [
        {"model": UnitNormal()},
        {"model": UnitNormal(), "scoring": bg.Accuracy(n_folds=2)},
        {"model": UnitNormal(log_bf=lambda b: None)},
        {"model": bg.plug_in(quartiles)},
        {"outliers": lambda X, y: np.abs(X) > 20},
        {"scoring": bg.gene_score(gap)},
        {"scoring": bg.set_score(lambda X, y: np.linalg.norm(gap(X, y)))},
        {"scoring": bg.WithPrior("correlated", include=[0])},
        {"search": searching(lambda ranking, k: ranking[:k])},
    ],
    ids=lambda extension: "+".join(extension),
)
def test_an_extension_works_everywhere_without_registration(extension):
    y = np.arange(24) % 2
    X = np.random.default_rng(0).normal(size=(24, 6)) + np.outer(y, [0, 0, 0, 6, 0, 0])
    classifier = bg.NaiveBayes(k=2, calibrate=False, **extension)
    assert 3 in bg.select(X, y, k=2, **extension).genes
    assert 3 in classifier.fit(X, y).genes_
    assert bg.cross_validate(classifier, X, y, cv=2, n_jobs=1).error < 0.1
    assert len(bg.error_curve(classifier, X, y, k=[1, 2], cv=2, n_jobs=1).to_frame()) == 2
    assert len(bg.compare({"a": classifier, "b": classifier}, X, y, cv=2, n_jobs=1).to_frame()) == 2
    confident = bg.rsn(X, y, k=2, cv=2, repeats=1, n_permutations=2, n_jobs=1, **extension)
    assert confident.genes.loc[3, "confidence"] == 1


@pytest.mark.parametrize(("name", "most_lines"), [("new_score", 10), ("new_search", 25)])
def test_the_examples_are_short_and_run(name, most_lines, capsys):
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    assert sum(bool(line) for line in path.read_text().splitlines()) <= most_lines
    runpy.run_path(str(path))
    assert "5 genes" in capsys.readouterr().out


def test_a_model_that_promises_evidence_must_give_it():
    model = UnitNormal(log_bf=lambda b: None)
    assert check_model(model) is None
    model.has_evidence = True
    with pytest.raises(ContractError, match="has_evidence"):
        check_model(model)


class LogitNormal:
    """A model of shares, such as methylation, which is undefined outside (0, 1)."""

    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, training):
        def logit(X):
            if ((X <= 0) | (X >= 1)).any():
                raise ValueError("shares only")
            return np.log(X / (1 - X))

        fit = bg.Gaussian().fit(bg.Training(logit(training.X), training.y))
        return SimpleNamespace(
            log_bf=self.sign * fit.log_bf,
            log_density=lambda X, genes: fit.log_density(logit(X), genes),
        )


@pytest.mark.parametrize("shape", [(24, 40), (13, 3)])
def test_the_checks_run_on_the_users_own_range(shape):
    X, y = np.random.default_rng(0).beta(2, 5, shape), np.arange(shape[0]) % 2
    before = X.copy()
    with pytest.raises(ContractError, match="shares only"):
        check_model(LogitNormal())
    check_model(LogitNormal(), X, y)
    check_scoring("evidence", LogitNormal(), X=X, y=y)
    check_outliers(lambda X, y: X > 0.7, X, y)
    check_search("greedy", X, y)
    with pytest.raises(ContractError, match=r"your values.*sign"):
        check_model(LogitNormal(-1), X, y)
    assert np.array_equal(X, before)


@pytest.mark.parametrize("model", ["counts", "student", "discrete", "median-mad"])
def test_built_in_models_pass_on_sparse_and_gapped_data(model):
    rng = np.random.default_rng(0)
    X = rng.negative_binomial(3, 3 / (3 + np.geomspace(0.02, 500, 80)), (20, 80)).astype(float)
    X[:, 1], X[1:, 2] = 0, np.nan
    assert check_model(model, X if model == "counts" else np.log1p(X), ["a", "b"] * 10) is None
