"""Temperature error by gap length, and bias of the daily extremes, beside the peers.

    python benchmarks/accuracy.py [NETWORK.nc...]

Each network gives up to three weeks, with up to eight more as history. Without networks, a simulated one is used.
"""

import sys
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import xarray as xr
from cases import steps_per_day, weeks
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

from mcweather import fill
from mcweather.core.arrays import Floats
from mcweather.simulation.network import simulate

NAME = "air_temperature"
HOURS = (1, 2, 6, 24, 72)
# Each length hides about this many hours at each station that has it.
HOURS_HIDDEN = 12


def own(method: str) -> Callable[[xr.Dataset, int], Floats]:
    return lambda data, steps: fill(data, [NAME], data.time.values[-steps], method=method)[NAME].values


def mice(data: xr.Dataset, steps: int) -> Floats:
    values = data[NAME].values.astype(float)
    rows = np.isfinite(values).any(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        values[rows] = IterativeImputer(random_state=0, skip_complete=True).fit_transform(values[rows])
    return values[-steps:]


PEERS = {method: own(method) for method in ("auto", "grals", "softimpute", "idw", "linear")} | {"MICE": mice}


def gap_hours(shape: tuple[int, int], day: int, rng: np.random.Generator) -> Floats:
    """The length of the gap that each entry is hidden in, or 0. Two stations in three get gaps, of one length each."""
    hours = np.zeros(shape)
    for number, station in enumerate(rng.permutation(shape[1])[: 2 * shape[1] // 3]):
        length = HOURS[number % len(HOURS)]
        steps = length * day // 24
        for slot in np.array_split(np.arange(1, shape[0] - 1), max(HOURS_HIDDEN // length, 1)):
            first = rng.choice(slot[:-steps])
            hours[first : first + steps, station] = length
    return hours


def trials(name: str, network: xr.Dataset) -> Iterator[dict[str, object]]:
    day = steps_per_day(network)
    for number, data in enumerate(weeks(network)):
        truth = data[NAME].values[-7 * day :].astype(float)
        hours = gap_hours(truth.shape, day, np.random.default_rng(number))
        given = data.copy(deep=True)
        for values in given.values():
            values.values[-7 * day :][hours > 0] = np.nan
        lost_days = (hours > 0).reshape(7, day, -1).all(1) & np.isfinite(truth).reshape(7, day, -1).any(1)
        for peer, run in PEERS.items():
            filled = np.where(np.isfinite(truth), run(given, 7 * day), np.nan)
            row: dict[str, object] = {"network": name, "peer": peer}
            row |= {length: np.nanmean((filled - truth)[hours == length] ** 2) for length in HOURS}
            by_day = [values.reshape(7, day, -1).transpose(0, 2, 1)[lost_days] for values in (filled, truth)]
            for label, extreme in (("minimum", np.nanmin), ("maximum", np.nanmax)):
                row[label] = np.mean(extreme(by_day[0], axis=1) - extreme(by_day[1], axis=1))
            yield row


def main() -> None:
    networks = {path: xr.load_dataset(path) for path in sys.argv[1:]}
    networks = networks or {"simulated": simulate(50, 84, outages=False, faults=False).truth}
    rows = pd.DataFrame([row for name, network in networks.items() for row in trials(name, network)])
    by_network = rows.groupby(["peer", "network"], sort=False).mean()
    table = np.exp(np.log(by_network[list(HOURS)]).groupby("peer", sort=False).mean() / 2).add_suffix(" h")
    table[["minimum", "maximum"]] = by_network[["minimum", "maximum"]].groupby("peer").mean()
    print("RMSE by gap length (geometric mean of the networks), and bias of daily extremes on lost days")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
