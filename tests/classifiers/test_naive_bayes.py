import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesgenes as bg
from bayesgenes.predictors.calibration import fit_temperature


@pytest.fixture(scope="module")
def split():
    data = bg.simulate(n_samples=1060, n_genes=500, n_informative=20, effect=0.7, random_state=1)
    X, y = data.X.sample(frac=1, random_state=0), data.y
    return X[:60], y[X.index[:60]], X[60:], y[X.index[60:]]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([bg.NaiveBayes(), bg.GeneSelector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_first_talks_classifier_matches_its_description():
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(3, size=(60, 200)), np.arange(60) % 5 // 3
    X[y == 1, :20] += 1.5
    train, new, labels, k = X[:45], X[45:], y[:45], 8
    mean, sd, reach = np.empty((3, 2, 200))
    for c in range(2):
        values = train[labels == c].copy()
        z = np.abs(stats.zscore(values, ddof=1))
        values[(z == z.max(axis=0)) & (z >= bg.thompson_threshold(len(values), 0.01))] = np.nan
        n = np.isfinite(values).sum(axis=0)
        mean[c], sd[c] = np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)
        reach[c] = stats.t.isf(0.005, n - 1) * np.sqrt(1 + 1 / n) * sd[c]
    order, expected, replaced = np.argsort(-np.abs(mean[0] - mean[1]) / sd.sum(axis=0)), [], 0
    for x in new:
        genes = [g for g in order if (np.abs(x[g] - mean[:, g]) <= reach[:, g]).any()][:k]
        replaced += genes != list(order[:k])
        log_likelihood = stats.norm.logpdf(x[genes], mean[:, genes], sd[:, genes]).sum(axis=1)
        expected.append(special.log_softmax(log_likelihood + np.log(np.bincount(labels))))
    rule = bg.Thompson(0.01, alpha_new=0.01, rule="single")
    ours = bg.NaiveBayes(k, model="mean-sd", calibrate=False, outliers=rule).fit(train, labels)
    assert replaced
    np.testing.assert_allclose(ours.predict_log_proba(new), expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_calibration_cures_overconfidence():
    def overconfidence(calibrate, seed):
        data = bg.simulate(
            n_samples=600, n_genes=500, n_informative=20, effect=0.7, random_state=seed
        )
        X, y, new = data.X.to_numpy(), data.y.to_numpy(), np.arange(600) % 10 > 0
        classifier = bg.NaiveBayes(k=100, calibrate=calibrate).fit(X[~new], y[~new])
        return classifier.predict_proba(X[new]).max(axis=1).mean() - classifier.score(
            X[new], y[new]
        )

    assert np.mean([overconfidence(False, seed) for seed in range(20)]) > 0.12
    assert abs(np.mean([overconfidence(True, seed) for seed in range(20)])) < 0.04


@pytest.mark.filterwarnings("ignore:Over a quarter")
def test_copies_are_discounted_and_no_longer_drown_other_genes():
    rng, y = np.random.default_rng(0), np.arange(4200) % 2
    X = rng.normal(size=(4200, 26)) + np.outer(y, [1.5] * 21 + [1.0] * 5)
    X[:, 1:21] = X[:, :1] + 0.1 * rng.normal(size=(4200, 20))
    plain, discounted = (bg.NaiveBayes(26, discount=d).fit(X[:200], y[:200]) for d in (False, True))
    weights = discounted.gene_weights_.sort_index()
    assert weights[:21].sum() == pytest.approx(2, abs=0.3)  # 1 + ½ + ¼ + ...
    assert weights[21:].min() > 0.6
    assert (plain.gene_weights_ == 1).all()
    assert discounted.score(X[200:], y[200:]) > plain.score(X[200:], y[200:]) + 0.05


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("signal", [-3.0, 0.0, 5.0, 1e4])
def test_temperature_is_the_optimum_of_its_objective(n_classes, signal):
    rng = np.random.default_rng(0)
    y, priors = rng.integers(n_classes, size=40), rng.dirichlet(np.full(n_classes, 5))
    values = 6 * rng.normal(size=(40, n_classes)) + signal * np.eye(n_classes)[y]
    targets = np.where(np.eye(n_classes)[y], 41 / 42, 1 / 42 / (n_classes - 1))

    def loss(beta):
        return -np.sum(targets * special.log_softmax(beta * values + np.log(priors), axis=1))

    best = optimize.minimize_scalar(
        lambda t: loss(np.exp(t)) - t, bounds=(-20, 0), options={"xatol": 1e-9}
    )
    beta, found = fit_temperature(values[None], y, priors)
    assert beta[0] == pytest.approx(np.exp(best.x), rel=1e-5)
    assert found[0] == pytest.approx(loss(beta[0]))


def test_auto_takes_few_genes_when_few_matter_and_many_when_many_do():
    sparse, dense = (
        bg.simulate(n_samples=100, n_genes=1000, n_informative=n, effect=effect)
        for n, effect in ((2, 1.8), (150, 0.5))
    )
    assert bg.NaiveBayes().fit(sparse.X, sparse.y).k_ <= 7
    assert bg.NaiveBayes().fit(dense.X, dense.y).k_ >= 50


def test_priors_shift_the_odds_and_nothing_else(split):
    X, y, new, _ = split
    equal = bg.NaiveBayes(priors="equal").fit(X, y)
    skewed = bg.NaiveBayes(priors=dict(zip(equal.classes_[::-1], [0.1, 0.9], strict=True))).fit(
        X, y
    )
    shift = np.diff(equal.predict_log_proba(new)) - np.diff(skewed.predict_log_proba(new))
    np.testing.assert_allclose(shift, np.log(9))
    for priors in ([0.5, 0.6], {"other": 1.0}, "uniform"):
        with pytest.raises(ValueError, match="priors must be"):
            bg.NaiveBayes(priors=priors).fit(X, y)


@pytest.mark.parametrize("scoring", ["evidence", "correlated"])
def test_explanations_add_up_to_the_prediction(split, scoring):
    X, y, new, _ = split
    classifier = bg.NaiveBayes(k=4, scoring=scoring, priors="equal").fit(X, y)
    new = new[:6].copy()
    new.loc[new.index[0], classifier.genes_[1]] = 50
    parts = classifier.explain(new)
    assert parts.loc[(new.index[0], classifier.genes_[1]), ["set_aside", "log_odds"]].tolist() == [
        True,
        0,
    ]
    total = parts["log_odds"].groupby("sample", sort=False).sum()
    np.testing.assert_allclose(total, np.ptp(classifier.predict_log_proba(new), axis=1))


def test_foreign_samples_are_flagged_and_members_rarely():
    rng = np.random.default_rng(0)
    y = np.arange(1060) % 2
    X = rng.normal(size=(1060, 300)) + 0.5 * rng.normal(size=(1060, 1))
    X[:, :30] += 3 * y[:, None]
    classifier = bg.NaiveBayes(k=20).fit(X[:60], y[:60])
    mosaic = rng.normal(size=(50, 300)) + 3 * (np.arange(300) % 2)
    assert classifier.diagnose(X[60:])["resembles_no_class"].mean() < 0.04
    assert classifier.diagnose(mosaic)["resembles_no_class"].mean() > 0.9


def test_threshold_tuners_work(split):
    new, truth, X, y = split
    plain = bg.NaiveBayes(k=20).fit(X, y)
    strict = FixedThresholdClassifier(bg.NaiveBayes(k=20), threshold=0.8).fit(X, y)
    called = strict.predict(new) == plain.classes_[1]
    np.testing.assert_array_equal(called, plain.predict_proba(new)[:, 1] >= 0.8)
    assert TunedThresholdClassifierCV(bg.NaiveBayes(k=20), cv=3).fit(X, y).score(new, truth) > 0.6


def test_the_selector_keeps_the_classifiers_genes_by_id(split):
    X, y, new, truth = split
    selector = bg.GeneSelector(k=15).set_output(transform="pandas").fit(X, y)
    assert list(selector.genes_) == list(bg.NaiveBayes(k=15).fit(X, y).genes_)
    expected = new.loc[:, new.columns.isin(selector.genes_)]
    assert selector.transform(new[selector.genes_[::-1]]).equals(expected)
    assert make_pipeline(bg.GeneSelector(), SVC()).fit(X, y).score(new, truth) > 0.6


def test_inner_folds_keep_groups_whole():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(20), 2)
    X, y = rng.normal(size=(20, 500))[patient] + 0.05 * rng.normal(size=(40, 500)), patient % 2
    X[:, 0] = np.arange(40)
    seen = []

    def spy(X, y):
        if (X[:, 0] % 1 == 0).all():  # the arrays, and not the means of patients
            seen.append(np.bincount(X[:, 0].astype(int) // 2))
        return np.zeros(X.shape, bool)

    grouped = bg.NaiveBayes(k=50, outliers=spy).fit(X, y, groups=patient)
    assert len(seen) == 6
    assert all(set(counts) <= {0, 2} for counts in seen)
    assert grouped.temperature_ > 2 * bg.NaiveBayes(k=50).fit(X, y).temperature_


def test_leaving_out_one_patient_does_not_tip_the_priors():
    patient = np.repeat(np.arange(19), 3)
    X, y = np.random.default_rng(0).normal(size=(57, 5)), patient % 2
    assert bg.NaiveBayes().fit(X, y, groups=patient).class_prior_.tolist() == [0.5, 0.5]
    assert bg.NaiveBayes().fit(X, y).class_prior_ == pytest.approx([30 / 57, 27 / 57])


def test_a_variance_for_each_gene_must_fit_the_matrix(split):
    X, y, new, _ = split

    def fit(variance):
        model = bg.Gaussian(variance_prior=bg.VariancePrior(3, variance))
        return bg.ModelAverage(model=model).fit(X, y).predict_proba(new)

    np.testing.assert_allclose(fit(np.ones(500)), fit(1.0))
    with pytest.raises(ValueError, match=r"shape \(5,\), but there are 500 genes"):
        fit(np.ones(5))
    with pytest.raises(ValueError, match="got a Series"):
        fit(X.var())
