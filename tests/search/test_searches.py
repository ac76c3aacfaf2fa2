from itertools import combinations

import numpy as np
import pytest

import bayesgenes as bg
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.scores import SCORINGS

SEARCHES = ["greedy", "floating", "annealing", "exhaustive"]


def problem_of(data, scoring):
    settings = resolve(scoring=scoring)
    training = settings.training(check(data.X, data.y))
    return settings.problem(training)


def tangled(n_genes, seed=0):
    return bg.simulate(60, n_genes, 8, 0.8, seed, correlation=0.6, block_size=10)


@pytest.mark.parametrize("sizes", [range(3, 4), range(10)])
def test_exhaustive_is_the_maximum_over_all_subsets(sizes):
    problem = problem_of(tangled(9), "correlated")
    best = max((s for k in sizes for s in combinations(range(9), k)), key=problem)
    assert sorted(bg.Exhaustive()(problem, sizes, None).genes) == list(best)


def test_exhaustive_refuses_what_it_cannot_finish():
    data = tangled(2000)
    with pytest.raises(ValueError, match=r"about 10\^14.4 sets.*annealing"):
        bg.select(data.X, data.y, k=5, search="exhaustive")
    with pytest.raises(ValueError, match="would take about"):
        bg.select(data.X, data.y, k=2, search=bg.Exhaustive(max_seconds=1e-9))


@pytest.mark.parametrize("scoring", SCORINGS)
def test_annealing_finds_the_exhaustive_optimum(scoring):
    hits = 0
    for draw in range(2):
        problem = problem_of(tangled(30, draw), scoring)
        best = bg.Exhaustive()(problem, range(4, 5), None).score
        for seed in range(10):
            found = bg.Annealing()(problem, range(4, 5), np.random.default_rng(seed))
            hits += found.score >= best - 1e-10
    assert hits >= 19


@pytest.mark.parametrize("k", [5, 50, "auto"])
def test_annealing_returns_the_exact_top_k_of_24000(k):
    data = bg.simulate(n_samples=40, n_genes=24_000, n_informative=10, effect=2.5)
    found = bg.select(data.X, data.y, k, search="annealing", outliers=None)
    assert list(found.genes) == list(bg.select(data.X, data.y, k, outliers=None).genes)


@pytest.mark.parametrize("sizes", [range(4, 5), range(1, 9)])
@pytest.mark.parametrize("search", [bg.Floating(), bg.Annealing(max_moves=600)], ids=str)
def test_no_single_move_improves_the_answer(search, sizes):
    problem = problem_of(tangled(40), "correlated")
    found = search(problem, sizes, np.random.default_rng(0))
    genes = set(found.genes)
    neighbours = [(genes - {a}) | {b} for a in [*genes, None] for b in range(40)]
    neighbours += [genes - {a} for a in genes]
    assert max(problem(list(s)) for s in neighbours if len(s) in sizes) <= found.score + 1e-9


def test_floating_escapes_the_trap_that_holds_greedy():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    shared = 3 * rng.normal(size=(100, 1)) + rng.normal(0, 0.3, (100, 2)) + np.outer(y, [2, 0])
    X = np.column_stack([shared, rng.normal(size=(100, 1)) + 1.5 * y[:, None]])
    assert 2 in bg.select(X, y, k=2, scoring="correlated", search="greedy").genes
    assert set(bg.select(X, y, k=range(1, 4), scoring="correlated").genes) >= {0, 1}
    assert set(bg.select(X, y, k=2, scoring="correlated").genes) == {0, 1}


def test_the_trace_shows_moves_cooling_and_restarts():
    problem = problem_of(tangled(40), "correlated")
    search = bg.Annealing(max_moves=300, restarts=3, temperatures=(5, 0.5), polish=False)
    found = search(problem, range(2, 7), np.random.default_rng(0))
    trace = {name: np.array(column) for name, column in found.trace.items()}
    assert set(trace["move"]) == {"start", "add", "delete", "swap", "stay"}
    assert np.bincount(trace["run"]).tolist() == [101] * 3
    assert trace["temperature"][1:101] == pytest.approx(5 * 0.1 ** (np.arange(100) / 100))
    assert set(trace["size"]) <= set(range(2, 7))
    assert trace["best"].max() == pytest.approx(found.score)


@pytest.mark.parametrize("search", [bg.Annealing, bg.Floating])
@pytest.mark.parametrize("budget", [{"max_moves": 3}, {"max_seconds": 1e-9}])
def test_a_spent_budget_still_gives_a_set(search, budget):
    data = tangled(200)
    found = bg.select(data.X, data.y, k=5, scoring="correlated", search=search(**budget))
    assert len(set(found.genes)) == 5
    assert len(found.trace) <= 6


@pytest.mark.parametrize("scoring", ["correlated", "accuracy"])
def test_an_unconverged_run_depends_on_the_seed_but_not_on_the_order(scoring):
    data, hasty = tangled(700), bg.Annealing(max_moves=30, block=20, polish=False)

    def run(X, seed):
        found = bg.select(X, data.y, 5, scoring=scoring, search=hasty, random_state=seed)
        return list(found.genes)

    assert run(data.X, 0) == run(data.X.iloc[::-1, ::-1], 0) != run(data.X, 1)


@pytest.mark.parametrize("search", ["greedy", "floating", "exhaustive", "annealing"])
@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_ties_go_by_id(search, scoring):
    data = bg.simulate(n_genes=2, n_informative=1, effect=2)
    marker = data.X[data.informative[0]]
    X = data.X.assign(z=marker, a=marker, b=marker)
    for seed in range(12):
        found = bg.select(X, data.y, 1, scoring=scoring, search=search, random_state=seed)
        assert list(found.genes) == ["a"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"max_moves": 0},
        {"max_moves": 1.5},
        {"max_seconds": -1},
        {"restarts": 0},
        {"block": 0},
        {"temperatures": (1, 2)},
        {"temperatures": 1},
    ],
)
def test_bad_schedules_are_refused(keywords):
    with pytest.raises(ValueError, match=f"{next(iter(keywords))} must"):
        bg.Annealing(**keywords)
