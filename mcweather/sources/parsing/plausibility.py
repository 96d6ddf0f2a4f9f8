"""Noticing that a whole column is not what it was taken for, before it becomes a file of rejected values."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats
from mcweather.core.messages import quote
from mcweather.core.steps import DAY_MS
from mcweather.core.units import Conversion, other_units
from mcweather.errors import InputError, Setting
from mcweather.variables import Variable

SAMPLED, STUDIED = 200_000, 50_000


@dataclass
class Sample:
    """Some of a column's values, as written. `units` is empty if nothing states them."""

    label: str
    variable: Variable
    units: str
    conversion: Conversion
    is_counter: bool
    _values: list[Floats] = field(default_factory=list)
    _readings: list[np.ndarray] = field(default_factory=list)
    _count: int = 0

    def add(self, readings: np.ndarray) -> None:
        if self._count < STUDIED:
            self._readings.append(readings[:STUDIED].copy())
        values = readings["value"][:: len(readings) // 1000 + 1]
        self._count += len(readings)
        if len(self._values) < SAMPLED // 1000:
            self._values.append(values[~np.isnan(values)])

    def refuse_if_implausible(self, table: str) -> None:
        name, values = self.variable.name, np.concatenate(self._values)
        place = f"{table}: {quote(self.label)}" + ("" if self.label == name else f" ({name})")
        if not len(values) or self.variable.categories:
            return
        if not self.units:
            if other := other_units(values, self.variable, place, self._daily_range(values)):
                raise InputError(other[0], " Declare it: ", Setting("units", other[1], name), ".")
            if self.variable.aggregation == "sum" and not self.is_counter and self._only_rises():
                raise InputError(
                    f"{place} rises and stays there, like a running counter. If it is one, declare ",
                    Setting("counters", [name]),
                    "; if not, declare its unit: ",
                    Setting("units", self.variable.units, name),
                    ".",
                )
        elif self.conversion != Conversion() and not self.conversion.form and not self.is_counter:
            converted, (low, high) = self.conversion(np.unique(values)), self.variable.possible
            if len(converted) > 2 and np.mean((converted < low) | (converted > high)) > 0.9:
                raise InputError(
                    f"{place} runs from {values.min():g} to {values.max():g}, which is impossible in "
                    f"{quote(self.units)}. Declare the right unit under units."
                )

    def _studied(self) -> pd.DataFrame:
        columns = {
            name: np.concatenate([each[name] for each in self._readings]) for name in ("sensor", "time", "value")
        }
        return pd.DataFrame(columns).dropna().sort_values(["sensor", "time"])

    def _daily_range(self, values: Floats) -> float:
        if (values != values.round()).any():
            return 0
        rows = self._studied()
        days = rows["value"].groupby([rows["sensor"], rows["time"] // DAY_MS])
        # Quantiles, so that a spike is not taken for the day's range.
        ranges = (days.quantile(0.95) - days.quantile(0.05))[days.nunique() >= 10]
        return float(ranges.median()) if len(ranges) else 0

    def _only_rises(self) -> bool:
        rows = self._studied()
        before = rows.groupby("sensor")["value"].shift()
        change = (rows["value"] - before)[before > 0]
        falls, rises = int((change < 0).sum()), int((change > 0).sum())
        return len(change) >= 50 and falls <= 0.04 * len(change) and rises >= max(5, 2 * falls)
