"""The table of evidence, false-discovery rates and effects for every gene."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.ranking import TIE
from bayesgenes._helpers.results import name_some
from bayesgenes.data import ids
from bayesgenes.design.study import check, check_factor
from bayesgenes.inference.batches import WithinBatches, confounding
from bayesgenes.inference.blocks import Design, design_for
from bayesgenes.inference.discoveries import LARGEST_SHARE, NormalEvidence, discoveries
from bayesgenes.inference.effects import effects_of
from bayesgenes.inference.repeats import merge_repeats
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.scores.evidence import Evidence
from bayesgenes.training.view import Training


def score_genes(
    X: Any,
    y: Any,
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    groups: Any = None,
    batches: Any = None,
) -> pd.DataFrame:
    """Weigh, for each gene alone, the evidence that it depends on the class.

    Probabilities and q-values take the share of informative genes from the data, so give all the
    genes that were measured, not a list already chosen for their differences. They treat genes as
    independent: a hidden factor that happens to follow the classes makes many false discoveries
    at once. Effects of the top genes are overstated by having been picked.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (samples, genes)
        NaN is missing, and is left out of the likelihood.
    y : (samples,) class labels
    model, outliers, scoring : name or object
        How a gene is distributed in a class, which values are dropped, and what ranks the genes.
    groups : (samples,) labels, optional
        Usually the patient. A group's samples of one class are averaged (counts are added), and
        count once. Under the Gaussian model, groups that hold several classes are pairs.
    batches : (samples,) labels, optional
        Known batches, each with a mean of its own. Needs the Gaussian model.

    Returns
    -------
    DataFrame
        One row per gene, best first, with ties in order of id. Genes that cannot be compared
        (constant, or seen in under two classes) come last. The columns are:

        - ``score``: what ranks the genes, if that is not ``log_bf``.
        - ``log_bf``: natural log of the Bayes factor. NaN for a plug-in model, as are the next two.
        - ``probability``: posterior probability that the gene depends on the class.
        - ``q_value``: expected share of false genes among those with at least this evidence.
        - ``effect``, ``effect_low``, ``effect_high``: the second class minus the first (the highest
          minus the lowest, of more than two), in the units of X, with its 95% interval.
        - ``mean_<class>``: the class's mean, or the model's robust location.
        - ``dropped``: how many values were dropped as outliers.

        ``.attrs`` holds ``settings``, ``classes``, ``notes``, and what the probabilities
        learnt: ``informative_share`` and, for the Gaussian model, ``effect_scale``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=500, n_informative=5, effect=2)
    >>> scores = score_genes(data.X, data.y)
    >>> set(scores.index[scores["q_value"] <= 0.01]) == set(data.informative)
    True
    """
    data, settings = check(X, y, groups), resolve(model, outliers, scoring)
    model, codes, names = settings.model, None, None
    if batches is not None:
        codes, names = check_factor(X, batches, data.samples, "batches")
    add = getattr(model, "expects_counts", False)
    training, codes = merge_repeats(settings.training(data), codes, add=add)
    design = design_for(training, model, codes)
    notes = _design_notes(training, settings, design, len(data.y))
    if codes is not None:
        if confounded := confounding(training, codes, names):
            warnings.warn(confounded, stacklevel=2)
            notes.append(confounded)
        if isinstance(settings.outliers, Thompson):
            training = training.with_outliers(WithinBatches(settings.outliers, codes))

    fit = model.fit(training)
    if design is None:
        log_bf, usable = fit.log_bf, training.moments.comparable()
        effects = effects_of(training, model, fit)
    else:
        (log_bf, usable), effects = design.fit(training, model), design.effects(training)

    columns = {}
    if log_bf is None or not isinstance(settings.scoring, Evidence):
        columns["score"] = _score_alone(settings, training, fit, usable)
    columns["log_bf"] = np.full(len(usable), np.nan) if log_bf is None else np.asarray(log_bf)
    order = _ranking(next(iter(columns.values())), usable, data.genes)
    learnt: dict[str, float | None] = {"informative_share": None, "effect_scale": None}
    if log_bf is None:
        columns["probability"] = columns["q_value"] = columns["log_bf"]
        notes.append(
            f"{name_of(model)} has no marginal likelihood, so there are no Bayes factors, "
            "probabilities or q-values."
        )
    else:
        ranked = np.argsort(-columns["log_bf"]) if "score" in columns else order
        ranked = ranked[(usable & ~np.isnan(columns["log_bf"]))[ranked]]
        family = _family(fit, design, usable) if isinstance(model, Gaussian) else None
        found = discoveries(columns["log_bf"][ranked], family)
        columns["probability"], columns["q_value"] = np.zeros(len(usable)), np.ones(len(usable))
        columns["probability"][ranked], columns["q_value"][ranked] = (
            found.probability,
            found.q_value,
        )
        learnt["informative_share"] = found.share
        if np.isclose(found.share, LARGEST_SHARE):
            notes.append(
                "Half of the genes or more differ at least slightly, and the probabilities assume "
                "half. That is usual between tissues or tumour types; between similar samples, "
                "look for a batch effect."
            )
        learnt["effect_scale"] = None if family is None else found.width * model.effect_scale
    columns["effect"] = effects.effect
    columns["effect_low"] = effects.effect - effects.margin
    columns["effect_high"] = effects.effect + effects.margin
    columns |= {f"mean_{c}": mean for c, mean in zip(data.classes, effects.means, strict=True)}
    columns["dropped"] = np.bincount(training.dropped.genes, minlength=len(usable))
    if not usable.all():
        notes.append(
            f"{np.count_nonzero(~usable):,} of the genes cannot be compared between classes, and "
            "come last: they are constant, or observed in under two classes."
        )

    index = data.genes.take(order).rename(data.genes.name or "gene")
    table = pd.DataFrame({name: v[order] for name, v in columns.items()}, index, copy=False)
    table.attrs = {
        "settings": settings.names(search=False),
        "classes": data.classes.tolist(),
        **learnt,
        "notes": notes,
    }
    return table


def _family(fit: Any, design: Design | None, usable: Mask) -> NormalEvidence | None:
    """Describe the Gaussian evidence of a gene with the usual number of values."""
    if not usable.any():
        return None
    count = fit.moments.count @ usable / np.count_nonzero(usable)
    if design is None:
        information, df = np.diag(count) - np.outer(count, count) / count.sum(), count.sum() - 1
    else:
        information, df = (part * count.sum() / len(design.y) for part in design.complete_gene())
    return NormalEvidence.of(information, fit.prior_count, fit.prior.df + df)


def _score_alone(settings: Settings, training: Training, fit: Any, usable: Mask) -> Floats:
    problem = settings.problem(training, fit)
    if problem.per_gene is not None:
        return np.asarray(problem.per_gene, dtype=float)
    score, genes = np.full(len(usable), np.nan), np.flatnonzero(usable)
    score[genes] = problem.with_each(genes[:0], genes)
    return score


def _ranking(values: Floats, usable: Mask, genes: pd.Index) -> Indices:
    """Sort all genes, largest first. Only the ids of tied genes are sorted, since that is slow."""
    keys = np.clip(np.where(usable & ~np.isnan(values), -values, np.inf), -1e300, 1e300)
    order = np.argsort(keys)
    keys = keys[order]
    new = np.ones(len(keys) + 1, bool)
    new[1:-1] = np.diff(keys) > TIE * np.abs(keys[1:])
    tied = np.flatnonzero(~(new[:-1] & new[1:]))
    if len(tied):
        run = np.cumsum(new[tied])
        order[tied] = order[tied][np.lexsort((ids.ranks(genes.take(order[tied])), run))]
    return order


def _design_notes(
    training: Training, settings: Settings, design: Design | None, n_samples: int
) -> list[str]:
    notes = []
    if len(training.y) < n_samples:
        notes.append(
            f"Repeated samples of a group were merged: {n_samples:,} count as {len(training.y):,}."
        )
        if (alone := training.class_counts < 2).any():
            raise ValueError(
                f"A class needs at least 2 groups, but {name_some(training.data.classes[alone])} "
                "has only one, so a class difference cannot be told from that group's own. Leave "
                "the class out, or check groups."
            )
    if design is not None:
        if design.n_paired:
            notes.append(
                f"{design.n_paired:,} of {design.n_groups:,} groups hold several classes, and are "
                "compared within themselves."
            )
        if not isinstance(settings.scoring, Evidence):
            notes.append("The score column ignores pairs and batches; the other columns do not.")
    elif training.groups is not None and len(np.unique(training.groups)) < len(training.y):
        notes.append(
            f"{name_of(settings.model)} cannot use pairing, so a group's samples of different "
            'classes count as independent. That loses power; model="gaussian" pairs them.'
        )
    return notes
