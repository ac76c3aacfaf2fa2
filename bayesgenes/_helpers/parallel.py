"""Run independent tasks in parallel, with progress, on the outermost loop only."""

import operator
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

# Light tasks run alone for this long, to see if threads are worth starting.
SERIAL_SECONDS = 0.03
# Tasks shorter than this are mostly Python, and threads would only queue for the GIL.
SHORTEST_THREADED_SECONDS = 0.0005
# More threads than this mostly wait for the GIL.
MOST_DEFAULT_THREADS = 8
# A process rebuilds what tasks share (sums, sorted genes) for each batch, so batches are few.
BATCHES_PER_PROCESS = 8
PROGRESS_DELAY_SECONDS = 1.0

_current = threading.local()
_limiting, _limits = threading.Lock(), list[Any]()


def run_tasks(
    function: Callable[[Any, Task], Outcome],
    shared: Any,
    tasks: Sequence[Task],
    n_jobs: int | None,
    description: str,
    heavy: bool = False,
) -> list[Outcome]:
    """Return ``[function(shared, task) for task in tasks]``, computed in parallel.

    Threads are used unless ``joblib.parallel_config`` names another backend. ``n_jobs=None``
    means what that configuration says, or else every core. A call made from inside a task runs
    serially and silently. On a terminal, work that lasts over a second shows the time left.
    Tasks that are ``heavy`` with arithmetic go to threads at once.
    """
    if outer := getattr(_current, "job", None):
        return [function(shared, task) for task in outer.until_over(tasks)]

    # Asked for threads, joblib reports one job where none was configured, so it is asked twice.
    backend, configured = get_active_backend(prefer="threads")[0], get_active_backend()[1]
    threads = isinstance(backend, ThreadingBackend)
    if n_jobs is None:
        n_jobs = configured or (min(_cores(), MOST_DEFAULT_THREADS) if threads else -1)
    workers = backend.effective_n_jobs(n_jobs) if len(tasks) > 1 else 1

    job, outcomes = _Job(function, shared), list[Outcome]()
    # One BLAS thread for each task, however many workers there are, so that results are the same.
    with progress(len(tasks), description) as bar, _one_blas_thread():
        start = time.perf_counter()

        def quicker_alone() -> bool:
            allowed = SERIAL_SECONDS + SHORTEST_THREADED_SECONDS * len(outcomes)
            light = threads and not heavy and len(tasks) > 2 * workers
            return light and time.perf_counter() - start < allowed

        while len(outcomes) < len(tasks) and (workers == 1 or quicker_alone()):
            outcomes += _run(job, [tasks[len(outcomes)]])
            bar.update()
        if rest := tasks[len(outcomes) :]:
            try:
                if threads:
                    batches = _on_threads(partial(_run, job), [[task] for task in rest], workers)
                else:
                    size = -(-len(rest) // (BATCHES_PER_PROCESS * workers))
                    parts = (rest[i : i + size] for i in range(0, len(rest), size))
                    mode = "generator" if backend.supports_return_generator else "list"
                    parallel = joblib.Parallel(n_jobs, prefer="threads", return_as=mode)
                    batches = parallel(joblib.delayed(_run)(job, part) for part in parts)
                for batch in batches:
                    outcomes += batch
                    bar.update(len(batch))
            finally:
                job.over = True
    return outcomes


def side_by_side(function: Callable[[Task], Outcome], parts: Sequence[Task]) -> list[Outcome]:
    """Map over the parts of one array, on as many threads as BLAS may use: one, inside a task."""
    if len(parts) > 1 and not getattr(_current, "job", None):
        allowed = [library.num_threads for library in _blas().lib_controllers]
        if (workers := min(*allowed, _cores(), MOST_DEFAULT_THREADS)) > 1:
            with _one_blas_thread():
                jobs = [partial(copy_context().run, function, part) for part in parts]
                return list(_on_threads(operator.call, jobs, workers))
    return list(map(function, parts))


def _on_threads(
    function: Callable[[Task], Outcome], tasks: Sequence[Task], workers: int
) -> Iterator[Outcome]:
    """joblib polls its threads every 10 ms, which is longer than much of this work takes."""
    # An estimator with an n_jobs of its own is kept to threads, as it would be under joblib.
    pool = ThreadPoolExecutor(workers, initializer=joblib.parallel_config, initargs=("threading",))
    try:
        for future in [pool.submit(function, task) for task in tasks]:
            while not wait([future], timeout=0.1).done:  # an endless wait may not notice Ctrl-C
                pass
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def progress(total: int, description: str) -> Iterator[Any]:
    """Give a bar to ``update``. It shows on a terminal, after a while, unless inside a task."""
    if job := getattr(_current, "job", None):
        yield job
        return
    with tqdm(
        total=total, desc=description, disable=None, delay=PROGRESS_DELAY_SECONDS, leave=False
    ) as bar:
        try:
            yield bar
        except SystemError as error:
            # Numba reports Ctrl-C like this if it comes while a loop is handing back its arrays.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause if isinstance(cause, KeyboardInterrupt) else error from None


@dataclass(eq=False)
class _Job:
    """What all tasks share. Threads cannot be killed, so after Ctrl-C they notice ``over``."""

    function: Callable[[Any, Any], Any]
    shared: Any
    over: bool = False

    def update(self, _: int = 1) -> None:
        if self.over:
            raise CancelledError

    def until_over(self, tasks: Sequence[Task]) -> Iterator[Task]:
        for task in tasks:
            self.update()
            yield task

    def __sizeof__(self) -> int:
        return 10_000  # joblib has Dask send an argument once, not with every task, if over 1 kB


def _run(job: _Job, tasks: Sequence[Any]) -> list[Any]:
    _current.job = job
    try:
        return [job.function(job.shared, task) for task in tasks]
    finally:
        _current.job = None


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of calls that overlap the last to end lifts it."""
    with _limiting:
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _limiting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_cores = cache(joblib.cpu_count)
