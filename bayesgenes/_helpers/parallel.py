"""Run independent tasks through joblib, with progress, on the outermost loop only."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# joblib polls its workers every 10 ms, so shorter work than this is quicker without it.
SERIAL_SECONDS = 0.03
# More threads than this mostly wait for the GIL.
MOST_DEFAULT_THREADS = 8
PROGRESS_DELAY_SECONDS = 1.0

_state = threading.local()


def run_tasks(
    function: Callable[[Any, Task], Outcome],
    shared: Any,
    tasks: Sequence[Task],
    n_jobs: int | None,
    description: str,
) -> list[Outcome]:
    """Return ``[function(shared, task) for task in tasks]``, computed in parallel.

    Threads are used unless ``joblib.parallel_config`` names another backend. ``n_jobs=None``
    means what that configuration says, or else every core. A call made from inside a task runs
    serially and silently. On a terminal, work that lasts over a second shows the time left.
    """
    if getattr(_state, "inside_task", False):
        return [function(shared, task) for task in tasks]

    backend, configured = get_active_backend(prefer="threads")
    threads = isinstance(backend, ThreadingBackend)
    if n_jobs is None:
        n_jobs = configured or (min(joblib.cpu_count(), MOST_DEFAULT_THREADS) if threads else -1)
    workers = backend.effective_n_jobs(n_jobs)

    outcomes: list[Outcome] = []
    with progress(len(tasks), description) as bar:
        if workers == 1 or len(tasks) == 1 or (threads and len(tasks) > 2 * workers):
            deadline = time.perf_counter() + SERIAL_SECONDS
            while len(outcomes) < len(tasks) and (workers == 1 or time.perf_counter() < deadline):
                outcomes.append(_run(function, shared, tasks[len(outcomes)]))
                bar.update()
        if remaining := tasks[len(outcomes) :]:
            parallel = joblib.Parallel(n_jobs, prefer="threads", return_as="generator")
            with _blas().limit(limits=1, user_api="blas"):
                for outcome in parallel(
                    joblib.delayed(_run)(function, shared, task) for task in remaining
                ):
                    outcomes.append(outcome)
                    bar.update()
    return outcomes


@contextmanager
def progress(total: int, description: str) -> Iterator[tqdm]:
    """Show a bar on a terminal once work has lasted a while, unless it is part of a task."""
    hidden = True if getattr(_state, "inside_task", False) else None
    with tqdm(
        total=total, desc=description, disable=hidden, delay=PROGRESS_DELAY_SECONDS, leave=False
    ) as bar:
        yield bar


def _run(function: Callable[[Any, Task], Outcome], shared: Any, task: Task) -> Outcome:
    _state.inside_task = True
    try:
        return function(shared, task)
    finally:
        _state.inside_task = False


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()
