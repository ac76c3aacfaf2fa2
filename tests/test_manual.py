"""Run every Python snippet of the manual, and the short examples."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import bayesgenes as bg

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.examples
@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_snippets_run_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "snippets"}
    exec(compile("\n".join(SNIPPET.findall(page.read_text("utf-8"))), page, "exec"), namespace)
    assert namespace["bg"] is bg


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
