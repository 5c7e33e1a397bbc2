"""What a link does, found by probing it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from ...families import Family, Likelihood, Response
from ...io.report import Report, Reported
from ...links import LinkLike
from ...model.inputs import check_likelihood, likelihood_operand
from ...model.traits import traits_of
from ...numerics.derivatives import derivatives, with_slope
from ...numerics.transforms import Transform, Values
from ...runtime import run

_ETAS = np.arange(-400, 401) / 10
_STEP = 2e-3
_STENCIL = 9  # points, whose highest difference is rounding error if the function is smooth
_DIGITS = 1e-6  # the largest error, relative to the value or to 1, that counts as accurate
_ORDERS = ["value", "first", "second", "third", "fourth"]


@dataclass(frozen=True, eq=False, repr=False)
class LinkCheck(Reported):
    """What `check_link` found.

    Attributes:
        link: the link's name and values.
        family: the family's name.
        range: the lowest and highest mean.
        direction: "increasing", "decreasing" or "not monotone".
        log_concave: whether the log-likelihood is concave in eta. If not, fits use several starts.
        accurate: the stretch of eta, within [-40, 40], on which each derivative keeps six digits.
        problems: a sentence for each fault.
    """

    link: str
    family: str
    range: tuple[float, float]
    direction: str
    log_concave: bool
    accurate: pd.DataFrame
    problems: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the accuracy.

        Returns:
            `accurate`, with the derivative's order as a column.
        """
        return self.accurate.reset_index()

    @property
    def monotone(self) -> bool:
        """Whether the mean only rises or only falls."""
        return self.direction != "not monotone"

    def summary(self) -> Report:
        """Describe the check.

        Returns:
            Text, which shows as HTML in a notebook.
        """
        facts = {
            "Range of the mean": "{:g} to {:g}".format(*self.range),
            "Direction": self.direction,
            "Log-concave": "yes" if self.log_concave else "no, so a fit can have several optima",
        }
        stretch = (
            "Where the log-density and its derivatives in eta are accurate",
            self.accurate.map("{:g}".format),
        )
        title = f"The {self.link} link, for the {self.family} family"
        return Report(title, [facts, stretch, *(self.problems or ["No problems found."])])


class _Probed(NamedTuple):
    """On a stencil to each side of each eta: (etas, 2, points)."""

    mean: Values
    slope: Values
    densities: Values  # (orders, outcomes, ...)
    mismatch: Values  # between the mean and what the link's logarithms make it


def check_link(link: LinkLike, family: str | Family = "binomial") -> LinkCheck:
    """Probe a link's range, direction, log-concavity and accuracy.

    Args:
        link: a name, an inverse link or a `Link`. Free parameters are tried at their starts.
        family: the family to check it for.

    Returns:
        The findings, and a sentence for each problem.
    """
    likelihood = check_likelihood(family, link)
    if any(len(value) > 1 for value in likelihood.link.values.values()):
        raise ValueError("check_link takes one value of each link parameter.")
    held = likelihood.link.at(likelihood.starts[None])
    likelihood = replace(likelihood, link=held)
    traits = traits_of(replace(likelihood, link=replace(held, shape=None)))
    found = _Probed(*(part[0] for part in run(_probe, likelihood_operand(likelihood))))
    means = found.mean[:, 1, 0]
    limits = (
        held.shape.limits
        if held.shape
        else [end * np.inf if abs(end) > 1e6 else end for end in traits.limits]
    )
    seen = np.concatenate([means, limits])
    low, high = traits.range
    span = float(np.nanmin(seen)), float(np.nanmax(seen))
    with np.errstate(all="ignore"):
        allowed = np.where((means >= low) & (means <= high), means, np.nan)
        steps = np.diff(allowed) / np.abs(allowed[1:])
        rises = (steps > 1e-12).any()
        falls = (steps < -1e-12).any()
        direction = "not monotone" if rises and falls else "increasing" if rises else "decreasing"
        accurate = _accurate(found)
        problems = _problems(found, likelihood, span, direction, accurate)
    return LinkCheck(
        repr(held), likelihood.family.name, span, direction, bool(traits.concave[0]), accurate, problems
    )


def _probe(likelihood: Likelihood) -> _Probed:
    offsets = _STEP * np.arange(_STENCIL)
    eta = jnp.asarray(_ETAS[:, None, None] + [-offsets, offsets])
    link = likelihood.link
    family = likelihood.family
    outcomes = np.array([0.0, 1.0] if family.models_probability else [_plain_outcome(family)]).reshape(
        -1, 1, 1, 1
    )
    response = family.prepare(Response(jnp.asarray(outcomes), jnp.ones(())))
    extra = jnp.array([p.start for p in likelihood.extras])
    densities = derivatives(lambda eta: likelihood.kernel(eta, extra, response), eta, len(_ORDERS) - 1)
    mean, slope = with_slope(link.mean, eta)
    implied: list[Array] = [jnp.exp(link.log_of_mean(eta))]
    if family.takes_trials:
        implied.append(1 - jnp.exp(link.log_of_probs(eta)[1]))
    mismatch = jnp.abs(jnp.stack(implied) - mean).max(0) / jnp.maximum(jnp.abs(mean), 1)
    return _Probed(mean, slope, jnp.stack(densities), mismatch)


def _plain_outcome(family: Family) -> float:
    """1, or a central value where the family does not allow that."""
    support = family.support
    if support is None or support.contains(np.float64(1)):
        return 1.0
    return (
        support.lower if support.discrete else float(Transform(support.lower, support.upper).constrain(0.0))
    )


def _accurate(found: _Probed) -> pd.DataFrame:
    """The longest stretch without noise. A kink spoils the stencil on one side only, and so passes."""
    gain = math.sqrt(math.comb(2 * _STENCIL - 2, _STENCIL - 1))
    noise = np.abs(np.diff(found.densities, _STENCIL - 1))[..., 0] / gain
    relative = np.nan_to_num(noise / np.maximum(np.abs(found.densities).max(-1), 1), nan=np.inf)
    # A mean that has rounded to a constant is smooth, and wrong.
    still = (np.diff(found.densities[0]) == 0).any(-1).all(0).all(-1)
    rows: list[np.ndarray] = []
    for good in (relative.min(-1) < _DIGITS).all(1) & ~still:
        if rows:  # a derivative is no better than the one below it
            good &= np.clip(_ETAS, *rows[-1]) == _ETAS
        starts, stops = np.flatnonzero(np.diff(good, prepend=False, append=False)).reshape(-1, 2).T
        longest = np.argmax(stops - starts) if len(starts) else None
        rows.append([np.nan] * 2 if longest is None else _ETAS[[starts[longest], stops[longest] - 1]])
    return pd.DataFrame(rows, pd.Index(_ORDERS, name="derivative"), ["from", "to"])


def _problems(
    found: _Probed, likelihood: Likelihood, span: tuple[float, float], direction: str, accurate: pd.DataFrame
) -> tuple[str, ...]:
    low, high = likelihood.family.range
    link = likelihood.link
    leaves = span[0] < low - 1e-9 or span[1] > high + 1e-9
    change = np.diff(found.mean[..., 3:6:2])[..., 0] * [-1, 1] / (2 * _STEP)
    error = np.abs(change - found.slope[..., 4]) / (np.abs(change) + 1e-6 * np.abs(found.mean[..., 4]) + 1e-6)
    wrong_slope = (error > 0.02).all(-1) & (np.abs(_ETAS) > 0.05)
    first, last = accurate.iloc[-1]
    remedy = "log_probs" if likelihood.family.takes_trials else "log_mean"
    problems = []
    if leaves:
        problems.append(
            f"The mean leaves the family's range, {low:g} to {high:g}, so a fit may end on a boundary."
        )
    if direction == "not monotone":
        problems.append("The link is not monotone, so different coefficients can give the same means.")
    if wrong_slope.any():
        problems.append(
            f"Its derivative disagrees with its values, as at eta = {_ETAS[wrong_slope.argmax()]:g}. Check "
            "any custom_jvp rule, stop_gradient or rounding."
        )
    if (found.mismatch > 1e-8).any():
        problems.append(f"Its {remedy} disagrees with its inverse.")
    if not leaves and (first, last) != (_ETAS[0], _ETAS[-1]):
        problems.append(
            f"Outside eta = {first:g} to {last:g} it loses accuracy, by rounding, overflow or clipping."
        )
        if getattr(link, remedy) is None:
            problems[-1] += f" Supply {remedy}, as in Link(inverse, {remedy}=...), and do not clip."
    return tuple(problems)
