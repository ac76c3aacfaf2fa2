"""The counts and Student models fit the design, and every other model has it removed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesgenes as bg

pytestmark = pytest.mark.filterwarnings("ignore:batches is partly")


def counts_of(study, size=400):
    rng = np.random.default_rng(0)
    logs = study.X - study.X.mean() * (study.X.columns >= "g005")
    depth = rng.uniform(0.5, 2, (len(logs), 1))
    return pd.DataFrame(rng.poisson(size * depth * np.exp(logs / 3)), columns=logs.columns)


def test_student_evidence_with_batches_is_that_of_importance_sampling():
    rng, y, batch = np.random.default_rng(0), np.arange(24) % 2, np.repeat([0, 1], [9, 15])
    X = rng.standard_t(4, (24, 4)) + np.outer(y, [0, 1, 2, 6]) + 5 * batch[:, None]
    X[5, 1] = 40
    found = bg.Student(variance_prior=bg.VariancePrior(3.0, 1.0)).fit(
        bg.Training(X, y, batches=batch)
    )

    def evidence(x, A):
        centre = np.append(
            np.linalg.lstsq(A[x < 30], x[x < 30])[0], np.log(x[x < 30].std() / 3 + 0.5)
        )
        proposal = stats.multivariate_t(centre, 0.4 * np.eye(len(centre)), df=3, seed=0)
        theta = proposal.rvs(100_000)
        sigma = np.exp(theta[:, -1:])
        log_p = stats.t.logpdf(x, 4, theta[:, :-1] @ A.T, sigma).sum(axis=1)
        log_p += stats.invgamma.logpdf(sigma[:, 0] ** 2, 1.5, scale=1.5) + np.log(
            2 * sigma[:, 0] ** 2
        )
        log_p += stats.t.logpdf(theta[:, 2], 4, scale=sigma[:, 0]) if A.shape[1] == 3 else 0
        return logsumexp(log_p - proposal.logpdf(theta)) - np.log(len(theta))

    A = np.c_[batch == 0, batch == 1, y]
    null, linked = np.array([[evidence(x, A[:, :p]) for x in X.T] for p in (2, 3)])
    assert found.log_bf == pytest.approx(linked - null, abs=0.3)
    assert found.log_null == pytest.approx(null, abs=0.4)


def test_one_batch_of_counts_is_no_batch():
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    means = rng.lognormal(3, 2, 150) * np.exp(
        np.outer(y, rng.normal(size=150) * (np.arange(150) < 30))
    )
    X = rng.poisson(rng.gamma(8, rng.uniform(0.5, 2, (12, 1)) * means / 8))
    plain, fitted = (
        bg.score_genes(X, y, model="counts", batches=b).sort_index() for b in (None, np.zeros(12))
    )
    assert np.median(np.abs(plain["log_bf"] - fitted["log_bf"])) < 0.03
    assert np.allclose(plain["log_bf"], fitted["log_bf"], atol=0.4)
    read, columns = X.mean(axis=0) > 20, ["log2_ratio", "log2_ratio_low", "log2_ratio_high"]
    assert ((plain[columns] - fitted[columns])[read].abs().median() < 0.06).all()


@pytest.mark.parametrize("model", ["counts", "student", "huber", "per-class-variance", "discrete"])
@pytest.mark.parametrize("kind", ["batches", "covariates", "pairs", "some pairs", "everything"])
def test_every_model_finds_the_genes_and_covers_their_effects(study_of, kind, model):
    study = study_of(kind, n=48, n_genes=500, effect=3)
    X = counts_of(study) if model == "counts" else study.X
    found = bg.score_genes(X, study.y, model=model, **study.design)
    assert set(found.index[:5]) == study.true
    null, effect = found.drop(study.true), "log2_ratio" if model == "counts" else "effect"
    assert (null["q_value"] <= 0.05).sum() <= 2
    assert 0.91 < ((null[f"{effect}_low"] < 0) & (null[f"{effect}_high"] > 0)).mean() < 0.985
    size = 1 / np.log(2) if model == "counts" else 3
    assert found[effect][:5].mean() == pytest.approx(size, rel=0.2)


def test_a_users_function_gets_values_with_the_linear_models_t(study_of):
    study, seen = study_of("covariates"), []

    def remember(X, y):
        seen.append(stats.ttest_ind(X[y == 1], X[y == 0]).confidence_interval())
        return np.ones(X.shape[1])

    found = bg.score_genes(study.X, study.y, scoring=bg.gene_score(remember), **study.design)
    clean = found.sort_index()["dropped"].to_numpy() == 0
    expected = found.sort_index()[["effect_low", "effect_high"]].to_numpy().T
    assert np.allclose(np.array(seen[0])[:, clean], expected[:, clean], atol=1e-5)


def test_a_users_model_may_fit_the_design_itself(study_of):
    class Own:
        fits_design = True

        def fit(self, training):
            assert np.array_equal(training.X, study.X)
            assert training.design.nuisance.shape == (36, 4)
            return bg.Gaussian().fit(training)

    study = study_of("batches")
    found, expected = (
        bg.select(study.X, study.y, k=3, model=model, outliers=None, **study.design)
        for model in (Own(), "gaussian")
    )
    assert found.score == expected.score


def test_an_error_does_not_spread_through_its_batch():
    rng, y, batch = np.random.default_rng(0), np.arange(40) % 2, np.repeat([0, 1, 2], [16, 16, 8])
    X = rng.normal(size=(40, 60)) + 9 * batch[:, None]
    spoilt = X.copy()
    spoilt[[35, 3], 0], spoilt[36, 1] = (1e9, 12), 1e5
    assert bg.score_genes(spoilt, y, batches=batch)["dropped"][[0, 1]].tolist() == [2, 1]
    for model in ("gaussian", "huber", "student"):
        before, after = (bg.score_genes(Z, y, batches=batch, model=model) for Z in (X, spoilt))
        assert after["effect"][[0, 1]].tolist() == pytest.approx(
            before["effect"][[0, 1]].tolist(), abs=0.35
        )


def test_an_error_within_a_pair_is_seen_beneath_the_patients_levels():
    rng, y, patient = np.random.default_rng(0), np.arange(40) % 2, np.arange(40) // 2
    X = rng.normal(size=(40, 400)) + rng.normal(0, 20, (20, 400))[patient]
    X[6, 0] += 15
    dropped = bg.score_genes(X, y, groups=patient)["dropped"]
    assert dropped[0] == 2
    assert (dropped > 0).mean() < 0.05


def test_counts_are_predicted_with_their_batches(study_of):
    study = study_of("batches", n=120, effect=2.5)
    X, old, new = counts_of(study), np.arange(60), np.arange(60, 120)
    fitted = bg.NaiveBayes(5, model="counts", calibrate=False)
    fitted.fit(X.iloc[old], study.y[old], **study.rows(old))
    assert fitted.score(X.iloc[new], study.y[new], **study.rows(new)) > 0.95


@pytest.mark.parametrize("model", ["discrete", "per-class-variance", "student"])
def test_ties_at_a_floor_are_not_set_in_order_by_a_covariate(model):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X, age = (
        np.maximum(rng.normal(size=(80, 600)) - np.linspace(0, 1.5, 600), 0),
        y + rng.normal(0, 0.5, 80),
    )
    plain, adjusted = (
        (bg.score_genes(X, y, model=model, covariates=c)["q_value"] <= 0.05).sum()
        for c in (None, age)
    )
    assert adjusted <= plain + 2


@pytest.mark.parametrize("model", ["per-class-variance", "discrete"])
@pytest.mark.parametrize("design", ["groups", "batches", "covariates"])
def test_values_that_the_design_fixes_are_no_evidence(model, design):
    rng, i = np.random.default_rng(0), np.arange(24)
    X = np.where(rng.random((24, 600)) < 0.35, np.nan, rng.normal(size=(24, 600)))
    given = {"groups": i // 2, "batches": i.clip(13), "covariates": rng.normal(size=(24, 12))}
    scores = bg.score_genes(X, i % 2, model=model, **{design: given[design]})
    assert (scores["q_value"] <= 0.1).sum() <= 1


@pytest.mark.parametrize(
    "design", [{"batches": np.arange(24) // 12}, {"groups": np.arange(24) // 2}]
)
def test_the_g_score_of_counts_allows_for_depth_under_a_design(design):
    rng, y = np.random.default_rng(0), np.arange(24) % 2
    mean = np.exp(rng.uniform(4, 7, 300)) * rng.gamma(10, 0.1, (24, 300))
    mean[y == 1] *= 0.2 * np.where(np.arange(300) < 10, 4, 1)
    X = rng.poisson(mean)
    assert set(bg.score_genes(X, y, model="counts", scoring="g-score", **design).index[:10]) == set(
        range(10)
    )
    fit = bg.Counts().fit(bg.Training(X, y, **design))
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).location, fit.location)


@pytest.mark.parametrize(
    "design", [{"batches": np.arange(24) // 12}, {"groups": np.arange(24) // 2}]
)
def test_a_detection_limit_is_tested_on_the_values(design):
    X = np.random.default_rng(0).normal(8, 1, (24, 50))
    X[3, 5] = 0
    dropped = bg.score_genes(X, np.arange(24) % 2, outliers=lambda X, y: X < 2, **design)["dropped"]
    assert dropped[dropped > 0].to_dict() == {5: 1}
