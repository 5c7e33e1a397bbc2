"""No module imports itself by any route, and `Fit` shows only what the manual does."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import jaxglmm as jg

PACKAGE = Path(jg.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(name):
    """Wherever the import stands: at the top, in a function or under TYPE_CHECKING."""
    package = name.split(".") if MODULES[name].name == "__init__.py" else name.split(".")[:-1]
    found = set()
    for node in ast.walk(ast.parse(MODULES[name].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else []
            home = ".".join([*start, *filter(None, [node.module])])
            found |= {f"{home}.{a.name}" if f"{home}.{a.name}" in MODULES else home for a in node.names}
    return found & set(MODULES) - {name}


def test_no_import_cycle():
    graph = {name: imported_by(name) for name in MODULES}
    assert "jaxglmm.model.problem" in graph["jaxglmm.fitting.solve"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)  # a cycle raises, and is named


def test_every_public_attribute_of_a_fit_or_model_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    names = [name for face in (jg.Fit, jg.Model) for name in dir(face) if not name.startswith("_")]
    assert [name for name in names if f"`{name}" not in manual and f".{name}" not in manual] == []
