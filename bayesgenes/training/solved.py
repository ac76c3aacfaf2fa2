"""All that least squares says of some genes, from one set of their sums."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.design.design import LOG_MASS, Design
from bayesgenes.training.sums import Steps, Sums, pseudo_inverse

# What is left of a gene that the nuisance explains is rounding error, under this share of it.
_ROUNDING = 1e-13


class Part(NamedTuple):
    """What the nuisance leaves of the genes at some ``places``, and how much of that is rounding.

    ``groups`` is how many of them each gene is seen in, if groups are random.
    """

    places: Indices
    null: Sums
    rounding: Floats
    groups: Indices | int

    @classmethod
    def of(cls, places: Indices, sums: Sums, q: int, groups: Indices | int = 0) -> "Part":
        null, rounding = sums.eliminate(q), _ROUNDING * sums.xtx[0]
        varies = (null.xtx[0] > rounding) & (null.n[0] > 0)
        null = null._replace(Ztx=null.Ztx * varies, xtx=np.maximum(null.xtx, 0) * varies)
        return cls(places, null, rounding, groups)

    def coefficients(self, blind: bool) -> Floats:
        """Return (columns, genes) at the first ρ, without the classes' if ``blind``.

        A trace of a prior makes them unique where the design confounds two classes.
        """
        null = self.null._replace(ZtZ=self.null.ZtZ[:, :, :1], Ztx=self.null.Ztx[:, :1])
        offsets = null.Ztx[:0]
        if not blind:
            offsets = null.with_prior(np.full(len(null.ZtZ), 1e-7)).coefficients()
        steps = Steps(*(each[..., :1, :, :] for each in null.steps))
        return steps.coefficients(offsets)[:, 0, 0]


@dataclass(eq=False)
class Solved:
    """The linear model of some genes. It serves only once, unless it is ``kept``.

    Sums are of the genes' distances from their ``level``, for each ``precision`` of the groups.
    """

    design: Design
    genes: Indices
    level: Floats
    precision: Floats
    parts: Iterable[Part]

    def kept(self) -> "Solved":
        return replace(self, parts=list(self.parts))

    def regression(self, kappa: float) -> list[Floats]:
        """Return the fields of ``Regression``, each with an axis for the views before the last."""
        within = self.design.within[:, None, None]

        def step(part: Part) -> Sequence[Floats]:
            null = part.null
            if not self.design.outcome.categorical:
                # It may vary only between groups, so its prior is in units of the whole variance.
                null = null._replace(ZtZ=null.ZtZ / within, Ztx=null.Ztx / np.sqrt(within))
            linked = null.with_prior(np.full(len(null.ZtZ), kappa)).eliminate()
            known = (null.xtx[0] > 0) & (np.einsum("cc...->...", null.ZtZ)[0] > null.zero)
            occam = np.where(known, np.exp(np.maximum(null.log_det - linked.log_det, -690)), 1.0)
            residual = np.where(known, np.maximum(linked.xtx, 0), null.xtx)
            log_weight = _log_mass(null) - (null.log_det + null.n * np.log(within)) / 2
            df, variance = 1.0 * null.n[0], null.xtx[0] / np.maximum(null.n[0], 1)
            return df, variance, null.xtx / within, residual / within, occam, log_weight

        return self._each(step)

    def estimates(self) -> list[Floats]:
        """Return class offsets and the other fields of ``Estimates``, at the likeliest ρ."""

        def step(part: Part) -> Sequence[Floats]:
            null = part.null
            full = null.eliminate()
            df = limit = full.n[0, 0]
            found = [each[..., 0, 0, :] for each in (null.ZtZ, null.Ztx, full.xtx)]
            if len(null.xtx) > 1:
                # With random groups, each is one piece of evidence on a difference's variance.
                limit = np.minimum(df, part.groups - 1 - (null.n[0, 0] - df))
                found = [_at(each, _likeliest(full)) for each in (null.ZtZ, null.Ztx, full.xtx)]
            information, score, residual = found
            covariance, undetermined = pseudo_inverse(information, null.zero)
            offsets = np.einsum("ab...,b...->a...", covariance, score)
            variance = np.maximum(residual, 0) / np.maximum(df, 1)
            return offsets, covariance, variance, 1.0 * limit, undetermined

        return self._each(step)

    def likeliest_rho(self) -> list[Floats]:
        """Return each gene's place on the grid of ρ, blind to class."""
        return self._each(lambda part: [_likeliest(part.null)])

    def coefficients(self, blind: bool) -> Floats:
        """Return (columns, genes), at the first ρ."""
        return self._each(lambda part: [part.coefficients(blind)])[0]

    def effects(self) -> list[Floats]:
        """Return γ with and without the classes, their Wald statistic, and σ² with its df.

        γ lacks the intercept. Random groups are ignored.
        """
        q = self.design.nuisance.shape[1]

        def step(part: Part) -> Sequence[Floats]:
            full = part.null.eliminate()
            residual = full.xtx * (full.xtx > part.rounding)
            variance, explained = residual / np.maximum(full.n, 1), part.null.xtx - full.xtx
            statistic = explained / np.maximum(variance, 1e-9 * explained + 1e-300)
            effects = (part.coefficients(blind)[1:q] for blind in (False, True))
            return *effects, *(1.0 * each[0, 0] for each in (statistic, variance, full.n))

        return self._each(step)

    def _each(self, step: Callable[[Part], Sequence[Floats]]) -> list[Floats]:
        """Join what a step gives for each part. A later part overwrites one that held all genes."""
        n, results = len(self.genes), list[Floats]()
        for part in self.parts:
            found = step(part)
            if len(part.places) == n:
                results = [a if a.shape[-1] == n else a.repeat(n, axis=-1) for a in found]
                continue
            results = results or [np.empty((*a.shape[:-1], n), a.dtype) for a in found]
            for result, own in zip(results, found, strict=True):
                result[..., part.places] = own
        return results


def _log_mass(sums: Sums) -> Floats | float:
    return LOG_MASS[:, None, None] if len(sums.xtx) > 1 else 0.0


def _likeliest(sums: Sums) -> Indices:
    """Return the mode of ρ's posterior, with σ² at its restricted maximum likelihood."""
    deviance = sums.log_det + sums.n * np.log(np.maximum(sums.xtx, 1e-300))
    return (_log_mass(sums) - deviance / 2)[:, 0].argmax(axis=0)


def _at(values: Floats, best: Indices) -> Floats:
    """Take each gene's values at its own ρ."""
    values = np.broadcast_to(values, (*values.shape[:-1], len(best)))
    return values[..., best, 0, np.arange(len(best))]
