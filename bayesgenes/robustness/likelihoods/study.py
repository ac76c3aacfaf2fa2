"""What every likelihood is fitted to: the chosen genes on a common scale, and one prior."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.design.outcomes import Classes
from bayesgenes.design.study import Checked
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.sampling import SD_PER_MAD, Sampler
from bayesgenes.training.adjustment import for_evidence
from bayesgenes.training.confounding import confounding
from bayesgenes.training.view import Training

# Every fit keeps the log likelihood of each point under each draw. This many take 2 GB.
MOST_VALUES = 250_000_000
# Bits kept of a standardised value: about 8 digits, more than any array measures.
BITS = 26


@dataclass(frozen=True, eq=False)
class Study:
    """The data, prior and settings of a comparison.

    Attributes
    ----------
    data : the whole checked matrix
    positions : (genes,) the chosen columns of it
    values : (samples, genes) those columns, equal to ``centre + unit * columns.x``
    groups : (samples,) what is left out together; each sample alone, if the user gave no groups
    """

    data: Checked
    positions: Indices
    values: Floats
    centre: Floats
    unit: Floats
    columns: Columns
    groups: Indices
    group_ids: pd.Index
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

    def like_X(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.data.samples, columns=self.genes)

    def with_model(self, model: Gaussian) -> "Study":
        """Return the same study under another prior."""
        df, variance = _variance_prior(self.data, self.positions, self.unit, model)
        columns = replace(self.columns, effect_scale=model.effect_scale, df=df, variance=variance)
        return replace(self, columns=columns)

    def masks(self) -> tuple[Mask, Mask]:
        """Return the cells that the rule drops, and those it drops without each group in turn."""
        data, genes, observed = self.data, self.positions, self.columns.fitted
        if self.outliers.genewise:
            data = replace(data, X=self.values, genes=self.genes)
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
) -> Study:
    """Take out the chosen genes, refusing those that cannot be cross-validated."""
    names = pd.Index(data.given.get("groups", data.samples.to_flat_index()), tupleize_cols=False)
    names = names[np.argsort(data.design.ranks)]
    data = _independent(data)
    positions = data.positions(genes)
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
    _check_spread(values, codes, data.genes[positions])
    centre = np.nanmedian(values, axis=0)
    distance = np.abs(values - centre)
    unit = SD_PER_MAD * np.nanmedian(distance, axis=0)
    unit = np.where(unit > 0, unit, np.nanmedian(np.where(distance > 0, distance, np.nan), axis=0))
    df, variance = _variance_prior(data, positions, unit, model)
    x = _rounded((values - centre) / unit)
    columns = Columns(x, data.y, len(data.classes), model.effect_scale, df, variance)
    return Study(
        data,
        positions,
        values,
        centre,
        unit,
        columns,
        codes,
        ids,
        outliers,
        sampler,
        seed,
    )


def _independent(data: Checked) -> Checked:
    """Return the samples with the design removed, and the reference as the first class."""
    merged = Training.of(data).merged()
    for note in confounding(merged.design):
        warnings.warn(note, stacklevel=4)
    data = for_evidence(merged, counts=False).data
    classes = data.design.outcome
    order = [classes.reference, *classes.others]
    outcome = Classes(np.argsort(order)[classes.codes], classes.labels[order])
    return replace(data, design=replace(data.design.removed(), outcome=outcome))


def _check_spread(values: Floats, groups: Indices, genes: pd.Index) -> None:
    flat = np.zeros(len(genes), bool)
    for group in range(groups.max() + 1):
        rest = values[groups != group]
        flat |= ~(np.fmax.reduce(rest) > np.fmin.reduce(rest))
    if flat.any():
        raise ValueError(
            f"genes has {name_some(genes[flat])}, whose values are all missing or all equal, at "
            "least once one sample or group is held out. No density can be fitted: leave them out."
        )


def _variance_prior(
    data: Checked, positions: Indices, unit: Floats, model: Gaussian
) -> tuple[float, Floats]:
    if not isinstance(model, Gaussian):
        raise ValueError(
            f"model sets the prior and must be 'gaussian' or a Gaussian; got {model!r}. Other "
            "errors are chosen by likelihoods and extra."
        )
    # Learnt without gross errors, which would otherwise reach the robust fits through their prior.
    prior = model.fit(Training.of(data, Thompson())).prior
    return float(_rounded(np.array(prior.df))), _rounded(prior.ss(positions) / prior.df / unit**2)


def _rounded(values: Floats) -> Floats:
    """Drop the last bits, which depend on the unit of X and which NUTS would amplify."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.round(np.ldexp(fraction, BITS)), exponent - BITS)
