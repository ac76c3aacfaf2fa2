"""Predicting from a gene whose gaps or outliers follow the class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes.models.protocol import Predictive
from bayesgenes.outliers.thresholds import thompson_threshold
from bayesgenes.training.states import HIGH, LOW, UNDETECTED, States

ORDINARY = 3
# A new value is an outlier if it is as far out as the furthest training value is with this chance.
_ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class WithStates(Predictive):
    """A value is undetected, low, high or ordinary. Only an ordinary one has a density as well.

    Attributes
    ----------
    ordinary : the density of the ordinary values
    log_probability : (4, classes, genes) of those states; 0 for one that does not follow the class
    limits : (2, genes) the lowest and highest ordinary value
    """

    ordinary: Predictive
    log_probability: Floats
    limits: Floats

    @property
    def genes(self) -> Indices:  # type: ignore[override]
        return self.ordinary.genes

    @property
    def reads(self) -> Indices | slice:
        return self.ordinary.reads

    def log_density(self, X_new: Floats) -> Floats:
        density = self.ordinary.log_density(X_new)
        some, state = self._states(X_new)
        chance = self.log_probability[state, :, some].swapaxes(1, 2)
        outlying = ((state == LOW) | (state == HIGH))[:, None]
        density[..., some] = chance + np.where(outlying, 0.0, density[..., some])
        return density

    def expects(self, X_new: Floats) -> Mask:
        some, state = self._states(X_new)
        expected = np.zeros((len(state), len(self.genes)), bool)
        expected[:, some] = (state == LOW) | (state == HIGH)
        return expected

    def _states(self, X_new: Floats) -> tuple[Indices, Indices]:
        some = np.flatnonzero(self.log_probability[ORDINARY].any(axis=0))
        values, (low, high) = X_new[:, self.genes[some]], self.limits[:, some]
        kinds = [np.isnan(values), values < low, values > high]
        return some, np.select(kinds, [UNDETECTED, LOW, HIGH], ORDINARY)


def with_states(
    ordinary: Predictive, states: States, moments: Moments, n_required: int | None
) -> Predictive:
    """Add the states that follow the class, if any do. ``moments`` are the ordinary values'."""
    places, found = np.nonzero(ordinary.genes[:, None] == states.genes)
    if not len(places):
        return ordinary
    follows, sizes = states.log_bf[:, None, found] > 0, states.sizes[:, None]
    # A model that has its own density for a gap is left to it.
    own = ordinary.log_density(np.full((1, moments.count.shape[1]), np.nan))[0].any(axis=0)
    follows[UNDETECTED] &= ~own[places]
    counts = states.counts[..., found] * follows
    counts = np.concatenate([counts, [sizes - counts.sum(axis=0)]])
    # Each class has one imagined sample more, which is like all the samples together.
    pooled = counts.sum(axis=1, keepdims=True) / sizes.sum()
    belief = expit(states.log_bf[:, found].sum(axis=0))
    chances = belief * (counts + pooled) / (sizes + 1) + (1 - belief) * pooled
    log_probability = np.zeros((4, len(sizes), len(ordinary.genes)))
    log_probability[..., places] = np.log(np.where(chances > 0, chances, 1.0))
    if n_required is not None:
        log_probability[UNDETECTED, :, n_required:] = 0.0

    n, centre, ss = moments.take(ordinary.genes[places]).blind()
    reach = thompson_threshold(np.maximum(n, 3), _ALPHA) * np.sqrt(ss / np.maximum(n - 1, 1))
    sides, limits = np.array([[-1.0], [1.0]]), np.empty((2, len(ordinary.genes)))
    limits[:] = sides * np.inf
    limits[:, places] = centre + sides * np.where(follows[[LOW, HIGH], 0], reach, np.inf)
    # Values that were all alike have no scale. Any other is then just detected, with no density.
    flat = follows[UNDETECTED, 0] & (ss == 0)
    limits[:, places[flat]] = centre[flat]
    log_probability[LOW : HIGH + 1, :, places[flat]] = log_probability[ORDINARY][:, places[flat]]
    return WithStates(ordinary, log_probability, limits)
