"""The reference lists every public name and no other, and the manual's links lead somewhere."""

import ast
import inspect
import json
import pkgutil
import re
import textwrap
from pathlib import Path

import pytest

import jaxglmm as jg
from jaxglmm import sklearn

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
TEXT = (DOCS / "reference.md").read_text("utf-8")
LISTED = {f"jaxglmm.{name}" for name in re.findall(r"`(?:jg|jaxglmm)\.([\w.]+)`", TEXT)}


def public(module):
    defined = [n for n, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    return [name for name in getattr(module, "__all__", defined) if not name.startswith("_")]


def test_no_public_name_is_missing():
    modules = {"": jg, "links.": jg.links, "metrics.": jg.metrics, "plots.": jg.plots, "sklearn.": sklearn}
    names = {f"jaxglmm.{prefix}{name}" for prefix, module in modules.items() for name in public(module)}
    assert len(names) > 70
    assert names - LISTED == set()


def test_every_listed_name_exists():
    assert all(pkgutil.resolve_name(name) is not None for name in LISTED)


@pytest.mark.parametrize("owner", ["Model", "Fit"])
def test_the_attributes_listed_are_the_public_ones(owner):
    attributes = {name for name in dir(getattr(jg, owner)) if not name.startswith("_")}
    assert set(re.findall(rf"`{owner}\.(\w+)`", TEXT)) == attributes


def examples():
    """The code of each page and notebook."""
    for page in PAGES:
        blocks = re.findall(
            r"^ *```py(?:thon)?\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
        )
        yield "\n".join(map(textwrap.dedent, blocks))
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        cells = json.loads(notebook.read_text("utf-8"))["cells"]
        yield "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def names_in(code):
    """The full names of what some code imports from the package, or takes from one of its modules."""
    nodes = list(ast.walk(ast.parse(code)))
    imported = {"jg": "jaxglmm"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxglmm"):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    names = set(imported.values())
    for node in nodes:
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
            first, rest = dotted.split(".", 1)
            if first in imported:
                names.add(f"{imported[first]}.{rest}")
    return names


def is_in_a_module(name):
    return "." in name and inspect.ismodule(pkgutil.resolve_name(name.rpartition(".")[0]))


def test_every_name_that_the_manual_uses_is_listed():
    names = set().union(*map(names_in, examples()))
    for page in PAGES:
        names |= {
            f"jaxglmm.{n}" for n in re.findall(r"`(?:jg|jaxglmm)\.(\w[\w.]*\w)", page.read_text("utf-8"))
        }
    assert {"jaxglmm.design.build", "jaxglmm.core.glm.fit", "jaxglmm.studies.ultrasound.simulated"} <= names
    unlisted = filter(is_in_a_module, names - LISTED)
    assert [name for name in unlisted if not inspect.ismodule(pkgutil.resolve_name(name))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
