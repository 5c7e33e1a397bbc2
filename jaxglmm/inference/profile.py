"""Profile-likelihood intervals. Every member, parameter and side is one search, and they run as one batch."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from ..core import profile
from ..fitting import edges
from ..fitting.edges import may_round
from ..fitting.ladder import Ladder, Rung
from ..model import messages
from ..model.problem import Problem
from ..model.traits import traits_of
from ..numerics.rules import hermite
from ..runtime import avoid_batch_of_one
from . import dispersion, requests, targets
from .estimates import Estimates
from .targets import Target

_SEARCHES_ENTRIES = 1 << 24  # of the members' own data, copied for the searches of one call


def intervals(fit: Estimates, chosen: list[Target], level: float) -> np.ndarray:
    """(B, k, 2)."""
    correlations = [target for target in chosen if target.kind == "cor"]
    sds = {target.at: target for target in targets.of(fit.model) if target.kind == "sd"}
    pairs = {target: [sds[target.at[0], effect] for effect in target.at[1:]] for target in correlations}
    others = [target for target in chosen if target.kind != "cor"] + [sd for p in pairs.values() for sd in p]
    found = _search_all(fit, dict.fromkeys(others, ~fit.raw.failed), level)
    # Beside a variance of zero, every correlation fits equally well.
    free = {target: np.any([found[sd][:, 0] == 0 for sd in pair], 0) for target, pair in pairs.items()}
    for target, limits in _search_all(fit, {t: ~fit.raw.failed & ~free[t] for t in free}, level).items():
        found[target] = np.where(free[target][:, None], [-1.0, 1.0], limits)
    limits = np.stack([found[target] for target in chosen], 1)
    expected = np.stack([requests.estimable(fit, target) for target in chosen], 1) & ~fit.raw.failed[:, None]
    if (lost := np.isnan(limits).any(-1) & expected).any():
        names = ", ".join(target.name for target, missing in zip(chosen, lost.any(0), strict=True) if missing)
        messages.warn_caller(f'Some profile limits of {names} were not found. Try method="bootstrap".')
    return limits


def _search_all(fit: Estimates, wanted: dict[Target, np.ndarray], level: float) -> dict[Target, np.ndarray]:
    """The limits (B, 2) of each target, for the members that want it."""
    found = {target: np.full((fit.size, 2), np.nan) for target in wanted}
    searched = [t for t in wanted if not (t.kind == "transformed" and dispersion.is_separate(fit))]
    for target in set(wanted) - set(searched):
        limits = targets.from_vector(target, dispersion.log_limits(fit, level))
        found[target] = np.where(wanted[target][:, None], limits, np.nan)
    information = requests.steady_information(fit)
    plans = [requests.plan(fit, t, side, wanted[t], level, information) for t in searched for side in (0, 1)]
    if not sum(len(plan.members) for plan in plans):
        return found
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *plans)
    limit = _run(fit, joined)
    ends = np.cumsum([len(plan.members) for plan in plans])
    for k, (plan, end) in enumerate(zip(plans, ends, strict=True)):
        target, side, part = searched[k // 2], k % 2, slice(end - len(plan.members), end)
        values = requests.read(fit, target, side, plan, limit.value[part], limit.unbounded[part])
        # With several optima, the interval spans them all.
        (np.fmin, np.fmax)[side].at(found[target][:, side], plan.members, values)
    for target in searched:
        if target.kind == "coef":
            direction = fit.solution.direction[:, target.at[0]]
            either_way = fit.solution.undetermined[:, target.at[0]] & (direction != 0)
            found[target][(direction < 0) | either_way, 0] = -np.inf
            found[target][(direction > 0) | either_way, 1] = np.inf
    return found


def _run(fit: Estimates, plan: requests.Plan) -> Any:
    """Searches share a call if their members were fitted alike."""
    problem, solution, size = fit.training, fit.solution, len(plan.members)
    problem = replace(problem, own_basis=True)
    concave = np.broadcast_to(traits_of(fit.likelihood).concave, problem.inputs.size)
    rounded = np.zeros(problem.inputs.size, bool)
    if may_round(fit.likelihood):
        rounded[edges.rounded_off(problem, solution)] = True
    kinds = np.column_stack([concave, rounded, solution.nodes])[plan.members]
    blanks: Any = np.empty(size), np.empty(size, bool), np.empty(size)
    found = profile.Limit(*blanks)
    step = max(_SEARCHES_ENTRIES // (problem.inputs.X[0].size + 1), 2) if fit.batched else size
    for kind in np.unique(kinds, axis=0):
        alike = (edges.with_tails(problem) if kind[1] else problem).with_defaults(bool(kind[0]))
        searches = np.flatnonzero((kinds == kind).all(1))
        for part in np.array_split(searches, -(-len(searches) // step)):
            _climb(alike, plan, part, _ladder(alike, kind[2]), found)
    return found


def _ladder(problem: Problem, nodes: int) -> Ladder:
    """The quadrature rules to try in turn, from those that the fit itself used."""
    n_agq = problem.options.n_agq
    ladder = Ladder.of(problem)
    if n_agq == "auto" and ladder.rungs:
        return ladder._replace(rungs=tuple(rung for rung in ladder.rungs if rung.rules[0].count >= nodes))
    if n_agq in ("auto", 1) or problem.layout is None or problem.inputs.likelihood.quadratic:
        return Ladder((Rung((), ()),))
    return Ladder((Rung((hermite(int(n_agq)),) * problem.layout.depth, ()),))


def _climb(problem: Problem, plan: requests.Plan, searches: np.ndarray, ladder: Ladder, found: Any) -> None:
    """A limit can lie at a larger variance than the estimate, and so need a finer rule."""

    def settle(rung: Rung, pending: np.ndarray) -> np.ndarray:
        twice = avoid_batch_of_one(searches[pending], 2)
        part = problem.take(plan.members[twice])
        request, restricted, unit = jax.tree.map(part.by_member, jax.tree.map(itemgetter(twice), plan[1:]))
        if problem.layout is None:
            limit = part.run(profile.of_glm, request, firth=problem.options.firth)
        else:
            largest = np.float64(ladder.largest_sd)
            limit = part.run(profile.of_glmm, request, restricted, rung, largest, unit, method=part.method)
        for whole, new in zip(found, limit, strict=True):
            whole[twice] = new
        lost = np.isnan(found.value[searches]) & ~found.unbounded[searches]
        return pending & bool(rung.checks) & (lost | ~(found.disagreement[searches] <= ladder.tolerance))

    unsettled = searches[ladder.climb(np.ones(len(searches), bool), settle)]
    found.value[unsettled] = np.nan
    found.unbounded[unsettled] = False
