"""The plots of the report, as images that can sit inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesgenes._helpers.arrays import Mask
from bayesgenes.analysis.components import Components, components
from bayesgenes.analysis.descriptions import components_follow
from bayesgenes.analysis.parts import GENES_SHOWN, Parts
from bayesgenes.analysis.scales import unit
from bayesgenes.plots import literals
from bayesgenes.plots.samples import draw_components, draw_depths
from bayesgenes.plots.volcano import draw_volcano

# Sizes in inches. The page shows 90 pixels to the inch, so this resolution stays sharp on paper.
HALF, FULL, DPI = 5.0, 10.0, 150
GENES_DRAWN = 3
_CALIBRATION = (
    "Calibration, with 95% intervals. Probabilities that can be taken at their word lie on the "
    "diagonal."
)


class Image(NamedTuple):
    source: str
    caption: str
    wide: bool


def images(found: Parts) -> dict[str, list[Image]]:
    """Return the plots that apply, by section of the report."""
    compared = "Each estimator's log loss behind the best. An interval is for that pair alone."
    outlying = (
        "The share of outlying values in each sample. To look bad, a sample must pass the dashed "
        "line, and stand further from the rest than chance allows."
    )
    return {
        "samples": _samples(found),
        "prediction": _prediction(found),
        "genes": _genes(found),
        "outliers": [_image(found.outliers.plot, outlying, 3.2, FULL)]
        if found.outliers.origins.any()
        else [],
        "estimators": [_image(found.estimators.plot, compared, 3.0)] if found.estimators else [],
    }


def new_sample_images(X: pd.DataFrame, labels: dict[str, Any]) -> list[Image]:
    none = np.zeros(len(X), bool)
    return _components(components(X, none), labels, none, "")


def _samples(found: Parts) -> list[Image]:
    labels = {found._noun_of_strata: found._strata, "batch": found._given.get("batches")}
    bad = found._logged.index.isin(found.bad_arrays)
    left = " and ".join(part for part in ("batches", "covariates") if part in found._given)
    remark = f"The {left} have not been removed. " * bool(left) + components_follow(found)
    shown = _components(found._components, labels, bad, remark)
    if (depths := found._depths) is not None:
        common = found._logs.depth_ * (found.settings["transform"] != "none")
        strata = found._strata.codes, found._strata.categories
        caption = f"Sequencing depth by {found._noun_of_strata}."
        shown.append(_image(lambda ax: draw_depths(depths, *strata, common, ax), caption, 4.4))
    return shown


def _components(
    drawn: Components | None, labels: dict[str, Any], bad: Mask, remark: str
) -> list[Image]:
    if drawn is None:
        return []
    some = f"{len(drawn.rows):,} of the samples" if len(drawn.rows) < len(bad) else "The samples"
    first = (
        f"{some} by {{}}, on the principal components of the {drawn.n_genes:,} most variable "
        "genes. Labels played no part, so a difference in a few genes may not show."
    )
    shown: list[Image] = []
    for by, values in labels.items():
        if values is not None:
            own = pd.Categorical(values)[drawn.rows].remove_unused_categories()
            draw = partial(draw_components, drawn.scores, drawn.shares, own, bad[drawn.rows])
            caption = f"The same, by {by}." if shown else f"{first.format(by)} {remark}"
            shown.append(_image(draw, caption, 4.4))
    return shown


def evaluation_images(run: Any) -> list[Image]:
    if not run.out_of_fold.outcome.categorical:
        return [_image(run.plot, run.CAPTION, 4.2)]
    shown = [_image(run.plot_calibration, _CALIBRATION, 4.2)]
    if run.auc == run.auc:  # it needs two classes
        shown.insert(0, _image(run.plot, "ROC curve. The diagonal is guessing.", 4.2))
    if run.positive is not None:
        caption = (
            f"Decision curve for acting on {run.positive}. The model is worth using at the "
            "thresholds where it lies above both other lines."
        )
        shown.append(_image(run.plot_decision_curve, caption, 3.4))
    return shown


def _prediction(found: Parts) -> list[Image]:
    run = found.validation
    if not found._outcome.categorical:
        return evaluation_images(run)
    shown = [
        _image(
            run.plot,
            f"ROC curve{' for each pair of classes' * (len(run.classes) > 2)}, from held-out "
            "predictions. The diagonal is guessing. The AUC compares "
            "only samples of one fold, so it can differ from the area drawn.",
            4.2,
        ),
        _image(run.plot_calibration, _CALIBRATION, 4.2),
    ]
    if found.short_list:
        caption = "Short lists of each size, and the model that they imitate. Lower is better."
        shown.append(_image(found.short_list.plot, caption, 3.4))
    if found.curves:
        caption = (
            "Error of plain naive Bayes, a simpler classifier, against its number of genes, with a "
            "95% band. The leaky curve let the held-out samples help to choose the genes: it shows "
            "the size of that mistake, and must not be reported as performance."
        )
        shown.append(_image(lambda ax: [c.plot(ax) for c in found.curves], caption, 3.4))
    return shown


def _genes(found: Parts) -> list[Image]:
    height = 1.0 + 0.19 * min(GENES_SHOWN, len(found.genes))
    differ = "between classes" if found._outcome.categorical else "with the outcome"
    picked = f"These genes were picked for differing {differ}, so even noise shows blocks."
    picked += " Grey cells, if any, are missing."
    shown = [_volcano(found)]
    # The band repeats the whole procedure on shuffled labels, which only sorting makes quick.
    if found.selection is None:
        caption = (
            f"How often each gene is among the {found._stability.k} chosen. Grey bars show what "
            "shuffled labels give at the same rank: stability alone proves little."
        )
        shown.append(_image(found._stability.plot, caption, 4.8))
    else:
        genes = ", ".join(map(str, found.selection.genes[:GENES_SHOWN]))
        more = ", …" * (len(found.selection.genes) > GENES_SHOWN)
        caption = f"The search on all samples, which chose {genes}{more}."
        shown.append(_image(found.selection.plot, caption, 4.8))
    shown.append(_image(found.plot, f"The best genes in every sample. {picked}", height, FULL))

    def by_class(*axes: Any) -> None:
        genes = found.genes.index[: len(axes)]
        for gene, name, ax in zip(genes, literals(genes), axes, strict=True):
            found.outliers.plot_gene(gene, ax).legend([], frameon=False)
            ax.set_title(name, loc="left", fontsize="medium")
            ax.set_ylabel(unit(found._logs) if ax is axes[0] else "")

    caption = (
        f"The best genes by {found._noun_of_strata}. Crosses, if any, are outliers, and lines are "
        "the means of the other values."
    )
    if found._given.keys() - {"groups"} or found.outliers._training.data.design.paired.any():
        caption += " Unlike the table's effects, these values do not allow for the design."
    shown.append(_image(by_class, caption, 3.2, FULL, min(GENES_DRAWN, len(found.genes))))

    # The tests have the last word on whether genes differ, and on how many do at the least.
    least = max(len(found.confirmed_genes), 1)
    is_clear = found.signal.found and found._beats_guessing
    if is_clear and found.posterior and found.posterior.size.loc[least:].sum() > 0.5:
        caption = (
            f"How many genes differ {differ}, counting those too weak to hold up one by one. It "
            "takes genes to be independent, so it is far too sure: read it as a rough figure."
        )
        shown.append(_image(found.posterior.plot, caption, 3.0))
    return shown


def _volcano(found: Parts) -> Image:
    genes, by = found.genes, "score" if "score" in found.genes else "log_bf"
    effect, evidence = genes[[found._effect, by]].to_numpy(float).T
    holds = genes.index.isin(found.confirmed_genes)

    # A gene with only a few values can have an effect that would squeeze all the others together.
    size = pd.Series(np.abs(effect))
    reach = 2 * np.fmax(size.quantile(0.99), size[holds].max()) or np.inf

    def draw(ax: Any) -> None:
        draw_volcano(genes.index, effect.clip(-reach, reach), evidence, holds, ax)
        ax.set_xlabel(_effect_axis(found))
        ax.set_ylabel("score" if by == "score" else "log Bayes factor (natural log)")

    caption = "Volcano plot: each gene's evidence against its effect."
    if found.settings["ranking"] != found.settings["model"]:
        caption += " Height allows for any hidden factors and colour does not, so they can differ."
    caption += f" Effects beyond ±{reach:.2g} are drawn at that." * bool(size.max() > reach)
    if absent := np.count_nonzero(holds & np.isnan(effect)):
        caption += f" It lacks {absent:,} of the genes that hold up, which have no effect to draw."
    return _image(draw, caption, 4.8)


def _effect_axis(found: Parts) -> str:
    values = "log₂ ratio" if found._effect == "log2_ratio" else unit(found._logs)
    if not found._outcome.categorical:
        return f"{found._outcome.effect.removeprefix('the ')}\n(gene: {values})"
    if (positive := found.validation.positive) is None:
        return f"highest class minus lowest\n{values}"
    return "{} minus {}\n{}".format(*literals([positive, found.reference], 20), values)


def _image(
    draw: Callable[..., Any], caption: str, height: float, width: float = HALF, panels: int = 1
) -> Image:
    figure, png = Figure((width, height), DPI), io.BytesIO()
    draw(*figure.subplots(1, panels, squeeze=False)[0])
    with warnings.catch_warnings():
        # A name in a script that the font lacks, or too long to fit, is still whole in the tables.
        warnings.simplefilter("ignore", UserWarning)
        figure.tight_layout()
        figure.set_layout_engine(None)  # or saving would draw it twice
        figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return Image(source, caption, width == FULL)
