"""Cox's proportional hazards, for many small models at once, with Efron's treatment of ties."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Mask

_MOST_STEPS, _TOLERANCE = 60, 1e-7


class Hazards(NamedTuple):
    """What log relative hazards of shape (samples, models) imply.

    Attributes
    ----------
    risk : (samples, models) the relative hazards; 0 for a sample that a model lacks
    expected : (samples, models) how many events each should have had by its time
    steps : (events, models) the rise of the cumulative baseline hazard, in order of time
    log_likelihood : (models,) the log partial likelihood
    """

    risk: Floats
    expected: Floats
    steps: Floats
    log_likelihood: Floats


class RiskSets:
    """Who is at risk at each event. ``seen`` says which samples each of several models has."""

    def __init__(self, time: Floats, event: Mask, seen: Mask | None = None) -> None:
        self.time, self.event, self.order = time, event, np.lexsort((~event, time))
        self.seen = np.ones((len(time), 1), bool) if seen is None else seen
        self.events = self.order[event[self.order]]
        when, self.counted = time[self.events], self.seen[self.events]
        first, last = when.searchsorted(when), when.searchsorted(when, "right")
        # Of d events at one time, the l-th finds l/d of each of them already gone.
        before = np.vstack([np.zeros(self.seen.shape[1]), self.counted.cumsum(axis=0)])
        self.gone = (before[:-1] - before[first]) / np.maximum(before[last] - before[first], 1)
        self.start = time[self.order].searchsorted(when)
        self.stop = self.start + last - first

    def sums(self, values: Floats) -> Floats:
        """Add up (samples, models, ...) values over the risk set of each event."""
        later = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values[self.order[::-1]], axis=0, out=later[-2::-1])
        gone = self.gone.reshape(self.gone.shape + (1,) * (values.ndim - 2))
        return (1 - gone) * later[self.start] + gone * later[self.stop]

    def exposure(self, steps: Floats) -> Floats:
        """Add up (events, models) values over the events at which each sample is at risk."""
        n, ends = len(self.time), np.append(self.start, self.stop)
        stored = np.ones(len(ends)), ends, np.arange(len(ends) + 1)
        placing = sparse.csc_array(stored, (n + 1, len(ends)))
        rises = placing @ np.vstack([(1 - self.gone) * steps, self.gone * steps])
        return rises[:n].cumsum(axis=0)[np.argsort(self.order)]

    def hazards(self, log_risk: Floats) -> Hazards:
        risk = self.seen * np.exp(log_risk := log_risk.clip(-200, 200))
        total = np.maximum(self.sums(risk), 1e-150)
        steps = self.counted / total
        terms = self.counted * (log_risk[self.events] - np.log(total))
        return Hazards(risk, risk * self.exposure(steps), steps, terms.sum(axis=0))

    def cumulative(self, log_risk: Floats, at: Floats) -> Floats:
        """Return one model's cumulative baseline hazard at some times."""
        hazard = np.append(0, self.hazards(log_risk).steps.cumsum())
        return hazard[self.time[self.events].searchsorted(at, "right")]

    def scores(self, Z: Floats, beta: Floats) -> Floats:
        """Return each sample's part in the slope of the log likelihood, in the shape of Z."""
        risk, expected, steps, _ = self.hazards(np.einsum("imp,mp->im", Z, beta))
        means = self.sums(risk[..., None] * Z) * steps[..., None]
        found = (self.event[:, None] * self.seen - expected)[..., None] * Z
        for column in range(Z.shape[2]):
            found[..., column] += risk * self.exposure(steps * means[..., column])
        # Events at one time share the means of their risk sets equally.
        _, first, tie = np.unique(self.start, return_index=True, return_inverse=True)
        shares = self.counted / np.add.reduceat(1 * self.counted, first).clip(1)[tie]
        found[self.events] -= shares[..., None] * np.add.reduceat(means, first)[tie]
        return found

    def fit(
        self, Z: Floats, prior_sd: float, start: Floats | float = 0.0, offset: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """Return the posterior modes of (samples, models, columns) and their covariances."""
        _, n_models, p = Z.shape
        beta, step = start + np.zeros((n_models, p)), np.zeros((n_models, p))
        reached, precision = np.full(n_models, -np.inf), np.eye(p) / prior_sd**2
        information, active, sets = np.empty((n_models, p, p)), np.arange(n_models), self
        for _ in range(_MOST_STEPS):
            trial = beta[active] + step[active]
            risk, expected, steps, height = sets.hazards(offset + np.einsum("imp,mp->im", Z, trial))
            height = height - (trial**2).sum(axis=1) / (2 * prior_sd**2)
            means = sets.sums(risk[..., None] * Z) * steps[..., None]
            own = _products(expected[..., None] * Z, Z) - _products(means, means) + precision
            residuals = self.event[:, None] * sets.seen - expected
            score = np.einsum("imp,im->mp", Z, residuals) - trial @ precision
            # Newton's step is taken from each point that is higher, and else the last is halved.
            rose = height >= reached[active] - 1e-9
            up = active[rose]
            beta[up], reached[up], information[up] = trial[rose], height[rose], own[rose]
            step[active] /= 2
            step[up] = np.linalg.solve(own[rose], score[rose, :, None])[..., 0]
            step[up] /= np.abs(step[up]).max(axis=1, keepdims=True, initial=1.0)
            moving = np.abs(step[active]).max(axis=1, initial=0.0) > _TOLERANCE
            if not moving.any():
                break
            if not moving.all():
                active, Z = active[moving], Z[:, moving]
                sets = RiskSets(self.time, self.event, self.seen[:, active % self.seen.shape[1]])
        return beta + step, np.linalg.inv(information)


def _products(A: Floats, B: Floats) -> Floats:
    if A.shape[2] == 1:  # a matrix product for each model would cost more than its sum
        return np.einsum("imp,imq->mpq", A, B)
    return A.transpose(1, 2, 0) @ B.transpose(1, 0, 2)


def kaplan_meier(time: Floats, event: Mask, at: Floats, reverse: bool = False) -> Floats:
    """Return the chance of outlasting some times or, in ``reverse``, of being followed beyond."""
    times, place = np.unique(time, return_inverse=True)
    at_risk, events = np.bincount(place)[::-1].cumsum()[::-1], np.bincount(place, event)
    # Of an event and a censoring at one time, the event comes first.
    ends, at_risk = (np.bincount(place, ~event), at_risk - events) if reverse else (events, at_risk)
    return np.append(1, np.cumprod(1 - ends / at_risk.clip(1)))[times.searchsorted(at, "right")]


def concordant(
    time: Floats, event: Mask, risk: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return, for each sample, how many of its pairs the risks put in order, out of how many.

    A pair counts if one had the event and the other outlasted it. Equal risks count half.
    """
    found, weights = np.zeros((2, len(time))), np.ones(len(time)) if weights is None else weights
    for rows in np.array_split(np.flatnonzero(event), 1 + len(time) ** 2 // 2**22):
        met = (time[rows, None] < time) | (time[rows, None] == time) & ~event
        met = met * np.outer(weights[rows], weights)
        both = np.stack([met * (1 + np.sign(risk[rows, None] - risk)) / 2, met])
        found += both.sum(axis=1)
        found[:, rows] += both.sum(axis=2)
    return found[0], found[1]
