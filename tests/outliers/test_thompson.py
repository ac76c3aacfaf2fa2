import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesgenes as bg
from bayesgenes.outliers.order import SortedGenes


def rosner(values, alpha, single=False):
    """The test as its documentation describes it, one gene at a time."""
    tested = ~np.isnan(values)
    mask, n = np.zeros(len(values), bool), tested.sum()
    for end in (values[tested].min(), values[tested].max()) if n else ():
        if (values == end).sum() > max(n // 5, 1):
            tested = tested & (values != end)
    left, removed, found = list(np.flatnonzero(tested)), [], 0
    if len(left) < 4:
        return mask
    for step in range(1 if single else max(len(left) // 5, 1)):
        x = values[left]
        distance = np.abs(x - x.mean())
        if np.ptp(x) and distance.max() / x.std(ddof=1) >= bg.thompson_threshold(len(x), alpha):
            found = step + 1
        removed.append(left.pop(distance.argmax()))
        if np.ptp(values[left]) == 0:
            return mask
    mask[removed[:found]] = True
    return mask if single else mask & ~np.isin(values, values[tested & ~mask])


def expected_mask(X, y, alpha, rule):
    mask = np.zeros(X.shape, bool)
    for g, values in enumerate(X.T):
        blind = rosner(values, alpha)
        for c in np.unique(y):
            own = y == c
            flagged, size = blind[own].sum(), np.isfinite(values[own]).sum()
            if rule != "pooled":
                mask[own, g] = rosner(values[own], alpha, single=rule == "single")
            elif 2 * flagged < size or flagged < min(2, size):
                mask[own, g] = blind[own]
    return mask


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 70),
    rule=st.sampled_from(["pooled", "class", "single"]),
    alpha=st.sampled_from([0.2, 0.01, 1e-6]),
)
def test_every_rule_matches_a_plain_implementation(seed, n, rule, alpha):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_t(1.5, size=(n, 70)), np.arange(n) % 3 // 2
    X[:, 10:20] = np.maximum(X[:, 10:20], rng.normal(size=10))  # floors
    X[:, 15:25] = np.minimum(X[:, 15:25], 2 + rng.random(10))  # ceilings
    X[rng.integers(n, size=6), rng.integers(3, size=6)] = 10.0 ** rng.integers(3, 30, size=6)
    X[:, 30] += 50 * y
    X[rng.random(X.shape) < np.linspace(0, 1, 70) ** 4] = np.nan
    mask = bg.Thompson(alpha, rule=rule)(X, y)
    np.testing.assert_array_equal(mask, expected_mask(X, y, alpha, rule))


def test_nist_example():
    values = np.array([199.31, 199.53, 200.19, 200.82, 201.92, 201.95, 202.18, 245.57])
    assert (values[-1] - values.mean()) / values.std(ddof=1) == pytest.approx(2.4688, abs=1e-4)
    mask = bg.Thompson(0.05)(values[:, None], [0, 1] * 4)
    assert mask.nonzero()[0].tolist() == [7]


@pytest.mark.parametrize(("size", "errors"), [(20, 2), (25, 3), (50, 4)])
@pytest.mark.parametrize("value", [12.0, -12.0, 1e9])
def test_equal_errors_do_not_hide_each_other(size, errors, value):
    rng = np.random.default_rng(size)
    X, y = rng.uniform(-2, 2, size=(2 * size, 1)), np.repeat([0, 1], size)
    rows = np.sort(rng.choice(size, errors, replace=False))
    X[rows] = value
    np.testing.assert_array_equal(bg.Thompson()(X, y).nonzero()[0], rows)


def test_the_marker_of_a_small_class_is_kept():
    X, y = np.random.default_rng(0).normal(size=(64, 50)), np.repeat([0, 1], [60, 4])
    X[y == 1, 7] += 10
    assert not bg.Thompson()(X, y)[:, 7].any()
    assert bg.NaiveBayes(k=1).fit(X, y).genes_[0] == 7


@pytest.mark.parametrize("rule", ["pooled", "class", "single"])
@pytest.mark.parametrize("five", [[5.0] * 5, [4.1, 6.3, 5.2, 7.7, 3.9], [5, 5, 5, 5, 6]])
def test_a_sparse_marker_is_kept(rule, five):
    X, y = np.zeros((60, 1)), np.repeat([0, 1], 30)
    X[:5, 0] = five
    assert not bg.Thompson(rule=rule)(X, y).any()


def test_dropping_never_makes_a_gene_constant():
    X = np.zeros((40, 1))
    X[[3, 30], 0] = -9, 9
    assert not bg.Thompson()(X, np.arange(40) % 2).any()


@pytest.mark.parametrize("rule", ["class", "single"])
def test_classes_of_two_and_three_are_not_tested(rule):
    X = np.array([[0.0, 0.001, 500, 0, 900]]).T
    assert not bg.Thompson(0.2, rule=rule)(X, [0, 0, 0, 1, 1]).any()


def test_a_typo_in_a_class_of_two_is_dropped():
    X, y = np.random.default_rng(0).normal(size=(22, 1)), np.repeat([0, 1], [2, 20])
    X[0] = 1e9
    assert bg.Thompson()(X, y).nonzero()[0].tolist() == [0]


@pytest.mark.parametrize(("rule", "tests"), [("pooled", 1), ("class", 2), ("single", 2)])
def test_clean_genes_lose_points_at_the_rate_alpha(rule, tests):
    X, y = np.random.default_rng(1).normal(size=(68, 40_000)), np.repeat([0, 1], 34)
    assert bg.Thompson(0.01, rule=rule)(X, y).any(axis=0).mean() == pytest.approx(
        0.01 * tests, rel=0.2
    )


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="rule must be one of pooled, class, single; got 'all'"):
        bg.Thompson(rule="all")
    with pytest.raises(ValueError, match="alpha_new must be above 0 and below 1; got 5"):
        bg.Thompson(alpha_new=5)


def test_long_sparse_genes_match_the_plain_implementation():
    rng = np.random.default_rng(0)
    X, y = np.exp(rng.normal(size=(1200, 6))) * (rng.random((1200, 6)) < 0.1), np.arange(1200) % 2
    X[::50, 0] = np.nan
    mask = bg.Thompson()(X, y)
    assert mask.any()
    np.testing.assert_array_equal(mask, expected_mask(X, y, 0.01, "pooled"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_genes_are_sorted_exactly_even_where_they_differ_in_the_last_bit(dtype):
    rng = np.random.default_rng(0)
    steps = rng.integers(-40, 40, size=(300, 5)) * np.finfo(dtype).eps
    X = ((1 + steps) * [1, -1, 1e-30, 0, 1e30]).astype(dtype)
    X[::7, :2] = np.nan
    ordered = SortedGenes.of(X)
    np.testing.assert_array_equal(ordered.values, np.sort(X, axis=0).T)
    assert (ordered.repeats >= (np.diff(ordered.values) == 0).sum(axis=1)).all()
    assert ordered.observed.tolist() == [257, 257, 300, 300, 300]


@pytest.mark.parametrize("alpha", [0.999, 0.2, 0.01, 1e-20])
def test_the_threshold_rises_with_n_as_the_early_exit_assumes(alpha):
    assert (np.diff(bg.thompson_threshold(np.arange(4, 5000), alpha)) > 0).all()
