"""report.html: the answers first, then the evidence, then how it was obtained."""

import platform
from importlib.metadata import version

import jinja2
import pandas as pd

from bayesgenes import __version__
from bayesgenes.analysis import descriptions, findings
from bayesgenes.analysis.figures import evaluation_images, images, new_sample_images
from bayesgenes.analysis.methods import methods
from bayesgenes.analysis.new_samples import Classified
from bayesgenes.analysis.parts import GENES_SHOWN, Parts
from bayesgenes.analysis.scales import unit
from bayesgenes.data.dataset import Dataset

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "matplotlib")
SAMPLES_SHOWN = 8


def render(found: Parts) -> str:
    predictions, missed = found.predictions, pd.DataFrame({"probability": []})
    if found._outcome.categorical:
        predictions["probability"] = found.validation.probabilities.max(axis=1).to_numpy()
        missed = predictions[predictions["class"] != predictions["predicted"]]
    by_sample = found.outliers.by_sample
    by_sample = by_sample.assign(bad=by_sample.index.isin(found.bad_arrays))
    by_sample = by_sample[by_sample["bad"] | (by_sample["outliers"] > 0)]
    versions = {"bayesgenes": __version__, "Python": platform.python_version()}
    return _template("report").render(
        found=found,
        run=found.validation,
        study=findings.study(found),
        answers=findings.answers(found),
        notes=findings.notes(found),
        unit=unit(found._logs),
        outliers=findings.outliers(found),
        design=descriptions.design_table(found),
        factors=descriptions.factor_table(found),
        markers=descriptions.marker_table(found),
        genes=found.genes.head(GENES_SHOWN),
        effect_form=".2f"
        if 0.1 <= found.genes[found._effect].head(GENES_SHOWN).abs().max() < 1e4
        else ".3g",
        has_evidence=found.genes["log_bf"].notna().any(),
        missed=missed.nlargest(SAMPLES_SHOWN, "probability"),
        n_missed=len(missed),
        samples=by_sample.sort_values("bad", ascending=False, kind="stable").head(SAMPLES_SHOWN),
        images=images(found),
        methods=methods(found),
        versions=versions | {name: version(name) for name in LIBRARIES},
    )


def render_evaluation(found: Classified, data: Dataset) -> str:
    run = found.evaluation
    lines = [*data.notes, *found.doubts, *found.lines]
    lines += run.summary().splitlines()[2:]  # the error is already given
    labels = {"class": data.y if run.out_of_fold.outcome.categorical else None}
    return _template("evaluation").render(
        run=run,
        lines=lines,
        images=evaluation_images(run),
        samples=new_sample_images(found.values, labels | {"batch": data.batches}),
        version=__version__,
    )


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesgenes.analysis", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template(f"{name}.html.jinja")


def _number(value: float, form: str = ".3g") -> str:
    return "–" if pd.isna(value) else format(float(value), f"z{form}").replace("-", "−")
