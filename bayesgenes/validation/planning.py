"""What a larger study would give, from a pilot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, softmax

from bayesgenes._helpers.arrays import Floats
from bayesgenes._helpers.results import Result, result
from bayesgenes._helpers.seeds import RandomState, as_seed, stream
from bayesgenes.data.matrix import has_named_columns
from bayesgenes.design.splits import Splits
from bayesgenes.design.study import check
from bayesgenes.inference.settings import replicated, resolve
from bayesgenes.predictors.average.estimator import ModelAverage
from bayesgenes.training.view import Training
from bayesgenes.validation.cross_validation import CrossValidation, validate
from bayesgenes.validation.effect_sizes import Effects
from bayesgenes.validation.intervals import RATE_INFLATION, Estimate
from bayesgenes.validation.procedures import procedure_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _FOLDS, _STREAM = 4000, 10, 7
# A pilot cannot see small effects, and studies with many do better than the prior expects. So an
# interval reaches further on the good side: these are the quantiles of the error.
_QUANTILES = np.array([0.5, 0.005, 0.975])
# The SD of a fitted classifier's probit error about that of the average one.
_LUCK = 0.1
# Tuning itself costs a classifier about this many samples, with equal chances.
_OVERHEADS = (0, 10, 20, 40)


def sample_size(
    X: Any,
    y: Any,
    sizes: Sequence[int] | int | None = None,
    *,
    classifier: Any = None,
    fdr: float = 0.05,
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> "SampleSize":
    """Forecast the error and the number of discoveries of a study of another size.

    The forecast is for a study like the pilot: the same genes, shares of the classes, and design.
    The pilot's statistics give the number and sizes of the effects. Its cross-validated error shows
    how far the classifier falls short of what those allow.

    Parameters
    ----------
    X, y, groups, batches, covariates : the pilot, on a log scale, as in ``score_genes``
    sizes : sequence of int, optional
        Total numbers of samples; by default 1, 2, 4 and 8 times the pilot's.
    classifier : optional
        As in ``cross_validate``; by default ``ModelAverage()``.
    fdr : float
        The false discovery rate at which genes count as discoveries.
    random_state, n_jobs : as in ``cross_validate``

    Examples
    --------
    >>> import bayesgenes as bg
    >>> pilot = bg.simulate(n_samples=40, effect=1)
    >>> plan = bg.sample_size(pilot.X, pilot.y, sizes=[40, 160]).table
    >>> bool(plan.loc[160, "error"] < plan.loc[40, "error"])
    True
    """
    data, seed = check(X, y, groups, batches, covariates), as_seed(random_state)
    n, rng = len(data.y), stream(seed, _STREAM)
    wanted = n * 2 ** np.arange(4) if sizes is None else np.unique(sizes)
    if wanted.dtype.kind not in "iu" or not wanted.size or wanted[0] < 2 * len(data.classes):
        raise ValueError(f"sizes must be whole numbers, with two samples a class; got {sizes!r}.")
    if not 0 < fdr < 1:
        raise ValueError(f"fdr must be between 0 and 1 (0.05 for 5%); got {fdr!r}.")
    whole, splits = Training.of(data), Splits(_FOLDS, 1, seed)
    effects = Effects.learn(replicated(resolve().training(data, whole)), _DRAWS, seed, rng)
    classifier = ModelAverage() if classifier is None else classifier
    procedure = procedure_of(classifier, whole, has_named_columns(X), seed)
    pilot = validate(procedure, splits, splits.folds(data), n_jobs)

    scaled = effects.n * wanted / n
    units = pilot.out_of_fold.losses("error").units.max() + 1
    errors = _errors(effects, pilot.error, pilot.baseline, units, scaled, rng)
    found = np.quantile(
        [effects.discoveries(m, fdr, rng) for m in scaled], 1 - _QUANTILES[[0, 2, 1]], axis=1
    )
    errors[1], errors[2] = np.floor(100 * errors[1]) / 100, np.ceil(100 * errors[2]) / 100
    names = [what + end for what in ("error", "discoveries") for end in ("", "_low", "_high")]
    table = pd.DataFrame(
        np.vstack([errors, found.round()]).T, pd.Index(wanted, name="samples"), names
    )
    return SampleSize(table.astype(dict.fromkeys(names[3:], int)), fdr, pilot)


def _errors(
    effects: Effects,
    rate: float,
    baseline: float,
    units: int,
    sizes: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Return quantiles of the error by size, from draws weighed by the pilot's error ``rate``.

    The error is 2Φ(−d) times the baseline, where 1/d² = 1/(g D)² + 1/c². D is the separation that
    independent genes would give, and g what the classifier gains or loses by their correlations.
    The ceiling c stands for noise that genes share, and for wrong labels. Some of that stays, and
    the rest falls as 1/n.
    """
    gain, lasting = (
        rng.lognormal(0, 0.25 + 0.15 * effects.dependence, _DRAWS),
        rng.beta(0.5, 1, _DRAWS),
    )
    overhead = rng.integers(len(_OVERHEADS), size=_DRAWS)
    # A ceiling is unlikely if the genes are independent. Its error is uniform up to the baseline.
    has_ceiling = rng.random(_DRAWS) < 0.1 + 0.5 * effects.dependence
    shared = has_ceiling * ndtri(rng.uniform(0, 0.5, _DRAWS)) ** -2

    def error(n: float) -> Floats:
        ideal = np.choose(overhead, [effects.separation(n * n / (n + h)) for h in _OVERHEADS])
        own = (gain * ideal + 1e-9) ** -2
        noise = own + shared * (lasting + (1 - lasting) * effects.n / n)
        return (2 * baseline * ndtr(-(noise**-0.5))).clip(1e-9)

    expected = error(effects.n * (1 - 1 / _FOLDS))
    log_likelihood = (
        units / RATE_INFLATION * (rate * np.log(expected) + (1 - rate) * np.log1p(-expected))
    )
    chosen = rng.choice(_DRAWS, _DRAWS, p=softmax(log_likelihood))
    luck = rng.normal(0, _LUCK, _DRAWS)
    return np.quantile([ndtr(ndtri(error(n)[chosen]) + luck) for n in sizes], _QUANTILES, axis=1)


@result
class SampleSize(Result):
    """By number of samples, the median forecasts and their 95% intervals. ``pilot`` is its run."""

    table: pd.DataFrame
    fdr: float
    pilot: CrossValidation

    def summary(self) -> str:
        last = self.table.iloc[-1].tolist()
        return (
            f"The pilot's {len(self.pilot.samples):,} samples give an error of "
            f"{self.pilot.error_interval:.0%}.\nWith {self.table.index[-1]:,}, expect "
            f"{Estimate(*last[:3]):.0%}, and {Estimate(*last[3:]):,.0f} discoveries at a false "
            f"discovery rate of {self.fdr:.3g}."
        )

    def to_frame(self) -> pd.DataFrame:
        return self.table

    def plot(self, ax: "Axes | None" = None, what: str = "error") -> "Axes":
        """Draw the forecast of ``"error"`` or of ``"discoveries"``, with its interval."""
        from bayesgenes.plots.performance import draw_forecast

        if what not in ("error", "discoveries"):
            raise ValueError(f'what must be "error" or "discoveries"; got {what!r}.')
        return draw_forecast(self.table.index, self.table.filter(like=what).to_numpy().T, what, ax)
