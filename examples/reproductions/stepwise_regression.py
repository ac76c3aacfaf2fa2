"""Our reading of the second talk's "SW-LinReg": forward stepwise regression of a 0/1 class."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression


class StepwiseRegression(ClassifierMixin, BaseEstimator):
    """Add, k times, the gene that most lowers the squared error. Two classes, and no gaps."""

    def __init__(self, k=5):
        self.k = k

    def fit(self, X, y):
        X = np.asarray(X)
        self.classes_, target = np.unique(y, return_inverse=True)
        left = X - X.mean(axis=0)  # the part of each gene that the chosen ones do not explain
        rounding = 1e-12 * (left**2).sum(axis=0)
        self.genes_ = []
        for _ in range(self.k):
            squares = (left**2).sum(axis=0)
            best = np.argmax((target @ left) ** 2 / np.where(squares > rounding, squares, np.inf))
            self.genes_.append(best)
            left = left - np.outer(left[:, best], left[:, best] @ left / squares[best])
        self.line_ = LinearRegression().fit(X[:, self.genes_], target)
        return self

    def predict(self, X):
        fitted = self.line_.predict(np.asarray(X)[:, self.genes_])
        return self.classes_[(fitted > 0.5).astype(int)]
