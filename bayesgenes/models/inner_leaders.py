"""The leaders of the folds that only tune a classifier, from one pass over the matrix."""

import numpy as np
from scipy import sparse

from bayesgenes._helpers.arrays import Floats, Indices, compiled, compiled_step, read_only
from bayesgenes._helpers.parallel import side_by_side
from bayesgenes.data.matrix import dense
from bayesgenes.data.rows import gene_blocks
from bayesgenes.models.gaussian import GaussianFit
from bayesgenes.models.leaders import Leaders, highest, padded
from bayesgenes.training.stack import Stack, contrasts_of
from bayesgenes.training.view import Training

# Gaps and outliers make u rough, so more genes are weighed than are wanted: a share, and a number.
_SHARE_MORE, _MORE = 0.2, 16
# This many running sums stay in the processor's cache.
_SUMS_AT_ONCE = 2**17


def inner_leaders(
    fit: GaussianFit, training: Training, fold: Indices, members: Floats, k: int
) -> tuple[Leaders, Stack]:
    """Return the k leaders without each ``fold`` of the samples, and the stack that they are in.

    The folds take over the variance prior and the flagged values, and weigh no states.
    """
    u = _explained(fit, training, fold, members)
    listed, cut = highest(u, min(k + int(_SHARE_MORE * k) + _MORE, training.n_genes))
    (stack, places), prior = Stack.of_lists(training, listed), fit.prior
    known = prior.df, np.full(listed.shape, prior.ss(listed))
    found = Leaders.among(stack, members, places, k, fit.prior_count, lambda _: known)
    # Of genes that float32 cannot tell from the last one listed, the table's order lists some.
    clear = (u[np.arange(len(u))[:, None], listed] >= cut * (1 + 1e-5)).sum(axis=1) >= k
    return found._replace(sure=found.sure & (clear | (listed.shape[1] == training.n_genes))), stack


def _explained(fit: GaussianFit, training: Training, fold: Indices, members: Floats) -> Floats:
    """Return u by fold and gene, with each gap or flagged value taken for the gene's mean."""
    X, flagged, prior_ss = training.data.X, training.flagged, fit.prior.ss()
    centre, inverse = training.moments.blind()[1], 1 / (fit.regression.total[0] + prior_ss)
    factor, prior_share = np.sqrt(inverse), np.maximum(prior_ss * inverse, 1e-4, dtype=np.float32)
    # The samples of one class in one fold are a part, and have the same weight in any contrast.
    _, first, part = np.unique(training.y * len(members) + fold, True, True)
    order = part.argsort(kind="stable")
    by_part = training.rows[order], part[order].searchsorted(np.arange(len(first) + 1))
    kept, kappa = members.sum(axis=1)[None], fit.prior_count
    mean, contrasts = kept / np.sqrt(kept.sum(2, keepdims=True)), contrasts_of(members, kappa)[0]
    weights = np.concatenate([kept, mean, contrasts])[..., first].astype(np.float32)
    u = np.full((len(members), padded(training.n_genes)), -1, np.float32)

    def fill(genes: slice) -> None:
        start, stop, _ = genes.indices(training.n_genes)
        values, column = (read_only(dense(X[:, genes])), 0) if sparse.issparse(X) else (X, start)
        sums = np.zeros((2, len(first), stop - start), np.float32)
        _add_rows(values, column, *by_part, centre[genes], factor[genes], sums)
        _subtract_cells(*flagged.between(start, stop), part, centre[genes], factor[genes], sums)
        level, contrast = weights[1] @ sums[0], weights[2:] @ sums[0]
        total = weights[0] @ sums[1] - level * level + prior_share[genes]
        np.divide(np.einsum("cvg,cvg->vg", contrast, contrast), total, out=u[:, start:stop])

    side_by_side(fill, gene_blocks(X, 256 + _SUMS_AT_ONCE // (2 * len(first))))
    return u


@compiled_step
def _score(value: float, centre: float, factor: float) -> np.float32:
    """Only a gap or a flagged value can be beyond 1."""
    score = (value - centre) * factor
    return np.float32(score if abs(score) <= 1 else 0.0)


@compiled
def _add_rows(
    X: Floats,
    column: int,
    rows: Indices,
    starts: Indices,
    centre: Floats,
    factor: Floats,
    sums: Floats,
) -> None:
    """Add up scores, and their squares, by part. Its rows lie between two ``starts``."""
    for part in range(len(starts) - 1):
        totals, squares, last = sums[0, part], sums[1, part], starts[part + 1] - 1
        for i in range(starts[part], last + 1, 4):  # four rows at once go twice as fast
            four = (
                X[rows[i], column:],
                X[rows[min(i + 1, last)], column:],
                X[rows[min(i + 2, last)], column:],
                X[rows[min(i + 3, last)], column:],
            )
            for g in range(len(centre)):
                total, square = totals[g], squares[g]
                for j in range(4):
                    score = _score(four[j][g], centre[g], factor[g] * (i + j <= last))
                    total, square = total + score, square + score * score
                totals[g], squares[g] = total, square


@compiled
def _subtract_cells(
    rows: Indices,
    genes: Indices,
    values: Floats,
    parts: Indices,
    centre: Floats,
    factor: Floats,
    sums: Floats,
) -> None:
    for i in range(len(rows)):
        part, g = np.uintp(parts[np.uintp(rows[i])]), np.uintp(genes[i])
        score = _score(values[i], centre[g], factor[g])
        sums[0, part, g] -= score
        sums[1, part, g] -= score * score
