"""Cross-validation in which everything is learnt inside the fold."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayesgenes._helpers.deferred import Deferred
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Fold, Splits
from bayesgenes.design.study import check
from bayesgenes.predictors.regression.estimators import outcome_for
from bayesgenes.training.view import Training
from bayesgenes.validation import roc
from bayesgenes.validation.intervals import Estimate, interval, rate_interval, to_the_ends
from bayesgenes.validation.outcomes import VALIDATIONS
from bayesgenes.validation.pairing import with_pairs
from bayesgenes.validation.predictions import LOSSES, Losses, OutOfFold
from bayesgenes.validation.procedures import Procedure, procedure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With fewer samples (or groups) than this in a class, its rate says next to nothing.
SMALL_CLASS = 5


def cross_validate(
    classifier: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    repeats: int = 1,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    reference: Any = None,
    positive: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Any:
    """Estimate how well a classifier will do on new samples.

    Variance priors, outlier masks, genes, their number and the temperature are all learnt afresh
    in each fold. The estimate is honest for this one classifier. If you try several and keep the
    best, use ``compare``, which corrects for the choice.

    Parameters
    ----------
    classifier : ours, or any scikit-learn classifier or pipeline
    X : (samples, genes) DataFrame, array or sparse matrix
    y : class labels, ``Continuous`` or ``Survival``
        With a regressor, plain numbers are continuous.
    cv : int, "loo", "halves", splitter or iterable of (train, test) positions
        A number gives stratified folds. ``"loo"`` leaves out each sample, or each group.
    repeats : int
        How often to draw stratified folds. More repeats give a steadier estimate.
    groups, batches, covariates : optional
        The design, as in ``score_genes``. Each fold's classifier gets that of its samples, and a
        group, such as a patient, is never on both sides of a fold.
    reference, positive : class labels, optional
        The sensitivity is for the ``positive`` class. Of two, that is by default the one that is
        not the ``reference``, which is as in ``score_genes``.
    random_state : int, Generator or None
    n_jobs : int or None
        Workers; None means all cores.

    Returns
    -------
    CrossValidation, RegressionValidation or SurvivalValidation

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> run = bg.cross_validate(bg.NaiveBayes(k=10), data.X, data.y)
    >>> run.error < run.baseline / 2
    True
    """
    seed = as_seed(random_state)
    splits = Splits(cv, repeats, seed)
    y = outcome_for(classifier, y)
    data = check(X, y, groups, batches, covariates, reference, any_outcome=True)
    if positive is not None:
        data.design.outcome.code(positive, "positive")
    procedure = procedure_of(classifier, Training.of(data), has_named_columns(X), seed)
    return validate(procedure, splits, splits.folds(data), n_jobs, positive)


def validate(
    procedure: Procedure,
    splits: Splits,
    folds: list[Fold],
    n_jobs: int | None,
    positive: Any = None,
    run: OutOfFold | None = None,
) -> Any:
    """Run the folds, unless their ``run`` is given."""
    data, run = procedure.training.data, run or procedure.run(folds, n_jobs)
    pairs, method = with_pairs(run, procedure, splits, folds, n_jobs), splits.describe(data)
    if not (outcome := data.design.outcome).categorical:
        return VALIDATIONS[type(outcome)](procedure.description, method, run, pairs)
    others = outcome.others
    positive = data.classes[others[0]] if positive is None and len(others) == 1 else positive
    return CrossValidation(procedure.description, method, data.classes, positive, run, pairs)


@result
class CrossValidation(Result):
    """Held-out performance, with 95% intervals in ``metrics``.

    Errors are shares from 0 to 1. With more than two classes and no ``positive`` class,
    sensitivity and specificity are averages over the classes. AUC compares only samples that were
    held out together; after leave-one-out it needs further folds, which run when it is first read.
    """

    classifier: str
    method: str
    classes: np.ndarray
    positive: Any
    out_of_fold: OutOfFold
    _pairs: Deferred[OutOfFold]

    # The metrics that can rank classifiers; −1 where higher is better.
    SIGNS: ClassVar = dict.fromkeys(LOSSES, 1) | {"auc": -1}

    @property
    def samples(self) -> pd.Index:
        return self.out_of_fold.samples

    @property
    def error(self) -> float:
        return float(self.out_of_fold.losses("error").mean())

    @property
    def error_interval(self) -> Estimate:
        return self._rate_interval(self.out_of_fold.losses("error"))

    @property
    def performance(self) -> Estimate:
        """The main metric of any kind of outcome: here, the error."""
        return self.error_interval

    @property
    def balanced_error(self) -> float:
        """The mean of the classes' error rates."""
        return float(self.out_of_fold.losses("balanced_error").mean())

    @property
    def log_loss(self) -> float:
        """In nats per sample."""
        return float(self.out_of_fold.losses("log_loss").mean())

    @property
    def brier(self) -> float:
        return float(self.out_of_fold.losses("brier").mean())

    @property
    def auc(self) -> float:
        return roc.auc(self._pairs.get()).estimate

    @property
    def sensitivity(self) -> float:
        return self._detection("sensitivity").estimate

    @property
    def specificity(self) -> float:
        return self._detection("specificity").estimate

    @property
    def baseline(self) -> float:
        """The error of always predicting the largest class."""
        counts = np.bincount(self._labels)
        return float(1 - counts.max() / counts.sum())

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Each metric's ``estimate``, with ``low`` and ``high`` ends of its 95% interval."""
        rows = {metric: interval(self.out_of_fold.losses(metric), metric) for metric in LOSSES}
        rows["error"] = self.error_interval
        rows |= {metric: self._detection(metric) for metric in ("sensitivity", "specificity")}
        rows["auc"] = roc.auc(self._pairs.get())
        return pd.DataFrame(list(rows.values()), index=pd.Index(rows, name="metric"))

    @property
    def probabilities(self) -> pd.DataFrame:
        """Held-out probabilities by sample and class, averaged over repeats."""
        values = self.out_of_fold.by_sample(self.out_of_fold.probabilities.T).T
        return pd.DataFrame(values, index=self.out_of_fold.tested_ids, columns=self.classes)

    @property
    def predictions(self) -> pd.DataFrame:
        """By sample: its class, the usual prediction, the share of misses, and probabilities."""
        votes, probabilities = self._votes, self.probabilities
        favourite = (votes + 1e-6 * probabilities.fillna(0).to_numpy()).argmax(axis=1)
        columns = {
            "class": self.classes[self._labels],
            "predicted": self.classes[favourite],
            "missed": self.misses.to_numpy(),
        }
        return pd.concat(
            [pd.DataFrame(columns, probabilities.index), probabilities.add_prefix("p_")], axis=1
        )

    @property
    def misses(self) -> pd.Series:
        """The share of wrong predictions by sample id, for pairing with other runs."""
        return self.out_of_fold.misses

    @property
    def always_missed(self) -> pd.Index:
        """Samples that were misclassified every time: check their labels."""
        return self.out_of_fold.tested_ids[self.misses.to_numpy() == 1]

    @property
    def confusion(self) -> pd.DataFrame:
        """Numbers of samples by true class (rows) and predicted class, averaged over repeats."""
        counts = np.eye(len(self.classes))[self._labels].T @ self._votes
        truth, predicted = (pd.Index(self.classes, name=name) for name in ("class", "predicted"))
        return pd.DataFrame(counts, index=truth, columns=predicted)

    @property
    def by_class(self) -> pd.DataFrame:
        """Each class's size, sensitivity and specificity, with 95% intervals."""
        rows = [
            [
                np.sum(self._labels == c),
                *self._rate("sensitivity", c),
                *self._rate("specificity", c),
            ]
            for c in range(len(self.classes))
        ]
        names = [
            f"{m}{end}" for m in ("sensitivity", "specificity") for end in ("", "_low", "_high")
        ]
        return pd.DataFrame(rows, pd.Index(self.classes, name="class"), ["samples", *names])

    def summary(self) -> str:
        error = self.error_interval
        lines = [
            f"{self.classifier}; {self.method}; {len(self._labels):,} samples.",
            f"Error {error:.1%}; always predicting the largest class gives {self.baseline:.1%}.",
        ]
        if error.high >= self.baseline:
            lines.append("That is not clearly better than the baseline.")
        chance = 1 - 1 / len(self.classes)
        if self.method.startswith("leave-one-out") and round(self.balanced_error - chance, 9) > 0:
            lines.append(
                "With little signal, leave-one-out can be worse than chance, as each fold is short "
                "of the class that it tests. Stratified folds (cv=10) suffer much less from that."
            )
        if self.positive is not None:
            lines.append(f"Sensitivity is for {name_some([self.positive])}.")
        if len(self.always_missed):
            lines.append(f"Always missed: {name_some(self.always_missed)}.")
        units = self.out_of_fold.losses("error").units
        sizes = np.array([len(set(units[self._labels == c])) for c in range(len(self.classes))])
        if len(small := self.classes[sizes < SMALL_CLASS]):
            what = "samples" if self.out_of_fold.groups is None else "groups"
            lines.append(f"Too few {what} to judge the classes {name_some(small)}.")
        return "\n".join(lines + self.out_of_fold.doubts())

    def to_frame(self) -> pd.DataFrame:
        return self.metrics

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ROC curve of each pair of classes, from the same folds as ``auc``."""
        from bayesgenes.plots.performance import draw_roc

        pairs, names = self._pairs.get(), self.classes
        tested = np.unique(pairs.truth)
        curves = {
            f"{names[b]} against {names[a]}": roc.curve(pairs, a, b)
            for b in tested
            for a in tested
            if (a < b if self.positive is None else names[b] == self.positive != names[a])
        }
        if not curves:
            raise ValueError(f"No ROC curve: the folds tested only {name_some(names[tested])}.")
        return draw_roc(curves, self.auc, ax)

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how often a class was the true one, against the probability that it was given."""
        from bayesgenes.plots.performance import draw_calibration

        run = self.out_of_fold
        if not run.predictions.has_probabilities:
            raise ValueError(f"{self.classifier} gives no probabilities to draw.")
        shown = (
            np.full(len(self.classes), True)
            if self.positive is None
            else self.classes == self.positive
        )
        happened = np.eye(len(self.classes))[run.truth]
        repeats = len(run.rows) / len(self._labels)
        return draw_calibration(
            run.probabilities[:, shown].ravel(), happened[:, shown].ravel(), repeats, ax
        )

    @staticmethod
    def _rate_interval(losses: Losses) -> Estimate:
        return rate_interval(losses)

    @property
    def _labels(self) -> np.ndarray:
        return self.out_of_fold.y[self.out_of_fold.tested]

    @property
    def _votes(self) -> np.ndarray:
        run = self.out_of_fold
        return run.by_sample(np.eye(len(self.classes))[:, run.predictions.predicted]).T

    def _rate(self, metric: str, c: int) -> Estimate:
        called = self.out_of_fold.predictions.predicted == c
        right, whom = (
            (called, self._labels == c) if metric == "sensitivity" else (~called, self._labels != c)
        )
        losses = self.out_of_fold.rate(right).where(whom)
        return to_the_ends(self._rate_interval(losses), losses)

    def _detection(self, metric: str) -> Estimate:
        if self.positive is not None:
            return self._rate(metric, list(self.classes).index(self.positive))
        if metric == "sensitivity":
            missed = rate_interval(self.out_of_fold.losses("balanced_error"))
            return Estimate(1 - missed.estimate, 1 - missed.high, 1 - missed.low)
        return Estimate(
            *np.nanmean([self._rate(metric, c) for c in range(len(self.classes))], axis=0)
        )
