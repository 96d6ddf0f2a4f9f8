"""Time `fill` as stations, weeks and members grow, and measure what tiling costs in accuracy.

    python benchmarks/scaling.py [NETWORK.nc...]

Networks of over 100 stations are filled whole, and in tiles of at most 100.
"""

import sys
import time

import numpy as np
import xarray as xr

from mcweather import FillSettings, fill
from mcweather.core.observations import Observations
from mcweather.filling.ensemble.members import with_members
from mcweather.filling.holdouts import hide
from mcweather.simulation.network import simulate

NAME = "air_temperature"
BASE = {"stations": 50, "weeks": 4, "members": 20}


def seconds(stations: int, weeks: int, members: int) -> np.ndarray:
    """Of the fill, and of adding the members to it."""
    data = simulate(stations, 7 * weeks, variables=[NAME]).observed
    series, began = Observations.of(data).series, time.perf_counter()
    result, filled = fill(data), time.perf_counter()
    with_members(result, series, members, seed=0)
    return np.diff([began, filled, time.perf_counter()])


def tiling_cost(data: xr.Dataset) -> float:
    """RMSE in tiles over RMSE whole: the geometric mean of Block, Spread and Tail in three weeks."""
    day = int(np.timedelta64(1, "D") / (data.time[1] - data.time[0]).values)
    ratios = []
    for number, scenario in enumerate(["block", "spread", "tail"] * 3):
        truth = data[[NAME]].isel(time=slice(data.sizes["time"] - number // 3 * 21 * day))
        given = truth.copy(deep=True)
        week = given[NAME].values[-7 * day :]
        hidden = hide(np.isfinite(week), scenario, day, np.random.default_rng(number))
        week[hidden] = np.nan
        errors = [
            fill(given, start=given.time.values[-7 * day], settings=FillSettings(tile_stations=size))[NAME]
            - truth[NAME]
            for size in (100, data.sizes["station"])
        ]
        tiled, whole = (np.sqrt(np.nanmean(error.values[hidden] ** 2)) for error in errors)
        ratios.append(tiled / whole)
    return float(np.exp(np.mean(np.log(ratios))))


def main() -> None:
    seconds(10, 1, 2)  # compiles
    base = np.median([seconds(**BASE) for _ in range(3)], axis=0)
    print("| Size | Fill, s | Members, s | Both, over the first |\n|---|--:|--:|--:|")
    for size in (BASE, *(BASE | {key: 10 * BASE[key]} for key in BASE)):
        found, label = base if size is BASE else seconds(**size), ", ".join(f"{n} {key}" for key, n in size.items())
        print(f"| {label} | {found[0]:.2f} | {found[1]:.2f} | {found.sum() / base.sum():.1f} |", flush=True)
    for path in sys.argv[1:]:
        if (data := xr.load_dataset(path)).sizes["station"] > 100:
            print(f"{path}: RMSE in tiles over RMSE whole {tiling_cost(data):.3f}")


if __name__ == "__main__":
    main()
