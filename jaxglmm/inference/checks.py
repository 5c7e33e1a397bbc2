"""Whether the data look like draws from the fitted model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..model.checks import Seed, as_seed, require_choice
from . import bootstrap, residuals, wald
from .estimates import Estimates, Presented


class Dispersion(NamedTuple):
    """The result of `test_dispersion`: numbers, or in a batch arrays.

    Attributes:
        ratio: Pearson's statistic over its mean under the model.
        p_value: the share of refits whose statistic is as extreme.
    """

    ratio: Presented
    p_value: Presented

    def to_frame(self) -> pd.DataFrame:
        """The result as a table.

        Returns:
            A row for each member.
        """
        return wald.flattened(self._asdict(), np.shape(self.ratio))


def quantile_residuals(fit: Estimates, n: int = 1000, seed: Seed = 0, *, random: str = "new") -> Presented:
    """Each outcome's place among simulated ones, ties broken at random: uniform if the model is right.

    Args:
        n: how many responses to simulate.
        seed: a whole number or a JAX key.
        random: "new", which tests the random effects' distribution too, "modes" or "zero".

    Returns:
        A number between 0 and 1 for each row; NaN at weight zero.
    """
    seed = as_seed(seed)
    found = []
    for member in map(fit.take, range(fit.size)):
        inputs = member.training.inputs
        below, tied = np.zeros((2, inputs.n))
        for y in bootstrap.draws(member, n, seed, random):
            below += (y < inputs.y).sum(0)
            tied += (y == inputs.y).sum(0)
        place = below + np.random.default_rng(seed).spawn(1)[0].random(inputs.n) * (tied + 1)
        found.append(np.where(inputs.weights[0] > 0, place / (n + 1), np.nan))
    return fit.present(np.stack(found), fit.model.index)


def test_dispersion(
    fit: Estimates, n: int = 500, seed: Seed = 0, *, alternative: str = "two-sided"
) -> Dispersion:
    """Test whether counts vary as the model says, by Pearson's statistic over parametric refits.

    Args:
        n: how many refits.
        seed: a whole number or a JAX key.
        alternative: "two-sided", "greater" (overdispersion) or "less".

    Returns:
        The `ratio` of the statistic to its mean under the model, and the `p_value`.
    """
    require_choice("alternative", alternative, "greater", "less", "two-sided")
    family = fit.likelihood.family
    trials = fit.training.inputs.trials
    if family.extras and not family.discrete:
        remedy = "" if family.support else ' If its outcomes are counts, give it support="counts".'
        raise ValueError(f"A {fit.family} fit estimates its dispersion, so there is none to test.{remedy}")
    if family.models_probability and (trials is None or trials.max() <= 1):
        raise ValueError("0/1 outcomes cannot show overdispersion. Add them up by group, as cbind() counts.")
    family.require("variance", "The test of dispersion")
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
