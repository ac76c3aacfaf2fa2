"""What the null and the class model leave unexplained: all that a gene's normal evidence needs."""

from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, compiled
from bayesgenes._helpers.moments import Moments


class Regression(NamedTuple):
    """A linear model's sums of squares, with class offsets δ ~ N(0, σ²/κ) integrated out.

    With I the information on δ and s its score, both after the nuisance is eliminated:

    Attributes
    ----------
    df, variance : (genes,) the degrees of freedom that the nuisance leaves, and T/df at ρ = 0
    total : (ρ, genes) T, the sum of squares that it leaves
    residual : (ρ, genes) T − s'(I + κ)⁻¹s
    occam : (ρ, genes) 1/|1 + I/κ|; exactly 1 for a gene whose classes cannot be compared
    log_weight : (ρ, genes) the prior of ρ, less half the log determinant of the nuisance. None if
        that is a lone mean, whose determinant is df + 1.
    """

    df: Floats
    variance: Floats
    total: Floats
    residual: Floats
    occam: Floats
    log_weight: Any = None

    @classmethod
    def of(cls, moments: Moments, kappa: float) -> "Regression":
        """The case of independent samples, in which the equations are diagonal."""
        out, classes = np.empty((5, 1, moments.count.shape[1])), tuple(range(len(moments.count)))
        _diagonal(moments.count, moments.mean, moments.ss, classes, kappa, out[:, 0])
        return cls(out[0, 0], out[4, 0], out[1], out[2], out[3])


@compiled
def _diagonal(
    count: Floats, mean: Floats, ss: Floats, classes: tuple[int, ...], kappa: float, out: Floats
) -> None:
    """Class mean c varies about μ with weight n_c under the null, and else w_c = n_c κ/(n_c + κ).

    The length of a tuple is known when compiling, so the loop over genes is vectorised.
    """
    for g in range(len(count[0])):
        n = weight = within = origin = first = second = shrunk_first = shrunk_second = 0.0
        occam = 1.0
        for c in range(len(classes)):
            size, pull = count[c, g], kappa / (count[c, g] + kappa)
            origin = origin if n else mean[c, g]  # distances from a class mean lose no precision
            distance = mean[c, g] - origin
            n, weight, within = n + size, weight + size * pull, within + ss[c, g]
            first, shrunk_first = first + size * distance, shrunk_first + size * distance * pull
            second += size * distance * distance
            shrunk_second += size * distance * distance * pull
            occam *= pull
        df = max(n - 1, 1.0)
        per_df = 1 / max(n * weight * df, 1e-300)  # one division serves for 1/n, 1/Σw and 1/df
        inverse = per_df * df
        total = within + second - first * first * (inverse * weight)
        occam *= n * n * inverse
        out[0, g], out[1, g], out[4, g] = max(n - 1, 0.0), total, total * (per_df * n * weight)
        out[2, g] = within + shrunk_second - shrunk_first * shrunk_first * (inverse * n)
        out[3, g] = max(occam, 1e-300) if (total > 0) & (occam < 1 - 1e-12) else 1.0
