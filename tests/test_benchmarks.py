"""The speed scripts run on tiny inputs, and their tables add up. Nothing here depends on speed."""

import importlib
import inspect
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgenes as bg
from bayesgenes import cli

UNITS = {"ms": 1e-3, "s": 1, "MB": 1e6, "GB": 1e9, "×": 1}
ROUNDING = 0.02


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "benchmarks")
    return importlib.import_module


@pytest.fixture
def table_of(script, capsys):
    def run(name, *arguments):
        script(name).main(["--tiny", "--cpu", *arguments])
        printed = capsys.readouterr().out
        assert f"bayesgenes {bg.__version__}" in printed
        lines = [line[2:-2].split(" | ") for line in printed.splitlines() if line.startswith("|")]
        assert {len(cells) for cells in lines} == {len(lines[0])}
        return pd.DataFrame(lines[2:], columns=lines[0])

    return run


def numbers(cells):
    parts = (cell.replace(",", "").replace("×", " ×").split() for cell in cells)
    return np.array([float(number) * UNITS[unit] for number, unit in parts])


def test_every_job_gets_the_ratio_of_its_times(table_of):
    table = table_of("speed", "--runs", "1", "--permutations", "2", "--rscript")
    skipped = table["peer's"] == "not installed"
    assert set(table.loc[skipped, "peer"]) == {"limma", "limma-design", "sva", "glmnet", "pamr"}
    assert table["peer"].str.contains("scaled from 2 permutations").sum() == 1

    table = table[~skipped]
    assert len(table) == 24
    growth = table["times as fast"].str.endswith("as much")
    ratio = numbers(table["times as fast"].str.removesuffix(" as much"))
    speed_up = numbers(table["peer's"]) / numbers(table["bayesgenes"])
    assert ratio == pytest.approx(np.where(growth, 1 / speed_up, speed_up), rel=0.15, abs=ROUNDING)


def test_features_are_chosen_by_name_and_stand_beside_their_peers(table_of):
    rows = ["read", "GeneSelector", "cross_validate gene_score", "rsn gene_score*", "*--help"]
    table = table_of("features", "--runs", "1", "--rscript", "--rows", *rows)
    peers = ["pandas.read_table", "SelectKBest", "CalibratedClassifierCV", "", ""]
    assert list(table["fastest peer"]) == peers
    assert list(table["input"]) == ["20 × 40"] * 4 + [""]
    assert (numbers(table["memory"]) > 0).all()


def test_every_public_function_estimator_and_command_has_a_row(script):
    words = {word for name in script("features").ROWS for word in name.replace(",", "").split()}
    public = {name: getattr(bg, name) for name in bg.__all__}
    expected = {
        name
        for name, value in public.items()
        if inspect.isfunction(value) or hasattr(value, "get_params")
    }
    assert expected - words == set()
    commands = cli.main.list_commands(None)
    assert commands
    assert set(commands) - words == set()


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
def test_scale_reports_memory_as_a_multiple_of_the_input(table_of):
    table = table_of("scale", "--rows", "wide frame-columns fit NaiveBayes")
    assert list(table["shape"]) == ["40 × 8,500"]
    assert numbers(table["input"]) == pytest.approx([40 * 8500 * 8], rel=ROUNDING)
    multiple = numbers(table["peak"]) / numbers(table["input"])
    assert numbers(table["peak / input"]) == pytest.approx(multiple, rel=ROUNDING)


def test_an_unknown_row_is_refused(script, capsys):
    with pytest.raises(SystemExit):
        script("speed").main(["--rows", "nothing"])
    assert "no row is called 'nothing'" in capsys.readouterr().err


def test_peak_memory_counts_what_has_been_freed_again(script):
    assert script("measuring").peak_bytes(lambda: np.ones(10**6).sum()) == pytest.approx(8e6, 0.05)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_a_package_that_r_lacks_is_skipped(script):
    watch = script("measuring").Stopwatch(cpu=True, rscripts=["Rscript"])
    assert watch.in_r("notapackage", np.eye(4), [0, 0, 1, 1]) == {}
