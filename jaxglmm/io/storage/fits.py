"""A GLM or a mixed model, one or a batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...design import Spec
from ...families import Likelihood
from ...inference.estimates import Computed, Estimates, Robust
from ...links import LinkLike
from ...model.description import Description, RowFacts
from ...model.options import Options
from ...model.problem import Problem
from ...model.solution import Solution
from ...model.structure import Covariances
from ...numerics.status import Status
from ...runtime import pad
from . import effects, facts, likelihoods, rows
from .effects import Effects
from .values import Entry, listed

STATUSES = ("converged", "singular", "boundary", "approximation_failed", "not_converged", "separation")
_SETTINGS = ("n_agq", "curvature", "reml", "information", "n_starts", "firth", "test")
_CURVATURES = ("observed", "expected")


def header(spec: Spec | None, columns: tuple[str, ...], size: int | None) -> dict[str, Any]:
    """What every kind of result starts with. `size` is None for one fit."""
    if size == 0:
        raise ValueError("The batch has no members, so there is nothing to save.")
    return {"members": size, "columns": list(columns), "design": spec.to_json() if spec else None}


def read_header(stored: Entry) -> tuple[Spec | None, tuple[str, ...], int, bool]:
    """The spec, the columns, the number of members and whether they are a batch."""
    spec = Spec.from_json(stored["design"].value) if stored["design"] else None
    columns, members = stored["columns"].texts(), stored["members"]
    stored["columns"].require(spec is None or spec.columns == columns, "match the formula")
    return spec, columns, members.whole(1) if members else 1, bool(members)


def _dispersion_name(likelihood: Likelihood) -> str:
    return "log_dispersion" if likelihood.family.has_scale else "dispersion"


def to_json(fit: Estimates, with_rows: bool) -> dict[str, Any]:
    found, free = fit.solution, fit.likelihood.link.free
    places = effects.file_order(fit.model.covariances, fit.raw.p, found.x.shape[1])
    return {
        **header(fit.spec, fit.columns, fit.size if fit.batched else None),
        **likelihoods.to_json(fit.likelihood),
        "settings": {name: listed(getattr(fit.options, name)) for name in _SETTINGS},
        "status": np.atleast_1d(fit.status).tolist(),
        "nobs": listed(fit.model.rows_used),
        "loglik": listed(found.loglik),
        "coefficients": listed(fit.raw.beta),
        "aliased": listed(found.aliased),
        "separating_direction": listed(found.direction),
        "undetermined": listed(found.undetermined),
        "redundant_variances": listed(found.redundant),
        "link_estimates": listed(fit.raw.extra[:, : len(free)]),
        _dispersion_name(fit.likelihood): listed(fit.raw.extra[:, -1])
        if fit.likelihood.family.extras
        else None,
        "covariance": listed(found.covariance[:, places[:, None], places]),
        "robust": None
        if fit.robust is None
        else {
            "description": fit.robust.description,
            "clusters": listed(fit.robust.clusters),
            "model_covariance": listed(fit.robust.model_covariance),
        },
        "random": effects.to_json(fit),
        "fitting": {
            "curvature": np.atleast_1d(fit.curvature).tolist(),
            "nodes": listed(found.nodes),
            "integrated": list(fit.model.integrated),
            "laplace_error": listed(found.error),
            "laplace_move": listed(found.move),
            "eta_unit": listed(found.unit),
            "optima": listed(found.optima),
        },
        "training": facts.to_json(fit),
        "rows": rows.to_json(fit.training.inputs, fit.model.frame) if with_rows else None,
    }


def from_json(stored: Entry, link: LinkLike | None) -> Estimates:
    spec, columns, size, batched = read_header(stored)
    nobs, likelihood = stored["nobs"].wholes(size), likelihoods.from_json(stored, link, size)
    factors, options = effects.from_json(stored["random"], spec, size), _options(stored["settings"])
    row_facts = RowFacts()
    computed = Computed()
    robust = _robust(stored["robust"], size, len(columns) + len(likelihood.extras), factors)
    problem = frame = held = None
    slopes: list[Any] = []
    padded = [len(f.group.levels) for f in factors]
    if stored["rows"]:
        inputs, frame = rows.from_json(stored["rows"], likelihood, spec, factors, size, len(columns))
        problem = Problem.of(replace(inputs, batched=batched), options)
        stored["nobs"].require(nobs == problem.inputs.nobs, "count the rows")
        frame = frame and replace(frame, n_dropped=stored["training"]["n_dropped"].whole())
        if problem.layout:
            factors, slopes, held = effects.on_scalings(factors, problem.layout.covariances)
            padded = [problem.layout.structure.levels[k] for k in np.argsort(held.order)]
            problem = replace(problem, layout=replace(problem.layout, covariances=held))
    else:
        row_facts, computed = facts.from_json(stored, factors, size, len(columns))
        if factors:
            first = [[f.group.name for f in factors].index(name) for name in row_facts.integrated]
            held = effects.covariances_of(factors, tuple(dict.fromkeys([*first, *range(len(factors))])))
    solution = _solution(stored, likelihood, factors, size, len(columns))
    if held is not None:
        solution = _in_kernel_order(solution, held, slopes, padded)
    groups = tuple(f.group for f in factors)
    model = Description(
        likelihood, options, columns, groups, held, nobs, batched, spec, problem, frame, row_facts
    )
    return Estimates(model, solution, computed, robust)


def _options(stored: Entry) -> Options:
    values = {name: stored[name].value for name in _SETTINGS}
    values |= {name: stored[name].flag() for name in ("reml", "firth")}
    return Options(**values).checked()


def _robust(stored: Entry, size: int, m: int, factors: list[Effects]) -> Robust | None:
    if not stored:
        return None
    stored.require(not factors, "be null in a mixed model")
    clusters = stored["clusters"].wholes(size) if stored["clusters"] else None
    return Robust(stored["description"].text(), stored["model_covariance"].numbers(size, m, m), clusters)


def read_statuses(stored: Entry, size: int) -> np.ndarray:
    return np.array(STATUSES)[stored.choices(STATUSES, size)]


def _solution(stored: Entry, likelihood: Likelihood, factors: list[Effects], size: int, p: int) -> Solution:
    """With the factors in the file's order."""
    parts = [stored["coefficients"].numbers(size, p), *(f.triangle[:, f.free] for f in factors)]
    parts.append(stored["link_estimates"].numbers(size, len(likelihood.link.free)))
    if likelihood.family.extras:
        parts.append(stored[_dispersion_name(likelihood)].numbers(size)[:, None])
    x, fitting = np.hstack(parts), stored["fitting"]
    status = np.array([Status[name] for name in read_statuses(stored["status"], size)], np.int8)
    stored["coefficients"].require(np.isfinite(x[status == Status.converged]), "be finite in a converged fit")
    mixed_only = np.isin(status, (Status.singular, Status.approximation_failed))
    stored["status"].require(bool(factors) or ~mixed_only, "suit a GLM")
    return Solution(
        x=x,
        covariance=stored["covariance"].numbers(size, x.shape[1], x.shape[1]),
        loglik=stored["loglik"].numbers(size),
        status=status,
        aliased=stored["aliased"].flags(size, p),
        looseness=np.full(size, np.nan),  # only the search reads it
        modes=tuple(f.standardised for f in factors),
        unit=fitting["eta_unit"].numbers(size),
        direction=stored["separating_direction"].finite(size, p),
        undetermined=stored["undetermined"].flags(size, p),
        redundant=stored["redundant_variances"].wholes(size, below=x.shape[1] + 1),
        expected=fitting["curvature"].choices(_CURVATURES, size) > 0,
        nodes=fitting["nodes"].wholes(size, least=1, below=2**15).astype(np.int16),
        error=fitting["laplace_error"].numbers(size),
        move=fitting["laplace_move"].numbers(size),
        optima=fitting["optima"].numbers(size, None, 1 + p),
    )


def _in_kernel_order(
    found: Solution, held: Covariances, slopes: list[np.ndarray], padded: list[int]
) -> Solution:
    """`slopes` are those of each triangle in the one that the file's covariance describes."""
    covariance, start = found.covariance, found.aliased.shape[1]
    for slope in slopes:
        own = slice(start, start := start + slope.shape[-1])
        if slope.ndim > 2:
            covariance[:, own] = slope @ covariance[:, own]
            covariance[:, :, own] = covariance[:, :, own] @ slope.swapaxes(1, 2)
    back = np.argsort(effects.file_order(held, found.aliased.shape[1], found.x.shape[1]))
    return found._replace(
        x=found.x.take(back, 1),
        covariance=covariance.take(back, 1).take(back, 2),
        modes=tuple(pad(found.modes[f], (*found.modes[f].shape[:2], padded[f])) for f in held.order),
    )
