"""Penalised paths."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...io.storage import likelihoods
from ...io.storage.fits import header, read_header
from ...io.storage.values import Entry, listed
from ...links import LinkLike
from ...model.description import NO_ROWS
from .result import LassoFit

_MEASURES = ("deviance", "error", "auc", "mse", "mae")
_STATUSES = ("converged", "not_converged", "separation")
_BY_POINT = ("lambdas", "kkt", "deviance_ratio", "cv_mean", "cv_se")


def to_json(fit: LassoFit, with_rows: bool) -> dict[str, Any]:
    def each(values: Any) -> Any:
        return listed(values if fit.batched else np.asarray(values)[None])

    def path(own: LassoFit) -> dict[str, Any]:
        names = ("alpha", "status", *_BY_POINT)
        return {name: each(getattr(own, name)) for name in names} | {"coefficients": each(own.coef_path)}

    if with_rows and fit.folds is None:
        raise ValueError(NO_ROWS)
    return {
        **header(fit.spec, fit.columns, len(fit) if fit.batched else None),
        **likelihoods.to_json(fit.likelihood),
        "measure": fit.measure,
        "has_offset": fit.has_offset,
        "n_dropped": fit.n_dropped,
        "fold_sizes": each(fit.fold_sizes),
        "path": path(fit),
        "candidates": list(map(path, fit.candidates)),
        "rows": {"folds": each(fit.folds)} if with_rows else None,
    }


def from_json(stored: Entry, link: LinkLike | None) -> LassoFit:
    spec, columns, size, batched = read_header(stored)
    stored["columns"].require(len(columns) > 1, "hold the intercept and a predictor")
    sizes = stored["fold_sizes"].wholes(size, None)
    folds = stored["rows"]["folds"].wholes(size, None, below=sizes.shape[1] + 1) if stored["rows"] else None
    shared: dict[str, Any] = {
        "likelihood": likelihoods.from_json(stored, link, size),
        "columns": columns,
        "spec": spec,
        "measure": stored["measure"].choice(_MEASURES) if stored["measure"] else None,
        "has_offset": stored["has_offset"].flag(),
        "n_dropped": stored["n_dropped"].whole(),
    }
    stored["link"].require(not shared["likelihood"].link.free, "have no parameter to estimate")

    def path(entry: Entry) -> LassoFit:
        points = entry["lambdas"].numbers(size, None).shape[1]
        entry["lambdas"].require(points, "not be empty")
        arrays: dict[str, Any] = {name: entry[name].numbers(size, points) for name in _BY_POINT}
        arrays |= {
            "alpha": entry["alpha"].finite(size),
            "status": np.array(_STATUSES)[entry["status"].choices(_STATUSES, size)],
            "coef_path": entry["coefficients"].numbers(size, points, len(columns)),
            "folds": folds,
            "saved_fold_sizes": sizes,
        }
        return LassoFit(**shared, **{k: v if batched or v is None else v[0] for k, v in arrays.items()})

    return replace(path(stored["path"]), candidates=tuple(map(path, stored["candidates"].entries())))
