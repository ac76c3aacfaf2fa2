"""The command ``outliers``."""

from pathlib import Path
from typing import Any

import click

import bayesgenes as bg
from bayesgenes.cli import files, options

FILES = ("outliers_by_sample.tsv", "outliers_by_gene.tsv", "outliers_by_batch.tsv")
SAMPLES_PRINTED = 10


@click.command()
@files.reading
@options.folder("Where to write the tables.")
@options.transform
@options.thompson
@options.no_work
@files.layout
def outliers(
    out: Path | None,
    transform: str,
    reference_genes: tuple[str, ...],
    alpha: float,
    rule: str,
    **reading: Any,
) -> None:
    """Trace outlying values to arrays, batches and genes."""
    files.reserve(out, FILES)
    from bayesgenes.analysis.preparation import transform_for, transformed, with_reference_genes

    test, data = options.outlier_rule("thompson", alpha, rule), files.read_labelled(reading)
    chosen, why = transform_for(data.X, *with_reference_genes(reference_genes, transform))
    found = bg.find_outliers(transformed(data, chosen), data.y, outliers=test, **data.design)
    files.show([data.summary(), why, "", found.summary()], found.by_sample.head(SAMPLES_PRINTED))
    tables = zip(FILES, (found.by_sample, found.by_gene, found.by_batch), strict=True)
    files.save_tables(out, {name: table for name, table in tables if table is not None})
