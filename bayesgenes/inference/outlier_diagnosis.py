"""The result of ``find_outliers``."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes.training.view import Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Among thousands of genes a slight excess is significant, but no reason to distrust an array.
LEAST_SHARE = 0.01
# How many times the median share a sample needs.
SAMPLE_RATIO = 3.0


def least_bad(shares: pd.Series) -> float:
    """Return the share of outliers that a sample needs before it can look bad."""
    return max(LEAST_SHARE, SAMPLE_RATIO * shares.median())


@result
class OutlierDiagnosis(Result):
    """The outliers of a matrix, traced to samples, batches and genes.

    Attributes
    ----------
    by_sample : DataFrame, worst first
        ``class``, ``observed`` values, ``outliers`` and their ``share``; ``p_adjusted``, the chance
        that any of these samples would stand out so far from the rest if all were sound; ``bad``.
        With groups, ``confirmed`` counts the outliers that another sample of the group repeats.
    by_gene : DataFrame, likeliest subgroup first
        ``observed`` values and ``outliers``; how many sound samples (or groups) are ``low`` and
        ``high`` outliers; ``p_value`` and ``q_value`` against scattered errors; ``subgroup``.
    by_batch : DataFrame or None, worst first
        ``samples``, ``bad_samples``, ``outliers``, the samples' ``median_share``, ``p_adjusted``
        from a rank-sum test against the other samples, and ``bad``.
    origins : Series
        How many outliers lie in bad samples or batches, in possible subgroups, and elsewhere.
    settings : mapping
        The resolved rule.
    """

    by_sample: pd.DataFrame
    by_gene: pd.DataFrame
    by_batch: pd.DataFrame | None
    origins: pd.Series
    settings: Mapping[str, str]
    _training: Training
    _as_frame: bool

    @cached_property
    def mask(self) -> Any:
        """True for each dropped value, as a DataFrame, array or sparse matrix like X."""
        data, (rows, genes, _) = self._training.data, self._training.dropped
        cells = sparse.csr_array((np.ones(len(rows), bool), (rows, genes)), data.X.shape)
        if self._as_frame:
            return pd.DataFrame(cells.toarray(), data.samples, data.genes)
        return cells if sparse.issparse(data.X) else cells.toarray()

    @property
    def bad_samples(self) -> pd.Index:
        """Ids of the samples with far more outliers than the rest, worst first."""
        return self.by_sample.index[self.by_sample["bad"]]

    @property
    def bad_batches(self) -> pd.Index:
        """Batches whose typical sample has far more outliers than the other samples."""
        table = self.by_batch
        return pd.Index([], name="batch") if table is None else table.index[table["bad"]]

    @property
    def subgroup_genes(self) -> pd.Index:
        """Ids of the genes whose outliers recur on one side in sound samples, clearest first."""
        return self.by_gene.index[self.by_gene["subgroup"]]

    @property
    def spared(self) -> str:
        """Why the worst of the sound samples is not bad, if it seems to stand out; else empty."""
        table = self.by_sample
        sound, median = table[~table["bad"]], table["share"].median()
        if sound.empty or not (share := sound["share"].iloc[0]) > SAMPLE_RATIO * median:
            return ""
        worst, why = sound.iloc[0], f"among these {len(table):,} samples that could be chance"
        if share < LEAST_SHARE:
            why = f"it takes {LEAST_SHARE:.0%} to put a sample in doubt"
        elif 2 * worst.get("confirmed", 0) > worst["outliers"]:
            why = "most of them recur in other samples of its group"
        elif worst["outliers"] > 2:
            why += ", or the work of a few genes that move together"
        usual = f"{share / median:.0f} times the median" if median else "where most have none"
        return (
            f"The {'next ' * bool(table['bad'].any())}worst, {sound.index[0]}, has "
            f"{_count(worst['outliers'], 'outlier')} ({share:.2%} of its values, {usual}), "
            f"but {why}."
        )

    @property
    def verdict(self) -> str:
        """Where the outliers come from, in plain words."""
        total, samples = self.origins.sum(), self.by_sample
        if not total:
            return "There are no outliers to trace."
        lines = []
        if len(bad := self.bad_samples):
            lines.append(
                f"Extrinsic: {samples['outliers'][samples['bad']].sum() / total:.0%} of the "
                f"outliers are in {_count(len(bad), 'sample')}, {name_some(bad)}. That suggests a "
                "bad array or a sample of another kind: check its records."
            )
        if self.by_batch is not None and len(bad := self.bad_batches):
            lines.append(
                f"Extrinsic: {self.by_batch['outliers'][bad].sum() / total:.0%} of the outliers "
                f"are in {'batch' if len(bad) == 1 else 'batches'} {name_some(bad)}, whose samples "
                "have far more than the others. Check how they were processed and normalised."
            )
        if not lines:
            what = "sample" if self.by_batch is None else "sample or batch"
            lines.append(f"No {what} has enough outliers to look bad.")
        lines += filter(None, [self.spared])
        if len(genes := self.subgroup_genes):
            lines.append(
                f"Possibly intrinsic: {self.origins['possible subgroups'] / total:.0%} of the "
                f"outliers recur on one side of {_count(len(genes), 'gene')} in sound samples "
                f"({name_some(genes, 3)}). Such a gene may mark a subgroup, or have skewed noise."
            )
        else:
            lines.append("Outliers recur in no gene more than scattered errors would.")
        return "\n".join(lines)

    def summary(self) -> str:
        total, observed = self.origins.sum(), self.by_sample["observed"].sum()
        return (
            f"{_count(total, 'outlier')} among {observed:,} values ({total / max(observed, 1):.2%})"
            f", in {_count((self.by_gene['outliers'] > 0).sum(), 'gene')}; "
            f"outliers={self.settings['outliers']}.\n{self.verdict}"
        )

    def to_frame(self) -> pd.DataFrame:
        return self.by_sample

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each sample's share of outliers by batch (or else by class), naming the bad ones."""
        from bayesgenes.plots.outliers import draw_samples

        table, by = self.by_sample, "class" if self.by_batch is None else "batch"
        codes, names = pd.factorize(table[by], sort=True)
        shares, bad = table["share"].to_numpy(), table["bad"].to_numpy()
        if by == "class" and not self._training.categorical:
            by = "band of the outcome"
        return draw_samples(
            table.index, shares, bad, codes, names, by, least_bad(table["share"]), ax
        )

    def plot_gene(self, gene: Hashable, ax: "Axes | None" = None) -> "Axes":
        """Draw a gene's values by class, with a cross for each that is dropped."""
        from bayesgenes.plots.outliers import draw_gene

        training, data = self._training, self._training.data
        column = data.positions([gene], "gene")
        values = training.with_outliers(None).columns(column)[:, 0]
        dropped = np.isnan(training.columns(column)[:, 0]) & ~np.isnan(values)
        strata = data.design.outcome.strata, data.design.outcome.strata_labels
        return draw_gene(gene, values, dropped, *strata, data.samples, ax)


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
