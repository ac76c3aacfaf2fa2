"""Robust regressions of every gene at once, with the evidence for the law of their errors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from bayesgenes._helpers.arrays import Floats, compiled

# A symmetric log density is tabulated at even steps up to BULK, and at even ratios from there on.
BULK, STEPS, TAIL_STEPS = 16.0, 2048, 32
RESIDUALS = np.append(
    np.arange(STEPS) * BULK / STEPS, BULK * np.exp(np.arange(40 * TAIL_STEPS) / TAIL_STEPS)
)
MOST_ITERATIONS, TOLERANCE = 60, 2e-3
# In robust SDs. A gene with less is fitted exactly, and has no errors to judge.
LEAST_SD = 1e-6
GENES_PER_BLOCK = 600
# Curvature is a second difference over this many σ, since Laplace's density has a corner.
SMOOTHING = 0.5
# Importance samples for each gene, from a Student-t with this many degrees of freedom.
DRAWS, PROPOSAL_DF = 64, 8.0


class Regressions(NamedTuple):
    """By gene; NaN where the design cannot be fitted, or leaves nothing to measure.

    Attributes
    ----------
    log_evidence : under flat priors on the weights and on log σ, which favour no law of errors
    weights, covariance : (genes, columns) and (genes, columns, columns), at the mode
    df : the residual degrees of freedom
    """

    log_evidence: Floats
    weights: Floats
    covariance: Floats
    df: Floats


def of_differences(log_density: Callable[[Floats], Floats]) -> Floats:
    """Tabulate the log density of (e₁ − e₂)/√2, for two independent symmetric errors."""
    knots = np.append(np.arange(0, 4, 0.04), np.arange(4, np.arcsinh(RESIDUALS[-1]) + 1, 0.25))
    gap, t = np.sqrt(2) * np.sinh(knots)[:, None], (np.arange(300) + 0.5) / 300
    # By symmetry, twice the integral over the e₁ that are nearer to 0 than to the gap.
    low, high = -8.0, np.arcsinh(gap / 2)
    steps = low + (high - low) * t
    terms = log_density(np.sinh(steps)) + log_density(gap - np.sinh(steps)) + np.log(np.cosh(steps))
    found = logsumexp(terms, axis=1) + np.log(2 * np.sqrt(2) * (high[:, 0] - low) / len(t))
    return CubicSpline(knots, found, bc_type=("clamped", "not-a-knot"))(np.arcsinh(RESIDUALS))


def regress(X: Floats, design: Floats, table: Floats, seed: int) -> Regressions:
    """Fit each row of X, whose errors have the log density ``table`` at ``RESIDUALS``."""
    width, seen = design.shape[1], X == X
    df, rng = seen.sum(axis=1) - width, np.random.default_rng(seed)
    shapes = (), (width,), (width, width), ()
    found = Regressions(*(np.full((len(X), *each), np.nan) for each in shapes))
    for first in range(0, len(X), GENES_PER_BLOCK):
        genes = np.arange(first, min(first + GENES_PER_BLOCK, len(X)))
        products = _products(seen[genes], design)
        sound = (df[genes] >= 2) & (np.linalg.eigvalsh(products)[:, 0] > 1e-8)
        genes, products = genes[sound], products[sound]
        beta, sigma = _mode(X[genes], design, table)
        genes, products, beta, sigma = (a[sigma > LEAST_SD] for a in (genes, products, beta, sigma))
        z = (X[genes] - beta @ design.T) / sigma[:, None]
        log_integral, covariance = _integrate(z, design, products, table, rng)
        found.log_evidence[genes] = log_integral - df[genes] * np.log(sigma)
        found.covariance[genes] = covariance * sigma[:, None, None] ** 2
        found.weights[genes], found.df[genes] = beta, df[genes]
    return found


def _products(weights: Floats, design: Floats) -> Floats:
    """Return D′WD for each row of weights."""
    n, width = design.shape
    outer = (design[:, :, None] * design[:, None]).reshape(n, -1)
    return (weights @ outer).reshape(-1, width, width)


def _mode(X: Floats, design: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Reweight from the median and the robust SD, 0 and 1, so that a gross error has no say."""
    # The weight of a residual r is −(log f)′(r)/r.
    pull = -np.gradient(table, RESIDUALS)[1:] / RESIDUALS[1:]
    pull, width = np.append(pull[0], pull).clip(1e-300, 100), design.shape[1]
    beta, sigma, moving = np.zeros((len(X), width)), np.ones(len(X)), np.arange(len(X))
    df, values = (X == X).sum(axis=1) - width, np.nan_to_num(X)
    for _ in range(MOST_ITERATIONS):
        fit, before = beta[moving] @ design.T, sigma[moving]
        weights = _looked_up(pull, (X[moving] - fit) / before[:, None])
        residuals, products = values[moving] - fit, _products(weights, design)
        products += np.eye(width) * (1e-12 * products + 1e-300)
        step = np.linalg.solve(products, ((weights * residuals) @ design)[..., None])[..., 0]
        beta[moving] += step
        sigma[moving] = after = np.sqrt((weights * residuals**2).sum(axis=1) / df[moving])
        change = np.abs(step).max(axis=1) + np.abs(after - before)
        if not len(moving := moving[(change > TOLERANCE * after) & (after > LEAST_SD)]):
            break
    return beta, sigma


def _integrate(
    z: Floats, design: Floats, products: Floats, table: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the log integral over the weights and log σ, and the weights' covariance.

    ``z`` are the residuals at the mode, in units of σ. The integral lacks a constant that is the
    same for every law.
    """
    n, width = (z == z).sum(axis=1), design.shape[1]

    def log_likelihood(z: Floats) -> Floats:
        return _looked_up(table, z).sum(axis=1)

    peak, h, k = 2 * log_likelihood(z), SMOOTHING, SMOOTHING / 2
    bend = (peak - log_likelihood(z + h) - log_likelihood(z - h)) / (n * h * h)
    covariance = np.linalg.inv(products) / np.maximum(bend, 0.1)[:, None, None]
    bend = (peak - log_likelihood(z * np.exp(k)) - log_likelihood(z * np.exp(-k))) / (k * k)
    root, spread = np.linalg.cholesky(covariance), 1 / np.sqrt(np.maximum(bend, 0.5))

    draws = rng.normal(size=(len(z), DRAWS // 2, width + 1))
    draws /= np.sqrt(rng.chisquare(PROPOSAL_DF, (len(z), DRAWS // 2, 1)) / PROPOSAL_DF)
    draws = np.hstack([draws, -draws])
    log_sigma, moves = spread[:, None] * draws[..., 0], draws[..., 1:] @ root.mT
    log_weights = (PROPOSAL_DF + width + 1) / 2 * np.log1p((draws**2).sum(axis=2) / PROPOSAL_DF)
    log_weights += (width - n[:, None]) * log_sigma  # the weights move in units of the drawn σ
    for s, sigma in enumerate(np.exp(log_sigma).T):
        log_weights[:, s] += log_likelihood(z * (1 / sigma)[:, None] - moves[:, s] @ design.T)
    volume = np.log(np.einsum("gjj->gj", root)).sum(axis=1) + np.log(spread)
    return logsumexp(log_weights, axis=1) + volume, covariance


@compiled
def _looked_up(table: Floats, residuals: Floats) -> Floats:
    """Interpolate a table of ``RESIDUALS``, with 0 for NaN."""
    found, last = np.zeros(residuals.shape), len(table) - 2.0
    for g in range(residuals.shape[0]):
        for i in range(residuals.shape[1]):
            size = abs(residuals[g, i])
            if size < BULK:
                place = size * (STEPS / BULK)
            elif size >= BULK:
                place = min(STEPS + TAIL_STEPS * np.log(size / BULK), last)
            else:
                continue
            below = int(place)
            found[g, i] = table[below] + (place - below) * (table[below + 1] - table[below])
    return found
