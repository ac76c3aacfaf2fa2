"""Which values are outliers, and whether they come from the measurement or from the biology."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from bayesgenes._helpers.arrays import Floats, Indices, Mask
from bayesgenes._helpers.names import name_of
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.data.scale import check_scale
from bayesgenes.design.study import check
from bayesgenes.inference import outlier_clusters as clusters
from bayesgenes.inference.outlier_diagnosis import LEAST_SHARE, OutlierDiagnosis, least_bad
from bayesgenes.inference.settings import resolve
from bayesgenes.training.view import Training

# The level of every test: family-wise over samples and over batches, false-discovery over genes.
LEVEL = 0.05
# How many times the others' share a batch needs. Its median is steadier than one sample's share.
BATCH_RATIO = 2.0
# A sample's outliers may be one or two extreme pathways, unless there are more of them than this.
LARGEST_PATHWAY = 300
FEWEST_IN_SUBGROUP = 3


def find_outliers(
    X: Any,
    y: Any,
    *,
    outliers: Any = "auto",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
) -> OutlierDiagnosis:
    """Find the values that the classifiers drop, and say where they come from.

    Outliers that gather in a sample or a batch are probably *extrinsic*: faults of measurement.
    Outliers that recur on one side of a gene, in sound samples, may be *intrinsic*: a subgroup of
    patients. This is the last question of Bréhélin and Major, "Supervised classification and
    outliers detection in gene expression data".

    Samples are judged against one another, so a fault in over a fifth of them may be missed.
    A sample of another tissue looks just like a failed array, and a gene with skewed noise like
    one with a subgroup: look at ``plot_gene`` and the laboratory's records before acting.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (samples, genes)
        On a log scale. NaN is missing, and is never an outlier.
    y : (samples,) class labels
    outliers : name or object
        The rule; by default ``Thompson()``, as in ``NaiveBayes``.
    batches : (samples,) labels, optional
        Values are judged against their batch, and ``by_batch`` is added.
    covariates : DataFrame, optional
        Values are judged against what these predict.
    groups : (samples,) labels, optional
        Usually the patient. An outlier that recurs in another sample of its group is not held
        against either sample, and a group counts once towards a subgroup.

    Returns
    -------
    OutlierDiagnosis

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(bad_arrays=2)
    >>> set(find_outliers(data.X, data.y).bad_samples) == set(data.bad_samples)
    True
    """
    data = check(X, y, groups, batches, covariates, any_outcome=True)
    settings = resolve(outliers=outliers)
    check_scale(data.X, data.genes, name_of(settings.model), expects_counts=False)
    training = Training.of(data, settings.outliers).ungrouped()
    cells = _Flagged(training)

    by_sample = _by_sample(training, cells)
    by_batch, sound = None, ~by_sample["bad"].to_numpy()
    if batches is not None:
        codes, names = pd.factorize(data.given["batches"], sort=True)
        by_sample.insert(1, "batch", names[codes])
        by_batch = _by_batch(by_sample, codes, names)
        sound &= ~by_batch["bad"].to_numpy()[codes]
        by_batch = by_batch.sort_values("median_share", ascending=False, kind="stable")
    by_gene, subgroup = _by_gene(training, cells, sound)

    from_bad = ~sound[cells.rows]
    origins = {
        "bad samples or batches": from_bad.sum(),
        "possible subgroups": subgroup.sum(),
        "scattered": (~from_bad & ~subgroup).sum(),
    }
    sample_order = np.lexsort((training.sample_ranks, -by_sample["share"].fillna(-1)))
    gene_order = np.lexsort((training.gene_ranks, -by_gene["outliers"], by_gene["p_value"]))
    return OutlierDiagnosis(
        by_sample.iloc[sample_order],
        by_gene.iloc[gene_order],
        by_batch,
        pd.Series(origins, name="outliers").rename_axis("origin"),
        {"outliers": name_of(settings.outliers)},
        training.detached(),
        has_named_columns(X),
    )


class _Flagged:
    """The dropped cells, each with its side of the gene and its group."""

    def __init__(self, training: Training) -> None:
        self.rows, self.genes, values = training.dropped
        self.high = values > training.moments.blind()[1][self.genes]
        units = training.units
        # One number for each side of a gene in each group.
        self.event = (2 * self.genes + self.high) * len(units) + units[self.rows]

    def confirmed(self) -> Mask:
        """Return which cells have a like one in another sample of their group."""
        _, inverse, copies = np.unique(self.event, return_inverse=True, return_counts=True)
        return copies[inverse] > 1


def _by_sample(training: Training, cells: _Flagged) -> pd.DataFrame:
    data, n = training.data, len(training.y)
    observed = sum((~np.isnan(X)).sum(axis=1) for _, X in training.with_outliers(None).blocks())
    observed = np.asarray(observed)
    counts, confirmed = np.bincount(cells.rows, minlength=n), cells.confirmed()
    own = np.bincount(cells.rows[~confirmed], minlength=n)
    distinct = own.copy()
    p_adjusted, bad = _judge(own, observed)
    if len(suspects := np.flatnonzero(bad & (own <= LARGEST_PATHWAY))):
        for row in suspects:
            genes = cells.genes[(cells.rows == row) & ~confirmed]
            distinct[row] = clusters.independent_genes(training.columns(genes))
        p_again, still_bad = _judge(distinct, observed)
        p_adjusted[suspects], bad[suspects] = p_again[suspects], still_bad[suspects]
    columns = {
        "class": data.design.outcome.strata_labels[data.design.outcome.strata],
        "observed": observed,
        "outliers": counts,
        **({} if training.groups is None else {"confirmed": counts - own}),
        "share": _share(counts, observed),
        "p_adjusted": p_adjusted,
        "bad": bad,
    }
    return pd.DataFrame(columns, pd.Index(data.samples.to_flat_index(), name="sample"))


def _judge(counts: Indices, observed: Indices) -> tuple[Floats, Mask]:
    """Return each sample's Bonferroni-adjusted p-value, and whether it is bad."""
    p_adjusted = np.minimum(clusters.sample_p_values(counts, observed) * len(counts), 1)
    shares = _share(counts, observed)
    return p_adjusted, (p_adjusted < LEVEL) & (shares >= least_bad(pd.Series(shares)))


def _by_batch(by_sample: pd.DataFrame, codes: Indices, names: Any) -> pd.DataFrame:
    batches, shares = by_sample.groupby(codes), by_sample["share"]
    table = batches.agg(
        samples=("share", "size"),
        bad_samples=("bad", "sum"),
        outliers=("outliers", "sum"),
        median_share=("share", "median"),
    )
    p_values = clusters.batch_p_values(shares.to_numpy(), codes, len(names))
    others = np.array([shares[codes != batch].median() for batch in range(len(names))])
    table["p_adjusted"] = np.minimum(p_values * len(names), 1)
    notable = table["median_share"] >= np.fmax(LEAST_SHARE, BATCH_RATIO * others)
    table["bad"] = notable & (table["p_adjusted"] < LEVEL)
    return table.set_axis(pd.Index(names, name="batch"))


def _by_gene(training: Training, cells: _Flagged, sound: Mask) -> tuple[pd.DataFrame, Mask]:
    """Return the table, and which cells make up the possible subgroups."""
    data, n, n_genes = training.data, len(training.y), training.n_genes
    counted = sound[cells.rows]
    events = np.unique(cells.event[counted])
    patients = np.bincount(events // n, minlength=2 * n_genes).reshape(n_genes, 2)
    counts = np.bincount(cells.genes, minlength=n_genes)
    observed = training.moments.count.sum(axis=0).astype(np.intp) + counts
    # Faults can favour one side, as dust and saturation do, so each side has a rate of its own.
    testable = observed * ((training.moments.blind()[2] > 0) | (counts > 0))
    expected = np.outer(testable, patients.sum(axis=0) / max(testable.sum(), 1))
    p_by_side = clusters.gene_p_values(patients, expected)
    side, genes = np.lexsort((-patients, p_by_side))[:, 0], np.arange(n_genes)
    size, p_values = patients[genes, side], p_by_side[genes, side]
    q_values = false_discovery_control(p_values)
    subgroup = (q_values <= LEVEL) & (size >= FEWEST_IN_SUBGROUP)
    columns = {
        "observed": observed,
        "outliers": counts,
        "low": patients[:, 0],
        "high": patients[:, 1],
        "p_value": p_values,
        "q_value": q_values,
        "subgroup": subgroup,
    }
    members = counted & subgroup[cells.genes] & (cells.high == side[cells.genes])
    return pd.DataFrame(columns, data.genes.rename(data.genes.name or "gene")), members


def _share(counts: Indices, observed: Indices) -> Floats:
    return counts / np.where(observed > 0, observed, np.nan)
