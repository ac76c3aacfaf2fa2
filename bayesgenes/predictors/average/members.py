"""The members of the average, all learnt from one pool of the most promising genes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.moments import Moments
from bayesgenes._helpers.names import by_name, name_of
from bayesgenes._helpers.protocols import completed, required
from bayesgenes.inference.settings import Settings
from bayesgenes.models.protocol import Predictive
from bayesgenes.models.variance_prior import VariancePrior
from bayesgenes.predictors.average.discriminants import Diagonal, Naive, Shrunken
from bayesgenes.predictors.average.factors import Factors, learn_factors
from bayesgenes.predictors.average.protocol import Member, Pooled, Rules
from bayesgenes.predictors.average.sparse import Sparse
from bayesgenes.predictors.redundancy import credence
from bayesgenes.predictors.signature import Chooser, set_aside, unread
from bayesgenes.training.adjustment import read
from bayesgenes.training.view import New, Training

MEMBERS = {member.name: member for member in (Naive, Diagonal, Shrunken, Sparse)}

# A covariance costs min(samples, genes) for each cell of the pool. Narrowing the pool as samples
# grow keeps the time linear in them, and with more samples the ranking misses fewer genes.
POOL_CELLS = 2**19
FEWEST_POOLED, MOST_POOLED = 1024, 4096
# Reading takes several arrays of samples × classes × genes, each of about this many cells.
CELLS_PER_BATCH = 2**19
# Accuracy changes slowly with the logarithm of the size, and the average fills in between.
SIZE_RATIO = 3
# A linear rule has no tails to absorb a typo. So a new value this many SD from every class mean
# is set aside, whatever the outlier rule.
MOST_SD = 10.0
# Values are pulled in to this many SD, which leaves 99% of normal values as they are.
WINSOR_SD = 2.5


def members_for(members: Any, counts: bool) -> tuple[Member, ...]:
    """Return the members that names and objects stand for. ``"auto"`` is all the built-in ones."""
    found = []
    for given in members if isinstance(members, list | tuple) else [members]:
        for each in MEMBERS if isinstance(given, str) and given == "auto" else [given]:
            member = by_name("members", each, MEMBERS)
            required("members", member, "rules", "It is called as rules(pooled): see bg.Member.")
            found.append(completed(member, Member))
    if not (usable := tuple(member for member in found if member.reads_counts or not counts)):
        raise ValueError(
            f'members must hold one that suits the model, such as "naive"; got {members!r}.'
        )
    return usable


def winsorise(values: Floats, mean: Floats, sd: Floats, most: float = WINSOR_SD) -> Floats:
    """Return (samples, genes) standard scores with the extremes pulled in, and 0 if missing."""
    scores = values - mean
    scores /= sd
    np.clip(scores, -most, most, out=scores)
    scores[np.isnan(scores)] = 0.0
    return scores


def member_sizes(n_samples: int, n_genes: int) -> Indices:
    """Return sizes that about treble from 1 to the size of the pool."""
    pool = min(n_genes, int(np.clip(POOL_CELLS // n_samples, FEWEST_POOLED, MOST_POOLED)))
    steps = round(np.log(pool) / np.log(SIZE_RATIO))
    return np.rint(np.geomspace(1, pool, steps + 1)).astype(np.intp)


class Readings(NamedTuple):
    """What the members multiply and add up, all 0 for a value that is missing or set aside.

    The first two are (samples, classes, genes), and the others (samples, 1, genes).
    """

    densities: Floats
    deviations: Floats
    scores: Floats
    observed: Floats


@dataclass(frozen=True, eq=False)
class Pool:
    """How a new sample is read.

    Attributes
    ----------
    density : the model's predictive densities, for the naive members
    factors : for the adjusted and correlated members
    mean, sd : (genes,) blind to class, for the sparse members
    accepted : (2, classes, genes) the lowest and highest value that fits each class
    counts : whether values are read counts, which the linear members take as log(1 + x)
    """

    density: Predictive
    factors: Factors
    mean: Floats
    sd: Floats
    accepted: Floats
    counts: bool

    def set_aside(self, X_new: Floats) -> Mask:
        return unread(X_new, self.density, self.accepted)

    def batches(self, n_samples: int) -> list[Indices]:
        """Split samples into sets whose readings need little memory, however many the classes."""
        n_batches = 1 + n_samples * self.factors.offsets.size // CELLS_PER_BATCH
        return np.array_split(np.arange(n_samples), min(n_batches, max(n_samples, 1)))

    def read(self, X_new: Floats) -> Readings:
        values = X_new[:, self.density.genes].astype(np.float64, order="C", copy=False)
        ignored = set_aside(values, self.accepted)
        values[ignored] = np.nan
        if (expected := self.density.expects(X_new)) is not None:
            ignored &= ~expected
        values = _linear_scale(values, self.counts)
        return Readings(
            np.where(ignored[:, None], 0.0, self.density.log_density(X_new)),
            self.factors.deviations(values),
            winsorise(values, self.mean, self.sd)[:, None],
            1.0 * ~np.isnan(values)[:, None],
        )


class Members:
    """The variants of every member, each a weighted sum of a pool's ``Readings``.

    Attributes
    ----------
    genes : the pool, best first by the model's own score
    rules : each member's coefficients
    kinds, sizes : (variants,) the member's name, and how many genes the variant uses
    """

    def __init__(
        self, settings: Settings, members: Sequence[Member], training: Training, sizes: Indices
    ) -> None:
        self.chooser = Chooser(settings, training)
        problem, training = self.chooser.problem, self.chooser.view
        assert problem.per_gene is not None  # evidence and the g-score are both additive
        self.genes = problem.best(problem.per_gene, int(sizes[-1]))

        self._counts = bool(settings.model.expects_counts)
        values = _linear_scale(training.columns(self.genes), self._counts)
        moments = Moments.of(values, training.y, training.n_classes)
        count, self._mean, ss = moments.blind()
        self._sd = np.sqrt(np.where(ss > 0, ss / count, 1.0))  # an on/off gene may be constant
        scores = winsorise(values, self._mean, self._sd)

        variance_prior = settings.model.variance_prior
        if isinstance(variance_prior, VariancePrior):  # it may have a variance for every gene
            df = variance_prior.df
            variance_prior = VariancePrior(df, variance_prior.ss(self.genes) / df)
        self._factors, adjusted = learn_factors(values, training.y, moments, variance_prior)
        pooled = Pooled(training.y, training.class_counts, sizes, scores, adjusted)
        self.rules = [_checked_rules(member, pooled) for member in members]
        self._names = [name_of(member) for member in members]
        self._believed = credence(self.chooser.training, training, self.genes)
        self._accepted = self._accepted_values()

    @property
    def kinds(self) -> np.ndarray:
        return np.repeat(self._names, self._n_variants)

    @property
    def sizes(self) -> Indices:
        used = np.zeros((sum(self._n_variants), len(self.genes)), bool)
        for variants, _, weights in self._terms():
            used[variants, : weights.shape[-1]] |= weights.any(axis=1)
        return used.sum(axis=1)

    def pool(self, order: Indices, n_required: int | None = None) -> Pool:
        """Return the pool with its genes in the given order."""
        return Pool(
            self.chooser.density(self.genes[order], n_required),
            self._factors.take(order),
            self._mean[order],
            self._sd[order],
            self._accepted.take(order, axis=-1),
            self._counts,
        )

    def log_likelihoods(self, new: New) -> tuple[Floats, Floats]:
        """Return (variants, samples, classes) log likelihoods, and the log odds of covariates."""
        X_new, log_odds = read(self.chooser.adjustment, new)
        pool = self.pool(np.arange(len(self.genes)))
        sums = np.zeros((sum(self._n_variants), len(X_new), len(self._factors.offsets)))
        for rows in pool.batches(len(X_new)):
            seen = pool.read(X_new[rows])
            for reading in seen:
                reading *= self._believed
            for variants, place, weights in self._terms():
                sums[variants, rows] += _weighted_sums(seen[place], weights)
        return sums, log_odds

    def combined(self, multipliers: Floats) -> Floats:
        """Return (readings, classes, genes): the one rule that is a weighted sum of the members."""
        rule = np.zeros((len(Readings._fields), *self._factors.offsets.shape))
        for variants, place, weights in self._terms():
            rule[place, :, : weights.shape[-1]] += np.tensordot(multipliers[variants], weights, 1)
        return rule * self._believed

    @property
    def _n_variants(self) -> list[int]:
        return [max(len(part) for part in rules if part is not None) for rules in self.rules]

    def _terms(self) -> Iterator[tuple[slice, int, Floats]]:
        """Yield a member's variants, the place of a reading that it uses, and the coefficients."""
        for rules, end in zip(self.rules, np.cumsum(self._n_variants), strict=True):
            for place, weights in enumerate(rules):
                if weights is not None:
                    yield slice(end - len(weights), end), place, weights

    def _accepted_values(self) -> Floats:
        factors = self._factors
        reach = np.array([-MOST_SD, MOST_SD])[:, None, None]
        limits = factors.centre + factors.scale * (factors.offsets + reach)
        limits = np.expm1(limits) if self._counts else limits
        by_rule = self.chooser.accepted(self.genes)
        if by_rule is None:
            return limits
        return np.stack([np.fmax(limits[0], by_rule[0]), np.fmin(limits[1], by_rule[1])])


def _checked_rules(member: Member, pooled: Pooled) -> Rules:
    rules, most = member.rules(pooled), (len(pooled.class_counts), pooled.scores.shape[1])
    parts = [part for part in rules if part is not None] if isinstance(rules, Rules) else []
    if not parts or not all(
        np.ndim(part) == 3
        and len(part) == len(parts[0]) > 0
        and part.shape[1] in (1, most[0])
        and part.shape[2] <= most[1]
        and np.isfinite(part.sum())
        for part in parts
    ):
        raise ValueError(
            f"The member {name_of(member)} must return bg.Rules of finite arrays, each (variants, "
            f"{most[0]} classes, up to {most[1]:,} genes); got shapes {[*map(np.shape, parts)]}."
        )
    return rules


def _linear_scale(values: Floats, counts: bool) -> Floats:
    return np.log1p(values) if counts else values


def _weighted_sums(readings: Floats, weights: Floats) -> Floats:
    """Return (members, samples, classes) sums over the first genes, as many as have weights."""
    return (readings[..., : weights.shape[-1]].swapaxes(0, 1) @ weights.transpose(1, 2, 0)).T
