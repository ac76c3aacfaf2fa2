"""Do the genes add anything to what is known without them?"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import check
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.protocol import Learner
from bayesgenes.predictors.regression.estimators import Regressor, outcome_for
from bayesgenes.scores.protocol import NO_GENES
from bayesgenes.training.adjustment import for_prediction
from bayesgenes.training.view import Training
from bayesgenes.validation.cross_validation import validate
from bayesgenes.validation.intervals import Estimate, paired_difference
from bayesgenes.validation.metrics import metric_of
from bayesgenes.validation.predictions import Predictions
from bayesgenes.validation.procedures import Procedure, forecast, own_parts, procedure_of

METRICS = ("log_loss", "brier", "error", "auc")


def added_value(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    covariates: Any,
    groups: Any = None,
    batches: Any = None,
    cv: Any = 10,
    repeats: int = 1,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "AddedValue":
    """Cross-validate genes with covariates against covariates alone, on the same folds.

    Both sides have the same regression on the covariates, and the genes are read with the
    covariates' effects taken out. So a gene that only repeats a covariate gains nothing. That
    regression is linear: if age acts through a curve, give it as several columns or as a category,
    or genes that follow the curve will count as news.

    Parameters
    ----------
    classifier : ``NaiveBayes`` or a ``ModelAverage`` of any outcome, alone or after our transforms
    covariates : what is known without the genes, such as age and grade

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_samples=80, n_genes=100, effect=2)
    >>> age = np.random.default_rng(0).normal(60, 8, 80)
    >>> bg.added_value(bg.NaiveBayes(k=5), data.X, data.y, covariates={"age": age}).adds
    True
    """
    y, seed = outcome_for(classifier, y), as_seed(random_state)
    data = check(X, y, groups, batches, covariates, any_outcome=True)
    if not data.design.terms.names:
        raise ValueError("covariates must hold what the genes are to add to; got none.")
    if (ours := own_parts(classifier)[1] or own_parts(classifier, Regressor)[1]) is None:
        raise ValueError(
            "added_value needs a classifier that joins genes to covariates: a NaiveBayes or a "
            f"ModelAverage of any outcome, alone or after our transforms; got {classifier!r}."
        )
    whole, splits = Training.of(data), Splits(cv, repeats, seed)
    both = procedure_of(classifier, whole, has_named_columns(X), seed)
    # One meaningless gene lets the covariates be learnt by the very code that the other side runs.
    blank = Training.of(replace(data, X=np.cos(data.design.ranks)[:, None], genes=data.genes[:1]))
    learner = ours.learner(data)
    without: Any = partial(forecast, learner, [], NO_GENES)
    without = partial(_without_genes, learner) if whole.categorical else without
    alone = Procedure(blank, "Covariates alone", without)
    folds = splits.folds(data)
    runs = (validate(procedure, splits, folds, n_jobs) for procedure in (both, alone))
    return AddedValue(data.design.terms.names, *runs)


def _without_genes(learner: Learner, fold: Training, test: Indices) -> Predictions:
    adjustment = for_prediction(fold, False)[1]
    log_odds: Floats = np.zeros((len(test), fold.n_classes))
    if adjustment is not None:
        log_odds += adjustment.read(fold.new(test))[1]
    return Predictions.of(log_posterior(log_odds, learner.class_priors(fold)))


@result
class AddedValue(Result):
    """The cross-validations ``with_genes`` and ``without_genes``, and their paired differences."""

    covariates: tuple[str, ...]
    with_genes: Any
    without_genes: Any

    @property
    def gain(self) -> Estimate:
        """How much the genes lower the log loss, or raise R² or C: estimate, low and high."""
        return self._gain(self._metrics[0])[0]

    @property
    def p_value(self) -> float:
        """Two-sided, for the ``gain``."""
        return self._gain(self._metrics[0])[1]

    @property
    def adds(self) -> bool:
        """Whether the whole 95% interval of the ``gain`` is above 0."""
        return bool(self.gain.low > 0)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By metric: both values, and the ``gain`` (above 0 if genes help) with its interval."""
        rows = {}
        for metric in self._metrics:
            values = getattr(self.without_genes, metric), getattr(self.with_genes, metric)
            if not np.isnan(values[0]):
                gain, p_value = self._gain(metric)
                rows[metric] = [*values, *gain, p_value]
        names = ["without_genes", "with_genes", "gain", "low", "high", "p_value"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="metric"), names)

    def summary(self) -> str:
        verdict = "The genes add to" if self.adds else "These data do not show that genes add to"
        run = self.with_genes
        change = "lower the log loss" if self._metrics is METRICS else f"raise {run.NAME}"
        lines = [
            f"{self.with_genes.classifier}; {self.with_genes.method}.",
            f"{verdict} {name_some(self.covariates)}. They {change} by {self.gain:.3f}.",
        ]
        return "\n".join(lines + self.with_genes.out_of_fold.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.table

    @property
    def _metrics(self) -> tuple[str, ...]:
        run = self.with_genes
        return METRICS if run.out_of_fold.outcome.categorical else tuple(run.SIGNS)

    def _gain(self, metric: str) -> tuple[Estimate, float]:
        losses = metric_of(metric, self.with_genes.out_of_fold.outcome).losses
        return paired_difference(losses(self.without_genes), losses(self.with_genes))
