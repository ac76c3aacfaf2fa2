"""``analyze``: every step from a labelled data set to an ``Analysis``."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.analysis.held_out import HeldOut
from bayesgenes.analysis.leaks import refuse_outcome_copies, with_repeats_grouped
from bayesgenes.analysis.preparation import (
    blank_samples,
    depth_by_class,
    expects_counts,
    labelled,
    require_enough,
    to_logs,
    transform_for,
    with_reference_genes,
)
from bayesgenes.analysis.result import Analysis
from bayesgenes.analysis.significance import centred, gene_permutations, signal_of
from bayesgenes.data.dataset import Dataset
from bayesgenes.design.study import check, check_factor
from bayesgenes.inference.best_set import select
from bayesgenes.inference.gene_scores import score_genes
from bayesgenes.inference.outlier_origins import find_outliers
from bayesgenes.inference.request import is_auto
from bayesgenes.inference.set_posterior import posterior
from bayesgenes.inference.settings import resolve
from bayesgenes.predictors.average.estimator import ModelAverage
from bayesgenes.predictors.naive_bayes import NaiveBayes
from bayesgenes.search.top_k import TopK
from bayesgenes.validation.confidence import rsn
from bayesgenes.validation.curves import ErrorCurve, leaky_error_curve
from bayesgenes.validation.splits import Splits

# The size of the sets whose stability is measured, unless k fixes it: a list one can follow up.
STABILITY_SIZE = 10
# Runs of a random search in each fold. Two are the fewest that show whether it agrees with itself.
SEARCH_RUNS = 2


def analyze(
    data: Dataset,
    *,
    transform: Any = "auto",
    reference_genes: Sequence[Hashable] | None = None,
    trusted_genes: Sequence[Hashable] = (),
    k: Any = "auto",
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    search: Any = "auto",
    cv: Any = 10,
    repeats: int = 1,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Analysis:
    """Find out if there is a signal, the error, which genes hold up and which arrays look bad.

    The classifier is ``ModelAverage``, or ``NaiveBayes`` if ``k``, ``scoring`` or ``search`` is
    given or the model reads counts. It is cross-validated with its transform learnt inside each
    fold, and then fitted to all samples. Bad arrays are reported, never removed. The error is
    honest for one run: if you try several settings and keep the best, it is too low (see
    ``compare``).

    Parameters
    ----------
    data : Dataset
        With ``y``. Its ``groups`` stay whole in every fold and shuffle. Its ``batches`` enter the
        evidence of each gene, labels are shuffled within them, and they are held out in turn.
        Samples that are near copies of one another are put in one group.
    transform : "auto", "none", "log-intensity", "library-size", "quantile" or a transformer
        ``"auto"`` asks ``choose_transform``, which looks at the values and not at the labels.
    reference_genes : list of gene ids, optional
        Genes known not to change, which set the library sizes of a small panel of counts.
    trusted_genes : list of gene ids
        A gene with one value for each class is refused as a copy of the outcome, unless it is here.
    k, model, outliers, scoring, search : as in ``NaiveBayes``
    cv, repeats : as in ``cross_validate``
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
    data = with_repeats_grouped(data, check(data.X, data.y, data.groups))
    raw, splits = check(data.X, data.y, data.groups), Splits(cv, repeats, seed)
    require_enough(raw)
    refuse_outcome_copies(raw, trusted_genes)
    transform, model = with_reference_genes(reference_genes, transform, model)
    keywords = {"model": model, "outliers": outliers, "scoring": scoring, "search": search}
    work: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs}
    naive = NaiveBayes(k, **keywords, **work)
    sizes, settings = naive.learner(raw).sizes, resolve(**keywords)
    # The average's linear members know no library sizes, so they would learn depth from counts.
    untuned = all(map(is_auto, (k, scoring, search))) and not expects_counts(settings.model)
    classifier = ModelAverage(model=model, outliers=outliers, **work) if untuned else naive
    learner, name = classifier.learner(raw), type(classifier).__name__
    transform, why = transform_for(data.X, transform, settings.model)
    held_out, notes = HeldOut(raw, transform, splits, n_jobs), list(data.notes)

    y, groups = data.y, data.groups
    design: dict[str, Any] = {"groups": groups, "batches": data.batches}
    batches = None
    if data.batches is not None:
        batches = check_factor(data.X, data.batches, raw.samples, "batches")[0]
    cv = cv if isinstance(cv, str) else splits.cv  # a generator can be read only once
    size = int(np.clip(STABILITY_SIZE, sizes[0], sizes[-1]))

    with _noting_warnings(notes):
        logs = to_logs(data, transform, settings.model)
        logged = data.X if logs is None else logs.transform(data.X)
        X = data.X if transform is None else logged
        scores = score_genes(X, y, model=model, outliers=outliers, scoring=scoring, **design)
        notes += scores.attrs["notes"]
        diagnosis = find_outliers(logged, y, outliers=settings.outliers or "thompson", **design)

        validation = held_out.validation(learner, name)
        across_batches = None if batches is None else held_out.across_batches(learner, batches)
        curves: tuple[ErrorCurve, ...] = ()
        if settings.nested:  # or else each point would cost as much as the whole analysis
            plain = clone(naive).set_params(k=k if len(sizes) > 1 else "auto", calibrate=False)
            folding = {"cv": cv, "repeats": repeats, "groups": groups}
            curves = (
                held_out.curve(plain.learner(raw)),
                leaky_error_curve(plain, X, y, k=plain.k, **folding, **work),
            )

        # The tests allow for batches by themselves, but the genes that each fold chooses would not.
        tested = X if batches is None else centred(X, batches)
        shuffles = gene_permutations(settings.model, raw, batches)
        runs: dict[str, Any] = {"repeats": SEARCH_RUNS, "n_permutations": shuffles}
        stability = rsn(tested, y, size, cv=cv, **runs, **keywords, **design, **work)
        signal = signal_of(tested, raw, batches, stability, settings, seed, n_jobs)

        selection, over_sets = None, None
        if not isinstance(settings.search, TopK):
            selection = select(X, y, size, **keywords, groups=groups, random_state=seed)
        elif getattr(settings.scoring, "log_probability", False) and groups is batches is None:
            # Only this sum is exact and quick, and it takes samples to be independent.
            over_sets = posterior(X, y, model=model, outliers=outliers, scoring=scoring)

        fitted = classifier.fit(X, y, groups)
        if transform is not None:
            fitted = Pipeline([("transform", logs), ("classifier", fitted)])

    return Analysis(
        signal=signal,
        genes=_gene_table(scores, stability.genes, classifier, data.genes),
        validation=validation,
        across_batches=across_batches,
        outliers=diagnosis,
        curves=curves,
        posterior=over_sets,
        selection=selection,
        model=fitted,
        transform_reason=why + depth_by_class(logs, raw, thins=transform is not None),
        settings={
            "transform": "none" if transform is None else repr(transform),
            "classifier": name,
            "k": str(k),
            **settings.names(),
            "cv": validation.method,
            "seed": str(seed),
        },
        notes=tuple(dict.fromkeys(notes)),
        _data=data,
        _blank=blank_samples(raw),
        _logged=logged,
        _resolved=settings,
        _stability=stability,
    )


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
