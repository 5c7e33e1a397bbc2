"""New responses from a model and values of its parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from ..core import rows
from ..design.labels import match_names
from ..families import SCALE, Likelihood
from ..runtime import Batched, bucket, run
from .checks import ArrayInput, Names, numbers, require
from .description import Description
from .inputs import likelihood_operand
from .linear_predictor import linear
from .new_rows import Rows
from .operands import operand
from .sizes import Sizes, given_sizes, sizes_of
from .structure import Factor


class Truth(NamedTuple):
    """One model's parameters, as `Parameters` gives them: arrays with a batch axis of length 1."""

    beta: np.ndarray
    direction: np.ndarray  # of any separation
    aliased: np.ndarray
    roots: list[np.ndarray]
    modes: list[np.ndarray]
    extra: np.ndarray

    @classmethod
    def blank(cls, model: Description) -> "Truth":
        """Coefficients and variances of zero, and the other parameters at their starts."""
        zeros = np.zeros((1, len(model.columns)))
        roots = [np.zeros((1, len(group.effects), len(group.effects))) for group in model.groups]
        return cls(zeros, zeros, zeros > 0, roots, [], model.likelihood.starts[None])

    def changed(
        self,
        model: Description,
        coef: ArrayInput = None,
        re_sd: ArrayInput = None,
        re_cov: ArrayInput = None,
        dispersion: float | None = None,
        link_params: Mapping[str, ArrayInput] | None = None,
        family_params: Mapping[str, float] | None = None,
    ) -> "Truth":
        """With a user's values, as `Fit.simulate` takes them."""
        extra = _extra_with(
            model.likelihood, self.extra[0], dispersion, link_params or {}, family_params or {}
        )
        roots = _roots_with(model, self.roots, re_sd, re_cov)
        return self._with_coef(model.columns, coef)._replace(roots=roots, extra=extra[None])

    def _with_coef(self, columns: tuple[str, ...], coef: ArrayInput) -> "Truth":
        if coef is None:
            return self
        beta = self.beta.copy()
        direction = self.direction.copy()
        for name, value in (coef if hasattr(coef, "items") else _positional(coef, columns)).items():
            if name not in columns or np.isinf(value):
                raise ValueError(
                    f"coef must give finite values for some of {columns}, not {name!r}: {value}."
                )
            column = columns.index(name)
            if np.isnan(value) and not self.aliased[0, column]:
                raise ValueError(f"coef is missing for {name}.")
            beta[0, column] = np.nan_to_num(value)
            direction[0, column] = 0.0
        return self._replace(beta=beta, direction=direction)


def draw(
    model: Description, truth: Truth, at: Rows, sizes: Sizes, random: str, seed: int, places: range
) -> np.ndarray:
    """A response (len(places), rows) for each place in the stream of the seed."""
    likelihood = model.likelihood
    likelihood.family.require("sample", "Simulation")
    count = at.X.shape[1]
    length = bucket(count)
    terms = []
    if random == "new":
        terms = [_term(factor, root[0], length) for factor, root in zip(at.factors, truth.roots, strict=True)]
    weights, trials = (None if part is None else operand(np.atleast_2d(part), (length,)) for part in sizes)
    drawn, valid = run(
        _draw,
        (np.int64(seed), Batched(np.arange(places.start, places.stop), dtype=np.uint32), np.int32(count)),
        likelihood_operand(likelihood),
        truth.extra[0],
        operand(linear(truth, at, random), (length,)),
        tuple(terms),
        weights if model.weights_are_precisions else None,
        trials,
        lanes=max(min(8192 // length, 16), 1),
        work=200 * length,
    )
    if not valid.all():
        raise ValueError(
            f"In {np.count_nonzero(~valid)} of the draws, the {likelihood.link.name} link took a mean out of "
            f"the {likelihood.family.name} family's range."
        )
    return drawn[:, :count]


def _term(factor: Factor, root: np.ndarray, length: int) -> rows.RandomTerm:
    levels = np.zeros(bucket(factor.levels, 32))
    Z = operand(factor.Z.swapaxes(1, 2), (factor.width, length))
    return rows.RandomTerm(operand(factor.codes, (length,), np.int32), Z, root, levels)


def _draw(
    counters: tuple[Array, Array, Array],
    likelihood: Likelihood,
    extra: Array,
    eta: Array,
    terms: tuple[rows.RandomTerm, ...],
    precisions: Array | None,
    trials: Array | None,
) -> tuple[Array, Array]:
    seed, place, count = counters
    eta, key = rows.with_new_effects(jax.random.fold_in(jax.random.key(seed), place), eta, terms)
    y = rows.outcomes(key, likelihood, extra, likelihood.mean(eta, extra), precisions, trials)
    valid = ~(jnp.isnan(y) & (np.arange(len(y)) < count)).any()
    if likelihood.family.models_probability and trials is None:
        return y.astype(np.int8), valid
    return y.astype(np.int64 if likelihood.family.discrete else float), valid


def sizes_to_draw(
    model: Description, data: object, at: Rows, weights: ArrayInput = None, trials: ArrayInput = None
) -> Sizes:
    """The weights and trials to draw with."""
    if trials is not None and not model.likelihood.family.takes_trials:
        raise ValueError(f"trials need the binomial family, not {model.likelihood.family.name}.")
    if weights is not None and not model.weights_are_precisions:
        raise ValueError("weights change the draws only where they are precisions, and here they count rows.")
    own = (
        Sizes(model.training.inputs.weights, model.training.inputs.trials)
        if data is None
        else sizes_of(model, data, at)
    )
    trials = own.trials if trials is None else given_sizes(model, trials, "trials", data, at)
    weights = own.weights if weights is None else given_sizes(model, weights, "weights", data, at)
    if trials is None and model.has_trials:
        raise ValueError("The model was fitted to counts out of trials, so new rows need trials= too.")
    if trials is not None and (data is not None or trials is not own.trials):
        rule = "must be whole numbers that are not missing"
        require(np.atleast_2d(trials), lambda t: t % 1 == 0, "trials", rule, Names())
    if not model.weights_are_precisions or (weights is None and not model.has_weights):
        return Sizes(np.ones(at.X.shape[1]), trials)
    if weights is None:
        column = at.frame and at.frame.spec.weights_column
        source = f"the column {column!r} or weights=" if column else "weights="
        raise ValueError(
            f"The model was fitted with weights, which set each row's variance. New rows need {source} too."
        )
    require(np.atleast_2d(weights), np.isfinite, "weights", "cannot be missing", Names())
    return Sizes(weights, trials)


def _extra_with(
    likelihood: Likelihood,
    extra: np.ndarray,
    dispersion: float | None,
    link_params: Mapping[str, ArrayInput],
    family_params: Mapping[str, float],
) -> np.ndarray:
    link = likelihood.link
    family = likelihood.family
    extra = extra.copy()
    free = {p.name: p for p in link.parameters if p.name not in link.values}
    for name, value in link_params.items():
        entries = np.ravel(link.fix(**{name: value}).values[name]) if name in free else None
        if entries is None or not ((entries >= free[name].lower) & (entries <= free[name].upper)).all():
            raise ValueError(
                f"link_params must be some of {list(free)}, within bounds, not {name!r}: {value}."
            )
        extra[[likelihood.position(entry.name) for entry in free[name].entries]] = entries
    own = {p.name: (p, searched) for p, searched in zip(family.parameters, family.extras, strict=True)}
    if dispersion is not None:
        if not ((family.has_scale or "dispersion" in own) and dispersion > 0):
            raise ValueError(
                f"dispersion must be positive, in a family that has one: {dispersion}, {family.name}."
            )
        if family.has_scale:
            extra[likelihood.position(SCALE)] = np.log(dispersion)
        else:
            family_params = {"dispersion": dispersion, **family_params}
    for name, value in family_params.items():
        if name not in own or not own[name][0].lower < value < own[name][0].upper:
            raise ValueError(
                f"family_params must be some of {list(own)}, within bounds, not {name!r}: {value}."
            )
        extra[likelihood.position(own[name][1].key)] = own[name][1].transform.unconstrain(value)
    return extra


def _positional(coef: ArrayInput, columns: tuple[str, ...]) -> dict[str, float]:
    values = numbers(coef, "coef")
    if values.shape != (len(columns),):
        raise ValueError(f"coef must have {len(columns)} values, for {list(columns)}.")
    return dict(zip(columns, values, strict=True))


def _roots_with(
    model: Description, old: list[np.ndarray], re_sd: ArrayInput, re_cov: ArrayInput
) -> list[np.ndarray]:
    """Each factor's L. New SDs keep the estimated correlations."""
    roots = {group.name: root[0] for group, root in zip(model.groups, old, strict=True)}
    effects = {group.name: group.effects for group in model.groups}
    for what, given, change in (("re_sd", re_sd, _rescaled), ("re_cov", re_cov, _square_root)):
        if given is None:
            continue
        if not roots:
            raise ValueError(f"{what} needs a model with random effects.")
        by_factor = isinstance(given, Mapping) or (
            isinstance(given, pd.Series) and given.index.isin(roots).all()
        )
        for name, values in (given if by_factor else dict.fromkeys(roots, given)).items():
            if name not in roots:
                raise ValueError(f"{what} names {name!r}, but the factors are {list(roots)}.")
            if isinstance(values, Mapping):
                values = pd.Series(values)
            roots[name] = change(numbers(match_names(values, effects[name], what), what), roots[name], name)
    return [root[None] for root in roots.values()]


def _rescaled(sds: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    if sds.size not in (1, len(root)) or not (np.isfinite(sds) & (sds >= 0)).all():
        raise ValueError(f"re_sd for {name} must be {len(root)} numbers that are not negative.")
    lengths = np.linalg.norm(root, axis=1, keepdims=True)
    return sds.reshape(-1, 1) * np.divide(root, lengths, out=np.eye(len(root)), where=lengths > 0)


def _square_root(covariance: np.ndarray, root: np.ndarray, name: str) -> np.ndarray:
    covariance = np.atleast_2d(covariance).astype(float)
    if covariance.shape == root.shape and np.allclose(covariance, covariance.T):
        values, vectors = np.linalg.eigh(covariance)
        if values[0] >= -1e-10 * values[-1]:
            return vectors * np.sqrt(np.maximum(values, 0))
    raise ValueError(f"re_cov for {name} must be a {len(root)} x {len(root)} covariance matrix.")
