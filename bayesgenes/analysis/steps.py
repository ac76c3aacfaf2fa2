"""``analyze``: every step from a labelled data set to an ``Analysis``."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesgenes._helpers.arrays import Indices
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.analysis.batches import across_batches
from bayesgenes.analysis.controls import reference_for
from bayesgenes.analysis.leaks import refuse_outcome_copies, with_repeats_grouped
from bayesgenes.analysis.preparation import (
    behind,
    blank_samples,
    depth_by_class,
    labelled,
    require_enough,
    to_logs,
    transform_for,
    with_reference_genes,
)
from bayesgenes.analysis.result import Analysis
from bayesgenes.analysis.significance import gene_permutations, signal_of
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.transforms import Transform
from bayesgenes.design.study import check
from bayesgenes.inference.best_set import select
from bayesgenes.inference.factor_survey import hidden_factors
from bayesgenes.inference.gene_scores import LEVELS_DIFFER, MANY_DIFFER, score_genes
from bayesgenes.inference.outlier_origins import find_outliers
from bayesgenes.inference.set_posterior import posterior, posterior_of_scores
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.inference.sizes import is_auto
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.models.protocol import states_for
from bayesgenes.predictors.average.estimator import ModelAverage
from bayesgenes.predictors.naive_bayes import NaiveBayes
from bayesgenes.predictors.regression.estimators import ESTIMATORS
from bayesgenes.robustness.estimators.classifiers import ESTIMATORS as ESTIMATOR_NAMES
from bayesgenes.robustness.estimators.classifiers import classifiers_for
from bayesgenes.validation.comparison import compare
from bayesgenes.validation.confidence import rsn
from bayesgenes.validation.cross_validation import cross_validate
from bayesgenes.validation.curves import ErrorCurve, error_curve, leaky_error_curve
from bayesgenes.validation.short_lists import is_projected, short_list

# The size of the sets whose stability is measured, unless k fixes it: a list one can follow up.
STABILITY_SIZE = 10
# Runs of a random search in each fold. Two are the fewest that show whether it agrees with itself.
SEARCH_RUNS = 2
# Projection adds one gene at a time, and beyond this many it has nothing left to reproduce.
MOST_PROJECTED = 50
# The time that a covariance between samples takes grows as the square of their number.
MOST_WHITENED = 500
# New data may lack genes with this share of an average's weight. A list of k genes needs them all.
MAX_ABSENT = 1 / 3


def analyze(
    data: Dataset,
    *,
    reference: Any = None,
    transform: Any = "auto",
    reference_genes: Sequence[Hashable] | None = None,
    trusted_genes: Sequence[Hashable] = (),
    k: Any = "auto",
    model: Any = "auto",
    outliers: Any = "auto",
    scoring: Any = "auto",
    search: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    compare_estimators: bool = False,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Analysis:
    """Find out if there is a signal, the error, which genes hold up and which arrays look bad.

    The classifier is ``ModelAverage``, or ``NaiveBayes`` if ``k``, ``scoring`` or ``search`` is
    given. With ``k`` alone, up to 50, its scoring is ``"projection"``, unless the best genes owe
    their evidence to gaps or outliers. It is cross-validated with its transform learnt inside each
    fold, and then fitted to all samples. Bad arrays are reported, never removed. The error is
    honest for one run: if you try several settings and keep the best, it is too low (see
    ``compare``).

    A ``Continuous`` or ``Survival`` outcome is predicted by ``ModelAverageRegressor`` or
    ``ModelAverageSurvival``, cut down to ``k`` genes if that is given. The other keywords then
    choose the genes of the table.

    Parameters
    ----------
    data : Dataset
        With ``y``. Its ``groups``, ``batches`` and ``covariates`` enter every step, as in
        ``score_genes``, and batches are also held out in turn.
        Samples that are near copies of one another are put in one group.
    reference : class label, optional
        The class that effects are measured from. By default it is a categorical's first level, a
        class whose name marks it as the control, or else the first in sorted order.
    transform : "auto", "none", "log-intensity", "library-size", "quantile" or a transformer
        ``"auto"`` asks ``choose_transform``, which looks at the values and not at the labels.
    reference_genes : list of gene ids, optional
        Genes known not to change, which set the library sizes of a small panel of counts.
    trusted_genes : list of gene ids
        A gene with one value for each class is refused as a copy of the outcome, unless it is here.
    k, model, outliers, scoring, search : as in ``NaiveBayes``
        ``model="auto"`` is ``"gaussian"``, but the genes are ranked by ``"factors"``.
    cv, repeats : as in ``cross_validate``
    compare_estimators : bool
        Whether to compare robust estimators too, as ``robustness.compare_estimators`` does, on the
        same folds and with the transform learnt inside them. It needs classes.
    random_state : int, Generator or None
    n_jobs : int or None
        Workers; None means all cores. It does not change the result.

    Returns
    -------
    Analysis
        ``.save(folder)`` writes report.html, genes.tsv, predictions.tsv and model.json.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=40, n_genes=100, n_informative=3, effect=2.5)
    >>> found = bg.analyze(data, cv=3)
    >>> found.signal.found, set(found.confirmed_genes) == set(data.informative)
    (True, True)
    """
    data, seed = labelled(data), as_seed(random_state)
    data = with_repeats_grouped(data, raw := check(data.X, data.y, data.groups, any_outcome=True))
    outcome, notes = raw.design.outcome, [*data.notes]
    if outcome.categorical:
        reference, because = reference_for(data.y, reference)
        where = "In genes.tsv, each class's effect is" if len(raw.classes) > 2 else "Effects are"
        notes.append(f"{where} measured from {reference}, {because}.")
    elif compare_estimators:
        raise ValueError(
            "compare_estimators=True compares classifiers, but the outcome has no classes "
            f"({outcome.describe()}). Leave the option out."
        )
    raw = check(data.X, data.y, **data.design, reference=reference, any_outcome=True)
    require_enough(raw)
    refuse_outcome_copies(raw, trusted_genes)
    allows_factors = is_auto(model) and is_auto(scoring) and len(raw.y) <= MOST_WHITENED
    model = "gaussian" if is_auto(model) else model
    transform, model = with_reference_genes(reference_genes, transform, model)
    keywords = {"model": model, "outliers": outliers, "scoring": scoring, "search": search}
    work: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
    naive = NaiveBayes(k, **keywords, **work)
    sizes, settings = naive.learner(raw).sizes, resolve(**keywords)
    untuned = all(map(is_auto, (k, scoring, search)))
    average = ModelAverage(model=model, outliers=outliers, max_absent=MAX_ABSENT, **work)
    classifier: Any = average if untuned else naive
    if not outcome.categorical:
        reads: dict[str, Any] = {"max_absent": MAX_ABSENT} if is_auto(k) else {"k": k}
        classifier = ESTIMATORS[type(outcome)](outliers=outliers, random_state=seed, **reads)
    transform, why = transform_for(data.X, transform, settings.model)
    y, design, size = data.y, data.design, int(np.clip(STABILITY_SIZE, sizes[0], sizes[-1]))
    cv = list(cv) if isinstance(cv, Iterator) else cv  # which can be read only once
    folding: dict[str, Any] = {"cv": cv, "repeats": repeats, **design, **work}

    with _noting_warnings(notes):
        logs = to_logs(data, transform, settings.model)
        logged = data.X if logs is None else logs.transform(data.X)
        X = data.X if transform is None else logged
        scoring_as = {"model": model, "outliers": outliers, "scoring": scoring, **design}
        ranking_as: dict[str, Any] = scoring_as | ({"model": "factors"} if allows_factors else {})
        scores = score_genes(X, y, **ranking_as, reference=reference)
        notes += scores.attrs["notes"]
        factors = None
        if scores.attrs["settings"]["model"] == "factors":
            factors = hidden_factors(X, y, data.samples, outliers=outliers, **design)
        diagnosis = find_outliers(logged, y, outliers=settings.outliers or "thompson", **design)

        if (
            outcome.categorical
            and is_auto(scoring)
            and is_auto(search)
            and not untuned
            and _suits(settings, X, y, design, sizes)
        ):
            classifier = clone(naive).set_params(scoring="projection")
        whole, listed, learner = behind(transform, classifier), None, classifier.learner(raw)
        if outcome.categorical and len(sizes) == 1 and is_projected(learner):
            listed = short_list(whole, data.X, y, reference=reference, **folding)
            validation = listed.validation
        else:
            validation = cross_validate(whole, data.X, y, reference=reference, **folding)
        batch_check = across_batches(whole, data, raw, **work)
        curves: tuple[ErrorCurve, ...] = ()
        # Without a nested search, each point would cost as much as the whole analysis.
        if outcome.categorical and settings.search.nested:
            plain = clone(naive).set_params(k=k if len(sizes) > 1 else "auto", calibrate=False)
            curves = (
                error_curve(behind(transform, plain), data.X, y, k=plain.k, **folding),
                leaky_error_curve(plain, X, y, k=plain.k, **folding),
            )

        runs = {"repeats": SEARCH_RUNS, "n_permutations": gene_permutations(settings.model, raw)}
        stability = rsn(X, y, size, **keywords, **(folding | runs))
        signal = signal_of(X, raw, design, stability, settings, seed, n_jobs)
        if not signal.found:  # which alone decides whether genes are said to differ
            notes[:] = [note for note in notes if note not in (MANY_DIFFER, LEVELS_DIFFER)]
        estimators = None
        if compare_estimators:
            rivals = classifiers_for(ESTIMATOR_NAMES, True, k=k, random_state=seed)
            rivals = {name: behind(logs and clone(logs), each) for name, each in rivals.items()}
            estimators = compare(rivals, data.X, y, reference=reference, **folding)

        selection, over_sets = None, None
        if not settings.search.needs_additive:
            selection = select(X, y, size, search=search, **scoring_as, random_state=seed)
        elif settings.scoring.log_probability and "score" not in scores:
            over_sets = posterior_of_scores(scores, data.X.columns)
        elif settings.scoring.log_probability:  # only this sum is exact and quick
            over_sets = posterior(X, y, **ranking_as)
        fitted = behind(transform and logs, classifier.fit(X, y, **design))
        if not untuned and isinstance(transform, Transform) and len(stable := logs.stable_genes_):
            notes.append(
                "A panel of just the model's genes needs these too, to normalise each sample by: "
                f"{', '.join(map(str, stable))}."
            )

    return Analysis(
        signal=signal,
        genes=_gene_table(scores, stability.genes, classifier, data.genes),
        validation=validation,
        across_batches=batch_check,
        outliers=diagnosis,
        curves=curves,
        posterior=over_sets,
        factors=factors,
        selection=selection,
        short_list=listed,
        estimators=estimators,
        model=fitted,
        transform_reason=why + depth_by_class(logs, raw, thins=transform is not None),
        reference=reference,
        settings={
            "transform": "none" if transform is None else repr(transform),
            "classifier": type(classifier).__name__,
            "k": str(k),
            **(learner.settings if outcome.categorical else settings).names(),
            "ranking": scores.attrs["settings"]["model"],
            **({"reference": str(reference)} if outcome.categorical else {}),
            "cv": validation.method,
            "seed": str(seed),
        },
        notes=tuple(dict.fromkeys(notes)),
        _data=data,
        _blank=blank_samples(raw),
        _logs=logs,
        _logged=logged,
        _resolved=settings,
        _stability=stability,
    )


def _suits(settings: Settings, X: Any, y: Any, design: dict[str, Any], sizes: Indices) -> bool:
    """Whether projection is the better short list. It reads ordinary, logged values alone."""
    if type(settings.model) is not Gaussian or sizes[-1] > MOST_PROJECTED:
        return False
    problem = settings.problem(settings.training(check(X, y, **design)))
    if not len(problem.objective.telling):
        return True
    states, best = (
        states_for(problem.fit, problem.training),
        settings.ranked(problem, sizes[-1], 0, 0),
    )
    return np.isin(best, states.genes[states.prevail(problem.fit.log_bf)]).mean() <= 0.2


@contextmanager
def _noting_warnings(notes: list[str]) -> Iterator[None]:
    """Give each warning once, however many steps raise it, and keep ours for the report."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for text, category in {str(w.message): w.category for w in caught}.items():
        warnings.warn(text, category, stacklevel=4)
        if category is UserWarning:
            notes.append(text)


def _gene_table(
    scores: pd.DataFrame, confidence: pd.DataFrame, classifier: Any, annotation: pd.DataFrame
) -> pd.DataFrame:
    table = pd.concat([confidence[["p_adjusted", "confidence"]].loc[scores.index], scores], axis=1)
    table["in_model"] = table.index.isin(classifier.genes_)
    renamed = {name: f"{name}_annotation" for name in table.columns}
    return table.join(annotation.rename(columns=renamed)).rename_axis("gene")
