"""Hide whole days, and judge the statistics against the truth.

    python benchmarks/climate.py [NETWORK.nc...]

Without a network a simulated one is used. `--plot FILE` draws members beside the hidden truth, and `--time` times
members, `summarise` and the export.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import mcweather
from mcweather.core.observations import Observations
from mcweather.filling.ensemble.members import with_members
from mcweather.outputs.export import export
from mcweather.outputs.parts import reader_of
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.statistics import Rules
from mcweather.simulation.network import simulate

NAMES = ["air_temperature", "wind_speed", "wind_speed_of_gust", "precipitation_amount"]
MEMBERS, ONE_DAY_IN = 20, 7


def with_outages(data: xr.Dataset, days: int) -> xr.Dataset:
    day = (data["time"] - np.timedelta64(1, "s") - data["time"][0].dt.floor("D")) // np.timedelta64(1, "D")
    phase = np.random.default_rng(0).integers(ONE_DAY_IN * days, size=data.sizes["station"])
    return data.where((day + xr.DataArray(phase, dims="station")) % (ONE_DAY_IN * days) >= days)


def scores(data: xr.Dataset, every: str, days: int) -> Iterator[dict[str, object]]:
    """Over the periods that hold a hidden day and have a true value."""
    names = [name for name in NAMES if name in data]
    truth = mcweather.summarise(mcweather.fill(data, names, method="linear"), every, observed_only=True)
    found = mcweather.summarise(mcweather.fill(with_outages(data, days), names), every)
    for name in names:
        hidden = found[f"{name}_observed"] < truth[f"{name}_observed"]
        for field in (field for field in found if f"{field}_standard_error" in found):
            if found[field].ancillary_variables.endswith(f" {name}_suspect"):
                error = (found[field] - truth[field]).where(hidden & (truth[f"{name}_missing"] == 0))
                inside = abs(error) <= 1.645 * found[f"{field}_standard_error"] + 1e-6
                yield {
                    "statistic": field,
                    "periods": int(error.count()),
                    "true_mean": float(truth[field].where(error.notnull()).mean()),
                    "bias": float(error.mean()),
                    "rmse": float(np.sqrt((error**2).mean())),
                    "inside_90": float(inside.sum() / error.count()),
                }


def plot(data: xr.Dataset, path: Path) -> None:
    """For each variable, the highest hidden peak of the station with the third highest."""
    import matplotlib.pyplot as plt
    from matplotlib import dates

    names = [name for name in NAMES if name in data and name != "wind_speed"]
    data = data.transpose("time", "station")
    given = with_outages(data, 2)
    result = mcweather.fill(given, names, members=3)
    per_day = round(1440 / result.step_minutes)
    figure, axes = plt.subplots(len(names), 2, figsize=(11, 2.4 * len(names)), sharey="row", squeeze=False)
    for (left, right), name in zip(axes, names, strict=True):
        peaks = data[name].where(given[name].isnull()).fillna(-np.inf).values
        peaks[: 3 * per_day] = peaks[-3 * per_day :] = -np.inf
        column = np.argsort(peaks.max(0))[-3]
        first = last = peaks[:, column].argmax()
        gap = given[name].isnull().values[:, column]
        first, last = first - gap[first::-1].argmin(), last + gap[last:].argmin()
        cells = {"time": slice(first - per_day // 4, last + per_day // 4), "station": column}
        times, hidden = data["time"][cells["time"]], data["time"].values[[first, last]]
        left.plot(times, result[name][cells], color="tab:red", lw=1.2, label="series", zorder=3)
        for number, member in enumerate(result[f"{name}_members"][cells]):
            right.plot(times, member, color=("tab:blue", "tab:orange", "tab:green")[number], lw=0.8, label="member")
        for ax in (left, right):
            ax.plot(times, data[name][cells], color="black", lw=0.9, label="truth")
            ax.axvspan(*hidden, color="0.93", zorder=0)
            ax.xaxis.set_major_locator(hours := dates.HourLocator([0, 12]))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(hours, show_offset=False))
        left.set_ylabel(f"{result[name].long_name} ({result[name].units})")
    axes[0, 0].set_title("The hidden truth (black) and the series")
    axes[0, 1].set_title("The hidden truth (black) and three members")
    figure.tight_layout()
    figure.savefig(path, dpi=90)


def timings(stations: int, days: int) -> dict[str, object]:
    """With a seventh of the values of four variables estimated."""
    given = with_outages(simulate(stations, days, variables=NAMES, outages=False, faults=False).truth, 2)
    result, series = mcweather.fill(given, method="idw"), Observations.of(given).series
    start, end = result.indexes["time"][[0, -1]]

    def seconds(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:

        def exported() -> None:
            export(reader_of(result), Path(folder) / "daily.nc", Provenance(), start, end, rules=Rules("day"))

        found = {"stations": stations, "days": days, "summarise, s": seconds(lambda: mcweather.summarise(result))}
        found[f"{MEMBERS} members, s"] = seconds(lambda: with_members(result, series, MEMBERS, 0))
        found["export, s"] = seconds(exported)
        tracemalloc.start()
        exported()
        found["export, MB"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", type=Path)
    parser.add_argument("--every", default="day", choices=["day", "month"])
    parser.add_argument("--outage-days", type=int, default=2)
    parser.add_argument("--start", help="the first day to use")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--time", action="store_true")
    given = parser.parse_args()
    if given.time:
        timings(3, 3)  # loads the compiled code
        sizes = [(10, 7), (50, 60), (50, 365), (500, 28)]
        print(pd.DataFrame([timings(*size) for size in sizes]).round(2).to_string(index=False))
        return
    for path in given.networks or [None]:
        data = (
            xr.load_dataset(path) if path else simulate(20, 30, start="2025-06-01", outages=False, faults=False).truth
        )
        data = data.sel(time=slice(given.start, None))
        if given.plot:
            plot(data, given.plot)
        else:
            table = pd.DataFrame(scores(data, given.every, given.outage_days))
            print(path or "simulated", table.round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
