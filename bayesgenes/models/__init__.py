"""How one gene is distributed in a class: per-gene evidence and predictive densities."""

from collections.abc import Callable

from bayesgenes.models.counts import Counts
from bayesgenes.models.discrete import Discrete
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.per_class_variance import PerClassVariance
from bayesgenes.models.plug_ins import MeanSD
from bayesgenes.models.protocol import Model
from bayesgenes.models.robust_estimates import Huber, MedianMAD, Trimmed
from bayesgenes.models.student import Student

MODELS: dict[str, Callable[[], Model]] = {
    "gaussian": Gaussian,
    "per-class-variance": PerClassVariance,
    "student": Student,
    "discrete": Discrete,
    "counts": Counts,
    "mean-sd": MeanSD,
    "median-mad": MedianMAD,
    "trimmed": Trimmed,
    "huber": Huber,
}
