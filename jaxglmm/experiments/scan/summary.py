"""A scan in words and small tables."""

from typing import TYPE_CHECKING

import numpy as np

from ...io.report import Report, Section, p_value
from ...model import messages

if TYPE_CHECKING:
    from .result import Scan

_MOST_ROWS = 12


def report(scan: "Scan") -> Report:
    base, grid = scan.batch.base, scan.grid
    spans = zip(grid.names, grid.points[0], grid.points[-2], strict=True)
    facts = {
        "Formula": base.formula,
        "Rows": f"{base.model.rows_used[-1]}"
        + f" ({base.model.n_dropped} dropped for missing values)" * bool(base.model.n_dropped),
        "Grid": ", ".join(f"{name} from {a:g} to {b:g}" for name, a, b in spans)
        + f" ({len(grid.points) - 1} points)",
        "Reference": grid.label(-1) + ", the logit" * grid.is_logit,
    }
    if base.spec is not None and base.spec.response_labels:
        facts["Success"] = base.spec.response_labels[-1]
    if scan.kept is not None:
        facts["Kept by screening"] = ", ".join(scan.screened.columns[scan.kept[-1]]) or "no term"
    if (status := scan.scores.status[:, :-1] if scan.refit else scan.scores.status[:, 0]).any():
        facts["Fits"] = messages.counts(scan.status_names(status.ravel()))
    sections: list[Section] = [facts]
    if not np.isnan(scan.scores.loglik[-1, :, 0]).all():
        sections += (profile if scan.refit else frozen)(scan) + held_out(scan)
    mode = "refitted at each point" if scan.refit else "with frozen coefficients"
    return Report(f"Scan of the {grid.link.name} link, {mode}", sections)


def frozen(scan: "Scan") -> list[Section]:
    grid, table, changes = scan.grid, scan.overall, scan.changes()
    best = table.iloc[scan.positions[-1]]
    return [
        f"On all rows, {grid.baseline} classifies {scan.scores.correct[-1, -1, 0]:g} of "
        f"{scan.batch.totals[-1, 0]:g} cases correctly, and {grid.label(scan.positions[-1])} classifies "
        f"{best.correct:g}. With frozen coefficients a link only moves the cutoff: this one is "
        f"{grid.baseline} cut at {best.cutoff:.4f}, and the grid spans cutoffs from "
        f"{table.cutoff.min():.2f} to {table.cutoff.max():.2f}.",
        ("Best ranges", scan.best_ranges.head(_MOST_ROWS)),
        (
            "Cases that change class"
            + f" (the first {_MOST_ROWS} of {len(changes)})" * (len(changes) > _MOST_ROWS),
            changes.head(_MOST_ROWS).rename_axis("row"),
        ),
    ]


def profile(scan: "Scan") -> list[Section]:
    test, at_reference = scan.test(), scan.scores.loglik[-1, -1, 0]
    return [
        ("Maximum-likelihood estimate on all rows, with its 95% profile interval", scan.estimate()),
        f"The log-likelihood is {scan.fit.loglik:.3f}, against {at_reference:.3f} for {scan.grid.baseline}: "
        f"likelihood ratio {test.statistic:.3f} on {test.df} df, p-value {p_value(test.p_value)}.",
    ]


def held_out(scan: "Scan") -> list[Section]:
    if not len(scan.train):
        return (
            []
            if scan.refit
            else ["That best count was chosen on the rows it counts. Pass splits=100 to test it."]
        )
    gain, cases = scan.gain(), scan.batch.totals[:-1, 1].mean()
    accuracy, count = gain.loc["accuracy"], len(scan.train)
    verdict = "better than" if accuracy.gain > 0 else "worse than"
    verdict = verdict if accuracy.p_value < 0.05 else "no differently, beyond chance, from"
    return [
        (f"Held-out gain per case over {count} split{'s' * (count > 1)}, choosing on training rows", gain),
        f"That is {accuracy.gain * cases:+.2f} of {cases:.0f} test cases (95% interval "
        f"{accuracy.lower * cases:+.2f} to {accuracy.upper * cases:+.2f}): the chosen link classifies "
        f"{verdict} {scan.grid.baseline}.",
    ]
