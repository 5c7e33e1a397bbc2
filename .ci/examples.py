"""Run every Python block of the README and the docs: `pytest .ci/examples.py`, or `-k lasso` for one page.

A page's blocks share one namespace, and run in order in an empty folder.
"""

import re
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXGLMM_CACHE_DIR", str(tmp_path))
    plt.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback names the page's own line
        exec(compile(padding + textwrap.dedent(block[1]), page, "exec"), namespace)
    plt.close("all")


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, *sys.argv[1:]]))
