"""Profile-likelihood intervals. Every member, parameter and side is one search, and they run as one batch."""

from dataclasses import replace
from operator import itemgetter

import jax
import numpy as np

from ..core import profile
from ..fitting import edges
from ..fitting.ladder import Ladder, Rung
from ..model import messages
from ..model.problem import Problem
from ..model.traits import traits_of
from ..numerics.rules import hermite
from ..runtime import avoid_batch_of_one, chunks
from . import dispersion, profile_plans, targets
from .estimates import Estimates
from .profile_plans import Plan, estimable
from .targets import Target

_ENTRIES = 1 << 24  # of the members' own data, copied for the searches of one call


def intervals(fit: Estimates, chosen: list[Target], level: float) -> np.ndarray:
    """The limits (B, k, 2), with a warning if some were not found."""
    usable = ~fit.raw.failed
    sds = {target.at: target for target in targets.of(fit.model) if target.kind == "sd"}
    pairs = {t: [sds[t.at[0], effect] for effect in t.at[1:]] for t in chosen if t.kind == "cor"}
    others = [target for target in chosen if target not in pairs] + [sd for p in pairs.values() for sd in p]
    found = _search_all(fit, dict.fromkeys(others, usable), level)
    # Beside a variance of zero, every correlation fits equally well.
    free = {target: (found[a][:, 0] == 0) | (found[b][:, 0] == 0) for target, (a, b) in pairs.items()}
    for target, limits in _search_all(fit, {t: usable & ~free[t] for t in free}, level).items():
        found[target] = np.where(free[target][:, None], [-1.0, 1.0], limits)
    lost = [t.name for t in chosen if np.isnan(found[t][usable & estimable(fit, t)]).any()]
    if lost:
        messages.warn_caller(
            f'Some profile limits of {", ".join(lost)} were not found. Try method="bootstrap".'
        )
    return np.stack([found[target] for target in chosen], 1)


def _search_all(fit: Estimates, wanted: dict[Target, np.ndarray], level: float) -> dict[Target, np.ndarray]:
    """The limits (B, 2) of each target, for the members that want it."""
    found = {}
    plans = {}
    information = profile_plans.steady_information(fit)
    for target, members in wanted.items():
        if target.kind == "transformed" and dispersion.is_separate(fit):
            limits = targets.from_vector(target, dispersion.log_limits(fit, level))
        else:
            ends = profile_plans.ends_reached(fit, target)
            limits = np.where(ends, targets.span(target), np.nan)
            for side in (0, 1):
                plans[target, side] = profile_plans.plan(
                    fit, target, side, members & ~ends[:, side], level, information
                )
        found[target] = np.where(members[:, None], limits, np.nan)
    starts = np.cumsum([0] + [len(plan.members) for plan in plans.values()])
    if starts[-1]:
        limit = _run(fit, jax.tree.map(lambda *parts: np.concatenate(parts), *plans.values()))
        for k, ((target, side), plan) in enumerate(plans.items()):
            own = jax.tree.map(itemgetter(slice(starts[k], starts[k + 1])), limit)
            # With several optima, the interval spans them all.
            (np.fmin, np.fmax)[side].at(found[target][:, side], plan.members, plan.read(target, side, own))
    return found


def _run(fit: Estimates, plan: Plan) -> profile.Limit:
    """Searches share a call if their members were fitted alike."""
    problem = replace(fit.training, own_basis=True)
    concave = np.broadcast_to(traits_of(fit.likelihood).concave, fit.size)
    rounded = np.zeros(fit.size, bool)
    if edges.may_round(fit.likelihood):
        rounded[edges.rounded_off(problem, fit.solution)] = True
    kinds = np.column_stack([concave, rounded, fit.solution.nodes])[plan.members]
    found = [np.empty(len(kinds), dtype) for dtype in (float, bool, float)]
    for kind in np.unique(kinds, axis=0):
        is_concave, is_rounded, nodes = kind
        alike = (edges.with_tails(problem) if is_rounded else problem).with_defaults(bool(is_concave))
        searches = np.flatnonzero((kinds == kind).all(1))
        for part in chunks(len(searches), problem.inputs.X[0].size if fit.batched else 1, _ENTRIES):
            _climb(alike, plan, searches[part], _ladder(alike, nodes), found)
    return profile.Limit._make(found)


def _ladder(problem: Problem, nodes: int) -> Ladder:
    """The quadrature rules to try in turn, from those that the fit itself used."""
    n_agq = problem.options.n_agq
    ladder = Ladder.of(problem)
    if n_agq == "auto" and ladder.rungs:
        return ladder._replace(rungs=tuple(rung for rung in ladder.rungs if rung.rules[0].count >= nodes))
    if n_agq in ("auto", 1) or problem.layout is None or problem.inputs.likelihood.quadratic:
        return Ladder((Rung((), ()),))
    return Ladder((Rung((hermite(int(n_agq)),) * problem.layout.depth, ()),))


def _climb(
    problem: Problem, plan: Plan, searches: np.ndarray, ladder: Ladder, found: list[np.ndarray]
) -> None:
    """Fill in these searches' `Limit`. It can lie at a larger variance, and so need a finer rule."""
    value, unbounded, disagreement = found

    def settle(rung: Rung, pending: np.ndarray) -> np.ndarray:
        chosen = avoid_batch_of_one(searches[pending], 2)
        part = problem.take(plan.members[chosen])
        request, restricted, unit = jax.tree.map(lambda array: part.by_member(array[chosen]), plan[1:])
        if problem.layout is None:
            limit = part.run(profile.of_glm, request, firth=problem.options.firth)
        else:
            largest = np.float64(ladder.largest_sd)
            limit = part.run(profile.of_glmm, request, restricted, rung, largest, unit, method=part.method)
        value[chosen], unbounded[chosen], disagreement[chosen] = limit
        lost = np.isnan(value[searches]) & ~unbounded[searches]
        return pending & bool(rung.checks) & (lost | ~(disagreement[searches] <= ladder.tolerance))

    unsettled = searches[ladder.climb(np.ones(len(searches), bool), settle)]
    value[unsettled] = np.nan
    unbounded[unsettled] = False
