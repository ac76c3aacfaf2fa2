"""Run the manual's snippets, and write what they print and draw back into it.

    python examples/manual.py [PAGE ...]

A ``text`` block directly under a snippet holds its output, and a picture there holds its figure.
The tutorials' ``sh`` blocks are run too. The tests fail if a page's output is out of date.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
SNIPPET = re.compile(
    r"^(?P<block>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)"
    r"(?P<output>\n```text\n.*?^```\n)?(?P<image>\n!\[[^\n]*\]\((?P<picture>[^\n]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def run(page, draw=False):
    """Run a page from top to bottom in an empty folder, and return it with today's output."""
    namespace = {"__name__": "snippets"}

    def refresh(snippet):
        if snippet["language"] == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(compile(snippet["code"], page, "exec"), namespace)
            printed = stream.getvalue()
        elif page.parent.name == "tutorials":
            command = [sys.executable, "-m", *shlex.split(snippet["code"].replace("\\\n", ""))]
            printed = subprocess.check_output(command, encoding="utf-8")
        else:
            return snippet[0]
        if draw and snippet["picture"] and plt.get_fignums():
            plt.savefig("figure.png", dpi=90, bbox_inches="tight")
            Image.open("figure.png").convert("RGB").quantize(64).save(
                page.parent / snippet["picture"]
            )
        plt.close("all")
        printed = re.sub(r" +$", "", printed.rstrip(), flags=re.MULTILINE)
        output = f"\n```text\n{printed}\n```\n" if snippet["output"] else ""
        return snippet["block"] + output + (snippet["image"] or "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return SNIPPET.sub(refresh, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(run(page, draw=True), "utf-8")
