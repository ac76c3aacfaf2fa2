"""What every likelihood is fitted to: the chosen genes on a common scale, and one prior."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.design.design import Design
from bayesgenes.design.outcomes import Classes
from bayesgenes.design.study import Checked
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.hamiltonian import Sampler
from bayesgenes.robustness.likelihoods.sampling import SD_PER_MAD
from bayesgenes.training.confounding import confounding
from bayesgenes.training.view import Training

# Every fit keeps the log likelihood of each point under each draw. This many take 2 GB.
MOST_VALUES = 250_000_000
# Bits kept of a standardised value: about 8 digits, more than any array measures.
BITS = 26
# The axis, after that of the genes, of each parameter that has one.
AXES = {"mean": "label", "effect": "contrast", "coefficient": "term", "group_effect": "group"}


@dataclass(frozen=True, eq=False)
class Study:
    """The data, prior and settings of a comparison.

    Attributes
    ----------
    data : the whole checked matrix, with repeats merged
    positions : (genes,) the chosen columns of it
    values : (samples, genes) those columns, equal to ``centre + unit * columns.x``
    groups : (samples,) what is left out together; each sample alone, if the user gave no groups
    to_coefficients : turns the weights of ``columns.terms`` into named batches' and covariates'
    """

    data: Checked
    positions: Indices
    values: Floats
    centre: Floats
    unit: Floats
    columns: Columns
    groups: Indices
    group_ids: pd.Index
    to_coefficients: pd.DataFrame
    limits: Floats | None
    outliers: OutlierRule
    sampler: Sampler
    seed: int

    @property
    def genes(self) -> pd.Index:
        return self.data.genes[self.positions].rename("gene")

    @property
    def members(self) -> Mask:
        """Which samples are in each group: (groups, samples)."""
        return self.groups == np.arange(self.groups.max() + 1)[:, None]

    @property
    def left_out(self) -> str:
        return "sample" if self.data.groups is None else "group"

    @property
    def contrasts(self) -> list[str]:
        return [f"{label} - {self.data.classes[0]}" for label in self.data.classes[1:]]

    def in_units(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters that have a unit in that of X. They may be draws or tensors."""
        unit, found = self.unit[:, None], {}
        for name, value in parameters.items():
            if name == "coefficient" and self.columns.terms.size:
                found[name] = unit * (value @ self.to_coefficients.to_numpy())
            elif name in ("sigma", "effect", "mean") or (
                name in ("group_sd", "group_effect") and self.columns.pairs.size
            ):
                found[name] = value * (unit if name in AXES else self.unit)
        return found | {"mean": found["mean"] + self.centre[:, None]}

    def like_X(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.data.samples, columns=self.genes)

    def with_model(self, model: Gaussian) -> "Study":
        """Return the same study under another prior."""
        df, variance = _variance_prior(self.data, self.positions, self.unit, model, self.limits)
        columns = replace(self.columns, effect_scale=model.effect_scale, df=df, variance=variance)
        return replace(self, columns=columns)

    def masks(self) -> tuple[Mask, Mask]:
        """Return the cells that the rule drops, and those it drops without each group in turn."""
        data, genes, observed = self.data, self.positions, self.columns.fitted
        if self.outliers.genewise:
            data = replace(data, X=self.values, genes=self.genes, irregular=None)
            genes = np.arange(len(genes))
        training = Training.of(data, self.outliers)
        by_fold = np.zeros((len(self.members), *observed.shape), bool)
        for mask, held_out in zip(by_fold, self.members, strict=True):
            mask[~held_out] = np.isnan(training.without(held_out.nonzero()[0]).columns(genes))
        return np.isnan(training.columns(genes)) & observed, by_fold & observed


def prepare(
    data: Checked,
    genes: Iterable[Hashable],
    model: Gaussian,
    outliers: Any,
    sampler: Sampler,
    seed: int,
    n_fits: int,
    limit: Any = None,
) -> Study:
    """Take out the chosen genes, refusing those that cannot be cross-validated."""
    names = pd.Index(data.given.get("groups", data.samples.to_flat_index()), tupleize_cols=False)
    names = names[np.argsort(data.design.ranks)]
    limits = None if limit is None else _limits(data, limit)
    positions = data.positions(genes)
    data = arranged(data if limits is None else _floored(data, limits, positions))
    if not len(positions):
        raise ValueError("genes is empty; name at least one gene.")
    size = len(positions) * len(data.y) * sampler.draws * sampler.chains * n_fits
    if size > MOST_VALUES:
        raise ValueError(
            f"{len(positions):,} genes × {len(data.y):,} samples would need {size:,} log "
            f"likelihoods, and the limit is {MOST_VALUES:,}. Use fewer genes, likelihoods or draws."
        )
    units = np.arange(len(data.y)) if data.groups is None else data.groups
    _, first, codes = np.unique(units, return_index=True, return_inverse=True)
    ids = names[data.design.ranks[first]]
    if len(ids) == 1:
        raise ValueError("groups has only one value, so nothing is left when a group is held out.")

    values = Training.of(data).columns(positions)
    terms, to_coefficients = terms_of(data.design)
    _check_spread(values, codes, data.genes[positions], terms.shape[1])
    x, centre, unit = standardised(values)
    df, variance = _variance_prior(data, positions, unit, model, limits)
    floor = None if limits is None else _rounded((limits[positions] - centre) / unit)
    pairs = np.empty((len(x), 0)) if data.design.pairs is None else np.eye(len(ids))[codes]
    prior = model.effect_scale, df, variance
    columns = Columns(x, data.y, len(data.classes), *prior, _rounded(terms), pairs, floor)
    design = codes, ids, to_coefficients, limits
    return Study(data, positions, values, centre, unit, columns, *design, outliers, sampler, seed)


def standardised(values: Floats, centred: bool = True) -> tuple[Floats, Floats, Floats]:
    """Return each column less its median and over its robust SD; and those two."""
    table = pd.DataFrame(values)  # its medians are NaN for an empty column, without a warning
    centre = table.median().to_numpy() * centred
    distance = (table - centre).abs()
    unit = SD_PER_MAD * distance.median().to_numpy()
    unit = np.where(unit > 0, unit, distance.where(distance > 0).median())
    return _rounded((values - centre) / unit), centre, unit


def arranged(data: Checked) -> Checked:
    """Return the samples with repeats merged, and the reference as the first class."""
    data = Training.of(data).merged().data
    for note in confounding(data.design):
        warnings.warn(note, stacklevel=4)
    classes = data.design.outcome
    order = [classes.reference, *classes.others]
    outcome = Classes(np.argsort(order)[classes.codes], classes.labels[order])
    return replace(data, design=replace(data.design, outcome=outcome))


def terms_of(design: Design) -> tuple[Floats, pd.DataFrame]:
    """Return orthogonal columns for batches and covariates, and the way back to their own names.

    A category is measured from its first level, and a column that repeats others is left out.
    """
    terms, (n, width) = design.terms, design.sheet.shape
    names = [f"batch[{batch}]" for batch in terms.batches]
    for name, levels in zip(terms.names, terms.levels, strict=True):
        names += [f"{name}[{level}]" for level in levels] or [name]
    centred = design.nuisance[:, 1:] - design.nuisance[:, 1:].mean(axis=0)
    kept: list[int] = []
    for column in range(width):
        is_first = not terms.is_number[column] and terms.term[column] not in terms.term[:column]
        if not is_first and np.linalg.matrix_rank(centred[:, [*kept, column]], 1e-7) > len(kept):
            kept.append(column)
    centred = centred[:, kept]
    back = np.linalg.inv(np.linalg.cholesky(centred.T @ centred / n))
    table = pd.DataFrame(back / design.scale[1][kept], columns=[names[column] for column in kept])
    return centred @ back.T, table


def _floored(data: Checked, limits: Floats, positions: Indices) -> Checked:
    """Put at its limit each value that is under it, or was the limit before it became a float32."""
    X = Training.of(data).X
    under = limits + 2e-7 * np.abs(np.nan_to_num(limits, neginf=0)) >= X
    shares = pd.DataFrame(np.where(np.isnan(X), np.nan, under)[:, positions])
    if (mixed := shares.groupby(data.design.units).mean().mod(1).gt(0).any().to_numpy()).any():
        raise ValueError(
            f"Some repeats of a group are under the limit, and some over it, in "
            f"{name_some(data.genes[positions[mixed]])}. Their mean is neither censored nor "
            "measured: keep one sample of each group and class."
        )
    return replace(data, X=np.where(under, limits, X))


def _limits(data: Checked, limit: Any) -> Floats:
    """Return every gene's detection limit; −inf for one that has none."""
    limits, given = np.full(len(data.genes), -np.inf), limit
    genes: Any = slice(None)
    if isinstance(limit, Mapping | pd.Series):
        genes, given = data.positions(list(limit.keys()), "limit"), pd.Series(limit)
    given = np.asarray(given)
    if (
        given.dtype.kind not in "iuf"
        or given.shape not in ((), limits[genes].shape)
        or not (given < np.inf).all()
    ):
        raise ValueError(
            f"limit must be a number, or one for each gene (by id, or in the order of X's "
            f"columns), with none missing; got {limit!r}."
        )
    limits[genes] = given
    return limits


def _check_spread(values: Floats, groups: Indices, genes: pd.Index, n_terms: int) -> None:
    flat, few = np.zeros((2, len(genes)), bool)
    for group in range(groups.max() + 1):
        rest = values[groups != group]
        flat |= ~(np.fmax.reduce(rest) > np.fmin.reduce(rest))
        few |= (rest == rest).sum(axis=0) <= n_terms
    if flat.any():
        raise ValueError(
            f"genes has {name_some(genes[flat])}, whose values are all missing or all equal, at "
            "least once one sample or group is held out. No density can be fitted: leave them out."
        )
    if few.any():
        raise ValueError(
            f"genes has {name_some(genes[few])}, with too few values for {n_terms} terms of "
            "batches and covariates. Leave them out."
        )


def _variance_prior(
    data: Checked, positions: Indices, unit: Floats, model: Gaussian, limits: Floats | None
) -> tuple[float, Floats]:
    if not isinstance(model, Gaussian):
        raise ValueError(
            f"model sets the prior and must be 'gaussian' or a Gaussian; got {model!r}. Other "
            "errors are chosen by likelihoods and extra."
        )
    if limits is not None:
        # A floor at a hides spread: make up for it by the variance of max(Z, a) for a normal Z.
        X = Training.of(data).X
        share = ((limits >= X).sum(axis=0) / np.maximum((X == X).sum(axis=0), 1)).clip(1e-12, 0.9)
        a, density = stats.norm.ppf(share), stats.norm.pdf(stats.norm.ppf(share))
        left = a * a * share + a * density + 1 - share - (a * share + density) ** 2
        data = replace(data, X=X / np.sqrt(left))
    # Learnt without gross errors, which would otherwise reach the robust fits through their prior.
    prior = model.fit(Training.of(data, Thompson())).prior
    return float(_rounded(np.array(prior.df))), _rounded(prior.ss(positions) / prior.df / unit**2)


def _rounded(values: Floats) -> Floats:
    """Drop the last bits, which depend on the unit of X and which the sampler would amplify."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(fraction, BITS)), exponent - BITS)
