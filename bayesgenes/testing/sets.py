"""The contracts of a score of gene sets and of a search."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.scores.problem import NO_GENES, Problem
from bayesgenes.scores.with_prior import WithPrior
from bayesgenes.search.protocol import Found
from bayesgenes.testing.cases import (
    MARKER,
    N_GENES,
    NOISE,
    Case,
    cases,
    expect,
    expect_invariant,
    expect_same,
    trying,
)
from bayesgenes.training.view import Training

_SETS = [np.array(genes) for genes in ([MARKER], [NOISE], [0, MARKER], [7, 1, NOISE, 2])]
_CANDIDATES = np.array([9, 4, 6])


def check_scoring(
    scoring: Any,
    model: Any = "gaussian",
    *,
    X: Any = None,
    y: Any = None,
    several_classes: bool = True,
    missing: bool = True,
) -> None:
    """Check a ``scoring``, or a function wrapped in ``gene_score`` or ``set_score``.

    Scores must be finite, prefer a clear marker to noise, and depend on neither held-out samples
    nor the order of rows, columns or a set's genes. ``gains``, ``per_gene`` and ``predictive`` are
    checked if the objective has them.

    Parameters
    ----------
    scoring : name or object
    model : name or object
        The model to score under.
    X, y : optional
        As in ``check_model``.
    several_classes, missing : bool
        Whether to try three classes, and missing values.

    Examples
    --------
    >>> check_scoring("correlated")
    """
    settings = resolve(model, None, scoring)

    def scores(training: Training, columns: Indices) -> Floats:
        problem = settings.problem(training)
        return np.array([problem(columns[genes]) for genes in _SETS])

    for case in cases(settings.model.expects_counts, several_classes, missing, X, y):
        with trying(f"The score {name_of(settings.scoring)}", case.description):
            problem = settings.problem(case.training())
            _check_objective(problem, settings.scoring.additive)
            expect_invariant(scores, case)
            if problem.objective.predictive is not None:
                _check_predictive(problem.objective, case)


def _check_objective(problem: Problem, additive: bool) -> None:
    expect(
        problem.per_gene is not None or not additive,
        "the objective must have per_gene if the scoring has additive = True.",
    )
    expect(problem(NO_GENES) < np.inf, "the empty set's score is infinite.")
    for genes in _SETS:
        score = problem(genes)
        expect(
            np.isfinite(score),
            "an ordinary set scores NaN or infinity, so it could never be chosen. Missing and "
            "dropped values are NaN: use np.nanmean and its like.",
        )
        expect_same(problem(genes[::-1]), score, "the score depends on the order of a set's genes.")
        if problem.per_gene is not None:
            total = problem.per_gene[genes].sum() + problem.by_size(np.array([len(genes)]))[0]
            expect_same(total, score, "a set's score must be the sum of per_gene over it.")
    for genes in [NO_GENES, *_SETS] if np.isfinite(problem(NO_GENES)) else _SETS:
        expect_same(
            problem.gains(genes, _CANDIDATES),
            [problem(np.append(genes, gene)) - problem(genes) for gene in _CANDIDATES],
            "gains(genes, candidates) must be the score with each candidate less that without.",
        )
        if (most := problem.most_gains(genes)) is not None:
            expect(
                (most[_CANDIDATES] >= problem.gains(genes, _CANDIDATES) - 1e-9).all(),
                "most_gains(genes) must be at least the gain of each gene.",
            )
    expect(
        problem(_SETS[0]) > problem(_SETS[1]),
        "a clear marker scores no higher than noise. Larger must be better: negate a loss.",
    )


def _check_predictive(objective: Any, case: Case) -> None:
    genes, X = _SETS[2], case.X.to_numpy()
    joint, used = objective.predictive(genes), ~np.isnan(X[:, genes])
    expect_same(joint.genes, genes, "predictive(genes).genes must be those genes.")
    expect_same(
        joint.log_joint(X, np.zeros_like(used)),
        np.zeros((len(X), case.y.max() + 1)),
        "log_joint(X_new, used) must be (samples, classes), and 0 where no gene is used.",
    )
    expect_same(
        joint.log_joint(X, used & [False, True])
        - objective.predictive(genes[1:]).log_joint(X, used[:, 1:]),
        np.zeros((len(X), case.y.max() + 1)),
        "log_joint must leave out a gene that is not used, as if it were not in the set.",
    )


def check_search(search: Any, X: Any = None, y: Any = None) -> None:
    """Check a ``search``: a function ``search(objective, sizes, rng)`` that returns ``Found``.

    It must return distinct candidates, of an allowed size and with their true score, and find a
    clear marker among a dozen genes. The seed and the gene ids must decide its answer, and any
    claim to be ``nested`` must hold. Given ``X`` and ``y``, the dozen are taken from them.

    Examples
    --------
    >>> check_search("floating")
    """
    search, case = resolve(search=search).search, next(cases(False, X=X, y=y))
    case = replace(case, X=case.X.iloc[:, :N_GENES])
    scorings = [
        "evidence",
        WithPrior("evidence", include=case.X.columns[:1], exclude=case.X.columns[1:2]),
    ]
    for scoring in scorings + ([] if search.needs_additive else ["correlated"]):
        settings = resolve("gaussian", None, scoring, search)
        with trying(f"The search {name_of(search)}", f"the score {name_of(settings.scoring)}"):
            _check_search(settings, case)


def _check_search(settings: Settings, case: Case) -> None:
    problem = settings.problem(case.training())

    def find(sizes: range, problem: Problem = problem) -> Found:
        return settings.find(problem, sizes, seed=0)

    for sizes in (range(1, 2), range(2, 5), range(N_GENES, N_GENES + 1), range(3, 4)):
        found = find(sizes)
        expect_same(found.score, problem(found.genes), "Found.score must be objective(genes).")
    expect(MARKER in found.genes, "it misses a clear marker. Larger scores are better.")
    expect_same(find(sizes).genes, found.genes, "two runs differ. Take all randomness from rng.")
    reverse = settings.problem(Case("", case.X.iloc[:, ::-1], case.y).training())
    expect_same(
        np.sort(N_GENES - 1 - find(sizes, reverse).genes),
        np.sort(found.genes),
        "the set depends on the order of the columns. Draw from objective.candidates, which is "
        "sorted by id, and do not sort positions.",
    )
    if settings.search.nested:
        expect_same(
            find(range(6, 7)).genes[:3],
            found.genes,
            "nested is True, but its set of 3 is not the start of its set of 6.",
        )
