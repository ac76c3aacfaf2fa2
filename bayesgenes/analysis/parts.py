"""The parts of an analysis."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import Result, result
from bayesgenes.analysis.batches import BatchCheck
from bayesgenes.analysis.components import Components, components
from bayesgenes.analysis.significance import LEVEL, Signal
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.data.transforms import LibrarySize
from bayesgenes.design.covariates import Terms
from bayesgenes.inference.best_set import Selection
from bayesgenes.inference.factor_survey import HiddenFactors
from bayesgenes.inference.outlier_diagnosis import OutlierDiagnosis
from bayesgenes.inference.set_posterior import Posterior
from bayesgenes.inference.settings import Settings
from bayesgenes.validation.comparison import Comparison
from bayesgenes.validation.confidence import GeneConfidence
from bayesgenes.validation.curves import ErrorCurve
from bayesgenes.validation.short_lists import ShortList

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GENES_SHOWN = 20


@result
class Parts(Result):
    """The fields of ``Analysis``, from which its words, figures and report are made."""

    signal: Signal
    genes: pd.DataFrame
    validation: Any
    across_batches: BatchCheck | None
    outliers: OutlierDiagnosis
    curves: tuple[ErrorCurve, ...]
    posterior: Posterior | None
    factors: HiddenFactors | None
    selection: Selection | None
    short_list: ShortList | None
    estimators: Comparison | None
    model: Any
    transform_reason: str
    reference: Any
    settings: dict[str, str]
    notes: tuple[str, ...]
    _data: Dataset
    _blank: pd.Index
    _logs: Any  # the fitted transform that gave _logged, or None
    _logged: pd.DataFrame
    _resolved: Settings
    # Not public, because its error comes from values that were transformed outside the folds.
    _stability: GeneConfidence

    @property
    def _outcome(self) -> Any:
        return self.validation.out_of_fold.outcome

    @property
    def _noun(self) -> str:
        return "classifier" if self._outcome.categorical else "model"

    @property
    def _noun_of_strata(self) -> str:
        return "class" if self._outcome.categorical else "band of the outcome"

    @cached_property
    def _strata(self) -> pd.Categorical:
        labels = pd.Categorical.from_codes(self._outcome.strata, self._outcome.strata_labels)
        return labels.remove_unused_categories()

    @property
    def _given(self) -> dict[str, Any]:
        """The groups, batches and covariates, checked and in the order of the samples."""
        return self.outliers._training.data.given

    @property
    def _depths(self) -> Any:
        is_counted = isinstance(self._logs, LibrarySize) and self._logs.counted_
        return self._logs.sizes_ if is_counted else None

    @cached_property
    def _sheet(self) -> pd.DataFrame:
        """By position, each sample's batch, covariates and depth: as numbers or categories."""
        batches, covariates = self._given.get("batches"), self._given.get("covariates")
        terms = Terms.of(None, covariates)
        columns: dict[Any, Any] = {} if batches is None else {"batch": pd.Categorical(batches)}
        for name, levels in zip(terms.names, terms.levels, strict=True):
            column = self._given["covariates"][name]
            name = f"{name} (covariate)" if name in (*columns, self._noun_of_strata) else name
            columns[name] = pd.Categorical(column) if levels else column.to_numpy(float)
        if self._depths is not None:
            columns["depth in reads"] = self._depths
        return pd.DataFrame(columns)

    @cached_property
    def _components(self) -> Components | None:
        return components(self._logged, self._logged.index.isin(self.bad_arrays))

    @cached_property
    def _by_states(self) -> pd.Index:
        """The genes that owe more evidence to their gaps or outliers than to their values."""
        states = self.genes["log_bf_outliers"] + self.genes["log_bf_undetected"]
        return self.genes.index[states > self.genes["log_bf_values"].clip(lower=0)]

    @property
    def _markers(self) -> pd.Index:
        return self.confirmed_genes.intersection(self._by_states, sort=False)

    @property
    def _beats_guessing(self) -> bool:
        """Without genes, the balanced error is 1 − 1/C, and the error at least the baseline."""
        run, most = self.validation, self.validation.metrics["high"]
        if not self._outcome.categorical:
            return bool(run.performance.low > run.CHANCE)
        chance = 1 - 1 / len(run.classes)
        return bool(most["balanced_error"] < chance or most["error"] < run.baseline)

    @property
    def _effect(self) -> str:
        """The column of effects to show. Differences of counts would follow the gene's level."""
        return "log2_ratio" if self._resolved.model.expects_counts else "effect"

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

    def to_frame(self) -> pd.DataFrame:
        return self.genes

    def plot(self, ax: "Axes | None" = None, n_genes: int = GENES_SHOWN) -> "Axes":
        """Draw a heat map of the best genes. They were picked to differ: noise looks good too."""
        from bayesgenes.plots.heat_map import draw_heat_map

        genes = self.genes.index[:n_genes]
        values = dense(check_matrix(self._logged[genes])[0])
        present, y = np.unique(self._outcome.strata, return_inverse=True)
        # Genes that peak in the same class go together, so that each class shows as a block.
        order = np.argsort(
            pd.Categorical(self.genes["higher_in"].head(n_genes)).codes, kind="stable"
        )
        return draw_heat_map(
            values[:, order], y, self._outcome.strata_labels[present], genes[order], ax
        )
