"""Clocks, memory gauges, the bridge to R and the Markdown table that the speed scripts share."""

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

PACKAGES = ("bayesgenes", "numpy", "numba", "pandas", "scikit-learn", "joblib")
ONE_CORE = dict.fromkeys(("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def parser_for(documentation, *, runs):
    """Return a parser with the options that every script takes."""
    parser = argparse.ArgumentParser(
        description=documentation, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--rows", nargs="+", default=["*"], metavar="NAME", help="only these; * is a wildcard")
    add("--list", action="store_true", help="print the names of the rows, and stop")
    add("--cpu", action="store_true", help="CPU time on one core, for a busy machine")
    add("--tiny", action="store_true", help="tiny inputs, to see that the script works")
    if runs:
        add("--runs", type=int, default=runs, help="the most runs behind a median")
        add("--rscript", nargs="*", default=["Rscript"], metavar="PATH", help="one or several")
    return parser


def chosen_rows(parser, options, names):
    """Return the names that the options ask for."""
    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no row is called {pattern!r}; --list shows the names")
    chosen = [name for name in names if any(fnmatch(name, pattern) for pattern in options.rows)]
    if options.list:
        print(*chosen, sep="\n")
        parser.exit()
    return chosen


class Stopwatch:
    """Times calls, commands and R. A call is not repeated after ``patience`` seconds in all."""

    def __init__(self, cpu, runs=1, patience=0.0, rscripts=()):
        self.cpu, self.runs, self.patience = cpu, runs, patience
        self.clock = time.process_time if cpu else time.perf_counter
        self.rscripts = [path for path in map(shutil.which, rscripts) if path]
        self.environment = os.environ | (ONE_CORE if cpu else {})

    @contextmanager
    def cores(self):
        """Keep to one core if CPU time is measured, as idle threads would add to it."""
        if self.cpu:
            with joblib.parallel_config(n_jobs=1), threadpool_limits(1):
                yield
        else:
            yield

    def seconds(self, function, *arguments):
        """Return the median time of a call. Warming up is left to the caller."""
        times = []
        while not times or (len(times) < self.runs and sum(times) < self.patience):
            start = self.clock()
            function(*arguments)
            times.append(self.clock() - start)
        return statistics.median(times)

    def backends(self):
        """Yield the name of each way to spread scikit-learn's work, while it is in force."""
        if self.cpu:
            yield "one core"
            return
        for name, backend in (("threads", "threading"), ("processes", "loky")):
            with joblib.parallel_config(backend, n_jobs=-1):
                yield name

    def command(self, arguments, folder, **environment):
        """Return the time of a command, start-up included, and its peak resident bytes."""
        used, start, peak = os.times(), time.perf_counter(), 0
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen(
                arguments, cwd=folder, env=self.environment | environment, stdout=log, stderr=log
            )
            try:
                while process.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        peak = max(peak, process.memory_info().rss)
                    time.sleep(0.005)
            finally:
                if process.poll() is None:
                    process.kill()
                    process.wait()
            if process.returncode:
                log.seek(0)
                raise RuntimeError(f"{arguments} failed:\n{log.read()}")
        cpu = sum(os.times()[2:4]) - sum(used[2:4])  # the user and system time of children
        return cpu if self.cpu else time.perf_counter() - start, peak

    def in_r(self, package, X, y):
        """Return ``{package and version: seconds}`` from the first R that has the package."""
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([y, X]).astype(np.float64).tofile(path := Path(folder, "values"))
            cores = 0 if self.cpu else joblib.cpu_count()
            job = map(str, (package, path, len(y), self.runs, self.patience, cores))
            arguments = [Path(__file__).with_name("peers.R"), *job]
            for rscript in self.rscripts:
                done = subprocess.run(
                    [rscript, *arguments], env=self.environment, capture_output=True, text=True
                )
                if done.returncode:
                    raise RuntimeError(f"{package} failed in {rscript}:\n{done.stderr}")
                if done.stdout:
                    name, seconds = done.stdout.split("\t")
                    return {name: float(seconds)}
        return {}


def peak_bytes(function, *arguments):
    """Return the most that Python, NumPy and Numba hold for a call. Tracing slows it down."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_heading(method, columns, cpu):
    """Print the hardware, the versions, the method and the head of a table."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    print(
        f"{processor}, {joblib.cpu_count()} cores, {show_bytes(psutil.virtual_memory().total)}, "
        f"{platform.system()}. Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES)
        + f".\n\n{'CPU time on one core' if cpu else 'Elapsed time on all cores'}. {method}\n"
    )
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def show_seconds(seconds):
    return f"{_rounded(1000 * seconds)} ms" if seconds < 1 else f"{_rounded(seconds)} s"


def show_bytes(size):
    return f"{_rounded(size / 1e6)} MB" if size < 1e9 else f"{_rounded(size / 1e9)} GB"


def show_ratio(ratio):
    return f"{_rounded(ratio)}×"


def show_shape(shape):
    return "{:,} × {:,}".format(*shape)


def _rounded(number):
    return f"{number:,.{0 if number >= 100 else 1 if number >= 10 else 2}f}"
