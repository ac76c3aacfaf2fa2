"""The prior on a gene's dispersion, learnt across genes as a trend in their abundance."""

from dataclasses import dataclass

import numpy as np

from bayesgenes._helpers.arrays import Floats

# The prior before any learning: biological variation of about 30%, give or take a factor of two.
TYPICAL, SPREAD = float(np.log(0.1)), 1.5
# Genes are never held closer to the trend than this, however alike they seem. DESeq2 uses the same.
LEAST_SPREAD = 0.5
# The trend stays well inside the grid on which dispersions are integrated.
LOWEST, HIGHEST = -7.0, 3.5
# EM stops after this many steps, or when no gene's prior moves by more than this.
_EM_STEPS, _SETTLED = 30, 1e-3


@dataclass(frozen=True)
class DispersionPrior:
    """log φ ~ N(trend, ``spread``²). The trend is quadratic in log abundance within its limits."""

    coefficients: tuple[float, ...] = (TYPICAL, 0.0, 0.0)
    spread: float = SPREAD
    limits: tuple[float, float] = (0.0, 0.0)

    def centre(self, abundance: Floats) -> Floats:
        """Return the prior mean of log φ for genes with these mean counts."""
        return np.clip(_basis(abundance, self.limits) @ self.coefficients, LOWEST, HIGHEST)

    @classmethod
    def learn(cls, abundance: Floats, nodes: Floats, log_likelihood: Floats) -> "DispersionPrior":
        """Maximise the marginal likelihood by EM, given each gene's at some values of log φ."""
        low, high = np.quantile(np.log(abundance), [0.02, 0.98])
        basis = _basis(abundance, (low, high))
        # A little ridge keeps the trend flat when all genes are about equally abundant.
        solver = np.linalg.solve(basis.T @ basis + np.diag([0.0, 1.0, 1.0]), basis.T)
        centre, spread = np.full(len(abundance), TYPICAL), SPREAD
        powers = nodes ** np.arange(3)[:, None]
        relative = np.maximum(log_likelihood.T - log_likelihood.max(axis=1), -200.0, order="C")
        for _ in range(_EM_STEPS):
            log_weight = relative - ((nodes[:, None] - centre) * (0.5**0.5 / spread)) ** 2
            mass, first, second = powers @ np.exp(log_weight)
            coefficients, before = solver @ (first / mass), (centre, spread)
            centre = np.clip(basis @ coefficients, LOWEST, HIGHEST)
            variance = np.mean((second - 2 * centre * first) / mass + centre**2)
            spread = max(float(np.sqrt(variance)), LEAST_SPREAD)
            if max(np.abs(centre - before[0]).max(), abs(spread - before[1])) < _SETTLED:
                break
        return cls(tuple(coefficients.tolist()), spread, (float(low), float(high)))


def _basis(abundance: Floats, limits: tuple[float, float]) -> Floats:
    level = np.clip(np.log(np.maximum(abundance, 1e-9)), *limits) - sum(limits) / 2
    return np.column_stack([np.ones(len(level)), level, level * level])
