"""The commands ``demo`` and ``analyze``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bayesgenes as bg
from bayesgenes.analysis import FILES
from bayesgenes.cli import files, options

if TYPE_CHECKING:
    from bayesgenes.analysis.result import Analysis

ABL1_PROBES = ("1636_g_at", "39730_at", "1635_at")
GENES_PRINTED = 10

_estimators = click.option(
    "--compare-estimators", is_flag=True, help="Add the comparison of robust estimators."
)


@click.command()
@options.folder("Where to write the results.", default="bayesgenes-demo")
@_estimators
@options.work
def demo(out: Path, **settings: Any) -> None:
    """Analyse the bundled leukaemia arrays.

    They come from 79 patients, 37 of whom have the BCR/ABL fusion gene (Chiaretti et al., 2004).
    """
    files.reserve(out, FILES)
    click.echo("Analysing. The first run takes longer, as it compiles the fast loops.", err=True)
    found = bg.analyze(bg.datasets.leukemia(symbols=True), **settings)
    _show(found)
    ranks = found.genes["id"].isin(ABL1_PROBES).to_numpy().nonzero()[0] + 1
    click.echo(
        f"\nThe fusion raises ABL1, whose probes ({', '.join(ABL1_PROBES)}) rank "
        "{}, {} and {}.".format(*ranks)
    )
    found.save(out)
    files.announce(out, FILES)


@click.command()
@files.reading
@options.folder("Where to write the results.", required=True)
@options.reference
@options.transform
@click.option(
    "--trusted-gene",
    "trusted_genes",
    multiple=True,
    metavar="ID",
    help="A gene to keep though it looks like a copy of the outcome. Repeatable.",
)
@options.size()
@options.word("model", auto=True)
@options.word("outliers")
@options.thompson
@options.word("scoring")
@options.word("search")
@options.folds
@_estimators
@options.work
@files.layout
def analyze(out: Path, alpha: float, rule: str, **given: Any) -> None:
    """Find genes, measure the error and write a report.

    EXPRESSION is a table of values: CSV or TSV (also gzipped), a workbook, Parquet, .rds, .RData,
    GCT, a GEO series matrix or .h5ad; or a folder from 10x, or with a file of counts for each
    sample. The results are report.html, genes.tsv, predictions.tsv and model.json.
    """
    files.reserve(out, FILES)
    names = ("transform", "k", "model", "outliers", "scoring", "search", "cv", "repeats", "n_jobs")
    more = ("reference", "reference_genes", "trusted_genes", "compare_estimators", "random_state")
    settings = {name: given.pop(name) for name in (*names, *more)}
    settings["outliers"] = options.outlier_rule(settings["outliers"], alpha, rule)
    found = bg.analyze(files.read_data(given), **settings)
    _show(found)
    found.save(out)
    files.announce(out, FILES)


def _show(found: Analysis) -> None:
    ranked_by = "score" if "score" in found.genes else "log_bf"
    table = found.genes[["p_adjusted", "confidence", ranked_by, found._effect, "higher_in"]]
    lines = [found.summary()]
    if found.factors is not None and len(found.factors.shares):
        lines.append("Below, log_bf allows for hidden factors; p_adjusted and confidence do not.")
    files.show(lines, table.head(GENES_PRINTED))
