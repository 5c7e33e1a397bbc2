"""What a fit learnt of its training rows, which it needs once they are gone."""

import numpy as np

from ...core.small_sample import Adjustment
from ...fitting.estimability import Directions, Estimability, alike
from ...inference import degrees, residuals
from ...inference.estimates import Computed, Estimates
from .kinds import Entry, Json, Kind, finite, flags, list_of, maybe, numbers, texts, wholes
from .schema import Field, Parts, record

_ADJUSTMENT = record(
    Field("covariance", numbers("B p p")),
    Field("corrected", numbers("B p p")),
    Field("anchor", numbers("B p p")),
    Field("slopes", numbers("B variances p p")),
    Field("spread", numbers("B variances variances")),
    into=Adjustment,
)


def directions(axis: str) -> Kind:
    return record(Field("vectors", finite(f"p {axis}")), Field("slack", finite(f"p {axis}")), into=Directions)


def _walls(alike_members: Parts) -> np.ndarray | None:
    """A wall is a training row. More of them than dimensions would give the rows away."""
    own = alike_members.own
    return own.walls if own.walls is not None and len(own.walls) <= len(own.heading) else None


_ALIKE = record(
    Field("members", wholes("_", below="B")),
    Field("aliased", directions("aliased"), "own.aliased"),
    Field("heading", finite("cone"), "own.heading"),
    Field("separating", directions("cone"), "own.separating"),
    Field("walls", maybe(finite("_ cone")), "own.walls", _walls),
)


def _read_estimability(entry: Entry) -> np.ndarray:
    by_member = np.full(entry.sizes["B"], None)
    for alike_members in list_of(_ALIKE).read(entry):
        by_member[alike_members.members] = Estimability(**vars(alike_members.own))
    return by_member


def _write_estimability(by_member: np.ndarray) -> Json:
    return list_of(_ALIKE).write(Parts(members=members, own=own) for members, own in alike(by_member) if own)


FACTS = (
    Field("fitting.integrated", texts("_"), "facts.integrated"),
    Field("training.has_offset", flags(), "facts.has_offset"),
    Field("training.has_trials", flags(), "facts.has_trials"),
    Field("training.has_weights", flags(), "facts.has_weights"),
    Field("training.has_intercept", flags(), "facts.has_intercept"),
    Field("training.n_dropped", wholes(), "facts.n_dropped"),
    Field("training.few_groups", flags("B"), "computed.few_groups"),
    Field("training.df", maybe(numbers("B p")), "computed.df"),
    Field("training.adjustment", maybe(_ADJUSTMENT), "computed.adjustment"),
    Field("training.deviance", maybe(numbers("B")), "computed.deviance"),
    Field("training.null_deviance", maybe(numbers("B")), "computed.null_deviance"),
    Field("training.overdispersion", maybe(finite()), "computed.overdispersion"),
    Field(
        "training.estimability", maybe(Kind(_read_estimability, _write_estimability)), "computed.estimability"
    ),
)


def computed_of(fit: Estimates) -> Computed:
    """All that the fit can still work out from its rows, with what it remembers."""
    has_rows = fit.model.problem is not None
    wants_null = has_rows and not fit.groups  # a mixed model's would compile a GLM
    return fit.computed._replace(
        few_groups=degrees.few_groups(fit),
        adjustment=fit.computed.adjustment or degrees.adjustment(fit),
        deviance=residuals.deviance(fit) if has_rows else fit.computed.deviance,
        null_deviance=residuals.null_deviance(fit) if wants_null else fit.computed.null_deviance,
        overdispersion=None if fit.batched else residuals.gross_overdispersion(fit),
        estimability=fit.estimability if fit.knows_estimability else None,
    )
