"""Work that is spread over machines, interrupted, or too large."""

import _thread
import os
import signal
import threading
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

import bayesgenes as bg
from bayesgenes._helpers.parallel import _one_blas_thread, run_tasks


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as local,
        local.get_client() as client,
    ):
        yield client


def test_a_dask_cluster_gives_the_same_results(cluster):
    data = bg.simulate(n_samples=40, n_genes=300, gross_errors=0.02)

    def everything(**jobs):
        classifier = bg.NaiveBayes(k=5)
        return [
            bg.cross_validate(classifier, data.X, data.y, **jobs).probabilities,
            bg.rsn(data.X, data.y, n_permutations=19, **jobs).genes,
            bg.permutation_test(classifier, data.X, data.y, n_permutations=5, **jobs).to_frame(),
            bg.robustness.contamination_study(
                data.X, data.y, ["mean-sd", "thompson"], rates=[0, 0.05], repeats=2, k=5, **jobs
            ).table.drop(columns="seconds"),
        ]

    with joblib.parallel_config(backend="dask"):
        spread = everything()
    for found, expected in zip(spread, everything(n_jobs=1), strict=True):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_dask_gets_the_matrix_once_and_uses_both_workers(cluster):
    sender, sent = os.getpid(), []

    class Matrix:
        def __reduce__(self):
            sent.append(os.getpid() == sender)
            return np.zeros, (3,)

    def where(shared, task):
        threading.Event().wait(0.1)
        return os.getpid()

    with joblib.parallel_config(backend="dask"):
        workers = set(run_tasks(where, Matrix(), range(32), None, "tasks"))
    assert sent == [True]
    assert len(workers - {sender}) == 2


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_all_cores_are_used_unless_joblib_is_told_otherwise():
    together = threading.Barrier(2, timeout=30)
    assert sorted(run_tasks(lambda *_: together.wait(), None, range(2), None, "tasks")) == [0, 1]
    with joblib.parallel_config(n_jobs=1):
        threads = run_tasks(lambda *_: threading.get_ident(), None, range(2), None, "tasks")
    assert set(threads) == {threading.get_ident()}


def test_ctrl_c_stops_the_tasks_that_are_running(request):
    stopped, both_running, finished = threading.Semaphore(0), threading.Barrier(2), []
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))

    def endless(shared, task):
        if both_running.wait() == 0:
            _thread.interrupt_main()
        try:
            run_tasks(lambda *_: threading.Event().wait(0.01), None, range(6000), None, "inner")
            finished.append(task)
        finally:
            stopped.release()

    with pytest.raises(KeyboardInterrupt):
        run_tasks(endless, None, range(2), 2, "outer")
    assert stopped.acquire(timeout=30)
    assert stopped.acquire(timeout=30)
    assert not finished


@pytest.mark.parametrize("order", ["C", "F"])
def test_cross_validation_needs_at_most_twice_the_input_again(order, monkeypatch):
    # The limits are scaled down with the matrix, so that it counts as large.
    monkeypatch.setattr("bayesgenes._helpers.memory.SMALL", 2**20)
    monkeypatch.setattr("bayesgenes.data.rows.CELLS_PER_BLOCK", 2**18)
    X = np.asarray(np.random.default_rng(0).standard_normal((2000, 6000), np.float32), order=order)
    y, classifier = np.arange(2000) % 2, bg.NaiveBayes(k=10)
    X[:, 77] += y
    classifier.fit(X[:50], y[:50])  # compiling takes memory too
    tracemalloc.start()
    run = bg.cross_validate(classifier, X, y, cv=5, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes
    assert run.error < 0.35


def test_work_that_cannot_fit_is_refused_with_its_size():
    X = sparse.csc_array(([1.0, 2.0], ([0, 1], [0, 0])), shape=(400_000, 1_000_000))
    score = bg.gene_score(lambda X, y: X.mean(axis=0))
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB, and only [\d,.]+ GB is free"):
        bg.select(X, np.arange(400_000) % 2, k=1, scoring=score, outliers=None)


def test_calls_that_overlap_leave_the_blas_threads_as_they_were():
    before, first, second = threadpool_info(), _one_blas_thread(), _one_blas_thread()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert threadpool_info() == before
