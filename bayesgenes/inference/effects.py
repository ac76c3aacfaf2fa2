"""The columns of the gene table that say how large each difference is, and in which direction."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.design.outcomes import Classes
from bayesgenes.inference.settings import higher_end, highest_class
from bayesgenes.training.estimates import LEVEL, Estimates
from bayesgenes.training.view import Training


def effect_columns(
    estimates: Estimates,
    classes: Classes,
    contrast: Floats | None,
    usable: Mask,
    levels: Floats,
    shrinkage: Floats | float,
) -> dict[str, Any]:
    """Return the direction, the effects with their intervals, and the class means.

    ``levels``, by class and gene, say which class is higher.
    """
    labels, identity = classes.labels, np.eye(len(classes.labels))[..., None]
    against = {c: identity[c] - identity[classes.reference] for c in classes.others}
    picked = contrast is None and len(against) > 1
    if contrast is None:
        contrast = estimates.extremes() if picked else against[classes.others[0]]
    columns: dict[str, Any] = _with_interval("effect", estimates, contrast, picked)
    columns["effect_shrunken"] = columns["effect"] * shrinkage
    means = np.where(picked | (contrast != 0), levels, np.nan)
    columns["higher_in"] = highest_class(means, usable, labels)
    if estimates.log2 is not None:
        columns |= _with_interval("log2_ratio", estimates.log2, contrast, picked)
    for c, weights in against.items() if picked else ():
        name = f"effect_{labels[c]}_vs_{labels[classes.reference]}"
        columns |= _with_interval(name, estimates, weights)
    return columns | {f"mean_{c}": mean for c, mean in zip(labels, estimates.means, strict=True)}


def slope_columns(
    slopes: Estimates, training: Training, shrinkage: Floats | float
) -> dict[str, Any]:
    """Return the effects on a measured outcome, given the genes' slopes on its column."""
    design, outcome = training.design, training.design.outcome
    effect, margin = np.array(slopes.interval(np.ones((1, 1)))) * per_unit(training)
    if outcome.own_effects is not None:
        effect, variance = training.by_gene(lambda X, _: outcome.own_effects(X, design))
        effect = np.where(training.comparable(), effect, np.nan)
        df = np.inf if design.pairs is None else max(design.pairs.shape[0] - 1, 1)
        margin = stdtrit(df, (1 + LEVEL) / 2) * np.sqrt(variance)
    columns = {"effect": effect, "effect_low": effect - margin, "effect_high": effect + margin}
    means = np.where(training.moments.count[0] > 0, training.moments.mean[0], np.nan)
    direction = higher_end(effect, training)
    return columns | {"effect_shrunken": effect * shrinkage, "higher_in": direction, "mean": means}


def per_unit(training: Training) -> float:
    """Return how far a measured outcome's column moves for one unit of the outcome."""
    design = training.design
    return float(design.tested.std() / design.outcome.column(design.nuisance).std())


def _with_interval(
    name: str, estimates: Estimates, weights: Floats, all_pairs: bool = False
) -> dict[str, Floats]:
    effect, margin = estimates.interval(weights, all_pairs)
    return {name: effect, f"{name}_low": effect - margin, f"{name}_high": effect + margin}
