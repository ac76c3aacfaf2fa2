"""Effects planted in a real matrix, which keeps its correlations, tails and gaps."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesgenes._helpers.arguments import check_count
from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.data.dataset import Dataset
from bayesgenes.data.matrix import check_matrix, dense
from bayesgenes.data.scale import Kind, kind_of


class Background(NamedTuple):
    """Some rows and columns of a user's matrix. ``unit`` is each gene's SD."""

    X: Floats
    samples: pd.Index
    genes: pd.Index
    counts: bool
    unit: Floats

    @classmethod
    def of(
        cls, X: Any, n_samples: int | None, n_genes: int | None, rng: np.random.Generator
    ) -> "Background":
        values, genes, samples = check_matrix(X.X if isinstance(X, Dataset) else X)
        counts = (kind := kind_of(values, genes)) in (Kind.COUNTS, Kind.ESTIMATED_COUNTS)
        if not counts and kind not in (Kind.LOGS, Kind.OTHER):
            raise ValueError(
                f"background looks like {kind.value}, to which a shift cannot be added. Take "
                "logarithms first, as bg.choose_transform would."
            )
        chosen = []
        for name, wanted, ids in (("n_samples", n_samples, samples), ("n_genes", n_genes, genes)):
            if wanted is not None:
                check_count(name, wanted, 1, len(ids))
            chosen.append(np.sort(rng.permutation(len(ids))[:wanted]))
        rows, columns = chosen
        values = dense(values[rows][:, columns]).astype(float)
        values = np.rint(values) if counts else values
        unit = pd.DataFrame(values).std().fillna(0).to_numpy()
        unit = unit * (np.fmin.reduce(values) < np.fmax.reduce(values))
        return cls(values, samples[rows], genes[columns], counts, unit)

    def planted(
        self, shifts: Floats, codes: Indices, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Apply (classes, genes) shifts. Return the values, the effects and the class means.

        Reads cannot be added, so a gene's other classes lose some at random: binomial thinning.
        """
        level = pd.DataFrame(self.X).mean().to_numpy()
        if not self.counts:
            shifts = shifts * self.unit
            return self.X + shifts[codes], shifts.sum(axis=0), level + shifts
        share, X, some = 2 ** (shifts - shifts.max(axis=0)), self.X.copy(), shifts.any(axis=0)
        reads = rng.binomial(np.nan_to_num(X[:, some]).astype(np.int64), share[:, some][codes])
        X[:, some] = np.where(np.isnan(X[:, some]), np.nan, reads)
        return X, shifts.sum(axis=0), level * share
