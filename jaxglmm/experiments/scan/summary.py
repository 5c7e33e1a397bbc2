"""A scan in words and small tables."""

import numpy as np

from ...inference.estimates import STATUS_NAMES
from ...io.report import Report, Section, p_value
from ...model import messages
from ...results.summary import row_facts
from .analysis import ScanAnalysis

_MOST_ROWS = 12


def report(scan: ScanAnalysis) -> Report:
    base, grid = scan.batch.base, scan.grid
    ends = zip(grid.names, grid.points[0], grid.points[-2], strict=True)
    spans = ", ".join(f"{name} from {first:g} to {last:g}" for name, first, last in ends)
    facts = {"Formula": base.formula} | row_facts(base.spec, base.model.rows_used[-1], base.model.n_dropped)
    facts["Grid"] = f"{spans} ({len(grid.points) - 1} points)"
    facts["Reference"] = f"{grid.label(-1)}, the logit" if grid.is_logit else grid.label(-1)
    if scan.kept is not None:
        facts["Kept by screening"] = ", ".join(scan.screened.columns[scan.kept[-1]]) or "no term"
    if scan.status_codes.any():
        facts["Fits"] = messages.counts(STATUS_NAMES[scan.status_codes])
    sections: list[Section] = [facts]
    if not np.isnan(scan.scores.loglik[-1, :, 0]).all():
        sections += (profile if scan.refit else frozen)(scan) + held_out(scan)
    mode = "refitted at each point" if scan.refit else "with frozen coefficients"
    return Report(f"Scan of the {grid.link.name} link, {mode}", sections)


def frozen(scan: ScanAnalysis) -> list[Section]:
    """What the best point does to the classes, with frozen coefficients."""
    grid, table = scan.grid, scan.overall
    best = table.iloc[scan.positions[-1]]
    changes = scan.changes()
    cut = f" (the first {_MOST_ROWS} of {len(changes)})" if len(changes) > _MOST_ROWS else ""
    return [
        f"On all rows, {grid.baseline} classifies {scan.scores.correct[-1, -1, 0]:g} of "
        f"{scan.batch.totals[-1, 0]:g} cases correctly, and {grid.label(scan.positions[-1])} classifies "
        f"{best.correct:g}. With frozen coefficients a link only moves the cutoff: this one is "
        f"{grid.baseline} cut at {best.cutoff:.4f}, and the grid spans cutoffs from "
        f"{table.cutoff.min():.2f} to {table.cutoff.max():.2f}.",
        ("Best ranges", scan.best_ranges.head(_MOST_ROWS)),
        (f"Cases that change class{cut}", changes.head(_MOST_ROWS).rename_axis("row")),
    ]


def profile(scan: ScanAnalysis) -> list[Section]:
    """The parameters' estimates, and their test against the reference."""
    test = scan.test()
    at_reference = scan.scores.loglik[-1, -1, 0]
    return [
        ("Maximum-likelihood estimate on all rows, with its 95% profile interval", scan.estimate()),
        f"The log-likelihood is {scan.fit.loglik:.3f}, against {at_reference:.3f} for {scan.grid.baseline}: "
        f"likelihood ratio {test.statistic:.3f} on {test.df} df, p-value {p_value(test.p_value)}.",
    ]


def held_out(scan: ScanAnalysis) -> list[Section]:
    """The chosen point's gain on test rows."""
    count = len(scan.train)
    if not count:
        caveat = "That best count was chosen on the rows it counts. Pass splits=100 to test it."
        return [] if scan.refit else [caveat]
    gain = scan.gain()
    accuracy = gain.loc["accuracy"]
    cases = scan.batch.totals[:-1, 1].mean()
    splits = "1 split" if count == 1 else f"{count} splits"
    verdict = "better than" if accuracy.gain > 0 else "worse than"
    verdict = verdict if accuracy.p_value < 0.05 else "no differently, beyond chance, from"
    return [
        (f"Held-out gain per case over {splits}, choosing on training rows", gain),
        f"That is {accuracy.gain * cases:+.2f} of {cases:.0f} test cases (95% interval "
        f"{accuracy.lower * cases:+.2f} to {accuracy.upper * cases:+.2f}): the chosen link classifies "
        f"{verdict} {scan.grid.baseline}.",
    ]
