"""Which statistics each variable has, the counts of days among them, and the rules that a user chooses."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product
from math import isfinite
from typing import NamedTuple

from mcweather.core.arrays import Floats, Mask
from mcweather.core.messages import chosen, quote
from mcweather.core.wording import duration
from mcweather.errors import InputError
from mcweather.outputs.periods import Calendar, Every
from mcweather.variables import VARIABLES, Variable

COUNTS = ("observed", "filled", "missing", "suspect")
MEAN_DAILY = "mean_daily_"
# With fewer than four values a day, their extremes are not the day's.
COARSEST_FOR_EXTREMES = timedelta(hours=6)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OF_AGGREGATION = {"sum": ("total",), "maximum": ("maximum",), "minimum": ("minimum",)}


class Threshold(NamedTuple):
    """Counts the days on which a variable's daily statistic compares so with the limit."""

    name: str
    variable: str
    statistic: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Threshold:
        found = re.fullmatch(
            r"\s*([A-Za-z]\w*)\s*:\s*(\w+)_(mean|minimum|maximum|total)\s*([<>]=?)\s*([-+]?\d+\.?\d*|[-+]?\.\d+)\s*",
            text,
            re.ASCII,
        )
        if not found or not isfinite(float(found[5])):
            raise InputError(f'{quote(text)} is no threshold. Write it as "hot_days: air_temperature_maximum >= 30".')
        if re.fullmatch(rf"({MEAN_DAILY})?(mean|minimum|maximum|total|mode)|{'|'.join(COUNTS)}|.*_error", found[1]):
            raise InputError(f"{quote(found[1])} is the name of a statistic. Give the threshold another.")
        return cls(found[1], found[2], found[3], found[4], float(found[5]))

    def passed(self, daily: Floats) -> Mask:
        # 0.7 + 0.3 mm in single precision must reach 1 mm.
        return _COMPARISONS[self.comparison](daily.round(4), self.limit)


# Those of temperature and rain are as the ETCCDI's climate indices define them.
USUAL = (
    Threshold("frost_days", "air_temperature", "minimum", "<", 0),
    Threshold("ice_days", "air_temperature", "maximum", "<", 0),
    Threshold("summer_days", "air_temperature", "maximum", ">", 25),
    Threshold("tropical_nights", "air_temperature", "minimum", ">", 20),
    *(Threshold(f"days_{mm}mm", "precipitation_amount", "total", ">=", mm) for mm in (1, 10, 20)),
    Threshold("snow_cover_days", "snow_depth", "mean", ">=", 1),
    Threshold("fog_days", "visibility", "minimum", "<", 1000),
)


def daily_statistics(variable: Variable) -> tuple[str, ...]:
    if variable.categories:
        return ("mode",)
    if variable.kind == "direction":
        return ("mean",)
    return _OF_AGGREGATION.get(variable.aggregation, ("mean", "minimum", "maximum"))


@dataclass(frozen=True)
class Rules:
    period: Every
    # The share of an hour's or a day's values that anything but a total needs. A total needs all.
    min_coverage: float = 0.8
    # Count the estimates as missing.
    observed_only: bool = False
    # Only these; the others still serve as weights, extremes and neighbours.
    variables: tuple[str, ...] = ()
    stations: tuple[str, ...] = ()
    day_ends: str = "00:00"
    timezone: str = "UTC"
    # The user's own. One with the name of a usual one takes its place.
    thresholds: tuple[Threshold, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.min_coverage <= 1:
            raise InputError(f"min_coverage is a share from 0 to 1, not {self.min_coverage}.")
        if self.calendar.every == "hour" and self.thresholds:
            raise InputError("A threshold counts days. Ask for statistics by day, month or year.")
        if len({(one.variable, one.name) for one in self.thresholds}) < len(self.thresholds):
            raise InputError("Two thresholds of one variable have the same name. Rename one.")

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.period, self.day_ends, self.timezone)

    @property
    def is_long(self) -> bool:
        """Whether a period is made of days."""
        return self.period in ("month", "year")

    def on_slots(self, end: datetime, step: timedelta) -> Rules:
        """For a series with this step, and an interval that ends at this time."""
        return replace(self, day_ends=self.calendar.on_slots(end, step))

    def beyond_step(self, variable: Variable, step: timedelta) -> list[str]:
        """The statistics that need a day's extremes, if the step is too long to show them."""
        if step <= COARSEST_FOR_EXTREMES or len(daily_statistics(variable)) == 1:
            return []
        counts = [name for name, one in self.day_counts(variable).items() if one.statistic != "mean"]
        # A month's deepest snow is its greatest daily depth, but its highest temperature is no daily mean.
        of_values = self.is_long and not any(one.extreme_of == variable.name for one in VARIABLES.values())
        return [
            *counts,
            *(start + one for start in (MEAN_DAILY, "")[: 2 - of_values] for one in ("minimum", "maximum")),
        ]

    def check_thresholds(self, variables: Iterable[Variable], step: timedelta) -> None:
        variables = list(variables)
        for threshold, variable in product(self.thresholds, variables):
            if threshold.variable == variable.name and threshold.name in self.beyond_step(variable, step):
                raise InputError(
                    f"A value every {duration(step)} does not show a day's {threshold.statistic} of {variable.name}. "
                    "Count by its mean, or by a variable that holds the extreme, as in air_temperature_max_maximum."
                )
        countable = [f"{x.name}_{one}" for x in variables if x.kind != "direction" for one in daily_statistics(x)]
        for threshold in self.thresholds:
            chosen(f"{threshold.variable}_{threshold.statistic}", countable, "There is no daily statistic")

    def day_counts(self, variable: Variable) -> dict[str, Threshold]:
        usual = [
            one
            for one in USUAL
            if self.is_long
            and one.variable in (variable.name, variable.extreme_of)
            and one.statistic in daily_statistics(variable)
            and variable.units == VARIABLES[one.variable].units
        ]
        return {one.name: one for one in (*usual, *(x for x in self.thresholds if x.variable == variable.name))}

    def statistics(self, variable: Variable) -> list[str]:
        daily = daily_statistics(variable)
        means = [MEAN_DAILY + one for one in daily if self.is_long and one in ("minimum", "maximum")]
        return [*daily, *means, *self.day_counts(variable)]
