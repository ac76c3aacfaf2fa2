from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

KINDS = ["batches", "covariates", "pairs", "some pairs", "repeats", "everything"]


def make_study(kind, n=36, n_genes=120, seed=0, effect=2.0):
    """Return X, y and the design. The first five genes follow the class, and all the design."""
    rng, row = np.random.default_rng(seed), np.arange(n)
    y, design = row % 2, {}
    X = rng.normal(size=(n, n_genes))
    X[:, :5] += effect * y[:, None]
    if kind in ("pairs", "some pairs", "repeats", "everything"):
        groups = {"pairs": row // 2, "repeats": row // 4 * 2 + y}.get(kind)
        groups = np.where(row < 2 * n // 3, row // 2, row) if groups is None else groups
        if kind == "everything":
            groups[-4:] = groups[:4]
        design["groups"] = groups
        X += rng.normal(0, 0.5 if kind == "repeats" else 1.5, (n, n_genes))[groups]
    if kind in ("batches", "everything"):
        batches = np.where(rng.random(n) < 0.3, y, rng.integers(3, size=n))
        design["batches"] = np.array(["May", "June", "July"])[batches]
        X += rng.normal(0, 2, (3, n_genes))[batches]
    if kind in ("covariates", "everything"):
        age, sex = rng.normal(60 + 6 * y, 10), rng.choice(["f", "m"], n)
        design["covariates"] = pd.DataFrame({"age": age, "sex": sex})
        X += np.outer(age / 10, rng.normal(size=n_genes)) + np.outer(
            sex == "f", rng.normal(size=n_genes)
        )
    X = pd.DataFrame(X, columns=[f"g{g:03}" for g in range(n_genes)])

    def rows(some):
        return {k: v.iloc[some] if k == "covariates" else v[some] for k, v in design.items()}

    return SimpleNamespace(X=X, y=y, design=design, rows=rows, true=set(X.columns[:5]))


@pytest.fixture
def study_of():
    return make_study


@pytest.fixture(params=KINDS)
def study(request):
    return make_study(request.param)
