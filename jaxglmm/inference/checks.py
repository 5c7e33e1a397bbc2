"""Whether the data look like draws from the fitted model."""

from typing import Any, NamedTuple

import numpy as np

from ..model.checks import as_seed, require_choice
from . import bootstrap, residuals, wald
from .estimates import Estimates


class Dispersion(NamedTuple):
    ratio: Any  # Pearson's statistic over its mean under the model
    p_value: Any

    def to_frame(self) -> Any:
        return wald.by_member(self)


def quantile_residuals(fit: Estimates, n: int = 1000, seed: int = 0, *, random: str = "new") -> Any:
    """Each outcome's place among `n` simulated ones, ties broken at random: uniform if the model is right.

    `random` is "new", which tests the random effects' distribution too, or "modes". NaN at weight zero.
    """
    seed = as_seed(seed)
    found = []
    for member in fit.members():
        inputs, below, tied = member.training.inputs, 0, 0
        for y in bootstrap.draws(member, n, seed, random):
            below, tied = below + (y < inputs.y).sum(0), tied + (y == inputs.y).sum(0)
        place = below + np.random.default_rng(seed).spawn(1)[0].random(inputs.n) * (tied + 1)
        found.append(np.where(inputs.weights[0] > 0, place / (n + 1), np.nan))
    return fit.present(np.stack(found), fit.model.index)


def test_dispersion(
    fit: Estimates, n: int = 500, seed: int = 0, *, alternative: str = "two-sided"
) -> Dispersion:
    """Test whether counts vary as the model says, by Pearson's statistic over `n` refits drawn from `seed`.

    `alternative` is "two-sided", "greater" (overdispersion) or "less".
    """
    require_choice("alternative", alternative, "greater", "less", "two-sided")
    trials = fit.training.inputs.trials
    if fit.likelihood.family.has_scale:
        raise ValueError(f"A {fit.family} fit estimates its dispersion, so there is none to test.")
    if fit.likelihood.family.models_probability and (trials is None or trials.max() <= 1):
        raise ValueError("0/1 outcomes cannot show overdispersion. Add them up by group, as cbind() counts.")
    ratio, p = np.full((2, fit.size), np.nan)
    for member, observed, drawn in bootstrap.replicates([fit], _pearson, n, seed):
        greater = bootstrap.p_value(observed, drawn)
        less = bootstrap.p_value(-observed, -drawn)
        p[member] = {"greater": greater, "less": less, "two-sided": min(2 * greater, 2 * less, 1)}[
            alternative
        ]
        ratio[member] = observed / np.nanmean(drawn)
    return Dispersion(fit.present(ratio), fit.present(p))


def _pearson(fit: Estimates) -> np.ndarray:
    return (residuals.of_type(fit, "pearson") ** 2).sum(1)
