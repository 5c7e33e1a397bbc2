"""Every public function and method documents each of its arguments, and its result."""

import inspect
import pkgutil
import re
import typing
from functools import cached_property

from test_reference import LISTED

# Their attributes serve the kernels. Users only build them, and call what the reference lists.
OPAQUE = ("Family", "Link", "Parameter")
KERNELS = ("jaxglmm.core", "jaxglmm.families")
BUILT_BY_USERS = [f"jaxglmm.{name}" for name in ("Model", *OPAQUE)] + [n for n in LISTED if ".sklearn." in n]


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("jaxglmm.")


def result_class(function):
    """The class of ours that a function says it returns, if any."""
    result = inspect.signature(function).return_annotation
    if isinstance(result, str):
        result = inspect.unwrap(function).__globals__.get(result)
    return [part for part in (result, *typing.get_args(result)) if inspect.isclass(part) and is_ours(part)]


def public_functions():
    """Those in the reference, and the methods of its classes and of whatever any of these returns."""
    found = {}
    seen = set()
    waiting = [pkgutil.resolve_name(name) for name in sorted(LISTED) if not name.startswith(KERNELS)]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, cached_property):  # an attribute, which newer Pythons count as a routine of ours
            continue
        if not (inspect.isclass(thing) or inspect.isroutine(thing)) or not is_ours(thing) or thing in seen:
            continue
        seen.add(thing)
        if inspect.isroutine(thing):
            found[f"{thing.__module__}.{thing.__qualname__}"] = thing
            waiting += result_class(thing)
        elif thing.__name__ not in OPAQUE:
            waiting += [
                method for name, method in inspect.getmembers(thing, inspect.isroutine) if name[0] != "_"
            ]
    return found


def faults(function):
    text = inspect.getdoc(function) or ""
    signature = inspect.signature(function)
    names = list(signature.parameters)
    if names and (names[0] == "self" or is_fit_method(function)):
        names = names[1:]
    section = re.search(r"^Args:\n((?: .*\n?)+)", text, re.MULTILINE)
    described = re.findall(r"^    \**(\w+):", section[1], re.MULTILINE) if section else []
    found = [f"{name} is not under Args" for name in names if name not in described]
    found += [f"{name} is no argument" for name in described if name not in signature.parameters]
    has_result = not inspect.isclass(function) and signature.return_annotation not in (None, "None")
    if has_result and not re.search(r"^(Returns|Yields):", text, re.MULTILINE):
        found.append("no Returns")
    return found


def is_fit_method(function):
    """`Fit` borrows most of its methods from functions, whose first argument is then the fit itself."""
    return function in vars(pkgutil.resolve_name("jaxglmm.Fit")).values()


def test_the_check_finds_each_fault():
    def careless(a, b, **options) -> int:
        """Add.

        Args:
            a: a number, unlike
                b: which is only mentioned.
            c: gone.
        """

    assert faults(careless) == [
        "b is not under Args",
        "options is not under Args",
        "c is no argument",
        "no Returns",
    ]


def test_arguments_and_results_are_documented():
    functions = public_functions() | {name: pkgutil.resolve_name(name) for name in BUILT_BY_USERS}
    assert len(functions) > 120
    found = [
        f"{name}: {', '.join(faults(function))}" for name, function in functions.items() if faults(function)
    ]
    assert not found, "\n".join(sorted(found))
