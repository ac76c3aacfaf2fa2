"""Fit and cross-validate on very large matrices, each case in a fresh process.

    python examples/benchmarks/scale.py [--shrink 4] [--rows "wide array *" "* fit ModelAverage"]

A row is named by its matrix, how that is held, the work and the classifier. ``array`` is row-major,
``frame-rows`` a DataFrame over such an array, and ``frame-columns`` a DataFrame in pandas' own
column-major layout. ``base`` is there for the rows with 10 times its genes or samples. Memory is
the growth of the process at its peak, the input included.
The full size needs about 10 GB and much patience. Runs on Linux and macOS.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import psutil
from measuring import (
    Stopwatch,
    chosen_rows,
    parser_for,
    print_heading,
    print_row,
    show_bytes,
    show_ratio,
    show_seconds,
    show_shape,
)
from scipy import sparse

import bayesgenes as bg

DENSE = ("array", "frame-rows", "frame-columns")
# Samples, genes, type and the ways in which each matrix is held.
MATRICES = {
    "square": (20_000, 20_000, np.float32, DENSE),
    "wide": (500, 850_000, np.float64, DENSE),
    "sparse": (20_000, 20_000, np.float32, ("csr", "csc")),
    "base": (500, 20_000, np.float64, ("array",)),
    "genes-x10": (500, 200_000, np.float64, ("array",)),
    "samples-x10": (5_000, 20_000, np.float64, ("array",)),
}
WORKS = {"fit": lambda classifier, X, y: classifier.fit(X, y), "cv": bg.cross_validate}
ROWS = [
    " ".join(words)
    for matrix, (*_, layouts) in MATRICES.items()
    for words in product([matrix], layouts, WORKS, ["NaiveBayes", "ModelAverage"])
]
DENSITY = 0.05  # usual for single-cell counts
INFORMATIVE, EFFECT = 30, 0.8
LEAST_SIZE = 40


def build(shape, dtype, layout):
    """Return X, y and the bytes of X, without ever holding much more than X."""
    rng = np.random.default_rng(0)
    y = np.arange(shape[0]) % 2
    if layout in ("csr", "csc"):
        X = build_sparse(shape, dtype, layout, y, rng)
        return X, y, X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    X = np.empty(shape, dtype, order="F" if layout == "frame-columns" else "C")
    rng.standard_normal(dtype=dtype, out=X.ravel("K"))
    X[:, :INFORMATIVE] += EFFECT * y[:, None]
    if layout == "array":
        return X, y, X.nbytes
    return pd.DataFrame(X, columns=[f"g{i}" for i in range(shape[1])], copy=False), y, X.nbytes


def build_sparse(shape, dtype, layout, y, rng):
    lines, length = shape if layout == "csr" else shape[::-1]
    filled = max(2, int(DENSITY * length))
    indices, values = np.empty((lines, filled), np.int32), np.empty((lines, filled), dtype)
    for line in range(lines):
        places = indices[line] = np.sort(rng.choice(length, filled, replace=False))
        samples, genes = (line, places) if layout == "csr" else (places, line)
        values[line] = rng.gamma(4, 0.25, filled) + EFFECT * y[samples] * (genes < INFORMATIVE)
    starts = filled * np.arange(lines + 1, dtype=np.int32)
    compressed = sparse.csr_array if layout == "csr" else sparse.csc_array
    return compressed((values.ravel(), indices.ravel(), starts), shape=shape)


def run_case(name, shape, cpu):
    """Return the seconds, the peak bytes and the bytes of the input. Needs a fresh process."""
    matrix, layout, work, classifier = name.split()
    dtype, work, classifier = MATRICES[matrix][2], WORKS[work], getattr(bg, classifier)
    watch = Stopwatch(cpu)
    with watch.cores():
        work(classifier(), *build((LEAST_SIZE, 200), dtype, layout)[:2])  # loads the compiled code
        before = psutil.Process().memory_info().rss
        X, y, size = build(shape, dtype, layout)
        seconds = watch.seconds(work, classifier(), X, y)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before, size


def main(arguments=None):
    parser = parser_for(__doc__, runs=None)
    parser.add_argument("--shrink", type=float, default=1, help="divide both dimensions by this")
    options = parser.parse_args(arguments)
    names = chosen_rows(parser, options, ROWS)
    shrink = 100 if options.tiny else options.shrink
    method = "One warm run; cv is 10-fold. Memory includes the input."
    columns = "case", "shape", "input", "time", "peak", "peak / input", "time, peak / base"
    print_heading(method, columns, options.cpu)
    measured = {}
    for name in names:
        matrix, rest = name.split(maxsplit=1)
        shape = [max(LEAST_SIZE, int(length / shrink)) for length in MATRICES[matrix][:2]]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            try:
                seconds, peak, size = fresh.submit(run_case, name, shape, options.cpu).result()
            except MemoryError as refusal:
                print_row(name, show_shape(shape), "", f"refused: {refusal}", "", "", "")
                continue
        measured[name], growth = np.array([seconds, peak]), ""
        if matrix.endswith("x10") and f"base {rest}" in measured:
            growth = ", ".join(map(show_ratio, measured[name] / measured[f"base {rest}"]))
        figures = show_bytes(size), show_seconds(seconds), show_bytes(peak), show_ratio(peak / size)
        print_row(name, show_shape(shape), *figures, growth)


if __name__ == "__main__":
    main()
