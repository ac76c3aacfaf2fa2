"""The reference class, named contrasts and a least effect."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesgenes as bg

INTERACTION = {"KO.drug": 1, "KO.none": -1, "WT.drug": -1, "WT.none": 1}


@pytest.fixture
def factorial():
    """Genes 0-9 answer to the drug in knock-outs alone; 10-49 to the drug or the genotype."""
    rng, y = np.random.default_rng(0), np.tile(list(INTERACTION), 8)
    knocked, drug = np.char.startswith(y, "KO")[:, None], np.char.endswith(y, "drug")[:, None]
    X = rng.normal(size=(32, 500))
    X[:, :10] += 4.5 * knocked * drug
    X[:, 10:30] += 4 * drug
    X[:, 20:50] += 4 * knocked
    return X, y


@pytest.mark.parametrize("model", ["gaussian", "student", "per-class-variance", "counts"])
def test_an_interaction_is_told_from_main_effects(factorial, model):
    X, y = factorial
    X = np.random.default_rng(0).poisson(300 * np.exp(X / 3)) if model == "counts" else X
    found = bg.score_genes(X, y, contrast=INTERACTION, model=model)
    assert set(found.index[:10]) == set(range(10))
    assert 10 <= (found["q_value"] <= 0.05).sum() <= 12


def test_a_contrast_has_the_evidence_of_its_own_regression(factorial):
    X, y = factorial
    prior, column = bg.VariancePrior(3.0, 0.8), pd.Series(y).map(INTERACTION).to_numpy()
    found = bg.score_genes(
        X[:, 8:12], y, contrast=INTERACTION, model=bg.Gaussian(1.5, prior), outliers=None
    )
    free = np.c_[np.ones(32), np.char.startswith(y, "KO"), np.char.endswith(y, "drug")]
    left = np.linalg.svd(free)[0][:, 3:]
    shapes = [np.eye(32) + np.outer(column, column) / 4 * 1.5**2 / 2 * linked for linked in (0, 1)]
    null, linked = (
        stats.multivariate_t.logpdf(X[:, 8:12].T @ left, shape=0.8 * left.T @ s @ left, df=3)
        for s in shapes
    )
    assert found["log_bf"].sort_index().tolist() == pytest.approx(linked - null)
    assert found["effect"].sort_index().tolist() == pytest.approx(column @ X[:, 8:12] / 8)


@pytest.mark.parametrize("kind", ["covariates", "pairs"])
def test_the_contrast_of_two_classes_is_the_usual_table(study_of, kind):
    study = study_of(kind)
    plain = bg.score_genes(study.X, study.y, **study.design)
    found = bg.score_genes(study.X, study.y, contrast={1: 1, 0: -1}, **study.design)
    pd.testing.assert_frame_equal(found, plain, atol=1e-3)


def test_the_evidence_for_a_least_effect_is_that_of_drawing_from_the_prior():
    rng, y = np.random.default_rng(0), np.arange(10) % 2
    X = rng.normal(size=(10, 3)) + np.outer(y, [0, 1, 2.5])
    model = bg.Gaussian(1.0, bg.VariancePrior(3.0, 0.8))
    found = bg.score_genes(X, y, min_effect=0.7, model=model, outliers=None)["log_bf"]
    variance = 3 * 0.8 / rng.chisquare(3, 400_000)
    effect = rng.normal(0, np.sqrt(variance * (1 + 0.7**2 / 0.8)))
    for gene, x in enumerate(X.T):
        squares = 10 * np.var(x - effect[:, None] * y, axis=1)
        likelihood, large = variance**-4.5 * np.exp(-squares / 2 / variance), np.abs(effect) >= 0.7
        expected = np.log(likelihood[large].mean() / likelihood[~large].mean())
        assert found[gene] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_least_effect_leaves_out_small_differences_however_sure(n_classes):
    rng, y = np.random.default_rng(0), np.arange(60) % n_classes
    truth = np.repeat([1.2, -1.2, 0.45, 0.5, 0], [25, 25, 150, 100, 700])
    X = rng.normal(0, 0.4, (60, 1000)) + np.outer(y == 1, truth)
    assert (bg.score_genes(X, y)["q_value"] <= 0.05).sum() > 250
    found = bg.score_genes(X, y, min_effect=0.5)
    called = np.abs(truth[found.index[found["q_value"] <= 0.05]])
    assert np.sum(called > 0.5) >= 48
    assert np.mean(called <= 0.5) <= 0.1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"contrast": {"KO": 1, "WT.none": -1}}, "Each class in contrast must be one of 'KO.drug'"),
        ({"contrast": {"KO.drug": 1}}, "weights that sum to 0"),
        ({"contrast": [1, -1, 0, 0]}, "must map classes to weights"),
        ({"contrast": INTERACTION, "model": "huber"}, "need a model that has them"),
        ({"min_effect": -1}, "min_effect must be a number, 0 or more"),
        ({"reference": "wt"}, "reference must be one of .* got 'wt'"),
    ],
)
def test_bad_questions_are_named(factorial, given, message):
    with pytest.raises(ValueError, match=message):
        bg.score_genes(*factorial, **given)


def raised_in_second(labels):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 30)))
    X.loc[12:, 0] += 4
    return X, pd.Series(np.repeat(labels, 12))


def test_the_reference_is_a_categoricals_first_level_unless_it_is_named():
    X, y = raised_in_second(["WT", "KO"])
    ordered = y.astype(pd.CategoricalDtype(["unused", "WT", "KO"], ordered=True))
    for labels, reference, sign in (
        (y, None, -1),
        (y, "WT", 1),
        (ordered, None, 1),
        (ordered, "KO", -1),
    ):
        best = bg.score_genes(X, labels, reference=reference).iloc[0]
        assert (np.sign(best["effect"]), best["higher_in"]) == (sign, "KO")
        run = bg.cross_validate(bg.NaiveBayes(1), X, labels, cv=2, reference=reference)
        assert run.positive == ("KO" if sign > 0 else "WT")


def test_every_gene_table_says_where_a_gene_is_higher():
    X, y = raised_in_second(["WT", "KO"])
    for found in (bg.select(X, y, k=2), bg.posterior(X, y), bg.rsn(X, y, cv=2, n_permutations=0)):
        assert found.to_frame()["higher_in"][0] == "KO"


@pytest.mark.parametrize(
    ("control", "other"),
    [("ctrl", "case"), ("NEG", "BCR/ABL"), ("Normal lung", "Adenoma"), ("normal", "non-normal")],
)
def test_analyze_recognises_a_control_and_says_so(control, other):
    found = bg.analyze(bg.Dataset(*raised_in_second([control, other])), k=1, cv=2)
    assert (found.reference, found.validation.positive) == (control, other)
    assert found.genes["effect"].iloc[0] > 3
    assert f"measured from {control}, whose name marks it as the control" in found.summary()
