"""New responses from a fit."""

from collections.abc import Mapping

import numpy as np
from jax.typing import ArrayLike

from ..model import drawing
from ..model.checks import Seed, as_seed, require_choice, require_count
from ..model.drawing import Truth
from ..model.new_rows import rows_of
from .estimates import Estimates, RowOption


def simulate(
    fit: Estimates,
    n: int = 1,
    seed: Seed = 0,
    *,
    random: str = "new",
    coef: ArrayLike | Mapping[str, float] | None = None,
    re_sd: ArrayLike | Mapping[str, ArrayLike] | None = None,
    re_cov: ArrayLike | Mapping[str, ArrayLike] | None = None,
    dispersion: float | None = None,
    link_params: Mapping[str, ArrayLike] | None = None,
    family_params: Mapping[str, float] | None = None,
    data: object = None,
    trials: str | ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    first: int = 0,
    **new_rows: RowOption,
) -> np.ndarray:
    """Draw responses from one fit. Each row gets one draw, however many rows its weight stands for.

    Args:
        n: how many responses.
        seed: a whole number or a JAX key. A response depends only on it and on the response's place.
        random: "new" for fresh effects in every response, "modes" or "zero".
        coef: coefficients in place of the estimates: all of them, or some by name.
        re_sd: the same for the effects' standard deviations, by factor name. The correlations stay.
        re_cov: the same for their covariance matrices.
        dispersion: the same for the dispersion.
        link_params: the same for the link's parameters, by name.
        family_params: the same for the family's.
        data: a table or a matrix in place of the design. It may hold any groups.
        trials: each row's, which binomial counts need unless `data` has their columns.
        weights: the same for precisions.
        first: the place of the first response.
        **new_rows: `offset`, `groups`, `Z` and `allow_new_groups`, as in `predict`.

    Returns:
        An array (n, rows); with trials, of numbers of successes.
    """
    if fit.batched:
        raise ValueError("Simulate from one fit: pick a member, as in fits[0].simulate().")
    require_choice("random", random, "new", "modes", "zero")
    require_count("The number of draws", n)
    if random != "new" and not (re_sd is None and re_cov is None):
        raise ValueError('re_sd and re_cov describe new random effects, so they need random="new".')
    model = fit.model
    truth = truth_of(fit).changed(model, coef, re_sd, re_cov, dispersion, link_params, family_params)
    at = rows_of(model, data, random, **new_rows)
    if data is not None and at.frame is not None and at.frame.n_dropped:
        raise ValueError(f"data has {at.frame.n_dropped} rows with missing values: they cannot be simulated.")
    sizes = drawing.sizes_to_draw(model, data, at, weights, trials)
    return drawing.draw(model, truth, at, sizes, random, as_seed(seed), range(first, first + n))


def truth_of(fit: Estimates) -> Truth:
    """One fit's estimates, as values to draw from."""
    raw = fit.raw
    return Truth(raw.beta, raw.direction, fit.solution.aliased, raw.roots, raw.modes, raw.extra)


def require_draws(n: int, seed: Seed) -> int:
    """The seed as a number, once both are checked."""
    require_count("The number of draws", n)
    return as_seed(seed)
