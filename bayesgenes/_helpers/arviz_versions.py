"""Everything that differs between ArviZ 0.23 and 1.x. ArviZ is imported on first use."""

import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from bayesgenes._helpers.arrays import Floats

# An ``InferenceData`` under ArviZ 0.23 and an xarray ``DataTree`` under 1.x.
Inference = Any


class Convergence(NamedTuple):
    """R-hat and bulk effective sample size by variable, without the chain and draw axes."""

    r_hat: dict[str, Floats]
    ess: dict[str, Floats]


def convergence(draws: Mapping[str, Floats]) -> Convergence:
    """Return rank-normalised split R-hat and bulk ESS of arrays shaped (chain, draw, ...).

    R-hat is NaN for a quantity that never moves, and needs two chains or more.
    """
    az = _arviz()
    posterior = inference({"posterior": {k: np.asarray(v, float) for k, v in draws.items()}})
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat, ess = az.rhat(posterior), az.ess(posterior, method="bulk")
    return Convergence(
        {name: r_hat[name].to_numpy() for name in draws},
        {name: ess[name].to_numpy() for name in draws},
    )


def inference(
    groups: Mapping[str, Mapping[str, Any]],
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
) -> Inference:
    """Build ArviZ's container from ``{group: {variable: array}}``."""
    az = _arviz()
    labels = {"coords": coords, "dims": {name: list(d) for name, d in (dims or {}).items()}}
    with warnings.catch_warnings():
        # ArviZ guesses that axes are swapped when there are more chains than draws.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension")
        return az.from_dict(**groups, **labels) if _is_old(az) else az.from_dict(groups, **labels)


def leave_out_weights(log_likelihood: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """Return the Pareto-smoothed weights that remove each unit from a posterior, and Pareto k.

    ``log_likelihood`` and the normalised log weights are shaped (draw, unit). ``efficiency`` is
    the effective sample size divided by the number of draws.
    """
    az = _arviz()
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # The caller acts on Pareto k itself.
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        if _is_old(az):
            log_weights, k = az.psislw(-log_likelihood.T, reff=efficiency)
            return log_weights.T, k
        data = inference({"log_likelihood": {"x": log_likelihood[None]}}, dims={"x": ["unit"]})
        try:
            loo = az.loo(data, pointwise=True, reff=efficiency)
        except ValueError as error:
            # A stuck chain leaves no tail to fit. ArviZ 0.23 gives an infinite k for that.
            if "tail" not in str(error):
                raise
            return log_softmax(-log_likelihood, axis=0), np.full(log_likelihood.shape[1], np.inf)
    return loo.log_weights.transpose(..., "unit").to_numpy()[0], loo.pareto_k.to_numpy()


def _is_old(az: ModuleType) -> bool:
    return az.__version__.startswith("0.")


def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        # 0.23 announces the changes of 1.0 on import, and this module already allows for them.
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        import arviz

    return arviz
