"""The reference lists every public name and no other, and the manual's links lead somewhere."""

import pkgutil
import re
from pathlib import Path

import pytest

import jaxglmm as jg
from jaxglmm import sklearn

DOCS = Path(__file__).parents[1] / "docs"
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


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_links_between_pages(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = DOCS / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
