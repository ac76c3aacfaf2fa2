"""The answers of an analysis in plain words, for its summary and the top of its report."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from bayesgenes.analysis.descriptions import factor_table
from bayesgenes.analysis.parts import Parts
from bayesgenes.analysis.significance import LEVEL
from bayesgenes.design.covariates import Terms
from bayesgenes.inference.outlier_diagnosis import LEAST_SHARE

MOST_NAMED = 5


class Answer(NamedTuple):
    question: str
    headline: str
    detail: str
    good: bool


def answers(found: Parts) -> list[Answer]:
    compared = found.estimators is not None
    return [
        Answer("Is there a signal?", *_signal(found)),
        Answer("How large is the error?", *_error(found))
        if found._outcome.categorical
        else Answer("How well is it predicted?", *_performance(found)),
        Answer("Which genes hold up?", *_genes(found)),
        Answer("Which samples look bad?", *_samples(found)),
        *([Answer("Which robust estimator is best?", *_estimators(found))] if compared else []),
    ]


def notes(found: Parts) -> list[str]:
    lines = [found.transform_reason, *found.notes]
    if (factors := factor_table(found)) is not None:
        left = "within classes" if found._outcome.categorical else "that the outcome leaves"
        lines.append(
            f"{_count(len(factors), 'hidden factor holds', 'hidden factors hold')} "
            f"{factors['share'].sum():.0%} of the variance {left}."
            + "".join(f" Factor {n} goes with {x}." for n, x in factors["follows"].items() if x)
        )
    return lines


def outliers(found: Parts) -> str:
    """Say where the outliers lie, in the words of the answer on bad samples."""
    diagnosis = found.outliers
    total, observed = diagnosis.origins.sum(), diagnosis.by_sample["observed"].sum()
    if not total:
        return "No value is an outlier."
    headline, _, _ = _samples(found)
    amount = f"{_count(total, 'value is an outlier', 'values are outliers')}"
    return f"{amount}, {total / observed:.2%} of all. {headline} {diagnosis.spared}"


def study(found: Parts) -> str:
    """Give the size of the study."""
    data, run = found._data, found.validation
    parts = [f"{len(run.samples):,} samples ({found._outcome.describe()})"]
    for nouns, column in ((("group", "groups"), data.groups), (("batch", "batches"), data.batches)):
        if column is not None:
            parts.append(_count(len(set(column)), *nouns))
    terms = Terms.of(None, None if data.covariates is None else data.covariates.rename(columns=str))
    kinds = [f"{len(levels)} levels" if levels else "a slope" for levels in terms.levels]
    named = [f"{name} ({kind})" for name, kind in zip(terms.names, kinds, strict=True)]
    allowing = f" Allowing for {_list(named)}." if named else ""
    return f"{', '.join(parts)} and {_count(len(found.genes), 'gene', 'genes')}.{allowing}"


def _signal(found: Parts) -> tuple[str, str, bool]:
    signal, predicts = found.signal, found._beats_guessing
    limits = ["within batches"] * bool(found.across_batches)
    limits += ["in keeping with the covariates"] * (found._data.covariates is not None)
    within = f" {' and '.join(limits)}" if limits else ""
    shuffled = f"Labels shuffled{within}" if within else "Shuffled labels"
    does, to = (
        ("separate the samples", "classify")
        if found._outcome.categorical
        else ("fit the genes", "predict")
    )
    p_value = f"permutation p = {signal.p_value:.2g}"
    if signal.found:
        detail = f"{shuffled} rarely {does} this well ({p_value})."
        if predicts:
            return "There is a clear signal.", detail, True
        doubt = f"But these samples do not show that it is strong enough to {to} new ones."
        return "There is some signal.", f"{detail} {doubt}", False
    if not signal.attainable:
        detail = (
            f"The labels can be shuffled{within} in so few ways that even a perfect separation "
            f"could be chance ({p_value}). Treat everything here as a lead."
        )
        return "There are too few samples to tell.", detail, False
    if len(found.confirmed_genes):
        detail = f"The best gene passes its own test narrowly, but the study does not ({p_value})."
        return "The evidence is mixed.", detail, False
    detail = f"{shuffled} can {does} about as well ({p_value})."
    if predicts:
        causes = ["batches"] * bool(found.across_batches) + ["covariates"] * (
            "covariates" in within
        )
        cause = ", so look again with more samples"
        cause = f": it may owe that to the {' or '.join(causes)}" if causes else cause
        return (
            "The evidence is mixed.",
            f"{detail} Yet the {found._noun} beats guessing{cause}.",
            False,
        )
    doubt = "A weak signal could still be hidden in a study of this size."
    return "There is little or no signal.", f"{detail} {doubt}", False


def _error(found: Parts) -> tuple[str, str, bool]:
    run = found.validation
    error, low, high = run.metrics.loc["error"]
    detail = (
        f"The 95% interval is {low:.0%} to {high:.0%}; always predicting the largest class gets "
        f"{run.baseline:.0%} wrong."
    )
    good = bool(high < run.baseline)
    if not good:
        detail += " The classifier is not clearly better than that"
        detail += (
            ", but with the classes weighted equally it is: its balanced error is "
            f"{run.metrics['estimate']['balanced_error']:.0%}, against "
            f"{1 - 1 / len(run.classes):.0%} for guessing."
            if found._beats_guessing
            else "."
        )
    if batches := found.across_batches:
        detail += f" Predicting from the batch alone gets {batches.baseline:.0%} wrong."
        if batches.error is None:
            detail += " No batch can be held out whole, so the error on a new batch is unknown."
        else:
            detail += " On batches held out whole the error is {:.0%} ({:.0%} to {:.0%}).".format(
                *batches.error
            )
            if batches.error.low > error:
                detail += " Expect that, not the lower figure, of a new batch."
                good = good and bool(batches.error.high < run.baseline)
        good = good and bool(high < batches.baseline)
    return (
        f"{error:.0%} of held-out samples are misclassified.",
        detail,
        good and found.signal.found,
    )


def _performance(found: Parts) -> tuple[str, str, bool]:
    run, good = found.validation, found._beats_guessing
    estimate, low, high = run.performance
    detail = f"The 95% interval is {low:.2f} to {high:.2f}; knowing nothing gives {run.CHANCE:g}."
    detail += " The model is not clearly better than that." * (not good)
    detail += " It includes what the covariates predict." * (found._data.covariates is not None)
    if (batches := found.across_batches) and batches.error:
        detail += " On batches held out whole it is {:.2f} ({:.2f} to {:.2f}).".format(
            *batches.error
        )
    return f"{run.NAME} is {estimate:.2f} on held-out samples.", detail, good and found.signal.found


def _genes(found: Parts) -> tuple[str, str, bool]:
    genes, confirmed = found.genes, found.confirmed_genes
    used = genes.index[genes["in_model"]]
    signature = f"The {found._noun} uses {_count(len(used), 'gene', 'genes')}"
    name = found.settings["classifier"]
    is_dense = name == "ModelAverage" or (name != "NaiveBayes" and found.settings["k"] == "auto")
    signature += "." if is_dense else f": {_list(used)}."
    if found.short_list and found.short_list._has_gain and found._beats_guessing:
        signature += f" {found.short_list.verdict}"
    if not len(confirmed):
        detail = f"The smallest adjusted p is {genes['p_adjusted'].min():.2g}. "
        if found.signal.found:
            detail += "The signal is spread over genes that are each too weak to be sure of. "
        elif n := int((genes["q_value"] < LEVEL).sum()):
            detail += (
                f"{_count(n, 'gene has', 'genes have')} a q-value under {LEVEL}, but q-values "
                "rest on a model, which shuffling these labels cannot confirm. "
            )
        detail += "Some gene always comes first, so read the table as leads, not findings."
        return "No single gene holds up.", f"{detail} {signature}", False
    several = len(confirmed) > 1
    detail = (
        f"{'They have' if several else 'It has'} more evidence than shuffled labels give to any "
        f"gene (adjusted p < {LEVEL}): {_list(confirmed)}."
    )
    if len(markers := found._markers):
        detail += f" On/off or subgroup markers among them: {_list(markers)}."
    headline = f"{_count(len(confirmed), 'gene holds', 'genes hold')} up"
    if not found.signal.found:
        detail += " That is too narrow a pass to settle the first question."
        headline += ", but only just"
    return f"{headline}.", f"{detail} {signature}", found.signal.found


def _samples(found: Parts) -> tuple[str, str, bool]:
    diagnosis = found.outliers
    bad, batches = found.bad_arrays, diagnosis.bad_batches
    parts = []
    if len(wild := diagnosis.bad_samples):
        share = diagnosis.by_sample["outliers"][wild].sum() / diagnosis.origins.sum()
        parts.append(f"{share:.0%} of all outlying values are in {_list(wild)}.")
    if len(found._blank):
        parts.append(f"Every value is missing or zero in {_list(found._blank)}.")
    if len(batches):
        parts.append(f"Batches with far more outlying values than the rest: {_list(batches)}.")
    if not parts:
        if not diagnosis.by_sample["share"].max() >= LEAST_SHARE:
            detail = f"In every one, under {LEAST_SHARE:.0%} of the values are outliers."
        elif detail := diagnosis.spared:
            return "No sample is clearly bad.", detail, True
        else:
            detail = "None has far more outlying values than the rest."
        return "No sample looks bad.", detail, True
    headline = (
        _count(len(bad), "sample looks", "samples look")
        if len(bad)
        else _count(len(batches), "batch looks", "batches look")
    )
    advice = "No sample was left out: check the laboratory's records."
    return f"{headline} bad.", " ".join([*parts, advice]), False


def _estimators(found: Parts) -> tuple[str, str, bool]:
    compared: Any = found.estimators
    if not found.signal.found:
        detail = "Without a signal, the best estimator is only the one that claims least."
        return "These data cannot say.", detail, False
    best = [compared.winner, *compared.indistinguishable]
    detail = (
        f"The lowest log loss is that of {best[0]}. Allowing for its having been picked, expect "
        f"{compared.corrected:.2f}."
    )
    if not (behind := [name for name in compared.table.index if name not in best]):
        return f"These data cannot tell the {len(best)} apart.", detail, True
    headline = f"Use {best[0]}." if len(best) == 1 else f"Use any of {_list(best)}."
    return headline, f"{detail} Clearly behind: {_list(behind)}.", True


def _count(n: int, one: str, several: str) -> str:
    return f"{n:,} {one if n == 1 else several}"


def _list(ids: Iterable[Any]) -> str:
    names = [str(id_) for id_ in ids]
    most = MOST_NAMED if len("".join(names[:MOST_NAMED])) < 200 else 2
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
