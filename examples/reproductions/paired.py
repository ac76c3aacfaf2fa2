"""Differences between methods that were run on the same patients, subsets or data sets."""

import pandas as pd
from scipy import stats


def against(values, baseline):
    """Return each column's mean, and its difference from the baseline with a 95% t interval.

    ``values`` has a column for each method. Rows that share an index label, such as the arrays of
    one patient, are not independent, so the interval counts them as one cluster.
    """
    differences = values.sub(values[baseline], axis="index")
    mean = differences.mean()
    clusters = (differences - mean).groupby(level=0).sum()
    n = len(clusters)
    margin = stats.t.ppf(0.975, n - 1) * clusters.std() * n**0.5 / len(values)
    columns = {"difference": mean, "low": mean - margin, "high": mean + margin}
    return pd.DataFrame({"mean": values.mean(), **columns}).rename_axis("method")


def misses(result):
    """Return the share of wrong predictions for each sample, and each k if it is a curve."""
    return result.misses.to_numpy().T


def over_sizes(curves, patients, baseline):
    """Compare errors in per cent, averaged over k, given each method's (k, samples) misses."""
    by_sample = pd.DataFrame({name: wrong.mean(axis=0) for name, wrong in curves.items()}, patients)
    by_size = pd.DataFrame({name: wrong.mean(axis=1) for name, wrong in curves.items()})
    return 100 * against(by_sample, baseline).assign(lowest=by_size.min(), highest=by_size.max())
