"""Samples and genes that are in the matrix more than once."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesgenes as bg

NOISE = bg.simulate(30, 300, 0, missing=0.02)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copies_of_a_sample_count_once_and_stay_in_one_fold(store):
    X, y = np.tile(NOISE.X, (2, 1)), np.tile(NOISE.y, 2)
    found = bg.score_genes(store(X), y)
    pd.testing.assert_frame_equal(found, bg.score_genes(X[:30], y[:30]))
    assert "60 count as 30" in found.attrs["notes"][0]
    run = bg.cross_validate(bg.NaiveBayes(50), store(X), y, cv=5)
    folds = run.out_of_fold.fold[np.argsort(run.out_of_fold.rows)]
    assert (folds[:30] == folds[30:]).all()
    assert run.error > 0.3


def test_a_copy_joins_the_groups_of_both():
    X, y, groups = np.vstack([NOISE.X, NOISE.X[:1]]), [*NOISE.y, NOISE.y.iloc[0]], np.arange(31)
    assert bg.Training(X, y, groups=groups).groups[[0, 30]].tolist() == [0, 0]


def test_a_copy_with_another_class_is_refused_by_name():
    X = pd.concat([NOISE.X, NOISE.X.iloc[[4]].rename(lambda _: "again")])
    with pytest.raises(ValueError, match="'s05', 'again' have the same values but different"):
        bg.select(X, [*NOISE.y, "A" if NOISE.y.iloc[4] == "B" else "B"])


def test_samples_that_agree_on_a_few_scores_are_not_copies():
    X = np.random.default_rng(0).integers(3, size=(200, 4))
    assert bg.Training(X, np.arange(200) % 2).groups is None


def test_copies_of_a_gene_share_their_confidence_and_are_pointed_out():
    data = bg.simulate(40, 50, 1, effect=3)
    (marker,) = data.informative
    X = data.X.assign(twin=data.X[marker])
    confidence = bg.rsn(X, data.y, k=1, n_permutations=0).genes["confidence"]
    assert confidence[[marker, "twin"]].tolist() == [0.5, 0.5]
    X = X.assign(**dict.fromkeys(["x", "y", "z"], X["twin"]))
    assert f"'{marker}', 'twin', 'x', 'y', 'z' are copies" in bg.select(X, data.y, k=5).summary()
    assert not bg.select(data.X, data.y, k=5).notes


def test_a_tight_class_is_not_one_sample_many_times():
    rng, y = np.random.default_rng(0), np.arange(24) // 4
    X = pd.DataFrame(2 * rng.normal(size=(6, 200))[y] + 0.12 * rng.normal(size=(24, 200)))
    found = bg.analyze(bg.Dataset(X, y), cv=2)
    assert found.validation.error == 0
    assert "copies" not in found.summary()
