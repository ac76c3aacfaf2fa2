import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.svm import SVC

import bayesgenes as bg

PLAIN = bg.NaiveBayes(k=10, calibrate=False)


@pytest.fixture(scope="module")
def data():
    return bg.simulate(n_samples=80, n_genes=200, n_informative=20, effect=1.0)


def test_each_row_is_a_cross_validation_on_the_same_folds(data):
    rivals = {
        "ours": bg.NaiveBayes(),
        "talk": bg.NaiveBayes(5, model="mean-sd", outliers=None),
        "guess": DummyClassifier(),
    }
    found = bg.compare(rivals, data.X, data.y, cv=5)
    for name, classifier in rivals.items():
        alone = bg.cross_validate(classifier, data.X, data.y, cv=5)
        assert found.table.loc[name, "log_loss"] == pytest.approx(alone.log_loss)
    assert (found.metric, found.winner) == ("log_loss", "ours")
    assert "guess" not in found.indistinguishable
    assert len(found.plot().get_yticklabels()) == 3

    errors = bg.compare(rivals, data.X, data.y, cv=5, metric="error")
    missed = [errors.runs[name].predictions["missed"] for name in ("guess", "ours")]
    t = stats.ttest_rel(*missed).statistic / np.sqrt(4)
    assert errors.differences.loc[("guess", "ours"), "p_value"] == pytest.approx(
        2 * stats.t.sf(t, 79)
    )


def test_twins_are_indistinguishable_and_one_is_enough(data):
    assert bg.compare({"a": PLAIN, "b": PLAIN}, data.X, data.y).indistinguishable == ["b"]
    alone = bg.compare({"a": PLAIN}, data.X, data.y)
    assert alone.corrected.estimate == pytest.approx(alone.table.loc["a", "log_loss"])
    assert "'a'" in repr(alone)


def test_the_luckiest_of_many_guesses_is_corrected_to_chance():
    X, y = np.zeros((60, 1)), np.arange(60) % 2
    own, corrected, separated = [], [], 0
    for seed in range(30):
        guesses = {
            str(i): DummyClassifier(strategy="uniform", random_state=seed * 12 + i)
            for i in range(12)
        }
        found = bg.compare(guesses, X, y, cv=[(np.arange(10), np.arange(10, 60))], metric="error")
        own.append(found.table["error"].min())
        corrected.append(found.corrected.estimate)
        separated += len(found.indistinguishable) < 11
    assert np.mean(own) < 0.42
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.05)
    assert separated <= 3  # one split has exact 5% tests


def test_without_probabilities_the_error_decides(data):
    rivals = {"ours": PLAIN, "svm": SVC()}
    assert bg.compare(rivals, data.X, data.y, cv=3).metric == "error"
    with pytest.raises(ValueError, match="needs classifiers with predict_proba"):
        bg.compare(rivals, data.X, data.y, cv=3, metric="log_loss")


def test_permutation_p_values_are_uniform_on_noise_and_small_on_signal(data):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [12, 18])
    keywords = {"n_permutations": 19, "cv": 3, "n_jobs": 1, "metric": "brier"}
    p = [
        bg.permutation_test(PLAIN, rng.normal(size=(30, 60)), y, **keywords).p_value
        for _ in range(60)
    ]
    assert np.mean(p) == pytest.approx(0.525, abs=3 * 0.29 / np.sqrt(60))
    found = bg.permutation_test(PLAIN, data.X, data.y, **keywords)
    assert found.p_value == 0.05
    assert found.plot().lines[0].get_xdata()[0] == found.observed


def test_telling_batches_apart_does_not_count():
    rng, batch = np.random.default_rng(0), np.repeat([0, 1], 30)
    X, y = rng.normal(size=(60, 50)) + 2 * batch[:, None], np.repeat([0, 1, 0, 1], [26, 4, 4, 26])
    assert bg.permutation_test(PLAIN, X, y, n_permutations=39, cv=3).p_value < 0.05
    assert bg.permutation_test(PLAIN, X, y, n_permutations=39, cv=3, batches=batch).p_value > 0.2


def test_tuples_are_refused_as_names_before_any_work(data):
    with pytest.raises(ValueError, match=r"text or numbers; got \('k', 10\)"):
        bg.compare({("k", 10): PLAIN}, data.X, data.y)


def test_adjusted_p_values_are_holm_s(data):
    found = bg.compare({k: bg.NaiveBayes(k) for k in (1, 3, 10, 20)}, data.X, data.y, cv=3)
    p = found.differences["p_value"].to_numpy()
    expected = [min(1, max(q * np.sum(p >= q) for q in p[p <= own])) for own in p]
    np.testing.assert_allclose(found.differences["p_adjusted"], expected)
