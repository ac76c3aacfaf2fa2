"""What model.json holds: the stored types, their keys, and the values that each key may have.

The types and keys are the file format, and never change. If a field is renamed, give its new name
as ``attribute``. A key that is added must be ``optional``, since older files lack it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes.design.covariates import Terms
from bayesgenes.design.propensity import Propensity
from bayesgenes.models.counts import NegativeBinomial
from bayesgenes.models.discrete import Binned
from bayesgenes.models.location_scale import LocationScale
from bayesgenes.models.protocol import Predictive
from bayesgenes.models.with_states import WithStates
from bayesgenes.predictors.average.factors import Factors
from bayesgenes.predictors.average.members import Pool
from bayesgenes.predictors.average.predictor import AveragePredictor
from bayesgenes.predictors.base import Predictor
from bayesgenes.predictors.cohort import Cohort, Profile
from bayesgenes.predictors.encoding import MOST_ITEMS, decode, encode
from bayesgenes.predictors.naive_bayes import NaivePredictor
from bayesgenes.predictors.novelty import Novelty
from bayesgenes.predictors.projection.rule import Projected
from bayesgenes.predictors.regression.links import Errors, Hazard, Link
from bayesgenes.predictors.regression.rule import LinearRule
from bayesgenes.predictors.scale import Scale
from bayesgenes.predictors.signature import Signature
from bayesgenes.scores.multivariate_t import MultivariateT
from bayesgenes.training.adjustment import Adjustment

# Beyond the largest value that data may have, and yet safe to square.
_HUGE = 1e120

# Each rule is given the numbers, as floats, and the number of training genes.
RULES: dict[str, Callable[[np.ndarray, int], Any]] = {
    "numbers": lambda x, _: True,
    "finite": lambda x, _: abs(x) < _HUGE,
    "finite or NaN": lambda x, _: ~(abs(x) >= _HUGE),
    "positive": lambda x, _: (x > 1 / _HUGE) & (x < _HUGE),  # safe to divide by
    "above 0": lambda x, _: x > 0,
    "above 0 and finite": lambda x, _: (x > 0) & (x < _HUGE),
    "0 or more": lambda x, _: (x >= 0) & (x < _HUGE),
    "from 0 to 1": lambda x, _: (x >= 0) & (x < 1.001),
    "shares that sum to 1": lambda x, _: ((x >= 0) & (x <= 1)).all() and abs(x.sum() - 1) < 1e-6,
    "whole numbers": lambda x, _: (x >= 0) & (x <= MOST_ITEMS),
    "whole positions among the genes": lambda x, n_genes: (x >= 0) & (x < n_genes),
    # Predicting inverts a matrix of factors × factors for every sample.
    "a few standardised loadings": lambda x, _: len(x) <= 64 and abs(x) < 1e5,
}
_POSITIONS = "whole positions among the genes"


@dataclass(frozen=True)
class Key:
    """One stored value.

    Attributes
    ----------
    valid : a rule for numbers, or the class that the value must have
    shape : names of its dimensions. A name has one size in the whole file; a number is itself.
    optional : whether it may be null, or absent
    broadcasts : whether it need only broadcast to the shape
    attribute : where the value is held, if not under the key's own name
    written : what is stored in place of the value
    """

    valid: Any
    shape: str = ""
    optional: bool = False
    broadcasts: bool = False
    attribute: str | None = None
    written: Callable[[Any], Any] = lambda value: value


CLASSIFIER = {
    "classes": Key(np.ndarray, "classes", attribute="classes_"),
    "genes": Key(pd.Index, "training", attribute="all_genes_"),
    "by_id": Key(bool, attribute="by_id_"),
    "predictor": Key(Predictor, attribute="predictor_"),
    "novelty": Key(Novelty, attribute="novelty_"),
    "scale": Key(Scale, optional=True, attribute="scale_"),
    "profile": Key(Profile, optional=True, attribute="profile_"),
    "cohort": Key(Cohort, optional=True, attribute="cohort_"),
}
REGRESSOR = {
    "genes": CLASSIFIER["genes"],
    "by_id": CLASSIFIER["by_id"],
    "predictor": Key(LinearRule, attribute="predictor_"),
}

# fmt: off
PARTS: dict[str, tuple[type, dict[str, Key]]] = {
    "naive-predictor": (NaivePredictor, {
        "signature": Key(Signature),
        "k": Key("whole numbers"),
        "beta": Key("above 0 and finite"),
        "priors": Key("shares that sum to 1", "classes"),
        "adjustment": Key(Adjustment, optional=True),
    }),
    "signature": (Signature, {
        "density": Key(Predictive | MultivariateT | Projected),
        "accepted": Key("numbers", "2 classes genes", optional=True),
        "weights": Key("from 0 to 1", "genes", optional=True),
    }),
    "average-predictor": (AveragePredictor, {
        "pool": Key(Pool),
        "rule": Key("finite", "4 classes genes"),
        "gene_weights": Key("from 0 to 1", "genes"),
        "member_sizes": Key("whole numbers", "members"),
        "member_weights": Key("from 0 to 1", "members"),
        "member_kinds": Key(np.ndarray, "members", optional=True),
        "priors": Key("shares that sum to 1", "classes"),
        "adjustment": Key(Adjustment, optional=True),
    }),
    "linear-rule": (LinearRule, {
        "genes": Key(_POSITIONS, "genes"),
        "mean": Key("finite", "genes"),
        "sd": Key("positive", "genes"),
        "reach": Key("above 0", "genes"),
        "coefficients": Key("finite", "genes"),
        "n_chosen": Key("whole numbers"),
        "intercept": Key("finite"),
        "slopes": Key("finite", "columns"),
        "link": Key(Link),
        "adjustment": Key(Adjustment, optional=True),
        "scale": Key(Scale),
        "member_kinds": Key(np.ndarray, "members"),
        "member_sizes": Key("whole numbers", "members"),
        "member_weights": Key("from 0 to 1", "members"),
        "score_sd": Key("0 or more", optional=True),
    }),
    "errors": (Errors, {"centre": Key("finite"), "scale": Key("0 or more"), "df": Key("positive")}),
    "hazard": (Hazard, {"times": Key("0 or more", "times"), "baseline": Key("0 or more", "times")}),
    "pool": (Pool, {
        "density": Key(Predictive),
        "factors": Key(Factors),
        "mean": Key("finite", "genes"),
        "sd": Key("positive", "genes"),
        "accepted": Key("numbers", "2 classes genes"),
        "counts": Key(bool),
    }),
    "factors": (Factors, {
        "centre": Key("finite", "genes"),
        "scale": Key("positive", "genes"),
        "offsets": Key("finite", "classes genes"),
        "loadings": Key("a few standardised loadings", "factors genes"),
    }),
    "adjustment": (Adjustment, {
        "terms": Key(Terms),
        "average": Key("finite", "columns"),
        "propensity": Key(Propensity),
        "genes": Key(_POSITIONS, "adjusted"),
        "effects": Key("finite", "columns adjusted"),
        "centre": Key("finite", "adjusted"),
        "trust": Key("from 0 to 1", "adjusted"),
        "precision": Key("0 or more", "adjusted"),
        "counts": Key(bool),
    }),
    "terms": (Terms, {"batches": Key(tuple), "names": Key(tuple), "levels": Key(tuple)}),
    "propensity": (Propensity, {
        "intercepts": Key("finite", "classes"),
        "slopes": Key("finite", "columns classes"),
    }),
    "novelty": (Novelty, {
        "genes": Key(_POSITIONS, "best"),
        "location": Key("finite or NaN", "classes best"),
        "variance": Key("above 0", "classes best"),
        "centre": Key("finite"),
        "spread": Key("0 or more"),
        "df": Key("positive"),
    }),
    "scale": (Scale, {
        "genes": Key(_POSITIONS, "witnesses"),
        "mean": Key("finite", "witnesses"),
        "sd": Key("finite or NaN", "witnesses"),
        "weights": Key("above 0", "witnesses"),
        "centre": Key("finite"),
        "reach": Key("0 or more"),
        "usual_far": Key("from 0 to 1"),
        "enough": Key("whole numbers", optional=True),
    }),
    "profile": (Profile, {
        "genes": Key(_POSITIONS, "profiled"),
        "means": Key("finite", "classes profiled"),
        "variance": Key("finite or NaN", "profiled"),
        "class_counts": Key("whole numbers", "classes"),
    }),
    "cohort": (Cohort, {
        "genes": Key(_POSITIONS, "profiled"),
        "slope": Key("finite or NaN", "profiled"),
        "intercept": Key("finite or NaN", "profiled"),
        "log_odds": Key("finite", "classes"),
    }),
    "location-scale": (LocationScale, {
        "genes": Key(_POSITIONS, "genes"),
        "location": Key("finite", "classes genes"),
        "scale": Key("positive", "classes genes"),
        "df": Key("positive", "classes genes", optional=True, broadcasts=True),
    }),
    "with-states": (WithStates, {
        "ordinary": Key(Predictive),
        "log_probability": Key("finite", "4 classes genes"),
        "limits": Key("numbers", "2 genes"),
    }),
    "multivariate-t": (MultivariateT, {
        "genes": Key(_POSITIONS, "genes"),
        "location": Key("finite", "classes genes"),
        "unit": Key("positive", "genes"),
        # The density needs only A'A. Its triangular root, unlike A, has no row for each sample.
        "residuals": Key("finite", "rows genes", written=lambda A: np.linalg.qr(A).R),
        "inflation": Key("positive", "classes"),
        "df": Key("positive"),
    }),
    "projected": (Projected, {
        "genes": Key(_POSITIONS, "genes"),
        "mean": Key("finite", "genes"),
        "sd": Key("positive", "genes"),
        "offset": Key("finite", "genes"),
        "gram": Key("finite", "genes genes"),
        "cross": Key("finite", "genes classes"),
        "total": Key("0 or more"),
        "centre": Key("finite", "classes"),
        "log_priors": Key("finite", "classes"),
        "n": Key("whole numbers"),
    }),
    "binned": (Binned, {
        "genes": Key(_POSITIONS, "genes"),
        "edges": Key("finite", "edges genes"),
        "log_probability": Key("finite", "classes edges+1 genes"),
    }),
    "negative-binomial": (NegativeBinomial, {
        "genes": Key(_POSITIONS, "genes"),
        "mean": Key("positive", "classes genes"),
        "dispersion": Key("positive", "classes genes"),
        "reference": Key(_POSITIONS, "reference"),
        "profile": Key("positive", "reference"),
        "pool": Key("positive", optional=True),
    }),
}
# fmt: on


def write(owner: Any, keys: dict[str, Key]) -> dict[str, Any]:
    """Return the attributes of a classifier or a part as JSON, under their keys."""
    stored = {}
    for name, key in keys.items():
        value = key.written(getattr(owner, key.attribute or name))
        word = _word(value)
        stored[name] = {"type": word, **write(value, PARTS[word][1])} if word else encode(value)
    return stored


def read(stored: dict[str, Any], keys: dict[str, Key]) -> dict[str, Any]:
    """Undo ``write``: return the values by attribute. They have yet to be checked."""
    if unknown := stored.keys() - keys.keys() - {"type"}:
        raise KeyError(min(unknown))
    values = {}
    for name, key in keys.items():
        value: Any = stored.get(name) if key.optional else stored[name]
        part = PARTS.get(value["type"]) if isinstance(value, dict) else None
        values[key.attribute or name] = part[0](**read(value, part[1])) if part else decode(value)
    return values


def check(owner: Any, keys: dict[str, Key], sizes: dict[str, int], path: str = "") -> None:
    """Raise a ValueError that names the first invalid value. ``sizes`` gathers the dimensions."""
    for name, key in keys.items():
        value, where = getattr(owner, key.attribute or name), path + name
        if value is None and key.optional:
            continue
        is_rule = isinstance(key.valid, str)
        if not isinstance(value, np.ndarray | np.number | int | float if is_rule else key.valid):
            raise ValueError(f"{where} cannot be of type {type(value).__name__}")
        if word := _word(value):
            if word in path.split("."):
                raise ValueError(f"{where} is a {word} within another")
            check(value, PARTS[word][1], sizes, f"{path}{word}.")
        elif not isinstance(value, tuple) and not _has_shape(np.shape(value), key, sizes):
            raise ValueError(f"{where} has shape {np.shape(value)}, which is not ({key.shape})")
        elif is_rule and not _obeys(np.asarray(value), key.valid, sizes["training"]):
            raise ValueError(f"the values of {where} must be {key.valid}")


def _word(value: Any) -> str | None:
    return next((word for word, (part, _) in PARTS.items() if part is type(value)), None)


def _has_shape(shape: tuple[int, ...], key: Key, sizes: dict[str, int]) -> bool:
    names = key.shape.split()
    if len(shape) > len(names) or (len(shape) < len(names) and not key.broadcasts):
        return False
    for size, dimension in zip(shape[::-1], names[::-1], strict=False):
        name, _, more = dimension.partition("+")
        if not (key.broadcasts and size == 1):
            size -= int(more or 0)
            if size != (int(name) if name.isdigit() else sizes.setdefault(name, size)):
                return False
    return True


def _obeys(x: np.ndarray, rule: str, n_genes: int) -> bool:
    dtypes = ["int32", "int64"] + ["float32", "float64"] * (not rule.startswith("whole"))
    return x.dtype.name in dtypes and bool(np.all(RULES[rule](x.astype(float), n_genes)))
