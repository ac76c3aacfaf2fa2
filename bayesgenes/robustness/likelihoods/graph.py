"""One PyMC model for each likelihood, compiled once for any number of genes and samples."""

import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.compile.mode import Mode
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.names import name_of
from bayesgenes.robustness.likelihoods.columns import Columns
from bayesgenes.robustness.likelihoods.families import BUILT_IN, Likelihood

# Where each parameter is in a row of `theta`. Class offsets follow, then the likelihood's own.
CENTRE, LOG_VARIANCE, FIRST_OFFSET = 0, 1, 2
# Of the Student-t that stands in for the flat prior on the centre, where one must be proper.
CENTRE_DF = 4

# Functions that see thousands of draws in one call gain nothing from a compiler. Only the rewrites
# for numerical stability are on: others merge products into operations that NumPy does not have.
_NUMPY = Mode(
    "py",
    RewriteDatabaseQuery(
        include=["merge", "ShapeOpt", "stabilize"],
        extra_rewrites=[(in2out(local_remove_check_parameter), 0.5)],
    ),
)

_DATA = ("x", "fitted", "membership", "prior_variance", "prior_df", "effect_scale", "tail_power")

_recent: deque["Graph"] = deque(maxlen=32)
# A compiled function reads its data from the model, so only one thread may use it at a time.
_lock = threading.RLock()


def build(likelihood: Likelihood, n_classes: int, centre_scale: float | None = None) -> pm.Model:
    """Return the model of ``Gaussian`` with other errors, holding placeholder data.

    With the offsets δ made to sum to zero, their mean is absorbed by the flat prior on the centre.
    ``centre_scale`` replaces that prior by a proper one, for samplers that start from the prior.
    """
    # Sizes of 1 would be taken to broadcast. Bounds are kept by transforms, and PyMC's own check
    # would give every column a density of zero because of one.
    with pm.Model(check_bounds=False, model=None) as model:
        x = pm.Data("x", np.zeros((3, 2)), dims=("sample", "gene"))
        fitted = pm.Data("fitted", np.ones((3, 2)), dims=("sample", "gene"))
        membership = pm.Data("membership", np.zeros((3, n_classes)))
        prior_variance = pm.Data("prior_variance", np.ones(2), dims="gene")
        df, effect_scale, tail_power = (
            pm.Data(name, np.float64(1)) for name in ("prior_df", "effect_scale", "tail_power")
        )

        if centre_scale is None:
            centre = pm.Flat("centre", dims="gene")
        else:
            centre = pm.StudentT("centre", nu=CENTRE_DF, sigma=centre_scale, dims="gene")
        variance = pm.InverseGamma("variance", df / 2, df * prior_variance / 2, dims="gene")
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))
        spread = sigma[:, None] * effect_scale / np.sqrt(2)
        offset = pm.ZeroSumNormal("offset", spread, shape=(x.shape[1], n_classes))
        mean = pm.Deterministic("mean", centre[:, None] + offset)
        pm.Deterministic("effect", mean[:, 1:] - mean[:, :1])

        errors = likelihood(pt.dot(membership, mean.T), sigma)
        _check_contract(likelihood, model, errors)
        pointwise = pm.logp(errors, x)
        tails = sum(pm.logp(rv, rv) for rv in own_parameters(model))
        pm.Potential("data", (fitted * pointwise).sum(axis=0) + (tail_power - 1) * tails)
    model.errors, model.pointwise = errors, pointwise
    return model


def own_parameters(model: pm.Model) -> list[Any]:
    """Return the variables that the likelihood declared."""
    return [rv for rv in model.free_RVs if rv.name not in ("centre", "variance", "offset")]


def load(model: pm.Model, columns: Columns) -> None:
    """Put new data in the model."""
    values = (
        np.where(columns.fitted, columns.x, 0.0),
        columns.fitted.astype(float),
        np.eye(columns.n_classes)[columns.y],
        columns.variance,
        *np.array([columns.df, columns.effect_scale, columns.tail_power], float),
    )
    pm.set_data(dict(zip(_DATA, values, strict=True)), model=model)


def graph_of(likelihood: Likelihood, n_classes: int) -> "Graph":
    """Return the compiled functions of a likelihood, reusing those of an equal model.

    A user's models are compared, not the function: it may read a variable that has since changed.
    """
    with _lock:
        if likelihood in BUILT_IN.values():
            return _built_in(likelihood, n_classes)
        new = Graph(build(likelihood, n_classes), n_classes)
        for old in _recent:
            if new.equals(old):
                return old
        _recent.append(new)
        return new


@cache
def _built_in(likelihood: Likelihood, n_classes: int) -> "Graph":
    return Graph(build(likelihood, n_classes), n_classes)


@contextmanager
def without_blas_warning() -> Iterator[None]:
    """PyTensor warns when it finds no BLAS, which these small models do not need."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


class Graph:
    """A model's functions of ``theta``, which has one row of unconstrained values per column."""

    def __init__(self, model: pm.Model, n_classes: int) -> None:
        self.model, self.n_classes = model, n_classes
        self.names = [value.name for value in model.value_vars]
        self.first_own = FIRST_OFFSET + n_classes - 1
        self._terms = model.logp(sum=False)
        data = [model[name] for name in _DATA]
        self._inputs = [*model.value_vars, *data, *model.dim_lengths.values()]

    def equals(self, other: "Graph") -> bool:
        return (
            (self.n_classes, self.names) == (other.n_classes, other.names)
            and len(self._inputs) == len(other._inputs)
            and equal_computations(self._terms, other._terms, self._inputs, other._inputs)
        )

    @contextmanager
    def holding(self, columns: Columns) -> Iterator[None]:
        """Reserve the model, with these data in it."""
        with _lock, self.model, without_blas_warning():
            load(self.model, columns)
            yield

    def to_point(self, theta: Floats) -> dict[str, Floats]:
        """Split ``theta`` into PyMC's variables."""
        offsets = theta[:, FIRST_OFFSET : self.first_own]
        parts = [*theta.T[:FIRST_OFFSET], offsets, *theta.T[self.first_own :]]
        return {name: part.copy() for name, part in zip(self.names, parts, strict=True)}

    def from_point(self, point: dict[str, Floats]) -> Floats:
        return np.column_stack([point[name] for name in self.names])

    @cached_property
    def gradient(self) -> Any:
        """The log density and its gradient, for NUTS. Raveled inputs would fix their sizes."""
        return self.model.logp_dlogp_function(
            ravel_inputs=False, initial_point=self.model.initial_point(0), trust_input=True
        )

    @cached_property
    def own_start(self) -> Floats:
        """Where PyMC would start the likelihood's own parameters."""
        with _lock:
            return self.from_point(self.model.initial_point(0))[0, self.first_own :]

    def log_joint(self, columns: Columns, theta: Floats) -> Floats:
        """Return each column's unnormalised log posterior density; −inf where it overflows."""
        log_joint = self._call(self._log_joint, columns, theta)[0]
        return np.where(np.isfinite(log_joint), log_joint, -np.inf)

    def pointwise(self, columns: Columns, theta: Floats) -> Floats:
        """Return the log likelihood of each cell: (samples, columns)."""
        return self._call(self._pointwise, columns, theta)[0]

    def parameters(self, columns: Columns, theta: Floats) -> dict[str, Floats]:
        """Return class means, effects, σ and the likelihood's own, with columns first."""
        names = [variable.name for variable in self._reported]
        return dict(zip(names, self._call(self._parameters, columns, theta), strict=True))

    def simulate(self, columns: Columns, theta: Floats, seed: int) -> Floats:
        """Draw one new value for each cell."""
        with self.holding(columns):
            function = self._compile([self.model.errors], random_seed=seed)
        return self._call(function, columns, theta)[0]

    @property
    def _reported(self) -> list[Any]:
        return [self.model[name] for name in ("mean", "effect", "sigma")] + own_parameters(
            self.model
        )

    @cached_property
    def _log_joint(self) -> Any:
        return self._compile([sum(self._terms)])

    @cached_property
    def _pointwise(self) -> Any:
        return self._compile([self.model.pointwise])

    @cached_property
    def _parameters(self) -> Any:
        return self._compile(self._reported)

    def _compile(self, outputs: list[Any], **options: Any) -> Any:
        with self.model:
            outputs = self.model.replace_rvs_by_values(outputs)
            return pm.compile(
                self.model.value_vars, outputs, mode=_NUMPY, on_unused_input="ignore", **options
            )

    def _call(self, function: Any, columns: Columns, theta: Floats) -> list[Floats]:
        with self.holding(columns), np.errstate(all="ignore"):
            return function(*self.to_point(theta).values())


def _check_contract(likelihood: Likelihood, model: pm.Model, errors: Any) -> None:
    whose = f"The likelihood {name_of(likelihood)!r}"
    if not isinstance(errors, pt.TensorVariable) or errors in model.basic_RVs or errors.ndim != 2:
        raise ValueError(
            f"{whose} must return an unnamed distribution of its location and scale, such as "
            f"pm.Logistic.dist(location, scale); got {errors!r}."
        )
    if model.potentials or model.observed_RVs:
        raise ValueError(f"{whose} adds a potential or observed variable; use priors alone.")
    for rv in own_parameters(model):
        if tuple(model.named_vars_to_dims.get(rv.name, ())) != ("gene",) or "int" in rv.dtype:
            raise ValueError(
                f"{whose} declares {rv.name!r}, which must be continuous and have dims='gene': "
                "genes are fitted independently, by NUTS."
            )
