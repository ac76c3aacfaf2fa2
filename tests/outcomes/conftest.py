from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg


@pytest.fixture(scope="session")
def stored():
    """The inputs and results of from_r.R: the matrix, the sample sheet, and R's gene table."""
    sheet, genes = (
        pd.read_csv(Path(__file__).with_name(name), sep="\t")
        for name in ("samples.tsv", "genes.tsv")
    )
    return sheet[genes.index], sheet, genes


@pytest.fixture(params=["continuous", "survival"])
def kind(request):
    return request.param


@pytest.fixture
def outcome(kind):
    """Return a function from each sample's signal to an outcome that follows it."""

    def make(signal, seed=0, censored=0.3):
        rng = np.random.default_rng([seed, 1])
        if kind == "continuous":
            return bg.Continuous(signal + rng.normal(size=len(signal)))
        time = np.exp(-signal) * rng.exponential(size=len(signal))
        end = np.quantile(time, 1 - censored)
        return bg.Survival(np.minimum(time, end), time < end)

    return make


@pytest.fixture
def X():
    values = np.random.default_rng(0).normal(size=(80, 60))
    return pd.DataFrame(values, [f"s{i:02}" for i in range(80)], [f"g{g:02}" for g in range(60)])


@pytest.fixture
def y(X, outcome):
    return outcome(1.5 * (X["g03"] - X["g07"]))
