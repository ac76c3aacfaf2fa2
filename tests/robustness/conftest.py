"""Fits shared by the tests of ``compare``, because sampling is slow."""

import numpy as np
import pytest

import bayesgenes as bg


@pytest.fixture(scope="session")
def spoilt():
    """Unbalanced classes with gross errors, gaps and one typo, far from the standard scale."""
    data = bg.simulate(60, 50, 4, 1.5, class_shares=(2, 1), gross_errors=0.05, missing=0.03)
    X, genes = 7 + 0.2 * data.X, list(data.informative)
    planted = (data.X - data.clean).abs()[genes]
    X.loc[X.index[5], genes[0]] = 1e9
    planted.loc[X.index[5], genes[0]] = np.inf
    return X, data.y, genes, planted


@pytest.fixture(scope="session")
def prior():
    return bg.Gaussian(effect_scale=1.5, variance_prior=bg.VariancePrior(4.0, 0.05))


@pytest.fixture(scope="session")
def compared(spoilt, prior):
    X, y, genes, _ = spoilt
    return bg.robustness.compare(X, y, genes, model=prior)


@pytest.fixture(scope="session")
def clean():
    data = bg.simulate(50, 50, 3, 1.5, random_state=1)
    return data.X, data.y, list(data.informative)


@pytest.fixture(scope="session")
def compared_clean(clean):
    return bg.robustness.compare(*clean, chains=2, tune=200)
