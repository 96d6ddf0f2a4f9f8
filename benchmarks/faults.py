"""Plant sensor faults in real networks and check night by night: the share that is reported, and how soon."""

import argparse
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.arrays import Floats
from mcweather.core.faults import Fault
from mcweather.core.observations import Observations
from mcweather.quality.checks import check

T, WIND, RAIN = "air_temperature", "wind_speed", "precipitation_amount"
# The service's window: the history, and the week that is filled again.
WINDOW_DAYS = 63
# The window, and the longest that a fault is followed.
LEAST_DAYS = WINDOW_DAYS + 29
# From a sensor's true readings and the days since the fault began.
Damage = Callable[[Floats, Floats], Floats]
# The variable, the nights that the fault is followed for, and what it does.
FAULTS: dict[str, tuple[str, int, Damage]] = {
    "1 °C high": (T, 14, lambda true, days: true + 1),
    "2 °C high": (T, 14, lambda true, days: true + 2),
    "2 °C low": (T, 14, lambda true, days: true - 2),
    "4 °C high": (T, 14, lambda true, days: true + 4),
    "drift of 1 °C a week": (T, 28, lambda true, days: true + days / 7),
    "clock 3 hours late": (T, 14, lambda true, days: np.interp(days - 3 / 24, days, true)),
    "humidity 10 low": ("relative_humidity", 14, lambda true, days: (true - 10).clip(1)),
    "humidity 20 low": ("relative_humidity", 14, lambda true, days: (true - 20).clip(1)),
    "pressure 1 hPa high": ("air_pressure", 14, lambda true, days: true + 1),
    "wind at 70%": (WIND, 14, lambda true, days: true * 0.7),
    "wind halved": (WIND, 14, lambda true, days: true / 2),
    "wind in km/h": (WIND, 14, lambda true, days: true * 3.6),
    "vane turned 30°": ("wind_from_direction", 14, lambda true, days: (true + 30) % 360),
    "vane turned 90°": ("wind_from_direction", 14, lambda true, days: (true + 90) % 360),
    "radiation at 70%": ("global_radiation", 14, lambda true, days: true * 0.7),
    "gauge blocked": (RAIN, 28, lambda true, days: true * 0),
    "gauge adds 5 mm a day": (RAIN, 28, lambda true, days: true + 5 * (days[1] - days[0])),
}


def nights(record: Observations, first: int, count: int) -> Iterator[tuple[Fault, ...]]:
    """What each night finds, knowing the last one's faults. The first night's data stop before the row `first`."""
    known: tuple[Fault, ...] = ()
    for stop in range(first, first + count * record.steps_per_day, record.steps_per_day):
        window = record.part(slice(max(stop - WINDOW_DAYS * record.steps_per_day, 0), stop))
        known = check(replace(window, faults=known)).faults
        yield known


def delays(record: Observations, label: str, trial: int, below: float) -> Iterator[float]:
    """For each planted fault, the night that first reports it, or NaN. It begins at any hour before the first."""
    (name, count, damage), per_day = FAULTS[label], record.steps_per_day
    rng, series = np.random.default_rng([zlib.crc32(label.encode()), trial]), record.series[name]
    first = per_day * rng.integers(WINDOW_DAYS, len(record.times) // per_day - count)
    altitude = record.stations.latest()["altitude"].reindex(record.ids).to_numpy()
    present = np.isfinite(series.raw[first - WINDOW_DAYS * per_day : first + count * per_day]).mean(0)
    able, values, starts = np.flatnonzero((present > 0.8) & ~(altitude > below)), series.raw.copy(), {}
    for station in rng.choice(able, -(-len(able) // 10), replace=False):
        start = first - rng.integers(1, per_day + 1)
        values[start:, station] = damage(values[start:, station], np.arange(len(values) - start) / per_day)
        starts[record.ids[station]] = record.times[start]
    # A clock is that of the whole station, so here the station has one instrument.
    helping = () if "clock" in label else (series.variable.checks.opposes, WIND, "wind_from_direction")
    others = {other: one for other, one in record.series.items() if other in helping}
    found: dict[str, int] = {}
    damaged = replace(record, series=others | {name: replace(series, raw=values)})
    for night, faults in enumerate(nights(damaged, first, count), 1):
        for fault in faults:
            if fault.variable == name and fault.station in starts and fault.end >= pd.Timestamp(starts[fault.station]):
                found.setdefault(fault.station, night)
        if len(found) == len(starts):
            break
    return (found.get(station, np.nan) for station in starts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", type=Path, help=f"NetCDF files of {LEAST_DAYS} days or more")
    parser.add_argument("--faults", type=int, default=30, help="to plant of each kind, at least")
    parser.add_argument("--below", type=float, default=np.inf, help="plant only at stations below this altitude")
    parser.add_argument("--only", default="", help="only the faults with this in their label")
    arguments = parser.parse_args()
    columns: dict[str, dict[str, str]] = {}
    for path in arguments.networks:
        record = Observations.of(xr.load_dataset(path))
        if record.times[-1] - record.times[0] < np.timedelta64(LEAST_DAYS, "D"):
            print(f"{path.stem} is left out: it is shorter than {LEAST_DAYS} days.")
            continue
        columns[path.stem] = {}
        for label in (
            label for label, fault in FAULTS.items() if fault[0] in record.series and arguments.only in label
        ):
            planted: list[float] = []
            for trial in range(arguments.faults):
                planted += delays(record, label, trial, arguments.below) if len(planted) < arguments.faults else ()
            if (night := pd.Series(planted)).empty:  # no station reports steadily enough
                continue
            median = f"{night.dropna().median():.0f}" if night.count() else "-"
            columns[path.stem][label] = f"{(night <= 3).mean():.0%} / {night.notna().mean():.0%} / {median}"
    print("Reported within three nights / at all / median night of those reported")
    print(pd.DataFrame(columns).to_string(na_rep=""))


if __name__ == "__main__":
    main()
