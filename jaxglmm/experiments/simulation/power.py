"""Power curves, and the size that reaches a target."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...io.report import Report, Section, Tabled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POWER = {"rejection": "power", "rejection_mcse": "power_mcse"}
_NULL = {"rejection": "type_1_error", "rejection_mcse": "type_1_error_mcse"}


@dataclass(frozen=True, eq=False, repr=False)
class Power(Tabled):
    """A term's power in each scenario, beside its rejection rate under no effect.

    Attributes:
        table: A row for each scenario, model and test.
        term: The coefficient that was tested.
        settings: The names of the scenarios' settings.
        effects: Those of them that set the term's true value.
        level: The confidence level. Tests reject at 1 - `level`.
    """

    table: pd.DataFrame
    term: str
    settings: list[str]
    effects: list[str]
    level: float

    def _over(self, over: str | None) -> str:
        """By default, the first numeric setting that varies and is no effect, or else the effect."""
        numeric = [name for name in self.settings if self.table[name].dtype.kind in "iuf"]
        usable = [name for name in numeric if self.table[name].nunique() > 1]
        if over is None and usable:
            return min(usable, key=lambda name: name in self.effects)
        if over not in usable:
            raise ValueError(f"over must be a numeric setting that varies: one of {usable}, not {over!r}.")
        return over

    def size_for(self, target: float = 0.8, over: str | None = None) -> pd.DataFrame:
        """The value of a setting at which power reaches a target.

        It is interpolated between the simulated values, and never extrapolated.

        Args:
            target: The power to reach.
            over: A numeric setting. By default, the first that varies and is no effect, or else the effect.

        Returns:
            A row for each model, test and combination of the other settings, with the value, its 95% Monte
            Carlo limits, and the type I error at the next simulated value. `note` says when all the
            simulated values lie on one side.
        """
        if not (isinstance(target, float) and 0 < target < 1):
            raise ValueError(f"target must lie between 0 and 1, such as 0.8, not {target!r}.")
        over = self._over(over)
        is_effect = over in self.effects
        keys = [*(name for name in self.settings if name != over), "model", "test"]
        table = self.table if is_effect else self.table[self.table["truth"] != 0]
        found = []
        for values, rows in table.groupby(keys, sort=False, dropna=False):
            curves = [rows.sort_values(over)]
            if is_effect:  # one curve for positive effects, and one for negative ones
                sides = [rows[rows["truth"] >= 0], rows[rows["truth"] <= 0]]
                curves = [side.sort_values("truth", key=abs) for side in sides if side["truth"].any()]
            found += [(*values, *_reaching(curve, over, target, is_effect)) for curve in curves]
        return pd.DataFrame(found, columns=[*keys, over, "lower", "upper", "type_1_error", "note"])

    def plot(self, over: str | None = None, target: float | None = 0.8, ax: "Axes | None" = None) -> "Axes":
        """Plot the power. Dotted curves are the rejection rates under the null.

        Args:
            over: The numeric setting for the horizontal axis, with the default of `size_for`.
            target: The power at which to draw a line, if any.
            ax: Matplotlib axes to draw on, in place of new ones.

        Returns:
            The axes.
        """
        from ...plots import power_curves

        over = self._over(over)
        return power_curves(
            self.table, self.term, self.settings, over, over in self.effects, target, 1 - self.level, ax
        )

    def summary(self) -> Report:
        """The table, with a warning if some test rejects a true null too often.

        Returns:
            Text that also shows as HTML in a notebook.
        """
        alpha = 1 - self.level
        under_null = self.table["type_1_error"]
        sections: list[Section] = [("", self.table)]
        if (under_null > alpha + 3 * np.sqrt(alpha * self.level / self.table["replicates"])).any():
            sections.append("Some tests reject a true null too often, which flatters their power.")
        if under_null.isna().any():
            sections.append("Add a scenario with no effect to see the type I error.")
        return Report(f"Power for {self.term} at the {100 * alpha:.3g}% level", sections)


def _reaching(curve: pd.DataFrame, over: str, target: float, is_effect: bool) -> tuple[object, ...]:
    """The value at which a curve reaches the target, its limits, the type I error and a note.

    A z test's power is close to linear on the probit scale, in the effect or in the root of a size.
    """
    from scipy.special import ndtri

    values, power, error = curve[[over, "power", "power_mcse"]].to_numpy(float).T
    exponent = 1 if is_effect or values[0] < 0 else 2
    edge = 0.5 / curve["replicates"].to_numpy()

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
    lower, _ = crossing(power + 1.96 * error)
    upper, _ = crossing(power - 1.96 * error)
    return value, lower, upper, curve["type_1_error"].iloc[min(after, len(values) - 1)], notes.get(after, "")


def power_of(rows: pd.DataFrame, settings: list[str], candidates: list[str], level: float) -> Power:
    """From a study's rows for one term. Its effects are those `candidates` that decide its truth."""
    term = rows["term"].iloc[0]
    rows = rows[rows.groupby("model")["rejection"].transform("count") > 0]
    if rows.empty:
        raise ValueError(f"No model tests {term}: power is for the coefficients of a fit.")
    effects = []
    if rows["truth"].nunique() > 1:
        effects = [name for name in candidates if (rows.groupby(name)["truth"].nunique() == 1).all()]
    keys = [*(name for name in settings if name not in effects), "model", "test"]
    rates = rows.loc[rows["truth"] == 0, [*keys, *_NULL]].drop_duplicates(keys).rename(columns=_NULL)
    table = rows.merge(rates, "left", keys).rename(columns=_POWER)
    columns = [*settings, "model", "test", "truth", *_POWER.values(), *_NULL.values()]
    counts = ["replicates", "used", "singular", "separation", "failed"]
    return Power(table[columns + counts], term, settings, effects, level)
