"""Whether batches and covariates leave enough to compare the classes by."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.results import name_some
from bayesgenes.design.covariates import Terms
from bayesgenes.design.design import Design
from bayesgenes.training.least_squares import LeastSquares
from bayesgenes.training.sums import pseudo_inverse

# Batches are called confounded if they take the first share of the information on a difference,
# and random allocation would rarely (1 in 20) take as much; or if they take the second.
NOTABLE_LOSS, GRAVE_LOSS = 0.1, 0.5
# Covariates are named because they follow the class, so only a loss of nearly all is remarked on.
COVARIATE_LOSS = 0.9


def confounding(design: Design) -> list[str]:
    """Say how the classes are partly confounded, if they are; raise if they are wholly so."""
    terms, classes, notes = design.terms, design.outcome.labels, list[str]()
    if not len(terms.term):
        return notes
    if not design.outcome.categorical:
        return _of_measured(design)
    plain, is_batch = _variances(design, terms.term < -1), terms.term < 0
    pairs = list(combinations(range(len(classes)), 2))

    def loss(after: Floats, before: Floats) -> tuple[Floats, str]:
        lost = np.where(np.isfinite(before), 1 - np.nan_to_num(before, posinf=0) / after, 0.0)
        first, second = (name_some([classes[c]]) for c in pairs[lost.argmax()])
        if lost.max() == 1:
            return lost, f"{first} and {second} cannot be compared at all"
        return lost, f"{lost.max():.0%} of the information on {first} against {second} is lost"

    if terms.batches:
        table = design.sheet[:, is_batch].T @ design.outcome.columns > 0
        pure = [
            f"batch {name!r} holds only {name_some(classes[held])}"
            for name, held in zip(terms.batches, table, strict=True)
            if held.sum() == 1
        ]
        examples = f" ({'; '.join(pure[:3])}{'; ...' if pure[3:] else ''})" if pure else ""
        lost, cost = loss(in_batches := _variances(design, is_batch), plain)
        if lost.min() == 1:
            raise ValueError(
                f"batches is wholly confounded with class{examples}, so no analysis can tell a "
                "class difference from a batch effect. Run samples of several classes in one "
                "batch; or leave out batches, and read every finding as class or batch."
            )
        by_chance = chdtri(max(len(table) - 1, 1), 0.05) / len(design.ranks)
        if lost.max() >= min(max(NOTABLE_LOSS, by_chance), GRAVE_LOSS):
            notes.append(
                f"batches is partly confounded with class{examples}: {cost}. Only differences "
                "within batches count as evidence."
            )
        plain = in_batches
    if terms.names and (together := loss(_variances(design), plain))[0].max() > COVARIATE_LOSS:
        alone = [
            loss(_variances(design, is_batch | (terms.term == t)), plain)[0].max()
            for t in range(len(terms.names))
        ]
        culprits = [n for n, lost in zip(terms.names, alone, strict=True) if lost > COVARIATE_LOSS]
        which = f"{name_some(culprits or terms.names)} in covariates"
        if together[0].max() == 1:
            raise ValueError(
                f"The class is wholly confounded with {which}: {together[1]}. Leave out what "
                "restates the class, follows from it, or has a level for nearly every sample."
            )
        notes.append(f"The class is nearly confounded with {which}: {together[1]}.")
    _require_freedom(design)
    return notes


def _of_measured(design: Design) -> list[str]:
    Z, column = design.nuisance, design.outcome.columns_given(design.nuisance[:, :1])
    terms = design.terms
    _require_freedom(design)
    lost = 1 - np.var(column - Z @ np.linalg.lstsq(Z, column)[0]) / (np.var(column) or 1.0)
    which = " and ".join(
        ["batches"] * bool(design.terms.batches) + [*map(repr, design.terms.names)]
    )
    if lost > 1 - 1e-9:
        raise ValueError(
            f"The outcome is wholly confounded with {which}, so no gene can add anything. Leave "
            "out what restates the outcome, or has a level for nearly every sample."
        )
    note = f"The outcome is largely confounded with {which}: {lost:.0%} of its variance is lost."
    return [note] * bool(lost > (COVARIATE_LOSS if terms.names else GRAVE_LOSS))


def _require_freedom(design: Design) -> None:
    if LeastSquares(design).complete().eliminate().n.min() < 1:
        raise ValueError(
            f"batches and covariates leave no degrees of freedom among {len(design.ranks)} "
            "independent samples, so nothing measures the noise. Use fewer, or merge their levels."
        )


def _variances(design: Design, columns: Mask | slice = slice(None)) -> Floats:
    """Return the variance of each difference between classes, allowing for some columns."""
    sheet = design.sheet[:, columns]
    numbers = Terms((), ("",) * sheet.shape[1], ((),) * sheet.shape[1])
    information = LeastSquares(replace(design, sheet=sheet, terms=numbers)).information
    matrices = np.array(pseudo_inverse(information, 1e-9 * len(sheet)))
    a, b = np.triu_indices(len(information), 1)
    variance, unknown = matrices[:, a, a] + matrices[:, b, b] - 2 * matrices[:, a, b]
    return np.where(unknown > 1e-6, np.inf, variance)
