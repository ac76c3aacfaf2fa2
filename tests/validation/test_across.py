import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef

import bayesgenes as bg
from bayesgenes.validation.across import pooled
from bayesgenes.validation.checkpoint import fingerprint

SETS = {f"set {seed}": bg.simulate(30, 60, 20, 1.0, seed) for seed in range(5)}
RIVALS = {"one": bg.NaiveBayes(1), "many": bg.NaiveBayes(20), "twin": bg.NaiveBayes(20)}


def test_each_set_is_that_of_compare_and_the_pairs_are_told_apart():
    found = bg.compare_across(RIVALS, SETS, cv=3)
    alone = bg.compare(RIVALS, SETS["set 2"].X, SETS["set 2"].y, cv=3)
    rows = found.table.set_index(["dataset", "classifier", "metric"]).loc["set 2"].loc["one"]
    pd.testing.assert_frame_equal(rows, alone.runs["one"].metrics)
    assert found.scores.loc["set 2", "many"] == alone.runs["many"].log_loss
    chances = found.probabilities
    assert np.allclose(chances[["better", "equal", "worse"]].sum(axis=1), 1)
    assert chances.loc[("many", "one"), "better"] > 0.95
    assert chances.loc[("one", "many"), "worse"] > 0.95
    assert chances.loc[("many", "twin"), "equal"] > 0.95
    assert "Against 'one', better" in found.summary()
    assert [label.get_text() for label in found.plot().get_yticklabels()] == ["many", "twin", "one"]


@pytest.mark.parametrize("metric", ["auc", matthews_corrcoef])
def test_a_higher_metric_may_be_the_better(metric):
    found = bg.compare_across(RIVALS, SETS, cv=3, metric=metric)
    assert found.winner == found.scores.mean().idxmax() == "many"
    pair = found.probabilities.loc[("many", "one")]
    assert pair["better"] > 5 * (pair["equal"] + pair["worse"])


def test_the_probabilities_are_those_of_quadrature():
    behind, error = np.array([0.05, -0.01, 0.08, 0.02]), np.array([0.02, 0.01, 0.05, 0.03])
    mu, tau = np.arange(-0.9995, 1, 0.001), np.arange(0.00025, 0.6, 0.0005)
    sd = np.hypot(tau[:, None, None], error)
    density = stats.norm.pdf(behind, mu[:, None], sd).prod(axis=2).T @ stats.cauchy.pdf(
        tau, 0, 0.025
    )
    shares = np.bincount(np.digitize(mu, [-0.01, 0.01]), density) / density.sum()
    assert pooled(behind, error, 0.01)[:3] == pytest.approx(shares, abs=1e-3)


def test_a_design_and_a_pair_of_arrays_are_taken():
    data, groups = SETS["set 0"], np.arange(30) // 2
    sets = {"paired": bg.Dataset(data.X, data.y, groups), "plain": (data.X.to_numpy(), data.y)}
    scores = bg.compare_across({"nb": RIVALS["many"]}, sets, cv=3).scores["nb"]
    paired = bg.cross_validate(RIVALS["many"], data.X, data.y, groups=groups, cv=3)
    assert scores["paired"] == paired.log_loss != scores["plain"]
    with pytest.raises(ValueError, match=r"datasets\['short'\].*inconsistent"):
        bg.compare_across(RIVALS, sets | {"short": (data.X, [0, 1])})


def test_an_interrupted_run_keeps_what_it_finished(tmp_path, monkeypatch):
    sets, widths = {width: bg.simulate(20, width) for width in (5, 6, 7)}, []
    options, one = {"cv": 2, "checkpoint": tmp_path / "run.json"}, {"nb": RIVALS["one"]}

    def stopped_once(classifiers, X, **others):
        widths.append(X.shape[1])
        if len(widths) == 3:
            raise KeyboardInterrupt
        return bg.compare(classifiers, X, **others)

    monkeypatch.setattr("bayesgenes.validation.across.compare", stopped_once)
    with pytest.raises(KeyboardInterrupt) as stopped:
        bg.compare_across(one, sets, **options)
    assert list(stopped.value.finished.scores.index) == [5, 6]
    resumed = bg.compare_across(one, sets, **options)
    assert widths == [5, 6, 7, 7]
    assert "Read from the checkpoint: 5, 6" in resumed.summary()
    pd.testing.assert_frame_equal(resumed.table, bg.compare_across(one, sets, cv=2).table)


@pytest.mark.parametrize(
    "code",
    [
        "class Own:\n @staticmethod\n def k(): return EDIT",
        "class Own:\n sizes = [EDIT]",
        "PARAMS = {'k': EDIT}\nclass Own:\n def fit(self): return PARAMS['k'] in {'a', 'b'}",
        "@cache\ndef h(): return EDIT\nclass Own:\n def fit(self): return [h() for _ in 'a']",
    ],
)
def test_an_edit_anywhere_in_a_users_class_changes_its_key(code):
    def key(value):
        space = {"__name__": "notebook", "cache": cache}
        exec(code.replace("EDIT", value), space)
        return fingerprint(None, space["Own"]())

    assert key("1") == key("1") != key("2")


def test_edited_code_or_data_is_run_again(tmp_path):
    path, data = tmp_path / "run.json", SETS["set 0"]

    def runs_saved(score, X=data.X):
        classifier = bg.NaiveBayes(3, scoring=bg.gene_score(score))
        bg.compare_across({"nb": classifier}, {"a": (X, data.y)}, cv=2, checkpoint=path)
        return len(*json.loads(path.read_text()).values())

    assert runs_saved(lambda X, y: np.nanstd(X, axis=0)) == 1
    assert runs_saved(lambda X, y: np.nanstd(X, axis=0)) == 1
    assert runs_saved(lambda X, y: np.nanmean(X, axis=0)) == 2
    assert runs_saved(lambda X, y: np.nanmean(X, axis=0), data.X + 1) == 3


def test_another_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="not a checkpoint"):
        bg.compare_across(RIVALS, SETS, checkpoint=path)
    assert path.read_text() == '{"mine": 1}'


def test_estimators_are_compared_across_sets():
    sets = {
        seed: bg.simulate(40, 100, effect=1, random_state=seed, gross_errors=0.1)
        for seed in range(4)
    }
    found = bg.robustness.compare_estimators(sets, estimators=["mean-sd", "thompson"], k=30, cv=3)
    assert found.probabilities.loc[("thompson", "mean-sd"), "better"] > 0.9
    with pytest.raises(ValueError, match="their own y"):
        bg.robustness.compare_estimators(sets, ["mean-sd", "thompson"])
