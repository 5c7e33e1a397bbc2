"""A digest of all that decides a study's results, so that another study's folder is recognised."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from numbers import Number
from types import CodeType, FunctionType

import numpy as np
import pandas as pd

from ...families import Family
from ...links.snapshot import Snapshot
from .samples import Sample

_PACKAGE = __name__.partition(".")[0] + "."


def fingerprint(thing: object) -> str:
    """Stored studies hold these, so what it gives for a study that could be stored must never change."""
    return hashlib.sha256(repr(_described(thing)).encode()).hexdigest()


def digest_of(samples: Sequence[Sample]) -> str:
    """A fingerprint of some replicates' data."""
    return fingerprint([[sample.shared, sample.varying] for sample in samples])


def _described(thing: object) -> object:
    """Nested lists, free of addresses, and of the last digits, which differ between machines."""
    if isinstance(thing, str | int | None):
        return thing
    if isinstance(thing, pd.DataFrame):
        return _described({name: thing[name].to_numpy() for name in sorted(thing, key=str)})
    if isinstance(thing, float | np.ndarray | np.generic | pd.Categorical):
        array = np.asarray(thing)
        with np.errstate(over="ignore"):
            plain: np.ndarray = array.astype(np.float32) if array.dtype.kind in "biuf" else array.astype(str)
        return hashlib.sha256(np.where(plain == plain, plain, plain.dtype.type(np.nan)).tobytes()).hexdigest()
    if isinstance(thing, Mapping):
        return sorted((str(name), _described(value)) for name, value in thing.items())
    if isinstance(thing, list | tuple):
        return [*map(_described, thing)]
    if isinstance(thing, Snapshot):
        return thing.digest
    if isinstance(thing, partial):
        return _described([thing.func, thing.args, thing.keywords])
    if isinstance(thing, FunctionType):
        return thing.__name__ if (thing.__module__ or "").startswith(_PACKAGE) else _numbers(thing)
    if isinstance(thing, Family) and thing.known_by_class:
        return type(thing).__name__, []
    if is_dataclass(thing):
        return type(thing).__name__, [_described(getattr(thing, part.name)) for part in fields(thing)]
    return type(thing).__name__


def _numbers(function: FunctionType) -> object:
    """The numbers that it holds or reads. A small change in one may not show in the first replicates."""
    read = inspect.getclosurevars(function)
    values = [*(function.__defaults__ or ()), *read.nonlocals.values(), *read.globals.values()]
    outside = [repr(_described(value)) for value in values if isinstance(value, Number | np.ndarray)]
    return sorted(outside), sorted(_literals(function.__code__.co_consts))


def _literals(constants: tuple[object, ...]) -> set[float]:
    """Only floats: which whole numbers count as constants depends on Python's version."""
    nested = [c for c in constants if isinstance(c, tuple)]
    nested += [c.co_consts for c in constants if isinstance(c, CodeType)]
    return {abs(c) for c in constants if isinstance(c, float)}.union(*map(_literals, nested))
