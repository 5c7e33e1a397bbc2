"""What a fit's status means, in words that a user can act on."""

import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..fitting.accuracy import LARGEST_ERROR, LARGEST_SD
from ..numerics.status import Status
from .traits import traits_of

if TYPE_CHECKING:
    from ..results.fit import Fit

F = TypeVar("F", bound="Fit")
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_quiet = ContextVar("quiet", default=False)


class FitWarning(UserWarning):
    """A fit's status is not "converged"."""


def warn(fit: F) -> F:
    """Warn once, in words for one fit and in counts for a batch."""
    if fit.solution.status.any():
        warn_caller(
            f"Of {len(fit)} fits: {counts(fit.status)}. See .status." if fit.batched else explain(fit)
        )
    return fit


@contextmanager
def quietly() -> Iterator[None]:
    """Drop this package's warnings, for a caller that counts them itself. Warning filters would do so
    for every thread of the process.
    """
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn_caller(text: str, category: type[Warning] = FitWarning) -> None:
    """Point the warning at the first line outside this package."""
    if _quiet.get():
        return
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, category, stacklevel=level)


def counts(statuses: np.ndarray) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(statuses).most_common())


def explain(fit: "Fit") -> str:
    """Empty for one converged fit."""
    explanations = {
        Status.separation: _separation,
        Status.not_converged: _not_converged,
        Status.approximation_failed: _approximation_failed,
        Status.boundary: _boundary,
        Status.singular: _singular,
    }
    status = Status(fit.solution.status[0])
    return explanations[status](fit) if status else ""


def _separation(fit: "Fit") -> str:
    names = [name for name, moving in zip(fit.columns, fit.solution.direction[0], strict=True) if moving]
    listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
    firth = "pass firth=True for finite estimates, " * (fit.family == "binomial" and not fit.groups)
    return (
        f"Separation: some outcomes are predicted perfectly, so there is no finite estimate of {listed}. "
        "The log-likelihood, the predictions and any other coefficients are their limits. "
        f"You can {firth}merge rare levels or drop a predictor."
    )


def _not_converged(fit: "Fit") -> str:
    text = "The fit did not converge, so its numbers are not estimates. "
    link = fit.likelihood.link
    if fit.family == "binomial" and link.shape is None and link.log_probs is None:
        remedy = "give it log_probs, as in Link(inverse, log_probs=...)"
        return text + f"The link may round to 0 or 1 on some rows: {remedy}."
    simpler = "simpler random effects" if fit.groups else "fewer terms"
    return text + f"Try {simpler}, or a link that cannot take the mean out of its range."


def _approximation_failed(fit: "Fit") -> str:
    assert fit.covariances is not None
    biggest = fit.groups[fit.covariances.order[0]]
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


def _boundary(fit: "Fit") -> str:
    if count := fit.solution.redundant[0]:
        return (
            f"The covariance is not identified: the data cannot tell {count} of its parameters from the "
            "others, the residual variance or the fixed effects. Other variances than these fit equally "
            "well, and the criteria count only what is identified. Simplify the random effects."
        )
    for value, parameter in zip(fit.raw.extra[0], fit.likelihood.extras, strict=True):
        if value in (parameter.lower, parameter.upper):
            if parameter is fit.likelihood.family.dispersion:
                return "The counts are not overdispersed: theta is infinite, and this is the Poisson fit."
            return (
                f"The link parameter {parameter.name} is at its bound, {value:g}; "
                "the standard errors hold it there."
            )
    if fit.solution.nodes[0] > 1 and (np.abs(fit.raw.theta) >= LARGEST_SD * (1 - 1e-6)).any():
        return (
            "A variance is not identified: the likelihood still rises at a standard deviation of "
            f"{LARGEST_SD:g}, where the search stops. The coefficients grow with it, so only their ratios "
            "mean anything. Too few groups have mixed outcomes; consider the model without this effect."
        )
    if effects_reach_edge(fit):
        return (
            f"Under the {fit.link} link, the random effects' distribution takes some means past the edge of "
            "their range, so quadrature cannot check the Laplace approximation. The estimates and "
            "criteria are Laplace's and may be off, and the standard errors can be far too small. A link "
            f"that keeps the mean in its range, such as {'logit' if fit.family == 'binomial' else 'log'}, "
            "avoids this."
        )
    return (
        "A fitted mean is at the edge of its range, where standard errors do not apply. "
        "Another link may avoid it."
    )


def effects_reach_edge(fit: "Fit") -> bool:
    """Whether no quadrature rule settled, though every fitted mean lies inside its range."""
    found = fit.solution
    if not fit.groups or found.status[0] != Status.boundary or fit.options.n_agq != "auto":
        return False
    unsettled = found.nodes[0] == 1 and found.error[0] != 0 and np.isfinite(found.covariance[0]).all()
    return bool(unsettled and traits_of(fit.likelihood).reachable_edges)


def _singular(fit: "Fit") -> str:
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
