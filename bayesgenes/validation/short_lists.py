"""What a short list keeps of its reference, how short it may be, and what could stand in."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.matrix import check_matrix
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import check
from bayesgenes.predictors.calibration import log_posterior
from bayesgenes.predictors.naive_bayes import NaiveBayes, NaiveLearner, check_sizes
from bayesgenes.predictors.projection.score import COST, Projection
from bayesgenes.predictors.protocol import Learner
from bayesgenes.scores.problem import Problem
from bayesgenes.search.stand_ins import LEAST_CORRELATION, directions
from bayesgenes.training.adjustment import read
from bayesgenes.training.view import New, Training
from bayesgenes.validation.cross_validation import CrossValidation, validate
from bayesgenes.validation.intervals import Estimate, paired_difference, standard_error
from bayesgenes.validation.predictions import Losses, OutOfFold
from bayesgenes.validation.procedures import log_proba_of, of_learner, own_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A list that keeps this share is enough, even if so many samples make the rest measurable.
NEARLY_ALL = 0.95
# A stand-in gives back at least this share of what is lost without the gene.
LEAST_RECOVERED, MOST_STAND_INS = 0.7, 5


def short_list(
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
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "ShortList":
    """Cross-validate a projected short list beside the model that it imitates.

    Parameters
    ----------
    classifier : ``NaiveBayes(k, scoring="projection")``, alone or after our transforms
        k is one number. With the default search, other sizes up to 20 are measured too.

    The other parameters are those of ``cross_validate``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=100, n_informative=3, effect=2)
    >>> found = bg.short_list(bg.NaiveBayes(3, scoring="projection"), data.X, data.y, cv=3)
    >>> set(found.genes) == set(data.informative), found.kept.estimate > 0.8
    (True, True)
    """
    data = check(X, y, groups, batches, covariates, reference)
    splits, (transforms, ours) = Splits(cv, repeats, as_seed(random_state)), own_parts(classifier)
    learner = ours.learner(data) if isinstance(ours, NaiveBayes) else None
    if not (ours and learner and len(learner.sizes) == 1 and is_projected(learner)):
        raise ValueError(
            'short_list takes a NaiveBayes with one k and scoring="projection", alone or after our '
            f"transforms; got {classifier!r}."
        )
    settings, k, sizes = learner.settings, int(learner.sizes[0]), learner.sizes
    if settings.search.nested:
        sizes = np.union1d(sizes, check_sizes("auto", len(data.genes), settings))
    own = of_learner(ours, learner, transforms, Training.of(data), partial(log_proba_of, learner))
    beside = partial(_beside, replace(learner, sizes=sizes))
    every = of_learner(ours, learner, transforms, own.training, beside)
    folds = splits.folds(data)
    run = every.run(folds, n_jobs)
    validation = validate(own, splits, folds, n_jobs, run=run.variant(int(sizes.searchsorted(k))))

    training = own.training
    for transform in transforms:
        values = clone(transform).learnt_from(training.data.X, data.genes, training.rows, data.y)
        training = training.with_values(check_matrix(values)[0])
    problem = settings.problem(training)
    genes = settings.ranked(problem, k, 0, learner.seed)
    return ShortList(data.genes[genes], _stand_ins(problem, genes), sizes, k, validation, run)


def is_projected(learner: Learner) -> bool:
    return isinstance(learner.settings.scoring.plain, Projection)


def _beside(learner: NaiveLearner, fold: Training, new: New) -> Floats:
    """Return log probabilities at each size, then the reference's, then those without genes."""
    scoring: Any = learner.settings.scoring.plain
    teacher, priors = scoring.teacher(fold), learner.class_priors(fold)
    X_new, log_odds = read(teacher.adjustment, new)
    ends = teacher.log_likelihood(X_new) * np.array([1.0, 0.0])[:, None, None] + log_odds
    return np.concatenate([learner.log_proba_by_size(fold, new), log_posterior(ends, priors)])


def _stand_ins(problem: Problem, genes: Indices) -> pd.DataFrame:
    rows, others, ids = [], problem.others(genes), problem.training.data.genes
    for place in range(len(problem.forced), len(genes) if len(others) else 0):
        gains = problem.gains(np.delete(genes, place), np.append(genes[place], others))
        gains += COST
        if gains[0] <= 0:  # nothing is lost without it
            continue
        shares = np.full(problem.n_genes, -np.inf)
        shares[others] = gains[1:] / gains[0]
        top = problem.best(np.where(shares >= LEAST_RECOVERED, shares, -np.inf), 100)
        columns = directions(problem.training.columns(np.append(genes[place], top)))
        correlations = columns[:, 0] @ columns[:, 1:]
        for at in np.flatnonzero(np.abs(correlations) >= LEAST_CORRELATION)[:MOST_STAND_INS]:
            rows.append((ids[genes[place]], ids[top[at]], shares[top[at]], correlations[at]))
    return pd.DataFrame(rows, columns=["gene", "stand_in", "recovers", "correlation"])


@result
class ShortList(Result):
    """What ``short_list`` found.

    Attributes
    ----------
    genes : ids of those chosen on all samples
    stand_ins : DataFrame
        For a ``gene``, each correlated ``stand_in`` that ``recovers`` at least 70% of what the list
        loses without it. That is measured on the training samples. Refit after a swap.
    sizes, k : the numbers of genes that were measured, and the one that was asked for
    validation : CrossValidation of the list of k
    """

    genes: pd.Index
    stand_ins: pd.DataFrame
    sizes: Indices
    k: int
    validation: CrossValidation
    _run: OutOfFold

    @property
    def kept(self) -> Estimate:
        """The share that k genes keep of what the reference gains in log loss over no genes.

        The interval takes the reference's gain as known. It is NaN if there is no gain.
        """
        return self._kept(int(self.sizes.searchsorted(self.k)))

    @property
    def enough(self) -> int | None:
        """The smallest size within one standard error of the reference, or that keeps 95%."""
        for place, size in enumerate(self.sizes):
            gap = self._losses(place)
            gap = gap._replace(values=gap.values - self._losses(-2).values)
            if gap.mean() <= standard_error(gap) or self._kept(place).estimate >= NEARLY_ALL:
                return int(size)
        return None

    @cached_property
    def table(self) -> pd.DataFrame:
        """By size, and for the ``"reference"``: error, log loss, and the share ``kept``."""
        index = pd.Index([*self.sizes.tolist(), "reference"], name="k")
        table = pd.DataFrame(map(self._kept, range(len(index))), index, ["kept", "low", "high"])
        means = {name: self._run.losses(name).mean()[:-1] for name in ("error", "log_loss")}
        return pd.DataFrame(means, index).join(table)

    @property
    def _has_gain(self) -> bool:
        return bool(paired_difference(self._losses(-1), self._losses(-2))[0].low > 0)

    @property
    def verdict(self) -> str:
        """What the list keeps, how many genes are enough, and the stand-ins, in plain words."""
        if not self._has_gain:
            return (
                "The reference model is not clearly better than guessing, so these samples cannot "
                "say how much of it a short list keeps."
            )
        enough = f"The smallest list that does about as well has {self.enough}."
        if self.enough is None:
            enough = f"No list of up to {self.sizes[-1]} does as well."
        swaps = self.stand_ins.drop_duplicates("gene").head(MOST_STAND_INS)
        pairs = ", ".join(f"{new} for {old}" for old, new in swaps.iloc[:, :2].to_numpy())
        return (
            f"A list of {self.k} keeps {self.kept:.0%} of the reference model's gain in log loss. "
            f"{enough} " + (f"Could stand in: {pairs}." if pairs else "No gene has a stand-in.")
        )

    def summary(self) -> str:
        run = self.validation
        lines = [f"{run.classifier}; {run.method}.", f"Genes: {name_some(self.genes, 20)}."]
        return "\n".join([*lines, self.verdict, *self._run.doubts()])

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the log loss against the size of the list, with that of the reference."""
        from bayesgenes.plots.performance import draw_short_lists

        *losses, reference = self.table["log_loss"]
        return draw_short_lists(self.sizes, np.array(losses), reference, ax)

    def _losses(self, place: int) -> Losses:
        return self._run.variant(place).losses("log_loss")

    def _kept(self, place: int) -> Estimate:
        reference = self._losses(-2)
        gain = float(self._losses(-1).mean() - reference.mean())
        lost, least, most = paired_difference(self._losses(place), reference)[0]
        return Estimate(*(1 - loss / gain if gain > 0 else np.nan for loss in (lost, most, least)))
