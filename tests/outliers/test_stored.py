import numpy as np
import pytest
from scipy import sparse

import bayesgenes as bg


def awkward(seed, n):
    """Genes of every density and sign, with ties, ceilings, gaps, typos and large offsets."""
    rng = np.random.default_rng(seed)
    X = np.abs(rng.standard_t(1.5, size=(n, 240)))
    X[:, 40:80] *= -1
    X[:, 80:120] *= rng.choice([-1, 1], size=(n, 40))
    X[:, 120:160] = np.ceil(X[:, 120:160])
    X[:, 160:200] = np.minimum(X[:, 160:200], 1.2)
    X[:, 200:220] += 1e6
    X[rng.integers(n, size=20), rng.integers(240, size=20)] = 1e9
    X[rng.random(X.shape) < np.tile(np.linspace(0, 1, 20), 12)] = 0
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, np.arange(n) % 3


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [9, 31, 120])
def test_a_sparse_fold_equals_a_dense_refit(n, dtype, monkeypatch):
    monkeypatch.setattr("bayesgenes.outliers.stored._CELLS_AT_ONCE", 2000)
    X, y = awkward(n, n)
    X = X.astype(dtype)
    fold = bg.Training(sparse.csr_array(X), y, outliers="thompson").without([0, 1, 2])
    refit = bg.Training(X[3:], y[3:], outliers="thompson")
    assert len(refit.dropped.rows) > 10
    np.testing.assert_array_equal(fold.X, refit.X)
    for name in ("count", "mean", "ss"):
        found, expected = getattr(fold.moments, name), getattr(refit.moments, name)
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12)
    np.testing.assert_array_equal(fold.moments.ss == 0, refit.moments.ss == 0)


def test_a_cell_stored_in_parts_is_their_sum():
    X = sparse.csc_array(([1.0, 2, 5, 7], [0, 0, 1, 3], [0, 4]), shape=(4, 1))
    moments = bg.Training(X, [0, 0, 1, 1]).moments
    np.testing.assert_allclose(moments.ss[:, 0], [2, 24.5])
    assert X.nnz == 4
