"""Outcomes that are not classes: a number, or a time to an event. Each is one design column."""

from abc import abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesgenes._helpers.arrays import Floats, Indices, Mask, read_only
from bayesgenes._helpers.results import name_some
from bayesgenes.data.matrix import LARGEST_VALUE, aligned, as_pandas, per_sample
from bayesgenes.design.cox import RiskSets
from bayesgenes.design.design import Design
from bayesgenes.design.outcomes import Outcome

# The prior SD of a log hazard ratio for one SD, or one level. It only keeps estimates finite.
VAGUE_SD = 10.0
_TRUE, _FALSE = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
_HAPPENED = _TRUE | {"event", "dead", "deceased", "died", "death", "relapse", "relapsed"}
_HAPPENED |= {"recurred", "recurrence", "progressed", "progression"}
_CENSORED = _FALSE | {"no event", "censored", "alive", "living", "survived"}
_CELLS_PER_FIT = 2**19


class Measured(Outcome):
    """``table`` lists the distinct outcomes, and ``ids`` are the samples' if they came with any.

    It is indexed by position, like an array, so scikit-learn can split it.
    """

    categorical: ClassVar[bool] = False
    ends: ClassVar[tuple[str, str]]  # the words for a low and a high value of the column
    estimator: ClassVar[str]
    # In prose: the column, and a gene's effect.
    against: ClassVar[str]
    effect: ClassVar[str]
    labels = np.array(["all"])
    table: np.ndarray
    ids: pd.Index | None

    def _hold(self, values: np.ndarray, ids: pd.Index | None) -> None:
        self.table, self.codes = np.unique(values, return_inverse=True)
        self.ids = ids

    @property
    def classes(self) -> Indices:
        return np.zeros(len(self.codes), np.intp)

    @property
    def target(self) -> np.ndarray:
        return read_only(self.table[self.codes])

    @property
    def shape(self) -> tuple[int]:
        return (len(self.codes),)

    def __len__(self) -> int:
        return len(self.codes)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.target, dtype)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b" and self.ids is not None:
            rows = aligned(self.to_frame(), rows, self.ids, "The mask").to_numpy(bool)
        return self.take(rows) if np.ndim(self.codes[rows]) else self.target[rows]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} samples: {self.describe()})"

    def take(self, rows: Any, axis: int = 0) -> Self:
        other = self.recoded(self.codes[rows])
        other.ids = None if self.ids is None else self.ids[np.arange(len(self))[rows]]
        return other

    def recoded(self, codes: Indices) -> Self:
        other = copy(self)
        other.codes = codes
        return other

    def matched(self, X: Any, samples: pd.Index) -> Self:
        """Return the outcomes in the order of X's rows: by id if both have ids."""
        codes = self.codes if self.ids is None else pd.Series(self.codes, self.ids)
        try:
            other = self.recoded(aligned(X, codes, samples, "y").to_numpy())
        except ValueError as error:
            raise ValueError(str(error).replace("y.to_numpy()", "y.without_ids()")) from None
        other.ids = samples
        return other

    def without_ids(self) -> Self:
        """Return the outcomes, to be matched to the rows of X by position."""
        other = copy(self)
        other.ids = None
        return other

    def for_others(self) -> Any:
        """Return a y that other libraries' estimators take, and that ours still recognise."""
        return self.without_ids()

    def needs_classes(self, what: str, remedy: str = "") -> ValueError:
        """Return the error for something that has no meaning for this outcome."""
        remedy = remedy or f"To predict it, use bg.{self.estimator}; to find genes, bg.score_genes."
        return ValueError(
            f"{what} needs classes, but y is a {type(self).__name__.lower()} outcome. {remedy}"
        )

    def code(self, label: Any, argument: str) -> int:
        raise self.needs_classes(f"{argument}={label!r}", "Leave it out.")

    def refuse(self, **arguments: Any) -> None:
        """Raise if any of these arguments, which name classes, was given."""
        for name, value in arguments.items():
            if value is not None:
                self.code(value, name)

    def columns_given(self, Z: Floats) -> Floats:
        """Its SD is that of a contrast between two equal classes, so one prior suits both."""
        column = self.column(Z)
        return ((column - column.mean()) / (np.sqrt(2) * column.std() or 1.0))[:, None]

    @abstractmethod
    def column(self, Z: Floats) -> Floats:
        """Return the (samples,) numbers that genes are set against, given the nuisance."""

    @abstractmethod
    def require_information(self) -> None:
        """Raise unless there is something to learn from these outcomes."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return the outcomes by sample."""


class Continuous(Measured):
    """A number for each sample, such as a dose or a blood pressure, to pass as ``y``.

    Genes are weighed by their linear relation to it, so take logarithms of a skewed one first.

    Parameters
    ----------
    values : (samples,) numbers. A Series is matched to the rows of X by id.

    Examples
    --------
    >>> import bayesgenes as bg
    >>> X = np.random.default_rng(0).normal(size=(40, 200))
    >>> int(bg.score_genes(X, Continuous(X[:, 7] + X[:, 8] / 2)).index[0])
    7
    """

    ends: ClassVar[tuple[str, str]] = ("low", "high")
    estimator: ClassVar[str] = "ModelAverageRegressor"
    against: ClassVar[str] = "the outcome, in a linear model"
    effect: ClassVar[str] = "the change in the gene for one unit of the outcome"
    strata_labels = np.array(["quarter 1", "quarter 2", "quarter 3", "quarter 4"])

    def __init__(self, values: Any) -> None:
        column, ids = _column(values, "A continuous y")
        self._hold(_numbers(column, "A continuous y"), ids)

    @property
    def values(self) -> Floats:
        return self.target

    @property
    def strata(self) -> Indices:
        return np.quantile(self.values, [0.25, 0.5, 0.75]).searchsorted(self.values)

    def column(self, Z: Floats) -> Floats:
        return self.values

    def log_chances(self, Z: Floats) -> Floats:
        centre, n = self.values.mean(), len(self)
        slopes, _, rank, _ = np.linalg.lstsq(Z, self.values - centre)
        residual = np.sum((self.values - centre - Z @ slopes) ** 2) + 1e-12 * n * self.values.var()
        return np.outer(Z @ slopes, self.table - centre) * max(n - rank, 1) / residual

    def require_information(self) -> None:
        if len(self) < 3 or not np.ptp(self.codes):
            raise ValueError(
                f"A continuous y needs at least 3 samples and 2 different values; got {len(self)} "
                f"sample(s) with {name_some(np.unique(self.values))}."
            )

    def describe(self) -> str:
        low, middle, high = np.quantile(self.values, [0, 0.5, 1])
        return f"median {middle:.4g}, from {low:.4g} to {high:.4g}"

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"outcome": self.values}, self.ids)


class Survival(Measured):
    """How long each sample was followed, and whether that ended in the event, to pass as ``y``.

    Genes are set against the martingale residuals of Cox's model without genes, which gives the
    numerator of its score test. Only the order of the times matters to that.

    Parameters
    ----------
    time : (samples,) numbers, 0 or more. Series are matched to each other and to X by id.
    event : (samples,) true or 1 for an event, and false or 0 for a censored time
        Plain words, such as "dead" and "alive", are read too. The codes 1 and 2 are refused,
        since either may be the event: pass ``status == 2``. So is a column named "censored".

    Examples
    --------
    >>> import bayesgenes as bg
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(80, 200))
    >>> time = rng.exponential(np.exp(-X[:, 7]))
    >>> int(bg.score_genes(X, Survival(time.clip(0, 2), time < 2)).index[0])
    7
    """

    ends: ClassVar[tuple[str, str]] = ("low risk", "high risk")
    estimator: ClassVar[str] = "ModelAverageSurvival"
    against: ClassVar[str] = "the martingale residuals of Cox's model without genes"
    effect: ClassVar[str] = "the log hazard ratio of one unit of the gene"
    strata_labels = np.array(["censored late", "censored early", "event late", "event early"])

    def __init__(self, time: Any, event: Any) -> None:
        (times, ids), (events, own) = _column(time, "time"), _column(event, "event")
        if len(times) != len(events):
            raise ValueError(f"time has {len(times):,} values, but event has {len(events):,}.")
        if ids is not None and own is not None:
            try:
                events = aligned(times.to_frame(), events, ids, "event")
            except ValueError as error:
                raise ValueError("time and event must have the same sample ids.") from error
        both = np.empty(len(times), [("event", bool), ("time", float)])
        both["event"] = _events(events, str(getattr(event, "name", None)))
        both["time"] = _numbers(times, "time")
        if (negative := both["time"] < 0).any():
            raise ValueError(
                f"time is negative ({both['time'].min():g}) for samples "
                f"{name_some(times.index[negative])}. Correct it, or leave those samples out."
            )
        self._hold(both, own if ids is None else ids)

    @property
    def target(self) -> np.ndarray:
        return super().target.view(np.recarray)

    def for_others(self) -> np.ndarray:
        return np.array(self)

    @property
    def time(self) -> Floats:
        return self.table["time"][self.codes]

    @property
    def event(self) -> Mask:
        return self.table["event"][self.codes]

    @property
    def horizons(self) -> Floats:
        """The times by which a tenth, two tenths, … nine tenths of the events had happened."""
        times = self.time[self.event] if self.event.any() else self.time
        return np.unique(np.quantile(times, np.arange(1, 10) / 10, method="lower"))

    @property
    def strata(self) -> Indices:
        medians = [np.median(t) if len(t := self.time[self.event == e]) else 0 for e in (0, 1)]
        return 2 * self.event + (self.time <= np.take(medians, self.event))

    def column(self, Z: Floats) -> Floats:
        sets, _, log_risk = self.without_genes(Z)
        return self.event - sets.hazards(log_risk).expected[:, 0]

    def without_genes(self, Z: Floats) -> tuple[RiskSets, Floats, Floats]:
        """Fit Cox's model to the nuisance. Return its coefficients and (samples, 1) log risks."""
        sets, Z = RiskSets(self.time, self.event), Z[:, 1:]
        slopes = sets.fit(Z[:, None], VAGUE_SD)[0][0] if Z.size else np.zeros(0)
        return sets, slopes, Z @ slopes[:, None]

    def log_chances(self, Z: Floats) -> Floats:
        sets, _, log_risk = self.without_genes(Z)
        by_then = sets.cumulative(log_risk, self.table["time"])
        return log_risk * self.table["event"] - np.exp(log_risk) * by_then

    def own_effects(self, X: Floats, design: Design) -> tuple[Floats, Floats]:
        """Return each gene's log hazard ratio in a Cox model of its own, with the nuisance.

        If groups have several outcomes, its variance is the sandwich's, unless that is the smaller.
        """
        Z, groups = design.nuisance, design.pairs
        seen, start = ~np.isnan(X), np.append(self.without_genes(Z)[1], 0)
        n = np.maximum(seen.sum(axis=0), 1)
        X = np.where(seen, X, 0.0)
        X -= X.sum(axis=0) / n * seen
        unit = np.sqrt(np.einsum("ig,ig->g", X, X) / n).clip(1e-150)
        found, width = np.empty((2, len(unit))), 1 + _CELLS_PER_FIT // Z.size
        for genes in (slice(first, first + width) for first in range(0, len(unit), width)):
            columns = np.empty((*Z.shape, len(unit[genes]))).mT  # the genes lie side by side
            columns[..., :-1], columns[..., -1] = Z[:, None, 1:], X[:, genes] / unit[genes]
            sets = RiskSets(self.time, self.event, seen[:, genes])
            beta, covariance = sets.fit(columns, VAGUE_SD, start)
            found[:, genes] = beta[:, -1], covariance[:, -1, -1]
            if groups is not None:
                pulls = groups @ np.vecdot(sets.scores(columns, beta), covariance[:, -1])
                robust = (pulls**2).sum(axis=0) * len(pulls) / max(len(pulls) - 1, 1)
                found[1, genes] = np.maximum(found[1, genes], robust)
        return found[0] / unit, found[1] / unit**2

    def require_information(self) -> None:
        if (n := int(self.event.sum())) < 2:
            raise ValueError(
                f"y has {n or 'no'} event{'s' * (n != 1)} among {len(self):,} samples, and at "
                "least 2 are needed. Is event true (or 1) for those who had it?"
            )
        if len(self) < 3 or not np.ptp(self.codes[self.time >= self.time[self.event].min()]):
            raise ValueError(
                "y needs at least 3 samples, of which some outlast the first event; got "
                f"{len(self):,}, with the times {name_some(np.unique(self.time))}."
            )

    def describe(self) -> str:
        return f"{self.event.sum():,} events, median time {np.median(self.time):.4g}"

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.time, "event": self.event}, self.ids)


def as_measured(y: Any) -> Measured | None:
    """Return the outcome that y states itself to be. Plain numbers state nothing."""
    fields = y.dtype.names or () if isinstance(y, np.ndarray) else ()
    if len(fields) == 2 and sum(flags := [y.dtype[name].kind == "b" for name in fields]) == 1:
        time, event = (fields[flags.index(is_flag)] for is_flag in (False, True))
        return Survival(y[time], pd.Series(y[event], name=event)).without_ids()
    if isinstance(y, pd.DataFrame) and y.shape[1] == 2:
        raise ValueError(
            f"y has the two columns {name_some(y.columns)}. If they are times and events, pass "
            "bg.Survival(time, event)."
        )
    if fields:
        raise ValueError(
            "A structured y must have one boolean field for the event and one for the time; got "
            f"{y.dtype}. Pass bg.Survival(time, event)."
        )
    return y if isinstance(y, Measured) else None


def _column(values: Any, argument: str) -> tuple[pd.Series, pd.Index | None]:
    ids = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    values = as_pandas(values)
    rows = pd.RangeIndex(len(np.atleast_1d(np.asarray(values)))) if ids is None else ids
    if not len(rows):
        raise ValueError(f"{argument} has no values.")
    return pd.Series(per_sample(None, values, rows, argument), rows), ids


def _numbers(column: pd.Series, argument: str) -> Floats:
    if column.dtype.kind in "mMc":
        raise ValueError(
            f"{argument} must hold real numbers, such as days since diagnosis; got {column.dtype}."
        )
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float)
    if (bad := ~(np.abs(numbers) < LARGEST_VALUE)).any():
        raise ValueError(
            f"{argument} must be a finite number, but is {name_some(column[bad][:1])} for samples "
            f"{name_some(column.index[bad])}. Correct it, or leave those samples out."
            + " Give dates as the days since a start."
            * bool(argument == "time" and bad.all())
        )
    return numbers


def _events(column: pd.Series, name: str) -> Mask:
    codes, found = pd.factorize(column.astype(str), sort=True)
    # cBioPortal writes a code before the word, as in "1:DECEASED". They must not disagree.
    words = [[w.strip().removesuffix(".0") for w in each.lower().split(":")] for each in found]
    happened = np.array([not _HAPPENED.isdisjoint(each) for each in words])
    values = column.iloc[np.unique(codes, return_index=True)[1]]
    if (happened != [_CENSORED.isdisjoint(each) for each in words]).any():
        likely = [i for i, each in enumerate(words) if each[-1] in _HAPPENED - {"1"}] or [-1]
        value = name_some(values.iloc[likely[:1]]).removesuffix(".0")
        remedy = f"Say which is the event, as in status == {value} or, for a file, status={value}."
        raise ValueError(
            "event must be true or 1 for an event, and false or 0 for a censored time; got "
            f"{name_some(values)}. " + (remedy if len(found) < 6 else "Are time and event swapped?")
        )
    is_flag = any(each[-1] in _TRUE for each in words)
    if is_flag and name.lower().removeprefix("is_") in _CENSORED - _FALSE:
        raise ValueError(
            f"event is a column named {name!r}, so true may mean that there was no event. If so, "
            f"pass ({name} == 0).rename('event') or, for a file, {name}=0. If not, rename it."
        )
    return happened[codes]
