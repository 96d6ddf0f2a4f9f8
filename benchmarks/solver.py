"""Time the GRALS solver beside the paper's algorithm, alternating conjugate gradients, on weeks of 1009 × 50.

    python benchmarks/solver.py [NETWORK.nc...]

Both start from the same factors and run until they reach the objective of our default number of sweeps. The
baseline is given its best number of inner iterations for each week.
"""

import sys
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from threadpoolctl import threadpool_limits

from mcweather.core.arrays import Floats
from mcweather.core.sites import Sites
from mcweather.filling.holdouts import Scenario, hide
from mcweather.methods import grals
from mcweather.methods.base import Problem
from mcweather.methods.lowrank import factors
from mcweather.methods.lowrank.anomalies import network_level
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES

Sweeps = Iterator[tuple[Floats, Floats]]


def alternating_cg(values: Floats, time: sparse.csr_array, space: sparse.csr_array, rank: int, inner: int) -> Sweeps:
    seen, known = np.isfinite(values).astype(float), np.nan_to_num(values)
    seen_t, known_t = np.ascontiguousarray(seen.T), np.ascontiguousarray(known.T)

    def solve(x: Floats, other: Floats, seen: Floats, known: Floats, penalty: sparse.csr_array) -> Floats:
        def system(v: Floats) -> Floats:
            fitted = v @ other.T
            fitted *= seen
            return fitted @ other + penalty @ v

        direction = residual = known @ other - system(x)
        size = np.vdot(residual, residual)
        for _ in range(inner):
            pushed = system(direction)
            step = size / np.vdot(direction, pushed)
            x, residual = x + step * direction, residual - step * pushed
            size, last = np.vdot(residual, residual), size
            direction = residual + size / last * direction
        return x

    a, b = factors.first_factors(values, rank)
    while True:
        a = solve(a, b, seen, known, time)
        b = solve(b, a, seen_t, known_t, space)
        yield a, b


def seconds(solver: Sweeps, count: int) -> float:
    began = time.perf_counter()
    list(islice(solver, count))
    return time.perf_counter() - began


def race(data: xr.Dataset, scenario: Scenario) -> dict[str, float]:
    values = data.air_temperature.values.astype(float)
    hidden = hide(np.isfinite(values), scenario, 144, np.random.default_rng(0))
    values[hidden] = np.nan
    values -= np.add.outer(*network_level(values))
    values /= np.nanstd(values)
    sites = Sites(data.lat.values, data.lon.values, data.altitude.values)
    options = grals.Options()
    penalties = grals.penalties(
        Problem(VARIABLES["air_temperature"], values, hidden, data.time.values, 10, sites), options
    )
    *_, ours = islice(factors.sweeps(values, *penalties, rank=options.rank), options.sweeps)
    goal, times = factors.objective(values, *ours, *penalties), []
    for inner in (2, 3, 5, 10, 20):
        path = islice(alternating_cg(values, *penalties, options.rank, inner), 300)
        count = next((n for n, pair in enumerate(path, 1) if factors.objective(values, *pair, *penalties) <= goal), 300)
        times.append(min(seconds(alternating_cg(values, *penalties, options.rank, inner), count) for _ in range(3)))
    own = min(seconds(factors.sweeps(values, *penalties, rank=options.rank), options.sweeps) for _ in range(3))
    return {"ours ms": 1000 * own, "baseline ms": 1000 * min(times), "ratio": min(times) / own}


def main() -> None:
    networks = {"simulated": simulate(50, 8, variables=["air_temperature"], outages=False, faults=False).truth}
    for path in sys.argv[1:]:
        data = xr.load_dataset(path).isel(time=slice(-1009, None))
        data = data.isel(station=np.flatnonzero(data.air_temperature.count("time") > 900))
        if data.sizes["station"] >= 50 and data.time[1] - data.time[0] == np.timedelta64(10, "m"):
            networks[path.rsplit("/")[-1]] = data
    with threadpool_limits(1):
        rows = {
            (name, scenario): race(data.isel(time=slice(1009), station=slice(50)), scenario)
            for name, data in networks.items()
            for scenario in ("block", "spread")
        }
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
