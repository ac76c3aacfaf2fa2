"""Awkward ids, labels, groups and folds, and what the summaries say about them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import bayesgenes as bg

DATA = bg.simulate(24, 30, 5, effect=1.5)
X, y, ROWS = DATA.X, DATA.y, np.arange(24)
CODES = pd.factorize(y, sort=True)[0]
PLAIN = bg.NaiveBayes(3, calibrate=False)
PIPELINE = make_pipeline(bg.GeneSelector(3), LogisticRegression())


def test_samples_may_have_a_multiindex():
    index = pd.MultiIndex.from_product([list("abcdefghijkl"), [1, 2]])
    nested, labels = X.set_axis(index), y.set_axis(index)[::-1]
    run = bg.cross_validate(bg.NaiveBayes(), nested, labels, cv=3)
    assert run.predictions.index.equals(index)
    assert run.log_loss == pytest.approx(bg.cross_validate(bg.NaiveBayes(), X, y, cv=3).log_loss)
    assert bg.NaiveBayes(3).fit(nested, labels).explain(nested).index[0][0] == ("a", 1)


def test_repeated_sample_ids_are_pointed_out():
    twice, labels = pd.concat([X, X + 0.1]), np.tile(y, 2)
    assert "Sample ids repeat" in bg.cross_validate(PLAIN, twice, labels).summary()
    assert "repeat" not in bg.cross_validate(PLAIN, twice, labels, groups=twice.index).summary()


def test_masked_values_are_missing():
    masked = np.ma.masked_greater(X.to_numpy(), 1)
    losses = [
        bg.cross_validate(PLAIN, Z, y, cv=3).log_loss for Z in (masked, masked.filled(np.nan))
    ]
    assert losses[0] == losses[1]


def test_a_sparse_table_reaches_a_pipeline_with_its_zeros():
    floored = X.clip(lower=0)
    tables = floored, floored.astype(pd.SparseDtype(float, 0))
    losses = [bg.cross_validate(PIPELINE, table, y, cv=3).log_loss for table in tables]
    assert losses[0] == pytest.approx(losses[1])


def test_whole_numbers_held_as_objects_are_classes_for_any_classifier():
    runs = [bg.cross_validate(PIPELINE, X, z, cv=3) for z in (y, CODES.astype(object))]
    assert runs[0].log_loss == runs[1].log_loss


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cv": ROWS % 3}, "PredefinedSplit"),
        ({"groups": "patient"}, "groups should be .* got 'patient'"),
        ({"random_state": 0.5}, "random_state must be .* got 0.5"),
        ({"groups": ROWS % 2}, "trains on one group"),
    ],
)
def test_mistakes_are_explained(keywords, message):
    with pytest.raises(ValueError, match=message):
        bg.cross_validate(bg.NaiveBayes(), X, y, **keywords)


def test_a_class_that_is_too_small_only_in_a_fold_is_explained():
    with pytest.raises(ValueError, match="trains on under 2 samples of 'rare'"):
        bg.cross_validate(PIPELINE, X, np.where(ROWS < 2, "rare", y), cv=3)


def test_few_groups_are_counted_and_doubted():
    summary = bg.cross_validate(PLAIN, X, y, groups=ROWS // 6).summary()
    for words in ("stratified 4-fold", "Too few groups", "Only 4 group(s)"):
        assert words in summary


def test_one_tested_group_proves_nothing():
    site, rivals = ROWS % 4, {"a": PLAIN, "b": bg.NaiveBayes(2)}
    found = bg.compare(rivals, X, y, groups=site, cv=[(site > 0, site == 0)])
    assert len(found.indistinguishable) == 1
    assert found.corrected.estimate == pytest.approx(found.table["log_loss"].mean())
    found.plot().figure.canvas.draw()


def test_the_auc_never_mixes_what_given_folds_keep_apart():
    batch = 2 * CODES + ROWS // 12
    run = bg.cross_validate(PLAIN, X, y, cv=[(batch != b, batch == b) for b in range(4)])
    assert np.isnan(run.auc)
    ours, theirs = (bg.cross_validate(PLAIN, X, y, cv=cv).auc for cv in ("loo", LeaveOneOut()))
    assert ours == theirs


def test_labels_that_cannot_be_shuffled_are_pointed_out():
    keywords = {"cv": 3, "n_permutations": 29}
    with pytest.raises(ValueError, match="wholly confounded"):
        bg.rsn(X, y, batches=y, **keywords)
    assert (
        "confounded"
        in bg.permutation_test(LogisticRegression(), X, y, batches=y, **keywords).summary()
    )
    assert "confounded" in bg.rsn(X, y, cv=3, n_permutations=9).summary()
    assert "confounded" not in bg.rsn(X, y, **keywords).summary()


def test_untested_genes_are_not_drawn_as_having_failed():
    legend = bg.rsn(X, y, cv=3, n_permutations=0).plot().get_legend()
    assert not any("adjusted" in text.get_text() for text in legend.get_texts())


def test_metadata_routing_brings_groups_to_the_inner_folds():
    patient, pipeline = ROWS // 2, make_pipeline(StandardScaler(), bg.NaiveBayes())
    expected = bg.cross_validate(pipeline, X, y, cv=3, groups=patient).log_loss
    with sklearn.config_context(enable_metadata_routing=True):
        assert bg.cross_validate(pipeline, X, y, cv=3, groups=patient).log_loss == expected
        search = GridSearchCV(bg.NaiveBayes(), {"k": [3]}, cv=GroupKFold(2))
        found = search.fit(X, y, groups=patient).best_estimator_
    assert found.temperature_ == bg.NaiveBayes(3).fit(X, y, patient).temperature_


def test_workers_share_the_configuration_of_scikit_learn():
    by_name = FunctionTransformer(lambda table: table[X.columns[:5]])
    pipeline = make_pipeline(StandardScaler(), by_name, LogisticRegression())
    with sklearn.config_context(transform_output="pandas"):
        runs = [bg.cross_validate(pipeline, X, y, cv=3, n_jobs=n) for n in (1, 2)]
    assert runs[0].log_loss == runs[1].log_loss


def test_the_auc_counts_pairs_of_one_fold_and_two_groups():
    rng = np.random.default_rng(0)
    labels, groups = np.arange(60) % 3, rng.integers(20, size=60)
    tied = rng.normal(size=(60, 6)).round() + labels[:, None]
    run = bg.cross_validate(PLAIN, tied, labels, cv=3, repeats=2, groups=groups)
    held, areas = run.out_of_fold, []
    rivals = (held.fold[:, None] == held.fold) & (groups[held.rows, None] != groups[held.rows])
    for a, b in ((0, 1), (0, 2), (1, 2)):
        margin = held.predictions.score[:, b] - held.predictions.score[:, a]
        pairs = rivals & (held.truth[:, None] == b) & (held.truth == a)
        areas.append(np.mean(np.sign(margin[:, None] - margin)[pairs] + 1) / 2)
    assert run.auc == pytest.approx(np.mean(areas))


def test_leave_one_out_that_is_worse_than_chance_is_explained():
    blank, labels = np.zeros((27, 3)), np.repeat([0, 1], [13, 14])
    assert "worse than chance" in bg.cross_validate(PLAIN, blank, labels, cv="loo").summary()
    assert "worse than chance" not in bg.cross_validate(PLAIN, X, y, cv="loo").summary()
