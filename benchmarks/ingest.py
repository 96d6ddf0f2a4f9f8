"""Time and peak memory of reading a large CSV file and storing it, beside a bare `pyarrow.csv.read_csv`.

    python benchmarks/ingest.py [--rows 1000000 10000000] [--database URL]

The file has a row per value, for 200 stations and 5 variables. Each measurement runs in a process of its own.
A PostgreSQL database named by `--database` gets one new network for each size.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

STATIONS = 200
MEANS = {
    "air_temperature": 12,
    "dew_point_temperature": 6,
    "relative_humidity": 70,
    "air_pressure": 990,
    "wind_speed": 9,
}
START = datetime(2020, 1, 1)


def write_file(path: Path, rows: int) -> int:
    rng = np.random.default_rng(0)
    series = STATIONS * len(MEANS)
    ids, names = pa.array([f"S{number:04}" for number in range(STATIONS)]), pa.array(list(MEANS))
    with path.open("wb") as file:
        for first in range(0, rows, 250_000):
            row = np.arange(first, min(rows, first + 250_000))
            variable = row % len(MEANS)
            columns = {
                "time": np.datetime64(START, "s") + row // series * 600,
                "station": ids.take(row // len(MEANS) % STATIONS),
                "variable": names.take(variable),
                "value": (np.array(list(MEANS.values()))[variable] + rng.normal(0, 2, len(row))).round(1),
            }
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not first, quoting_style="none"))
    return rows


def bare(folder: Path) -> int:
    return len(csv.read_csv(folder / "incoming/values.csv"))


def read(folder: Path) -> int:
    from mcweather.sources.base import Request
    from mcweather.sources.registry import open_source
    from mcweather.sources.settings import FileSettings
    from mcweather.variables import VARIABLES

    request = Request(START, START, timedelta(minutes=10), VARIABLES)
    deliveries = open_source(FileSettings(path="incoming"), folder).deliveries(request)
    return sum(len(table) for delivery in deliveries for table in delivery.read())


def store(folder: Path) -> int:
    from mcweather.config import load_config
    from mcweather.pipeline.ingest import ingest

    outcome = ingest(load_config(folder / "mcweather.toml").network(None))
    if outcome.failures:
        raise RuntimeError(outcome.failures)
    return outcome.values


def measured(task, *arguments) -> tuple[int, float, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    values = task(*arguments)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return values, time.perf_counter() - wall, time.process_time() - cpu, megabytes


def apart(task, *arguments) -> tuple[int, float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, task, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--database", default="mcweather.db", help="a PostgreSQL URL; by default, a new SQLite file")
    options = parser.parse_args()
    print("| Rows | Task | Seconds | CPU seconds | Peak MB |\n|--:|---|--:|--:|--:|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as name:
            folder, network = Path(name), f"ingest-{uuid.uuid4().hex[:8]}"
            (folder / "incoming").mkdir()
            (folder / "mcweather.toml").write_text(
                f"version = 1\ndatabase = {json.dumps(options.database)}\n"
                f'[[networks.{network}.sources]]\nkind = "files"\npath = "incoming"\n'
            )
            apart(write_file, folder / "incoming/values.csv", rows)
            for label, task in {"pyarrow.csv.read_csv": bare, "read": read, "read and store": store}.items():
                values, wall, cpu, megabytes = apart(task, folder)
                if values != rows:
                    raise RuntimeError(f"{label} gave {values:,} of {rows:,} values")
                print(f"| {rows:,} | {label} | {wall:.1f} | {cpu:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
