import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse, stats
from scipy.special import logsumexp

import bayesgenes as bg
from bayesgenes.design.design import LOG_MASS, RHO

PRIOR = bg.VariancePrior(3.0, 0.8)
MODEL = bg.Gaussian(1.5, PRIOR)


def design(kind, n=8):
    """Return labels, groups and batches."""
    y, groups = np.tile([0, 1], n), np.arange(2 * n) // 2
    if kind == "batches":
        return np.arange(2 * n) % 3, None, np.arange(2 * n) // 5
    if kind == "pairs":
        return y, groups, None
    if kind == "pairs in batches":
        return y, groups, np.arange(2 * n) % 3
    y, groups = np.r_[y, np.arange(n) % 3 // 2], np.r_[groups, n + np.arange(n)]
    if kind == "some pairs":
        return y, groups, None
    y, groups = np.r_[y, y[::3]], np.r_[groups, groups[::3]]
    return y, groups, np.arange(len(y)) % 5 // 2


KINDS = ["batches", "pairs", "pairs in batches", "some pairs", "everything"]


def draw(y, groups, batches, n_genes, effect=0.0, patient_sd=2.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(y), n_genes)) + np.outer(y == 1, effect)
    if groups is not None:
        unit = np.unique(groups * 3 + y, return_inverse=True)[1]
        X = X[np.unique(unit, return_index=True)[1]][unit] + rng.normal(0, 0.2, X.shape)
        X += rng.normal(0, patient_sd, X.shape)[groups]
    return X if batches is None else X + rng.normal(0, 3, X.shape)[batches]


def dense_log_bf(x, y, groups, batches):
    """The multivariate-t density of whatever the blocks' free means cannot explain."""
    groups = np.arange(len(y)) if groups is None else groups
    all_paired = pd.Series(y).groupby(groups).nunique().min() > 1
    mixed = not all_paired and len(set(groups)) < len(y)
    table = pd.get_dummies(np.zeros(len(y)) if batches is None else batches, dtype=float)
    units = table.assign(x=x)[~np.isnan(x)].groupby([groups[~np.isnan(x)], y[~np.isnan(x)]]).mean()
    same_group, same_class = (np.equal.outer(code, code) for code in units.index.codes)
    free = np.hstack([units.iloc[:, :-1], same_group * all_paired])
    contrasts, evidence = linalg.null_space(free.T), []
    for rho in RHO if mixed else [0]:
        null = (1 - rho) * np.eye(len(units)) + rho * same_group
        shapes = [null, null + (1 - rho) * same_class * 1.5**2 / 2]
        evidence.append(
            [
                stats.multivariate_t.logpdf(
                    units["x"] @ contrasts, shape=0.8 * contrasts.T @ s @ contrasts, df=3
                )
                for s in shapes
            ]
        )
    return np.diff(logsumexp(evidence + mixed * LOG_MASS[: len(evidence), None], axis=0))[0]


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_equals_the_dense_formula(kind):
    y, groups, batches = design(kind)
    X = draw(y, groups, batches, 3, effect=np.array([0, 2, 1]))
    X[[0, 3, 4, 5, 6, 7, 8, 9], 2] = np.nan
    expected = [dense_log_bf(x, y, groups, batches) for x in X.T]
    scores = bg.score_genes(X, y, model=MODEL, outliers=None, groups=groups, batches=batches)
    assert scores["log_bf"].sort_index().tolist() == pytest.approx(expected)


def test_one_batch_is_no_batch():
    data = bg.simulate(20, 100, missing=0.1, n_classes=3)
    found = bg.score_genes(data.X, data.y, outliers=None, batches=np.zeros(20))
    expected = bg.score_genes(data.X, data.y, outliers=None)
    learnt = ["probability", "q_value", "effect_shrunken"]
    pd.testing.assert_frame_equal(found.drop(columns=learnt), expected.drop(columns=learnt))
    assert np.allclose(found[learnt], expected[learnt], atol=0.005)


def test_pairs_give_the_paired_t_interval_whatever_the_patients_levels():
    y, groups, _ = design("pairs")
    X = draw(y, groups, None, 30, patient_sd=0)
    scores = bg.score_genes(X, y, groups=groups, outliers=None)
    interval = stats.ttest_rel(X[1::2], X[::2]).confidence_interval()
    assert np.allclose(scores.sort_index()[["effect_low", "effect_high"]].T, interval)
    shifted = bg.score_genes(X + 1e4 * groups[:, None], y, groups=groups, outliers=None)
    assert np.allclose(shifted["log_bf"], scores["log_bf"])


def test_batch_shifts_change_neither_evidence_nor_outliers():
    y, batches = np.arange(40) % 2, np.repeat([0, 1, 2], [18, 17, 5])
    X = np.random.default_rng(0).normal(size=(40, 300))
    X[7, 0] = 12
    before = bg.score_genes(X, y, batches=batches)
    after = bg.score_genes(X + np.array([0, 20, 500])[batches, None], y, batches=batches)
    assert after.loc[0, "dropped"] == 1
    assert (after["dropped"] > 0).mean() < 0.04
    columns = ["log_bf", "effect", "dropped"]
    pd.testing.assert_frame_equal(after[columns], before[columns])


@pytest.mark.filterwarnings("ignore:batches is partly confounded")
def test_the_few_samples_that_link_confounded_batches_are_not_outliers():
    y, batches = np.repeat([0, 1, 0, 1], [18, 2, 1, 19]), np.repeat([0, 1], 20)
    X = np.random.default_rng(0).normal(size=(40, 100))
    X[:, 0] += 10 * y
    X[20, 1] = 1e9
    scores = bg.score_genes(X, y, batches=batches)
    assert scores.index[0] == 0
    assert scores.loc[[0, 1], "dropped"].tolist() == [0, 1]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_intervals_cover_and_discoveries_are_true(kind):
    y, groups, batches = design(kind, 12)
    truth = np.where(np.arange(2000) < 100, 2.0, 0.0)
    X = draw(y, groups, batches, 2000, truth)
    X[np.random.default_rng(1).random(X.shape) < 0.03] = np.nan
    scores = bg.score_genes(X, y, groups=groups, batches=batches).sort_index()
    assert 0.93 < ((scores["effect_low"] <= truth) & (truth <= scores["effect_high"])).mean() < 0.97
    called = truth[scores["q_value"] <= 0.1]
    assert np.count_nonzero(called) > 60
    assert np.mean(called == 0) < 0.17
    assert np.allclose(scores["effect"], scores["mean_1"] - scores["mean_0"])


def test_row_order_and_names_change_nothing():
    y, groups, batches = design("everything")
    X = pd.DataFrame(draw(y, groups, batches, 40))
    expected, rows = bg.score_genes(X, y, groups=groups, batches=batches), np.arange(len(y))[::-1]
    sheet = pd.DataFrame({"groups": -groups, "batches": -batches}).rename_axis("sample")
    found = bg.score_genes(X.iloc[rows], 1 - y[rows], **sheet)
    assert np.allclose(found["log_bf"], expected["log_bf"])
    assert np.allclose(found["effect_low"], -expected["effect_high"])


@pytest.mark.parametrize("model", ["gaussian", "student", "discrete", "huber"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_copies_of_an_array_are_no_new_evidence(model, store):
    data = bg.simulate(16, 50, missing=0.05, gross_errors=0.02)
    X, y, rows = data.X.to_numpy().round(1), data.y.to_numpy(), np.r_[:16, :16, :5]
    copied = X[rows]
    copied[16:20, :10] = np.nan
    found = bg.score_genes(store(copied), y[rows], groups=rows, model=model)
    pd.testing.assert_frame_equal(found, bg.score_genes(X, y, model=model))
    assert "37 count as 16" in found.attrs["notes"][0]


def test_repeated_libraries_are_added():
    rng, y = np.random.default_rng(0), np.arange(8) % 2
    X = rng.poisson(rng.gamma(5, 20, (16, 40)))
    found = bg.score_genes(X, np.tile(y, 2), groups=np.arange(16) % 8, model="counts")
    pd.testing.assert_frame_equal(found, bg.score_genes(X[:8] + X[8:], y, model="counts"))


def test_a_class_from_one_patient_is_refused():
    with pytest.raises(ValueError, match="at least 2 groups, but 'b'"):
        bg.score_genes(np.eye(6), list("aaabbb"), groups=[1, 2, 3, 4, 4, 4])


def test_confounding_is_named():
    y = np.repeat(["ill", "well"], 12)
    X = draw(y, None, None, 20)
    with pytest.raises(ValueError, match=r"wholly confounded.*batch 'May' holds only 'well'"):
        bg.score_genes(X, y, batches=np.repeat(["April", "May"], 12))
    with pytest.warns(UserWarning, match=r"partly confounded.*batch 'May' holds only 'well'.*50%"):
        scores = bg.score_genes(X, y, batches=np.repeat(["April", "May"], [16, 8]))
    assert "partly confounded" in scores.attrs["notes"][0]
    assert not bg.score_genes(X, y, batches=np.arange(24) % 5).attrs["notes"]


def test_a_class_with_a_batch_of_its_own_is_left_out_of_the_comparison():
    y = np.repeat([0, 1, 2], 8)
    X = draw(y, None, None, 10) + 50 * (y == 2)[:, None]
    with pytest.warns(UserWarning, match="cannot be compared at all"):
        scores = bg.score_genes(X, y, batches=y == 2).sort_index()
    assert scores["log_bf"].max() < 3
    assert np.allclose(scores["effect"], np.abs(scores["mean_1"] - scores["mean_0"]))


def test_a_gene_that_varies_only_between_blocks_has_no_evidence():
    y, groups, batches = design("pairs in batches")
    X = draw(y, groups, batches, 30)
    X[:, 0], X[:, 1], X[:, 2], X[1:, 3] = 0.1 * groups, 0.3 * batches, np.nan, np.nan
    scores = bg.score_genes(X, y, groups=groups, batches=batches, outliers=None)
    assert scores.index[-4:].tolist() == [0, 1, 2, 3]
    assert not scores["log_bf"].iloc[-4:].any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prior", ["learnt", "scale-free"])
def test_pieces_of_the_matrix_give_the_same_as_the_whole(kind, prior, monkeypatch):
    y, groups, batches = design(kind)
    X = draw(y, groups, batches, 90)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    options = {"groups": groups, "batches": batches, "model": bg.Gaussian(variance_prior=prior)}
    whole = bg.score_genes(X, y, outliers=None, **options)
    monkeypatch.setattr("bayesgenes.training.least_squares.CELLS_PER_CHUNK", 1)
    monkeypatch.setattr("bayesgenes.data.rows.CELLS_PER_BLOCK", 50 * len(y))
    pd.testing.assert_frame_equal(bg.score_genes(X, y, outliers=None, **options), whole)


@pytest.mark.parametrize("place", [0, 8, 20])
def test_whitened_genes_with_gaps_keep_their_sums_of_squares(place):
    rows = np.arange(24)
    rng, groups = np.random.default_rng(0), np.where(rows < 12, rows // 2, rows)
    X = rng.normal(size=(24, 50)) + 3 * rng.normal(size=(24, 50))[groups]
    X[rng.random(X.shape) < 0.2] = np.nan
    training = bg.Training(X, rows % 2, groups=groups, batches=rows // 2 % 3)
    model = training.least_squares()
    (white,) = model.whitened(X, np.arange(50), [min(model.precision[place, 0], 1e12)])
    np.testing.assert_allclose((white**2).sum(axis=0), training.regression(1.0).total[place])
