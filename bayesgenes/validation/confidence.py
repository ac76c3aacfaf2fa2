"""Confidence in genes: how often each is chosen, and whether chance could have done that."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.deferred import Deferred
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.design.splits import Fold, Splits
from bayesgenes.design.study import check
from bayesgenes.inference.beliefs import overstatement
from bayesgenes.inference.copies import copies_of
from bayesgenes.inference.settings import Settings
from bayesgenes.models.design_race import DesignRace
from bayesgenes.models.protocol import fitted, seen_by
from bayesgenes.models.race import Race, batches
from bayesgenes.predictors.naive_bayes import NaiveBayes, NaiveLearner
from bayesgenes.predictors.regression.estimators import ESTIMATORS
from bayesgenes.predictors.regression.learner import RegressionLearner
from bayesgenes.scores import scoring_for
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.problem import Problem
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views
from bayesgenes.validation.intervals import Estimate, rate_interval
from bayesgenes.validation.outcomes import as_validation
from bayesgenes.validation.permutations import p_values
from bayesgenes.validation.predictions import OutOfFold, Predictions
from bayesgenes.validation.procedures import forecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The band in the plot needs the whole procedure on shuffled labels, so it uses only a few.
BAND_PERMUTATIONS = 19
BAND_RANKS = 100
_RUN_STREAM = 5


def rsn(
    X: Any,
    y: Any,
    k: int = 5,
    *,
    cv: Any = 10,
    repeats: int = 10,
    n_permutations: int = 999,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    search: Any = "auto",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "GeneConfidence":
    """Choose k genes again and again on perturbed data, and count how often each is chosen.

    This is the RSN(k) method of Vinciotti, Tucker, Liu, Panteris and Kellam, "Identifying genes
    with high confidence from small samples": in each fold the search is repeated, each gene set
    classifies the held-out samples by naive Bayes, and confidence = times chosen / (folds ×
    repeats). Their settings are ``search="annealing", outliers=None``.

    Confidence measures stability, not truth: folds overlap, so the luckiest noise gene is chosen
    in nearly all of them. Read it with ``p_adjusted``, the chance that *any* gene shows this much
    evidence when labels are shuffled.

    Parameters
    ----------
    k : int
        Genes in each set.
    cv : as in ``cross_validate``
        ``"halves"`` trains on 50 half-samples, which is a sterner test of stability.
    repeats : int
        Runs of the search in each fold. A search that is not random is run once.
    n_permutations : int
        Shuffles for ``p_adjusted``; 0 skips them.
    groups, batches, covariates : as in ``permutation_test``
    model, outliers, scoring, search, random_state, n_jobs : as in ``NaiveBayes``

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> found = bg.rsn(data.X, data.y, k=5, n_permutations=99)
    >>> found.genes[["confidence", "p_adjusted"]].loc["1636_g_at"].tolist()
    [1.0, 0.01]
    """
    check_count("k", k)
    check_count("repeats", repeats)
    check_count("n_permutations", n_permutations, least=0)
    data = check(X, y, groups, batches, covariates, any_outcome=True)
    splits = Splits(cv, 1, as_seed(random_state))
    keywords = {"model": model, "outliers": outliers, "scoring": scoring, "search": search}
    learner = NaiveBayes(k, **keywords, calibrate=False, random_state=splits.seed).learner(data)
    settings, seed = learner.settings, splits.seed
    training = settings.training(data).detached()
    runs = repeats if settings.search.random else 1
    sets, run = _choose_in_folds(learner, splits.folds(data), runs, training, n_jobs)
    table, problem = _frequencies(sets, runs, training), settings.problem(training)
    table["evidence"] = evidence = _evidence(settings, training, problem)
    table["higher_in"] = settings.higher_in(problem).array
    null = _null_evidence(settings, Views.of_shuffles(training, n_permutations, seed), n_jobs)
    # Shuffling evens out the classes' spreads, so what unequal ones add must come off first.
    tested = evidence
    if _by_bayes_factors(settings) and len(null):
        view = seen_by(settings.model, training)
        fit = problem.fit if view is problem.training else fitted(settings.model, view)
        tested = evidence - overstatement(settings.model, view, fit)
    table.insert(1, "p_adjusted", p_values(tested, null) if len(null) else np.nan)
    order = np.lexsort((training.gene_ranks, -evidence.round(9), -table["confidence"]))
    return GeneConfidence(
        genes=table.set_axis(data.genes.rename("gene")).iloc[order],
        k=k,
        method=f"{splits.describe(data)}; {runs} search run(s) in each fold",
        settings=settings.names(),
        null_evidence=null,
        out_of_fold=run,
        _n_sets=len(sets),
        _null_confidence=Deferred(partial(_band, learner, splits, runs, training, n_jobs)),
    )


@result
class GeneConfidence(Result):
    """What ``rsn`` found.

    Attributes
    ----------
    genes : DataFrame by gene, most confident first
        ``confidence``; ``p_adjusted``, which controls the family-wise error; ``between_folds`` and
        ``between_runs``, the two parts of the variance of being chosen, which add up to
        confidence × (1 − confidence); and the ``evidence`` that was tested: the gene's score on
        all samples or, if the score is not additive, its log Bayes factor or g-score; and the class
        that it is ``higher_in``. Identical genes share their confidence equally.
    null_evidence : the largest evidence of any gene, for each permutation
    """

    genes: pd.DataFrame
    k: int
    method: str
    settings: dict[str, str]
    null_evidence: Floats
    out_of_fold: OutOfFold
    _n_sets: int
    _null_confidence: Deferred[Floats]

    @property
    def error(self) -> float:
        """The cross-validated error, from 0 to 1."""
        return self.error_interval.estimate

    @property
    def error_interval(self) -> Estimate:
        return rate_interval(self.out_of_fold.losses("error"))

    @property
    def performance(self) -> Estimate:
        """The error; or, for another outcome, the R² or C of a regression on each set."""
        run = self.out_of_fold
        return self.error_interval if run.outcome.categorical else as_validation(run).performance

    @property
    def misses(self) -> pd.Series:
        """The share of wrong predictions by sample id, for pairing with other runs."""
        return self.out_of_fold.misses

    @property
    def stability(self) -> float:
        """Nogueira's index: 1 if every run chose the same set, about 0 for random sets."""
        share, n = self.genes["confidence"].to_numpy(), self._n_sets
        by_chance = share.mean() * (1 - share.mean())
        if n < 2 or not by_chance > 0:
            return np.nan
        return float(1 - np.mean(share * (1 - share)) * n / (n - 1) / by_chance)

    @property
    def search_share(self) -> float:
        """The share of all variation in the sets that is due to the search, not to the data."""
        folds, runs = self.genes[["between_folds", "between_runs"]].sum()
        return float(runs / (folds + runs)) if runs else 0.0

    def summary(self) -> str:
        settings = ", ".join(f"{keyword}={name}" for keyword, name in self.settings.items())
        if self.out_of_fold.outcome.categorical:
            held_out = f"Error {self.performance:.1%}"
        else:
            held_out = f"{as_validation(self.out_of_fold).NAME} {self.performance:.2f}"
        lines = [
            f"RSN({self.k}); {self.method}; {settings}.",
            f"{held_out}. Stability {self.stability:.2f}.",
        ]
        if self.search_share:
            lines.append(f"{self.search_share:.0%} of the variation is between runs of the search.")
        if len(self.null_evidence):
            passing = (self.genes["p_adjusted"] < 0.05).sum()
            lines.append(
                f"{passing:,} gene(s) have p_adjusted < 0.05 ({len(self.null_evidence):,} "
                "permutations). For the others, a high confidence may be luck."
            )
            unchanged = np.isclose(self.null_evidence, self.genes["evidence"].max(), 1e-9, 0).sum()
            if (1 + unchanged) / (1 + len(self.null_evidence)) >= 0.05:
                lines.append(
                    "No gene could pass: there are too few permutations, or too few ways to "
                    "shuffle these samples (as when the design is confounded with class)."
                )
        return "\n".join(lines + self.out_of_fold.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.genes

    def plot(self, ax: "Axes | None" = None, n_genes: int = 20) -> "Axes":
        """Draw the top genes' confidence over the range that shuffled labels give at each rank.

        The first call repeats the procedure on 19 permutations.
        """
        from bayesgenes.plots.performance import draw_confidence

        top = self.genes[self.genes["confidence"] > 0].head(min(n_genes, BAND_RANKS))
        null = self._null_confidence.get()[:, : len(top)]
        p_adjusted = top["p_adjusted"].to_numpy()
        return draw_confidence(top.index, top["confidence"].to_numpy(), p_adjusted, null, ax)


def _choose_in_folds(
    learner: NaiveLearner,
    folds: list[Fold],
    runs: int,
    training: Training,
    n_jobs: int | None,
    like: list[Training] | None = None,
) -> tuple[list[Indices], OutOfFold]:
    """Return the set of each fold and run, and their predictions. ``like`` is as in ``Views``."""
    choose = partial(_choose, learner, runs, folds)
    by_fold = replace(Views.of_folds(training, folds), like=like).map(choose, n_jobs, "folds")
    sets, predictions = zip(*(run for each in by_fold for run in each), strict=True)
    tests = [fold.test for fold in folds for _ in range(runs)]
    return list(sets), OutOfFold.join(tests, predictions, training.data)


def _choose(
    learner: NaiveLearner, runs: int, folds: list[Fold], fold: Training, index: int
) -> list[tuple[Indices, Predictions]]:
    test, results = folds[index].test, []
    seeds = [int(stream(learner.seed, _RUN_STREAM, index, r).integers(2**31)) for r in range(runs)]
    if not fold.categorical:
        settings, link = learner.settings, ESTIMATORS[type(fold.design.outcome)].link
        problem, regression = settings.problem(fold), RegressionLearner(settings, link, None, 0)
        sets = [settings.ranked(problem, int(learner.sizes[0]), 0, seed) for seed in seeds]
        return [(genes, forecast(regression, [], genes, fold, test)) for genes in sets]
    chooser, new = learner.chooser(fold), fold.new(test)
    for seed in seeds:
        predictor = replace(learner, seed=seed).predictor(chooser, 0, 1.0)
        chosen = predictor.genes[: predictor.n_chosen]
        results.append((chosen, Predictions.of(predictor.log_proba(new))))
    return results


def _band(
    learner: NaiveLearner, splits: Splits, runs: int, training: Training, n_jobs: int | None
) -> Floats:
    """Return the highest confidences under each of a few shuffles, in descending order."""
    folds, blocks = splits.for_shuffles(training.data)
    like = list(Views.of_folds(training, folds)) if folds and training.outliers else None
    shuffles = Views.of_shuffles(training, BAND_PERMUTATIONS, splits.seed, blocks)
    highest = partial(_highest, learner, splits, folds, like, runs)
    return np.array(shuffles.map(highest, n_jobs, "permutations"))


def _highest(
    learner: NaiveLearner, splits: Splits, folds: Any, like: Any, runs: int, view: Training, _: int
) -> Floats:
    sets = _choose_in_folds(learner, folds or splits.folds(view.data), runs, view, 1, like)[0]
    return np.sort(_frequencies(sets, runs, view)["confidence"])[::-1][:BAND_RANKS]


def _frequencies(sets: list[Indices], runs: int, training: Training) -> pd.DataFrame:
    total, squares = np.zeros((2, training.n_genes))
    copies = copies_of(training.with_outliers(None), np.unique(np.concatenate(sets)))
    for start in range(0, len(sets), runs):
        chosen = np.concatenate(sets[start : start + runs])
        counts = np.bincount(chosen, minlength=len(total)).astype(float)
        for same in copies:
            counts[same] = counts[same].mean()
        total += counts
        squares += counts**2
    confidence, mean_square = total / len(sets), squares / (runs * len(sets))
    parts = {
        "between_folds": np.maximum(mean_square - confidence**2, 0),
        "between_runs": confidence - mean_square,
    }
    return pd.DataFrame({"confidence": confidence, **parts})


def _by_bayes_factors(settings: Settings) -> bool:
    own_score = settings.scoring.additive and not isinstance(settings.scoring, Evidence)
    return bool(settings.model.has_evidence) and not own_score


def _evidence(settings: Settings, training: Training, problem: Problem | None = None) -> Floats:
    """Return what is tested for each gene. Any statistic is valid."""
    if not settings.scoring.additive:
        settings, problem = replace(settings, scoring=scoring_for("auto", settings.model)), None
    problem = problem or settings.problem(training)
    values = np.asarray(problem.per_gene, float)
    return np.where(problem.usable(slice(None)) & ~np.isnan(values), values, -np.inf)


def _null_evidence(settings: Settings, shuffles: Views, n_jobs: int | None) -> Floats:
    """Return the largest evidence of any gene under each shuffle."""
    training, labels, model = shuffles.training, shuffles.labels, settings.model
    assert labels is not None
    largest = np.full(len(labels), np.nan)
    if len(labels) and _by_bayes_factors(settings) and Race.suits(model, training, 1):
        race = Race(model, training, 1)
        tasks = [labels[views] for views in batches(training, 1, len(labels))]
        found = run_tasks(Race.__call__, race, tasks, n_jobs, "permutations", heavy=True)
        largest = np.hstack([np.where(each.sure, each.log_bf[:, 0], np.nan) for each in found])
    elif len(labels) and _by_bayes_factors(settings) and DesignRace.suits(model, training.merged()):
        merged = shuffles.merged()
        largest = DesignRace(model, merged.training).largest(np.asarray(merged.labels), n_jobs)
    rest = replace(shuffles, labels=labels[unsure := np.isnan(largest)]).batches()
    largest[unsure] = np.hstack([[], *run_tasks(_largest, settings, rest, n_jobs, "permutations")])
    return largest


def _largest(settings: Settings, shuffles: Views) -> list[float]:
    if _by_bayes_factors(settings):
        return [np.fmax.reduce(log_bf) for log_bf in settings.model.log_bfs(shuffles)]
    return [_evidence(settings, view).max() for view in shuffles]
