"""The commands ``compare`` and ``robustness``."""

from __future__ import annotations

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bayesgenes as bg
from bayesgenes.cli import files, options

if TYPE_CHECKING:
    from bayesgenes.data.dataset import Dataset
    from bayesgenes.validation.comparison import Comparison

COLUMNS_PRINTED = ["error", "log_loss", "auc", "difference", "low", "high", "p_adjusted"]
# With no settings to compare: does a short list, or a long one, do as well as a tuned one?
DEFAULT_SIZES = (5, 50)
GENES_FITTED = 5
ROBUSTNESS_FILES = ("estimators.tsv", "likelihoods.tsv", "likelihood_effects.tsv")


@click.command()
@files.reading
@options.folder("Where to write comparison.tsv.")
@options.transform
@options.size(multiple=True)
@options.word("model", multiple=True)
@options.word("outliers", multiple=True)
@options.word("scoring", multiple=True)
@options.word("search", multiple=True)
@options.word("metric")
@options.folds
@options.work
@files.layout
def compare(out: Path | None, **given: Any) -> None:
    """Cross-validate several classifiers on the same folds.

    Repeat --k, --model, --outliers, --scoring or --search: every combination is one naive Bayes
    classifier, and ModelAverage joins them as the one to beat.
    """
    files.reserve(out, ["comparison.tsv"])
    asked = {name: given.pop(name) for name in ("k", "model", "outliers", "scoring", "search")}
    plan = _take_plan(given)
    data = files.read_labelled(given)
    grid = {name: values for name, values in asked.items() if values}
    grid = grid or {"k": ("auto", *(k for k in DEFAULT_SIZES if k <= data.X.shape[1]))}
    classifiers: dict[str, Any] = {
        "ModelAverage": bg.ModelAverage(random_state=plan["random_state"])
    }
    for values in product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        name = ", ".join(f"{keyword}={value}" for keyword, value in settings.items())
        classifiers[f"NaiveBayes({name})"] = bg.NaiveBayes(
            **settings, random_state=plan["random_state"]
        )
    found, lines = _compared(classifiers, data, **plan)
    files.show([*lines, found.summary()], found.table[COLUMNS_PRINTED])
    files.save_tables(out, {"comparison.tsv": found.table})


@click.command()
@files.reading
@options.folder("Where to write the tables.")
@click.option("--only", type=click.Choice(["estimators", "likelihoods"]), help="Run one part.")
@click.option(
    "--gene",
    "genes",
    multiple=True,
    metavar="ID",
    help=f"A gene to fit; by default the best {GENES_FITTED}. Repeatable.",
)
@click.option(
    "--likelihood",
    "likelihoods",
    multiple=True,
    metavar="WORD",
    type=click.Choice(options.WORDS["likelihood"]),
    help=f"Fit only this one of {', '.join(options.WORDS['likelihood'])}. Repeatable.",
)
@click.option("--draws", type=click.IntRange(10), default=500, help="Draws in each chain.")
@options.reference
@options.transform
@options.size()
@options.word("metric")
@options.folds
@options.work
@files.layout
def robustness(
    out: Path | None,
    only: str | None,
    genes: tuple[str, ...],
    likelihoods: tuple[str, ...],
    draws: int,
    reference: str | None,
    k: int | str,
    **given: Any,
) -> None:
    """Compare ways of coping with outliers.

    The first part asks which estimator classifies held-out samples best. The second, which takes
    a few minutes, fits a few genes with PyMC and asks which likelihood describes their values.
    """
    files.reserve(out, ROBUSTNESS_FILES)
    from bayesgenes.analysis.controls import reference_for
    from bayesgenes.analysis.preparation import transform_for, transformed, with_reference_genes
    from bayesgenes.data import ids
    from bayesgenes.robustness.estimators.classifiers import ESTIMATORS, classifiers_for

    plan = _take_plan(given)
    data, seed, tables = files.read_labelled(given), plan["random_state"], {}
    chosen = data.X.columns[ids.find(data.X.columns, genes, "--gene")]

    if only != "likelihoods":
        found, lines = _compared(
            classifiers_for(ESTIMATORS, True, k=k, random_state=seed), data, **plan
        )
        tables["estimators.tsv"] = table = found.table.rename_axis("estimator")
        files.show([*lines, found.summary()], table[COLUMNS_PRINTED])
    if only != "estimators":
        asked = with_reference_genes(plan["reference_genes"], plan["transform"])
        transform, why = transform_for(data.X, *asked)
        click.echo("" if tables else f"{data.summary()}\n{why}\n")
        X = transformed(data, transform)
        if not genes:
            scores = bg.score_genes(X, data.y, **data.design)
            chosen = scores.index[:GENES_FITTED]
        fits = bg.robustness.compare(
            X,
            data.y,
            chosen,
            **data.design,
            reference=reference_for(data.y, reference)[0],
            likelihoods=likelihoods or None,
            draws=draws,
            random_state=seed,
            n_jobs=plan["n_jobs"],
        )
        tables |= {"likelihoods.tsv": fits.table, "likelihood_effects.tsv": fits.effects}
        lines = [f"Genes: {', '.join(chosen)}.", fits.summary()]
        files.show(lines, fits.table[["elpd", "elpd_diff", "diff_lower", "diff_upper", "r_hat"]])
    files.save_tables(out, tables)


def _take_plan(given: dict[str, Any]) -> dict[str, Any]:
    """Take out the options of ``_compared``, which leaves those of reading."""
    names = ("transform", "reference_genes", "metric", "cv", "repeats", "random_state", "n_jobs")
    return {name: given.pop(name) for name in names}


def _compared(
    classifiers: dict[str, Any],
    data: Dataset,
    transform: str,
    reference_genes: tuple[str, ...],
    **folding: Any,
) -> tuple[Comparison, list[str]]:
    """Compare classifiers, each behind the transform that its model needs, and name those."""
    from bayesgenes.analysis import preparation
    from bayesgenes.design.study import check
    from bayesgenes.models import model_for

    preparation.require_enough(check(data.X, data.y, data.groups))
    pipelines: dict[str, Any] = {}
    reasons: list[str] = []
    for name, classifier in classifiers.items():
        asked, model = preparation.with_reference_genes(
            reference_genes, transform, classifier.model
        )
        chosen, why = preparation.transform_for(data.X, asked, model_for(model))
        pipelines[name] = preparation.behind(chosen, classifier.set_params(model=model))
        reasons += [why] * (why not in reasons)
    if data.batches is not None:
        reasons.append("Folds mix the batches, so these errors are for batches already seen.")
    found = bg.compare(pipelines, data.X, data.y, **data.design, **folding)
    return found, [data.summary(), *reasons, ""]
