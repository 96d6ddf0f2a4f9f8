"""Make the estimates of different variables agree with each other and with the observations."""

from collections.abc import Iterable, Mapping

import numpy as np

from mcweather.arrays import Floats
from mcweather.filling.draft import Draft
from mcweather.filling.network import Series
from mcweather.variables import Variable

# The Magnus formula over water, with the WMO's constants.
MAGNUS, MAGNUS_DEGREES = 17.62, 243.12
MOISTURE = ("air_temperature", "relative_humidity", "dew_point_temperature")
# A station follows the formula if it beats the estimates by this much where all three were observed.
BETTER_BY = 0.5


def _bounds(series: Mapping[str, Series]) -> list[tuple[str, str]]:
    """Pairs of a variable and one that it cannot exceed."""
    variables = [one.variable for one in series.values()]
    pairs = [(one.name, one.at_most) for one in variables] + [(one.at_least, one.name) for one in variables]
    return list(dict.fromkeys((low, high) for low, high in pairs if low and high and {low, high} <= set(series)))


def _moisture(series: Mapping[str, Series]) -> list[str]:
    by_meaning = {one.variable.standard_name: name for name, one in reversed(list(series.items()))}
    return [by_meaning[meaning] for meaning in MOISTURE] if set(MOISTURE) <= set(by_meaning) else []


def with_leaders(names: Iterable[str], series: Mapping[str, Series], *, derive: bool) -> list[str]:
    """`names` and the variables that they must agree with, leaders first.

    Of two estimates, the one later in the table gives way, so a variable's result is the same whatever else is asked.
    """
    order, needed = list(series), set(names)
    for name in reversed(order):
        if name in needed:
            needed |= {min(pair, key=order.index) for pair in _bounds(series) if name in pair}
            if derive and name in (moisture := _moisture(series)):
                needed |= set(moisture[: moisture.index(name)])
    return [name for name in order if name in needed]


def reconcile(drafts: Mapping[str, Draft], series: Mapping[str, Series], rows: slice, *, derive: bool) -> None:
    """Adjust `drafts`, which come leaders first."""
    order = list(series)

    def known(name: str, follower: str) -> Floats:
        one = series[name].part(rows)
        estimates = drafts[name].values if order.index(name) < order.index(follower) else np.nan
        return np.where(one.kept, one.raw.clip(*one.variable.limits), estimates)

    def bound(name: str, draft: Draft) -> None:
        for low, high in _bounds(series):
            if name == low:
                np.copyto(draft.values, limit := known(high, name), where=draft.values > limit)
            if name == high:
                np.copyto(draft.values, limit := known(low, name), where=draft.values < limit)

    moisture = _moisture(series) if derive else []
    for name in [*(name for name in moisture if name in drafts), *(name for name in drafts if name not in moisture)]:
        if name in moisture:
            trusted = [series[other].trusted for other in moisture]
            position = moisture.index(name)
            present = [
                np.where(np.isnan(values[rows]), drafts[other].values, values[rows]) if at < position else values[rows]
                for at, (other, values) in enumerate(zip(moisture, trusted, strict=True))
            ]
            _derive(drafts[name], series[name].variable, position, trusted, present, rows)
        bound(name, drafts[name])


def _derive(
    draft: Draft, variable: Variable, position: int, trusted: list[Floats], present: list[Floats], rows: slice
) -> None:
    """Where the other two of temperature, humidity and dew point are known, they fix the third."""
    miss = _third(position, *trusted) - trusted[position]
    count = np.isfinite(miss).sum(0)
    misfit = np.sqrt(np.nansum(miss**2, 0) / np.maximum(count, 1))
    derived = _third(position, *present).clip(*variable.limits)
    usable = np.isfinite(draft.values + derived) & (count > 0) & ~(misfit > BETTER_BY * draft.standard_error + 0.3)
    measured = np.isfinite(_third(position, *(values[rows] for values in trusted)))
    np.copyto(draft.values, derived, where=usable)
    np.copyto(draft.standard_error, np.minimum(draft.standard_error, misfit + 1e-3), where=usable & measured)


def _third(position: int, temperature: Floats, humidity: Floats, dew_point: Floats) -> Floats:
    def vapour(degrees: Floats) -> Floats:
        return MAGNUS * degrees / (MAGNUS_DEGREES + degrees)

    if position == 1:
        return 100 * np.exp(vapour(dew_point) - vapour(temperature))
    dryness = np.log(np.maximum(humidity, 1) / 100)
    level = vapour(temperature) + dryness if position == 2 else vapour(dew_point) - dryness
    return MAGNUS_DEGREES * level / (MAGNUS - level)
