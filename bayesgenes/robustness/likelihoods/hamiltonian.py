"""Hamiltonian Monte Carlo for many small posteriors at once.

Each posterior is a *block*, with its own normal approximation, step size and decision to accept.
NUTS on all of them together needs shorter steps, and several times as many. The integrator follows
the approximation exactly, and kicks by the rest of the gradient (split HMC). Before each trajectory
a chain may also jump to an independent point, which takes it in and out of a long tail, and hop by
a shift that the caller proposes, which takes it from one mode to another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Mask

# From (block, chain, parameter) to the log density, (block, chain), and its gradient.
Density = Callable[[Floats], tuple[Floats, Floats]]

# Chains start about this many posterior SDs apart, so that R-hat has something to detect.
START_SPREAD, RETREATS = 2.0, 4
# Before tuning, so many trajectories are also accepted if they merely end at a higher density.
CLIMBS = 12
# The shares of tuning after which the approximation is refitted. The old counts as MEMORY draws.
WINDOWS, MEMORY = (0.05, 0.12, 0.25, 0.5, 0.85), 5
# A normal posterior is orbited in 2π, and a little over a quarter of that gives independent draws.
# Going further mixes the mean better but the spread worse, which only jumps can make up for.
DURATION, WITH_JUMPS, JITTER = 1.85, 0.5, 0.2
LONGEST_STEP, MOST_STEPS = 1.0, 100
JUMP_DF = 4
# As in PyMC, a trajectory has diverged if its energy is out by this much.
DIVERGENCE = 1000.0
# By ArviZ's name: how a chain's statistic comes from those of its blocks.
STATISTICS: dict[str, Any] = {"lp": np.sum, "energy": np.sum, "diverging": np.any}
STATISTICS |= {"acceptance_rate": np.mean, "step_size": np.min, "n_steps": np.max}


@dataclass(frozen=True)
class Sampler:
    """How long to sample."""

    draws: int
    tune: int
    chains: int
    target_accept: float

    def __post_init__(self) -> None:
        # With less, R-hat and the tail that PSIS fits cannot be estimated.
        for name, least in (("draws", 50), ("tune", 50), ("chains", 2)):
            check_count(name, getattr(self, name), least)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1; got {self.target_accept!r}.")

    def run(
        self,
        density: Density,
        start: Floats,
        sd: Floats,
        coupled: bool,
        rng: Generator,
        shifts: Callable[[], Floats] | None = None,
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return (chain, draw, block, parameter) draws, and ArviZ's statistics of each.

        ``start`` and ``sd`` are rough, and (block, parameter). Where ``sd`` is 0 there is no
        parameter. If the blocks are ``coupled``, only the sum of their log densities counts.
        ``shifts`` draws one for each block, chain and parameter, as likely as its opposite.
        """
        chains = _Chains(density, start, sd, coupled, self.chains, rng)
        step = (longest := np.full((len(start), 1), LONGEST_STEP)) / 2
        counts = np.diff(np.round(self.tune * np.array([0, *WINDOWS, 1]))).astype(int)
        for window, count in enumerate([CLIMBS, *counts]):
            visited = []
            for i in range(count):
                if shifts and window > 1:
                    chains.hop(shifts())
                accepted = chains.glide(step, climbing=not window)["acceptance_rate"]
                excess = accepted.mean(axis=1, keepdims=True) - self.target_accept
                # A rare wild trajectory hardly moves the mean, but shows a funnel: stay slow.
                wild = (window >= len(WINDOWS)) & (accepted < 1e-3).any(axis=1, keepdims=True)
                longest = np.where(wild, np.maximum(0.8 * longest, LONGEST_STEP / 4), longest)
                step = np.minimum(step * np.exp(2 * excess / (i + 4) ** 0.6), longest)
                force = np.where(np.isfinite(chains.force), chains.force, 0)
                visited.append((chains.z, force - chains.z))
            if 0 < window < len(counts):
                chains.adapt(*(np.hstack(each) for each in zip(*visited, strict=True)))
        jumped = np.mean([chains.jump() for _ in range(count)], axis=(0, 2))[:, None]
        chains.duration = chains.duration * (1 + WITH_JUMPS * jumped)

        theta, rows = np.empty((self.chains, self.draws, *start.shape)), []
        for i in range(self.draws):
            chains.jump()
            if shifts:
                chains.hop(shifts())
            rows.append(chains.glide(step))
            theta[:, i] = chains.theta(chains.z).swapaxes(0, 1)
        return theta, {k: over([row[k] for row in rows], 1).T for k, over in STATISTICS.items()}


class _Chains:
    """Points ``z``, (block, chain, parameter), in units in which the approximation is N(0, I)."""

    def __init__(
        self, density: Density, start: Floats, sd: Floats, coupled: bool, n: int, rng: Generator
    ) -> None:
        self.density, self.coupled, self.rng, self.free = density, coupled, rng, sd[:, None] > 0
        self.centre, self.root = start[:, None], np.eye(sd.shape[1]) * (sd[:, None] + ~self.free)
        self.z = START_SPREAD * rng.uniform(-1, 1, (len(start), n, sd.shape[1])) * self.free
        # A chain that began where there is no density could never leave, so it retreats.
        for _ in range(RETREATS):
            self.z[~np.isfinite(self.evaluate(self.z)[0])] /= 4
        self.lp, self.force = self.evaluate(self.z)
        self.duration, self.slowness = np.full((2, len(start), 1), [[[DURATION]], [[1.0]]])

    def theta(self, z: Floats) -> Floats:
        return self.centre + z @ self.root

    def evaluate(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the log density, and its gradient less that of the approximation."""
        lp, gradient = self.density(self.theta(z))
        return lp, gradient @ self.root.mT + z

    def glide(self, longest: Floats, climbing: bool = False) -> dict[str, Floats]:
        """Follow one trajectory, and return its ``STATISTICS`` as (block, chain)."""
        # Long trajectories vary widely, or a quick parameter could always end where it began.
        time = self.duration * (1 - JITTER + 2 * self.rng.random() * (self.slowness - 1 + JITTER))
        n_steps = int(min(np.ceil((time / longest).max()), MOST_STEPS))
        step = np.minimum(time / n_steps, longest)[..., None]
        turn, momentum = np.exp(-1j * step), self.rng.normal(size=self.z.shape) * self.free
        state = self.z + 1j * (momentum + step / 2 * self.force)
        for left in reversed(range(n_steps)):
            state *= turn
            lp, force = self.evaluate(state.real)
            state.imag += (step if left else step / 2) * force
        before, after = _square(momentum) / 2 - self.lp, _square(state.imag) / 2 - lp
        loss = np.minimum(after - before, self.lp - lp) if climbing else after - before
        moved, loss = self.decide(state.real, lp, force, loss)
        return {
            "lp": self.lp,
            "energy": np.where(moved, after, before),
            "diverging": loss > DIVERGENCE,
            "acceptance_rate": np.exp(-loss),
            "step_size": step[..., 0] + np.zeros(lp.shape),
            "n_steps": np.full(lp.shape, n_steps),
        }

    def jump(self) -> Mask:
        """Propose points from a multivariate t, and return which were accepted."""
        z = self.rng.normal(size=self.z.shape) * self.free
        z /= np.sqrt(self.rng.chisquare(JUMP_DF, (*self.lp.shape, 1)) / JUMP_DF)
        lp, force = self.evaluate(z)
        rarer = np.log((JUMP_DF + _square(z)) / (JUMP_DF + _square(self.z)))
        rarer *= (JUMP_DF + self.free.sum(axis=2)) / 2
        return self.decide(z, lp, force, self.lp - lp - rarer)[0]

    def hop(self, shift: Floats) -> None:
        """Propose to add a shift to the parameters."""
        z = self.z + shift @ self.inverse
        lp, force = self.evaluate(z)
        self.decide(z, lp, force, self.lp - lp)

    def decide(self, z: Floats, lp: Floats, force: Floats, loss: Floats) -> tuple[Mask, Floats]:
        """Move with probability exp(−loss). Return who moved, and the loss from 0 to ∞."""
        loss = loss.sum(axis=0, keepdims=True) if self.coupled else loss
        loss = np.where(np.isfinite(loss), np.maximum(loss, 0), np.inf)
        moved = self.rng.exponential(size=loss.shape) > loss
        self.z, self.lp = np.where(moved[..., None], z, self.z), np.where(moved, lp, self.lp)
        self.force = np.where(moved[..., None], force, self.force)
        return moved, loss

    def adapt(self, points: Floats, gradients: Floats) -> None:
        """Fit the approximation to the points visited, and to the gradients there.

        Its covariance S solves S·cov(gradients)·S = cov(points). For a normal posterior that is
        right even before the chains have mixed.
        """
        mean, spread = points.mean(axis=1, keepdims=True), _covariance(points)
        half = _power(spread, 0.5)
        change = _power(half @ _power(half @ _covariance(gradients) @ half, -0.5) @ half, 0.5)
        variance = (spread @ self.root * self.root).sum(axis=1)
        self.centre, self.root = self.theta(mean), change @ self.root
        self.z, self.inverse = (self.z - mean) @ np.linalg.inv(change), np.linalg.inv(self.root)
        self.lp, self.force = self.evaluate(self.z)
        # A parameter that spreads further than the approximation takes longer to cross.
        excess = (variance / _square(self.root.mT)).max(axis=1, keepdims=True).clip(1, 100)
        self.slowness = (excess.max() if self.coupled else excess) ** 0.75


def _square(vectors: Floats) -> Floats:
    return np.vecdot(vectors, vectors)


def _covariance(points: Floats) -> Floats:
    """Return the covariance of each block's points, drawn towards the identity."""
    _, count, size = points.shape
    centred = points - points.mean(axis=1, keepdims=True)
    return (centred.mT @ centred + MEMORY * np.eye(size)) / (count + MEMORY)


def _power(matrices: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    values = values.clip(1e-14 * values[:, -1:])  # rounding can make the least negative
    return vectors * values[:, None] ** power @ vectors.mT
