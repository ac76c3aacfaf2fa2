"""A fit as an ordinary ArviZ object, in the units of X."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesgenes._helpers.arrays import Floats, Mask
from bayesgenes._helpers.arviz_versions import Inference, inference
from bayesgenes.robustness.likelihoods.families import Likelihood
from bayesgenes.robustness.likelihoods.fitting import Fitted
from bayesgenes.robustness.likelihoods.model import data_of, declare
from bayesgenes.robustness.likelihoods.study import AXES, Study


def to_arviz(study: Study, fit: Fitted, replicates: Floats | None = None) -> Inference:
    """Return the draws with the data. Observed cells lie along ``point``, so none is NaN.

    ``replicates`` are posterior predictive draws: (chain, draw, samples, genes).
    """
    rows, genes = study.columns.fitted.nonzero()
    posterior = fit.parameters | study.in_units(fit.parameters)
    posterior |= {name: posterior[name][..., 0] for name in fit.shared}
    coords = coordinates(study)
    log_unit = study.columns.measured[rows, genes] * np.log(study.unit)[genes]
    about_points = {
        "gene_id": coords["gene"][genes],
        "sample_id": _storable(study.data.samples)[rows],
        "sample_label": coords["label"][study.data.y[rows]],
        "dropped": fit.dropped[rows, genes],
    }
    groups = {
        "posterior": posterior,
        "sample_stats": fit.draws.statistics,
        "log_likelihood": {"x": fit.log_likelihood[..., rows, genes] - log_unit},
        "observed_data": {"x": study.values[rows, genes]},
        "constant_data": about_points,
    }
    if replicates is not None:
        groups["posterior_predictive"] = {"x": replicates[..., rows, genes]}
    dims = {name: dims_of(name) for name in posterior if name not in fit.shared}
    return inference(groups, coords, dims | {name: ["point"] for name in ("x", *about_points)})


def to_pymc(study: Study, likelihood: Likelihood, dropped: Mask) -> pm.Model:
    """Return a model that holds its data, with named axes and the parameters in the units of X."""
    columns = study.columns.without(dropped)
    coords = coordinates(study) | {"sample": _storable(study.data.samples)}
    with pm.Model(coords=coords, model=None) as model:
        data = {name: pt.as_tensor(value) for name, value in data_of(columns).items()}
        parts = declare(likelihood, columns.n_classes, data)
        for name, value in study.in_units(parts.reported).items():
            pm.Deterministic(name, value, dims=dims_of(name))
        axes = ("sample", "gene")
        if not columns.fitted.all():
            pm.Potential("x", pt.switch(columns.fitted, parts.pointwise, 0.0), dims=axes)
        elif columns.limit is None:
            model.register_rv(parts.errors, "x", observed=columns.x, dims=axes)
        else:
            pm.Censored("x", parts.errors, columns.limit, None, observed=columns.x, dims=axes)
    return model


def coordinates(study: Study) -> dict[str, np.ndarray]:
    coords = {"gene": study.genes, "label": study.data.classes, "contrast": study.contrasts}
    if study.columns.terms.size:
        coords["term"] = study.to_coefficients.columns
    if study.columns.pairs.size:
        coords["group"] = study.group_ids
    return {name: _storable(ids) for name, ids in coords.items()}


def dims_of(name: str) -> list[str]:
    return ["gene", AXES[name]] if name in AXES else ["gene"]


def _storable(ids: Any) -> np.ndarray:
    """NetCDF holds numbers or text, but not other objects."""
    index = pd.Index(ids)
    return index.to_numpy() if index.dtype.kind in "iuf" else np.array([str(id_) for id_ in index])
