"""The command ``predict``."""

from pathlib import Path
from typing import Any

import click

import bayesgenes as bg
from bayesgenes.cli import files, options
from bayesgenes.io.writes import write_together

SAMPLES_PRINTED = 10


def _shares(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, float] | None:
    try:
        return {name: float(share) for name, _, share in (t.rpartition("=") for t in texts)} or None
    except ValueError:
        raise click.BadParameter(f"must be like tumour=0.2; got {', '.join(texts)}.") from None


@click.command()
@click.argument("saved", metavar="MODEL", type=options.FILE)
@files.reading
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The table to write. Without it, the table goes to standard output.",
)
@click.option(
    "--adapt/--no-adapt",
    default=None,
    help="Adapt the model to these samples. By default that is done if they need it.",
)
@click.option(
    "--share",
    "shares",
    multiple=True,
    metavar="CLASS=SHARE",
    callback=_shares,
    help="Adapt, knowing how common each class is among these samples. Repeatable.",
)
@options.reference
@options.no_work
@files.layout
def predict(
    saved: Path,
    out: Path | None,
    adapt: bool | None,
    shares: dict[str, float] | None,
    reference: str | None,
    **reading: Any,
) -> None:
    """Predict new samples with a saved model.

    MODEL is a model.json. EXPRESSION holds values of the kind that was analysed; its genes are
    matched by id. The covariates that the model was fitted with are read from --samples.

    With --out NAME.tsv, labelled samples are scored in NAME.report.html, and a model that was
    adapted is saved as NAME.model.json.
    """
    if shares and adapt is False:
        raise click.UsageError("--share is for adapting, so it cannot go with --no-adapt.")
    names = [out.name, f"{out.stem}.report.html", f"{out.stem}.model.json"] if out else []
    files.reserve(out and out.parent, names[:2])
    from bayesgenes.analysis.new_samples import classifier_of, classify, forecast
    from bayesgenes.analysis.tables import as_tsv
    from bayesgenes.predictors.storage import as_json

    model = bg.load_model(saved)
    if adjustment := classifier_of(model).predictor_.adjustment:
        reading["covariates"] = reading["covariates"] or adjustment.terms.names
    classifies = hasattr(classifier_of(model), "classes_")
    if not classifies and (shares or reference):
        raise click.UsageError("--share and --reference name classes, and this model has none.")
    reading["continuous"] |= bool(reading["label"]) and not classifies
    data = files.read_data(reading, [str(gene) for gene in classifier_of(model).all_genes_])
    found = (
        classify(model, data, adapt, shares, reference)
        if classifies
        else forecast(model, data, adapt)
    )
    table, lines, used = found.table, [*data.notes, *found.lines], found.model
    if out is None:
        click.echo(as_tsv(table), nl=False)
        click.echo("\n".join(lines), err=True)
        return
    texts = {names[0]: as_tsv(table)}
    if found.evaluation is not None:
        from bayesgenes.analysis.report import render_evaluation

        texts[names[1]] = render_evaluation(found, data)
    if used is not model:
        files.reserve(out.parent, names[2:])
        texts[names[2]] = as_json(used)
    files.show(lines, (table.loc[:, :"probability"] if classifies else table).head(SAMPLES_PRINTED))
    write_together(out.parent, texts)
    files.announce(out.parent, texts)
