"""The evidence for gene sets that the user names."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesgenes._helpers.names import name_of
from bayesgenes.design.study import Checked, check
from bayesgenes.inference.settings import Settings, replicated, resolve
from bayesgenes.inference.sizes import is_auto
from bayesgenes.scores.evidence import Evidence, EvidenceOrGScore
from bayesgenes.scores.problem import Problem


def log_evidence(
    X: Any,
    y: Any,
    genes: Iterable[Hashable],
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "evidence",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
) -> float:
    """Return log p(Data | Model), where the given genes depend on the class and the others do not.

    Every gene of X counts, so values for different sets can be subtracted to give a log Bayes
    factor. That holds only for the same X, y and ``outliers``: dropping a point changes the data
    that are explained. ``gaussian`` explains each gene's values given one of them, so its evidence
    cannot be compared with that of another model either.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    y : array of shape (n_samples,)
    genes : gene ids
        The set, which may be empty.
    model, outliers : name or object
        The model must have a marginal likelihood.
    scoring : "evidence" or "correlated"
        Whether genes are independent within a class.
    groups, batches, covariates : optional
        The design, as in ``score_genes``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=3, effect=2)
    >>> bg.log_evidence(data.X, data.y, data.informative) > bg.log_evidence(data.X, data.y, [])
    True
    """
    data = check(X, y, groups, batches, covariates)
    settings = resolve(model, outliers, "evidence" if is_auto(scoring) else scoring)
    if not settings.scoring.is_evidence:
        raise ValueError(
            'log_evidence needs a marginal likelihood, so scoring must be "evidence" or '
            f'"correlated"; got {name_of(settings.scoring)}. compare_gene_sets takes any score.'
        )
    positions = data.positions(genes)
    problem, log_null = _bound(settings, data)
    if log_null is None:
        raise ValueError(
            f"log_evidence needs log_null, each gene's evidence when it ignores the class, and the "
            f"fit of {name_of(settings.model)} has none. compare_gene_sets works without it."
        )
    return log_null + problem(positions)


def compare_gene_sets(
    X: Any,
    y: Any,
    gene_sets: Mapping[Hashable, Iterable[Hashable]],
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "evidence",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
) -> pd.DataFrame:
    """Rank named gene sets, of any sizes, by their evidence on the same data.

    The comparison is fair only if no set was chosen on these samples: one that was will win even
    on noise.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_genes)
    y : array of shape (n_samples,)
    gene_sets : dict from name to gene ids
    model, outliers, scoring : name or object
        ``scoring="correlated"`` does not count a gene's copies again.
    groups, batches, covariates : optional
        The design, as in ``score_genes``.

    Returns
    -------
    DataFrame
        By name, best first: ``size``, ``log_evidence``, ``log_bf`` against the empty set,
        ``difference`` from the best, and ``probability`` if the sets were equally likely
        beforehand. A score that is not evidence gives ``size``, ``score`` and ``difference``.
        ``.attrs["settings"]`` has the resolved settings.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=3, effect=2)
    >>> table = bg.compare_gene_sets(data.X, data.y, {"none": [], "true": data.informative})
    >>> table["probability"].round(3).to_dict()
    {'true': 1.0, 'none': 0.0}
    """
    if not isinstance(gene_sets, Mapping) or not gene_sets:
        raise ValueError(
            'gene_sets must be a dict such as {"mine": [...], "published": [...]}, with at least '
            f"one set; got {reprlib.repr(gene_sets)}."
        )
    data, settings = check(X, y, groups, batches, covariates), resolve(model, outliers, scoring)
    if isinstance(settings.scoring, EvidenceOrGScore):  # the columns depend on which it is
        settings = replace(settings, scoring=Evidence())
    sets = [data.positions(genes, f"gene_sets[{name!r}]") for name, genes in gene_sets.items()]
    problem, log_null = _bound(settings, data)
    scores = np.array([problem(genes) for genes in sets])
    table = pd.DataFrame(index=pd.Index(list(gene_sets), name="set", tupleize_cols=False))
    table["size"] = [len(np.union1d(genes, problem.forced)) for genes in sets]
    evidence = settings.scoring.is_evidence
    if log_null is not None:
        table["log_evidence"] = log_null + scores
    table["log_bf" if evidence else "score"] = scores
    table["difference"] = pd.Series(scores, table.index) - scores.max()
    if evidence:
        table["probability"] = softmax(scores)
    table.attrs["settings"] = settings.names(search=False)
    return table.sort_values("difference", ascending=False, kind="stable")


def _bound(settings: Settings, data: Checked) -> tuple[Problem, float | None]:
    """Return the objective, and the log evidence of the empty set if there is such a thing."""
    problem = settings.problem(replicated(settings.training(data)))
    if not settings.scoring.is_evidence:
        return problem, None
    log_null = problem.objective.log_null
    log_null = problem.fit.log_null if log_null is None else log_null
    return problem, None if log_null is None else float(np.sum(log_null))
