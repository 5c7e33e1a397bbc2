"""Power curves, and the size that reaches a target."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...io.report import Report, Tabled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NULL = {"rejection": "type_1_error", "rejection_mcse": "type_1_error_mcse"}


@dataclass(frozen=True, eq=False, repr=False)
class Power(Tabled):
    """`table` has a row for each scenario, model and test. `effects` are the settings that set the truth."""

    table: pd.DataFrame
    term: str
    settings: list[str]
    effects: list[str]
    level: float

    @classmethod
    def of(cls, rows: pd.DataFrame, settings: list[str], candidates: list[str], level: float) -> "Power":
        """From a study's rows for one term. Its effects are those `candidates` that decide its truth."""
        term, tested = rows["term"].iloc[0], rows.groupby("model")["rejection"].transform("count") > 0
        if not tested.any():
            raise ValueError(f"No model tests {term}: power is for the coefficients of a fit.")
        rows = rows[tested]
        null = rows["truth"] == 0
        effects = [
            name
            for name in candidates
            if rows["truth"].nunique() > 1 and (rows.groupby(name)["truth"].nunique() == 1).all()
        ]
        keys = [*(name for name in settings if name not in effects), "model", "test"]
        rates = rows.loc[null, [*keys, *_NULL]].drop_duplicates(keys).rename(columns=_NULL)
        table = rows.merge(rates, "left", keys).rename(
            columns={"rejection": "power", "rejection_mcse": "power_mcse"}
        )
        columns = [*settings, "model", "test", "truth", "power", "power_mcse", *_NULL.values()]
        counts = ["replicates", "used", "singular", "separation", "failed"]
        return cls(table[columns + counts], term, settings, effects, level)

    def _over(self, over: str | None) -> str:
        """By default, the first numeric setting that varies and is no effect, or else the effect."""
        table = self.table
        usable = [
            name for name in self.settings if table[name].dtype.kind in "iuf" and table[name].nunique() > 1
        ]
        if over is None and usable:
            return min(usable, key=lambda name: name in self.effects)
        if over not in usable:
            raise ValueError(f"over must be a numeric setting that varies: one of {usable}, not {over!r}.")
        return over

    def size_for(self, target: float = 0.8, over: str | None = None) -> pd.DataFrame:
        """The value of a setting at which power reaches `target`, with 95% Monte Carlo limits.

        It is interpolated between the simulated values, and never extrapolated: `note` says when they all
        lie on one side. The type I error is that of the next simulated value.
        """
        if not (isinstance(target, float) and 0 < target < 1):
            raise ValueError(f"target must lie between 0 and 1, such as 0.8, not {target!r}.")
        over = self._over(over)
        effect, found = over in self.effects, []
        keys = [*(name for name in self.settings if name != over), "model", "test"]
        table = self.table if effect else self.table[self.table["truth"] != 0]
        for values, rows in table.groupby(keys, sort=False, dropna=False):
            curves = [rows[sign * rows["truth"] >= 0] for sign in (1, -1) if (sign * rows["truth"] > 0).any()]
            for curve in curves if effect else [rows]:
                ordered = curve.sort_values("truth", key=abs) if effect else curve.sort_values(over)
                found.append(
                    dict(zip(keys, values, strict=True)) | _reaching(ordered, over, target, not effect)
                )
        return pd.DataFrame(found, columns=[*keys, over, "lower", "upper", "type_1_error", "note"])

    def plot(self, over: str | None = None, target: float | None = 0.8, ax: "Axes | None" = None) -> "Axes":
        """Power `over` a setting. Dotted curves are the rejection rates under the null."""
        from ...plots import power_curves

        over = self._over(over)
        return power_curves(
            self.table, self.term, self.settings, over, over in self.effects, target, 1 - self.level, ax
        )

    def summary(self) -> Report:
        table, alpha = self.table, 1 - self.level
        lenient = table["type_1_error"] > alpha + 3 * np.sqrt(alpha * self.level / table["replicates"])
        notes = [
            "Some tests reject a true null too often, which flatters their power." * bool(lenient.any()),
            "Add a scenario with no effect to see the type I error."
            * bool(table["type_1_error"].isna().any()),
        ]
        return Report(f"Power for {self.term} at the {100 * alpha:.3g}% level", [("", table), *notes])


def _reaching(curve: pd.DataFrame, over: str, target: float, size: bool) -> dict[str, Any]:
    """A z test's power is close to linear on the probit scale, in the effect or in the root of a size."""
    from scipy.special import ndtri

    values, power, error = (curve[name].to_numpy(float) for name in (over, "power", "power_mcse"))
    exponent, edge = 2 if size and values[0] >= 0 else 1, 0.5 / curve["replicates"].to_numpy()

    def crossing(rates: np.ndarray) -> tuple[float, int]:
        """Where the rates rise past the target for good, and the next point."""
        rates = np.nan_to_num(rates)
        after = int(np.flatnonzero(rates < target).max(initial=-1)) + 1
        if after in (0, len(values)):
            return np.nan, after
        pair = slice(after - 1, after + 1)
        scores = ndtri(np.clip(rates, np.minimum(edge, target / 2), np.maximum(1 - edge, target))[pair])
        value = np.interp(ndtri(target), scores, values[pair] ** (1 / exponent)) ** exponent
        return math.ceil(value - 1e-9) if curve[over].dtype.kind in "iu" else value, after

    value, after = crossing(power)
    notes = {0: f"already reached at {values[0]:g}", len(values): f"not reached by {values[-1]:g}"}
    return {
        over: value,
        "lower": crossing(power + 1.96 * error)[0],
        "upper": crossing(power - 1.96 * error)[0],
        "type_1_error": curve["type_1_error"].iloc[min(after, len(values) - 1)],
        "note": notes.get(after, ""),
    }
