"""Plots of cross-validated performance."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes.plots import COLOURS, GREY, axes, colour, literal, literals

CALIBRATION_BINS = 5


def draw_error_curve(
    k: Indices, error: Floats, band: Floats | None, label: str, ax: Axes | None
) -> Axes:
    ax = axes(ax)
    shade = colour(len(ax.lines))
    ax.plot(k, error, color=shade, marker="o" if len(k) < 30 else "", ms=3, label=literal(label))
    if band is not None:
        ax.fill_between(k, *band, color=shade, alpha=0.15, linewidth=0)
    if k[-1] > 20 * k[0] and len(k) < k[-1] / 2:  # sizes that are spaced by ratio
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="number of genes, k", ylabel="cross-validated error")
    ax.update_datalim([(k[0], 0)])  # errors are read from zero
    ax.autoscale_view()
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    return ax


def draw_roc(curves: Mapping[str, tuple[Floats, Floats]], auc: float, ax: Axes | None) -> Axes:
    ax = _unit_square(ax)
    pairs = [name.partition(" against ") for name in curves]
    classes = list(dict.fromkeys(name for pair in pairs for name in pair[::2]))
    short = dict(zip(classes, literals(classes, 16), strict=True))
    for index, ((one, against, other), curve) in enumerate(
        zip(pairs, curves.values(), strict=True)
    ):
        label = short[one] + against + short[other] if len(curves) <= len(COLOURS) else None
        ax.plot(*curve, color=colour(index), label=label)
    ax.set(
        xlabel="false positive rate (1 − specificity)", ylabel="true positive rate (sensitivity)"
    )
    named = ax.get_legend_handles_labels()
    ax.legend(*named, frameon=False, loc="lower right", title=f"AUC {auc:.2f}", fontsize="small")
    return ax


def draw_calibration(
    probability: Floats, happened: Floats, repeats: float, ax: Axes | None
) -> Axes:
    """Draw observed shares with Jeffreys intervals. Each sample appears ``repeats`` times."""
    ax = _unit_square(ax)
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    filled = np.unique(bins)
    counts, said, seen = (np.bincount(bins, w)[filled] for w in (None, probability, happened))
    share, hits, misses = seen / counts, seen / repeats, (counts - seen) / repeats
    low, high = betaincinv(hits + 0.5, misses + 0.5, [[0.025], [0.975]])
    bars = np.maximum([share - low, high - share], 0)
    ax.errorbar(said / counts, share, bars, fmt="o-", color=colour(0), capsize=3)
    ax.set(xlabel="predicted probability", ylabel="observed share")
    return ax


def draw_null(null: Floats, observed: float, metric: str, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.hist(null, bins=15, color=GREY, alpha=0.6, label="shuffled labels")
    ax.axvline(observed, color=colour(1), linewidth=2, label="real labels")
    ax.set(xlabel=f"cross-validated {metric}", ylabel="permutations")
    ax.legend(frameon=False)
    return ax


def draw_confidence(
    genes: Iterable[Any], confidence: Floats, p_adjusted: Floats, null: Floats, ax: Axes | None
) -> Axes:
    ax = axes(ax, (6.4, 1.6 + 0.22 * len(confidence)))
    place = np.arange(len(confidence))
    low, high = null.min(axis=0), null.max(axis=0)
    ax.barh(place, high - low, 0.8, low, color=GREY, alpha=0.3, label="shuffled labels, same rank")
    for chosen, face, label in (
        (p_adjusted < 0.05, colour(0), "adjusted p < 0.05"),
        (p_adjusted >= 0.05, "white", "adjusted p ≥ 0.05"),
        (np.isnan(p_adjusted), GREY, "not tested"),
    ):
        style: dict[str, Any] = {"color": colour(0), "markerfacecolor": face, "clip_on": False}
        if chosen.any():
            ax.plot(confidence[chosen], place[chosen], "o", label=label, **style)
    ax.set_yticks(place, literals(genes))
    ax.set(xlabel="confidence (share of runs)", xlim=(0, 1))
    ax.set_ylim(len(place) - 0.4, -0.6)
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), fontsize="small")
    return ax


def draw_differences(
    names: Iterable[Any],
    difference: Floats,
    low: Floats,
    high: Floats,
    metric: str,
    ax: Axes | None,
) -> Axes:
    ax = axes(ax, (6.4, 1.2 + 0.4 * len(difference)))
    place = np.arange(len(difference))
    ax.axvline(0, color=GREY, linestyle=":")
    bars = [difference - low, high - difference]
    ax.errorbar(difference, place, xerr=bars, fmt="o", color=colour(0), capsize=3)
    ax.set_yticks(place, literals(names))
    ax.set(xlabel=f"{metric} behind the best (paired, 95% interval)", ylim=(len(place) - 0.5, -0.5))
    return ax


def draw_net_benefit(thresholds: Floats, model: Floats, everyone: Floats, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.plot(thresholds, model, color=colour(0), label="model")
    ax.plot(thresholds, everyone, color=colour(1), label="act on all")
    ax.axhline(0, color=GREY, linestyle=":", label="act on none")
    top = max(model.max(), everyone.max(), 0.05)
    ax.set(
        xlabel="threshold probability",
        ylabel="net benefit, per sample",
        ylim=(-top / 5, 1.08 * top),
    )
    ax.legend(frameon=False)
    return ax


def draw_short_lists(k: Indices, loss: Floats, reference: float, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.plot(k, loss, "o-", color=colour(0), ms=3, label="short list")
    ax.axhline(reference, color=GREY, linestyle="--", label="reference model")
    ax.set(xlabel="number of genes, k", ylabel="cross-validated log loss", xticks=k, ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def draw_across(
    names: Iterable[Any],
    by_set: Floats,
    overall: Floats,
    negligible: float,
    metric: str,
    ax: Axes | None,
) -> Axes:
    """Draw (sets, classifiers) differences, beside each classifier's mean with its interval."""
    ax = draw_differences(names, overall[0], overall[1], overall[2], metric, ax)
    ax.axvspan(-negligible, negligible, color=GREY, alpha=0.2, linewidth=0, label="negligible")
    places = np.broadcast_to(np.arange(by_set.shape[1]) + 0.2, by_set.shape)
    ax.plot(by_set.ravel(), places.ravel(), "|", color="0.3", label="one data set")
    ax.set_xlabel(f"{literal(metric.replace('_', ' '))} behind the best (mean, 95% interval)")
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_forecast(sizes: Any, forecast: Floats, what: str, ax: Axes | None) -> Axes:
    ax = axes(ax)
    shade, (middle, low, high) = colour(len(ax.lines)), forecast
    ax.plot(sizes, middle, "o-", color=shade)
    ax.fill_between(sizes, low, high, color=shade, alpha=0.15, linewidth=0)
    ax.set(xlabel="number of samples", ylabel=f"{what} (median, 95% interval)", ylim=(0, None))
    if what == "error":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _unit_square(ax: Axes | None) -> Axes:
    ax = axes(ax, (4.4, 4.4))
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax
