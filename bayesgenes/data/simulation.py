"""Simulated expression data, with the truth that a method should recover."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import result
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.data.background import Background
from bayesgenes.data.dataset import Dataset

# Each ingredient has a random stream of its own, so adding one leaves the others as they were.
LABELS, SIGNAL, NOISE, BLOCKS, TAILS, ERRORS, BAD_ARRAYS, MISSING, SUBSET = range(9)


@result
class Simulation(Dataset):
    """A ``Dataset`` that knows how it was made.

    Attributes
    ----------
    informative : Index
        Ids of the genes that depend on the class.
    effects : Series
        By gene, the shift of its marked class from the others; 0 for a gene that is not
        informative. With two classes it is the second class's mean minus the first's, or for
        counts the log₂ of their ratio.
    means : DataFrame of shape (n_classes, n_genes)
        The true mean of each gene in each class.
    errors : DataFrame of bool, like ``X``
        The observed cells that were given a gross error, those of bad arrays included.
    bad_samples : Index
        Ids of the bad arrays.
    clean : DataFrame, like ``X``
        The values before gross errors and gaps were put in.
    """

    informative: pd.Index = field(kw_only=True)
    effects: pd.Series = field(kw_only=True)
    means: pd.DataFrame = field(kw_only=True)
    errors: pd.DataFrame = field(kw_only=True)
    bad_samples: pd.Index = field(kw_only=True)
    clean: pd.DataFrame = field(kw_only=True)

    def summary(self) -> str:
        """Give the size, the classes and what was planted."""
        return (
            f"{super().summary()}\nSimulated: {len(self.informative):,} informative genes, "
            f"{self.errors.to_numpy().sum():,} gross errors, {len(self.bad_samples):,} bad arrays"
        )


def simulate(
    n_samples: int | None = None,
    n_genes: int | None = None,
    n_informative: int | None = None,
    effect: float = 0.8,
    random_state: RandomState = 0,
    *,
    background: Any = None,
    n_classes: int | None = None,
    class_shares: Sequence[float] | None = None,
    correlation: float = 0.0,
    block_size: int = 20,
    tail_df: float | None = None,
    gross_errors: float = 0.0,
    error_scale: float = 10.0,
    bad_arrays: int = 0,
    bad_share: float = 0.3,
    missing: float = 0.0,
) -> Simulation:
    """Simulate log-scale expression data in which a few genes depend on the class.

    Every gene is N(0, 1) noise. An informative gene, at a random position, is shifted up or down
    by ``effect`` in one class: the second of two, or each of several in turn. For one seed, the
    values underneath are the same whichever errors, bad arrays and gaps are added, so a method
    can be compared with itself on clean and on spoilt data.

    Real genes differ in level and variance, and real arrays share technical factors. To compare
    methods under those, give a real matrix as the ``background``.

    Parameters
    ----------
    n_samples, n_genes : int, optional
        The shape of ``X``: by default 100 × 1,000, or that of the background, from which fewer rows
        and columns are drawn at random.
    n_informative : int, optional
        How many genes depend on the class: 30 by default, or all of them if there are fewer.
    effect : float
        Their shift, in units of the noise's scale, or of the gene's SD in a background. In counts
        it is a log₂ fold change.
    random_state : int or Generator
        The seed.
    background : (samples, genes) matrix or Dataset, optional
        Values to use in place of the noise, with their ids: on a log scale, or counts. Classes are
        dealt at random, so only the planted genes differ. Counts are thinned, and stay counts.
    n_classes : int, optional
        Two by default, or as many as there are ``class_shares``. They are named A, B, C, ...
    class_shares : sequence of float, optional
        Relative class sizes, such as ``(20, 59)``; equal by default.
    correlation : float
        Correlation, within a class, of genes in the same block.
    block_size : int
        Number of neighbouring genes in a block.
    tail_df : float, optional
        Make the noise Student-t with this many degrees of freedom, by dividing each cell by its
        own √(χ²/df). The scale stays 1; the variance rises and the correlation falls.
    gross_errors : float
        The chance that a cell has N(0, ``error_scale``²) added to it.
    error_scale : float
        Standard deviation of a gross error, in the units of ``effect``. Counts take none.
    bad_arrays : int
        Number of samples in which a cell has a gross error with chance ``bad_share``.
    bad_share : float
        See ``bad_arrays``.
    missing : float
        The chance that a cell is NaN.

    Returns
    -------
    Simulation
        ``X`` and ``y``, with the truth: ``informative``, ``effects``, ``means``, ``errors``,
        ``bad_samples`` and ``clean``.

    Examples
    --------
    >>> data = simulate(n_samples=40, n_genes=200, n_informative=5, gross_errors=0.02)
    >>> data.X.shape, len(data.informative)
    ((40, 200), 5)
    """
    seed, real = as_seed(random_state), None
    if background is not None:
        real = Background.of(background, n_samples, n_genes, stream(seed, SUBSET))
        n_samples, n_genes = real.X.shape
        if correlation or tail_df is not None or (real.counts and (gross_errors or bad_arrays)):
            raise ValueError(
                "A background has its own correlation and tail_df, and counts take no gross_errors "
                "or bad_arrays. Leave those out."
            )
    n_samples, n_genes = (
        100 if n_samples is None else n_samples,
        1000 if n_genes is None else n_genes,
    )
    check_count("n_genes", n_genes, 1)
    unit = np.ones(n_genes) if real is None else real.unit
    varying = np.flatnonzero(unit)
    n_informative = min(30, len(varying)) if n_informative is None else n_informative
    check_count("n_informative", n_informative, 0, len(varying))
    check_count("block_size", block_size, 1)
    sizes = _class_sizes(n_samples, n_classes, class_shares)
    check_count("bad_arrays", bad_arrays, 0, n_samples)
    _check_shares(
        correlation=correlation, gross_errors=gross_errors, bad_share=bad_share, missing=missing
    )
    if not np.isfinite(effect):
        raise ValueError(f"effect must be a finite number; got {effect!r}.")
    if tail_df is not None and not 0 < tail_df < np.inf:
        raise ValueError(f"tail_df must be positive, or None for Gaussian noise; got {tail_df!r}.")

    shape, scale = (n_samples, n_genes), error_scale * unit
    codes = stream(seed, LABELS).permutation(np.repeat(np.arange(len(sizes)), sizes))
    informative, means = _signal(len(sizes), n_genes, varying, n_informative, effect, seed)
    if real is None:
        clean = means[codes] + _noise(shape, correlation, block_size, tail_df, seed)
        effects, samples, genes = (
            means.sum(axis=0),
            _ids("sample", n_samples),
            _ids("gene", n_genes),
        )
    else:
        clean, effects, means = real.planted(means, codes, stream(seed, NOISE))
        samples, genes = real.samples, real.genes

    X, errors = add_gross_errors(clean, gross_errors, scale=scale, random_state=seed)
    rng = stream(seed, BAD_ARRAYS)
    bad = np.sort(rng.permutation(n_samples)[:bad_arrays])
    X[bad], spoilt = add_gross_errors(X[bad], bad_share, scale=scale, random_state=rng)
    errors[bad] |= spoilt
    gaps = _hits(stream(seed, MISSING), shape, missing)
    X[gaps], errors[gaps] = np.nan, False

    classes = pd.Index([_class_name(code) for code in range(len(sizes))], name="class")
    y = pd.Series(classes[codes], index=samples)
    return Simulation(
        pd.DataFrame(X, samples, genes),
        y,
        samples=y.to_frame(),
        informative=genes[informative],
        effects=pd.Series(effects, genes, name="effect"),
        means=pd.DataFrame(means, classes, genes),
        errors=pd.DataFrame(errors, samples, genes),
        bad_samples=samples[bad],
        clean=pd.DataFrame(clean, samples, genes),
    )


def add_gross_errors(
    X: Any, share: float, *, scale: float | Floats = 10.0, random_state: RandomState = 0
) -> tuple[Any, Any]:
    """Add N(0, ``scale``²) to a random share of the cells of a copy of ``X``.

    For one seed, the errors at a small share are among those at a larger one.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
        Values on a log scale. Missing cells stay missing.
    share : float
        The chance that a cell is hit.
    scale : float or array of shape (n_genes,)
        Standard deviation of an error, in the units of ``X``. Pass ``10 * X.std()`` to make
        errors proportional to each gene's spread.
    random_state : int or Generator
        The seed.

    Returns
    -------
    spoilt, errors : like ``X``
        The new values, and True for each cell that was changed.

    Examples
    --------
    >>> spoilt, errors = add_gross_errors(np.zeros((50, 100)), 0.05)
    >>> bool(((spoilt != 0) == errors).all())
    True
    """
    _check_shares(share=share)
    if np.any(np.asarray(scale) < 0):
        raise ValueError(f"The scale of gross errors must not be negative; got {np.min(scale)}.")
    values = np.array(X, dtype=float)
    rng = stream(as_seed(random_state), ERRORS)
    errors = _hits(rng, values.shape, share) & ~np.isnan(values)
    if errors.any():
        values[errors] += (rng.standard_normal(values.shape) * np.asarray(scale))[errors]
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(values, X.index, X.columns), pd.DataFrame(errors, X.index, X.columns)
    return values, errors


def _signal(
    n_classes: int, n_genes: int, varying: Indices, n_informative: int, effect: float, seed: int
) -> tuple[Indices, Floats]:
    """Return the positions of the informative genes and every gene's class means."""
    rng = stream(seed, SIGNAL)
    chosen = rng.permutation(varying)[:n_informative]
    marked = 1 if n_classes == 2 else np.arange(n_informative) % n_classes
    means = np.zeros((n_classes, n_genes))
    means[marked, chosen] = effect * rng.choice([-1.0, 1.0], n_informative)
    return np.sort(chosen), means


def _hits(rng: np.random.Generator, shape: tuple[int, ...], share: float) -> Mask:
    return rng.random(shape) < share if share else np.zeros(shape, bool)


def _noise(
    shape: tuple[int, int], correlation: float, block_size: int, tail_df: float | None, seed: int
) -> Floats:
    noise = stream(seed, NOISE).standard_normal(shape)
    if correlation:
        block = np.arange(shape[1]) // block_size
        shared = stream(seed, BLOCKS).standard_normal((shape[0], block[-1] + 1))
        noise = np.sqrt(1 - correlation) * noise + np.sqrt(correlation) * shared[:, block]
    if tail_df is not None:
        noise /= np.sqrt(stream(seed, TAILS).chisquare(tail_df, shape) / tail_df)
    return noise


def _class_sizes(n_samples: int, n_classes: int | None, shares: Sequence[float] | None) -> Indices:
    if n_classes is None:
        n_classes = 2 if shares is None else len(shares)
    check_count("n_classes", n_classes, 2)
    check_count("n_samples", n_samples, n_classes)
    weights = np.ones(n_classes) if shares is None else np.asarray(shares, dtype=float)
    if weights.shape != (n_classes,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError(f"class_shares must be {n_classes} positive numbers; got {shares!r}.")
    ends = np.rint(np.cumsum(weights) / weights.sum() * n_samples).astype(np.intp)
    sizes = np.diff(ends, prepend=0)
    if not sizes.all():
        raise ValueError(
            f"class_shares={shares!r} leaves a class without any of the {n_samples} samples. "
            "Raise n_samples or that class's share."
        )
    return sizes


def _class_name(code: int) -> str:
    """A to Z, then ZA to ZZ and so on, so that names sort in the order of their codes."""
    return "Z" * (code // 26) + chr(ord("A") + code % 26)


def _ids(name: str, n: int) -> pd.Index:
    """Pad the numbers, so that sorting by id keeps the order."""
    width = len(str(n))
    return pd.Index([f"{name[0]}{i:0{width}}" for i in range(1, n + 1)], name=name)


def _check_shares(**shares: float) -> None:
    for name, value in shares.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be between 0 and 1 (0.05 for 5%); got {value!r}.")
