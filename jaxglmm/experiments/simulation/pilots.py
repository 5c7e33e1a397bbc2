"""A fit as the true model of a study."""

from collections.abc import Mapping

import numpy as np

from ...inference.estimates import Estimates
from ...model.options import OPTIONS
from .samples import parsed, written_out
from .scenarios import Given

_WEIGHTS = "(weights)"  # the column for weights that the fit took as an array


def from_pilot(
    fit: Estimates, design: Given, given: Mapping[str, Given]
) -> tuple[dict[str, Given], Given, dict[str, float]]:
    """The fit's settings and options, the design, and any constant column that the design needs.

    Without a `design` it is the fit's own rows. `given` has the study's family, link, weights and offset.
    """
    spec = fit.spec
    if fit.batched or spec is None or spec.needs_offset or _was_given_another_offset(fit):
        raise ValueError("A study takes one fit made by formula, with any offset in a column of its table.")
    if fit.robust:
        raise ValueError("A study's models have no robust errors. Pass the fit as it was before robust().")
    if any(given[name] is not None for name in ("family", "link", "offset")):
        raise ValueError("A fit brings its own family, link and offset. Change them in models=.")
    if design is None and fit.model.frame is None:
        raise ValueError("The fit was saved without its rows, so the study needs a design.")
    if design is None and given["weights"] is not None:
        raise ValueError("A fit brings its own weights. Other weights go with a design.")

    column = given["weights"] or spec.weights_column
    constants = {}
    are_trials = fit.model.has_trials and not parsed(spec).response.calls("cbind")
    values = None if fit.model.problem is None else _weights(fit, are_trials)
    if design is None:
        assert fit.model.frame is not None and values is not None
        design = fit.model.frame.data
        if (values != (1 if column is None else design[column].to_numpy())).any():
            column = _WEIGHTS
            design = design.assign(**{column: values})
    elif column is None and (fit.model.has_weights or are_trials):
        if values is None or np.ptp(values[values > 0]):
            raise ValueError(
                "The fit took its weights as an array, so the study cannot tell those of the design's rows. "
                "Name their column in the design with weights=."
            )
        column = _WEIGHTS
        constants[column] = float(values.max())
    settings = {name: getattr(fit.options, name) for name in OPTIONS}
    if not fit.likelihood.family.exponential:  # it had no choice, so there is none to pass on
        del settings["information"]
    settings |= {"formula": written_out(spec), "family": fit.likelihood.family, "link": fit.likelihood.link}
    return settings | {"weights": column, "offset": spec.offset_column}, design, constants


def _weights(fit: Estimates, are_trials: bool) -> np.ndarray:
    """The fit's weights, as a column of its table would hold them."""
    inputs = fit.training.inputs
    weights = inputs.weights[0].astype(float)
    return weights * inputs.trials[0] if are_trials and inputs.trials is not None else weights


def _was_given_another_offset(fit: Estimates) -> bool:
    """Whether `refit` changed the offset, which leaves the table as it was."""
    if fit.model.frame is None or fit.training.inputs.offset is None:
        return False
    return not np.array_equal(fit.training.inputs.offset[0], fit.model.frame.offset)
