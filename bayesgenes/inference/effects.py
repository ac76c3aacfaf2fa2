"""The columns of the gene table that say how large each difference is, and in which direction."""

from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes.design.outcomes import Classes
from bayesgenes.inference.settings import highest_class
from bayesgenes.training.estimates import Estimates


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


def _with_interval(
    name: str, estimates: Estimates, weights: Floats, all_pairs: bool = False
) -> dict[str, Floats]:
    effect, margin = estimates.interval(weights, all_pairs)
    return {name: effect, f"{name}_low": effect - margin, f"{name}_high": effect + margin}
