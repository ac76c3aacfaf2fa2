import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from bayesgenes.io.writes import write_together


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize(
    ("call", "failing_call"), [*product(["fsync", "replace"], [1, 2, 3]), ("replace", 4)]
)
def test_a_failure_leaves_earlier_files_whole(tmp_path, monkeypatch, failure, call, failing_call):
    write_together(tmp_path, {"a": "old a", "c": "old c", "gone": "old", "other": "other"})
    before, real, calls = contents(tmp_path), getattr(os, call), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise failure
        real(*arguments)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises(failure):
        write_together(tmp_path, {"gone": None, "never": None, "a": "new", "b": "new", "c": "new"})
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    write_together(tmp_path, {"a": "new"})
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
    assert contents(tmp_path) == {"a": "new"}


def test_none_removes_a_file_from_any_thread(tmp_path):
    write_together(tmp_path, {"a": "old", "gone": "old", "other": "other"})
    with ThreadPoolExecutor() as pool:
        pool.submit(write_together, tmp_path, {"a": "new", "gone": None, "never": None}).result()
    assert contents(tmp_path) == {"a": "new", "other": "other"}


KILLED = """
import os, pathlib, sys, threading, time
from bayesgenes.io.writes import write_together

def replace(*paths, real=os.replace):
    real(*paths)
    os.kill(os.getpid(), int(sys.argv[2]))

os.replace = replace
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
write_together(pathlib.Path(sys.argv[1]), {"a": "new", "b": "new", "gone": None})
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_between_two_renames_kills_after_the_last(tmp_path, name):
    write_together(tmp_path, {"a": "old", "b": "old", "gone": "old"})
    stop = signal.Signals[name]
    run = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path, str(stop.value)],
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # nohup would have it ignored
    )
    assert run.returncode == -stop
    assert contents(tmp_path) == {"a": "new", "b": "new"}
