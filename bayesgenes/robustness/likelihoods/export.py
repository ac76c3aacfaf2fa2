"""A fit as an ordinary ArviZ object, in the units of X."""

from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.arviz_versions import Inference, inference
from bayesgenes.robustness.likelihoods.fitting import Fitted
from bayesgenes.robustness.likelihoods.study import Study


def to_arviz(study: Study, fit: Fitted, replicates: Floats | None = None) -> Inference:
    """Return the draws with the data. Observed cells lie along ``point``, so none is NaN.

    ``replicates`` are posterior predictive draws: (chain, draw, samples, genes).
    """
    rows, genes = study.columns.fitted.nonzero()
    centre, unit = study.centre, study.unit
    posterior = fit.parameters | {
        "mean": centre[:, None] + unit[:, None] * fit.parameters["mean"],
        "effect": unit[:, None] * fit.parameters["effect"],
        "sigma": unit * fit.parameters["sigma"],
    }
    coords = {
        "gene": _storable(study.genes),
        "label": _storable(study.data.classes),
        "contrast": _storable(study.contrasts),
    }
    about_points = {
        "gene_id": coords["gene"][genes],
        "sample_id": _storable(study.data.samples)[rows],
        "sample_label": coords["label"][study.data.y[rows]],
        "dropped": fit.dropped[rows, genes],
    }
    groups = {
        "posterior": posterior,
        "sample_stats": fit.draws.statistics,
        "log_likelihood": {"x": fit.log_likelihood[..., rows, genes] - np.log(unit)[genes]},
        "observed_data": {"x": study.values[rows, genes]},
        "constant_data": about_points,
    }
    if replicates is not None:
        groups["posterior_predictive"] = {"x": replicates[..., rows, genes]}
    dims = {name: ["gene"] for name in posterior}
    dims |= {"mean": ["gene", "label"], "effect": ["gene", "contrast"]}
    return inference(groups, coords, dims | {name: ["point"] for name in ("x", *about_points)})


def _storable(ids: Any) -> np.ndarray:
    """NetCDF holds numbers or text, but not other objects."""
    index = pd.Index(ids)
    return index.to_numpy() if index.dtype.kind in "iuf" else np.array([str(id_) for id_ in index])
