"""What a pilot study says of all its genes' effects, and so of a study of another size.

A gene's F statistic has the noncentrality n f². A share of the genes have an effect, whose f is
gamma distributed. Genes are correlated, so chance widens or narrows the histogram of F as a whole:
shuffles show by how much.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import betaincinv, chdtri, fdtrc, softmax

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.training.regression import Regression
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views

_SHUFFLES, _FLAT = 60, 1e-6
# Normal scores of the factor by which chance scales all the statistics.
_SCORES = np.linspace(-3, 3, 13)
# No model fits a bin of the histogram better than to this relative variance.
_MISFIT = 0.01
# f is the SD of the class means over the SD within classes: half the shift between two classes.
_EFFECTS = np.geomspace(0.01, 4, 48)
_MEANS, _SHAPES = np.geomspace(0.1, 1.5, 24), (1.5, 5.0, 40.0)
_BINS = np.concatenate([np.geomspace(1e-12, 0.01, 21), [0.03, 0.1, 0.25, 0.5]])
_LEVELS = np.geomspace(1e-9, 0.5, 90)


class Effects(NamedTuple):
    """Posterior draws of how many genes have each of ``_EFFECTS``: (draws, effects)."""

    counts: Floats
    n_genes: int
    n_contrasts: int
    n: int  # independent samples
    df: float
    wobble: float  # the SD of the log of that factor, beyond what independent genes would give
    dependence: float  # the share of its variance that is beyond that

    @classmethod
    def learn(
        cls, training: Training, n_draws: int, seed: int, rng: np.random.Generator
    ) -> "Effects":
        merged, contrasts = training.merged(), training.n_classes - 1
        if not (usable := merged.comparable()).any():
            raise ValueError("No gene of X can be compared between the classes.")
        p_values, df = _p_values(merged.regression(_FLAT), usable, contrasts)
        shuffled = Views.of_shuffles(training, _SHUFFLES, seed).merged().regressions(_FLAT)
        some = np.flatnonzero(usable)[:: len(p_values) // 2000 + 1]
        null = np.array([_p_values(each, some, contrasts)[0] for each, _ in shuffled])
        centre, wobble, dependence = _inflation(null, contrasts)
        pilot = cls(np.empty(0), len(p_values), contrasts, len(merged.y), df, wobble, dependence)

        slabs = [stats.gamma.pdf(_EFFECTS, a, scale=m / a) for m, a in product(_MEANS, _SHAPES)]
        slabs = (slabs := slabs * _EFFECTS) / slabs.sum(axis=1, keepdims=True)
        shares = np.append(np.zeros(6), np.geomspace(1 / len(p_values), 0.9, 34))[:, None, None]
        seen = np.bincount(np.searchsorted(_BINS, p_values), minlength=len(_BINS) + 1)
        weights, log_posterior = 1 / (1 + (_MISFIT + wobble**2) * seen), []
        for score in _SCORES:
            below = pilot._power(pilot.n, _BINS, np.exp(centre + wobble * score))
            by_bin = np.diff(below, axis=1, prepend=0, append=1).clip(1e-15)
            expected = len(p_values) * ((1 - shares) * by_bin[0] + shares * (slabs @ by_bin[1:]))
            log_posterior.append((seen * np.log(expected) - expected) @ weights - score**2 / 2)
        posterior = softmax(log_posterior).sum(axis=0)
        share, slab = np.unravel_index(
            rng.choice(posterior.size, n_draws, p=posterior.ravel()), posterior.shape
        )
        return pilot._replace(counts=len(p_values) * shares[share, 0] * slabs[slab])

    def discoveries(self, n: float, fdr: float, rng: np.random.Generator) -> Floats:
        """Draw the numbers of genes that Benjamini and Hochberg's rule would find."""
        nulls = self.n_genes - self.counts.sum(axis=1, keepdims=True)
        found = self.counts @ self._power(n, _LEVELS)[1:] + nulls * _LEVELS
        expected = np.where(_LEVELS * self.n_genes <= fdr * np.maximum(found, 1), found, 0).max(
            axis=1
        )
        # One more gene raises the threshold for the rest, so counts vary about twice as Poisson's.
        counts = 2 * rng.poisson(expected / 2) * rng.lognormal(0, self.wobble / 2, len(expected))
        return np.minimum(counts, self.n_genes)

    def separation(self, n: float) -> Floats:
        """Return how many SDs the best rule on independent genes puts a class from the boundary.

        Its square is the sum over genes of E[f | z]², for z ~ N(√n f, 1).
        """
        z, centres = np.arange(0.125, 12, 0.25), np.minimum(np.sqrt(n) * _EFFECTS, 9)[:, None]
        own, mirror = stats.norm.pdf(z - centres), stats.norm.pdf(z + centres)
        nulls = self.n_genes - self.counts.sum(axis=1, keepdims=True)
        density = self.counts @ (own + mirror) + 2 * nulls * stats.norm.pdf(z)
        moment = (self.counts * _EFFECTS) @ (own - mirror)
        return np.sqrt(0.25 * (moment**2 / density).sum(axis=1))

    def _power(self, n: float, levels: Floats, inflation: float = 1.0) -> Floats:
        """Return P(p ≤ level) for no effect and for each of ``_EFFECTS``: (1 + effects, levels)."""
        df = max((self.df + self.n_contrasts + 1) * n / self.n - self.n_contrasts - 1, 1)
        critical = (
            df / self.n_contrasts * (1 / betaincinv(df / 2, self.n_contrasts / 2, levels) - 1)
        )
        noncentrality = np.minimum(n * _EFFECTS[:, None] ** 2, 1e3)
        power = stats.ncf.sf(critical / inflation, self.n_contrasts, df, noncentrality / inflation)
        return np.vstack([fdtrc(self.n_contrasts, df, critical / inflation), power])


def _p_values(found: Regression, genes: Mask | Indices, contrasts: int) -> tuple[Floats, float]:
    """Return those of the F tests, each at its gene's likeliest ρ, and their usual df."""
    found = Regression(*(part[..., genes] for part in found if part is not None))
    df, residual = np.maximum(found.df - contrasts, 1), np.maximum(found.residual, 1e-300)
    fit = 0.0 if found.log_weight is None else found.log_weight
    best = (fit - found.df / 2 * np.log(residual)).argmax(axis=0)[None]
    ratio = np.take_along_axis(found.total / residual, best, axis=0)[0]
    p_values = fdtrc(contrasts, df, np.maximum(ratio - 1, 0) * df / contrasts)
    return p_values, float(np.median(df))


def _inflation(some: Floats, contrasts: int) -> tuple[float, float, float]:
    """Return the mean log of the shuffles' mean statistic, then ``wobble`` and ``dependence``."""
    logs = np.log(chdtri(contrasts, some.clip(1e-6)).mean(axis=1).clip(0.1) / contrasts)
    excess = max(logs.var() - 2 / (contrasts * some.shape[1]), 0)
    return logs.mean(), excess**0.5, excess / max(logs.var(), 1e-12)
