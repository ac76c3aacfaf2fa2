import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesgenes as bg
from bayesgenes.data.dataset import as_frame
from bayesgenes.data.scale import Kind, kind_of
from bayesgenes.data.transforms import (
    LibrarySize,
    LogIntensity,
    QuantileNormalizer,
    choose_transform,
    from_dict,
    to_dict,
)

rng = np.random.default_rng(0)
LOGS = bg.simulate(12, 2000).X / 3 + rng.normal(6, 2.5, 2000)
INTENSITIES = 2**LOGS
NOISY = INTENSITIES + rng.normal(0, 30, LOGS.shape)
COUNTS = pd.DataFrame(rng.poisson(INTENSITIES / 10), LOGS.index, LOGS.columns)
CELLS = rng.poisson(INTENSITIES**1.5 / 60_000)

every = pytest.mark.parametrize("kind", [LogIntensity, LibrarySize, QuantileNormalizer])


@every
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks(kind):
    check_estimator(kind())


@every
def test_ids_and_gaps_are_kept_and_the_input_is_not_changed(kind):
    X = INTENSITIES.mask(COUNTS == 3)
    X.iloc[0], X.iloc[:, 0] = np.nan, np.nan
    before = X.copy()
    assert np.isfinite(kind().fit_transform(X)).equals(X.notna())
    assert X.equals(before)


@every
def test_a_new_sample_depends_on_the_training_data_alone(kind):
    fitted = kind().fit(INTENSITIES[:8])
    together = fitted.transform(INTENSITIES[8:])
    pd.testing.assert_frame_equal(fitted.transform(INTENSITIES[8:9]), together[:1])


@every
def test_new_columns_are_matched_by_id(kind):
    fitted = kind().fit(INTENSITIES)
    expected = fitted.transform(INTENSITIES)
    shuffled = INTENSITIES.iloc[:, ::-1].assign(extra=1e9)
    pd.testing.assert_frame_equal(fitted.transform(shuffled), expected)
    absent, blank = INTENSITIES.iloc[:, 100:], INTENSITIES.copy()
    blank.iloc[:, :100] = np.nan
    pd.testing.assert_frame_equal(fitted.transform(absent), fitted.transform(blank).iloc[:, 100:])
    assert (fitted.transform(absent) / expected - 1).abs().median(axis=None, skipna=True) < 0.02
    with pytest.raises(ValueError, match=r"only 5 of the 2,000.*'g0006'"):
        fitted.transform(INTENSITIES.iloc[:, :5])


@every
def test_the_brightness_of_a_new_sample_does_not_matter(kind):
    fitted = kind().fit(INTENSITIES)
    np.testing.assert_allclose(fitted.transform(7 * INTENSITIES), fitted.transform(INTENSITIES))


@every
@pytest.mark.parametrize("X", [COUNTS, COUNTS.to_numpy()])
def test_stored_and_rebuilt(kind, X):
    fitted = kind().fit(X[:8])
    rebuilt = from_dict(json.loads(json.dumps(to_dict(fitted), allow_nan=False)))
    np.testing.assert_array_equal(rebuilt.transform(X), fitted.transform(X))


@pytest.mark.parametrize(("kind", "X"), [(LogIntensity, INTENSITIES), (LibrarySize, COUNTS)])
def test_a_sample_of_a_panel_needs_half_of_the_stable_genes(kind, X):
    fitted = kind().fit(X)
    stable = fitted.stable_genes_
    markers = X.mean().drop(stable).nlargest(3).index
    panel = X[markers.union(stable[7:])].astype(float)
    expected = fitted.transform(panel)
    assert (expected - fitted.transform(X)[panel.columns]).abs().median(axis=None) < 0.2
    padded = fitted.transform(panel.reindex(columns=X.columns))
    np.testing.assert_allclose(padded[panel.columns], expected)
    panel.loc[X.index[0], stable[7:]] = panel.loc[X.index[1], stable[7:9]] = np.nan
    for given in (panel, panel.reindex(columns=X.columns)):
        with pytest.warns(UserWarning, match=f"normalise.*{X.index[0]}.*{X.index[1]}', so"):
            found = fitted.transform(given)[panel.columns]
        assert found[:2].isna().all(axis=None)
        np.testing.assert_allclose(found[2:], expected[2:])
    with pytest.raises(ValueError, match="or add the genes"):
        fitted.transform(panel.drop(columns=stable[7:9]))


def test_version_1_leaves_an_array_without_bright_genes_as_it_is():
    stored = to_dict(LogIntensity(noise=20).fit(INTENSITIES))
    del stored["stable"]
    dim = INTENSITIES.copy()
    dim.loc[:, np.array(stored["learnt"]["reference_"]) > 0] = np.nan
    expected = np.log2((dim + np.hypot(dim, 20)) / 2)
    np.testing.assert_allclose(from_dict(stored).transform(dim), expected)


def test_what_cannot_be_stored_or_rebuilt():
    with pytest.raises(ValueError, match="Cannot store the transformer StandardScaler"):
        to_dict(StandardScaler())
    with pytest.raises(ValueError, match="damaged"):
        from_dict(to_dict(LibrarySize().fit(COUNTS)) | {"genes": 3})


def test_the_generalised_log_finds_the_noise_and_steadies_the_variance():
    background = np.random.default_rng(1).normal(0, 30, (12, 2000))
    assert LogIntensity().fit(background).noise_ == pytest.approx(30, rel=0.04)
    x = NOISY.to_numpy()
    logs = LogIntensity(noise=30, normalize=False).fit_transform(x)
    np.testing.assert_allclose(logs, np.log2((x + np.hypot(x, 30)) / 2))
    spread = LogIntensity().fit_transform(NOISY).std().groupby(pd.qcut(LOGS.mean(), 4).cat.codes)
    assert spread.median().max() < 5 * spread.median().min()


def test_counts_per_million_dense_and_sparse():
    expected = np.log2(1 + 1e6 * COUNTS.div(COUNTS.sum(axis=1), axis=0))
    expected = expected.rename_axis(columns=None)
    stored = to_dict(LibrarySize(1e6).fit(COUNTS))
    version_1 = from_dict(stored | {"learnt": {"shares_": stored["learnt"]["shares_"]}})
    pd.testing.assert_frame_equal(version_1.transform(COUNTS), expected)
    pd.testing.assert_frame_equal(from_dict(to_dict(version_1)).transform(COUNTS), expected)
    values = COUNTS.mask(COUNTS == 3).to_numpy()[:, :50]
    frame = as_frame(sparse.csr_matrix(values), COUNTS.index, COUNTS.columns[:50])
    logs = LibrarySize().fit_transform(frame)
    np.testing.assert_allclose(logs, LibrarySize().fit_transform(values))
    assert logs.sparse.density < 1


def test_quantiles_are_the_mean_of_the_sorted_samples():
    normalized = QuantileNormalizer().fit_transform(LOGS.to_numpy())
    target = np.sort(LOGS, axis=1).mean(axis=0)
    np.testing.assert_allclose(normalized, target[LOGS.rank(axis=1).astype(int) - 1])
    tied = QuantileNormalizer().fit([[1, 2, 4, 8]]).transform([[5, 0, 5, 9]])
    np.testing.assert_allclose(tied, [[3, 1, 3, 8]])


def with_typo(X):
    X = np.array(X, dtype=float)
    X[0, 0] = 1e9
    return X


CHOICES = {
    "logs": (LOGS, "None", "as they are"),
    "logs with a typo": (with_typo(LOGS), "None", "as they are"),
    "rounded logs with a typo": (with_typo(LOGS.round().clip(0)), "None", "as they are"),
    "rescaled logs": (LOGS * 1e7, "None", "as they are"),
    "gross errors": (bg.simulate(gross_errors=0.05).X, "None", "as they are"),
    "standardised": ((NOISY - NOISY.mean(axis=None)) / NOISY.stack().std(), "None", "standardised"),
    "intensities": (INTENSITIES, "LogIntensity()", "raw intensities"),
    "whole, with negatives": (NOISY.round(), "LogIntensity()", "raw intensities"),
    "whole, with a floor": (NOISY.round().clip(20), "LogIntensity()", "raw intensities"),
    "small panel": (INTENSITIES.iloc[:, :20], "LogIntensity(normalize=False)", "log2"),
    "counts": (COUNTS, "LibrarySize()", "raw counts"),
    "TPM": (COUNTS * 0.37, "LibrarySize()", "TPM"),
    "cells": (sparse.csr_matrix(CELLS), "LibrarySize(total=10000.0)", "single cells"),
}


@pytest.mark.parametrize(("X", "expected", "words"), CHOICES.values(), ids=CHOICES)
def test_the_choice_of_transform(X, expected, words):
    transform, reason = choose_transform(X)
    assert repr(transform) == expected
    assert words in reason


def looks_like_counts(X):
    return kind_of(X.astype(float)) is Kind.COUNTS


def test_only_counts_look_like_counts():
    assert looks_like_counts(COUNTS.to_numpy())
    assert looks_like_counts(COUNTS.mask(COUNTS == 3).to_numpy())
    rng = np.random.default_rng(2)
    scores = [rng.integers(0, top + 1, (40, 300)) for top in (2, 10, 100)]
    others = [LOGS.round().clip(0), NOISY.round(), INTENSITIES, LOGS * np.nan, *scores]
    assert not any(looks_like_counts(np.asarray(X)) for X in others)


def test_large_symmetric_values_are_not_said_to_be_logged():
    transform, reason = bg.choose_transform(100 * bg.simulate(20, 100).X)
    assert transform is None
    assert "too large for logarithms" in reason


def test_values_like_those_of_training_never_seem_logged():
    X = bg.simulate(20, 2000).X.to_numpy() + 6 * (np.arange(2000) < 3)
    assert not bg.LogIntensity().fit(X).seems_logged(X)
    assert not bg.LibrarySize().fit(abs(X)).seems_logged(abs(X))


@pytest.mark.parametrize("kind", [bg.LibrarySize, bg.QuantileNormalizer])
def test_a_sample_is_the_same_alone_as_in_a_large_matrix(kind):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.uniform(5, 20, (70, 1)), (70, 5000)) + 0.0
    fitted = kind().fit(X)
    alone = [fitted.transform(X[[row]])[0] for row in (0, 52, 53, 69)]
    np.testing.assert_array_equal(fitted.transform(X)[[0, 52, 53, 69]], alone)


@pytest.mark.parametrize("n_genes", [1, 2, 101, 333])
def test_the_noise_level_is_the_first_percentile(n_genes):
    X = np.random.default_rng(0).lognormal(6, 1, (1, n_genes))
    assert bg.LogIntensity().fit(X).noise_ == pytest.approx(np.quantile(X, 0.01), rel=1e-14)
