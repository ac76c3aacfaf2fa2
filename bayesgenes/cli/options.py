"""Options that several commands share.

The words are written out here, since asking the library for them would make --help slow.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

WORDS = {
    "model": (
        "gaussian", "factors", "per-class-variance", "student", "discrete", "counts",
        "mean-sd", "median-mad", "trimmed", "huber",
    ),
    "outliers": ("auto", "thompson", "none"),
    "scoring": (
        "auto", "evidence", "correlated", "conditional", "g-score", "accuracy",
        "projection",
    ),
    "search": ("auto", "top-k", "greedy", "floating", "annealing", "exhaustive"),
    "transform": ("auto", "none", "log-intensity", "library-size", "quantile"),
    "metric": ("log_loss", "error", "balanced_error", "brier", "auc"),
    "rule": ("pooled", "class", "single"),
    "likelihood": ("normal", "thompson", "student", "laplace", "mixture", "shared_student"),
}  # fmt: skip
QUESTIONS = {
    "model": "How a gene is distributed in a class",
    "outliers": "Which values are dropped",
    "scoring": "How good a gene set is",
    "search": "How the best set is found",
    "transform": "What puts the values on a log scale",
    "metric": "What ranks the classifiers",
    "rule": "Which values Thompson's test compares",
}
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def word(name: str, multiple: bool = False, auto: bool = False) -> Decorator:
    """Return the option for a setting whose values are words. The first is the default."""
    words = ("auto",) * auto + WORDS[name]
    return click.option(
        f"--{name}",
        type=click.Choice(words, case_sensitive=False),
        metavar="WORD",
        multiple=multiple,
        default=None if multiple else words[0],
        help=f"{QUESTIONS[name]}: {', '.join(words)}.",
    )


class CountOr(click.ParamType):
    """A whole number, or one of some words."""

    name = "number"

    def __init__(self, least: int, *words: str) -> None:
        self.least, self.words = least, words

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        if value in self.words:
            return value
        if not str(value).isdecimal() or int(value) < self.least:
            allowed = f"a whole number of at least {self.least}, or {' or '.join(self.words)}"
            self.fail(f"must be {allowed}; got {value!r}.", param, ctx)
        return int(value)


def size(multiple: bool = False) -> Decorator:
    return click.option(
        "--k",
        "-k",
        type=CountOr(1, "auto"),
        multiple=multiple,
        default=None if multiple else "auto",
        help="The number of genes, or auto.",
    )


def folder(help: str, **settings: Any) -> Decorator:
    path = click.Path(path_type=Path)
    return click.option("--out", type=path, metavar="FOLDER", help=help, **settings)


def outlier_rule(name: str, alpha: float, rule: str) -> Any:
    """Return ``name``, or a Thompson test if --alpha or --rule asks for one of its own."""
    from bayesgenes.outliers.thompson import Thompson

    test = Thompson(alpha, rule=rule)
    source = click.get_current_context().get_parameter_source
    if source("alpha") == source("rule") == click.core.ParameterSource.DEFAULT:
        return name
    if name == "none":
        raise click.UsageError("--alpha and --rule set Thompson's test, but --outliers is none.")
    return test


reference = click.option(
    "--reference", metavar="CLASS", help="The class that effects are measured from."
)
transform = together(
    word("transform"),
    click.option(
        "--reference-gene",
        "reference_genes",
        multiple=True,
        metavar="ID",
        help="A gene known not to change, to size a small panel of counts by. Repeatable.",
    ),
)
thompson = together(
    click.option("--alpha", default=0.01, help="The level of Thompson's test."), word("rule")
)
folds = together(
    click.option(
        "--cv", type=CountOr(2, "loo", "halves"), default=10, help="Folds, loo or halves."
    ),
    click.option("--repeats", type=click.IntRange(1), default=1, help="Rounds of folds."),
)
# So that a script can give every command the same options.
no_work = together(
    click.option("--seed", type=int, expose_value=False, help="No effect: nothing here is random."),
    click.option("--jobs", type=int, expose_value=False, help="No effect: one worker is enough."),
)
work = together(
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Random seed.",
    ),
    click.option(
        "--jobs",
        "n_jobs",
        type=click.IntRange(1),
        metavar="N",
        help="Workers; by default all cores.",
    ),
)
