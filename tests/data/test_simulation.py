import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.data.simulation import add_gross_errors


def residuals(data):
    return data.X.to_numpy() - data.means.loc[data.y].to_numpy()


def test_the_truth_is_what_the_data_show():
    data = bg.simulate(4000, 60, 10)
    means = data.X.groupby(data.y).mean()
    # Four standard errors of a difference between two means of 2,000.
    np.testing.assert_allclose(means.loc["B"] - means.loc["A"], data.effects, atol=0.13)
    assert list(data.effects.index[data.effects.abs() == 0.8]) == list(data.informative)
    assert list(data.informative) != list(data.X.columns[:10])
    assert stats.kstest(residuals(data).ravel(), "norm").pvalue > 0.001


def test_contamination_leaves_the_other_values_as_they_were():
    clean, spoilt = bg.simulate(), bg.simulate(gross_errors=0.05, bad_arrays=2, missing=0.1)
    assert spoilt.clean.equals(clean.X)
    assert spoilt.y.equals(clean.y)
    assert ((spoilt.X != clean.X) & spoilt.X.notna()).equals(spoilt.errors)
    assert spoilt.X.isna().to_numpy().mean() == pytest.approx(0.1, abs=0.005)
    shares = spoilt.errors.mean(axis=1)
    assert set(shares.index[shares > 0.2]) == set(spoilt.bad_samples)
    assert shares.drop(spoilt.bad_samples).mean() == pytest.approx(0.045, abs=0.003)
    assert not bg.simulate(random_state=1).X.equals(clean.X)


def test_heavy_tails_are_student_t():
    assert stats.kstest(residuals(bg.simulate(tail_df=3)).ravel(), stats.t(3).cdf).pvalue > 0.001


def test_blocks_are_correlated_within_and_not_between():
    data = bg.simulate(5000, 6, 2, correlation=0.6, block_size=3)
    expected = np.kron(np.eye(2), np.full((3, 3), 0.6)) + 0.4 * np.eye(6)
    np.testing.assert_allclose(np.cov(residuals(data).T), expected, atol=0.08)


def test_unequal_classes_each_have_markers():
    data = bg.simulate(40, 50, 9, class_shares=(1, 3, 4))
    assert data.y.value_counts().to_dict() == {"A": 5, "B": 15, "C": 20}
    assert (data.means != 0).sum(axis=1).tolist() == [3, 3, 3]


def test_errors_on_a_users_matrix():
    X = pd.DataFrame(np.zeros((4000, 2)), columns=["a", "b"])
    X.iloc[:100] = np.nan
    spoilt, errors = add_gross_errors(X, 0.5, scale=np.array([1, 10]))
    np.testing.assert_allclose(spoilt[errors].std(), [1, 10], rtol=0.07)
    assert spoilt.isna().equals(X.isna())
    assert not errors[:100].any(axis=None)
    assert X.abs().max(axis=None) == 0


@pytest.mark.parametrize(
    "option",
    [
        {"n_samples": 1},
        {"n_genes": 2.5},
        {"n_informative": 2000},
        {"gross_errors": 5},
        {"class_shares": (1, 1e6)},
        {"class_shares": (1, -1)},
        {"tail_df": 0},
        {"bad_arrays": 101},
        {"effect": np.nan},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        bg.simulate(**option)
