"""A rough whitening that is blind to class, so that the folds of a training set can share it."""

from typing import NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats
from bayesgenes.models.precision import Precision, squares
from bayesgenes.models.sample_covariance import Space, learn, moderated
from bayesgenes.models.whitening import FEW_DIRECTIONS, FEW_GENES, examples, matched
from bayesgenes.training.view import Training


class BlindWhitening(NamedTuple):
    """The centred values of independent samples, with 0 for a gap or a flagged value.

    ``ss`` is each gene's moderated sum of squares once whitened, on ``df`` degrees of freedom.
    """

    training: Training
    X: Floats
    precision: Precision
    ss: Floats
    df: float

    @classmethod
    def of(cls, training: Training) -> "BlindWhitening | None":
        """Return None if the genes show no more structure than noise would."""
        if training.n_genes <= 2 * len(training.y):
            return None
        X, flagged = training.columns(slice(None)), training.flagged
        X[flagged.rows, flagged.genes] = np.nan  # which of them are spared depends on the labels
        gaps = np.divmod(np.flatnonzero(np.isnan(X)), X.shape[1])
        X[gaps] = 0.0
        X -= X.sum(axis=0) / (len(X) - np.bincount(gaps[1], minlength=X.shape[1])).clip(1)
        X[gaps] = 0.0
        some = examples(training, np.arange(X.shape[1]), squares(X), FEW_GENES)
        if (found := learn(space := Space.of(training), X[:, some], FEW_DIRECTIONS)) is None:
            return None
        variance, df = moderated(found.precision.lengths(X), space.df)
        return cls(training, X, found.precision, variance * df, df)

    def deviance(self, fold: Training) -> Floats:
        """Return what a fold's classes explain of each gene, as in ``Whitened``."""
        classes = np.zeros((len(fold.data.y), fold.n_classes))
        classes[fold.rows, fold.y] = 1.0
        classes = classes[self.training.rows]
        # Labels that are gaps give their samples no weight in the contrasts.
        self.precision.fill(
            classes, np.broadcast_to(classes.sum(axis=1)[:, None] == 0, classes.shape)
        )
        scores = self.precision.times(classes)
        information, turn = np.linalg.eigh(classes.T @ scores)
        d = int(np.count_nonzero(fold.class_counts)) - 1
        explained = squares((scores @ turn[:, -d:] / np.sqrt(information[-d:])).T @ self.X)
        odds = explained / (self.ss - explained)
        return matched(odds, np.array([self.df - d]), d, fold.comparable())
