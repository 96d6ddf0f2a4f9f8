"""Time one night of the service, step by step, on a simulated network.

    python benchmarks/night.py --stations 50
    python benchmarks/night.py --stations 50 --longer 12
    python benchmarks/night.py --stations 50 --background
    python benchmarks/night.py --stations 1000 --database postgresql
    python benchmarks/night.py --stations 50 --backfill --weeks 52 --longer 10 --variables 1

The store is first given its weeks of observations and series, a previous night's files, and a full record of scores.
That is not timed. The night then runs in a fresh process, from a CSV file of one day to the report. Its peak memory
includes the mapped files of the work folder, but not PostgreSQL's server.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import mcweather
from mcweather.config import Network, load_config
from mcweather.core.result import FIELDS
from mcweather.evaluation.drift import RECORD_NIGHTS
from mcweather.pipeline import night
from mcweather.pipeline.backfill import run_backfill
from mcweather.pipeline.stored import open_store
from mcweather.simulation.network import simulate
from mcweather.sources.base import Delivery
from mcweather.sources.contract import conform
from mcweather.store import scores, series
from mcweather.store.deliveries import store_delivery
from mcweather.store.network import NetworkStore

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.modelled import model_of
from tests.postgres import throwaway_postgres

VARIABLES = [
    "air_temperature",
    "relative_humidity",
    "air_pressure",
    "wind_speed",
    "wind_from_direction",
    "precipitation_amount",
]
# Late in a month, when the archive has the most to write.
END = datetime(2025, 6, 28)
DAY, WEEK = 144, 7 * 144
STEPS = {
    "Reading": "ingest",
    "Checking": "read and check",
    "Filling": "fill",
    "Scoring": "holdout scoring",
    "Storing": "store",
    "Publishing": "archive",
    "Writing": "health and report",
}
CONFIG = """
database_env = "BENCHMARK_DATABASE"
[networks.main]
stations = "stations.csv"
method = "{method}"
sources = [{{ path = "incoming" }}]
"""


def configure(folder: Path, method: str) -> Network:
    background = 'background.path = "model.nc"\n' * (folder / "model.nc").exists()
    (folder / "mcweather.toml").write_text(CONFIG.format(method=method) + background)
    return load_config(folder / "mcweather.toml").network()


def prepare(folder: Path, given: argparse.Namespace) -> None:
    weeks, for_backfill, names = given.weeks, given.backfill, VARIABLES[: given.variables]
    simulation = simulate(given.stations, 7 * weeks, start=END - timedelta(weeks=weeks), variables=names)
    simulation.stations.to_csv(folder / "stations.csv", index=False)
    data = simulation.observed.reset_coords(drop=True)
    (folder / "incoming").mkdir()
    network = configure(folder, "linear")
    # The flags must be the checks' own: a night refills older weeks for as long as it disagrees with them.
    past = data if for_backfill else mcweather.fill(simulation.observed, method="linear").reset_coords(drop=True)
    with open_store(network) as store:
        for repeat in reversed(range(given.longer)):
            for first in range(0, data.sizes["time"], WEEK):
                rows = slice(first, min(first + WEEK, data.sizes["time"] - DAY * (not repeat)))
                times = data.time[rows] - np.timedelta64(repeat * weeks, "W")
                seed(store, *(one.isel(time=rows).assign_coords(time=times) for one in (data, past)), not for_backfill)
        if not for_backfill:
            with store.writing() as tx:
                tx.execute("DELETE FROM changes")
            night.run_night(network)
            repeat_scores(store)
        if store.database.postgres:  # as autovacuum would have done by now
            with store.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.exec_driver_sql("VACUUM ANALYZE")
    data.isel(time=slice(-DAY, None)).to_dataframe().dropna(how="all").to_csv(folder / "incoming" / "today.csv")
    if given.background:
        model_of(simulation.truth.isel(time=slice(5, None, 6))).to_netcdf(folder / "model.nc")


def seed(store: NetworkStore, week: xr.Dataset, filled: xr.Dataset, with_series: bool) -> None:
    for name in map(str, week):
        table = week[name].to_series().dropna().rename("value").reset_index().assign(variable=name)
        store_delivery(store, "seed", Delivery("seed", list), [conform(table, "seed", store.variables)], END)
        if with_series:
            fields = [field.of(name) for field in FIELDS.values() if field.of(name) in filled]
            with store.writing() as tx:
                series.store_variable(tx, store, filled[fields], name, 0)


def repeat_scores(store: NetworkStore) -> None:
    last = scores.read_scores(store)
    with store.writing() as tx:
        for days in range(1, RECORD_NIGHTS):
            scores.store_scores(tx, last["night"][0] - pd.Timedelta(days=days), int(last["run"][0]), last)


def measure(folder: Path, method: str, backfill: bool) -> tuple[Counter, Counter, float]:
    """Each step's seconds on the clock and on the processor, and the peak memory in MB."""
    marks = [("ingest", time.perf_counter(), time.process_time())]

    def progress(label: str, share: float) -> None:
        marks.append((STEPS[label.split()[0]], time.perf_counter(), time.process_time()))

    network = configure(folder, method)
    run_backfill(network, progress=progress) if backfill else night.run_night(network, END, progress)
    progress("Writing", 1)
    wall: Counter = Counter()
    cpu: Counter = Counter()
    for (step, *start), (_, *end) in pairwise(marks):
        wall[step] += end[0] - start[0]
        cpu[step] += end[1] - start[1]
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return wall, cpu, int(peak.split()[1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stations", type=int, default=50)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--weeks", type=int, default=9, help="eight of history and the trailing one")
    parser.add_argument("--longer", type=int, default=1, help="make the store this many times as long")
    parser.add_argument("--variables", type=int, default=len(VARIABLES), help="how many")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--background", action="store_true", help="with hourly model data of every variable")
    parser.add_argument("--backfill", action="store_true", help="time a backfill of all the weeks instead of a night")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcweather-night-")))
        os.environ["BENCHMARK_DATABASE"] = f"sqlite:///{folder / 'mcweather.db'}"
        if given.database == "postgresql":
            server = stack.enter_context(throwaway_postgres(fsync="on", shared_buffers="1GB", max_wal_size="4GB"))
            os.environ["BENCHMARK_DATABASE"] = server.create_database()
        fresh = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1))
        fresh.submit(prepare, folder, given).result()
        wall, cpu, peak = fresh.submit(measure, folder, given.method, given.backfill).result()
    print(
        f"{'A backfill' if given.backfill else 'A night'} of {given.stations:,} stations and {given.variables} "
        f"variables by {given.method}, with {given.weeks * given.longer} weeks in {given.database}"
    )
    table = pd.DataFrame({"seconds": wall, "processor seconds": cpu})
    table.loc["total"] = table.sum()
    table["share %"] = 100 * table["seconds"] / wall.total()
    print(table.round(1).to_string())
    print(f"peak memory: {peak:,.0f} MB")


if __name__ == "__main__":
    main()
