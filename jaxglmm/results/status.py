"""What a fit's status means, in words that a user can act on."""

import numpy as np

from ..fitting.accuracy import LARGEST_ERROR
from ..fitting.ladder import LARGEST_SD
from ..fitting.verdicts import at_bounds
from ..inference.estimates import Estimates
from ..model.messages import counts, warn_caller
from ..model.traits import traits_of
from ..numerics.status import Status


def warn(fit: Estimates) -> Estimates:
    """Warn once, in words for one fit and in counts for a batch."""
    if fit.solution.status.any() and fit.batched:
        warn_caller(f"Of {fit.size} fits: {counts(fit.status)}. See .status.")
    elif fit.solution.status.any():
        warn_caller(explain(fit))
    return fit


def explain(fit: Estimates) -> str:
    """What one fit's status means; empty if it converged."""
    explanations = {
        Status.separation: _separation,
        Status.not_converged: _not_converged,
        Status.approximation_failed: _approximation_failed,
        Status.boundary: _boundary,
        Status.singular: _singular,
    }
    status = Status(fit.solution.status[0])
    return explanations[status](fit) if status else ""


def _separation(fit: Estimates) -> str:
    names = [name for name, moving in zip(fit.columns, fit.solution.direction[0], strict=True) if moving]
    listed = ", ".join(names[:8])
    if len(names) > 8:
        listed += f" and {len(names) - 8} more"
    may_penalise = fit.likelihood.family.takes_trials and not fit.groups
    firth = "pass firth=True for finite estimates, " if may_penalise else ""
    return (
        f"Separation: some outcomes are predicted perfectly, so there is no finite estimate of {listed}. "
        "The log-likelihood, the predictions and any other coefficients are their limits. "
        f"You can {firth}merge rare levels or drop a predictor."
    )


def _not_converged(fit: Estimates) -> str:
    text = "The fit did not converge, so its numbers are not estimates. "
    link = fit.likelihood.link
    if not fit.likelihood.family.exponential:
        return text + "Try check_family, or starts for its parameters that are nearer to the data's."
    if fit.likelihood.family.takes_trials and link.shape is None and link.log_probs is None:
        remedy = "give it log_probs, as in Link(inverse, log_probs=...)"
        return text + f"The link may round to 0 or 1 on some rows: {remedy}."
    simpler = "simpler random effects" if fit.groups else "fewer terms"
    return text + f"Try {simpler}, or a link that cannot take the mean out of its range."


def _approximation_failed(fit: Estimates) -> str:
    assert fit.model.covariances is not None
    biggest = fit.groups[fit.model.covariances.order[0]]
    error = abs(fit.solution.error[0])
    if np.isnan(fit.solution.covariance).all():
        return (
            f"Under the {fit.link} link, some groups' effects put a mean at the edge of its range, where the "
            "Laplace approximation does not hold. The estimates may be far off, so there are no criteria or "
            "standard errors. Use a link that keeps the mean in its range."
        )
    if len(fit.groups) > 1 and error > LARGEST_ERROR * len(biggest.levels):
        cause = (
            f"The Laplace approximation is off by {error:.1f} in the log-likelihood, "
            f"{error / len(biggest.levels):.2f} for each level of {biggest.name}, whose groups are too small "
            "for their variance."
        )
    elif len(fit.groups) > 1 and fit.curvature == "expected":
        cause = "Laplace's likelihood rises without limit in a variance, or quadrature could not confirm it."
    else:
        cause = f"No two quadrature rules agreed on an optimum for the effects of {biggest.name}."
    return (
        f"{cause} The estimates are Laplace's and may be far off, so there are no criteria. "
        "Try fewer random effects."
    )


def _boundary(fit: Estimates) -> str:
    count = fit.solution.redundant[0]
    if count:
        return (
            f"The covariance is not identified: the data cannot tell {count} of its parameters from the "
            "others, the residual variance or the fixed effects. Other variances than these fit equally "
            "well, and the criteria count only what is identified. Simplify the random effects."
        )
    likelihood = fit.likelihood
    for k in np.flatnonzero(at_bounds(fit.solution, fit.raw.layout)[0]):
        parameter = likelihood.extras[k]
        value = parameter.transform.constrain(fit.raw.extra[0, k])
        if parameter not in likelihood.family.extras:
            held = "the standard errors hold it there"
            return f"The link parameter {parameter.name} is at its bound, {value:g}; {held}."
        if likelihood.family.limit is not None:
            return "The counts are not overdispersed: theta is infinite, and this is the Poisson fit."
        return (
            f"The likelihood is highest as the family parameter {parameter.name} tends to its bound, so "
            f"its value, {value:g}, is only where the search stopped. The data support a simpler family."
        )
    if fit.solution.nodes[0] > 1 and (np.abs(fit.raw.chol) >= LARGEST_SD * (1 - 1e-6)).any():
        return (
            "A variance is not identified: the likelihood still rises at a standard deviation of "
            f"{LARGEST_SD:g}, where the search stops. The coefficients grow with it, so only their ratios "
            "mean anything. Too few groups have mixed outcomes; consider the model without this effect."
        )
    if effects_reach_edge(fit):
        safe_link = "logit" if likelihood.family.range[1] == 1 else "log"
        return (
            f"Under the {fit.link} link, the random effects' distribution takes some means past the edge of "
            "their range, so quadrature cannot check the Laplace approximation. The estimates and "
            "criteria are Laplace's and may be off, and the standard errors can be far too small. A link "
            f"that keeps the mean in its range, such as {safe_link}, avoids this."
        )
    return (
        "A fitted mean is at the edge of its range, where standard errors do not apply. "
        "Another link may avoid it."
    )


def effects_reach_edge(fit: Estimates) -> bool:
    """Whether no quadrature rule settled, though every fitted mean lies inside its range."""
    found = fit.solution
    if not fit.groups or found.status[0] != Status.boundary or fit.options.n_agq != "auto":
        return False
    unsettled = found.nodes[0] == 1 and found.error[0] != 0 and np.isfinite(found.covariance[0]).all()
    return bool(unsettled and traits_of(fit.likelihood).reachable_edges)


def _singular(fit: Estimates) -> str:
    least = 1e-4 * fit.solution.unit[0]
    names = [
        group.name
        for group, sds, correlations in zip(fit.groups, fit.raw.sds, fit.raw.correlations, strict=True)
        if sds[0].min() < least or not np.linalg.eigvalsh(np.nan_to_num(correlations[0]))[0] > 1e-4
    ]
    return (
        f"Singular fit: for {', '.join(names) or 'a factor'}, a variance is estimated at zero or a "
        "correlation at 1 or -1. The fit is valid, but the data support a simpler random structure."
    )
