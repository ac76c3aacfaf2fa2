"""Values from which the design's effects are removed: the route to a design for any model.

Evidence and prediction need different things. Evidence must not forget what the removal cost, so
its residuals are widened. A new sample has no partner to be compared with, so prediction keeps
the differences between patients, and removes only batches and covariates.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax, stdtrit
from scipy.stats import t

from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.moments import Cells
from bayesgenes._helpers.ranking import best
from bayesgenes.design.covariates import Terms
from bayesgenes.design.propensity import Propensity
from bayesgenes.design.study import Checked
from bayesgenes.outliers.protocol import Block, OutlierRule
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.training.expected import at_floor
from bayesgenes.training.shrinkage import believed_effects
from bayesgenes.training.view import New, Training

# The prior SD of the log odds that a level, or one SD of a covariate, gives a class.
_SLOPE_SD = 1.0
# In a new batch, a gene is not read if batches leave under this share of its variance.
_LEAST_TRUST = 0.2
# How many of the genes that batches move most are read to tell which batch a sample is from.
_WITNESSES = 100
# Residuals say nothing of a gene's shape if they have under this many degrees of freedom each.
_SCARCE = 0.4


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
        x = _logged(X[:, self.genes], self.counts) - offsets @ self.effects
        if no_batch.any():
            x[no_batch] = self.centre + self._without_batch(x[no_batch] - self.centre)
        X[:, self.genes] = _unlogged(x, self.counts)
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
    design, clean = training.design, _clean(training, counts)
    terms, average, unit = design.terms, design.sheet.mean(axis=0), design.scale[1]
    offsets, is_batch = design.sheet - average, terms.term < 0
    effects = believed_effects(clean) / unit[:, None]
    X = _logged(training.with_outliers(None).columns(slice(None)), counts)
    X -= offsets @ effects
    view = _plain(training, _unlogged(X, counts), training.dropped)
    found = (_plain(training, X) if counts else view).estimates()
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
    if terms.names:
        fitted = Propensity.learn((offsets / unit)[:, ~is_batch], design.outcome, _SLOPE_SD)
        propensity.slopes[~is_batch] = fitted.slopes / unit[~is_batch, None]
        propensity.intercepts[:] = fitted.intercepts
    learnt = np.arange(training.n_genes), effects, centre, trust, precision
    return view, Adjustment(terms, average, propensity, *learnt, counts)


def for_evidence(training: Training, counts: bool) -> Training:
    """Return independent samples that hold the same evidence on the classes as these do.

    Each is its class's least-squares mean plus its residual. Residuals are scaled, gene by gene,
    so that a plain t interval is that of the linear model.
    """
    if not training.has_effects:
        return training
    clean, y = _clean(training, counts), training.y
    found, model = clean.estimates(), clean.least_squares()
    values = _logged(training.X, counts)
    residuals = values - clean.by_gene(lambda *a: [model.fit(*a)])[0]
    # A pair with an error is not in that fit, but a robust model is to see it.
    genes = np.flatnonzero((np.isnan(residuals) & ~np.isnan(values)).any(axis=0))
    others = values[:, genes] - model.fit(values[:, genes], genes)
    residuals[:, genes] = np.where(np.isnan(residuals[:, genes]), others, residuals[:, genes])
    residuals[_fitted_exactly(training)] = np.nan
    # Tied values would be put in the order of their covariates, which a model of ranks would take
    # for evidence. So would residuals that the design nearly fixes. Both become normal scores.
    seen, present = ~np.isnan(residuals), np.count_nonzero(clean.moments.count, axis=0)
    scarce = found.df < _SCARCE * (seen.sum(axis=0) - present)
    shapeless = np.flatnonzero(scarce | at_floor(values).any(axis=0))
    share = np.where(scarce, (found.df + present) / seen.sum(axis=0).clip(1), 1.0)[shapeless]
    residuals[:, shapeless] = _normal_scores(
        residuals[:, shapeless], y, training.sample_ranks, share
    )
    counted = ~np.isnan(residuals) & ~np.isnan(clean.X)
    count = np.eye(training.n_classes)[y].T @ counted
    n = count.sum(axis=0)
    assert found.undetermined is not None
    # The summed variance of the class contrasts that can be estimated: as it is, and if plain.
    plain = ((1 - np.einsum("ccg->cg", found.undetermined)) / np.maximum(count, 1)).sum(axis=0)
    plain *= (np.where(counted, residuals, 0.0) ** 2).sum(axis=0)
    plain /= np.maximum(n - present, 1)
    quantile = stdtrit(np.arange(len(y) + 1).clip(1), 0.975)
    widening = np.sqrt(found.variance * np.einsum("ccg->g", found.covariance) / (plain + 1e-300))
    widening *= (
        quantile[found.df.clip(0).astype(np.intp)] / quantile[(n - present).clip(0).astype(np.intp)]
    )
    # A class that the design confounds is left out, and a gene that it explains is constant.
    means = np.where(np.einsum("ccg->cg", found.undetermined) < 1 - 1e-6, found.means, np.nan)
    X = np.where(clean.comparable(), means[y] + widening * residuals, 0.0)
    view = _plain(training, _unlogged(X, counts))
    view.source = training
    return view


def _fitted_exactly(training: Training) -> Mask:
    """Return the cells that say nothing, such as a lone sample of its batch or pair.

    The design fits them whatever their values, so any irregular values will find them.
    """
    model, gaps = training.least_squares(), np.isnan(training.X)
    exact, genes = np.isnan(model.studentising) & ~gaps, np.flatnonzero(gaps.any(axis=0))
    probe = np.where(gaps[:, genes], np.nan, np.cos(training.sample_ranks**2.0)[:, None])
    exact[:, genes] = np.abs(probe - model.fit(probe, genes, blind=True)) < 1e-9
    return exact


def _normal_scores(residuals: Floats, y: Indices, ranks: Indices, share: Floats) -> Floats:
    """Keep this share of each class, by sample id, as normal scores of the residuals' size."""
    scores, by_id = np.empty(residuals.shape), np.argsort(ranks)
    for c in np.unique(y):
        own = residuals[rows := by_id[y[by_id] == c]]
        count = np.maximum(np.rint(share * np.sum(own == own, axis=0)), 1)
        own[np.cumsum(own == own, axis=0) > count] = np.nan
        places = own.round(9).argsort(axis=0, kind="stable").argsort(axis=0)
        scores[rows] = np.where(own == own, ndtri((places + 0.5) / count), np.nan)
    size = np.nansum(residuals**2, axis=0) / np.nansum(scores**2, axis=0).clip(1e-300)
    return scores * np.sqrt(size)


def _clean(training: Training, counts: bool) -> Training:
    """Return what effects are learnt from. An error must not spread to the rest of its batch."""
    if counts:
        data = training.data
        X = read_only(np.log1p(np.maximum(training.X, 0)))
        return training.like(Checked(X, training.design, data.genes, data.samples[training.rows]))
    return training if training.outliers is not None else training.with_outliers(_THOMPSON)


_THOMPSON = Thompson()


def _plain(training: Training, X: Floats, dropped: Cells | None = None) -> Training:
    genes, samples = training.data.genes, training.data.samples[training.rows]
    data = Checked(read_only(X), training.design.removed(), genes, samples)
    return training.like(data, dropped and _Dropped(dropped))


@dataclass(frozen=True, eq=False)
class _Dropped(OutlierRule):
    """The cells that were dropped before the design was removed."""

    cells: Cells

    def __call__(self, X: Floats, y: Indices) -> Mask:
        mask = np.zeros(X.shape, bool)
        mask[self.cells.rows, self.cells.genes] = True
        return mask

    def flag(self, block: Block) -> Cells:
        return self.cells._replace(values=block.X[self.cells.rows, self.cells.genes])


def _logged(X: Floats, counts: bool) -> Floats:
    return np.log1p(np.maximum(X, 0)) if counts else X


def _unlogged(X: Floats, counts: bool) -> Floats:
    return np.rint(np.expm1(np.clip(X, 0, 30))) if counts else X
