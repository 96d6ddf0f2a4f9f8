"""What the quality checks flag in real networks, how many planted faults they catch, and their time."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.arrays import Floats
from mcweather.core.series import Bits, Series
from mcweather.core.sites import Sites
from mcweather.flags import REJECTING, SUSPECT
from mcweather.quality.checks import run_checks
from mcweather.variables import VARIABLES

T = "air_temperature"
DAYS = 28
TRIALS = 5
Damage = Callable[[Floats, np.random.Generator], Floats]
# The variable, the hours that the fault lasts, and what it does.
FAULTS: dict[str, tuple[str, int, Damage]] = {
    "spike of 8 °C": (T, 0, lambda values, rng: values + 8),
    "frozen for a day": (T, 24, lambda values, rng: values * 0 + values[np.isfinite(values)][0]),
    "3 °C off for two days": (T, 48, lambda values, rng: values + 3),
    "5 °C off for two days": (T, 48, lambda values, rng: values - 5),
    "8 °C off for 8 hours": (T, 8, lambda values, rng: values + 8),
    "drift to 8 °C in five days": (T, 120, lambda values, rng: values + np.linspace(0, 8, len(values))),
    "noise of 3 °C for two days": (T, 48, lambda values, rng: values + rng.normal(0, 3, len(values))),
    "humidity 0 to 1% for two days": (
        "relative_humidity",
        48,
        lambda values, rng: values * 0 + rng.random(len(values)),
    ),
}


def step_minutes(data: xr.Dataset) -> float:
    return float((data.time.values[1] - data.time.values[0]) / np.timedelta64(1, "m"))


def check(data: xr.Dataset) -> dict[str, Bits]:
    sites = Sites(*(data[name].values.astype(float) for name in ("lat", "lon", "altitude")))
    values = {str(name): data[name].values for name in data}
    return run_checks(
        {name: Series(VARIABLES[name], raw, np.zeros(raw.shape, np.uint16)) for name, raw in values.items()},
        sites,
        data.time.values,
        step_minutes(data),
    )


def survey(data: xr.Dataset) -> dict[str, int]:
    check(data)  # compiles
    began = time.process_time()
    qc = check(data)
    return {
        "values": sum(int(data[name].count()) for name in qc),
        "CPU ms per variable": round(1000 * (time.process_time() - began) / len(qc)),
        "rejected": sum(int(np.count_nonzero(bits & REJECTING)) for bits in qc.values()),
        "suspect": sum(int(np.count_nonzero(bits & SUSPECT)) for bits in qc.values()),
    }


def plant(data: xr.Dataset, name: str, hours: int, damage: Damage) -> str:
    """The share of the damaged values that is flagged, and the count of new flags at sound stations."""
    rng, before = np.random.default_rng(0), check(data)[name] > 0
    length = max(1, round(hours * 60 / step_minutes(data)))
    caught, planted, blamed = 0, 0, 0
    for _ in range(TRIALS):
        values = data[name].values.copy()
        damaged = np.zeros(values.shape, bool)
        reporting = np.flatnonzero(np.isfinite(values).mean(0) > 0.3)
        for station in rng.choice(reporting, max(2, len(reporting) // 12), replace=False):
            rows = slice(first := rng.integers(len(values) - length), first + length)
            damaged[rows, station] = np.isfinite(values[rows, station])
            if damaged[rows, station].any():
                values[rows, station] = damage(values[rows, station], rng)
        flagged = check(data.assign({name: data[name].copy(data=values)}))[name] > 0
        caught, planted = caught + (flagged & damaged).sum(), planted + damaged.sum()
        blamed += (flagged & ~before)[:, ~damaged.any(0)].sum()
    return f"{caught / max(planted, 1):.0%} ({blamed})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", type=Path, help="NetCDF files as `mcweather.fill` takes them")
    columns: dict[str, dict[str, object]] = {}
    for path in parser.parse_args().networks:
        data = xr.load_dataset(path).transpose("time", "station")
        month = data.isel(time=slice(round(DAYS * 1440 / step_minutes(data))))
        caught = {label: plant(month, *fault) for label, fault in FAULTS.items() if fault[0] in data}
        columns[path.stem] = {**survey(data), **caught}
    print(pd.DataFrame(columns).fillna("").to_string())


if __name__ == "__main__":
    main()
