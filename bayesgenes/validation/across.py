"""Several classifiers on several data sets."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from itertools import permutations
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.parallel import progress
from bayesgenes._helpers.results import Result, name_some, result
from bayesgenes._helpers.seeds import RandomState, as_seed
from bayesgenes.data.dataset import Dataset
from bayesgenes.design.study import check
from bayesgenes.validation.checkpoint import Checkpoint, fingerprint
from bayesgenes.validation.comparison import Comparison, compare
from bayesgenes.validation.intervals import Z

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# One is called better than, or as good as, another when that is this probable.
CONVINCING = 0.95
# τ, in units of its prior's scale, at the midpoints of equal shares of that half-Cauchy prior.
_SPREADS = np.tan(np.pi / 2 * (np.arange(2000) + 0.5) / 2000)


def compare_across(
    classifiers: Mapping[str, Any],
    datasets: Mapping[Any, Any],
    *,
    metric: Any = "auto",
    negligible: float = 0.01,
    cv: Any = 10,
    repeats: int = 1,
    checkpoint: str | PathLike[str] | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "AcrossSets":
    """Run ``compare`` on each data set, and say which classifier is better across them.

    A pair's difference on set i is N(μ, τ² + sᵢ²), where sᵢ is its paired standard error there.
    μ has a flat prior, and τ a half-Cauchy one whose scale is the median sᵢ, or ``negligible`` if
    that is more. The probabilities are those of μ: the mean difference over sets like these.

    Parameters
    ----------
    classifiers : mapping from a name, as in ``compare``
    datasets : mapping from a name to a ``Dataset``, whose design is used, or to ``(X, y)``
    negligible : float
        Classifiers are equal if their ``metric`` differs by less than this.
    checkpoint : path, optional
        A JSON file that each set is added to as it finishes. A later call skips those whose data,
        classifiers and settings are unchanged. With or without it, the exception that stops a run
        has the finished sets as ``.finished``.

    The other parameters are those of ``compare``.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> sets = {seed: bg.simulate(n_genes=200, random_state=seed) for seed in range(5)}
    >>> found = bg.compare_across({"one": bg.NaiveBayes(1), "many": bg.NaiveBayes(30)}, sets)
    >>> bool(found.probabilities.loc[("many", "one"), "better"] > 0.95)
    True
    """
    if not isinstance(datasets, Mapping) or not datasets:
        raise ValueError(
            f"datasets must map names to a Dataset or (X, y); got {type(datasets).__name__}."
        )
    if not 0 < negligible < np.inf:
        raise ValueError(f"negligible must be a positive number; got {negligible!r}.")
    studies = {name: _arguments(name, each) for name, each in datasets.items()}
    options = {
        "metric": metric,
        "cv": cv,
        "repeats": repeats,
        "random_state": as_seed(random_state),
    }
    saved, records = None if checkpoint is None else Checkpoint(checkpoint), {}
    try:
        with progress(len(studies), "data sets") as bar:
            for name, study in studies.items():
                key = fingerprint(study, (classifiers, options)) if saved else ""
                if saved and (earlier := saved.get(key)):
                    records[name] = earlier | {"resumed": True}
                else:
                    records[name] = _record(compare(classifiers, **study, **options, n_jobs=n_jobs))
                    if saved:
                        saved.add(key, {"dataset": str(name)} | records[name])
                bar.update()
    except BaseException as error:
        finished = AcrossSets(negligible, [*classifiers], records) if records else None
        vars(error)["finished"] = finished
        error.add_note(f"This happened on the data set {name!r}.")
        if records:
            error.add_note(
                f"The results of {name_some(records)} are in this exception's .finished."
            )
        raise
    return AcrossSets(negligible, [*classifiers], records)


def _arguments(name: Hashable, data: Any) -> dict[str, Any]:
    """Check a set now, so that a bad one is refused before any work is done."""
    if isinstance(data, Dataset) and data.y is not None:
        study = {"X": data.X, "y": data.y, **data.design}
    elif isinstance(data, tuple | list) and len(data) == 2:
        study = dict(zip("Xy", data, strict=True))
    else:
        raise ValueError(f"datasets[{name!r}] must be a Dataset with y, or (X, y).")
    try:
        check(**study)
    except ValueError as error:
        raise ValueError(f"datasets[{name!r}]: {error}") from None
    return study


def _record(found: Comparison) -> dict[str, Any]:
    """Keep the numbers that are needed, with classifiers by position."""
    place = {name: index for index, name in enumerate(found.runs)}
    behind, error = np.zeros((2, len(place), len(place)))
    for (worse, better), pair in found.differences.iterrows():
        i, j = place[worse], place[better]
        behind[i, j], behind[j, i] = abs(pair.difference), -abs(pair.difference)
        error[i, j] = error[j, i] = (pair.high - pair.low) / (2 * Z)
    rows = [
        [place[name], *row]
        for name, run in found.runs.items()
        for row in run.metrics.dropna(subset="estimate").itertuples()
    ]
    if found.metric not in found.runs[found.winner].metrics.index:
        rows += [[place[name], found.metric, *found.estimate(name)] for name in place]
    return {
        "metric": found.metric,
        "samples": len(found.runs[found.winner].samples),
        "rows": rows,
        "behind": behind.tolist(),
        "error": error.tolist(),
    }


@result
class AcrossSets(Result):
    """Classifiers compared over data sets. ``to_frame()`` is the tidy ``table``."""

    negligible: float
    classifiers: list[Any]
    _records: dict[Any, dict[str, Any]]

    @property
    def metric(self) -> str:
        return next(iter(self._records.values()))["metric"]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each data set, classifier and metric, with its 95% interval."""
        rows = [
            [name, self.classifiers[place], *rest]
            for name, record in self._records.items()
            for place, *rest in record["rows"]
        ]
        columns = ["dataset", "classifier", "metric", "estimate", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The ``metric`` by data set (rows) and classifier."""
        values = self.table.loc[self.table["metric"] == self.metric, "estimate"].to_numpy()
        sets = pd.Index([*self._records], name="dataset", tupleize_cols=False)
        classifiers = pd.Index(self.classifiers, name="classifier")
        return pd.DataFrame(values.reshape(len(sets), -1), sets, classifiers)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """For each ordered pair, the chances that the first is ``better``, ``equal`` or ``worse``.

        ``behind`` is how much worse its ``metric`` is over all sets, with a 95% interval.
        """
        pairs, n = [*permutations(range(len(self.classifiers)), 2)], self._by_set("samples")
        # A set on which a pair never disagrees seems exact. So its variance for one sample is
        # averaged with that of all the sets.
        variance = n[:, None, None] * self._by_set("error") ** 2
        usual = np.nan_to_num(variance, posinf=0).mean(axis=0)
        error = np.sqrt((variance + usual) / (2 * n[:, None, None]))
        rows = [pooled(self._by_set("behind")[:, *p], error[:, *p], self.negligible) for p in pairs]
        names = [(self.classifiers[i], self.classifiers[j]) for i, j in pairs]
        index = pd.MultiIndex.from_tuples(names, names=["classifier", "against"])
        return pd.DataFrame(rows, index, ["better", "equal", "worse", "behind", "low", "high"])

    @property
    def winner(self) -> Any:
        """The classifier that is furthest ahead of the others, on average over the sets."""
        return self.classifiers[self._by_set("behind").mean(axis=(0, 2)).argmin()]

    def summary(self) -> str:
        lines = [
            f"{len(self.classifiers)} classifier(s) on {len(self._records)} data set(s). Best mean "
            f"{self.metric}: {self.winner!r}. Differences under {self.negligible:g} count as equal."
        ]
        for (first, other), pair in self.probabilities.iterrows():
            if first == self.winner:
                likeliest = pair[["better", "equal", "worse"]].idxmax()
                verdict = likeliest if pair[likeliest] >= CONVINCING else "undecided"
                lines.append(
                    f"Against {other!r}, {verdict}: better {pair['better']:.0%}, equal "
                    f"{pair['equal']:.0%}, worse {pair['worse']:.0%}."
                )
        if resumed := [name for name, record in self._records.items() if "resumed" in record]:
            lines.append(f"Read from the checkpoint: {name_some(resumed)}.")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how far each classifier is behind the winner: on each set, and over all of them."""
        from bayesgenes.plots.performance import draw_across

        by_set = self._by_set("behind")[:, :, self.classifiers.index(self.winner)]
        order = by_set.mean(axis=0).argsort(kind="stable")
        names = [self.classifiers[place] for place in order]
        overall = self.probabilities.reindex([(name, self.winner) for name in names], fill_value=0)
        interval = overall[["behind", "low", "high"]].to_numpy().T
        return draw_across(names, by_set[:, order], interval, self.negligible, self.metric, ax)

    def _by_set(self, part: str) -> Floats:
        return np.array([record[part] for record in self._records.values()])


def pooled(behind: Floats, error: Floats, negligible: float) -> list[float]:
    """Return P(μ < −ε), P(|μ| ≤ ε) and P(μ > ε), then μ's median and 95% interval."""
    error = error.clip(max=1e6)  # a set with one group has no standard error, and no say
    tau = max(float(np.median(error)), negligible) * _SPREADS[:, None]
    precision = 1 / (tau**2 + error**2)
    sd = precision.sum(axis=1) ** -0.5
    mean = sd**2 * (precision @ behind)
    misfit = (precision * (behind - mean[:, None]) ** 2 - np.log(precision)).sum(axis=1)
    posterior = softmax(np.log(sd) - misfit / 2)

    def below(mu: float, level: float = 0.0) -> float:
        return float(posterior @ ndtr((mu - mean) / sd)) - level

    far = np.abs(behind).max() + 5 * sd.max()
    quantiles = [brentq(below, -far, far, (level,)) for level in (0.5, 0.025, 0.975)]
    better, not_worse = below(-negligible), min(below(negligible), 1)
    return [better, not_worse - better, 1 - not_worse, *quantiles]
