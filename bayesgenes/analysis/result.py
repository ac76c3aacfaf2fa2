"""The result of ``analyze``."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bayesgenes._helpers.results import result
from bayesgenes.analysis import FILES, findings
from bayesgenes.analysis.parts import Parts
from bayesgenes.analysis.tables import as_tsv
from bayesgenes.io.writes import check_destination, write_together
from bayesgenes.predictors.storage import as_json


@result
class Analysis(Parts):
    """What ``analyze`` found, with its report.

    Attributes
    ----------
    signal : Signal
        ``p_value`` and ``found``, from permutation tests.
    genes : DataFrame by gene, best first
        ``p_adjusted`` and ``confidence`` from ``rsn``, the columns of ``score_genes``, whether the
        gene is ``in_model``, and its annotation.
    validation : CrossValidation, RegressionValidation or SurvivalValidation
        Of the transform and the classifier together.
    across_batches : BatchCheck or None
        The ``error`` on batches held out whole, and the ``baseline`` of knowing the batch alone.
    outliers : OutlierDiagnosis
    curves : tuple of ErrorCurve
        The honest and the leaky curve of naive Bayes; empty if each k needs a search of its own.
    posterior : Posterior or None
        Over gene sets, if the score is additive evidence.
    factors : HiddenFactors or None
        Against the sample sheet, if the genes were ranked by the ``factors`` model.
    selection : Selection or None
        The best set on all samples, if finding it takes a search.
    short_list : ShortList or None
        What the k genes keep of ``ModelAverage``, how many are enough, and their stand-ins.
    estimators : Comparison or None
        Of the robust estimators, if ``compare_estimators`` asked for it.
    model : classifier or Pipeline
        Fitted to all samples. It takes values on the scale that ``analyze`` was given.
    transform_reason : str
        What the values were taken for and, for counts, the depth of each class.
    reference : the class that effects are measured from
    settings : dict
    notes : tuple of str
        What was merged or left out on reading, and every warning.
    """

    def summary(self) -> str:
        answers = findings.answers(self)
        lines = [findings.study(self), *findings.notes(self), ""]
        lines += [f"{answer.headline} {answer.detail}" for answer in answers]
        return "\n".join([*lines, ""])

    def to_html(self) -> str:
        """Return the report: one page that needs no other file and runs no script."""
        from bayesgenes.analysis.report import render

        return render(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write report.html, genes.tsv, predictions.tsv and model.json.

        All four replace those of an earlier run together, or none does. Other files stay. If
        ``save_model`` refuses a custom model, a warning and the report say why, and any earlier
        model.json is removed.
        """
        check_destination(Path(folder), FILES)
        found, model = self, None
        try:
            model = as_json(self.model)
        except ValueError as error:
            found = replace(self, notes=(*self.notes, f"There is no model.json. {error}"))
        texts = (found.to_html(), as_tsv(self.genes), as_tsv(self.predictions), model)
        write_together(Path(folder), dict(zip(FILES, texts, strict=True)))
        if model is None:
            warnings.warn(found.notes[-1], stacklevel=2)
