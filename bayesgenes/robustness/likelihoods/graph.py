"""One PyMC model for each likelihood, compiled once for any number of genes and samples."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.compile.mode import Mode
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods import pairs
from bayesgenes.robustness.likelihoods.columns import Columns, Layout
from bayesgenes.robustness.likelihoods.families import BUILT_IN, Likelihood
from bayesgenes.robustness.likelihoods.model import build, data_of

# Where each parameter is in a row of `theta`. Class offsets follow, then the weights of the terms,
# τ/σ, the likelihood's own, and last the groups' levels.
CENTRE, LOG_VARIANCE, FIRST_OFFSET = 0, 1, 2

# Functions that see thousands of draws in one call gain nothing from a compiler. Only the rewrites
# for numerical stability are on: others merge products into operations that NumPy does not have.
_NUMPY = Mode(
    "py",
    RewriteDatabaseQuery(
        include=["merge", "ShapeOpt", "stabilize"],
        extra_rewrites=[(in2out(local_remove_check_parameter), 0.5)],
    ),
)

_recent: deque["Graph"] = deque(maxlen=32)
# A compiled function reads its data from the model, so only one thread may use it at a time.
_lock = threading.RLock()


class Draws(NamedTuple):
    """``theta`` is (chain, draw, column, parameter), ``shared`` (chain, draw, parameter)."""

    theta: Floats
    shared: Floats
    statistics: dict[str, Floats]

    def of(self, column: int) -> Floats:
        """Return one column's draws from all chains: (draw, parameter)."""
        return np.concatenate(self.theta[:, :, column])


def graph_of(likelihood: Likelihood, layout: Layout) -> "Graph":
    """Return the compiled functions of a likelihood, reusing those of an equal model.

    A user's models are compared, not the function: it may read a variable that has since changed.
    """
    with _lock:
        if likelihood in BUILT_IN.values():
            return _built_in(likelihood, layout)
        new = Graph(likelihood, layout)
        for old in _recent:
            if new.equals(old):
                return old
        _recent.append(new)
        return new


@cache
def _built_in(likelihood: Likelihood, layout: Layout) -> "Graph":
    return Graph(likelihood, layout)


@contextmanager
def without_blas_warning() -> Iterator[None]:
    """PyTensor warns when it finds no BLAS, which these small models do not need."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield


class Graph:
    """A model's functions of ``theta``, which has one row of unconstrained values per column."""

    def __init__(self, likelihood: Likelihood, layout: Layout) -> None:
        # Placeholders. Sizes of 1 would be taken to broadcast.
        design = np.ones((3, 2 * layout.has_terms)), np.ones((3, 2 * layout.paired))
        values, limit = np.zeros((3, 2)), np.zeros(2) if layout.censored else None
        y = np.zeros(3, np.intp)
        columns = Columns(values, y, layout.n_classes, 1.0, 1.0, np.ones(2), *design, limit)
        self.layout, (model, self.parts) = layout, build(likelihood, columns)
        self.model, self.names = model, [value.name for value in model.value_vars]
        self.own, self.shared = (
            [model.rvs_to_values[rv].name for rv in rvs]
            for rvs in (self.parts.own, self.parts.shared)
        )
        self._by_gene = [name for name in self.names if name not in self.shared]
        self._by_gene.sort(key=lambda name: name == "group_level")
        self._terms = model.logp(sum=False)
        data = [model[name] for name in data_of(columns)]
        self._inputs = [*model.value_vars, *data, *model.dim_lengths.values()]

    def equals(self, other: "Graph") -> bool:
        return (
            (self.layout, self.names) == (other.layout, other.names)
            and len(self._inputs) == len(other._inputs)
            and equal_computations(self._terms, other._terms, self._inputs, other._inputs)
        )

    @contextmanager
    def holding(self, columns: Columns) -> Iterator[None]:
        """Reserve the model, with these data in it."""
        with _lock, self.model, without_blas_warning():
            pm.set_data(data_of(columns), model=self.model)
            yield

    def to_point(self, columns: Columns, theta: Floats) -> dict[str, Floats]:
        """Split ``theta``, and what the columns share, into PyMC's variables, in PyMC's order."""
        sizes = {
            "offset_zerosum__": columns.n_classes - 1,
            "term_weight": columns.terms.shape[1],
            "group_level": columns.pairs.shape[1],
        }
        parts, first = dict(zip(self.shared, columns.shared, strict=True)), 0
        for name in self._by_gene:
            parts[name] = (
                theta[:, first : first + sizes[name]] if name in sizes else theta[:, first]
            )
            first += sizes.get(name, 1)
        return {name: np.array(parts[name]) for name in self.names}

    def from_point(self, point: dict[str, Floats]) -> tuple[Floats, Floats]:
        """Return ``theta`` and the shared values."""
        theta = np.column_stack([point[name] for name in self._by_gene])
        return theta, np.array([point[name] for name in self.shared])

    @cached_property
    def gradient(self) -> Any:
        """The log density and its gradient, for NUTS. Raveled inputs would fix their sizes."""
        return self.model.logp_dlogp_function(
            ravel_inputs=False, initial_point=self.model.initial_point(0), trust_input=True
        )

    @cached_property
    def start(self) -> tuple[Floats, Floats]:
        """Where PyMC would start the likelihood's parameters: a gene's own, and the shared."""
        with _lock:
            point = self.model.initial_point(0)
        return np.array([point[name][0] for name in self.own]), self.from_point(point)[1]

    def log_joint(self, columns: Columns, theta: Floats) -> Floats:
        """Return each column's unnormalised log posterior density; −inf where it overflows."""
        log_joint = self._call(self._log_joint, columns, theta)[0]
        return np.where(np.isfinite(log_joint), log_joint, -np.inf)

    def log_marginal(self, columns: Columns, theta: Floats) -> Floats:
        """Return ``log_joint`` with the groups' levels, which ``theta`` lacks, integrated out."""
        if not self.layout.paired:
            return self.log_joint(columns, theta)
        theta = np.pad(theta, ((0, 0), (0, columns.pairs.shape[1])))
        prior = self._call(self._log_prior_but_levels, columns, theta)[0]
        total = prior + self.by_group(columns, theta).sum(axis=0)
        return np.where(np.isfinite(total), total, -np.inf)

    def pointwise(self, columns: Columns, theta: Floats) -> Floats:
        """Return the log likelihood of each cell, or 0 if it is not fitted: (samples, columns)."""
        return np.where(columns.fitted, self._call(self._pointwise, columns, theta)[0], 0.0)

    def by_group(self, columns: Columns, theta: Floats) -> Floats:
        """Return each group's log likelihood, with its effect integrated out: (groups, columns)."""
        location, sigma, tau, stride, origin = self._call(self._levels, columns, theta)
        point, fitted = self.to_point(columns, theta), columns.fitted

        def given(effect: Floats) -> Floats:
            point["group_level"] = effect.T / stride + origin
            return columns.pairs.T @ np.where(fitted, self._pointwise(*point.values())[0], 0.0)

        with self.holding(columns), np.errstate(all="ignore"):
            return pairs.integrate(given, columns.x - location, columns.pairs, sigma, tau)

    def parameters(self, columns: Columns, theta: Floats) -> dict[str, Floats]:
        """Return class means, effects, σ, the design's and the likelihood's, with columns first."""
        values = self._call(self._parameters, columns, theta)
        values = [np.full(columns.width, v) if np.ndim(v) == 0 else v for v in values]
        return dict(zip(self._reported, values, strict=True))

    def simulator(self, seed: int) -> Callable[[Columns, Floats], Floats]:
        """Return a function that draws one new value for each cell."""
        with _lock:
            function = self._compile([self.parts.errors], random_seed=seed)
        return lambda columns, theta: self._call(function, columns, theta)[0]

    def log_prior(self, columns: Columns, theta: Floats) -> Floats:
        """Return each column's log prior, with an equal part of the shared parameters'."""
        own, *shared = self._call(self._log_prior, columns, theta)
        return own + sum(shared) / columns.width

    def at_draws(
        self, function: Callable[[Columns, Floats], Any], columns: Columns, draws: Draws
    ) -> dict[str, Floats]:
        """Apply a function that returns named arrays, columns first, at every draw.

        The results are (chain, draw, column, ...).
        """
        shape, theta = draws.theta.shape[:2], np.concatenate(draws.theta)
        if self.shared:
            rows = zip(np.concatenate(draws.shared), theta, strict=True)
            parts = [function(replace(columns, shared=shared), row) for shared, row in rows]
        else:  # the draws of a gene can then stand side by side
            copies = (columns.take(np.full(len(theta), gene)) for gene in range(columns.width))
            parts = [function(each, theta[:, gene]) for gene, each in enumerate(copies)]
        axis = 0 if self.shared else 1
        stacked = {name: np.stack([part[name] for part in parts], axis) for name in parts[0]}
        return {name: each.reshape(*shape, *each.shape[1:]) for name, each in stacked.items()}

    @property
    def _reported(self) -> dict[str, Any]:
        return self.parts.reported | {rv.name: rv for rv in self.parts.own + self.parts.shared}

    def _sum_of_terms(self, *but: str) -> Any:
        names = [variable.name for variable in self.model.free_RVs + self.model.potentials]
        terms = (
            t for name, t in zip(names, self._terms, strict=True) if t.ndim and name not in but
        )
        return sum(term.sum(axis=1) if term.ndim == 2 else term for term in terms)

    @cached_property
    def _log_joint(self) -> Any:
        return self._compile([self._sum_of_terms()])

    @cached_property
    def _log_prior_but_levels(self) -> Any:
        return self._compile([self._sum_of_terms("group_level", "data")])

    @cached_property
    def _log_prior(self) -> Any:
        shared = [term for term in self._terms if not term.ndim]
        return self._compile([self._sum_of_terms("data"), *shared])

    @cached_property
    def _levels(self) -> Any:
        return self._compile(self.parts.levels)

    @cached_property
    def _pointwise(self) -> Any:
        return self._compile([self.parts.pointwise])

    @cached_property
    def _parameters(self) -> Any:
        return self._compile(list(self._reported.values()))

    def _compile(self, outputs: list[Any], **options: Any) -> Any:
        with self.model:
            outputs = self.model.replace_rvs_by_values(outputs)
            return pm.compile(
                self.model.value_vars, outputs, mode=_NUMPY, on_unused_input="ignore", **options
            )

    def _call(self, function: Any, columns: Columns, theta: Floats) -> list[Floats]:
        with self.holding(columns), np.errstate(all="ignore"):
            return function(*self.to_point(columns, theta).values())
