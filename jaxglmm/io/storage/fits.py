"""A GLM or a mixed model, one or a batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...inference.estimates import Computed, Estimates, Robust
from ...model.description import Description, RowFacts
from ...model.options import Options
from ...model.problem import Problem
from ...model.solution import Solution
from ...numerics.status import Status
from ...runtime import pad
from . import effects, facts, rows
from .effects import Effects
from .header import HEADER
from .kinds import ANYTHING, codes, finite, flags, maybe, numbers, texts, wholes
from .schema import Constraint, Field, Parts, Schema, record, require

_SETTINGS = record(
    *(Field(name, ANYTHING) for name in ("n_agq", "curvature", "information", "n_starts", "test")),
    Field("reml", flags()),
    Field("firth", flags()),
    into=Options,
)
_ROBUST = record(
    Field("description", texts()),
    Field("clusters", maybe(wholes("B"))),
    Field("model_covariance", numbers("B m m")),
    into=Robust,
)
FIELDS = (
    *HEADER,
    Field("settings", _SETTINGS.to(Options.checked), "model.options"),
    Field("status", codes("B", [status.name for status in Status], np.int8), "solution.status"),
    Field("nobs", wholes("B"), "model.rows_used"),
    Field("loglik", numbers("B"), "solution.loglik"),
    Field("coefficients", numbers("B p")),
    Field("aliased", flags("B p"), "solution.aliased"),
    Field("separating_direction", finite("B p"), "solution.direction"),
    Field("undetermined", flags("B p"), "solution.undetermined"),
    Field("link_estimates", numbers("B _")),
    Field("family_estimates", numbers("B _")),
    Field("covariance", numbers("B m m"), "solution.covariance"),
    Field("redundant_variances", wholes("B"), "solution.redundant"),
    Field("random", effects.RANDOM),
    Field("robust", maybe(_ROBUST)),
    Constraint("robust", "be null in a mixed model", lambda found: not (found.robust and found.random)),
    Field("fitting.curvature", codes("B", ["observed", "expected"], bool), "solution.expected"),
    Field("fitting.nodes", wholes("B", least=1, dtype=np.int16), "solution.nodes"),
    Field("fitting.laplace_error", numbers("B"), "solution.error"),
    Field("fitting.laplace_move", numbers("B"), "solution.move"),
    Field("fitting.eta_unit", numbers("B"), "solution.unit"),
    Field("fitting.optima", numbers("B _ 1+p"), "solution.optima"),
    *facts.FACTS,
    Field("rows", maybe(rows.ROWS)),
)


def parts(fit: Estimates, with_rows: bool, **others: object) -> Parts:
    """What `FIELDS` are written from, with any `others` that a kind of result adds."""
    places = effects.file_order(fit.model.covariances, fit.raw.p, fit.solution.x.shape[1])
    return Parts(
        members=fit.size if fit.batched else None,
        model=fit.model,
        facts=fit.model,
        solution=fit.solution._replace(covariance=fit.solution.covariance[:, places[:, None], places]),
        coefficients=fit.raw.beta,
        link_estimates=fit.raw.extra[:, fit.likelihood.of_link],
        family_estimates=fit.raw.extra[:, fit.likelihood.of_family],
        robust=fit.robust,
        rows=Parts(inputs=fit.training.inputs, frame=fit.model.frame) if with_rows else None,
        random=effects.of(fit),
        computed=facts.computed_of(fit),
        **others,
    )


def build(found: Parts) -> Estimates:
    """The estimates that `FIELDS` describe."""
    factors = found.random
    model = Description(
        **vars(found.model),
        groups=effects.groups_of(factors, found.model.spec),
        covariances=None,
        batched=found.members is not None,
        facts=RowFacts(**vars(found.facts)),
    )
    _check(found, model)
    computed = Computed()
    if found.rows is None:
        sds = [factor.mode_sds for factor in factors if factor.mode_sds is not None]
        require("random", len(sds) in (0, len(factors)), "have mode_sds for every factor or for none")
        computed = Computed(**vars(found.computed), mode_sds=sds or None)
        if factors or model.integrated:
            model = replace(model, covariances=effects.covariances_of(factors, model.integrated))
    else:
        model, factors = _with_rows(found, model)
    return Estimates(model, _solution(found, model, factors), computed, found.robust)


def _check(found: Parts, model: Description) -> None:
    """The rules that depend on the likelihood, or on the number of parameters that it gives."""
    solution = found.solution
    n_link = len(model.likelihood.link.free)
    n_family = len(model.likelihood.family.extras)
    require("link_estimates", found.link_estimates.shape[1] == n_link, "suit the link")
    require("family_estimates", found.family_estimates.shape[1] == n_family, "suit the family")
    x = _vector(found, found.random)
    require("covariance", solution.covariance.shape[1] == x.shape[1], "have a row for each parameter")
    require("redundant_variances", solution.redundant <= x.shape[1], "count parameters")
    converged = solution.status == Status.converged
    require("coefficients", np.isfinite(x[converged]), "be finite in a converged fit")
    mixed_only = np.isin(solution.status, (Status.singular, Status.approximation_failed))
    require("status", bool(model.groups) or ~mixed_only, "suit a GLM")


def _vector(found: Parts, factors: Sequence[Effects]) -> np.ndarray:
    """All the parameters, in the file's order."""
    triangles = [factor.triangle[:, effects.free(factor.blocks)] for factor in factors]
    return np.hstack([found.coefficients, *triangles, found.link_estimates, found.family_estimates])


def _with_rows(found: Parts, model: Description) -> tuple[Description, Sequence[Effects]]:
    """The model with its rows, and the effects on the scalings that the kernel takes from those."""
    factors = found.random
    inputs, frame = rows.build(found.rows, model.likelihood, model.spec, factors, found.members)
    problem = Problem.of(inputs, model.options)
    require("nobs", model.rows_used == problem.inputs.nobs, "count the rows")
    if problem.layout:
        covariance = found.solution.covariance
        factors, held = effects.on_scalings(factors, problem.layout.covariances, covariance, inputs.p)
        problem = replace(problem, layout=replace(problem.layout, covariances=held))
        model = replace(model, covariances=held)
    frame = frame and replace(frame, n_dropped=model.n_dropped)
    return replace(model, problem=problem, frame=frame), factors


def _solution(found: Parts, model: Description, factors: Sequence[Effects]) -> Solution:
    unknown = np.full(model.size, np.nan)  # only the search reads `looseness`
    solution = Solution(**vars(found.solution), x=_vector(found, factors), looseness=unknown, modes=())
    held = model.covariances
    if held is None:
        return solution
    padded = model.problem.layout.structure.levels if model.problem and model.problem.layout else held.levels
    modes = [np.ascontiguousarray(factors[f].standardised_modes.mT) for f in held.order]
    back = np.argsort(effects.file_order(held, len(model.columns), solution.x.shape[1]))
    return solution._replace(
        x=solution.x.take(back, 1),
        covariance=solution.covariance.take(back, 1).take(back, 2),
        modes=tuple(pad(own, (*own.shape[:2], size)) for own, size in zip(modes, padded, strict=True)),
    )


FIT = Schema(
    "fit",
    record(*FIELDS),
    lambda fit, rows: parts(fit._estimates, rows),
    lambda cls, found: cls(build(found)),
)
