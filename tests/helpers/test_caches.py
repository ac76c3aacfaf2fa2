import os
import runpy
import subprocess
import sys
import tempfile

import numba
import pytest

from bayesgenes._helpers.caches import private_folder

LOOP = """
from bayesgenes._helpers.arrays import compiled

@compiled
def double(x):
    return 2 * x
"""

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def run_loop(tmp_path, monkeypatch):
    """Define and call a compiled function, and return whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "loop.py").write_text(LOOP)

    def run():
        double = runpy.run_path(str(tmp_path / "loop.py"), run_name="__main__")["double"]
        assert double(2) == 4
        return bool(double.stats.cache_hits)

    private_folder.cache_clear()
    yield run
    private_folder.cache_clear()


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    # Permissions do not bind root, but nobody can make a folder in place of a file.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "PYTENSOR_FLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_cache_is_made_again(run_loop, tmp_path, suffix, kept):
    assert not run_loop()
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert [run_loop(), run_loop()] == [False, True]


@posix
def test_a_read_only_install_and_home_get_a_private_cache(run_loop, read_only, tmp_path):
    assert [run_loop(), run_loop()] == [False, True]
    (folder,) = tmp_path.glob("bayesgenes-*")
    assert folder.stat().st_mode & 0o777 == 0o700


@posix
def test_with_nowhere_to_write_there_is_no_cache(run_loop, read_only, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "home"))
    assert [run_loop(), run_loop()] == [False, False]


@posix
def test_a_folder_that_others_can_write_to_is_not_used(run_loop, read_only, tmp_path):
    shared = tmp_path / f"bayesgenes-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert [run_loop(), run_loop()] == [False, True]
    assert not any(shared.iterdir())


@posix
def test_pymc_is_imported_with_a_read_only_home(read_only, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = """
import os, bayesgenes as bg
bg.robustness.compare
import pytensor
assert "XDG_CACHE_HOME" not in os.environ
assert os.access(pytensor.config.compiledir, os.W_OK)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
