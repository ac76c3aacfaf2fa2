import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import multigammaln

import bayesgenes as bg
from bayesgenes.design.study import check

DF, VARIANCE, KAPPA = 3.0, 0.7, 2.0
MODEL = bg.Gaussian(variance_prior=bg.VariancePrior(DF, VARIANCE))


def objective(X, y, model=MODEL, held_out=()):
    training = bg.Training.of(check(X, y)).without(np.array(held_out, int))
    return bg.Correlated().bind(training, model.fit(training))


def draw(n, n_genes, n_classes):
    rng = np.random.default_rng(n)
    y = rng.permutation(np.minimum(np.arange(n) % (n_classes + 1), n_classes - 1))
    return rng.normal(size=(n, n_genes)) + rng.normal(size=(n, 1)) + y[:, None], y


def matrix_t(X, y=None):
    """The log density of the differences from the first sample, straight from the definition."""
    (n, k), same = X.shape, 0 if y is None else np.equal.outer(y, y) / KAPPA
    minus_first = np.column_stack([-np.ones(n - 1), np.eye(n - 1)])
    rows, D = minus_first @ (np.eye(n) + same) @ minus_first.T, minus_first @ X
    df, scale, m = DF + k - 1, DF * VARIANCE * np.eye(k), n - 1
    return (
        multigammaln((df + m) / 2, k)
        - multigammaln(df / 2, k)
        - m * k / 2 * np.log(np.pi)
        - k / 2 * np.linalg.slogdet(rows)[1]
        + df / 2 * np.linalg.slogdet(scale)[1]
        - (df + m) / 2 * np.linalg.slogdet(scale + D.T @ np.linalg.solve(rows, D))[1]
    )


@pytest.mark.parametrize(("n", "k", "n_classes"), [(20, 1, 2), (20, 4, 2), (25, 5, 4), (9, 15, 3)])
def test_score_and_gains_are_ratios_of_matrix_t_densities(n, k, n_classes):
    X, y = draw(n, k + 1, n_classes)
    score, genes = objective(X, y), np.arange(k)
    expected = matrix_t(X[:, :k], y) - matrix_t(X[:, :k])
    assert score(genes) == pytest.approx(expected, abs=1e-9)
    assert expected + score.gains(genes, np.array([k]))[0] == pytest.approx(
        matrix_t(X, y) - matrix_t(X), abs=1e-9
    )
    found = bg.log_evidence(X, y, range(k + 1), model=MODEL, outliers=None, scoring="correlated")
    assert found == pytest.approx(matrix_t(X, y), abs=1e-8)


def test_one_gene_scores_its_bayes_factor():
    X, y = draw(30, 40, 3)
    log_bf = bg.Gaussian().fit(bg.Training.of(check(X, y))).log_bf
    assert_allclose(objective(X, y, bg.Gaussian()).gains(np.arange(0), np.arange(40)), log_bf)


@pytest.mark.parametrize(("n", "k"), [(20, 3), (9, 15)])
def test_the_predictive_is_a_ratio_of_evidences_with_unused_genes_left_out(n, k):
    X, y = draw(n, k, 3)
    new = np.random.default_rng(1).normal(size=(3, k))
    used = np.array([np.ones(k), np.arange(k) % 2 == 0, np.zeros(k)], bool)
    density = objective(X, y).predictive(np.arange(k)).log_joint(new, used)
    for row, c in np.ndindex(2, 3):
        with_new = matrix_t(np.vstack([X, new[row]])[:, used[row]], np.append(y, c))
        assert density[row, c] == pytest.approx(with_new - matrix_t(X[:, used[row]], y), abs=1e-8)
    assert not density[2].any()


def test_a_class_absent_from_the_fold_is_ignored():
    X, y = draw(24, 3, 3)
    score, kept = objective(X, y, held_out=np.flatnonzero(y == 1)), y != 1
    assert score(np.arange(3)) == pytest.approx(matrix_t(X[kept], y[kept]) - matrix_t(X[kept]))
    assert np.isfinite(score.predictive(np.arange(3)).log_joint(X, X < 9)).all()


def test_gaps_are_filled_blind_to_class():
    X, y = draw(30, 3, 2)
    X[::4, 1] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert objective(X, y)(np.arange(3)) == pytest.approx(matrix_t(filled, y) - matrix_t(filled))


def test_a_huge_value_shared_by_genes_gives_no_false_evidence():
    X, y = draw(30, 4, 2)
    scores = []
    for huge in (1e5, 1e9):
        X[0] = huge
        score = objective(X, y)
        scores.append(score(np.arange(4)))
    assert scores[1] == pytest.approx(scores[0], abs=1e-2)
    assert score(np.arange(3)) + score.gains(np.arange(3), np.array([3]))[0] <= scores[1] + 1e-6


def test_an_exact_copy_adds_next_to_nothing():
    data = bg.simulate(n_genes=100, n_informative=1, effect=2)
    gene = data.informative[0]
    sets = {"one": [gene], "two": [gene, "copy"]}
    table = bg.compare_gene_sets(
        data.X.assign(copy=data.X[gene]), data.y, sets, scoring="correlated"
    )
    assert table["log_bf"]["one"] > 20
    assert table["log_bf"]["two"] - table["log_bf"]["one"] < 1


def test_an_independent_gene_is_preferred_to_noisy_copies():
    y, taken = np.repeat([0, 1], 50), 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        strong = rng.normal(size=100) + 1.5 * y
        copies = strong[:, None] + rng.normal(0, 0.3, (100, 20))
        X = np.column_stack([strong, copies, rng.normal(size=100) + y])
        taken += 21 in bg.select(X, y, k=2, scoring="correlated").genes
    assert taken >= 90


def test_the_classifier_uses_the_covariance():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = 3 * rng.normal(size=(400, 1)) + rng.normal(0, 0.3, (400, 2)) + np.outer(y, [2, 0])
    joint = bg.NaiveBayes(k=2, scoring="correlated", outliers=None, calibrate=False).fit(
        X[:100], y[:100]
    )
    assert joint.score(X[100:], y[100:]) > 0.95


def test_other_models_are_refused():
    with pytest.raises(ValueError, match='needs model="gaussian"; got student'):
        bg.select(*draw(20, 3, 2), k=1, scoring="correlated", model="student")
