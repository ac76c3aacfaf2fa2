"""The contracts of a model and of an outlier rule."""

from typing import Any

import numpy as np

from bayesgenes._helpers.arrays import Floats, Indices
from bayesgenes._helpers.names import name_of
from bayesgenes._helpers.protocols import completed
from bayesgenes.inference.settings import resolve
from bayesgenes.models.protocol import Fit
from bayesgenes.testing.cases import (
    CONSTANT,
    MARKER,
    NOISE,
    Case,
    cases,
    expect,
    expect_invariant,
    expect_same,
    trying,
)
from bayesgenes.training.view import Training


def check_model(
    model: Any, X: Any = None, y: Any = None, *, several_classes: bool = True, missing: bool = True
) -> None:
    """Check a ``model``, or an estimator wrapped in ``plug_in``.

    Bayes factors and densities must have the right shape, be finite, favour a clear marker, and
    depend on neither held-out samples nor the order of rows, columns or classes. This does not
    check the mathematics: compare a few Bayes factors with quadrature for that.

    Parameters
    ----------
    model : name or object
    X, y : optional
        Data to check on in place of normal values, for an extension that needs another range. All
        of X is used, and three of its genes are rearranged into a marker, noise and a constant.
    several_classes, missing : bool
        Whether to try three classes, and missing values.

    Examples
    --------
    >>> check_model("gaussian")
    """
    model = resolve(model=model).model
    for case in cases(model.expects_counts, several_classes, missing, X, y):
        with trying(f"The model {name_of(model)}", case.description):
            _check_model(model, case)


def _check_model(model: Any, case: Case) -> None:
    fit, X, genes = model.fit(case.training()), case.X.to_numpy(), np.arange(case.X.shape[1])
    for needed in ("log_bf", "log_density"):
        expect(hasattr(fit, needed), f"fit(training) must return an object with {needed}.")
    varying = np.flatnonzero(case.training().comparable())
    declared = model.has_evidence
    _check_evidence(
        fit.log_bf, fit.log_bf is not None if declared is None else declared, varying, len(genes)
    )

    shape, found = (len(X), case.y.max() + 1, 2), np.shape(fit.log_density(X, genes[:2]))
    expect(
        found == shape,
        f"log_density(X_new, genes) must have shape (samples, classes, len(genes)), here {shape}; "
        f"got {found}. X_new has all the columns.",
    )

    def densities(fit: Any, genes: Indices, X: Floats = X) -> Floats:
        return completed(fit, Fit).predictive(genes).log_density(X)

    density, marker = densities(fit, varying), densities(fit, genes[[MARKER]])
    expect(np.isfinite(density).all(), "log_density is not finite for a training value.")
    expect_same(
        densities(fit, varying[::-1])[..., ::-1],
        density,
        "log_density must follow the order of genes: take X_new[:, genes].",
    )
    expect_same(densities(fit, varying, X[:1]), density[:1], "one new sample affects another.")
    own = marker[np.arange(len(X)), case.y].mean()
    expect(own > marker.mean(), "log_density does not favour the right class for a clear marker.")
    reverse = Case("", case.X, case.y.max() - case.y)
    expect_same(
        densities(model.fit(reverse.training()), varying)[:, ::-1],
        density,
        "the densities depend on how the classes are numbered.",
    )

    def measure(training: Training, columns: Indices) -> Floats:
        fit = model.fit(training)
        density = densities(fit, columns[varying], X[:, np.argsort(columns)])
        return density if fit.log_bf is None else np.append(density, fit.log_bf[columns[varying]])

    expect_invariant(measure, case)


def _check_evidence(log_bf: Any, has_evidence: bool, varying: Indices, n_genes: int) -> None:
    expect(
        (log_bf is not None) == has_evidence,
        "log_bf must be None exactly when the model has has_evidence = False.",
    )
    if log_bf is None:
        return
    expect(
        isinstance(log_bf, np.ndarray) and log_bf.shape == (n_genes,),
        f"log_bf must be an array of shape (genes,), here ({n_genes},); got {np.shape(log_bf)}.",
    )
    expect(np.isfinite(log_bf[varying]).all(), "log_bf is not finite for some gene.")
    expect(
        abs(log_bf[CONSTANT]) < 1e-9,
        f"log_bf must be 0 for a constant gene; got {log_bf[CONSTANT]:.4g}. Use "
        "np.where(training.moments.comparable(), log_bf, 0).",
    )
    expect(
        log_bf[MARKER] > max(log_bf[NOISE], 0),
        "log_bf must be positive for a clear marker, and above that of noise. Is its sign right?",
    )


def check_outliers(
    outliers: Any,
    X: Any = None,
    y: Any = None,
    *,
    several_classes: bool = True,
    missing: bool = True,
) -> None:
    """Check an ``outliers`` rule: a function ``outliers(X, y)`` that returns a mask.

    The mask must be boolean and shaped like X, keep most values, and depend on neither held-out
    samples nor the order of rows or columns. This does not check that the rule leaves null genes
    null: count large Bayes factors under shuffled labels for that.

    Parameters
    ----------
    outliers : name or callable
    X, y : optional
        Data to check on in place of normal values, for an extension that needs another range. All
        of X is used, and three of its genes are rearranged into a marker, noise and a constant.
    several_classes, missing : bool
        Whether to try three classes, and missing values.

    Examples
    --------
    >>> check_outliers(lambda X, y: np.abs(X - np.nanmedian(X, axis=0)) > 20)
    """
    rule = resolve(outliers=outliers).outliers

    def dropped(training: Training, columns: Indices) -> Floats:
        gaps = np.isnan(training.X) & ~np.isnan(training.with_outliers(None).X)
        return gaps[np.ix_(np.argsort(training.sample_ranks), columns)]

    for case in cases(False, several_classes, missing, X, y):
        if X is None:
            case.X.iloc[[2, 7], [NOISE, NOISE + 1]] += np.diag([1e3, -30])
        with trying(f"The outlier rule {name_of(rule)}", case.description):
            share = dropped(case.training(rule), np.arange(case.X.shape[1])).mean()
            expect(share < 0.5, f"it drops {share:.0%} of the values. True must mean drop.")
            expect_invariant(dropped, case, rule)
