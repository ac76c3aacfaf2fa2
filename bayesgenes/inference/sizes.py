"""What ``select`` and ``posterior`` share: the sizes allowed, and the prior knowledge."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from bayesgenes._helpers.names import name_of
from bayesgenes.inference.settings import Settings
from bayesgenes.scores.with_prior import WithPrior


def is_auto(k: Any) -> bool:
    return isinstance(k, str) and k == "auto"


def with_knowledge(settings: Settings, k: Any, **knowledge: Any) -> Settings:
    """Wrap the score in the prior knowledge given, and in a size prior if ``k`` is left to it."""
    scoring = settings.scoring
    given = {keyword: value for keyword, value in knowledge.items() if value is not None}
    wrapped = scoring if isinstance(scoring, WithPrior) else WithPrior(scoring)
    for keyword in given:
        if (earlier := getattr(wrapped, keyword)) is not None and not (
            isinstance(earlier, tuple) and not earlier
        ):
            raise ValueError(f"{keyword} is given twice: as a keyword, and inside scoring.")
    if is_auto(k) and wrapped.log_probability and wrapped.size_prior is None:
        given.setdefault("size_prior", "beta-binomial")
    if not given:
        return settings
    return replace(settings, scoring=replace(wrapped, **given).for_model(settings.model))


def sizes_of(k: Any, n_genes: int, settings: Settings, most_auto: int) -> range:
    """Return the set sizes that ``k`` allows, forced genes included."""
    forced = settings.scoring.n_forced
    if is_auto(k):
        log_probability = settings.scoring.log_probability
        if settings.scoring.additive and not log_probability:
            raise ValueError(
                f'k="auto" needs a score that can tell when to stop, and '
                f"{name_of(settings.scoring)} only ranks genes. Pass a number as k."
            )
        return range(max(forced, not log_probability), min(forced + most_auto, n_genes) + 1)
    sizes = range(k, k + 1) if isinstance(k, Integral) and not isinstance(k, bool) else k  # type: ignore[call-overload]
    if (
        not isinstance(sizes, range)
        or sizes.step != 1
        or not sizes
        or sizes[0] < 0
        or not sizes[-1]
    ):
        raise ValueError(
            f'k must be a positive whole number, a range like range(1, 11) or "auto"; got {k!r}.'
        )
    if sizes[-1] > n_genes:
        raise ValueError(f"k={sizes[-1]:,} is above the number of genes: X has {n_genes:,}.")
    settings.check_room(sizes[-1])
    return range(max(sizes[0], forced), sizes.stop)
