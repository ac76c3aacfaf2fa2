"""A methods paragraph that says what this run did, for a paper to start from."""

from bayesgenes import __version__
from bayesgenes.analysis import significance
from bayesgenes.analysis.parts import Parts
from bayesgenes.analysis.scales import done_by, unit
from bayesgenes.outliers.thompson import Thompson

_THOMPSON_RULES = {
    "pooled": "repeated over all samples of each gene (Rosner's generalised ESD procedure)",
    "class": "repeated within each class (Rosner's generalised ESD procedure)",
    "single": "applied once within each class",
}
# Each finishes a sentence. A user's own model, score or search goes by its name.
_MODELS = {
    "gaussian": "a normal model, with variances shrunk across genes",
    "factors": "a normal model that allows for a covariance between samples",
    "per-class-variance": "a normal model with a variance for each class",
    "student": "a Student-t model",
    "discrete": "a multinomial model of a few levels",
    "counts": "a negative binomial model of its counts",
    "mean-sd": "its mean and standard deviation",
    "median-mad": "its median and median absolute deviation",
    "trimmed": "its trimmed mean and a robust scale",
    "huber": "Huber's estimates of location and scale",
}
_SEARCHES = {
    "top-k": "their rank",
    "greedy": "forward selection",
    "floating": "floating selection",
    "annealing": "simulated annealing",
    "exhaustive": "exhaustive search",
}


def methods(found: Parts) -> str:
    settings, data, confidence = found.settings, found._data, found._stability
    sentences = [f"The data were analysed with bayesgenes {__version__}."]
    if settings["transform"] != "none":
        if depth := getattr(found._logs, "depth_", 0):
            sentences.append(
                f"Larger libraries were first thinned at random to {depth:,.0f} reads."
            )
        sentences.append(f"Values were {done_by(found._logs)}; the unit is {unit(found._logs)}.")
    if settings["outliers"] == "none":
        sentences.append("No values were dropped; Thompson's test served only to find bad samples.")
    elif isinstance(test := found._resolved.outliers, Thompson):
        sentences.append(
            f"Outlying values were dropped by Thompson's test with Grubbs's threshold "
            f"(α = {test.alpha:g}), {_THOMPSON_RULES[test.rule]}."
        )
    else:
        sentences.append(f"Outlying values were dropped by the {settings['outliers']} rule.")
    terms = [word for word in ("groups", "batches") if data.design[word] is not None]
    terms += [] if data.covariates is None else [*map(str, data.covariates)]
    by_evidence = "score" not in found.genes
    model = _MODELS.get(settings["model"], f"the {settings['model']} model")
    search = _SEARCHES.get(settings["search"], f"the {settings['search']} search")
    sentences.append(
        f"Each gene was described by {model}, with missing values left out. Genes were ranked by "
        + ("Bayes factors" if by_evidence else f"the {found._resolved.names()['scoring']} score")
        + (f", allowing for {', '.join(terms)}." if terms else ".")
    )
    of_classes = found._outcome.categorical
    if not of_classes:
        sentences.append(f"Genes were set against {found._outcome.against}.")
    elif by_evidence:
        states = "Gaps" if settings["outliers"] == "none" else "Gaps and outliers"
        sentences.append(f"{states} counted as evidence where they followed the class.")
    if settings["ranking"] != settings["model"]:
        whitened = " and q-values" if found._outcome.own_effects else ", q-values and effects"
        sentences.append(
            f"The gene table's Bayes factors{whitened} also allowed for a covariance "
            "between samples, learnt across genes; adjusted p-values and confidences did not."
        )
    effects = f"measured from the class {found.reference}" if of_classes else found._outcome.effect
    if of_classes and len(found.validation.classes) > 2:
        effects = f"the highest class minus the lowest, and each class minus {found.reference}"
    sentences.append(f"Effects were {effects}.")
    classifier = (
        "a weighted average of naive Bayes, linear discriminant and sparse logistic rules"
        if settings["classifier"] == "ModelAverage"
        else f"a Bayes classifier on genes chosen by {search}"
    )
    classifier += ", calibrated on inner folds"
    if settings["scoring"] == "projection":
        classifier = (
            f"a ridge regression on genes chosen by {search} to reproduce the "
            "log odds of a calibrated average of classifiers (projection)"
        )
    if not of_classes:
        classifier = "a weighted average of dense and sparse ridge regressions"
        classifier += f", projected on to {settings['k']} genes" * (settings["k"] != "auto")
    steps = "the transform, " * (settings["transform"] != "none")
    steps += "the outliers, " * (settings["outliers"] != "none")
    sentences += [
        f"Samples were {'classified' if of_classes else 'predicted'} by {classifier}.",
        f"Performance was estimated by cross-validation ({settings['cv']}), with {steps}the genes "
        "and the calibration learnt afresh in each training fold.",
        f"A gene's confidence is the share of training folds in which it was among the "
        f"{confidence.k} chosen (the RSN method of Vinciotti, Tucker, Liu, Panteris and Kellam).",
        "Its adjusted p-value compares its evidence with the largest of any gene under "
        f"{len(confidence.null_evidence):,} permutations of the labels, which controls the "
        "family-wise error.",
    ]
    limits = ["kept to the groups"] * (data.groups is not None)
    limits += ["stayed within batches"] * (data.batches is not None)
    limits += ["were conditional on the covariates"] * (data.covariates is not None)
    if limits:
        sentences.append(f"Permutations {' and '.join(limits)}.")
    second = (
        "a test of cross-validated error, which could not have lowered it and was not run"
        if found.signal.p_set is None
        else f"that of the balanced error of naive Bayes on up to {significance.SET_SIZE} genes "
        f"({significance.SET_FOLDS} folds, {significance.SET_PERMUTATIONS} permutations, "
        f"p = {found.signal.p_set:.3g})"
    )
    if not of_classes:
        second = (
            f"that of the sum of all genes' log Bayes factors ({significance.SET_PERMUTATIONS} "
            f"permutations, p = {found.signal.p_set:.3g})"
        )
    sentences.append(
        "The p-value for any signal is twice the smaller of two: the best gene's adjusted p-value "
        f"({found.signal.p_gene:.3g}), and {second}."
    )
    if found.estimators is not None:
        sentences.append(
            f"{len(found.estimators.runs)} estimators of location and scale each drove a "
            "calibrated naive Bayes classifier in the same folds, and were compared by their "
            "paired log loss, with Holm's correction."
        )
    return " ".join(sentences)
