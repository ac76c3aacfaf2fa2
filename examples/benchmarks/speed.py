"""Time the main jobs, each beside a peer in the same run.

    python examples/benchmarks/speed.py [FOLDER] [--rows loo "score*"] [--rscript PATH ...]

FOLDER is laid out as for panel.py, and gives the 78 training arrays of van 't Veer et al. (2002).
Without it, a simulated matrix of their shape is used. The peers take no missing values, so these
are filled with the gene's mean beforehand, and both sides get the same row-major array.
scikit-learn runs on every core, with warm workers, on threads and on processes; the faster is
reported. R is timed from inside. cv.glmnet uses every core if doParallel is installed, and limma
and pamr have no such option. A package that no Rscript has is skipped. Needs the ``benchmarks``
extra.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import panel
from measuring import (
    Stopwatch,
    chosen_rows,
    parser_for,
    peak_bytes,
    print_heading,
    print_row,
    show_bytes,
    show_ratio,
    show_seconds,
    show_shape,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import (
    LeaveOneOut,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import bayesgenes as bg

PERMUTATIONS = 1000

PLAIN = bg.NaiveBayes(k=50, outliers=None, calibrate=False)
DEFAULT = bg.NaiveBayes(k=50)
PIPELINE = make_pipeline(SelectKBest(f_classif, k=50), GaussianNB())
CALIBRATED = CalibratedClassifierCV(PIPELINE)


def load(folder, tiny):
    """Return a description, a row-major matrix without gaps, and class codes."""
    if folder is None:
        return "simulated", *simulated(*((14, 300) if tiny else (78, 24188)))
    X, sheet = panel.read(folder, "vantveer")
    train = sheet["split"] == "train"
    X = panel.informative_columns(X[train])
    X = np.ascontiguousarray(np.where(np.isnan(X), np.nanmean(X, axis=0), X))
    return "van 't Veer's training set", X, pd.factorize(sheet.loc[train, "class"], sort=True)[0]


def simulated(n_samples, n_genes):
    data = bg.simulate(n_samples, n_genes, 30)
    return np.ascontiguousarray(data.X), pd.factorize(data.y, sort=True)[0]


class Race:
    """One matrix, and the times taken on it. A time that two rows need is measured once."""

    def __init__(self, X, y, watch, options):
        self.X, self.y, self.watch, self.options = X, y, watch, options
        self.ours, self.theirs = cache(self._seconds), cache(self._fastest)

    def _seconds(self, work):
        # A corner of the matrix is enough to compile the code and start the workers.
        work(np.ascontiguousarray(self.X[:, :300]), self.y)
        return self.watch.seconds(work, self.X, self.y)

    def _fastest(self, work):
        return min((self._seconds(work), backend) for backend in self.watch.backends())


def our_loo(classifier, X, y):
    return bg.cross_validate(classifier, X, y, cv="loo")


def their_loo(classifier, X, y):
    return cross_val_predict(classifier, X, y, cv=LeaveOneOut(), method="predict_proba")


LOO_PLAIN, LOO_DEFAULT = partial(our_loo, PLAIN), partial(our_loo, DEFAULT)
LOO_PIPELINE, LOO_CALIBRATED = partial(their_loo, PIPELINE), partial(their_loo, CALIBRATED)


def faster(work, ours, peer, theirs):
    return work, show_seconds(ours), peer, show_seconds(theirs), show_ratio(theirs / ours)


def times(work, ours, base, theirs, show=show_seconds):
    return work, show(ours), base, show(theirs), f"{show_ratio(ours / theirs)} as much"


def against_scikit_learn(work, ours, peer, theirs, race):
    seconds, backend = race.theirs(theirs)
    yield faster(work, race.ours(ours), f"{peer} ({backend})", seconds)


def against_r(work, ours, job, race):
    found = race.watch.in_r(job, race.X, race.y)
    for peer, seconds in found.items():
        yield faster(work, race.ours(ours), peer, seconds)
    if not found:
        yield work, show_seconds(race.ours(ours)), job, "not installed", ""


def curve(race):
    for settings, classifier, single in (
        ("no outliers or calibration", PLAIN, LOO_PLAIN),
        ("default settings", DEFAULT, LOO_DEFAULT),
    ):
        seconds = race.ours(partial(bg.error_curve, classifier, k=range(1, 301), cv="loo"))
        work = f"error curve, k = 1…300, {settings}"
        yield times(work, seconds, "our k = 50", race.ours(single))


def permutations(race):
    total, cv = (4, 3) if race.options.tiny else (PERMUTATIONS, 10)
    timed = min(total, race.options.permutations)
    ours = race.ours(partial(bg.permutation_test, PLAIN, n_permutations=total, cv=cv))
    theirs, backend = race.theirs(
        partial(permutation_test_score, PIPELINE, cv=cv, n_permutations=timed)
    )
    if timed < total:
        # The true labels are scored once and serially, so that part is not scaled.
        once = race.ours(partial(cross_val_score, PIPELINE, cv=cv, n_jobs=1))
        theirs = once + (theirs - once) * total / timed
        backend += f"; scaled from {timed} permutations"
    work = f"{total:,} permutations of {cv}-fold CV, no outliers or calibration"
    yield faster(work, ours, f"permutation_test_score ({backend})", theirs)


def score_genes(X, y):
    return bg.score_genes(X, y, outliers=None)


def with_design(X, y, **keywords):
    """Three batches and two covariates, which peers.R makes in the same way."""
    place = np.arange(len(y))
    covariates = pd.DataFrame({"age": np.sin(place), "sex": place // 3 % 2})
    return bg.score_genes(X, y, batches=place % 3, covariates=covariates, **keywords)


def with_factors(X, y):
    return bg.score_genes(X, y, model="factors")


def against(work, ours, peer, theirs, race):
    yield faster(work, race.ours(ours), peer, race.ours(theirs))


def fit_average(X, y):
    return bg.ModelAverage().fit(X, y)


def growth(axis, race):
    shape = np.array((20, 60) if race.options.tiny else (100, 5000))
    inputs = simulated(*shape), simulated(*shape * ((10, 1) if axis == "samples" else (1, 10)))
    for name, work in (
        ("10-fold CV of NaiveBayes()", partial(bg.cross_validate, bg.NaiveBayes())),
        ("ModelAverage().fit", fit_average),
        ("score_genes with a design", with_design),
        ("score_genes with factors", with_factors),
    ):
        work(*inputs[0])
        peaks = [X.nbytes + peak_bytes(work, X, y) for X, y in inputs]
        seconds = [race.watch.seconds(work, X, y) for X, y in inputs]
        title, peer = f"10 times the {axis}, {name}", f"ourselves on {show_shape(shape)}"
        yield times(f"{title}: time", seconds[1], peer, seconds[0])
        yield times(f"{title}: memory", peaks[1], peer, peaks[0], show_bytes)


def loo(settings, ours, peer, theirs):
    work = f"leave-one-out, k = 50, {settings}"
    return partial(against_scikit_learn, work, ours, peer, theirs)


ROWS = {
    "loo": loo("no outliers or calibration", LOO_PLAIN, "SelectKBest + GaussianNB", LOO_PIPELINE),
    "loo-calibrated": loo(
        "default settings", LOO_DEFAULT, "the same in CalibratedClassifierCV", LOO_CALIBRATED
    ),
    "loo-default": loo("default settings", LOO_DEFAULT, "SelectKBest + GaussianNB", LOO_PIPELINE),
    "curve": curve,
    "permutations": permutations,
    "select": partial(
        against, "select, k = 50", partial(bg.select, k=50), "SelectKBest", SelectKBest(k=50).fit
    ),
    "score-f_classif": partial(
        against, "score_genes, no outliers", score_genes, "f_classif", f_classif
    ),
    "score-limma": partial(against_r, "score_genes, no outliers", score_genes, "limma"),
    "design": partial(against_r, "score_genes with a design", with_design, "limma-design"),
    "design-plain": partial(
        against_r,
        "score_genes with a design, no outliers",
        partial(with_design, outliers=None),
        "limma-design",
    ),
    "factors": partial(against_r, "score_genes with factors", with_factors, "sva"),
    "average-glmnet": partial(against_r, "ModelAverage().fit", fit_average, "glmnet"),
    "average-pamr": partial(against_r, "ModelAverage().fit", fit_average, "pamr"),
    "growth-genes": partial(growth, "genes"),
    "growth-samples": partial(growth, "samples"),
}


def main(arguments=None):
    parser = parser_for(__doc__, runs=7)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument(
        "--permutations", type=int, default=16, help="how many of the peer's 1,000 to time"
    )
    options = parser.parse_args(arguments)
    names = chosen_rows(parser, options, ROWS)
    watch = Stopwatch(options.cpu, options.runs, 8.0, options.rscript)
    source, X, y = load(options.folder, options.tiny)
    method = (
        f"Data: {source}, {show_shape(X.shape)}. Medians of up to {watch.runs} warm runs; work is "
        f"not repeated after {watch.patience:g} s. Memory includes the input."
    )
    columns = "work", "bayesgenes", "peer", "peer's", "times as fast"
    print_heading(method, columns, options.cpu)
    race = Race(X, y, watch, options)
    with watch.cores():
        for name in names:
            for row in ROWS[name](race):
                print_row(*row)


if __name__ == "__main__":
    main()
