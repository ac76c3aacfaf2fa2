"""Weigh the members in inner folds, and fold them into one rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.ranking import best
from bayesgenes._helpers.seeds import stream
from bayesgenes.data.rows import gene_blocks
from bayesgenes.design.design import Design
from bayesgenes.inference.settings import Settings
from bayesgenes.predictors.average.predictor import n_needed
from bayesgenes.predictors.regression.links import Link
from bayesgenes.predictors.regression.members import PENALTIES, PRIORS, Genes, Ridge, basis_of
from bayesgenes.predictors.regression.rule import ERROR_SD, LinearRule, spread_of, standardised
from bayesgenes.predictors.scale import MARKER_LEVEL, Scale, Witnesses
from bayesgenes.training.adjustment import for_prediction
from bayesgenes.training.states import FEWEST_CELLS
from bayesgenes.training.view import Training

INNER_FOLDS, _INNER_STREAM = 5, 11
# Weights follow this power of the held-out likelihood. Members err in different ways, so a blend
# beats a winner that is only a little ahead.
LIKELIHOOD_POWER = 0.25
# In that likelihood, no sample counts for more than one whose errors are this many SD.
_MOST_ERROR = 2.5
# The ridge of a short list, in samples.
_RIDGE = 1.0


class Learnt(NamedTuple):
    """Coefficients by gene, and each sample's score from an inner fold that did not see it."""

    coefficients: Floats
    held_out: Floats
    members: list[Ridge]
    weights: Floats  # (members,)


@dataclass(frozen=True, eq=False)
class RegressionLearner:
    """``k`` is the number of genes to keep, or None for all."""

    settings: Settings
    link: type[Link]
    k: int | None
    seed: int

    def learn(self, training: Training, among: Indices | None = None) -> LinearRule:
        """Learn everything from these samples alone: from all their genes, or only some."""
        design, (view, adjustment) = training.design, for_prediction(training, False)
        outcome, nuisance, (count, mean, ss) = design.outcome, design.nuisance, view.moments.blind()
        sd, genes = np.sqrt(ss / np.maximum(count, 1)), np.flatnonzero(ss > 0)
        genes = genes if among is None else np.intersect1d(genes, among)
        view.require_room(len(genes))
        scale, raw = _scale_of(view), view.raw(slice(None))
        # Several outliers in one gene may mark a subgroup, so those are only pulled in.
        lone = np.bincount(training.dropped.genes, minlength=len(sd)) < FEWEST_CELLS
        reach = np.where(lone & (training.outliers is not None), ERROR_SD, np.inf)
        Z, spread = np.empty((len(genes), len(raw))), spread_of(scale, raw)
        for block in gene_blocks(Z.T):
            some = genes[block]
            values = np.asarray(raw[:, some], float)
            Z[block] = standardised(values, mean[some], sd[some], reach[some], spread)[0].T
        Z -= (offset := Z @ np.full(len(raw), 1 / len(raw)))[:, None]
        found = Learnt(np.zeros(0), np.zeros(len(raw)), [], np.zeros(0))
        if len(genes):
            found = self._average(Genes(Z, sd[genes], training.gene_ranks[genes]), design)

        # The genes' score is made free of the covariates, which keep their own regression.
        N, speaks = nuisance[:, 1:] - nuisance[:, 1:].mean(axis=0), design.terms.term >= 0
        Q, score = basis_of(nuisance), found.held_out
        gain = self.link.gain(outcome, N, score - Q @ (Q.T @ score), _n_units(design) / len(N))
        slopes = self.link.slopes(outcome, N, gain * score) * speaks
        df = max(_n_units(design) - Q.shape[1], 1)
        link = self.link.learn(outcome, N @ slopes + gain * score, df)
        coefficients = gain * found.coefficients
        slopes -= _on_covariates(design, np.arange(len(N)), fitted := coefficients @ Z)[1]

        weights = np.abs(coefficients)
        order = best(weights, int(np.sum(weights > 0)), lambda: training.gene_ranks[genes])
        needed = n_needed(weights[order] / (weights.sum() or 1)) if self.k is None else len(order)
        kept = genes[order]
        return LinearRule(
            kept,
            mean[kept],
            sd[kept],
            reach[kept],
            coefficients[order],
            needed,
            -float(coefficients @ offset),
            slopes / design.scale[1],
            link,
            adjustment and adjustment.of_genes(np.union1d(kept, scale.genes)),
            scale,
            np.array([member.kind for member in found.members], str),
            np.array([len(member.prior.sd) for member in found.members], np.intp),
            found.weights,
            float(fitted.std()),
        )

    def _average(self, genes: Genes, design: Design) -> Learnt:
        n, everyone = len(design.ranks), np.arange(len(design.ranks))
        tests = design.folds(INNER_FOLDS, stream(self.seed, _INNER_STREAM))
        if len(tests) < 2:
            raise ValueError("Inner folds need at least 2 groups, but all samples are in one.")
        column, Q = design.outcome.column(design.nuisance), basis_of(design.nuisance)
        whole, fits, folds = list(genes.members(everyone, column, design.nuisance)), [], []
        for test in tests:
            rows = np.delete(everyone, test)
            own = design.outcome.take(rows).column(design.nuisance[rows])
            fits.append(members := list(genes.members(rows, own, design.nuisance[rows])))
            folds.append((rows, test, np.hstack([member.fitted for member in members])))
        held_out = np.empty((n, len(members) * len(PENALTIES)))
        for rows, test, fitted in folds:
            held_out[test] = _on_covariates(design, rows, fitted)[0][test]

        kinds = [member.kind for member in members]
        prior = np.log([PRIORS[kind] / kinds.count(kind) for kind in kinds]).repeat(len(PENALTIES))
        errors = column[:, None] - held_out
        squares = (errors - Q @ (Q.T @ errors)) ** 2
        usual = np.median(squares, axis=1, keepdims=True) + 1e-300
        squares *= np.minimum(_MOST_ERROR**2 * usual.mean() / usual, 1.0)
        total, power = squares.sum(axis=0) + 1e-300, LIKELIHOOD_POWER * _n_units(design) / 2
        weights = softmax(prior - power * np.log(total))
        # Weights flatter the samples that chose them, so each sample is judged under the others'.
        others = softmax(prior - power * np.log(np.maximum(total - squares, 1e-9 * total)), axis=1)
        by_member = weights.reshape(len(members), -1)
        coefficients = genes.coefficients(whole, fits, by_member)
        score = (others * held_out).sum(axis=1)
        if self.k is not None:
            coefficients = _projected(genes, design, everyone, coefficients @ genes.Z, self.k)
            for rows, test, fitted in folds:
                short = _projected(genes, design, rows, fitted @ others[test].mean(axis=0), self.k)
                score[test] = _on_covariates(design, rows, short @ genes.Z)[0][test]
        return Learnt(coefficients, score, members, by_member.sum(axis=1))


def _n_units(design: Design) -> int:
    return len(design.ranks if design.groups is None else np.unique(design.groups))


def _on_covariates(design: Design, rows: Indices, scores: Floats) -> tuple[Floats, Floats]:
    """Return scores less their regression on the covariates in some rows; and its slopes."""
    N = design.nuisance[:, 1:] - design.nuisance[rows, 1:].mean(axis=0)
    scores = scores - scores[rows].mean(axis=0)
    slopes = np.linalg.solve(N[rows].T @ N[rows] + np.eye(N.shape[1]), N[rows].T @ scores[rows])
    slopes[design.terms.term < 0] = 0.0
    return scores - N @ slopes, slopes


def _projected(genes: Genes, design: Design, rows: Indices, scores: Floats, k: int) -> Floats:
    """Return coefficients that imitate some scores with k genes, which are added one by one."""
    Z, Q = genes.Z, basis_of(design.nuisance[rows])
    inside, basis = np.zeros(len(scores)), np.zeros((len(scores), Q.shape[1]))
    inside[rows], basis[rows] = 1.0, Q

    def residual(values: Floats) -> Floats:
        """Clearing the other rows and the nuisance from one side of a product spares Z a copy."""
        return inside * values - values @ basis @ basis.T

    cross = Z @ residual(scores)
    left = np.einsum("gi,gi,i->g", Z, Z, inside) - ((Z @ basis) ** 2).sum(axis=1) + _RIDGE
    chosen, coefficients = list[int](), np.zeros(len(Z))
    steps = np.empty((min(k, len(Z)), len(Z)))  # rows of the Cholesky factor of ZZ′ + ridge
    for j in range(len(steps)):
        gains = cross**2 / np.maximum(left, _RIDGE)
        gains[chosen] = -np.inf
        chosen.append(gene := int(best(gains, 1, lambda: genes.ranks)[0]))
        root = np.sqrt(max(left[gene], _RIDGE))
        steps[j] = (Z @ residual(Z[gene]) - steps[:j, gene] @ steps[:j]) / root
        cross, left = cross - steps[j] * cross[gene] / root, left - steps[j] ** 2
    R = residual(Z[chosen])
    coefficients[chosen] = np.linalg.solve(R @ R.T + _RIDGE * np.eye(len(chosen)), R @ scores)
    return coefficients


def _scale_of(view: Training) -> Scale:
    """A gene that follows the outcome is no witness: a severe case would pass for a shift."""
    genes, values = Witnesses.of(view)
    count, mean, ss = view.moments.take(genes).blind()
    along = view.design.tested[:, 0] @ np.nan_to_num(view.columns(genes) - mean)
    quiet = 2 * along**2 <= ndtri(MARKER_LEVEL / 2) ** 2 * ss
    return Scale.of(genes, count, mean, ss * quiet, values, view.rows)
