"""What every command shares. A command is a function from its options to `Findings`."""

import inspect
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import typer
from typer.core import TyperCommand, TyperOption

from . import terminal
from .output import Output

if TYPE_CHECKING:
    from ..io.findings import Findings

Command = Callable[..., "Findings"]
OptionValue: TypeAlias = Any  # of the type that its option declares

_ARGUMENT = re.compile(r"""(?<![^ ])([a-z_]+)=('[^']*'|"[^"]*"|\w*)|^([a-z_]+)(?= must| counts from)""")
_WRITTEN = ("out", "save")  # every other path is read


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=inspect.cleandoc(help),
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def add_command(app: typer.Typer, function: Command) -> None:
    """Register it with the options of `Output`. A parameter that is a dataclass stands for its fields."""
    own = inspect.signature(function).parameters
    bundles: dict[str, OptionValue] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    bundles["output"] = Output
    fields = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}
    options = [p for name, p in own.items() if name not in bundles]
    options += [p for each in fields.values() for p in each.values()]

    def command(**given: OptionValue) -> None:
        values = {name: _as_typed(value) for name, value in given.items()}
        read = [path for name, path in values.items() if isinstance(path, Path) and name not in _WRITTEN]
        for name, bundle in bundles.items():
            values[name] = bundle(**{field: values.pop(field) for field in fields[name]})
        output = values.pop("output")
        output.check(read, values.get("save"))
        if "output" in own:
            values["output"] = output
        _run(partial(function, **values), output, {*given, "rows"})  # predict may ask for fit's --rows

    signature = inspect.Signature([option.replace(kind=option.KEYWORD_ONLY) for option in options])
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in options}
    app.command(function.__name__, cls=_OneValueEach, help=inspect.getdoc(function))(command)


class _OneValueEach(TyperCommand):
    """A command that refuses two values for an option that takes one. Typer would keep only the last."""

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        single = [option for option in self.params if isinstance(option, TyperOption) and not option.multiple]
        parser = self.make_parser(ctx)
        for option in single:
            repeatable = copy(option)
            repeatable.multiple = True
            repeatable.add_to_parser(parser, ctx)  # in the place of the original
        given, _, _ = parser.parse_args(list(args))
        for option in single:
            values = list(dict.fromkeys(given.get(str(option.name), ())))
            if len(values) < 2:
                continue
            if option.is_flag:
                ctx.fail(f"Give {option.opts[0]} or {option.secondary_opts[0]}, not both.")
            ctx.fail(f"{option.opts[0]} takes one value here, but got {values[0]!r} and {values[1]!r}.")
        return super().parse_args(ctx, args)


def _as_typed(value: OptionValue) -> OptionValue:
    """Text in the form that files are read in, although an ASCII locale hands over raw bytes."""
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    if isinstance(value, Path):  # the shell leaves the ~ of --out=~/name
        return Path(os.path.expanduser(value))
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFC", value.encode(errors="surrogateescape").decode(errors="replace"))


def _run(work: Callable[[], "Findings"], output: Output, names: Collection[str]) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)

        def warned() -> list[str]:
            return list(dict.fromkeys(with_flags(str(each.message), names) for each in caught))

        try:
            with terminal.working("Compiling and fitting"):
                from ..runtime.cache import enable_cache

                enable_cache()
                findings = work()
                sections = [with_flags(s, names) if isinstance(s, str) else s for s in findings.sections]
                findings = replace(findings, sections=sections, warnings=warned())
                output.write(findings)  # first, so that a closed pipe loses no file
            output.print(findings)
        except ValueError as error:
            raise ValueError(with_flags(str(error), names)) from error
    for message in warned():
        terminal.note(f"warning: {message}")
    for path in output.out or ():
        terminal.note(f"Wrote {path}")


def with_flags(message: str, names: Collection[str]) -> str:
    """The library's `firth=True`, `decimal=','` and `n_agq must` in the command line's spelling."""

    def flag(match: re.Match[str]) -> str:
        name = match[1] or match[3]
        value = match[2]
        if name not in names:
            return match[0]
        spelt = "--" + name.replace("_", "-")
        if value == "False":
            return f"no {spelt}"
        return spelt if value in (None, "", "True") else f"{spelt} {value}"

    return re.sub(r"See \.(table|status)\S*", "The tables give each status.", _ARGUMENT.sub(flag, message))
