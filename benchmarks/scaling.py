"""Time `fill` as stations and weeks grow, and measure what tiling costs in accuracy.

    python benchmarks/scaling.py [NETWORK.nc...]

Networks of over 100 stations are filled whole, and in tiles of at most 100.
"""

import sys
import time

import numpy as np
import xarray as xr

from mcweather import FillSettings, fill
from mcweather.filling.holdouts import hide
from mcweather.simulation.network import simulate

NAME = "air_temperature"


def seconds(stations: int, weeks: int) -> float:
    data = simulate(stations, 7 * weeks, variables=[NAME]).observed
    began = time.perf_counter()
    fill(data)
    return time.perf_counter() - began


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
    seconds(10, 1)  # compiles the checks
    for small, large in (((180, 4), (1800, 4)), ((50, 4), (50, 40))):
        few, many = seconds(*small), seconds(*large)
        print(f"(stations, weeks) {small}: {few:.1f} s; {large}: {many:.1f} s; ratio {many / few:.1f}", flush=True)
    for path in sys.argv[1:]:
        if (data := xr.load_dataset(path)).sizes["station"] > 100:
            print(f"{path}: RMSE in tiles over RMSE whole {tiling_cost(data):.3f}")


if __name__ == "__main__":
    main()
