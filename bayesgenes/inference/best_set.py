"""The best gene set of one data set."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.design.study import check
from bayesgenes.inference.copies import copies_of
from bayesgenes.inference.settings import replicated, resolve
from bayesgenes.inference.sizes import sizes_of, with_knowledge
from bayesgenes.scores.with_prior import Weights

# The most genes that k="auto" lets a search choose. Sorting has no such limit.
MOST_AUTO_SEARCHED = 50


@result
class Selection(Result):
    """The gene set that ``select`` found.

    Attributes
    ----------
    genes : Index
        Their ids, those of ``include`` first.
    score : float
        The set's score, with the log prior if there is one.
    gains : Series
        What each gene adds to the score of those before it.
    higher_in : Series
        The class in which each is highest.
    trace : DataFrame
        The search's steps. Built-in searches give at least ``size`` and ``score``.
    sizes : range
        The sizes that were allowed.
    settings : dict
        The resolved ``model``, ``outliers``, ``scoring`` and ``search``.
    notes : tuple of str
        Reasons for doubt.
    """

    genes: pd.Index
    score: float
    gains: pd.Series
    higher_in: pd.Series
    trace: pd.DataFrame
    sizes: range
    settings: dict[str, str]
    notes: tuple[str, ...]

    def summary(self) -> str:
        """Give the size, the score and the settings."""
        among = f" ({self.sizes[0]:,} to {self.sizes[-1]:,} allowed)" if len(self.sizes) > 1 else ""
        settings = ", ".join(f"{keyword}={name}" for keyword, name in self.settings.items())
        head = f"{len(self.genes):,} genes{among}, score {self.score:.4g}"
        return "\n".join([head, settings, *self.notes])

    def to_frame(self) -> pd.DataFrame:
        """Return the genes, each with what it adds to those before it, and its direction."""
        return self.gains.to_frame().assign(higher_in=self.higher_in)

    def plot(self, ax: Any = None) -> Any:
        """Draw the score at each step of the search, or gene by gene if it kept no trace."""
        from bayesgenes.plots.search import draw_trace

        trace = (
            self.trace if "score" in self.trace else pd.DataFrame({"score": self.gains.cumsum()})
        )
        runs = trace["run"].to_numpy() if "run" in trace else np.zeros(len(trace))
        final = self.score if trace is self.trace else None
        return draw_trace(trace["score"].to_numpy(float), runs, final, self.settings["scoring"], ax)


def select(
    X: Any,
    y: Any,
    k: int | range | str = "auto",
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    search: Any = "auto",
    size_prior: Any = None,
    weights: Weights | None = None,
    include: Iterable[Hashable] | None = None,
    exclude: Iterable[Hashable] | None = None,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
) -> Selection:
    """Find the gene set with the best score.

    The best of many sets scores well even on noise, and other sets may be nearly as good. Use
    ``posterior`` or ``rsn`` to see how sure the choice is, and ``cross_validate`` to see how well
    it predicts.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    y : class labels, ``Continuous`` or ``Survival``
    k : int, range or "auto"
        The size of the set, or the sizes to choose among by the score. ``"auto"`` gives a log
        probability the ``"beta-binomial"`` size prior, and can return no genes at all; a search
        other than top-k then tries up to 50.
    model, outliers, scoring, search : name or object
        By default genes are ranked by their Bayes factors, with outliers dropped.
    size_prior, weights, include, exclude : optional
        Prior knowledge: see ``WithPrior``.
    groups, batches, covariates : optional
        The design, as in ``score_genes``.
    random_state : int or Generator
        The seed of a random search.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_informative=4, effect=2)
    >>> found = bg.select(data.X, data.y)
    >>> set(found.genes[:4]) == set(data.informative)
    True
    """
    data, seed = check(X, y, groups, batches, covariates, any_outcome=True), as_seed(random_state)
    knowledge = {"size_prior": size_prior, "weights": weights, "include": include}
    settings = resolve(model, outliers, scoring, search)
    settings = with_knowledge(settings, k, **knowledge, exclude=exclude)
    sorts = settings.search.needs_additive
    sizes = sizes_of(k, len(data.genes), settings, len(data.genes) if sorts else MOST_AUTO_SEARCHED)
    training = replicated(settings.training(data))
    problem = settings.problem(training)
    found = settings.find(problem, sizes, seed)

    size, notes = len(found.genes), []
    if size < sizes[0]:
        notes.append(
            f"Only {size:,} of the {sizes[0]:,} genes asked for could be chosen: the others are "
            "constant, missing, excluded or without a score."
        )
        warnings.warn(notes[-1], stacklevel=2)
    elif size == 0:
        notes.append("No gene has enough evidence to outweigh the prior.")
    elif len(sizes) > 1 and size == sizes[-1] < len(data.genes):
        notes.append(
            "This is the largest size allowed, so a larger set may be better. Pass a wider range "
            "as k, with a size_prior if the score is a log probability."
        )
    for copies in copies_of(training.merged(settings.model.expects_counts), found.genes):
        notes.append(
            f"{name_some(data.genes[copies], 10)} are copies of one gene: their values are "
            "identical, so one says as much as all of them."
        )
    genes, higher_in = data.genes[found.genes], settings.higher_in(problem, found.genes)
    gains = pd.Series(problem.steps(found.genes), genes.rename("gene"), name="gain")
    trace = pd.DataFrame(found.trace).rename_axis("step")
    return Selection(
        genes, found.score, gains, higher_in, trace, sizes, settings.names(), tuple(notes)
    )
