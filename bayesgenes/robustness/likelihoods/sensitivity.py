"""Does the ranking, or any effect, depend on the prior or on Thompson's α?"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesgenes._helpers.results import Result, result
from bayesgenes.models.gaussian import Gaussian
from bayesgenes.outliers.thompson import Thompson
from bayesgenes.robustness.likelihoods import tables
from bayesgenes.robustness.likelihoods.fitting import Fitted, fit_all
from bayesgenes.robustness.likelihoods.study import Study

AS_FITTED = "as fitted"
# From lenient to the strictest level in Bréhélin and Major's talk.
ALPHAS = (0.2, 0.05, 1e-3, 1e-5, 1e-10, 1e-20)
SHOWN = ["elpd", "elpd_diff", "diff_lower", "diff_upper", "dse", "behind", "dropped", "reliable"]


@result
class Sensitivity(Result):
    """The comparison, run again under other settings.

    Attributes
    ----------
    varied : str
        What was changed.
    table : DataFrame
        By setting and likelihood, best first within a setting: the main columns of the comparison,
        and ``shift_sd``, the largest move of any effect from its value as fitted, in posterior SDs.
        Moves under about 0.1 are Monte Carlo error.
    """

    varied: str
    table: pd.DataFrame

    @property
    def stable(self) -> bool:
        """Whether the best likelihood as fitted is never clearly behind."""
        return not self._overturning()

    def to_frame(self) -> pd.DataFrame:
        """Return ``elpd_diff`` by setting and likelihood, and each setting's largest shift."""
        shift = self.table["shift_sd"].groupby("setting").max()
        return self._wide("elpd_diff").assign(shift_sd=shift)

    def summary(self) -> str:
        best, shift = self.table.index[0][1], self.table["shift_sd"].max()
        outcome = (
            "is best, or not distinguishable from the best, under every setting"
            if self.stable
            else f"falls clearly behind under: {', '.join(self._overturning())}"
        )
        lines = [
            f"Sensitivity to {self.varied}: {best} {outcome}.",
            f"No effect moves by more than {shift:.2f} posterior SDs.",
        ]
        if doubtful := (~self.table["reliable"]).sum():
            lines.append(f"{doubtful} of these fits are not reliable: see .table.")
        return "\n".join([*lines, "Held-out log density relative to the best:"])

    def plot(self, ax: Any = None) -> Any:
        """Draw how far each likelihood trails the best, under each setting."""
        from bayesgenes.plots import likelihoods

        wide = self._wide("elpd_diff")
        lower, upper = (self._wide(end).values.T for end in ("diff_lower", "diff_upper"))
        return likelihoods.sensitivity(wide.index, wide.columns, wide.values.T, lower, upper, ax)

    def _wide(self, column: str) -> pd.DataFrame:
        settings, names = (self.table.index.unique(level) for level in (0, 1))
        return self.table[column].unstack().loc[settings, names]

    def _overturning(self) -> list[str]:
        behind = self.table["behind"].xs(self.table.index[0][1], level="likelihood")
        return list(behind.index[behind])


def to_prior(
    study: Study, fits: dict[str, Fitted], priors: Mapping[str, Gaussian] | None, n_jobs: int | None
) -> Sensitivity:
    if priors is None:
        studies = _other_priors(study)
    elif not isinstance(priors, Mapping) or not priors or AS_FITTED in priors:
        raise ValueError(
            f"priors must map names other than {AS_FITTED!r} to Gaussian models; got {priors!r}."
        )
    else:
        studies = {str(name): study.with_model(model) for name, model in priors.items()}
    likelihoods = {name: fit.likelihood for name, fit in fits.items()}
    refits = {setting: fit_all(other, likelihoods, n_jobs) for setting, other in studies.items()}
    return _tabulate("the prior", study, fits, refits)


def to_alpha(study: Study, fits: dict[str, Fitted], alphas: Iterable[float]) -> Sensitivity:
    if "thompson" not in fits or not isinstance(study.outliers, Thompson):
        raise ValueError(
            "α belongs to the 'thompson' row: compare with it among the likelihoods, and with a "
            "Thompson rule as outliers."
        )
    rules = {f"α = {alpha:g}": replace(study.outliers, alpha=alpha) for alpha in alphas}
    thompson = {"thompson": fits["thompson"].likelihood}
    refits = {
        setting: fits | fit_all(replace(study, outliers=rule), thompson, None)
        for setting, rule in rules.items()
    }
    return _tabulate("α", study, fits, refits)


def _other_priors(study: Study) -> dict[str, Study]:
    prior = study.columns
    changes: dict[str, dict[str, Any]] = {
        "effect scale ÷ 4": {"effect_scale": prior.effect_scale / 4},
        "effect scale × 4": {"effect_scale": prior.effect_scale * 4},
        "variance × 4": {"variance": prior.variance * 4},
        "variance df ÷ 4": {"df": prior.df / 4},
        # A power below 1 could make a user's prior improper.
        "tail priors squared": {"tail_power": 2.0},
    }
    return {name: replace(study, columns=replace(prior, **new)) for name, new in changes.items()}


def _tabulate(
    varied: str, study: Study, fits: dict[str, Fitted], refits: dict[str, dict[str, Fitted]]
) -> Sensitivity:
    rows = {}
    for setting, others in ({AS_FITTED: fits} | refits).items():
        shifts = {}
        for name, fit in others.items():
            moves = tables.effects(study, {"before": fits[name], "after": fit})["shift_sd"]
            shifts[name] = moves.abs().max()
        rows[setting] = tables.ranking(study, others)[SHOWN].assign(shift_sd=pd.Series(shifts))
    return Sensitivity(varied, pd.concat(rows, names=["setting"]))
