"""What a growing share of gross errors does to each estimator."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices, read_only
from bayesgenes._helpers.parallel import run_tasks
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.data import ids
from bayesgenes.data.matrix import dense
from bayesgenes.data.simulation import add_gross_errors, simulate
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import Checked, check
from bayesgenes.models.robust_estimates import MedianMAD
from bayesgenes.predictors.naive_bayes import NaiveBayes, NaiveLearner
from bayesgenes.predictors.signature import Chooser
from bayesgenes.robustness.estimators.classifiers import (
    ESTIMATORS,
    check_classifiers,
    classifiers_for,
)
from bayesgenes.robustness.estimators.contamination_results import MEASURES, ContaminationStudy
from bayesgenes.scores.g_score import location_and_scale
from bayesgenes.training.view import Training
from bayesgenes.training.views import Views

RATES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2)
REPEATS, FOLDS, ERROR_SCALE = 5, 5, 10.0
# The number of genes when the true number is unknown.
USUAL_SIZE = 30


def contamination_study(
    X: Any = None,
    y: Any = None,
    estimators: Any = ESTIMATORS,
    *,
    rates: Sequence[float] = RATES,
    error_scale: float = ERROR_SCALE,
    simulation: Mapping[str, Any] | None = None,
    k: int | None = None,
    pooled: bool = True,
    repeats: int = REPEATS,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> ContaminationStudy:
    """Spoil a growing share of cells, and measure bias, gene recovery, error and time.

    Without X the data are simulated, and estimators are judged against the truth. With X the truth
    is unknown, so each is judged against its own answer on the untouched matrix: its bias and
    recovery then say how *stable* it is, and only its error says how good.

    All estimators and rates of one repeat share their data and folds, and the errors at one rate
    are among those at a higher one. Errors are symmetric and fall on cells at random. Real ones
    gather in bad arrays and can favour one side, so read the result as a guide.

    Parameters
    ----------
    X, y : optional
        A matrix on a log scale, and its labels. A sparse matrix is made dense.
    estimators, pooled
        As in ``compare_estimators``. Every classifier here has k genes, and is not calibrated.
    rates : sequence of float
        Chances that a cell has an error added to it, from 0 to 1.
    error_scale : float
        The SD of an error, in units of its gene's spread (1.4826 MAD, blind to class).
    simulation : mapping, optional
        Arguments for ``simulate``, such as ``{"n_samples": 40, "tail_df": 4}``, if there is no X.
    k : int, optional
        How many genes are chosen. By default, as many as are informative; for X, 30.
    repeats : int
        How often the errors, the folds and any simulated data are drawn.
    groups, batches, covariates : optional
        The design of X, as in ``score_genes``.
    random_state : int, Generator or None
    n_jobs : int or None
        Workers; None means all cores. Only the times depend on it.

    Returns
    -------
    ContaminationStudy

    Examples
    --------
    >>> study = contamination_study(estimators=["mean-sd", "huber"], rates=[0, 0.1], repeats=2)
    >>> study.means.loc[0.1, "recovery"].idxmax()
    'huber'
    """
    source: Injected | Simulated
    if X is None:
        if any(part is not None for part in (y, groups, batches, covariates)):
            raise ValueError("y and the design need X. Pass X too, or none for simulated data.")
        source = Simulated(dict(simulation or {}))
    elif simulation is not None:
        raise ValueError("Pass X to put errors into it, or simulation for made-up data; not both.")
    else:
        source = Injected(check(X, y, groups, batches, covariates))
    seed = as_seed(random_state)
    classifiers = classifiers_for(estimators, pooled, random_state=seed)
    return Study(source, classifiers, rates, k, seed, n_jobs, repeats, error_scale).run()


class Sample(NamedTuple):
    """Unspoilt data; each gene's spread; and, if known, the true genes and their class means."""

    data: Checked
    spread: Floats | float
    truth: tuple[Indices, Floats] | None = None


@dataclass(frozen=True, eq=False)
class Simulated:
    options: Mapping[str, Any]

    def draw(self, seed: int) -> Sample:
        if taken := {"gross_errors", "error_scale", "random_state"} & set(self.options):
            raise ValueError(
                f"simulation cannot set {', '.join(sorted(taken))}. Use the study's own rates, "
                "error_scale and random_state."
            )
        made = simulate(**self.options, random_state=seed)
        if not made.effects.any():
            raise ValueError("simulation needs genes to recover: set n_informative and effect.")
        data = check(made.X, made.y)
        genes = data.positions(made.informative)
        return Sample(data, 1.0, (genes, made.means.to_numpy()[:, genes]))


@dataclass(frozen=True, eq=False)
class Injected:
    data: Checked

    def draw(self, seed: int) -> Sample:
        return self._sample

    @cached_property
    def _sample(self) -> Sample:
        # Sorted by id, so that the same cells are spoilt whatever the order of the table.
        data = self.data
        rows, genes = np.argsort(ids.ranks(data.samples)), np.argsort(ids.ranks(data.genes))
        X = read_only(np.ascontiguousarray(dense(data.X)[np.ix_(rows, genes)], dtype=np.float64))
        data = Checked(X, data.design.take(rows), data.genes[genes], data.samples[rows])
        count, _, ss = Training.of(data).moments.blind()
        robust = MedianMAD().estimate(X)[1]
        return Sample(data, np.where(robust > 0, robust, np.sqrt(ss / np.maximum(count - 1, 1))))


class Estimates(NamedTuple):
    """What an estimator makes of all the samples. Location and scale are (classes, genes)."""

    genes: Indices
    location: Floats
    scale: Floats
    seconds: float


@dataclass(frozen=True, eq=False)
class Study:
    """A study's plan, checked when it is made."""

    source: Injected | Simulated
    classifiers: Mapping[str, NaiveBayes]
    rates: Any
    k: int | None
    seed: int
    n_jobs: int | None
    repeats: int = REPEATS
    error_scale: float = ERROR_SCALE

    def __post_init__(self) -> None:
        rates = np.unique(self.rates)
        if rates.dtype.kind not in "iuf" or not rates.size or not (0 <= rates[0] <= rates[-1] <= 1):
            raise ValueError(f"rates must be shares from 0 to 1 (0.05 for 5%); got {self.rates!r}.")
        object.__setattr__(self, "rates", rates.astype(float))
        check_count("repeats", self.repeats)
        if self.k is not None:
            check_count("k", self.k)
        if not 0 < self.error_scale < np.inf:
            raise ValueError(f"error_scale must be positive; got {self.error_scale!r}.")

    def run(self) -> ContaminationStudy:
        data, _, truth = self.source.draw(self.seed)
        k = self.k or (min(USUAL_SIZE, len(data.genes)) if truth is None else len(truth[0]))
        plain = {
            name: clone(each).set_params(k=k, calibrate=False)
            for name, each in self.classifiers.items()
        }
        check_classifiers(plain, data)
        tasks = [(name, repeat) for repeat in range(self.repeats) for name in plain]
        plan = replace(self, classifiers=plain)
        measured = run_tasks(Study._measure, plan, tasks, self.n_jobs, "contamination")
        index = pd.MultiIndex.from_product(
            [range(self.repeats), list(plain), self.rates], names=["repeat", "estimator", "rate"]
        )
        table = pd.DataFrame(np.concatenate(measured), index, list(MEASURES)).reset_index()
        table = table[["estimator", "rate", "repeat", *MEASURES]]
        return ContaminationStudy(table, truth is not None, data.X.shape, k, self.error_scale)

    def _measure(self, task: tuple[str, int]) -> Floats:
        """Return (rates, measures) for one estimator on one repeat's data."""
        name, repeat = task
        seed = as_seed(stream(self.seed, repeat))
        data, spread, truth = self.source.draw(seed)
        learner = self.classifiers[name].learner(data)
        unspoilt = _estimate(learner, data)  # also loads compiled code, before anything is timed
        genes, means = truth or (unspoilt.genes, unspoilt.location[:, unspoilt.genes])
        units = spread[genes] if isinstance(spread, np.ndarray) else spread
        effects, rows = _effects(means, units), []
        if not effects.any():
            raise ValueError(f"{name!r} finds no gene of X that differs between the classes.")
        for rate in self.rates:
            X, _ = add_gross_errors(
                data.X, rate, scale=self.error_scale * spread, random_state=seed
            )
            spoilt = replace(data, X=read_only(X))
            found = _estimate(learner, spoilt)
            drift = _effects(found.location[:, genes], units) - effects
            error, clean_error = _errors(learner, spoilt, data.X, seed)
            row = {
                "effect_bias": np.sum(drift * effects) / np.sum(effects**2),
                "effect_rmse": np.sqrt(np.mean(drift**2)),
                "scale_bias": np.mean(found.scale[:, genes] / unspoilt.scale[:, genes]) - 1,
                "recovery": np.isin(genes, found.genes).mean(),
                "error": error,
                "clean_error": clean_error,
                "seconds": found.seconds,
            }
            rows.append([row[measure] for measure in MEASURES])
        return np.array(rows)


def _estimate(learner: NaiveLearner, data: Checked) -> Estimates:
    start = time.thread_time()  # this thread's own, so that other workers do not inflate it
    chooser = Chooser(learner.settings, Training.of(data, learner.settings.outliers))
    predictor = learner.predictor(chooser, 0, 1.0)
    seconds = time.thread_time() - start
    location, scale = location_and_scale(chooser.fit, chooser.view.moments)
    return Estimates(predictor.genes[: predictor.n_chosen], location, scale, seconds)


def _effects(location: Floats, units: Floats | float) -> Floats:
    """Return (pairs of classes, genes) differences, in units of each gene's spread."""
    first, second = np.triu_indices(len(location), 1)
    return (location[second] - location[first]) / units


def _errors(learner: NaiveLearner, spoilt: Checked, clean: Floats, seed: int) -> Floats:
    """Train on spoilt folds; return the error on their held-out samples, spoilt and unspoilt."""
    folds, missed = Splits(FOLDS, 1, seed).folds(spoilt), np.zeros(2)
    views = Views.of_folds(Training.of(spoilt, learner.settings.outliers), folds)
    for view, fold in zip(views, folds, strict=True):
        predictor, new = learner.learn(view), view.new(fold.test)
        for version, X in enumerate((spoilt.X, clean)):
            predicted = predictor.log_proba(new._replace(X=X[fold.test])).argmax(axis=1)
            missed[version] += np.count_nonzero(predicted != spoilt.y[fold.test])
    return missed / len(spoilt.y)
