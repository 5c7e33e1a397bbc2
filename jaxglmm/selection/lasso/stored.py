"""How penalised paths are stored."""

from collections.abc import Callable

import numpy as np

from ...io.storage.header import HEADER
from ...io.storage.kinds import Value, finite, flags, list_of, maybe, numbers, texts, wholes
from ...io.storage.schema import Constraint, Field, Parts, Schema, record, require
from ...model.description import NO_ROWS

_PATH_FIELDS = (
    Field("alpha", finite("B")),
    Field("status", texts("B", ("converged", "not_converged", "separation")).to(np.array)),
    Field("lambdas", numbers("B points").must("not be empty", np.size)),
    Field("coefficients", numbers("B points p"), "coef_path"),
    *(Field(name, numbers("B points")) for name in ("kkt", "deviance_ratio", "cv_mean", "cv_se")),
)
_FIELDS = record(
    *HEADER,
    Constraint("columns", "hold the intercept and a predictor", lambda found: len(found.model.columns) > 1),
    Field("measure", maybe(texts(among=("deviance", "error", "auc", "mse", "mae"))), "model.measure"),
    Field("has_offset", flags(), "model.has_offset"),
    Field("n_dropped", wholes(), "model.n_dropped"),
    Field("fold_sizes", wholes("B _")),
    Field("candidates", list_of(record(*_PATH_FIELDS))),
    Field("path", record(*_PATH_FIELDS)),
    Field("rows", maybe(record(Field("folds", wholes("B _"))))),
)


def _parts(fit: Value, with_rows: bool) -> Parts:
    if with_rows and fit.folds is None:
        raise ValueError(NO_ROWS)

    def by_member(path: object, *names: str) -> Parts:
        axis = ... if fit.batched else np.newaxis
        return Parts(**{name: np.asarray(getattr(path, name))[axis] for name in names})

    names = [field.home or field.name for field in _PATH_FIELDS]
    return Parts(
        members=len(fit) if fit.batched else None,
        model=fit,
        fold_sizes=by_member(fit, "fold_sizes").fold_sizes,
        path=by_member(fit, *names),
        candidates=[by_member(candidate, *names) for candidate in fit.candidates],
        rows=by_member(fit, "folds") if with_rows else None,
    )


def _build(cls: Callable[..., Value], found: Parts) -> Value:
    require("link", not found.model.likelihood.link.free, "have no parameter to estimate")
    sizes = found.fold_sizes
    folds = found.rows and found.rows.folds
    require("rows.folds", folds is None or folds <= sizes.shape[1], "number the folds")

    def fit(path: Parts, candidates: tuple[Value, ...] = ()) -> Value:
        arrays = vars(path) | {"folds": folds, "saved_fold_sizes": sizes}
        if found.members is None:
            arrays = {name: None if array is None else array[0] for name, array in arrays.items()}
        return cls(**vars(found.model), **arrays, candidates=candidates)

    return fit(found.path, tuple(map(fit, found.candidates)))


LASSO = Schema("lasso", _FIELDS, _parts, _build)
