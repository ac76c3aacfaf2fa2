"""How one gene is distributed in a class: per-gene evidence and predictive densities."""

from collections.abc import Callable
from typing import Any

from bayesgenes._helpers.names import by_name
from bayesgenes._helpers.protocols import completed, required
from bayesgenes.models.counts import Counts
from bayesgenes.models.discrete import Discrete
from bayesgenes.models.factors import Factors
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.per_class_variance import PerClassVariance
from bayesgenes.models.plug_ins import MeanSD
from bayesgenes.models.protocol import Model
from bayesgenes.models.robust_estimates import Huber, MedianMAD, Trimmed
from bayesgenes.models.student import Student

MODELS: dict[str, Callable[[], Model]] = {
    "gaussian": Gaussian,
    "factors": Factors,
    "per-class-variance": PerClassVariance,
    "student": Student,
    "discrete": Discrete,
    "counts": Counts,
    "mean-sd": MeanSD,
    "median-mad": MedianMAD,
    "trimmed": Trimmed,
    "huber": Huber,
}


def model_for(model: Any) -> Model:
    """Return the model that a name or an object stands for."""
    remedy = "Wrap a location-and-scale function in bg.plug_in."
    model = required("model", by_name("model", model, MODELS), "fit", remedy)
    return completed(model, Model, has_evidence=None)  # only its fit will tell
