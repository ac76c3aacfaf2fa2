"""ModelAverage against direct algebra, simulations with a known best rule, and invariants."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.estimator_checks import check_estimator

import bayesgenes as bg
from bayesgenes._helpers.moments import Moments
from bayesgenes.design.study import check
from bayesgenes.inference.settings import resolve
from bayesgenes.models import MODELS
from bayesgenes.predictors.average.discriminants import SPARE_SAMPLES, solve_shrunken
from bayesgenes.predictors.average.factors import Factors, learn_factors
from bayesgenes.predictors.average.members import Members, member_sizes, members_for
from bayesgenes.predictors.average.predictor import AveragePredictor, fold_together
from bayesgenes.predictors.average.sparse import PENALTIES, sparse_rules
from bayesgenes.predictors.average.weights import weigh
from bayesgenes.training.view import New


def draw(n, n_genes=200, n_informative=10, effect=1.0, n_factors=0, n_classes=2, seed=0):
    """Return n training samples and 400 new ones. The informative genes come first."""
    rng = np.random.default_rng(seed)
    y = np.arange(n + 400) % n_classes
    X = rng.normal(size=(len(y), n_genes))
    X += rng.normal(size=(len(y), n_factors)) @ rng.normal(size=(n_factors, n_genes))
    X[:, :n_informative] += effect * (y[:, None] == 1 + np.arange(n_informative) % (n_classes - 1))
    return X[:n], y[:n], X[n:], y[n:]


def fit(X, y, **parameters):
    return bg.ModelAverage(n_jobs=1, **parameters).fit(X, y)


def weight_of(classifier, members):
    return classifier.member_weights_.query(members)["weight"].sum()


@pytest.fixture(scope="module")
def masked():
    """Ten real genes under three factors that are much stronger than they are."""
    return draw(60, effect=1.3, n_factors=3)


@pytest.fixture(scope="module")
def fitted(masked):
    return fit(*masked[:2])


@pytest.mark.parametrize("shape", [(12, 5), (12, 40), (200, 5)])
def test_the_shrunken_solve_is_the_same_in_either_space(shape):
    rng = np.random.default_rng(0)
    residuals, offsets, df = rng.normal(size=shape), rng.normal(size=(3, shape[1])), shape[0] - 3
    prior = min(df, shape[1] + SPARE_SAMPLES)
    covariance = (prior * np.eye(shape[1]) + residuals.T @ residuals) / (prior + df)
    np.testing.assert_allclose(solve_shrunken(residuals, offsets, df) @ covariance, offsets)


@pytest.mark.parametrize("missing", [[], [2], [0, 1, 2, 3, 4, 6]])
def test_deviations_are_those_of_the_marginal_factor_model(missing):
    rng = np.random.default_rng(0)
    offsets, loadings, z = rng.normal(size=(3, 7)), rng.normal(size=(2, 7)), rng.normal(size=7)
    z[missing] = np.nan
    seen = ~np.isnan(z)
    covariance = (np.eye(7) + loadings.T @ loadings)[np.ix_(seen, seen)]
    truth = [stats.multivariate_normal(m[seen], covariance).logpdf(z[seen]) for m in offsets]
    [deviations] = Factors(np.full(7, 5.0), np.full(7, 2.0), offsets, loadings).deviations(
        5 + 2 * z[None]
    )
    np.testing.assert_allclose(softmax((offsets * deviations).sum(axis=1)), softmax(truth))
    assert not deviations[:, missing].any()


@pytest.mark.parametrize(("n", "n_factors"), [(60, 0), (60, 3), (400, 3)])
def test_the_number_of_factors_is_found(n, n_factors):
    X, y, _, _ = draw(n, n_factors=n_factors)
    assert len(learn_factors(X, y, Moments.of(X, y, 2), "learnt")[0].loadings) == n_factors


@pytest.mark.parametrize("n_genes", [1, 2, 5, 100, 850_000])
@pytest.mark.parametrize("n_samples", [4, 300, 20_000])
def test_sizes_rise_from_one_gene_to_a_bounded_pool(n_samples, n_genes):
    sizes = member_sizes(n_samples, n_genes)
    assert sizes[0] == 1
    assert (np.diff(sizes) > 0).all()
    assert min(n_genes, 1024) <= sizes[-1] <= min(n_genes, 4096)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_rules_meet_the_optimality_conditions(n_classes):
    X, y, _, _ = draw(50, n_factors=1, n_classes=n_classes)
    X, target = stats.zscore(X), y == 1
    slopes, intercepts = (part[:, 1] * (4 - n_classes) for part in sparse_rules(X, y, n_classes))
    largest = np.abs(X.T @ target).max()
    for share, w, b in zip(PENALTIES, slopes, intercepts, strict=True):
        residual = target - expit(X @ w + b + logit(target.mean()))
        pull = X.T @ residual / (share * largest)
        assert w.any()
        assert abs(residual.mean()) < 0.005
        assert np.abs(pull[w == 0]).max() < 1.05
        np.testing.assert_allclose(pull[w != 0], (np.sign(w) + w)[w != 0], atol=0.08)


def test_the_stored_predictor_is_the_weighted_sum_of_its_members():
    X, y, new, _ = draw(45, n_factors=2, n_classes=3)
    new[::2, :5], new[1, 0] = np.nan, 1e9
    training, sizes = resolve().training(check(X, y)), member_sizes(*X.shape)
    members = Members(resolve(), members_for("auto", False), training, sizes)
    multipliers = np.random.default_rng(0).random(len(members.sizes))
    folded = fold_together(members, multipliers)
    predictor = AveragePredictor(*folded, members.sizes, multipliers, np.full(3, 1 / 3))
    expected = np.tensordot(multipliers, members.log_likelihoods(New(new))[0], 1)
    np.testing.assert_allclose(predictor.log_likelihood(new), expected)


def test_weights_find_the_true_member_and_undo_its_overconfidence():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 2, (4, 2000))
    y = (rng.random(2000) < expit(log_odds[2])).astype(np.intp)
    members = np.stack([np.zeros_like(log_odds), 5 * log_odds], axis=-1)
    weights, multipliers = weigh(members, y, np.array([0.5, 0.5]))
    assert weights[2] > 0.999
    assert multipliers[2] == pytest.approx(1 / 5, rel=0.12)  # about 3 standard errors


@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_with_many_samples_it_reaches_the_best_possible_rule():
    rng = np.random.default_rng(0)
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    shift, y = np.array([1.0, 0, 0, 0.5, 0, 0, 0, 0]), np.arange(4000) % 2
    X = rng.multivariate_normal(np.zeros(8), covariance, len(y)) + np.outer(y, shift)
    truth = expit((X[2000:] - shift / 2) @ np.linalg.solve(covariance, shift))
    predicted = fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert np.abs(predicted - truth).mean() < 0.035


@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_it_sees_through_factors_that_blind_naive_bayes(masked, fitted):
    X, y, new, truth = masked
    naive = log_loss(truth, bg.NaiveBayes(n_jobs=1).fit(X, y).predict_proba(new))
    assert log_loss(truth, fitted.predict_proba(new)) < naive / 2
    assert weight_of(fitted, "kind == 'naive'") < 0.05
    assert fitted.gene_weights_[range(10)].sum() > 0.75


def test_the_weight_goes_to_the_right_size():
    sparse = fit(*draw(60, n_informative=1, effect=3)[:2])
    dense = fit(*draw(60, n_informative=200, effect=0.35)[:2])
    assert weight_of(sparse, "genes <= 10") > 0.6
    assert weight_of(dense, "genes >= 50") > 0.6
    assert sparse.gene_weights_[0] > 0.75
    assert dense.gene_weights_.max() < 0.05


def test_weights_are_shares_and_the_chosen_genes_carry_most(fitted):
    weights = fitted.gene_weights_
    assert weights.is_monotonic_decreasing
    assert weights.sum() == pytest.approx(1)
    assert fitted.member_weights_["weight"].sum() == pytest.approx(1)
    assert list(weights.index) == [*fitted.genes_, *fitted.reserve_genes_]
    assert weights[fitted.genes_].sum() >= 0.9


def test_on_noise_it_is_at_chance_and_knows_it():
    errors, losses = [], []
    for seed in range(20):
        X, y, new, truth = draw(26, n_informative=0, seed=seed)
        probabilities = fit(X, y).predict_proba(new)
        errors.append(np.mean(probabilities.argmax(axis=1) != truth))
        losses.append(log_loss(truth, probabilities))
    assert np.mean(errors) == pytest.approx(0.5, abs=0.02)
    assert np.mean(losses) < np.log(2) + 0.04


def test_probabilities_are_calibrated_with_several_classes():
    gaps = []
    for seed in range(8):
        X, y, new, truth = draw(60, n_informative=30, n_classes=4, seed=seed)
        probabilities = fit(X, y).predict_proba(new)
        gaps.append(probabilities.max(axis=1).mean() - np.mean(probabilities.argmax(1) == truth))
    assert abs(np.mean(gaps)) < 0.06


def test_repeated_arrays_in_groups_give_no_false_confidence():
    X, y, new, truth = draw(20, n_informative=0)
    twice = np.tile(np.arange(20), 2)
    arrays = X[twice] + np.random.default_rng(1).normal(0, 0.1, (40, X.shape[1]))
    leaky, grouped = fit(arrays, y[twice]), bg.ModelAverage().fit(arrays, y[twice], groups=twice)
    loss = log_loss(truth, grouped.predict_proba(new))
    assert loss < 0.75 < log_loss(truth, leaky.predict_proba(new))


def test_missing_new_values_cost_little_more_than_never_measuring_them(masked, fitted):
    X, y, new, truth = masked
    lost = np.arange(X.shape[1]) % 3 == 0
    refitted = log_loss(truth, fit(X[:, ~lost], y).predict_proba(new[:, ~lost]))
    assert log_loss(truth, fitted.predict_proba(np.where(lost, np.nan, new))) < refitted + 0.05


def test_missing_and_wild_training_values_cost_little(masked, fitted):
    X, y, new, truth = masked
    spoilt = np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, X)
    spoilt[0, 0], spoilt[1], spoilt[y == 0, 50] = 1e9, np.nan, np.nan
    clean = log_loss(truth, fitted.predict_proba(new))
    assert log_loss(truth, fit(spoilt, y).predict_proba(new)) < clean + 0.1


@pytest.mark.parametrize("outliers", ["auto", None])
def test_a_typo_is_a_missing_value(masked, outliers):
    X, y, new, _ = masked
    classifier = fit(X, y, outliers=outliers)
    first = np.arange(X.shape[1]) == classifier.genes_[0]
    typo, blank = (classifier.predict_proba(np.where(first, v, new)) for v in (1e9, np.nan))
    np.testing.assert_array_equal(typo, blank)


def test_explanations_add_up_to_the_prediction(masked, fitted):
    new = masked[2][:5].copy()
    new[0, 0] = np.nan
    terms = fitted.explain(new)["log_odds"]
    log_odds = np.ptp(fitted.predict_log_proba(new), axis=1)
    np.testing.assert_allclose(terms.groupby("sample").sum(), log_odds)
    assert terms[0, 0] == 0


def test_a_sample_of_no_class_is_flagged():
    X, y, new, _ = draw(60, n_informative=40, effect=3)
    foreign = new[0].copy()
    foreign[:40:2] += 3  # half of one class's markers and half of the other's
    flags = fit(X, y).diagnose(np.vstack([foreign, new]))["resembles_no_class"]
    assert flags.iloc[0]
    assert flags.iloc[1:].mean() < 0.04


def test_priors_only_shift_the_log_odds(masked, fitted):
    X, y, new, _ = masked
    rare = fit(X, y, priors={0: 0.9, 1: 0.1})
    shift = np.diff(rare.predict_log_proba(new) - fitted.predict_log_proba(new))
    np.testing.assert_allclose(shift, np.log(1 / 9))


def test_invariance_holds_with_factors_several_classes_and_a_capped_pool():
    X, y, new, _ = draw(24, n_genes=4200, n_informative=30, effect=2, n_factors=2, n_classes=3)
    columns = np.random.default_rng(0).permutation(X.shape[1])
    other = fit(X[:, columns] * 1e-7 + 3e-5, 2 - y)
    np.testing.assert_allclose(
        other.predict_proba(new[:20, columns] * 1e-7 + 3e-5)[:, ::-1],
        fit(X, y).predict_proba(new[:20]),
        atol=1e-8,
    )


class NoPredictive:
    """A user's model with only what the protocol demands."""

    def fit(self, training):
        self = NoPredictive()
        self.means = training.moments.mean
        self.log_bf = self.means.var(axis=0)
        return self

    def log_density(self, X_new, genes):
        return stats.norm.logpdf(X_new[:, None, genes], self.means[:, genes])


@pytest.mark.parametrize(
    "model", [*MODELS, NoPredictive(), bg.plug_in(lambda X: (X.mean(axis=0), X.std(axis=0)))]
)
def test_every_model_can_lead(model):
    X, y, new, truth = draw(30, n_genes=40, n_informative=6, effect=2)
    if model == "counts":
        rng = np.random.default_rng(0)
        X, new = (rng.poisson(rng.uniform(20, 200, (len(x), 1)) * np.exp(x / 2)) for x in (X, new))
    assert fit(X, y, model=model).score(new, truth) > 0.93


def test_cross_validation_runs_the_same_code_as_fit(masked):
    X, y, _, _ = masked
    train, test = np.arange(45), np.arange(45, 60)
    run = bg.cross_validate(bg.ModelAverage(n_jobs=2), X, y, cv=[(train, test), (test, train)])
    expected = fit(X[train], y[train]).predict_proba(X[test])
    np.testing.assert_allclose(run.probabilities.loc[test], expected, atol=1e-9)


def test_a_class_that_one_group_holds_alone_is_learnt():
    X, y, new, truth = draw(30, n_informative=40, effect=3, n_classes=3)
    groups = np.where(y == 2, -1, np.arange(30))
    assert bg.ModelAverage().fit(X, y, groups=groups).score(new, truth) > 0.95


def test_with_nothing_to_learn_from_it_predicts_the_priors():
    y = np.repeat([0, 1], [3, 9])
    X = np.random.default_rng(0).normal(size=(12, 5))
    for classifier in (fit(np.ones_like(X), y), bg.ModelAverage().fit(X, y, groups=y)):
        np.testing.assert_allclose(classifier.predict_proba(X), [[0.25, 0.75]] * 12)


def test_the_fitted_model_does_not_grow_with_the_samples():
    small, large = (len(pickle.dumps(fit(*draw(n, n_factors=2)[:2]))) for n in (40, 400))
    assert large < 1.2 * small


def test_threshold_tuners_move_the_threshold():
    X, y, new, truth = draw(60, n_genes=30, n_informative=3)
    eager = FixedThresholdClassifier(bg.ModelAverage(), threshold=0.1).fit(X, y)
    assert recall_score(truth, eager.predict(new)) > recall_score(truth, fit(X, y).predict(new))
    tuned = TunedThresholdClassifierCV(bg.ModelAverage(), cv=3).fit(X, y)
    expected = fit(X, y).predict_proba(new)[:, 1] >= tuned.best_threshold_
    np.testing.assert_array_equal(tuned.predict(new), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks_pass():
    results = check_estimator(bg.ModelAverage(), on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


class Oracle:
    """A user's member, which knows that the classes differ in the mean of the pool's genes."""

    def rules(self, pooled):
        slopes = np.ones((1, 2, pooled.scores.shape[1])) * [[-1], [1]]
        return bg.Rules.linear(slopes, np.zeros((1, 2)))


def test_a_users_member_is_weighed_and_saved(tmp_path):
    X, y, new, truth = draw(40, n_genes=400, n_informative=400, effect=0.2)
    classifier = fit(X, y, members=["auto", Oracle()])
    assert weight_of(classifier, "kind == 'Oracle'") > 0.5
    loss = log_loss(truth, classifier.predict_proba(new))
    assert loss < log_loss(truth, fit(X, y).predict_proba(new)) / 2
    bg.save_model(classifier, tmp_path / "model.json")
    loaded = bg.load_model(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(new), classifier.predict_proba(new))
    assert loaded.member_weights_.equals(classifier.member_weights_)


def test_bad_members_are_named():
    X, y, _, _ = draw(30, n_classes=3)
    with pytest.raises(ValueError, match=r"Oracle must return .* 3 classes"):
        fit(X, y, members=[Oracle()])
    for members in ("forest", [], [3]):
        with pytest.raises(ValueError, match="members must"):
            fit(X, y, members=members)


def test_many_classes_are_read_a_few_samples_at_a_time(monkeypatch):
    X, y, new, _ = draw(60, n_genes=60, n_informative=57, effect=3, n_classes=20)
    whole = fit(X, y)
    monkeypatch.setattr("bayesgenes.predictors.average.members.CELLS_PER_BATCH", 5000)
    split = fit(X, y)
    assert max(map(len, split.predictor_.pool.batches(20))) <= 4
    np.testing.assert_allclose(split.gene_weights_, whole.gene_weights_)
    np.testing.assert_allclose(split.predict_proba(new[:9]), whole.predict_proba(new[:9]))
