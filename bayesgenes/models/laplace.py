"""The evidence of a generalised linear model under a design, by Laplace's method.

At each value of a log scale or dispersion t, iteratively reweighted least squares finds the mode of
the coefficients. Its last step is a normal model, whose integral the sums of products give. Three
values of t about its mode then give the integral over t.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.models.protocol import Fit
from bayesgenes.training.sums import Linear, Sums

STEP = 0.5
# Reweighting stops when a step is under 0.1 posterior SDs, and that step's gain is added.
_TOLERANCE = 1e-2
_MOST_STEPS, _MOST_MOVES = 50, 60


@dataclass(frozen=True, eq=False)
class DesignFit(Fit):
    """Evidence alone. Classifiers predict from a fit to samples with the design removed."""

    log_null: Floats = field()
    log_bf: Floats = field()


class Regressions(ABC):
    """Some genes under one design. A subclass supplies the likelihood and the priors.

    Attributes
    ----------
    linear : the design matrix, whose first ``len(nuisance)`` columns are not the classes
    eta : (samples, genes) the linear predictor, which each fit takes on from the last
    nuisance : (columns,) prior precisions; 0 for a flat prior
    group_precision : (genes,) that of the group effects
    kappas, log_weights : the class offsets' prior is a mixture of normals of these precisions
    longest_step : by how much one step may change the linear predictor
    """

    linear: Linear
    eta: Floats
    nuisance: Floats
    group_precision: Floats
    kappas: Floats
    log_weights: Floats = np.zeros(1)
    longest_step = np.inf

    @abstractmethod
    def working(self, t: Floats, genes: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """At ``eta``: the log likelihood, weights, working residuals and their unit.

        Residuals and priors are in that unit, and the log likelihood leaves out its Jacobian.
        """

    @abstractmethod
    def log_prior(self, t: Floats, genes: Indices) -> Floats:
        """Return the log prior density of t."""

    def evidence(self, t: Floats) -> tuple[Floats, Floats, Floats]:
        """Return log p(x) of the null and of the class model, and the latter's mode of t."""
        linked, t = self._over_t(t, linked=True)
        return self._over_t(t, linked=False)[0], linked, t

    def log_likelihood(self, t: Floats, genes: Indices, linked: bool = True) -> Floats:
        """Integrate out the coefficients, at one value of t for each of these genes."""
        heights, active = np.empty(len(genes)), np.arange(len(genes))
        for _ in range(_MOST_STEPS):
            heights[active], _, length = self.step(t[active], genes[active], linked)
            if not len(active := active[length > _TOLERANCE]):
                break
        return heights

    def step(self, t: Floats, genes: Indices, linked: bool) -> tuple[Floats, Sums, Floats]:
        """Reweight once; return the log integral, the sums of the classes and the step's length."""
        q, Z = len(self.nuisance), self.linear.Z
        n_classes = (Z.shape[1] - q) * linked
        Z = Z[:, : q + n_classes, :, genes if Z.shape[-1] > 1 else slice(None)]
        linear, precision = self.linear._replace(Z=Z), self.group_precision[None, genes]
        height, W, residual, unit = self.working(t, genes)
        eta = self.eta[:, genes] / unit
        sums = linear.sums(z := eta + residual, W, precision)
        sums = sums.with_prior(np.append(self.nuisance, np.zeros(n_classes)))
        widest = np.append(np.zeros(q), np.full(n_classes, self.kappas.min()))
        move = linear.fitted(z, W, precision, sums.with_prior(widest).coefficients()[:, 0, 0]) - eta
        shortening = np.maximum(np.abs(move).max(axis=0) / self.longest_step, 1)
        self.eta[:, genes] += move * (unit / shortening)

        classes = sums.eliminate(q)
        kappas, log_weights = (self.kappas, self.log_weights) if linked else ([0.0], np.zeros(1))
        ends = [classes.with_prior(np.full(n_classes, kappa)).eliminate() for kappa in kappas]
        by_kappa = [
            weight - (e.xtx + e.log_det) / 2 for weight, e in zip(log_weights, ends, strict=True)
        ]
        df = classes.n[0, 0]
        height += np.logaddexp.reduce(by_kappa)[0, 0] + (W * residual**2).sum(axis=0) / 2
        height += (np.count_nonzero(W, axis=0) - df) / 2 * np.log(2 * np.pi) - df * np.log(unit)
        return height, classes, (W * move**2).sum(axis=0)

    def _over_t(self, start: Floats, linked: bool) -> tuple[Floats, Floats]:
        def height(t: Floats, genes: Indices) -> Floats:
            return self.log_likelihood(t, genes, linked) + self.log_prior(t, genes)

        t, genes = start.copy(), np.arange(len(start))
        middle, below, above = (height(t + shift, genes) for shift in (0, -STEP, STEP))
        for _ in range(_MOST_MOVES):
            if not len(genes := np.flatnonzero(np.maximum(below, above) > middle)):
                break
            up = above[genes] > below[genes]
            t[genes] += np.where(up, STEP, -STEP)
            new = height(t[genes] + np.where(up, STEP, -STEP), genes)
            below[genes], middle[genes], above[genes] = np.where(
                up, (middle[genes], above[genes], new), (new, below[genes], middle[genes])
            )
        # Through the three heights goes a − b·t − c·exp(−t), a log variance's likelihood.
        c = np.maximum(2 * middle - below - above, 1e-3) / (2 * np.cosh(STEP) - 2)
        b = np.clip(c * np.sinh(STEP) - (above - below) / 2, c * STEP / 2, 2 * c * STEP) / STEP
        shift = np.log(c / b)
        return middle + c - b - b * shift + np.log(2 * np.pi / b) / 2, t + shift
