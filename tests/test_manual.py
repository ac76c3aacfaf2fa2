"""Check every snippet of the manual against its output, and run the short examples."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import bayesgenes as bg

ROOT = Path(__file__).parent.parent
MANUAL = runpy.run_path(str(ROOT / "examples" / "manual.py"))


@pytest.mark.examples
@pytest.mark.parametrize("page", MANUAL["PAGES"], ids=lambda page: str(page.relative_to(ROOT)))
def test_snippets_print_what_the_page_shows(page):
    assert MANUAL["run"](page) == page.read_text("utf-8"), "Run examples/manual.py, and re-read."


def test_a_stale_output_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n\nProse.\n")
    assert MANUAL["run"](page) == page.read_text().replace("3", "2")


@pytest.mark.examples
@pytest.mark.parametrize(
    "command",
    [
        ["new_score.py"],
        ["new_search.py"],
        ["methods_paper.py"],
        ["benchmarks/honesty.py", "--draws", "1"],
        ["benchmarks/planning.py", "--draws", "1"],
        ["benchmarks/search.py", "real", "--runs", "1"],
        ["benchmarks/likelihoods.py", "ranking", "--repeats", "1"],
    ],
    ids=str,
)
def test_examples_run_and_report(command, tmp_path):
    script = [sys.executable, ROOT / "examples" / command[0], *command[1:]]
    assert subprocess.run(script, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout.strip()


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    listed = set(re.findall(r"^::: bayesgenes\.(\w+)", reference, re.MULTILINE))
    assert listed >= set(bg.__all__)
