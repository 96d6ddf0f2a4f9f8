"""A sensor's fault: the record, its words, and how a dataset carries it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import pandas as pd
import xarray as xr

from mcweather.core.result import with_ids
from mcweather.core.wording import with_units
from mcweather.variables import Variable

# The attribute of a dataset that lists its faults, as JSON. It is absent if there are none.
FAULTS = "sensor_faults"
# A fault that reaches this near to the end of the data is worded as still going on.
RECENT = timedelta(hours=3)
# What a reading in another unit is multiplied by.
_MISTAKEN_UNITS = {"m s-1": {"km/h": 3.6, "knots": 1.944, "mph": 2.237}}


class Kind(StrEnum):
    """What is wrong, and so what a fault's size means. Databases hold the words."""

    OFFSET = "offset"  # the reading less the truth
    DRIFT = "drift"  # the offset that it has reached
    SCALE = "scale"  # the reading over the truth
    TURNED = "turned"  # degrees clockwise
    BLOCKED = "blocked"  # the amount that the neighbours caught meanwhile
    FALSE_COUNTS = "false_counts"  # the amount counted while the neighbours were dry
    CLOCK = "clock"  # the hours by which the stamps are ahead
    WILD = "wild"  # the jump to the last reading


@dataclass(frozen=True, order=True)
class Fault:
    """`start` and `end` are the stamps of the first and last faulty reading, in UTC without a zone."""

    station: str
    variable: str
    kind: Kind
    start: datetime
    end: datetime
    size: float

    def overlaps(self, start: Any, end: Any) -> bool:
        return bool(self.start <= pd.Timestamp(end) and self.end >= pd.Timestamp(start))


def describe(fault: Fault, variable: Variable, data_end: Any) -> str:
    """Say what is wrong in words that an engineer can act on.

    Parameters
    ----------
    fault : Fault
    variable : Variable
        Gives the units.
    data_end : datetime-like
        The last instant of the data, in UTC. A fault that reaches it is still going on.

    Returns
    -------
    str

    Examples
    --------
    >>> fault = Fault("A", "soil", Kind.OFFSET, datetime(2024, 3, 3), datetime(2024, 3, 9), -1.62)
    >>> describe(fault, Variable(name="soil", units="degC"), datetime(2024, 3, 9))
    'reads 1.6 °C low since 3 March'
    >>> describe(fault, Variable(name="soil", units="degC"), datetime(2024, 4, 1))
    'read 1.6 °C low from 3 March to 9 March'
    """
    now = pd.Timestamp(data_end)
    going_on = fault.end >= now - RECENT
    first, last = (f"{day.day} {day:%B}" + f" {day.year}" * (day.year != now.year) for day in (fault.start, fault.end))
    if fault.kind == Kind.WILD:
        when = f"on {last} at {fault.end:%H:%M} UTC"
    else:
        when = f"since {first}" if going_on else f"on {first}" if first == last else f"from {first} to {last}"
    return f"{symptom(fault.kind, fault.size, variable.units, going_on=going_on)} {when}"


def sensor_faults(result: xr.Dataset) -> pd.DataFrame:
    """List the sensor faults that the checks found in a result's stations, variables and period.

    Parameters
    ----------
    result : xarray.Dataset
        From `fill`, or read from a NetCDF file that mcweather wrote.

    Returns
    -------
    pandas.DataFrame
        A row per fault: `station`, `variable`, `kind`, `start` and `end` (UTC, both included, and possibly
        outside the result's period), `size` and `description`.

    Examples
    --------
    >>> import mcweather
    >>> from mcweather.simulation.network import simulate
    >>> data = simulate(stations=12, days=28, step_minutes=60, variables=["air_pressure"]).truth
    >>> data["air_pressure"][-120:, 0] += 4
    >>> sensor_faults(mcweather.fill(data, method="linear"))[["station", "kind", "description"]].values.tolist()
    [['S001', 'offset', 'reads 4.0 hPa high since 24 April']]
    """
    ids = set(with_ids(result)["station"].values.astype(str).ravel())
    times, rows = result["time"].values.ravel(), []
    for fault in from_attributes(result.attrs) if len(times) else ():
        if fault.station in ids and fault.variable in result and fault.overlaps(times.min(), times.max()):
            variable = Variable(name=fault.variable, units=result[fault.variable].attrs.get("units", "1"))
            rows.append(vars(fault) | {"kind": str(fault.kind), "description": describe(fault, variable, times.max())})
    types = dict.fromkeys([*(field.name for field in fields(Fault)), "description"], "str")
    return pd.DataFrame(rows, columns=list(types)).astype(types | {"start": "M8[us]", "end": "M8[us]", "size": "f8"})


def to_attributes(faults: Iterable[Fault]) -> dict[str, str]:
    records = [vars(fault) | {"start": fault.start.isoformat(), "end": fault.end.isoformat()} for fault in faults]
    return {FAULTS: json.dumps(records)} if records else {}


def from_attributes(attributes: Mapping[Any, Any]) -> tuple[Fault, ...]:
    readers = {"kind": Kind, "start": datetime.fromisoformat, "end": datetime.fromisoformat, "size": float}
    records = json.loads(attributes.get(FAULTS, "[]"))
    return tuple(Fault(**record | {key: read(record[key]) for key, read in readers.items()}) for record in records)


def symptom(kind: Kind, size: float, units: str, *, going_on: bool) -> str:
    """What a fault does, or did."""
    above, size = size > 0, abs(size)
    side, amount = (
        "high" if above else "low",
        with_units(f"{size:,.{0 if size >= 10 else 1 if size >= 0.1 else 3}f}", units),
    )
    present, past, what = {
        Kind.OFFSET: ("reads", "read", f"{amount} {side}"),
        Kind.DRIFT: ("has drifted", "drifted", f"to {amount} {side}"),
        Kind.SCALE: ("reads", "read", _ratio(size, units)),
        Kind.TURNED: ("is turned", "was turned", f"{amount} {'clockwise' if above else 'anticlockwise'}"),
        Kind.BLOCKED: ("has caught", "caught", f"next to nothing of its neighbours' {amount}"),
        Kind.FALSE_COUNTS: ("has counted", "counted", f"{amount} in dry weather"),
        Kind.CLOCK: ("is stamped", "was stamped", f"{size:g} h too {'late' if above else 'early'}"),
        Kind.WILD: ("ends", "ended", f"with a reading {amount} too {side}"),
    }[kind]
    return f"{present if going_on else past} {what}"


def _ratio(ratio: float, units: str) -> str:
    if ratio < 1:
        return f"{ratio:.0%} of what it should"
    likely = [unit for unit, factor in _MISTAKEN_UNITS.get(units, {}).items() if abs(ratio / factor - 1) < 0.15]
    return f"{ratio:.1f} times what it should" + (f" (in {' or '.join(likely)}?)" if likely else "")
