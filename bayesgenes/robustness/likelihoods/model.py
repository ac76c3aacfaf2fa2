"""The PyMC model: that of ``Gaussian``, with its design, and with any errors."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace, graph_replace
from scipy.linalg import helmert

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.names import name_of
from bayesgenes.robustness.likelihoods.columns import FLAT_WIDTH, LOG_RATIO, Columns
from bayesgenes.robustness.likelihoods.families import Likelihood

# Of the Student-t that stands in for the flat prior on the centre, where one must be proper.
CENTRE_DF = 4


class Parts(NamedTuple):
    """What ``declare`` put in a model.

    Attributes
    ----------
    errors, pointwise : (sample, gene) the distribution of the values, and their log likelihood
    reported : quantities by name, on the standardised scale
    own, shared : the likelihood's parameters: one for each gene, and one for all
    levels : with pairs, the location without them, σ, τ, and the (group, gene) effects
    """

    errors: Any
    pointwise: Any
    reported: dict[str, Any]
    own: list[Any]
    shared: list[Any]
    levels: list[Any]


def data_of(columns: Columns) -> dict[str, Floats]:
    """Return what a model reads from the columns, by name."""
    data = {
        "values": np.where(columns.fitted, columns.x, 0.0),
        "fitted": columns.fitted,
        "membership": np.eye(columns.n_classes)[columns.y],
        "prior_variance": columns.variance,
        "prior_df": columns.df,
        "offset_scale": columns.effect_scale / np.sqrt(2),
        "tail_power": columns.tail_power,
    }
    optional = {"terms": columns.terms, "pairs": columns.pairs, "limit": columns.limit}
    data |= {k: v for k, v in optional.items() if v is not None and v.size}
    return {f"data_{name}": np.asarray(value, float) for name, value in data.items()}


def build(
    likelihood: Likelihood, columns: Columns, centre_scale: float | None = None
) -> tuple[pm.Model, Parts]:
    """Return a model whose data can be replaced, and whose density is a sum over columns."""
    # Bounds are kept by transforms, and PyMC's own check would give every column a density of zero
    # because of one.
    with pm.Model(check_bounds=False, model=None) as model:
        dims = {"data_values": ("sample", "gene")}
        data = {k: pm.Data(k, v, dims=dims.get(k)) for k, v in data_of(columns).items()}
        parts = declare(likelihood, columns.n_classes, data, centre_scale)
        pm.Potential("data", (data["data_fitted"] * parts.pointwise).sum(axis=0))
        for rv in parts.own + parts.shared:
            pm.Potential(f"power_of_{rv.name}", (data["data_tail_power"] - 1) * pm.logp(rv, rv))
    return model, parts


def declare(
    likelihood: Likelihood, n_classes: int, data: dict[str, Any], centre_scale: float | None = None
) -> Parts:
    """Add the priors and the likelihood's parameters to the current model.

    With the offsets δ made to sum to zero, their mean is absorbed by the flat prior on the centre.
    ``centre_scale`` replaces that prior by a proper one, for samplers that start from the prior.
    """
    model, data = pm.modelcontext(None), {k.removeprefix("data_"): v for k, v in data.items()}
    x, df, width = data["values"], data["prior_df"], data["values"].shape[1]
    if centre_scale is None:
        centre = pm.Flat("centre", dims="gene")
    else:
        centre = pm.StudentT("centre", nu=CENTRE_DF, sigma=centre_scale, dims="gene")
    variance = pm.InverseGamma("variance", df / 2, df * data["prior_variance"] / 2, dims="gene")
    sigma = pt.sqrt(variance)
    spread = sigma[:, None] * data["offset_scale"]
    # Orthonormal contrasts make C − 1 free offsets into C that sum to zero.
    offset = pm.Normal("offset", 0, spread, shape=(width, n_classes - 1))
    mean = centre[:, None] + pt.dot(offset, helmert(n_classes))
    reported = {"mean": mean, "effect": mean[:, 1:] - mean[:, :1], "sigma": sigma}
    location, levels = pt.dot(data["membership"], mean.T), []

    if "terms" in data:
        n_terms, reach = data["terms"].shape[1], FLAT_WIDTH * sigma
        weight = pm.Normal("term_weight", 0, reach[:, None], shape=(width, n_terms))
        # Without its normalising constant the prior is flat, and each term costs σ one df.
        pm.Potential("flat_terms", n_terms * pt.log(np.sqrt(2 * np.pi) * reach))
        location, reported["coefficient"] = location + pt.dot(data["terms"], weight.T), weight
    if "pairs" in data:
        pairs, tau = data["pairs"], sigma * pm.LogNormal("group_ratio", *LOG_RATIO, dims="gene")
        # Effects are N(0, τ²). A chain sees a group's mean where τ is large and its effect over τ
        # where τ is small, so it meets neither a ridge nor a funnel.
        reach = pt.sqrt(tau**2 + data["prior_variance"] / 2)[:, None]
        stride = tau[:, None] / reach
        origin = stride * pt.dot(location.T, pairs / pairs.sum(axis=0))
        level = pm.Normal("group_level", origin, reach, shape=(width, pairs.shape[1]))
        effect = (stride * (level - origin)).T
        reported |= {"group_sd": tau, "group_effect": effect.T}
        location, levels = location + pt.dot(pairs, effect), [location, sigma, tau, effect]

    before, ours = len(model.free_RVs), len(model.potentials)
    errors, whose = likelihood(location, sigma), f"The likelihood {name_of(likelihood)!r}"
    if not isinstance(errors, pt.TensorVariable) or errors in model.basic_RVs or errors.ndim != 2:
        raise ValueError(
            f"{whose} must return an unnamed distribution of its location and scale, such as "
            f"pm.Logistic.dist(location, scale); got {errors!r}."
        )
    if model.potentials[ours:] or model.observed_RVs:
        raise ValueError(f"{whose} adds a potential or observed variable; use priors alone.")
    own, shared = list[Any](), list[Any]()
    for rv in model.free_RVs[before:]:
        dims = tuple(model.named_vars_to_dims.get(rv.name, ()))
        if "int" in rv.dtype or (dims != ("gene",) and (dims or rv.ndim)):
            raise ValueError(
                f"{whose} declares {rv.name!r}, which must be continuous, and either have "
                "dims='gene' or be one number that all genes share."
            )
        (own if dims else shared).append(rv)

    parameters = [location, sigma, *model.free_RVs]
    pointwise = _given(parameters, pm.logp, errors, x)
    if "limit" in data:
        try:
            below = _given(parameters, pm.logcdf, errors, x)
        except NotImplementedError:
            raise ValueError(
                f"{whose} has no logcdf in PyMC, which limit needs. Give it one, as with "
                "pm.CustomDist.dist(..., logcdf=...), or leave it out."
            ) from None
        pointwise = pt.switch(x <= data["limit"], below, pointwise)
    return Parts(errors, pointwise, reported, own, shared, levels)


def _given(parameters: list[Any], function: Any, errors: Any, x: Any) -> Any:
    """Apply ``pm.logp`` or ``pm.logcdf``, which cannot invert a sum of two random variables."""
    fixed = {each: each.type() for each in parameters}
    found = function(clone_replace(errors, fixed), x)
    return graph_replace(found, {fixed[each]: each for each in parameters}, strict=False)
