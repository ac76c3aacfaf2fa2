"""New samples on their way to a predictor: judged, and brought to the scale of training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.cohort import (
    FEWEST_SAMPLES,
    MUCH_DRIFT,
    SOME_DRIFT,
    Cohort,
    Profile,
    common_shift,
    match_cohort,
    moments_of,
)
from bayesgenes.predictors.matching import NewData
from bayesgenes.predictors.protocol import Predictor
from bayesgenes.predictors.scale import FEWEST_WITNESSES, Placed, Scale, silenced
from bayesgenes.training.adjustment import read
from bayesgenes.training.view import New

# A sample with more than this share of the chosen genes set aside is in doubt.
OFF_SCALE_SHARE = 0.25
# A cohort this many standard errors outside the classes is shifted; fewer if a tenth is in doubt.
BEYOND, BEYOND_IF_DOUBTED = 2.5, 1.0


class Predicted(NamedTuple):
    """Four arrays by sample, and whether the cohort as a whole has ``drifted``."""

    log_proba: Floats
    shift: Floats
    off: Mask
    share_set_aside: Floats
    drifted: bool


@dataclass(frozen=True, eq=False)
class Reader:
    """A predictor with what it knows of scales. Models of counts, and old files, know nothing.

    Attributes
    ----------
    scale : of the samples that it expects: those of training, or of the cohort
    profile : of the training samples
    cohort : the map from the one to the other, once it is adapted
    """

    predictor: Predictor
    scale: Scale | None
    profile: Profile | None
    cohort: Cohort | None

    def rows(self, new: NewData) -> Iterator[tuple[New, Placed]]:
        """Yield a few samples at a time, on the scale of training."""
        for rows in new.chunks(self._width):
            if self.scale is None:
                yield rows, Placed(np.zeros(len(rows.X)), *np.zeros((2, len(rows.X)), bool))
                continue
            rows = self._moved(rows, -1)
            placed = self.scale.place(rows, self.predictor.adjustment)
            rows = placed.unshifted(rows)
            rows = self.cohort.read(rows) if self.cohort else rows
            rows = self._moved(rows, +1)
            yield rows, placed

    def unmeasured(self, new: NewData) -> Mask:
        """Return which of the predictor's genes are chosen, but have no column in the new data."""
        genes = self.predictor.genes
        chosen = np.arange(len(genes)) < self.predictor.n_chosen
        return chosen & (new.present is not None and ~np.isin(genes, new.present))

    def predict(self, new: NewData) -> Predicted:
        predictor, k, parts = self.predictor, self.predictor.n_chosen, []
        for rows, placed in self.rows(new):
            aside = predictor.set_aside(read(predictor.adjustment, rows)[0])[:, :k].sum(axis=1)
            shift, witnessed = placed.shift * placed.unusual, self._witnessed(rows)
            parts.append((self._log_proba(new, rows), shift, placed.off, aside, witnessed))
        log_proba, shift, off, aside, witnessed = map(np.concatenate, zip(*parts, strict=True))
        off |= self._off_without_witnesses(witnessed, aside)
        log_proba = silenced(log_proba, off, lambda: predictor.priors)
        drifted = self._has_drifted(witnessed[~off])
        return Predicted(log_proba, shift, off, aside / max(k, 1), drifted)

    def adapted(self, new: NewData, shares: Floats | None) -> "Reader":
        """Return the reader for a cohort, whose class shares may be known."""
        profile, scale, predictor = self.profile, self.scale, self.predictor
        if profile is None or scale is None:
            raise ValueError(
                "This classifier cannot be adapted, as it models counts or was saved in version 1 "
                "of the format. Fit it again, with bg.LibrarySize in front of it for counts."
            )
        values = np.vstack(
            [self._moved(rows, -1).X[:, profile.genes] for rows in new.chunks()], dtype=np.float64
        )
        valued = ~np.isnan(values).all(axis=1)
        if valued.sum() < FEWEST_SAMPLES:
            raise ValueError(
                f"adapt needs at least {FEWEST_SAMPLES} samples with values, to tell the cohort's "
                f"scale from their classes; X has {valued.sum()}."
            )

        def log_likelihood(cohort: Cohort) -> Floats:
            parts = (cohort.read(self._moved(rows, -1)).X for rows in new.chunks(self._width))
            terms = [predictor.log_likelihood(x) - self._gaps_of_unmeasured(new, x) for x in parts]
            return np.concatenate(terms)[valued]

        moments, at = moments_of(values), profile.genes.searchsorted(scale.genes)
        cohort = common_shift(profile, moments, scale.genes, predictor.genes[: predictor.n_chosen])
        if cohort is None:
            cohort, shares = match_cohort(profile, moments, log_likelihood, shares)
        count, mean, ss = (part[at] for part in moments)
        ss = ss * ~np.isnan(scale.sd)
        if shares is None and self.cohort:  # those of an earlier cohort say nothing of this one
            shares = profile.class_counts / profile.class_counts.sum()
        if shares is not None and not shares.all():  # a later sample may be of an absent class
            shares = np.where(shares > 0, shares, 0.5 / valued.sum())
            shares /= shares.sum()
        witnessed = values[:, at], np.flatnonzero(valued)
        scale = Scale.of(scale.genes, count, mean, ss, *witnessed, levels=bool(scale.enough))
        moved: Any = predictor
        return Reader(
            moved if shares is None else replace(moved, priors=shares), scale, profile, cohort
        )

    @property
    def _width(self) -> int:
        return len(self.predictor.priors) * len(self.predictor.genes)

    def _gaps_of_unmeasured(self, new: NewData, X: Floats) -> Floats | float:
        """Return what the predictor makes of genes that it reads as NaN, and so as undetected."""
        absent = self.unmeasured(new)
        return self.predictor.contributions(X) @ absent if absent.any() else 0.0

    def _moved(self, rows: New, sign: int) -> New:
        """Samples are judged, and mapped, without the effects that their design explains."""
        adjustment = self.predictor.adjustment
        return rows if adjustment is None else adjustment.moved(rows, sign)

    def _log_proba(self, new: NewData, rows: New) -> Floats:
        log_proba, flat = self.predictor.log_proba(rows), np.ones(len(self.predictor.priors))
        if self.unmeasured(new).any():
            gaps = self._gaps_of_unmeasured(new, read(self.predictor.adjustment, rows)[0])
            log_proba = log_posterior(log_proba - gaps, flat)
        if self.cohort:
            said = ~np.isnan(rows.X[:, self.predictor.genes]).all(axis=1, keepdims=True)
            log_proba = log_posterior(log_proba + said * self.cohort.log_odds, flat)
        return log_proba

    def _off_without_witnesses(self, witnessed: Floats, n_aside: Indices) -> Mask:
        """Judge samples that have little but the chosen genes, alone and then together.

        A shift can carry one class onto another, and that one out of range. No single sample of
        the first shows it, and to silence only the second would rank them backwards.
        """
        if self.scale is None or self.profile is None:
            return np.zeros(len(witnessed), bool)
        witnesses, chosen = np.hsplit(witnessed, [len(self.scale.genes)])
        heard = np.sum(~np.isnan(witnesses + self.scale.sd), axis=1)
        seen, n_witnesses = np.sum(~np.isnan(chosen), axis=1), np.sum(self.scale.sd > 0)
        alone = heard < min(FEWEST_WITNESSES, n_witnesses / 2)
        off = alone & (n_aside > np.maximum(seen / 2, 1))
        # A study of markers alone never had witnesses, and its severe cases lie beyond the means.
        if n_witnesses < FEWEST_WITNESSES and n_aside.sum() > seen.sum() / 3:
            alone[:] = True
        profile = self.profile.take(self.predictor.genes[: self.predictor.n_chosen])
        doubted = alone & (n_aside > np.maximum(OFF_SCALE_SHARE * seen, 1))
        errors = BEYOND_IF_DOUBTED if doubted.sum() > alone.sum() / 10 else BEYOND
        return alone if alone.sum() > 1 and profile.is_beyond(chosen[alone], errors) else off

    def _witnessed(self, rows: New) -> Floats:
        """Return the values of the witnesses, and then of the chosen genes."""
        if self.scale is None:
            return np.empty((len(rows.X), 0))
        genes = np.append(self.scale.genes, self.predictor.genes[: self.predictor.n_chosen])
        return self._moved(rows, -1).X[:, genes].astype(np.float64)

    def _has_drifted(self, witnessed: Floats) -> bool:
        if self.scale is None or self.profile is None or len(witnessed) < FEWEST_SAMPLES:
            return False
        genes, n = self.scale.genes, len(self.scale.genes)
        count, mean, _ = moments_of(witnessed)
        if np.count_nonzero(count[:n]) < min(FEWEST_WITNESSES, n / 2):  # a panel
            chosen = self.predictor.genes[: self.predictor.n_chosen]
            return self.profile.take(chosen).drift(count[n:], mean[n:]) > SOME_DRIFT
        count, mean = count[:n], mean[:n]
        profile = self.profile.take(genes)
        # A shift that is ordinary in one sample is not so in all of them.
        shifted = abs(profile.shift(count, mean)) > self.scale.reach / 3 and not self.cohort
        return shifted or profile.drift(count, mean) > MUCH_DRIFT
