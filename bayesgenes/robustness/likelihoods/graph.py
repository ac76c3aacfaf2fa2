"""One PyMC model for each likelihood, built once for any number of genes and samples."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace

from bayesgenes._helpers.arrays import Floats
from bayesgenes.robustness.likelihoods import pairs
from bayesgenes.robustness.likelihoods.columns import Columns, Layout
from bayesgenes.robustness.likelihoods.families import BUILT_IN, Likelihood
from bayesgenes.robustness.likelihoods.model import build, data_of
from bayesgenes.robustness.likelihoods.programs import Program, exclusively

# Draws are scored in blocks of about this many cells, which stay in the processor's cache.
CELLS_PER_BLOCK = 30_000


class Draws(NamedTuple):
    """``theta`` is (chain, draw, column, parameter), ``shared`` (chain, draw, parameter)."""

    theta: Floats
    shared: Floats
    statistics: dict[str, Floats]

    def of(self, column: int) -> Floats:
        """Return one column's draws from all chains: (draw, parameter)."""
        return np.concatenate(self.theta[:, :, column])


@exclusively()
def graph_of(likelihood: Likelihood, layout: Layout) -> "Graph":
    """Return a likelihood's functions. A user's are made anew: it may read a changed variable."""
    return (_built_in if likelihood in BUILT_IN.values() else Graph)(likelihood, layout)


def in_blocks(column: Columns, theta: Floats) -> Iterator[tuple[Columns, Floats]]:
    """Yield a column's draws a block at a time, each with as many copies of the column."""
    size = max(CELLS_PER_BLOCK // len(column.y), 1)
    for block in np.split(theta, range(size, len(theta), size)):
        yield column.take(np.zeros(len(block), np.intp)), block


class Graph:
    """A model's functions of ``theta``, which has one row of unconstrained values per column.

    A row holds the centre, log σ², the class offsets, the weights of the terms, log(τ/σ), the
    likelihood's own parameters, and last the groups' levels.
    """

    def __init__(self, likelihood: Likelihood, layout: Layout) -> None:
        # Placeholders. Sizes of 1 would be taken to broadcast.
        design = np.ones((3, 2 * layout.has_terms)), np.ones((3, 2 * layout.paired))
        values, limit = np.zeros((3, 2)), np.zeros(2) if layout.censored else None
        y = np.zeros(3, np.intp)
        columns = Columns(values, y, layout.n_classes, 1.0, 1.0, np.ones(2), *design, limit)
        self.model, self.parts = model, parts = build(likelihood, columns)
        self.likelihood = likelihood
        self.own = [model.rvs_to_values[rv] for rv in parts.own]
        self.shared = [model.rvs_to_values[rv] for rv in parts.shared]
        self._by_gene = [value for value in model.value_vars if value not in self.shared]
        self._by_gene.sort(key=lambda value: value.name == "group_level")
        self._values = self._by_gene + self.shared
        self._data = [model[name] for name in data_of(columns)]
        self._data += [model.dim_lengths["sample"], model.dim_lengths["gene"]]
        self._reported = parts.reported | {rv.name: rv for rv in parts.own + parts.shared}
        self._programs: dict[tuple[Any, ...], Program] = {}
        names = [variable.name for variable in model.free_RVs + model.potentials]
        terms = dict(zip(names, model.logp(sum=False), strict=True))
        self._of_shared = sum((term for term in terms.values() if not term.ndim), pt.zeros(()))
        terms = {name: t.sum(axis=1) if t.ndim == 2 else t for name, t in terms.items() if t.ndim}
        self._of_columns: Any = sum(terms.values())
        self._prior = sum(t for name, t in terms.items() if name not in ("group_level", "data"))

    @cached_property
    @exclusively()
    def start(self) -> tuple[Floats, Floats]:
        """Where PyMC would start the likelihood's parameters: a gene's own, and the shared."""
        point = self.model.initial_point(0) if self.own or self.shared else {}
        own, shared = ([point[v.name].flat[0] for v in each] for each in (self.own, self.shared))
        return np.array(own), np.array(shared)

    def gradient(self, columns: Columns) -> Callable[[Floats, Floats], tuple[Floats, ...]]:
        """Return a function of ``theta`` and the shared values.

        It gives the log density of each column and of those values, and the gradient in each.
        """
        run, places = self._gradient.given(*_data(columns)), self._places(columns)

        def gradient(theta: Floats, shared: Floats) -> tuple[Floats, ...]:
            by_column, of_shared, *slopes = run(*(theta[:, each] for each in places), *shared)
            found = np.empty(theta.shape)
            for place, slope in zip(places, slopes, strict=False):
                found[:, place] = slope
            return by_column, of_shared, found, np.array(slopes[len(places) :])

        return gradient

    def log_prior(self, columns: Columns, theta: Floats) -> Floats:
        """Return each column's log prior, without that of the groups' levels."""
        return self._call([self._prior], columns, theta)[0]

    def pointwise(self, columns: Columns, theta: Floats) -> Floats:
        """Return the log likelihood of each cell, or 0 if it is not fitted: (samples, columns)."""
        return np.where(columns.fitted, self._call([self.parts.pointwise], columns, theta)[0], 0.0)

    @np.errstate(all="ignore")
    def by_group(self, columns: Columns, theta: Floats) -> Floats:
        """Return each group's log likelihood, with its effect integrated out: (groups, columns)."""
        location, sigma, tau = self._call(self.parts.levels[:-1], columns, theta)
        given = self._given_effects.given(*self._point(columns, theta), *_data(columns))
        residuals = columns.x - location
        return pairs.integrate(lambda u: given(u)[0], residuals, columns.pairs, sigma, tau)

    def parameters(self, columns: Columns, theta: Floats) -> dict[str, Floats]:
        """Return class means, effects, σ, the design's and the likelihood's, with columns first."""
        values = self._call(self._reported.values(), columns, theta)
        values = [np.full(columns.width, v) if np.ndim(v) == 0 else v for v in values]
        return dict(zip(self._reported, values, strict=True))

    def simulate(self, rng: np.random.Generator, columns: Columns, theta: Floats) -> Floats:
        """Draw one new value for each cell."""
        return self._call([self.parts.errors], columns, theta, rng)[0]

    def at_draws(
        self, function: Callable[[Columns, Floats], Any], columns: Columns, draws: Draws
    ) -> dict[str, Floats]:
        """Apply a function that returns named arrays, columns first, at every draw.

        The results are (chain, draw, column, ...).
        """
        shape, theta = draws.theta.shape[:3], np.concatenate(draws.theta)
        if self.shared:
            rows = zip(np.concatenate(draws.shared), theta, strict=True)
            parts = [function(replace(columns, shared=shared), row) for shared, row in rows]
        else:  # the draws of a gene can then stand side by side
            genes = (in_blocks(columns.take([g]), theta[:, g]) for g in range(columns.width))
            parts = [function(*block) for blocks in genes for block in blocks]
            shape = (columns.width, *shape[:2])
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        found = {name: each.reshape(*shape, *each.shape[1:]) for name, each in found.items()}
        return found if self.shared else {k: np.moveaxis(each, 0, 2) for k, each in found.items()}

    @cached_property
    @exclusively()
    def _gradient(self) -> Program:
        parts = rewrite_pregrad(clone_replace([self._of_columns, self._of_shared]))
        slopes: Any = pt.grad(parts[0].sum() + parts[1], self._values)
        return Program(self._values, self._data, [*parts, *slopes])

    @cached_property
    def _given_effects(self) -> Program:
        by_group = self.model["data_pairs"].T.dot(self.model["data_fitted"] * self.parts.pointwise)
        effects, by_group = self.model.replace_rvs_by_values([self.parts.levels[-1], by_group])
        return Program([effects], self._values + self._data, [by_group])

    def _places(self, columns: Columns) -> list[Any]:
        """Return where each of a gene's variables lies in its row of ``theta``."""
        sizes = {"offset": columns.n_classes - 1, "term_weight": columns.terms.shape[1]}
        sizes["group_level"] = columns.pairs.shape[1]
        ends = np.cumsum([sizes[v.name] if v.ndim == 2 else 1 for v in self._by_gene]).tolist()
        spans = zip(self._by_gene, [0, *ends], ends, strict=False)
        return [slice(first, end) if v.ndim == 2 else first for v, first, end in spans]

    def _point(self, columns: Columns, theta: Floats) -> list[Floats]:
        return [*(theta[:, place] for place in self._places(columns)), *columns.shared]

    @np.errstate(all="ignore")
    def _call(self, outputs: Any, columns: Columns, theta: Floats, rng: Any = None) -> list[Floats]:
        if (key := tuple(outputs)) not in self._programs:
            of_values = self.model.replace_rvs_by_values(key)
            self._programs[key] = Program(self._values, self._data, of_values)
        return self._programs[key].given(*_data(columns), rng=rng)(*self._point(columns, theta))


_built_in = cache(Graph)


def _data(columns: Columns) -> list[Any]:
    return [*data_of(columns).values(), *np.array(columns.x.shape)]
