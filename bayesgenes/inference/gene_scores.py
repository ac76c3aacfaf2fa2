"""The table of evidence, false-discovery rates and effects for every gene."""

from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.ranking import TIE
from bayesgenes.data import ids
from bayesgenes.design.study import check
from bayesgenes.inference.beliefs import Weighed, nearest_family, overstatement
from bayesgenes.inference.discoveries import LARGEST_SHARE
from bayesgenes.inference.effects import effect_columns, slope_columns
from bayesgenes.inference.settings import Settings, replicated, resolve
from bayesgenes.models.contrasts import ContrastEvidence, check_contrast, weigh_contrast
from bayesgenes.models.protocol import Model, fitted, seen_by, states_for
from bayesgenes.models.spread import spread_of
from bayesgenes.scores.evidence import Evidence
from bayesgenes.scores.problem import Problem
from bayesgenes.training.estimates import Estimates
from bayesgenes.training.states import HIGH, LOW, UNDETECTED, states_of
from bayesgenes.training.view import Training

# So many genes at the head of the table are those that a reader will quote.
_LEADING = 20
# The notes that say that genes differ.
MANY_DIFFER = (
    "Half of the genes or more differ at least slightly. That is usual between tissues or tumour "
    "types; between similar samples, look for a batch effect."
)
LEVELS_DIFFER = (
    "Genes at some levels of expression differ more often than others. The probabilities, the "
    "q-values and the order allow for that, and log_bf does not."
)
_RANDOM = "outcomes, so each group has a random effect."


def score_genes(
    X: Any,
    y: Any,
    *,
    model: Any = "gaussian",
    outliers: Any = "auto",
    scoring: Any = "auto",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    contrast: Mapping[Any, float] | None = None,
    min_effect: float = 0.0,
) -> pd.DataFrame:
    """Weigh, for each gene alone, the evidence that it depends on the class.

    Probabilities and q-values take the share of informative genes from the data, so give all the
    genes that were measured, not a list already chosen for their differences. They treat genes as
    independent: a hidden factor that happens to follow the classes makes many false discoveries
    at once.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (samples, genes)
        NaN is missing. It counts as evidence only if it follows the class.
    y : (samples,) class labels, ``Continuous`` or ``Survival``
    model, outliers, scoring : name or object
        How a gene is distributed in a class, which values are dropped, and what ranks the genes.
    groups : (samples,) labels, optional
        Usually the patient. A group's samples of one class are averaged (counts are added), and
        count once. Groups that hold several classes are pairs, and are compared within themselves.
    batches : (samples,) labels, optional
        Known batches, each with a mean of its own.
    covariates : DataFrame, Series or array, optional
        Numbers, each with a slope, and categories, with a mean for each level.
    reference : class label, optional
        The class that effects are measured from: by default the first level of a categorical
        ``y``, and else the first in sorted order.
    contrast : dict from class to weight, optional
        Weigh this one combination of class means, whose weights sum to 0, instead of any
        difference. An interaction is ``{"KO.on": 1, "KO.off": -1, "WT.on": -1, "WT.off": 1}``.
    min_effect : float
        Weigh the evidence that the effect is at least this large, in the units of X (for
        ``counts``, as a log₂ ratio).

    Returns
    -------
    DataFrame
        One row per gene, best first, with ties in order of id. Genes that cannot be compared
        (constant, or seen in under two classes) come last. The columns are:

        - ``score``: what ranks the genes, if that is not ``log_bf``.
        - ``log_bf``: natural log of the Bayes factor. NaN for a plug-in model, as are the next two.
        - ``probability``: posterior probability that the gene depends on the class.
        - ``q_value``: expected share of false genes among those with at least this evidence.
        - ``higher_in``: the class with the highest mean (of those in ``contrast``).
        - ``effect``, ``effect_low``, ``effect_high``: the other class minus the reference, or the
          contrast, in the units of X, with its 95% interval. Of more than two classes, it is the
          highest minus the lowest, and ``effect_<class>_vs_<reference>`` gives each one's own.
        - ``effect_shrunken``: its posterior mean. The top genes' raw effects are overstated by
          their having been picked, and these are not.
        - ``log2_ratio``, with its interval: for ``counts``, the effect on a log₂ scale.
        - ``mean_<class>``: its mean or robust location, at the average batch and covariates.
        - ``dropped``: how many values were dropped as outliers.
        - ``log_bf_values``, ``log_bf_outliers``, ``log_bf_undetected``: the parts of ``log_bf``,
          from the ordinary values and from the classes in which outliers and gaps fall.

        For a ``Continuous`` outcome, ``effect`` is the gene's slope on it, and for ``Survival`` the
        log hazard ratio of one unit of the gene. ``higher_in`` names an end of the outcome.

        ``.attrs`` holds ``settings``, ``classes``, ``reference``, ``notes``, and what the
        probabilities learnt: ``informative_share`` and, for the Gaussian model, ``effect_scale``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=500, n_informative=5, effect=2)
    >>> scores = score_genes(data.X, data.y)
    >>> set(scores.index[scores["q_value"] <= 0.01]) == set(data.informative)
    True
    """
    data = check(X, y, groups, batches, covariates, reference, any_outcome=True)
    settings, classes = resolve(model, outliers, scoring), data.design.outcome
    if not classes.categorical:
        classes.refuse(contrast=contrast, min_effect=min_effect or None)
    weights = None if contrast is None else check_contrast(contrast, classes)
    if not (isinstance(min_effect, Real) and 0 <= min_effect < np.inf):
        raise ValueError(f"min_effect must be a number, 0 or more; got {min_effect!r}.")
    model, scoring, training = settings.model, settings.scoring, replicated(settings.training(data))
    view = seen_by(model, training)
    fit = fitted(model, view)
    estimates, usable = model.estimates(view, fit), view.comparable()
    if model.pools_spread and (spread := spread_of(view)):
        estimates = spread.widen(estimates, view.moments.count)

    columns, log_bf, family, floor = {}, fit.log_bf, fit.normal_evidence(view), None
    by_state, levels = np.zeros((3, len(usable))), estimates.means
    excess: Any = 0.0
    favour: Any = 0.0
    if log_bf is not None and weights is None and not min_effect:
        states = states_for(fit, view)
        by_state[:, states.genes], usable[states_of(view).genes] = states.log_bf, True
        log_bf, levels = states.added_to(log_bf), states.levels(levels, log_bf)
        favour = model.favour(view, fit)
        excess = overstatement(model, view, fit, favour)
    if weights is not None or min_effect:
        if log_bf is None or not isinstance(scoring, Evidence):
            raise ValueError(
                "contrast and min_effect are weighed by Bayes factors, so they need a model that "
                f'has them, and scoring="auto"; got {name_of(model)} and {name_of(scoring)}.'
            )
        log_bf, p_value, family = _of_contrasts(model, estimates, weights, float(min_effect))
        usable = usable & ~np.isnan(log_bf)
        log_bf, floor = np.where(usable, log_bf, 0.0), np.ones(len(usable))
        floor[usable] = false_discovery_control(p_value[usable].clip(0, 1))
    elif log_bf is None or not isinstance(scoring, Evidence):
        columns["score"] = _score_alone(settings.problem(training), usable)
        if scoring.additive and scoring.log_probability and not scoring.plain.is_evidence:
            log_bf, family = np.where(np.isfinite(columns["score"]), columns["score"], np.nan), None
            by_state[:] = excess = favour = 0.0
    columns["log_bf"] = np.full(len(usable), np.nan) if log_bf is None else np.asarray(log_bf)
    weighed = Weighed(columns["log_bf"] - excess + favour, usable, family, floor)
    order = _ranking(columns.get("score", weighed.log_bf), usable, data.genes)

    notes, shrinkage = _design_notes(training, settings), np.nan
    learnt: dict[str, float | None] = {"informative_share": None, "effect_scale": None}
    if log_bf is None:
        columns["probability"] = columns["q_value"] = columns["log_bf"]
        notes.append(
            f"{name_of(model)} has no marginal likelihood, so there are no Bayes factors, "
            "probabilities or q-values."
        )
    else:
        found = weighed.believed(order=None if "score" in columns else order)
        columns["probability"], columns["q_value"] = found.probability, found.q_value
        learnt["informative_share"] = found.prior.share
        if family is not None:
            learnt["effect_scale"] = found.prior.width * family.effect_scale
            shrinkage = columns["probability"] * found.shrinkage
        elif not min_effect and (normal := nearest_family(model, view, fit)):
            shrinkage = columns["probability"] * normal.g / (1 + normal.g)
        # Without discoveries, "all differ by next to nothing" fits as well as "none differs".
        if found.prior.share > LARGEST_SHARE - 1e-6 and (found.q_value < 0.05).any():
            notes.append(MANY_DIFFER)
        notes += [LEVELS_DIFFER] * bool(np.ptp(favour))
        if np.any(excess > 1):
            notes.append(
                f"{np.count_nonzero(excess > 1):,} of the genes have less evidence than their "
                "log_bf says, since a small class varies more or values lie at a floor. The "
                "probabilities, the q-values and the order allow for that."
            )
    if classes.categorical:
        columns |= effect_columns(estimates, classes, weights, usable, levels, shrinkage)
        labels = data.classes.tolist()
        described = {"classes": labels, "reference": labels[classes.reference]}
    else:
        columns |= slope_columns(estimates, view, shrinkage)
        described = {"outcome": type(classes).__name__.lower()}
    dropped = training.merged(model.expects_counts).dropped
    columns["dropped"] = np.bincount(dropped.genes, minlength=len(usable))
    columns["log_bf_values"] = columns["log_bf"] - by_state.sum(axis=0)
    columns["log_bf_outliers"] = by_state[LOW] + by_state[HIGH]
    columns["log_bf_undetected"] = by_state[UNDETECTED]
    if classes.own_effects and columns["dropped"][order[:_LEADING]].any():
        notes.append(
            "Hazard ratios leave out the values that `dropped` counts. With few events, that can "
            "change one severalfold; outliers=None gives the ordinary Cox estimates."
        )
    what = "classes" if classes.categorical else "outcomes"
    if not usable.all():
        notes.append(
            f"{np.count_nonzero(~usable):,} of the genes cannot be compared between {what}, and "
            f"come last: they are constant, or observed in under two {what}."
        )

    index = data.genes.take(order).rename(data.genes.name or "gene")
    table = pd.DataFrame({name: v[order] for name, v in columns.items()}, index, copy=False)
    table.attrs = {
        "settings": settings.names(search=False),
        **described,
        **learnt,
        "notes": notes,
    }
    return table


def _of_contrasts(
    model: Model, estimates: Estimates, weights: Floats | None, least: float
) -> ContrastEvidence:
    """Without a contrast, any pair of classes may be the one that differs by that much."""
    if weights is not None:
        return weigh_contrast(model, estimates, weights, least)
    pairs = combinations(np.eye(len(estimates.means))[..., None], 2)
    log_bf, p_value = np.stack(
        [weigh_contrast(model, estimates, a - b, least)[:2] for a, b in pairs], 1
    )
    n_pairs = np.count_nonzero(log_bf == log_bf, axis=0)
    mean = np.logaddexp.reduce(np.fmax(log_bf, -np.inf)) - np.log(np.maximum(n_pairs, 1))
    return ContrastEvidence(
        np.where(n_pairs, mean, np.nan), np.fmin.reduce(p_value) * n_pairs, None
    )


def _score_alone(problem: Problem, usable: Mask) -> Floats:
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


def _design_notes(training: Training, settings: Settings) -> list[str]:
    notes, design = [], training.merged(settings.model.expects_counts).design
    if (n := len(design.ranks)) < len(training.y):
        notes.append(
            f"Repeats within a group, and copies of a sample, were merged: {len(training.y):,} "
            f"count as {n:,}."
        )
    if design.pairs is not None:
        notes.append(
            f"{np.count_nonzero(design.pairs.sum(axis=1) > 1):,} of {design.pairs.shape[0]:,} "
            "groups hold several "
            + ("classes, and are compared within themselves." if training.categorical else _RANDOM)
        )
    return notes + settings.confounding(training)
