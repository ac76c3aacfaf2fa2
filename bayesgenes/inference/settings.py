"""The four keywords ``model``, ``outliers``, ``scoring`` and ``search``, resolved in one place."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.results import name_some
from bayesgenes._helpers.seeds import stream
from bayesgenes.data.scale import check_scale
from bayesgenes.design.study import Checked
from bayesgenes.models import model_for
from bayesgenes.models.protocol import Model, fitted, seen_by, states_for
from bayesgenes.outliers import rule_for
from bayesgenes.outliers.protocol import OutlierRule
from bayesgenes.scores import scoring_for
from bayesgenes.scores.problem import Problem
from bayesgenes.scores.protocol import Scoring
from bayesgenes.search import search_for
from bayesgenes.search.protocol import Found, Search, run_checked
from bayesgenes.training.adjustment import for_prediction
from bayesgenes.training.confounding import confounding
from bayesgenes.training.evidence import for_evidence
from bayesgenes.training.view import Training


@dataclass(frozen=True)
class Settings:
    """Objects for the four keywords, each with every member of its protocol."""

    model: Model
    outliers: OutlierRule | None
    scoring: Scoring
    search: Search

    def training(self, data: Checked, like: Training | None = None, raw: bool = False) -> Training:
        """Return the view of all samples, after checking their scale and design.

        It shares the sums and the sorting of ``like``, if that is given. Values that are ``raw``
        will be transformed before the model sees them.
        """
        if not (outcome := data.design.outcome).categorical:
            if self.model.needs_classes:
                remedy = 'Use "gaussian" or "factors", on values that are on a log scale.'
                raise outcome.needs_classes(f"model={name_of(self.model)!r}", remedy)
            if self.scoring.plain.needs_classes or self.scoring.predicts:
                remedy = 'Use "evidence", "correlated" or a function of your own.'
                raise outcome.needs_classes(f"scoring={name_of(self.scoring.plain)!r}", remedy)
        if not raw:
            check_scale(data.X, data.genes, name_of(self.model), self.model.expects_counts)
        training = (like or Training.of(data)).with_outliers(self.outliers)
        # Refuse now, not after a long fit, if some step will need all the values in one array.
        if not all(part.genewise for part in (self.model, self.scoring, self.outliers) if part):
            training.require_room(training.n_genes)
        for note in self.confounding(training):
            warnings.warn(note, stacklevel=3)
        return training

    def confounding(self, training: Training) -> list[str]:
        """Say how the classes are partly confounded; raise if they are wholly so."""
        if not training.design.sheet.size:
            return []
        merged = training.merged(self.model.expects_counts)
        return merged.remembered("confounding", lambda: confounding(merged.design))

    def problem(self, training: Training, fit: Any = None) -> Problem:
        """Fit the model, unless given its fit, and return the objective of a search."""
        model, scoring, counts = self.model, self.scoring, self.model.expects_counts
        view = for_prediction(training, counts)[0] if scoring.predicts else seen_by(model, training)
        fit = fitted(model, view) if fit is None else fit
        view = view if scoring.fits_design else for_evidence(view, counts)
        return Problem(scoring.for_training(training).bind(view, fit), view, fit)

    def find(self, problem: Problem, sizes: range, seed: int, *task: int) -> Found:
        """Run the search, on the random stream of the given task.

        ``sizes`` counts the forced genes, which come first in the answer. The answer is smaller
        than was asked only if too few genes can be chosen.
        """
        search, forced = self.search, problem.forced
        if search.needs_additive and problem.per_gene is None:
            raise ValueError(
                f"search={name_of(search)} needs a score that is a sum over genes, and "
                f'{name_of(self.scoring)} is not. Use "greedy", "floating" or "annealing".'
            )
        free = problem.free_sizes(sizes, problem.n_genes if search.needs_additive else None)
        found = run_checked(search, problem, free, stream(seed, *task) if search.random else None)
        if not len(forced):
            return found
        trace = dict(found.trace)
        if "size" in trace:
            trace["size"] = np.add(trace["size"], len(forced))
        return Found(np.concatenate([forced, found.genes]), found.score, trace)

    def ranked(self, problem: Problem, k: int, n_reserves: int, seed: int) -> Indices:
        """Return the best k genes followed by the next best."""
        self.check_room(k)
        size = k + n_reserves if self.search.nested else k
        genes = self.find(problem, range(size, size + 1), seed).genes
        if self.search.nested or not n_reserves or not len(others := problem.others(genes)):
            return genes
        scores = np.full(problem.n_genes, -np.inf)
        scores[others] = problem.with_each(genes, others)
        return np.concatenate([genes, problem.best(scores, n_reserves)])

    def check_room(self, k: int) -> None:
        """Refuse a set too small for the genes that it must hold."""
        if k < (n := self.scoring.n_forced):
            raise ValueError(f"k={k} is below the {n} genes of include, which it counts.")

    def higher_in(self, problem: Problem, genes: Any = slice(None)) -> pd.Series:
        """Return the class in which each of these genes is highest, allowing for the design."""
        view, fit = problem.training, problem.fit
        if not view.categorical:
            view = view.source or view
            highest = higher_end(self.model.estimates(view, fit).means[0], view)[genes]
            return pd.Series(highest, view.data.genes[genes].rename("gene"), name="higher_in")
        if view.has_effects:
            means = self.model.estimates(view, fit).means
        else:
            means = view.moments.mean if fit.location is None else fit.location
        means, known = np.where(view.moments.count > 0, means, np.nan), view.comparable()
        if len(telling := problem.objective.telling):
            means, known[telling] = states_for(fit, view).levels(means, fit.log_bf), True
        highest = highest_class(means[:, genes], known[genes], view.data.classes)
        return pd.Series(highest, view.data.genes[genes].rename("gene"), name="higher_in")

    def names(self, *, search: bool = True) -> dict[str, str]:
        """Return each keyword's word. Leave out the search where none is run."""
        keywords = ("model", "outliers", "scoring", "search")[: 3 + search]
        return {keyword: name_of(getattr(self, keyword)) for keyword in keywords}

    def __str__(self) -> str:
        return ", ".join(f"{keyword}={name}" for keyword, name in self.names().items())


def resolve(
    model: Any = "gaussian", outliers: Any = "auto", scoring: Any = "auto", search: Any = "auto"
) -> Settings:
    """Turn names, ``"auto"`` and users' objects into objects that follow the protocols."""
    model = model_for(model)
    # Dropping points in front of a robust model would confound any comparison with it.
    outliers, scoring = rule_for(outliers, model.drops_outliers), scoring_for(scoring, model)
    return Settings(model, outliers, scoring, search_for(search, scoring.additive, scoring.search))


def replicated(training: Training) -> Training:
    """Return the samples, unless a class's evidence would rest on one group."""
    design = training.design
    first = np.unique(design.units, return_index=True)[1]
    if not training.categorical:
        design.outcome.take(first).require_information()
    elif (alone := np.bincount(training.y[first]) < 2).any():
        raise ValueError(
            f"A class needs at least 2 groups, but {name_some(training.data.classes[alone])} has "
            "only one (copies of a sample count as one), so a class difference cannot be told "
            "from that group's own. Leave the class out, or check groups."
        )
    return training


def higher_end(slopes: Floats, training: Training) -> pd.Categorical:
    """Name the end of a measured outcome at which each gene is higher."""
    ends = np.array(training.design.outcome.ends)
    return highest_class(slopes * [[-1], [1]], training.comparable(), ends)


def highest_class(means: Floats, known: Floats, classes: np.ndarray) -> pd.Categorical:
    """Name the class of each gene's highest mean, where that is ``known`` and not shared by all."""
    known = known & (np.fmax.reduce(means) > np.fmin.reduce(means))
    codes = np.where(known, np.fmax(means, -np.inf).argmax(axis=0), -1)
    return pd.Categorical.from_codes(codes, pd.Index(classes), validate=False)
