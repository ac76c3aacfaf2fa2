import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import bayesgenes as bg
from bayesgenes.design.study import check

pytestmark = pytest.mark.filterwarnings("ignore:batches is partly")


def ordinary_least_squares(x, tested, others):
    seen = ~np.isnan(x)
    A = np.column_stack([tested, np.ones(len(x)), others])[seen].astype(float)
    beta = np.linalg.lstsq(A, x[seen])[0]
    df = seen.sum() - np.linalg.matrix_rank(A)
    variance = np.sum((x[seen] - A @ beta) ** 2) / df * np.linalg.pinv(A.T @ A, 1e-12)[0, 0]
    return beta[0] + np.array([0, -1, 1]) * stats.t.ppf(0.975, df) * np.sqrt(variance)


@pytest.mark.parametrize("paired", [False, True])
def test_effects_are_those_of_ordinary_least_squares(study_of, paired):
    study = study_of("everything", n_genes=30)
    X = study.X.mask(np.random.default_rng(0).random(study.X.shape) < np.linspace(0, 0.2, 30))
    design = study.design | {"groups": np.arange(36) // 2 if paired else None}
    sheet = design["covariates"].assign(batch=design["batches"], age=lambda t: t["age"] - 60)
    others = pd.get_dummies(sheet.assign(patient=design["groups"].astype(str)) if paired else sheet)
    found = bg.score_genes(X, study.y, outliers=None, **design).sort_index()
    expected = [ordinary_least_squares(X[gene].to_numpy(), study.y, others) for gene in X]
    np.testing.assert_allclose(found[["effect", "effect_low", "effect_high"]], expected, atol=1e-9)


def test_each_class_is_set_against_the_reference():
    rng, y = np.random.default_rng(0), np.tile(["low", "mid", "none"], 10)
    X, age = rng.normal(size=(30, 5)), rng.normal(size=30) + (y == "low")
    found = bg.score_genes(X, y, covariates=age, reference="none", outliers=None).sort_index()
    expected = [ordinary_least_squares(x, y == "low", np.c_[age, y == "mid"]) for x in X.T]
    np.testing.assert_allclose(found.filter(like="effect_low_vs_none"), expected, atol=1e-9)
    means = found[["mean_low", "mean_mid", "mean_none"]]
    assert found["higher_in"].tolist() == means.idxmax(axis=1).str[5:].tolist()
    assert np.allclose(found["effect"], np.ptp(means, axis=1))


def driven(seed, n=60, n_genes=600):
    """Age drives the class and a third of the genes, and no gene knows more of the class."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=n)
    X = rng.normal(size=(n, n_genes))
    X[:, : n_genes // 3] += np.outer(age, rng.normal(0, 1.5, n_genes // 3))
    return X, 2 * age + rng.logistic(size=n) > 0, age


@pytest.mark.parametrize("model", ["gaussian", "student", "per-class-variance", "discrete"])
def test_a_named_covariate_makes_no_discoveries(model):
    def found(X, y, age):
        return (bg.score_genes(X, y, covariates=age, model=model)["q_value"] <= 0.05).sum()

    assert found(*driven(0)[:2], None) > 50
    assert sum(found(*driven(seed)) > 0 for seed in range(20)) <= 2


def test_permutation_p_values_stay_valid():
    plain, by_gene, by_set, blind = bg.NaiveBayes(5, calibrate=False, outliers=None), [], [], []
    for seed in range(30):
        X, y, age = driven(seed, 40, 30)
        given = {"covariates": age, "cv": 2, "n_permutations": 9, "n_jobs": 1}
        by_gene.append(bg.rsn(X, y, **given).genes["p_adjusted"].min())
        by_set.append(bg.permutation_test(plain, X, y, **given).p_value)
        blind.append(bg.permutation_test(plain, X, y, cv=2, n_permutations=9).p_value)
    for p_values in (by_gene, by_set):
        assert np.sum(np.array(p_values) <= 0.1) <= 6
        assert np.mean(p_values) > 0.42
    assert np.sum(np.array(blind) <= 0.1) >= 20


def test_shuffles_follow_the_covariates_as_the_labels_do():
    X, y, age = driven(0, 200, 3)
    design, rng = check(X, y, covariates=age).design, np.random.default_rng(0)
    shuffles = np.array([design.permuted(rng) for _ in range(50)])
    assert (shuffles.sum(axis=1) == y.sum()).all()
    assert np.mean(shuffles @ age) == pytest.approx(y @ age, rel=0.05)
    assert np.mean(shuffles != y) > 0.2


def test_covariates_speak_through_the_prior():
    X, y, age = driven(0, 400, 6)
    fitted = bg.NaiveBayes(1).fit(X, y, covariates=pd.Series(age, name="age"))
    ages = np.array([-1.0, 0.0, 1.0])
    chances = fitted.predict_proba(np.full((3, 6), np.nan), covariates={"age": ages})[:, 1]
    assert chances == pytest.approx(1 / (1 + np.exp(-2 * ages)), abs=0.06)


@pytest.mark.parametrize("classifier", [bg.NaiveBayes(), bg.ModelAverage(), bg.WeightedVoting(12)])
def test_a_covariate_that_hides_the_genes_is_taken_out(classifier):
    rng, y = np.random.default_rng(0), np.arange(460) % 2
    X, purity = rng.normal(size=(460, 100)), rng.normal(size=460)
    X[:, :6] += 1.5 * y[:, None] + 5 * purity[:, None]
    classifier.fit(X[:60], y[:60], covariates=purity[:60])
    assert classifier.score(X[60:], y[60:], covariates=purity[60:]) > 0.9


def test_a_model_keeps_its_covariates_and_batches_when_saved(study_of, tmp_path):
    study = study_of("everything")
    for classifier in (bg.NaiveBayes(5), bg.ModelAverage()):
        bg.save_model(classifier.fit(study.X, study.y, **study.design), tmp_path / "model.json")
        loaded = bg.load_model(tmp_path / "model.json")
        for new in (study.design, {"covariates": study.design["covariates"]}):
            expected = classifier.predict_proba(study.X, **new)
            np.testing.assert_array_equal(loaded.predict_proba(study.X, **new), expected)


def test_explanations_add_up_with_the_covariates_share(study_of):
    study = study_of("covariates")
    fitted = bg.NaiveBayes(5).fit(study.X, study.y, **study.design)
    genes = fitted.explain(study.X, **study.design)["log_odds"].groupby("sample").sum()
    odds, prior = (
        np.diff(fitted.predict_log_proba(X, **study.design))[:, 0]
        for X in (study.X, study.X * np.nan)
    )
    assert np.allclose(genes, np.sign(odds) * (odds - prior))


Y = np.arange(20) % 2
X = np.random.default_rng(0).normal(size=(20, 30))
AGE = np.linspace(30, 70, 20)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"age": AGE, "arm": np.where(Y, "drug", "none")}, "wholly confounded with 'arm' in"),
        ({"a": AGE, "b": AGE + Y}, "wholly confounded with 'a', 'b' in"),
        ({"name": [f"P{i}" for i in range(20)]}, "wholly confounded with 'name'"),
        ({"age": AGE, "sex": ["f"] * 20}, "covariate 'sex' is constant: it is 'f'"),
        ({"age": np.where(AGE > 68, np.nan, AGE)}, "covariate 'age' is missing .* samples 19"),
        ({"age": [*AGE[1:], "unknown"]}, "'age' must be a finite number, but is 'unknown'"),
        ({"age": [np.inf, *AGE[1:]]}, "'age' must be a finite number, but is inf"),
        ({"day": pd.date_range("2020", periods=20)}, "'day' holds dates"),
        (np.random.default_rng(1).normal(size=(20, 18)), "no degrees of freedom"),
        (AGE[1:], "inconsistent numbers of samples"),
    ],
)
@pytest.mark.filterwarnings("ignore:The class is nearly")
def test_bad_covariates_are_named(covariates, message):
    for call in (bg.score_genes, bg.select, bg.rsn, bg.NaiveBayes().fit):
        with pytest.raises(ValueError, match=message):
            call(X, Y, covariates=covariates)


def test_new_samples_need_known_covariates():
    sheet = pd.DataFrame({"age": AGE, "sex": np.repeat(["f", "m"], 10)})
    fitted = bg.NaiveBayes(2).fit(X, Y, covariates=sheet)
    with pytest.raises(ValueError, match="new samples lack 'age', 'sex'"):
        fitted.predict(X)
    with pytest.raises(ValueError, match="'sex' has the new level 'x' in samples 0, 1"):
        fitted.predict(X, covariates=sheet.replace({"f": "x"}))
    with pytest.raises(ValueError, match="fitted without any"):
        bg.NaiveBayes(2).fit(X, Y).predict(X, covariates=sheet)
    as_read = sheet.astype(str)[["sex", "age"]].assign(other=1)
    assert np.allclose(*(fitted.predict_proba(X, covariates=c) for c in (sheet, as_read)))


def test_a_level_that_only_a_held_out_sample_has_is_taken_as_average():
    site = np.array(["rare", *np.repeat(["a", "b"], [9, 10])])
    run = bg.cross_validate(bg.NaiveBayes(2), X, Y, covariates=site, cv=4)
    assert np.isfinite(run.probabilities).all(axis=None)


def test_a_classifier_that_cannot_take_covariates_is_pointed_out():
    with pytest.warns(UserWarning, match=r"SVC\(\) takes no covariates"):
        bg.cross_validate(SVC(), X, Y, covariates=AGE, cv=2)


@pytest.fixture
def aged():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 20)
    return rng.normal(size=(40, 50)) + 2 * np.outer(y, np.arange(50) < 5), y, rng.normal(size=40)


def test_the_unit_of_a_covariate_does_not_matter(aged):
    X, y, age = aged
    usual, tiny = (bg.score_genes(X, y, covariates=age * unit) for unit in (1, 1e-170))
    assert np.allclose(usual["log_bf"], tiny["log_bf"])


@pytest.mark.parametrize("argument", ["groups", "batches", "covariates"])
def test_columns_in_two_orders_are_refused_when_x_has_no_ids(aged, argument):
    X, y, _ = aged
    ids = [f"s{i}" for i in range(40)]
    column = pd.Series(np.arange(40) % 4, ids)[::-1]
    with pytest.raises(ValueError, match=f"y and {argument} have the same sample ids"):
        bg.score_genes(X, pd.Series(y, ids), **{argument: column})


@pytest.mark.parametrize("site", [["x", *"mf" * 19, "m"], [True] + [False] * 39])
def test_a_fold_may_lack_a_rare_level(aged, site):
    X, y, _ = aged
    for classifier in (bg.WeightedVoting(3), make_pipeline(bg.OutlierFilter(), bg.NaiveBayes(3))):
        assert bg.cross_validate(classifier, X, y, covariates=site).error < 0.2


def test_a_wrapper_that_withholds_covariates_is_named(aged):
    X, y, age = aged
    search = GridSearchCV(bg.NaiveBayes(), {"k": [1, 5]}, cv=2)
    assert bg.cross_validate(search, X, y, cv=2, covariates=age).error < 0.2
    for wrapper in (CalibratedClassifierCV(bg.NaiveBayes(3)), search.set_params(scoring="roc_auc")):
        with pytest.raises(ValueError, match=f"{type(wrapper).__name__} passes no covariates"):
            bg.cross_validate(wrapper, X, y, covariates=age)


def test_numbered_sites_in_a_file_are_levels(aged, tmp_path):
    X, y, _ = aged
    ids, site = [f"s{i}" for i in range(40)], np.arange(40) % 3 + 1
    pd.DataFrame(X, ids).add_prefix("g").T.to_csv(tmp_path / "x.csv")
    sheet = pd.DataFrame(
        {"class": y, "site": site, "dose": (np.arange(40) // 10).astype(float)}, ids
    )
    sheet.to_csv(tmp_path / "sheet.csv", index_label="sample")
    data = bg.read(
        tmp_path / "x.csv",
        samples=tmp_path / "sheet.csv",
        label="class",
        covariates=["site", "dose"],
    )
    assert "Allowing for site (3 levels), dose (a slope)" in bg.analyze(data, cv=2).summary()


def test_zeros_that_batches_fit_exactly_are_not_judged_by_their_rounding_error():
    rng, y = np.random.default_rng(0), np.arange(24) % 2
    X = rng.normal(size=(24, 500)) * (rng.random((24, 500)) < 0.08)
    batches, rows = rng.integers(3, size=24), rng.permutation(24)
    first = bg.score_genes(X, y, batches=batches)["dropped"].sort_index()
    second = bg.score_genes(3.7 * X[rows], y[rows], batches=batches[rows])["dropped"].sort_index()
    np.testing.assert_array_equal(first, second)
