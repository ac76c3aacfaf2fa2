"""Cox's proportional hazards, for many small models at once, with Efron's treatment of ties."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices, Mask, compiled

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
        self.tied = first, last = when.searchsorted(when), when.searchsorted(when, "right")
        self.start = time[self.order].searchsorted(when)
        self.stop = self.start + last - first

    @cached_property
    def gone(self) -> Floats:
        """Of d events at one time, the l-th finds l/d of each of them already gone."""
        before = np.vstack([np.zeros(self.seen.shape[1]), self.counted.cumsum(axis=0)])
        first, last = before[self.tied[0]], before[self.tied[1]]
        return (before[:-1] - first) / np.maximum(last - first, 1)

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
        n, n_models, p = Z.shape
        beta, step = start + np.zeros((n_models, p)), np.zeros((n_models, p))
        reached, precision = np.full(n_models, -np.inf), np.eye(p) / prior_sd**2
        covariance, active = np.empty((n_models, p, p)), np.arange(n_models)
        V, edges = np.empty((n, 1 + p, n_models)), np.unique([0, *self.start, *self.stop, n])
        V[:, 0] = self.seen
        np.multiply(Z.transpose(0, 2, 1), V[:, :1], out=V[:, 1:])
        for _ in range(_MOST_STEPS):
            trial = beta[active] + step[active]
            risk = offset + np.einsum("ipm,pm->im", V[:, 1:], trial.T.copy())
            np.exp(risk.clip(-200, 200, out=risk), out=risk)
            chances, found = _derivatives(V, risk, self.order, edges, self.event[self.order])
            height = np.log(chances).sum(axis=0) - (trial**2).sum(axis=1) / (2 * prior_sd**2)
            score, information = found[1:, 0].T - trial @ precision, found[1:, 1:].T + precision
            information += np.triu(information, 1).mT
            # Newton's step is taken from each point that is higher, and else the last is halved.
            rose = height >= reached[active] - 1e-9
            up, inverse = active[rose], _inverse(information[rose])
            beta[up], reached[up], covariance[up] = trial[rose], height[rose], inverse
            step[active] /= 2
            step[up] = np.einsum("mpq,mq->mp", inverse, score[rose])
            step[up] /= np.abs(step[up]).max(axis=1, keepdims=True, initial=1.0)
            moving = np.abs(step[active]).max(axis=1, initial=0.0) > _TOLERANCE
            if not moving.any():
                break
            if not moving.all():
                active, V = active[moving], V.compress(moving, axis=2)
        return beta + step, covariance


def _inverse(A: Floats) -> Floats:
    return 1 / A if A.shape[1] == 1 else np.linalg.inv(A)  # which calls LAPACK for each matrix


@compiled
def _derivatives(
    V: Floats, risk: Floats, order: Indices, edges: Indices, event: Mask
) -> tuple[Floats, Floats]:
    """Go back through the risk sets, keeping their moments of V: (samples, 1 + columns, models).

    Its first column is 1, and a sample that a model lacks is 0 throughout. In ``order``, the
    events of one time lie between two ``edges``. Return each event's chance of being the one, and
    (1 + columns, 1 + columns, models) with the score below its corner and the information inside.
    """
    _, p, m = V.shape
    later, tied, found = np.zeros((p, p, m)), np.zeros((p, p, m)), np.zeros((p, p, m))
    chances, means, work, e = np.empty((event.sum(), m)), np.zeros((p, m)), np.zeros((4, m)), 0
    count, taken, share, step = work[0], work[1], work[2], work[3]
    for run in range(len(edges) - 1, 0, -1):
        rows = order[edges[run - 1] : edges[run]]
        for i in rows:
            for g in range(m):
                count[g] += V[i, 0, g]
            for a in range(p):
                for b in range(a + 1):
                    for g in range(m):
                        tied[a, b, g] += risk[i, g] * V[i, a, g] * V[i, b, g]
        for i in rows[: len(rows) * event[edges[run - 1]]]:
            for g in range(m):
                taken[g] += V[i, 0, g]
                share[g] = taken[g] / max(count[g], 1.0)
            for g in range(m):
                step[g] = V[i, 0, g] / max(later[0, 0, g] + share[g] * tied[0, 0, g], 1e-150)
                chances[e, g] = step[g] * risk[i, g] + (1 - V[i, 0, g])
            for a in range(1, p):
                for g in range(m):
                    means[a, g] = step[g] * (later[a, 0, g] + share[g] * tied[a, 0, g])
                    found[a, 0, g] += V[i, a, g] - means[a, g]
                for b in range(1, a + 1):
                    for g in range(m):
                        square = step[g] * (later[a, b, g] + share[g] * tied[a, b, g])
                        found[a, b, g] += square - means[a, g] * means[b, g]
            e += 1
        sums, added = later.reshape(-1), tied.reshape(-1)
        for cell in range(len(sums)):
            sums[cell] += added[cell]
            added[cell] = 0.0
        for g in range(m):
            count[g] = taken[g] = 0.0
    return chances, found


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
