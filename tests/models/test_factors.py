import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgenes as bg
from bayesgenes.models.precision import Precision

Y = np.arange(24) % 2
DAY = np.arange(24) // 8


def draw(seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(24, 2000)) * np.where(np.arange(24) == 5, 2, 1)[:, None]
    X += rng.normal(0, 1.5, (3, 2000))[DAY] + rng.normal(size=(24, 2)) @ rng.normal(size=(2, 2000))
    X[:, :60] += 2 * Y[:, None]
    X[rng.random(X.shape) < missing] = np.nan
    return pd.DataFrame(X).rename("s{:02}".format)


def found(X, y=Y, **given):
    scores = bg.score_genes(X, y, **given)
    return scores.index[scores["q_value"] <= 0.1].to_numpy()


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "design", [{}, {"covariates": np.sin(np.arange(24))}, {"groups": np.arange(24) // 2}]
)
def test_hidden_factors_no_longer_hide_genes(missing, design):
    runs = [found(draw(seed, missing), model="factors", **design) for seed in range(3)]
    plain = [found(draw(seed, missing), **design) for seed in range(3)]
    runs, plain = np.concatenate(runs), np.concatenate(plain)
    assert (runs < 60).sum() >= max(1.5 * (plain < 60).sum(), 45)
    assert (runs >= 60).mean() < 0.15


def test_effects_are_closer_and_still_covered():
    plain, scores = (
        bg.score_genes(draw(), Y, model=m).sort_index() for m in ("gaussian", "factors")
    )
    truth = 2 * (scores.index < 60)
    without_factors = np.sqrt(15 / 12**2 + 1 / 12)  # one of the arrays has twice the noise
    assert (scores["effect"] - truth).std() < without_factors < (plain["effect"] - truth).std()
    assert np.mean((scores["effect_low"] < truth) & (truth < scores["effect_high"])) > 0.93


def test_a_class_difference_along_a_factor_is_kept():
    rng = np.random.default_rng(0)
    loadings = (np.arange(2000) < 200) * rng.choice([-1, 1], 2000)
    X = rng.normal(size=(24, 2000)) + np.outer(rng.normal(size=24) + 2.5 * Y, loadings)
    assert (found(X, model="factors") < 200).sum() >= 0.95 * (found(X) < 200).sum() > 100


def test_independent_genes_lose_nothing():
    runs = [bg.simulate(random_state=seed) for seed in range(5)]
    plain, factors = (
        sum(np.isin(found(d.X, d.y, model=model), d.informative).sum() for d in runs)
        for model in ("gaussian", "factors")
    )
    assert factors >= 0.95 * plain


def test_a_fold_equals_a_refit_in_any_order():
    X, rng = draw(missing=0.02), np.random.default_rng(0)
    X.iloc[0] = 1e9
    fold = bg.Factors().fit(bg.Training(X, Y, outliers="auto").without([0, 1]))
    rows, genes = rng.permutation(np.arange(2, 24)), rng.permutation(2000)
    refit = bg.Factors().fit(bg.Training(X.iloc[rows, genes] * 3 + 1, 1 - Y[rows], outliers="auto"))
    assert fold.weight > 0.9
    np.testing.assert_allclose(fold.log_bf[genes], refit.log_bf, rtol=0, atol=1e-9)


def test_it_serves_classifiers_and_permutations():
    X = draw()
    assert (bg.NaiveBayes(10, model="factors").fit(X, Y).genes_ < 60).all()
    genes = bg.rsn(X, Y, model="factors", cv=2, n_permutations=19).genes
    assert (passing := genes.index[genes["p_adjusted"] <= 0.05]).size > 5
    assert (passing < 60).all()


def test_the_factors_are_shown_against_the_sheet():
    X = draw(missing=0.02)
    sheet = pd.DataFrame({"day": DAY.astype(str), "age": np.sin(np.arange(24)), "id": X.index})
    survey = bg.hidden_factors(X, Y, sheet.set_axis(X.index).iloc[::-1])
    assert list(survey.r_squared) == ["class", "day", "age"]
    assert survey.r_squared["day"].sum() > 1.8
    assert "follows day" in survey.summary()
    assert "age" not in survey.summary()
    assert survey.plot().patches
    noise = np.random.default_rng(0).normal(size=(24, 500))
    assert bg.hidden_factors(noise, Y).summary().startswith("No hidden factor")


@pytest.mark.parametrize("prior", ["learnt", "scale-free"])
@pytest.mark.parametrize("design", [{}, {"groups": np.arange(24) // 2}])
def test_null_genes_with_few_values_are_not_found(prior, design):
    X = draw().to_numpy()[:, 60:].copy()
    X[:, :300][np.random.default_rng(0).random((24, 300)) < 0.8] = np.nan
    X[:, 0] = [1, 3, 1] + [np.nan] * 21  # a tie leaves a degree of freedom, but no residual
    assert not len(found(X, model=bg.models.Factors(variance_prior=prior), **design))


def test_the_prior_follows_the_level_only_if_the_share_of_informative_genes_does():
    rng = np.random.default_rng(0)
    X, level = rng.normal(size=(24, 4000)), np.linspace(12, 4, 4000)
    X[:, :200] += rng.choice([-1.2, 1.2], 200) * Y[:, None]
    X[:, 200:230] += 3 * Y[:, None]
    bright, plain = found(X + level, model="factors"), found(X + level)
    assert (bright < 200).sum() > 1.3 * (plain < 200).sum() > 0
    assert (bright >= 230).mean() < 0.12
    scores = bg.score_genes(X + level, Y, model="factors")
    assert "levels" in scores.attrs["notes"][0]
    inclusion = bg.posterior(X + level, Y, model="factors").inclusion
    assert np.allclose(inclusion[scores.index], scores["probability"])
    for other in (X, X + rng.permutation(level)):
        assert bg.score_genes(other, Y, model="factors")["log_bf"].is_monotonic_decreasing


def test_a_factor_that_follows_the_labels_in_bright_genes_does_not_vouch_for_them():
    for seed in range(4):
        rng, level = np.random.default_rng(seed), np.linspace(12, 4, 4000)
        factor = rng.normal(size=24)
        factor += 0.9 * Y - np.array([factor[c == Y].mean() for c in (0, 1)])[Y]
        X = rng.normal(size=(24, 4000)) + level
        X[:, :500] += np.outer(factor, rng.normal(0, 1.5, 500))
        assert len(found(X, model="factors")) <= len(found(X)) + 2


def test_dim_genes_at_a_floor_do_not_take_the_prior_from_bright_ones():
    rng, y = np.random.default_rng(0), np.arange(100) < 5
    X = rng.normal(size=(100, 4000)) + np.linspace(12, 4, 4000)
    X[:, 3000:] = rng.exponential(size=(100, 1000)) * (rng.random((100, 1000)) < 0.05)
    X[:, 3000:] += np.linspace(0, 1, 1000)
    model = bg.Factors(variance_prior="scale-free")
    training = bg.Training(X, y)
    assert not np.ptp(model.favour(training, model.fit(training)))


def test_one_column_on_another_scale_gives_log_ratios_no_levels():
    X = np.random.default_rng(0).normal(size=(24, 2000))
    X[:, :60] += 3 * Y[:, None]
    X -= X[Y == 0].mean(axis=0)  # so a gene's level is half its effect
    before = bg.score_genes(X, Y, model="factors")
    X[:, -1] += 1000
    after = bg.score_genes(X, Y, model="factors")
    assert np.allclose(after["q_value"], before["q_value"])


def test_the_level_prior_is_the_same_in_any_order_and_unit():
    rng, X = np.random.default_rng(0), draw().to_numpy() + np.linspace(30, 4, 2000)
    X[:, :30] += 6 * Y[:, None]
    rows, genes = rng.permutation(24), rng.permutation(2000)
    scores = bg.score_genes(X, Y, model="factors").sort_index()
    other = bg.score_genes(X[np.ix_(rows, genes)] * 3 - 50, 1 - Y[rows], model="factors")
    assert "levels" in scores.attrs["notes"][0]
    assert np.allclose(other.sort_index()["q_value"], scores["q_value"].iloc[genes])


def test_a_class_of_zeros_is_no_evidence_of_a_tiny_variance():
    rng, y, runs = np.random.default_rng(0), np.arange(8) % 2, 0
    for _ in range(10):
        logs = rng.normal(0, 3, 6000) + rng.normal(0, 0.3, (8, 2)) @ rng.normal(size=(2, 6000))
        counts = rng.poisson(rng.uniform(0.7, 1.4, (8, 1)) * np.exp(logs))
        runs += len(found(bg.LibrarySize().fit_transform(counts), y, model="factors")) > 0
    assert runs <= 2


def test_shuffled_labels_give_the_whitened_evidence_no_longer_a_tail_than_chi_squared():
    rng, X = np.random.default_rng(0), draw().to_numpy()[:, 60:]
    large = expected = 0
    for _ in range(30):
        training = bg.Training(X, rng.permutation(Y))
        fit = bg.Factors().fit(training)
        large += np.sum(fit.whitened.deviance > stats.chi2.isf(0.002, 1))
        expected += 0.002 * X.shape[1]
    assert large < expected + 2 * np.sqrt(expected)


def test_learnt_weights_add_no_large_bayes_factors_under_shuffled_labels():
    """An even average of two Bayes factors is one too, and learnt weights must not exceed it."""
    rng, X = np.random.default_rng(0), draw().to_numpy()[:, 60:]
    large = expected = 0
    for _ in range(40):
        training = bg.Training(X, rng.permutation(Y))
        fit = bg.Factors().fit(training)
        large += np.sum(fit.log_bf > 3)
        expected += fit.normal_evidence(training).p_value(np.array(3.0)) * X.shape[1]
    assert 0 < large < expected


def large(n=200, sds=(1, 1, 1), noise=1.0, missing=0.0):
    """More samples than leading directions. The first 100 genes differ by 7 standard errors."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    X = rng.normal(size=(n, 2000)) * np.reshape(noise, (-1, 1))
    X += rng.normal(0, sds, (n, len(sds))) @ rng.normal(size=(len(sds), 2000))
    X[:, :100] += 14 / np.sqrt(n) * y[:, None]
    X[rng.random(X.shape) < missing] = np.nan
    return pd.DataFrame(X).rename("s{:03}".format), y


@pytest.mark.parametrize(
    "given",
    [
        {"noise": np.geomspace(0.8, 6, 200)},
        {"sds": np.geomspace(0.5, 0.15, 90)},
        {"missing": 0.3},
    ],
    ids=["every array has its own noise", "many weak factors", "many gaps"],
)
def test_a_large_study_is_whitened_too(given):
    X, y = large(**given)
    genes = found(X, y, model="factors", outliers=None)
    assert (genes < 100).sum() >= max(1.5 * (found(X, y, outliers=None) < 100).sum(), 50)
    assert (genes >= 100).mean() < 0.15


@pytest.mark.parametrize("design", ["batches", "groups"])
def test_a_large_fold_equals_a_refit_in_any_order(design):
    (X, y), rng = large(130, np.geomspace(1, 0.1, 70), missing=0.02), np.random.default_rng(0)
    codes = np.arange(130) // {"batches": 50, "groups": 2}[design]
    y[2:] += 2 * (np.arange(128) >= 64)  # four classes
    fold = bg.Factors().fit(bg.Training(X, y, outliers="auto", **{design: codes}).without([0, 1]))
    rows, genes = rng.permutation(np.arange(2, 130)), rng.permutation(2000)
    refit = bg.Training(X.iloc[rows, genes], y[rows], outliers="auto", **{design: codes[rows]})
    assert fold.weight > 0.5
    np.testing.assert_allclose(fold.log_bf[genes], bg.Factors().fit(refit).log_bf, 0, 1e-9)


def test_repeats_in_different_batches_may_have_gaps():
    X, y = large(60, missing=0.05)
    rows = np.arange(60).reshape(-1, 2, 2).swapaxes(1, 2).ravel()  # neighbours share a class
    design = {"groups": np.arange(60) // 2, "batches": np.arange(60) % 3}
    genes = found(X.iloc[rows], y[rows], model="factors", **design)
    assert (genes < 100).sum() > 80
    assert (genes >= 100).mean() < 0.15


def test_a_gap_is_left_out_of_the_whitened_sums():
    rng = np.random.default_rng(0)
    precision = Precision(None, rng.uniform(1, 2, 30), rng.normal(0, 0.1, (4, 30)), rng.random(4))
    contrasts, gaps = rng.normal(size=(2, 30)), rng.random((30, 40)) < np.linspace(0, 0.6, 40)
    X = rng.normal(size=(30, 40)) * ~gaps
    residual, explained, _ = precision.sums(X, gaps, contrasts, contrasts)
    matrix = precision.times(np.eye(30))
    for sums, added in ((residual, 0), (residual + explained, contrasts.T @ contrasts)):
        covariance = np.linalg.inv(matrix + added)
        for value, x, seen in zip(sums, X.T, ~gaps.T, strict=True):
            expected = x[seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], x[seen])
            assert value == pytest.approx(expected)


def test_inner_folds_are_whitened_without_the_labels_that_they_predict():
    (X, y), model, held_out = large(60, (2, 2, 2), missing=0.01), bg.Factors(), np.arange(12)
    X.iloc[[1, 3, 5, 7, 9, 11, 13], 100] = 40  # outliers that follow only the true classes
    fits = []
    for labels in (y, np.where(np.arange(60) < 12, 1 - y, y)):
        training = bg.Training(X, labels, outliers="auto")
        fold = training.without(held_out, retest=False)
        fits.append(model.tuner(model.fit(training), training, 80)(fold).log_bf)
    np.testing.assert_allclose(*fits, rtol=0, atol=1e-9)
    quick, plain = (
        np.argsort(-log_bf)[:80] for log_bf in (fits[0], bg.Gaussian().fit(fold).log_bf)
    )
    assert (quick < 100).sum() >= 75 > (plain < 100).sum()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_typing_errors_within_pairs_overflow_nothing():
    rng, y = np.random.default_rng(0), np.arange(10) % 2
    X = rng.normal(size=(10, 600)) + 2 * rng.normal(size=(10, 3)) @ rng.normal(size=(3, 600))
    X[1, :40] = 1e9
    scores = bg.score_genes(X, y, model="factors", outliers=None, groups=np.arange(10) // 2)
    assert np.isfinite(scores["log_bf"]).all()
