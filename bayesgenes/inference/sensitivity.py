"""How a gene list changes with the prior on the share and the size of effects."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesgenes._helpers.results import Result, result
from bayesgenes.design.study import check
from bayesgenes.inference.beliefs import nearest_family, weighed
from bayesgenes.inference.discoveries import EffectPrior
from bayesgenes.inference.settings import replicated, resolve
from bayesgenes.outliers.thresholds import check_rate


@result
class PriorSensitivity(Result):
    """What ``prior_sensitivity`` found.

    Attributes
    ----------
    priors : DataFrame with a row for each prior, the learnt one first
        Its ``share`` and ``effect_scale``; how many ``genes`` it lists; and how many of those are
        ``gained``, and how many others ``lost``, against the learnt prior's list.
    q_values : DataFrame of the genes that some prior lists, best first, × those priors
    level : the q-value at which lists end
    """

    priors: pd.DataFrame
    q_values: pd.DataFrame
    level: float

    @property
    def always(self) -> pd.Index:
        """The genes that every prior lists."""
        return self.q_values.index[(self.q_values <= self.level).all(axis=1)]

    def summary(self) -> str:
        """Give the range of the lists' lengths, and how many genes are in all of them."""
        genes = self.priors["genes"]
        return (
            f"At q ≤ {self.level:g} the learnt prior lists {genes.iloc[0]:,} genes. The "
            f"{len(genes):,} priors list {genes.min():,} to {genes.max():,}, and all list "
            f"{len(self.always):,}."
        )

    def to_frame(self) -> pd.DataFrame:
        """Return ``priors``."""
        return self.priors

    def plot(self, ax: Any = None) -> Any:
        """Draw the length of the list against the effect scale, for each share."""
        table = self.priors.iloc[1:].pivot_table("genes", "effect_scale", "share")
        ax = table.plot(ax=ax, logx=True, marker="o", ylabel=f"genes at q ≤ {self.level:g}")
        ax.plot(*self.priors[["effect_scale", "genes"]].iloc[0], "k*", label="learnt")
        ax.legend(title="share")
        return ax


def prior_sensitivity(
    X: Any,
    y: Any,
    *,
    shares: Sequence[float] = (0.001, 0.01, 0.1),
    effect_scales: Sequence[float] = (0.5, 1.0, 2.0),
    level: float = 0.1,
    model: Any = "gaussian",
    outliers: Any = "auto",
    groups: Any = None,
    batches: Any = None,
    covariates: Any = None,
) -> PriorSensitivity:
    """List the genes under the prior that ``score_genes`` learns, and under each of some others.

    Parameters
    ----------
    shares, effect_scales : sequences of numbers
        Each pair is a prior: that share of the genes have normal effects of that SD, in units of
        their own. For a model that is not normal, other scales are an approximation.
    level : float
        Lists end at this q-value.
    X, y, model, outliers, groups, batches, covariates : as in ``score_genes``

    Examples
    --------
    >>> import bayesgenes as bg
    >>> data = bg.simulate(n_genes=500, n_informative=5, effect=2)
    >>> set(bg.prior_sensitivity(data.X, data.y, level=0.01).always) == set(data.informative)
    True
    """
    check_rate(level, "level")
    check_rate(np.ravel(shares), "Each of shares")
    scales = np.ravel(effect_scales)
    if scales.dtype.kind not in "if" or not np.all((scales > 0) & (scales < np.inf)):
        raise ValueError(f"effect_scales must be positive numbers; got {effect_scales!r}.")
    data, settings = check(X, y, groups, batches, covariates), resolve(model, outliers, "evidence")
    problem, model = settings.problem(replicated(settings.training(data))), settings.model
    evidence = weighed(model, problem.training, problem.fit)
    found = [evidence.believed()]
    evidence = evidence._replace(family=nearest_family(model, problem.training, problem.fit))
    for share, width in product(np.ravel(shares), scales / model.effect_scale):
        found.append(evidence.believed(EffectPrior(np.array([width]), np.array([share]))))

    rows = [(each.prior.share, each.prior.width * model.effect_scale) for each in found]
    names = pd.Index(["learnt", *(f"{share:g} at {scale:g}" for share, scale in rows[1:])])
    q_values = np.array([each.q_value for each in found]).T
    listed = q_values <= level
    priors = pd.DataFrame(rows, names.rename("prior"), ["share", "effect_scale"]).assign(
        genes=listed.sum(axis=0),
        gained=(listed & ~listed[:, :1]).sum(axis=0),
        lost=(~listed & listed[:, :1]).sum(axis=0),
    )
    genes = problem.best(evidence.log_bf, int(listed.any(axis=1).sum()))
    table = pd.DataFrame(q_values[genes], data.genes[genes].rename("gene"), names)
    return PriorSensitivity(priors, table, level)
