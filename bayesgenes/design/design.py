"""Who is compared with whom: the one description of a study that everything else reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.design import folds
from bayesgenes.design.covariates import Terms

# Where only some groups hold several classes, the correlation ρ within a group has a uniform prior:
# masses on a grid that starts with 0 and is even in logit ρ.
RHO = np.append(0.0, expit(np.arange(-3, 10.1, 0.5)))
LOG_MASS = np.log(np.diff(np.concatenate([[0], (RHO[1:] + RHO[:-1]) / 2, [1]])))


@dataclass(frozen=True, eq=False)
class Design:
    """The outcome, groups, batches and covariates of some samples.

    A gene's model is x = Zγ + Yβ + u + e, with Z the ``nuisance``, Y the outcome's columns and u
    the effect of a sample's group.

    Attributes
    ----------
    outcome : an ``Outcome``: classes, or a continuous or survival one
    ranks : (samples,) numbers that sort the samples by id, so that row order decides nothing
    groups : (samples,) group codes, or None
    sheet : (samples, columns) batches and covariates, coded as ``terms`` says
    independent : whether groups are only kept whole, and have no effect in the model
    """

    outcome: Any
    ranks: Indices
    groups: Indices | None
    sheet: Floats
    terms: Terms
    independent: bool = False

    def take(self, rows: Indices) -> "Design":
        groups = None if self.groups is None else self.groups[rows]
        parts = self.outcome.take(rows), self.ranks[rows], groups, self.sheet[rows]
        return Design(*parts, self.terms, self.independent)

    def relabelled(self, y: Indices) -> "Design":
        return replace(self, outcome=self.outcome.recoded(y))

    def removed(self) -> "Design":
        """Return the design of values from which the effects of this one have been taken."""
        return replace(self, sheet=self.sheet[:, :0], terms=Terms(), independent=True)

    def folds(self, n_folds: int, rng: np.random.Generator) -> list[Indices]:
        """Return the held-out rows of stratified folds that keep groups whole."""
        return folds.stratified(self.outcome.strata, self.groups, self.ranks, n_folds, rng)

    def permuted(self, rng: np.random.Generator, blocks: Indices | None = None) -> Indices:
        """Return labels that bear on groups, batches and covariates as these do, but on no gene.

        They stay within ``blocks``, which divide the batches further.
        """
        blocks = self.batches if blocks is None else blocks
        y, design = self.outcome.codes, (blocks, self.ranks, rng, self._log_chances)
        if not self.outcome.categorical and self.groups is not None:
            y = folds.between_groups(y, self.units, self.groups, *design)
        return folds.permuted(y, self.groups, *design)

    @property
    def batches(self) -> Indices | None:
        """Each sample's batch code, or None."""
        n_batches = len(self.terms.batches)
        return self.sheet[:, :n_batches].argmax(axis=1) if n_batches else None

    @property
    def has_effects(self) -> bool:
        """Whether a gene's mean depends on anything but the outcome."""
        return self.sheet.shape[1] > 0 or self.pairs is not None

    @cached_property
    def units(self) -> Indices:
        """A code for each sample, shared by repeats: the samples of one group and class."""
        if self.groups is None or self.independent:
            return np.arange(len(self.ranks))
        codes = self.outcome.codes
        return folds.by_appearance(self.groups * (codes.max() + 1) + codes, self.ranks)

    @property
    def has_repeats(self) -> bool:
        return self.groups is not None and self.units.max() + 1 < len(self.units)

    @cached_property
    def paired(self) -> Mask:
        """Which samples share their group with one of another class."""
        if self.groups is None or self.independent:
            return np.zeros(len(self.ranks), bool)
        first = np.unique(self.units, return_index=True)[1]
        return np.bincount(self.groups[first])[self.groups] > 1

    @cached_property
    def pairs(self) -> sparse.csr_array | None:
        """(groups, samples) with 1 for each member, if any group holds several classes."""
        if self.groups is None or not self.paired.any():
            return None
        return members(np.unique(self.groups, return_inverse=True)[1])

    @property
    def rho(self) -> Floats:
        """The values that ρ may take. It is 1, a free mean for each group, if all are paired.

        A measured outcome may differ mostly between the groups, which free means would hide.
        """
        if self.pairs is None:
            return np.zeros(1)
        return np.ones(1) if self.paired.all() and self.outcome.categorical else RHO

    @property
    def within(self) -> Floats:
        """By ρ, the share of the variance that is within a group, in units of which sums are."""
        return np.where(self.rho == 1, 1.0, 1 - self.rho)

    @cached_property
    def scale(self) -> tuple[Floats, Floats]:
        """The centre and unit of each column of ``sheet``. Indicators are left as they are."""
        varies = self.terms.is_number & ((span := np.ptp(self.sheet, axis=0)) > 0)
        centre = np.where(self.terms.is_number, self.sheet.mean(axis=0), 0.0)
        return centre, np.where(
            varies, span * (self.sheet / np.where(varies, span, 1)).std(axis=0), 1
        )

    def columns(self, sheet: Floats | None = None) -> Floats:
        """Return Z for these samples, or for other rows of a sheet: 1, then the scaled columns."""
        scaled = ((self.sheet if sheet is None else sheet) - self.scale[0]) / self.scale[1]
        return np.concatenate([np.ones((*scaled.shape[:-1], 1)), scaled], axis=-1)

    @cached_property
    def nuisance(self) -> Floats:
        """Z, of shape (samples, columns)."""
        return self.columns()

    @cached_property
    def tested(self) -> Floats:
        """Y, of shape (samples, classes)."""
        return self.outcome.columns_given(self.nuisance)

    @cached_property
    def _log_chances(self) -> Floats | None:
        return self.outcome.log_chances(self.nuisance) if self.terms.names else None


def members(codes: Indices) -> sparse.csr_array:
    """Return the (codes, samples) matrix that adds up the samples of each code."""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
