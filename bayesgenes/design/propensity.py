"""What covariates say of the class before any gene is seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats


@dataclass(frozen=True, eq=False)
class Propensity:
    """log p(class | z) − log p(class) = ``intercepts`` + z ``slopes``, up to a constant."""

    intercepts: Floats  # (classes,)
    slopes: Floats  # (columns, classes)

    @classmethod
    def learn(cls, Z: Floats, outcome: Any, prior_sd: float) -> "Propensity":
        """Fit a logistic regression whose slopes have a normal prior."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        present, counts = np.unique(outcome.codes, return_counts=True)
        fitted = np.zeros((1 + Z.shape[1], len(outcome.labels)))
        if len(present) > 1:
            model = LogisticRegression(C=prior_sd**2, solver="newton-cholesky", tol=1e-10)
            model.fit(Z, outcome.codes)
            # Of two classes, scikit-learn gives only the second's coefficients.
            fitted[:, present[-len(model.coef_) :]] = np.vstack([model.intercept_, model.coef_.T])
            fitted[0, present] -= np.log(counts)
        return cls(fitted[0], fitted[1:])

    def log_odds(self, Z: Floats) -> Floats:
        """Return (samples, classes) terms to add to the log priors."""
        return self.intercepts + Z @ self.slopes
