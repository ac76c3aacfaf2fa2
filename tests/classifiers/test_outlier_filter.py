import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayesgenes as bg


@pytest.fixture(scope="module")
def data():
    return bg.simulate(60, 200, gross_errors=0.03, missing=0.05)


def test_passes_the_checks_of_scikit_learn():
    check_estimator(bg.OutlierFilter(), on_skip=None)


def test_only_dropped_and_missing_training_values_change(data):
    gone = bg.find_outliers(data.X, data.y).mask | data.X.isna()
    kept = data.X.mask(gone)
    np.testing.assert_array_equal(
        bg.OutlierFilter(replace="nan").fit_transform(data.X, data.y), kept
    )
    filled = bg.OutlierFilter().fit_transform(data.X, data.y)
    np.testing.assert_allclose(filled, kept.fillna(kept.mean()), atol=1e-12)


def test_clipping_moves_a_typo_to_the_end_of_the_range(data):
    fitted = bg.OutlierFilter(replace="clip").fit(data.X, data.y)
    new = data.X.iloc[:1].copy()
    new.iloc[0, :3] = [1e9, -1e9, np.nan]
    expected = [fitted.high_[0], fitted.low_[1], fitted.mean_[2]]
    np.testing.assert_array_equal(fitted.transform(new)[0, :3], expected)


def test_filling_writes_no_class_difference_into_noise():
    noise = bg.simulate(60, 3000, 0, class_shares=(1, 3), gross_errors=0.1, missing=0.3)
    X, first = noise.X.to_numpy(), (noise.y == "A").to_numpy()

    def spread_of_t(filled):
        return stats.ttest_ind(filled[first], filled[~first]).statistic.std()

    null = stats.t(58).std()
    assert spread_of_t(bg.OutlierFilter().fit_transform(X, first)) == pytest.approx(null, rel=0.04)
    by_class = bg.OutlierFilter(replace="nan").fit_transform(X, first)
    for rows in (first, ~first):
        values = by_class[rows]
        by_class[rows] = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    assert spread_of_t(by_class) > 1.4 * null


def test_under_alpha_new_of_clean_new_values_change():
    clean = bg.simulate(250, 300)
    X, y = clean.X.to_numpy(), clean.y.to_numpy()
    assert 0 < np.mean(bg.OutlierFilter().fit(X[:50], y[:50]).transform(X[50:]) != X[50:]) < 0.01


def test_markers_are_kept_and_a_tiny_class_shelters_no_typo():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((64, 3)), np.repeat([0, 1, 2], [58, 4, 2])
    X[y == 1, 0] += 12
    X[:, 1] = np.where(np.arange(64) < 5, rng.uniform(5, 6, 64), 0)
    X[-2:, 2], X[0, 2] = [-1, 1], 30
    filtered = bg.OutlierFilter().fit_transform(X, y)
    np.testing.assert_array_equal(filtered[:, :2], X[:, :2])
    assert abs(filtered[0, 2]) < 1


def test_it_rescues_nearest_neighbours():
    spoilt = bg.simulate(100, 300, gross_errors=0.05)
    steps = bg.GeneSelector(k=30, outliers=None), KNeighborsClassifier()
    plain, filtered = (
        bg.cross_validate(make_pipeline(*first, *steps), spoilt.X, spoilt.y, cv=5, n_jobs=1).error
        for first in ([], [bg.OutlierFilter()])
    )
    assert filtered < 0.12 < 0.2 < plain


def test_columns_are_matched_by_id(data):
    fitted = bg.OutlierFilter().set_output(transform="pandas").fit(data.X, data.y)
    expected = fitted.transform(data.X)
    assert expected.columns.tolist() == data.X.columns.tolist()
    pd.testing.assert_frame_equal(fitted.transform(data.X.iloc[:, ::-1].assign(x=1)), expected)
    with pytest.raises(ValueError, match="lacks genes that OutlierFilter needs: 'g001'"):
        fitted.transform(data.X.iloc[:, 1:])


def test_sparse_input_gives_the_same_values(data):
    X = data.X.to_numpy()
    filtered = bg.OutlierFilter().fit_transform(sparse.csr_array(X), data.y)
    np.testing.assert_allclose(filtered.toarray(), bg.OutlierFilter().fit_transform(X, data.y))


def test_no_rule_a_users_rule_and_an_empty_gene(data):
    X = data.X.assign(empty=np.nan)
    filled = bg.OutlierFilter(None).fit_transform(X, data.y)
    np.testing.assert_allclose(filled, X.fillna(X.mean()).fillna(0), atol=1e-12)
    own = bg.OutlierFilter(lambda X, y: np.abs(X) > 4).fit(X, data.y)
    assert np.abs(own.transform(X)).max() <= 4
    assert not own.transform(X.assign(empty=7.0))[:, -1].any()


def test_samples_on_another_scale_are_named(data):
    with pytest.warns(UserWarning, match="'s01', 's02'.*scale"):
        bg.OutlierFilter().fit(data.X, data.y).transform(data.X.iloc[:2] + 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replace": "zero"}, "replace must be one of mean, clip, nan; got 'zero'"),
        ({"outliers": bg.Thompson(alpha_new=None)}, "needs an alpha_new"),
    ],
)
def test_bad_parameters(data, options, message):
    with pytest.raises(ValueError, match=message):
        bg.OutlierFilter(**options).fit(data.X, data.y)
