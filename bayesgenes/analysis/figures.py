"""The plots of the report, as images that can sit inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from bayesgenes.analysis.parts import GENES_SHOWN, Parts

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
    return {"prediction": _prediction(found), "genes": _genes(found), "arrays": _arrays(found)}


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
        shown.append(_image(run.plot_decision_curve, caption, 3.4, FULL))
    return shown


def _prediction(found: Parts) -> list[Image]:
    run = found.validation
    if not found._outcome.categorical:
        return evaluation_images(run)
    shown = [
        _image(
            run.plot,
            "ROC curve of the held-out predictions. The diagonal is guessing. The AUC compares "
            "only samples of one fold, so it can differ from the area drawn.",
            4.2,
        ),
        _image(run.plot_calibration, _CALIBRATION, 4.2),
    ]
    if found.short_list:
        caption = "Short lists of each size, and the model that they imitate. Lower is better."
        shown.append(_image(found.short_list.plot, caption, 3.4, FULL))
    if found.curves:
        caption = (
            "Error of plain naive Bayes against its number of genes, with a 95% band. The leaky "
            "curve let the held-out samples help to choose the genes: it shows the size of that "
            "mistake, and must not be reported as performance."
        )
        shown.append(_image(lambda ax: [c.plot(ax) for c in found.curves], caption, 3.4, FULL))
    return shown


def _genes(found: Parts) -> list[Image]:
    height = 1.0 + 0.19 * min(GENES_SHOWN, len(found.genes))
    differ = "between classes" if found._outcome.categorical else "with the outcome"
    picked = f"These genes were picked for differing {differ}, so even noise shows blocks."
    shown = [_image(found.plot, f"The best genes in every sample. {picked}", height, FULL)]

    def by_class(*axes: Any) -> None:
        for gene, ax in zip(found.genes.index, axes, strict=False):
            found.outliers.plot_gene(gene, ax).set_ylabel("value" if ax is axes[0] else "")
            if sum(len(str(name)) + 2 for name in found._outcome.strata_labels) > 36:
                ax.tick_params("x", rotation=90)

    by = "class" if found._outcome.categorical else "band of the outcome"
    crosses = "dropped as outliers" if found._resolved.outliers else "outliers, which were kept"
    caption = f"The best genes by {by}. Lines are means; crosses, if any, are {crosses}."
    shown.append(_image(by_class, caption, 3.2, FULL, min(GENES_DRAWN, len(found.genes))))

    # The band repeats the whole procedure on shuffled labels, which only sorting makes quick.
    if found.selection is None:
        caption = (
            f"How often each gene is among the {found._stability.k} chosen. Grey bars show what "
            "shuffled labels give at the same rank: stability alone proves little."
        )
        shown.append(_image(found._stability.plot, caption, 4.6, HALF if found.posterior else FULL))
    else:
        genes = ", ".join(map(str, found.selection.genes[:GENES_SHOWN]))
        more = ", …" * (len(found.selection.genes) > GENES_SHOWN)
        caption = f"The search on all samples, which chose {genes}{more}."
        shown.append(_image(found.selection.plot, caption, 3.4, FULL))
    if found.posterior is not None:
        caption = (
            f"How many genes differ {differ}. It takes genes to be independent, so it is too "
            "sure of the number."
        )
        shown.append(_image(found.posterior.plot, caption, 4.6))
    return shown


def _arrays(found: Parts) -> list[Image]:
    return [_image(found.outliers.plot, "The share of outlying values in each sample.", 3.2, FULL)]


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
