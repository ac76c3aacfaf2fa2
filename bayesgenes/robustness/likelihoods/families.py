"""The built-in likelihoods. Each is the kind of short PyMC function that a user can write.

A likelihood takes ``location``, shaped (sample, gene), and ``scale``, shaped (gene,), and returns
an unnamed distribution (``.dist``). Parameters of its own are declared with ``dims="gene"``,
or without dims if all genes share them.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.results import name_some

Likelihood = Callable[[Any, Any], Any]

# At this width the wide component takes over from the normal one at about 3.5 SD.
CONTAMINATION_WIDTH = 5.0


def normal(location: Any, scale: Any) -> Any:
    """Normal errors."""
    return pm.Normal.dist(location, scale)


def student(location: Any, scale: Any, dims: str | None = "gene") -> Any:
    """Student-t errors, with degrees of freedom ν ~ Gamma(2, rate 0.1) for each gene.

    The factor √(ν/(ν + 2)) keeps the SD near ``scale`` and stays finite for any ν. Without it, the
    prior on the variance, which is learnt from sample variances, would count against heavy tails.
    """
    nu = pm.Gamma("nu", alpha=2, beta=0.1, dims=dims)
    return pm.StudentT.dist(nu, mu=location, sigma=scale * pm.math.sqrt(nu / (nu + 2)))


def laplace(location: Any, scale: Any) -> Any:
    """Laplace errors whose SD is ``scale``, so that the prior on the variance keeps its meaning."""
    return pm.Laplace.dist(location, scale / np.sqrt(2))


def mixture(location: Any, scale: Any) -> Any:
    """Normal errors, but for a share ε ~ Beta(1, 19) of each gene's points that are outliers.

    Outliers are Cauchy: a second normal component could not absorb an error of any size.
    """
    share = pm.Beta("contamination", alpha=1, beta=19, dims="gene")
    # pm.Mixture gives the same density, but stacks its components and takes three times as long.
    return pm.CustomDist.dist(
        share, location, scale, logp=_mixture_logp, logcdf=_mixture_logcdf, random=_mixture_random
    )


def outlier_probability(residual: Floats, share: Floats) -> Floats:
    """Return the chance that a residual, in units of ``scale``, came from the wide component."""
    narrow, wide = components(residual, share, np.exp)
    return wide / (narrow + wide)


def components(residual: Any, share: Any, exp: Callable[[Any], Any]) -> tuple[Any, Any]:
    narrow = (1 - share) / np.sqrt(2 * np.pi) * exp(-(residual**2) / 2)
    return narrow, share * CONTAMINATION_WIDTH / np.pi / (CONTAMINATION_WIDTH**2 + residual**2)


def _mixture_logp(value: Any, share: Any, location: Any, scale: Any) -> Any:
    # The Cauchy density falls too slowly to underflow, so the sum needs no logarithms.
    narrow, wide = components((value - location) / scale, share, pm.math.exp)
    return pm.math.log(narrow + wide) - pm.math.log(scale)


def _mixture_logcdf(value: Any, share: Any, location: Any, scale: Any, **_: Any) -> Any:
    z = (value - location) / scale
    narrow, wide = pm.math.erfc(-z / np.sqrt(2)) / 2, pt.arctan2(CONTAMINATION_WIDTH, -z) / np.pi
    return pm.math.log((1 - share) * narrow + share * wide)


def _mixture_random(
    share: Floats, location: Floats, scale: Floats, rng: np.random.Generator, size: Any
) -> Floats:
    shape = np.shape(location) if size is None else size
    wide = CONTAMINATION_WIDTH * rng.standard_cauchy(shape)
    return location + scale * np.where(rng.random(shape) < share, wide, rng.normal(size=shape))


BUILT_IN: dict[str, Likelihood] = {
    "normal": normal,
    "thompson": normal,
    "student": student,
    "laplace": laplace,
    "mixture": mixture,
    "shared_student": partial(student, dims=None),
}
# Under these a class's mean has one mode.
LOG_CONCAVE = (normal, laplace)
USUAL = ("normal", "thompson", "student", "laplace", "mixture")


def resolve(
    likelihoods: Iterable[str] | None, extra: Mapping[str, Likelihood] | None, censored: bool
) -> dict[str, Likelihood]:
    """Return the functions to fit, by the name of their row."""
    if isinstance(likelihoods, str):
        likelihoods = [likelihoods]
    usual = [name for name in USUAL if not (censored and name == "thompson")]
    names = list(usual if likelihoods is None else likelihoods)
    if censored and "thompson" in names:
        raise ValueError(
            "likelihoods has 'thompson', whose test needs values that limit hides. Leave it out."
        )
    if unknown := [name for name in names if not isinstance(name, str) or name not in BUILT_IN]:
        raise ValueError(
            f"likelihoods must be among {name_some(BUILT_IN, len(BUILT_IN))}; got "
            f"{name_some(unknown)}. Pass one of your own as extra={{'name': function}}."
        )
    extra = {} if extra is None else extra
    if not isinstance(extra, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in extra.items()
    ):
        raise ValueError(f"extra must map names to functions of (location, scale); got {extra!r}.")
    if taken := [name for name in extra if name in BUILT_IN]:
        raise ValueError(f"extra uses the built-in name {name_some(taken)}; choose another.")
    if not names and not extra:
        raise ValueError(
            "likelihoods is empty; name at least one, or leave it out for the usual five."
        )
    return {name: BUILT_IN[name] for name in names} | dict(extra)
