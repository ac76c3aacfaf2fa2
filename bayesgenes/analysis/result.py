"""The result of ``analyze``."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import Result, result
from bayesgenes.analysis import FILES, findings
from bayesgenes.analysis.held_out import BatchCheck
from bayesgenes.analysis.significance import LEVEL, Signal
from bayesgenes.analysis.tables import as_tsv
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.inference.best_set import Selection
from bayesgenes.inference.outlier_diagnosis import OutlierDiagnosis
from bayesgenes.inference.set_posterior import Posterior
from bayesgenes.inference.settings import Settings
from bayesgenes.io.writes import check_destination, write_together
from bayesgenes.predictors.storage import as_json
from bayesgenes.validation.confidence import GeneConfidence
from bayesgenes.validation.cross_validation import CrossValidation
from bayesgenes.validation.curves import ErrorCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GENES_SHOWN = 20


@result
class Analysis(Result):
    """What ``analyze`` found.

    Attributes
    ----------
    signal : Signal
        ``p_value`` and ``found``, from permutation tests.
    genes : DataFrame by gene, best first
        ``p_adjusted`` and ``confidence`` from ``rsn``, the columns of ``score_genes``, whether the
        gene is ``in_model``, and its annotation.
    validation : CrossValidation
        Of the transform and the classifier together.
    across_batches : BatchCheck or None
        The ``error`` on batches held out whole, and the ``baseline`` of knowing the batch alone.
    outliers : OutlierDiagnosis
    curves : tuple of ErrorCurve
        The honest and the leaky curve of naive Bayes; empty if each k needs a search of its own.
    posterior : Posterior or None
        Over gene sets, if the score is additive evidence and there are no groups or batches.
    selection : Selection or None
        The best set on all samples, if finding it takes a search.
    model : classifier or Pipeline
        Fitted to all samples. It takes values on the scale that ``analyze`` was given.
    transform_reason : str
        What the values were taken for and, for counts, the depth of each class.
    settings : dict
    notes : tuple of str
        What was merged or left out on reading, and every warning.
    """

    signal: Signal
    genes: pd.DataFrame
    validation: CrossValidation
    across_batches: BatchCheck | None
    outliers: OutlierDiagnosis
    curves: tuple[ErrorCurve, ...]
    posterior: Posterior | None
    selection: Selection | None
    model: Any
    transform_reason: str
    settings: dict[str, str]
    notes: tuple[str, ...]
    _data: Dataset
    _blank: pd.Index
    _logged: pd.DataFrame
    _resolved: Settings
    # Not public, because its error comes from values that were transformed outside the folds.
    _stability: GeneConfidence

    @property
    def confirmed_genes(self) -> pd.Index:
        """Ids of the genes with ``p_adjusted`` under 0.05, best first."""
        return self.genes.index[self.genes["p_adjusted"] < LEVEL]

    @property
    def bad_arrays(self) -> pd.Index:
        """Ids of the samples with far more outliers than the rest, then of those that are blank."""
        return self.outliers.bad_samples.append(self._blank).unique()

    @property
    def predictions(self) -> pd.DataFrame:
        """By sample: its class, what was predicted while it was held out, and if it looks bad."""
        table = self.validation.predictions.rename_axis("sample")
        return table.assign(bad_array=table.index.isin(self.bad_arrays))

    def summary(self) -> str:
        answers = findings.answers(self)
        lines = [findings.study(self), self.transform_reason, *self.notes, ""]
        lines += [f"{answer.headline} {answer.detail}" for answer in answers]
        return "\n".join([*lines, ""])

    def to_frame(self) -> pd.DataFrame:
        return self.genes

    def plot(self, ax: "Axes | None" = None, n_genes: int = GENES_SHOWN) -> "Axes":
        """Draw a heat map of the best genes. They were picked to differ: noise looks good too."""
        from bayesgenes.plots.heat_map import draw_heat_map

        genes = self.genes.index[:n_genes]
        values, run = dense(check_matrix(self._logged[genes])[0]), self.validation
        y = run.out_of_fold.y
        # Genes that peak in the same class go together, so that each class shows as a block.
        means = pd.DataFrame(values).groupby(y).mean().fillna(-np.inf).to_numpy()
        order = np.argsort(means.argmax(axis=0), kind="stable")
        return draw_heat_map(values[:, order], y, run.classes, genes[order], ax)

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
