"""Naive Bayes on one gene set, whose size and temperature come from inner folds."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.design.study import Checked
from bayesgenes.inference.settings import Settings, resolve
from bayesgenes.predictors.base import Classifier, Learner, Predictor
from bayesgenes.predictors.calibration import (
    check_priors,
    class_priors,
    fit_temperature,
    log_posterior,
    out_of_fold,
)
from bayesgenes.predictors.narrowed import on_shortlists
from bayesgenes.predictors.signature import Chooser, Signature
from bayesgenes.predictors.stacked import in_inner_folds
from bayesgenes.training.adjustment import Adjustment
from bayesgenes.training.view import New, Training

# The sizes that k="auto" tries: evenly spaced in log k, as the error changes slowly with k.
AUTO_SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700)
# A search that starts afresh for every size is given the small ones only.
MOST_AUTO_SEARCHED = 10
# The same for a nested search on a score that is not additive.
MOST_AUTO_GREEDY = 20


class NaiveBayes(Classifier):
    """Choose a few genes, and classify by Bayes's rule as if they were independent in each class.

    p(class | x) ∝ prior(class) × Π_g p(x_g | class)^(β·w_g) over the chosen genes g. Genes are not
    really independent, and were chosen for looking good, so plain naive Bayes (β = w = 1) is far
    too confident. The weight w_g discounts what better genes have already said. β and k are learnt
    on inner folds, each of which chooses its genes afresh. With ``scoring="correlated"`` the
    product is replaced by the set's joint density. With covariates z, the prior is p(class | z)
    and each density is p(x_g | class, z).

    A missing value is left out. A new value that fits no class is set aside, and the next reserve
    gene takes its place (see ``Thompson``). But where a gene's gaps or outliers followed the class
    in training, a new gap or outlier is evidence.

    Parameters
    ----------
    k : int, "auto" or sequence of int
        The number of genes, or the numbers to choose from. ``"auto"`` tries 1 to 700 (fewer for a
        score that is not additive).
    model, outliers, scoring, search : name or object
        How a gene is distributed, which values are dropped, how good a set is, and how the best
        is found.
    calibrate : bool
        Learn β. If false, β = 1.
    discount : bool or "auto"
        Learn the weights w. ``"auto"`` does so when calibrating with an additive score; other
        scores allow for redundancy while choosing.
    priors : None, "equal", mapping or sequence
        Class probabilities where the classifier will be used. None means the training
        frequencies; when calibrating, classes within one sample or group of each
        other count as equal.
    random_state : int, Generator or None
        Seeds the inner folds and the search.
    n_jobs : int or None
        Workers for the inner folds; None means all cores.

    Attributes
    ----------
    genes_, reserve_genes_ : ids of the chosen genes, best first, and of those that stand behind
    k_ : the number of chosen genes; below ``k`` if too few genes vary
    temperature_ : 1/β
    gene_weights_ : Series of w by chosen gene
    classes_, class_prior_, settings_

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.datasets.leukemia()
    >>> sorted(bg.NaiveBayes(k=3).fit(data.X, data.y).genes_)
    ['1635_at', '1636_g_at', '39730_at']
    """

    predictor_: "NaivePredictor"

    def __init__(
        self,
        k: Any = "auto",
        *,
        model: Any = "gaussian",
        outliers: Any = "auto",
        scoring: Any = "auto",
        search: Any = "auto",
        calibrate: bool = True,
        discount: bool | str = "auto",
        priors: Any = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.model = model
        self.outliers = outliers
        self.scoring = scoring
        self.search = search
        self.calibrate = calibrate
        self.discount = discount
        self.priors = priors
        self.random_state = random_state
        self.n_jobs = n_jobs

    def learner(self, data: Checked) -> "NaiveLearner":
        settings = resolve(self.model, self.outliers, self.scoring, self.search)
        sizes = check_sizes(self.k, len(data.genes), settings)
        priors = check_priors(self.priors, data.classes)
        if self.calibrate not in (True, False) or self.discount not in (True, False, "auto"):
            raise ValueError(
                'calibrate must be True or False, and discount one of those or "auto"; '
                f"got {self.calibrate!r} and {self.discount!r}."
            )
        calibrate, additive = bool(self.calibrate), settings.scoring.additive
        discount = calibrate and additive if self.discount == "auto" else bool(self.discount)
        seed = as_seed(self.random_state)
        return NaiveLearner(settings, sizes, calibrate, discount, priors, seed, self.n_jobs)

    @property
    def k_(self) -> int:
        return self.predictor_.n_chosen

    @property
    def temperature_(self) -> float:
        return 1 / self.predictor_.beta

    @property
    def gene_weights_(self) -> pd.Series:
        weights = self.predictor_.signature.weights
        return pd.Series(1.0 if weights is None else weights[: self.k_], self.genes_, name="weight")


def check_sizes(k: Any, n_genes: int, settings: Settings) -> Indices:
    """Return the set sizes that ``k`` allows, in ascending order."""
    if isinstance(k, str) and k == "auto":
        most = AUTO_SIZES[-1] if settings.scoring.additive else MOST_AUTO_GREEDY
        most = most if settings.search.nested else MOST_AUTO_SEARCHED
        free = np.minimum(
            np.append(AUTO_SIZES, 0) if settings.scoring.n_forced else AUTO_SIZES, most
        )
        return np.unique(np.minimum(settings.scoring.n_forced + free, n_genes))
    sizes = np.atleast_1d(k)
    if sizes.dtype.kind not in "iu" or not sizes.size or sizes.min() < 1:
        raise ValueError(f'k must be "auto", a positive whole number, or several; got {k!r}.')
    if sizes.max() > n_genes:
        raise ValueError(
            f"k={sizes.max()} is above the number of genes: X has {n_genes} feature(s)."
        )
    settings.check_room(sizes.min())
    return np.unique(sizes).astype(np.intp)


@dataclass(frozen=True, eq=False)
class NaivePredictor(Predictor):
    signature: Signature
    k: int
    beta: float
    priors: Floats
    adjustment: Adjustment | None = None

    @property
    def genes(self) -> Indices:
        return self.signature.genes

    @property
    def n_chosen(self) -> int:
        return min(self.k, len(self.genes))

    def log_likelihood(self, X_new: Floats) -> Floats:
        return self.beta * self.signature.log_likelihood(X_new, np.array([self.k]))[0]

    def contributions(self, X_new: Floats) -> Floats:
        return self.beta * self.signature.contributions(X_new, self.k)

    def set_aside(self, X_new: Floats) -> Mask:
        return self.signature.set_aside(X_new)


@dataclass(frozen=True, eq=False)
class NaiveLearner(Learner):
    settings: Settings
    sizes: Indices
    calibrate: bool
    discount: bool
    priors: Floats | None
    seed: int
    n_jobs: int | None = None

    @property
    def tempers(self) -> bool:
        return self.calibrate and not self.settings.scoring.calibrated

    @property
    def is_plain(self) -> bool:
        return not self.calibrate and self.settings.outliers is None

    def class_priors(self, training: Training) -> Floats:
        return class_priors(training, self.priors, self.calibrate)

    def learn(self, training: Training) -> NaivePredictor:
        chooser, choice, beta = self.chooser(training), 0, 1.0
        if self.tempers or len(self.sizes) > 1:
            betas, losses = self._tune(chooser)
            choice = _typical_size(self.sizes, losses)
            beta = float(betas[choice]) if self.tempers else 1.0
        return self.predictor(chooser, choice, beta)

    def chooser(self, training: Training) -> Chooser:
        return Chooser(self.settings, training, self.discount)

    def predictor(self, chooser: Chooser, choice: int, beta: float) -> NaivePredictor:
        """Return the predictor for one of ``sizes``."""
        k = int(self.sizes[choice])
        priors = self.class_priors(chooser.training)
        signature = chooser.signature(k, self.seed)
        return NaivePredictor(signature, k, beta, priors, chooser.adjustment_for(signature.density))

    def log_proba_by_size(self, training: Training, new: New) -> Floats:
        """Return (sizes, samples, classes): what ``learn`` would predict with each size alone."""
        chooser = self.chooser(training)
        log_likelihood, log_odds = chooser.log_likelihoods(new, self.sizes, self.seed)
        if self.tempers:
            log_likelihood *= self._tune(chooser)[0][:, None, None]
        priors = self.class_priors(training)
        return log_posterior(log_likelihood + log_odds, priors)

    def _tune(self, chooser: Chooser) -> tuple[Floats, Floats]:
        training = chooser.training
        found = in_inner_folds(chooser, self.sizes, self.seed)
        if (found := found or on_shortlists(chooser, self.sizes, self.seed, self.n_jobs)) is None:
            predict = partial(self._in_fold, chooser.tuner(int(self.sizes[-1])))
            found = out_of_fold(predict, training, self.seed, self.n_jobs)
        values, log_odds, y = found
        return fit_temperature(values, y, class_priors(training, None), log_odds=log_odds)

    def _in_fold(self, tuner: Any, fold: Training, new: New) -> tuple[Floats, Floats]:
        chooser = Chooser(self.settings, fold, self.discount, tuner and tuner(fold))
        return chooser.log_likelihoods(new, self.sizes, self.seed)


def _typical_size(sizes: Indices, losses: Floats) -> int:
    """Return the size nearest the likelihood-weighted mean of log k: steadier than the minimum."""
    log_sizes = np.log(sizes)
    centre = np.average(log_sizes, weights=np.exp(losses.min() - losses))
    return int(np.abs(log_sizes - centre).argmin())
