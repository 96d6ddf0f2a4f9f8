"""From tallies to statistics and their standard errors, by way of sums over the days for a month or a year.

A mean or a total is that of the series, whose errors cancel. An extreme or a count of days is the mean over the draws,
as the series is too smooth to give it. The standard error is the draws' root mean square about the stated value.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcweather.core.arrays import Floats, Mask
from mcweather.filling.physics import difference
from mcweather.outputs.statistics import COUNTS, MEAN_DAILY, Rules, daily_statistics
from mcweather.outputs.tallies import EXTREMES, Drawn, Tally
from mcweather.variables import Variable

# Arrays whose last two axes are period and station. Those of a statistic have the series and then each draw before.
Sums = dict[str, np.ndarray]

# As WMO advises, no monthly value when this many days are missing, in all or in a row.
MISSING_DAYS, MISSING_DAYS_IN_A_ROW = 11, 5
_LINEAR = ("mean", "total")


def of_short_periods(tally: Tally, variable: Variable, rules: Rules) -> Sums:
    """Each statistic, its standard error and the counts, by hour or day."""
    drawn = dict(tally.drawn)
    for name, threshold in rules.day_counts(variable).items():
        plain, cells, draws = drawn[threshold.statistic]
        drawn[name] = Drawn(threshold.passed(plain) * 1.0, cells, threshold.passed(draws) * 1.0)
    return _finish(tally.exact, drawn, variable, {})


def by_day(tally: Tally, variable: Variable, rules: Rules) -> Sums:
    """What each day adds to a longer period. A mean takes only the days with enough values; an extreme, every value."""
    enough = tally.exact["enough"]
    sums = tally.exact | {key: one.stacked() for key, one in tally.drawn.items()}
    sums |= {name: one.passed(sums[one.statistic]) * 1.0 for name, one in rules.day_counts(variable).items()}
    sums |= {MEAN_DAILY + key: sums[key] for key in EXTREMES if key in sums}
    return sums | {key: np.where(enough, sums[key], 0) for key in sums if _is_mean(key)}


def added(earlier: Sums | None, days: Sums) -> Sums:
    """One period's sums so far. Only "enough" keeps a row for each day."""
    both = days if earlier is None else {key: np.concatenate([earlier[key], days[key]], axis=-2) for key in days}
    return {
        key: x if key == "enough" else EXTREMES.get(key, np.add).reduce(x, axis=-2, keepdims=True, dtype=x.dtype)
        for key, x in both.items()
    }


def of_long_period(sums: Sums, months: np.ndarray, variable: Variable, rules: Rules) -> Sums:
    """As `of_short_periods`, for one month or year. `months` has that of each day."""
    lacking = ~sums["enough"]
    complete = lacking.sum(axis=0, keepdims=True) == 0
    suffices = np.all([_month_suffices(lacking[months == month]) for month in np.unique(months)], axis=0)[None]
    days = np.maximum((~lacking).sum(axis=0), 1)
    exact = {key: x for key, x in sums.items() if x.ndim == 2}
    exact["enough"] = complete if daily_statistics(variable) == ("total",) else suffices
    drawn = {}
    for key in (key for key in sums if key not in exact):
        stack = sums[key] / days if _is_mean(key) else sums[key]
        rows, columns = np.nonzero((stack[1:] != stack[0]).any(axis=0))
        drawn[key] = Drawn(stack[0], (rows, columns), stack[1:, rows, columns])
    # Like a total, a count of days would be too low with any of them missing.
    return _finish(exact, drawn, variable, dict.fromkeys(rules.day_counts(variable), complete))


def _is_mean(key: str) -> bool:
    return key in ("mean", "east", "north") or key.startswith(MEAN_DAILY)


def _month_suffices(lacking: Mask) -> Mask:
    in_a_row = sliding_window_view(lacking, MISSING_DAYS_IN_A_ROW, axis=0).all(axis=-1).any(axis=0)
    return (lacking.sum(axis=0) < MISSING_DAYS) & ~in_a_row


def _finish(exact: Sums, drawn: dict[str, Drawn], variable: Variable, needs: dict[str, Mask]) -> Sums:
    found = {count: exact[count] for count in COUNTS}
    if variable.categories:
        mode = np.argmax([exact[f"count{code}"] for code in range(len(variable.categories))], axis=0)
        return found | {"mode": np.where(exact["enough"], mode, np.nan)}
    if variable.kind == "direction":
        drawn = {"mean": _direction(drawn["east"], drawn["north"])}
    for statistic, one in drawn.items():
        value, error = _estimate(statistic, one, variable, exact)
        valid = needs.get(statistic, exact["enough"]) & np.isfinite(value)
        found[statistic] = np.where(valid, value, np.nan)
        found[f"{statistic}_standard_error"] = np.where(valid & np.isfinite(exact["variance"]), error, np.nan)
    return found


def _estimate(statistic: str, drawn: Drawn, variable: Variable, exact: Sums) -> tuple[Floats, Floats]:
    value, error = drawn.plain.copy(), np.zeros(drawn.plain.shape)
    if statistic not in _LINEAR:
        value[drawn.cells] += (drawn.draws - value[drawn.cells]).mean(axis=0)
    error[drawn.cells] = np.sqrt(np.mean(difference(variable, drawn.draws, value[drawn.cells]) ** 2, axis=0))
    if statistic == "total":
        # The draws of a dry spell may all be dry, which does not make it certain.
        error = np.fmax(error, np.sqrt(exact["variance"]))
    # Sums are rid of their floating-point dust: 0.1 + 0.2 mm is 0.3.
    return value.round(10) if statistic in _LINEAR else value, error.round(9)


def _direction(east: Drawn, north: Drawn) -> Drawn:
    def angle(east: Floats, north: Floats) -> Floats:
        return np.degrees(np.arctan2(east, north)).round(9) % 360

    plain = np.where(np.hypot(east.plain, north.plain) > 1e-9, angle(east.plain, north.plain), np.nan)
    if np.array_equal(east.cells, north.cells):
        return Drawn(plain, east.cells, angle(east.draws, north.draws))
    rows, columns = np.indices(plain.shape).reshape(2, -1)
    return Drawn(plain, (rows, columns), angle(east.stacked(), north.stacked())[1:, rows, columns])
