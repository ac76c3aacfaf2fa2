"""The scikit-learn estimator, and the learner that ``fit`` and every fold call."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.design.study import Checked
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.predictors.average.members import MEMBERS, Members, member_sizes, members_for
from bayesgenes.predictors.average.predictor import AveragePredictor, fold_together
from bayesgenes.predictors.average.protocol import Member
from bayesgenes.predictors.average.sparse import PENALTIES
from bayesgenes.predictors.average.weights import weigh
from bayesgenes.predictors.base import Classifier, Learner
from bayesgenes.predictors.calibration import check_priors, class_priors, out_of_fold
from bayesgenes.predictors.matching import MayLackGenes
from bayesgenes.training.view import New, Training


class ModelAverage(MayLackGenes, Classifier):
    """Average many classifiers, from one gene to thousands, by how well each predicts.

    log p(class | x) = log prior(class) + s Σ_m w_m β_m log p_m(x | class) + constant. The members m
    are of four kinds, each at several sizes:

    - *naive*: naive Bayes with the densities and ranking of ``model``;
    - *adjusted*: a diagonal discriminant, on genes that are ranked and read after the leading
      within-class factors (batches, tissue composition) are taken out;
    - *correlated*: the same genes with a shrunken covariance;
    - *sparse*: elastic-net logistic regression on winsorised values.

    The inverse temperatures β, weights w and overall scale s come from inner folds, each of which
    ranks genes and finds factors afresh. A missing value is left out, and so is a
    new value that fits no class.

    The weights say what predicts, not what is differentially expressed: correlated genes share
    theirs. For evidence about a gene use ``score_genes``, and for a short list ``NaiveBayes``.
    Distrust a probability when ``diagnose`` says that the sample resembles no class.

    Parameters
    ----------
    model, outliers : name or object
        How a gene is distributed, and which values are dropped. Genes are ranked by the model's
        evidence, or by the g-score if it has none. A model of counts has only naive members.
    members : "auto", or a list of names and ``Member`` objects
        ``["auto", Mine()]`` adds your own to the built-in kinds.
    priors : None, "equal", mapping or sequence
        Class probabilities where the classifier will be used. None means the training
        frequencies, with classes within one sample or group of each other counted as equal.
    max_absent : float
        The share of the weight whose genes new data may lack. They then count as not measured,
        with a warning that gives their share. ``analyze`` allows a third.
    random_state : int, Generator or None
        Seeds the inner folds.
    n_jobs : int or None
        Workers for the inner folds; None means all cores.

    Attributes
    ----------
    gene_weights_ : Series by gene, heaviest first, that sums to 1
    genes_ : ids of the genes that carry 90% of that weight, and at least 20. New data needs them.
    reserve_genes_ : ids of the other genes that are read if new data has them
    member_weights_ : DataFrame with each member's kind, number of genes and weight w
    classes_, class_prior_, settings_

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=300, n_informative=3, effect=2)
    >>> classifier = bg.ModelAverage().fit(data.X, data.y)
    >>> set(classifier.gene_weights_.index[:3]) == set(data.informative)
    True
    """

    def __init__(
        self,
        *,
        model: Any = "gaussian",
        outliers: Any = "auto",
        members: Any = "auto",
        priors: Any = None,
        max_absent: float = 0.0,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.outliers = outliers
        self.members = members
        self.priors = priors
        self.max_absent = max_absent
        self.random_state = random_state
        self.n_jobs = n_jobs

    def learner(self, data: Checked) -> "AverageLearner":
        self._check_max_absent()
        priors, seed = check_priors(self.priors, data.classes), as_seed(self.random_state)
        settings = resolve(self.model, self.outliers)
        members = members_for(self.members, settings.model.expects_counts)
        return AverageLearner(settings, members, priors, seed, self.n_jobs)

    @property
    def gene_weights_(self) -> pd.Series:
        """Each gene's share of the log odds that separate the classes' mean profiles."""
        genes = self.all_genes_[self._average.genes].rename("gene")
        return pd.Series(self._average.gene_weights, genes, name="weight", copy=True)

    @property
    def member_weights_(self) -> pd.DataFrame:
        """A row for each member: its ``kind``, its number of ``genes`` and its ``weight``."""
        sizes, weights = self._average.member_sizes, self._average.member_weights
        if (kinds := self._average.member_kinds) is None:
            n_sizes = (len(sizes) - len(PENALTIES)) // 3
            kinds = np.repeat([*MEMBERS][:4], [n_sizes] * 3 + [len(PENALTIES)])
        return pd.DataFrame({"kind": kinds, "genes": sizes, "weight": weights})

    @property
    def _average(self) -> AveragePredictor:
        assert isinstance(self.predictor_, AveragePredictor)
        return self.predictor_


@dataclass(frozen=True, eq=False)
class AverageLearner(Learner):
    settings: Settings
    members: tuple[Member, ...]
    priors: Floats | None
    seed: int
    n_jobs: int | None = None

    def learn(self, training: Training) -> AveragePredictor:
        sizes = member_sizes(len(training.y), training.n_genes)
        predict = partial(self._log_likelihoods, sizes)
        held_out, log_odds, y = out_of_fold(predict, training, self.seed, self.n_jobs)
        weights, multipliers = weigh(held_out, y, class_priors(training, None), log_odds)
        members = Members(self.settings, self.members, training, sizes)
        pool, rule, gene_weights = fold_together(members, multipliers)
        priors = class_priors(training, self.priors)
        adjustment = members.chooser.adjustment_for(pool.density)
        return AveragePredictor(
            pool, rule, gene_weights, members.sizes, weights, priors, adjustment, members.kinds
        )

    def _log_likelihoods(
        self, sizes: Indices, training: Training, new: New
    ) -> tuple[Floats, Floats]:
        return Members(self.settings, self.members, training, sizes).log_likelihoods(new)
