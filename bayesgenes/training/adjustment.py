"""Values with the design removed, for predicting.

A new sample has no partner to be compared with, so the differences between patients stay, and only
batches and covariates are removed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import t

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes.design.covariates import Terms
from bayesgenes.design.propensity import Propensity
from bayesgenes.training.removal import clean_view, logged, plain_view, unlogged
from bayesgenes.training.shrinkage import believed_effects
from bayesgenes.training.view import New, Training

# The prior SD of the log odds that a level, or one SD of a covariate, gives a class.
_SLOPE_SD = 1.0
# In a new batch, a gene is not read if batches leave under this share of its variance.
_LEAST_TRUST = 0.2
# How many of the genes that batches move most are read to tell which batch a sample is from.
_WITNESSES = 100


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What a classifier has learnt of batches and covariates: p(y | z), and z's effect on genes.

    Attributes
    ----------
    terms : how a sample's batch and covariates become a row of the sheet
    average : (columns,) the mean row in training, which stands in for an unknown batch or level
    propensity : the log odds of the classes, given a row less that mean
    genes : (genes,) positions of those that are adjusted
    effects : (columns, genes) γ
    centre : (genes,) halfway between the highest and the lowest class
    trust : (genes,) the share of the variance in a class that is not between batches
    precision : (genes,) 1 over the variance within a batch, of the genes that tell batches apart
    counts : whether effects are on the scale of log(1 + x)
    """

    terms: Terms
    average: Floats
    propensity: Propensity
    genes: Indices
    effects: Floats
    centre: Floats
    trust: Floats
    precision: Floats
    counts: bool

    def __post_init__(self) -> None:
        if not len(self.average) == len(self.terms.term) > 0:
            raise ValueError("an adjustment must have an average for each column of its terms")

    def of_genes(self, genes: Indices | slice) -> "Adjustment":
        """Keep only the genes that a classifier reads."""
        genes = np.union1d(self.genes[genes], np.flatnonzero(self.precision))
        by_gene = self.effects, self.centre, self.trust, self.precision
        effects, centre, trust, precision = (part[..., genes] for part in by_gene)
        return replace(
            self, genes=genes, effects=effects, centre=centre, trust=trust, precision=precision
        )

    def read(self, new: New) -> tuple[Floats, Floats]:
        """Return the values at the average batch and covariates, and the covariates' log odds."""
        offsets, no_batch = self.offsets(new)
        X = np.array(new.X, np.float64)
        x = logged(X[:, self.genes], self.counts) - offsets @ self.effects
        if no_batch.any():
            x[no_batch] = self.centre + self._without_batch(x[no_batch] - self.centre)
        X[:, self.genes] = unlogged(x, self.counts)
        return X, self.propensity.log_odds(offsets)

    def moved(self, new: New, sign: int) -> New:
        """Add (+1) or take away (−1) the effects of the batch and covariates that are known."""
        X = np.array(new.X, np.float64)
        X[:, self.genes] += sign * self.offsets(new)[0] @ self.effects
        return new._replace(X=X)

    def _without_batch(self, x: Floats) -> Floats:
        """Average over the batch that a sample may be from: a known one or, as likely, a new one.

        A new batch adds to a gene's variance, which for two classes comes to the same as drawing
        its value towards the centre.
        """
        shares = self.average[seen := (self.terms.term < 0) & (self.average > 0)]
        effects, telling = self.effects[seen] - shares @ self.effects[seen], self.precision > 0
        within, shifts = 1 / self.precision[telling], effects[:, telling]
        guesses = [*((shift, within) for shift in shifts), (0, within + 2 * shares @ shifts**2)]
        fits = [t.logpdf(x[:, telling], 4, shift, np.sqrt(variance)) for shift, variance in guesses]
        chances = softmax(np.nansum(fits, axis=2).T + np.log(np.append(shares, 1)), axis=1)
        known, new = chances[:, :-1], chances[:, -1:]
        x = x * (1 - new * (1 - self.trust)) - known @ effects
        return np.where((new > 0.5) & (self.trust < _LEAST_TRUST), np.nan, x)

    def offsets(self, new: New) -> tuple[Floats, Floats]:
        """Return each sample's row of the sheet less the average, and if its batch is unknown."""
        assert new.sheet is not None
        term, is_number = self.terms.term, self.terms.is_number
        # A level that only held-out samples have is as unknown as a batch that is not given.
        known = (new.sheet * (self.average > 0)) @ (term[:, None] == term) > 0
        offsets = np.where(known | is_number, new.sheet - self.average, 0.0)
        return offsets, ~known[:, 0] & (term[0] < 0)


def read(adjustment: Adjustment | None, new: New) -> tuple[Any, Any]:
    """Return the values that a classifier reads, and what covariates add to the log odds."""
    return (new.X, 0.0) if adjustment is None else adjustment.read(new)


def for_prediction(training: Training, counts: bool) -> tuple[Training, Adjustment | None]:
    """Return the samples as a classifier will read new ones, and how to bring those in line."""
    training = training.ungrouped()
    if not training.has_effects:
        return training, None
    return training.remembered(("prediction", counts), lambda: _adjusted(training, counts))


def _adjusted(training: Training, counts: bool) -> tuple[Training, Adjustment]:
    design, clean = training.design, clean_view(training, counts)
    terms, average, unit = design.terms, design.sheet.mean(axis=0), design.scale[1]
    offsets, is_batch = design.sheet - average, terms.term < 0
    effects = believed_effects(clean, training.data.stands_for) / unit[:, None]
    X = logged(training.with_outliers(None).columns(slice(None)), counts)
    size = np.fmax.reduce(np.abs(X[:, flat := np.flatnonzero(~clean.comparable())]))
    X -= offsets @ effects
    # What is left of a gene that the design explains is rounding error, and no variance.
    top = np.fmax.reduce(left := X[:, flat])
    X[:, flat] = np.where(top - left < 1e-12 * size, top, left)
    view = plain_view(training, unlogged(X, counts), training.dropped)
    found = (plain_view(training, X) if counts else view).estimates()
    if not training.categorical:  # its estimates are slopes
        found = replace(found, means=view.moments.mean)
    n_batches, batch_effects = np.count_nonzero(average[is_batch]), effects[is_batch]
    between = average[is_batch] @ (batch_effects - average[is_batch] @ batch_effects) ** 2
    between = np.maximum(between - found.variance * (n_batches - 1) / len(offsets), 0) * (
        n_batches > 1
    )
    trust = 1 - between / np.where(between > 0, found.variance + between, 1.0)
    centre = np.nan_to_num(np.fmax.reduce(found.means) + np.fmin.reduce(found.means)) / 2
    within = found.variance + np.nan_to_num(np.fmax.reduce(found.means) - centre) ** 2
    moved = np.where((between > 0) & (within > 0), between / within.clip(1e-300), -np.inf)
    precision, witnesses = (
        np.zeros(len(moved)),
        best(moved, _WITNESSES, lambda: training.gene_ranks),
    )
    precision[witnesses] = 1 / within[witnesses]
    # How classes were dealt to batches says nothing of a new sample, so only covariates speak.
    propensity = Propensity(np.zeros(training.n_classes), np.zeros((len(unit), training.n_classes)))
    if terms.names and training.categorical:
        fitted = Propensity.learn((offsets / unit)[:, ~is_batch], design.outcome, _SLOPE_SD)
        propensity.slopes[~is_batch] = fitted.slopes / unit[~is_batch, None]
        propensity.intercepts[:] = fitted.intercepts
    learnt = np.arange(training.n_genes), effects, centre, trust, precision
    return view, Adjustment(terms, average, propensity, *learnt, counts)
