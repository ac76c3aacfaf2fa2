"""The command ``predict``."""

from pathlib import Path
from typing import Any

import click

import bayesgenes as bg
from bayesgenes.cli import files, options

SAMPLES_PRINTED = 10


@click.command()
@click.argument("saved", metavar="MODEL", type=options.FILE)
@files.reading
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The table to write. Without it, the table goes to standard output.",
)
@options.no_work
@files.layout
def predict(saved: Path, out: Path | None, **reading: Any) -> None:
    """Classify new samples with a saved model.

    MODEL is a model.json. EXPRESSION holds values on the scale of the file that was analysed; its
    genes are matched by id. If it has labels, the predictions are checked against them. The
    covariates that the model was fitted with are read from --samples.
    """
    if out is not None:
        files.reserve(out.parent, [out.name])
    from bayesgenes.analysis.new_samples import classifier_of, classify, summary
    from bayesgenes.analysis.tables import as_tsv

    model = bg.load_model(saved)
    if adjustment := classifier_of(model).predictor_.adjustment:
        reading["covariates"] = reading["covariates"] or adjustment.terms.names
    data = files.read_data(reading, [str(gene) for gene in classifier_of(model).all_genes_])
    table = classify(model, data)
    lines = [*data.notes, *summary(table, classifier_of(model).classes_)]
    if out is None:
        click.echo(as_tsv(table), nl=False)
        click.echo("\n".join(lines), err=True)
    else:
        files.show(lines, table.loc[:, :"probability"].head(SAMPLES_PRINTED))
        files.save_tables(out.parent, {out.name: table})
