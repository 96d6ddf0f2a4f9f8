"""The wall time of a small `mcweather fill`, and how much of it is start-up, for whichever tree is on PYTHONPATH.

    python benchmarks/startup.py [--repeats 5]

Start-up is every fixed cost: the time of the command in a fresh process, less that of doing it again in one process.
The input is a CSV file of two days at 8 stations. Each figure is the least of the repeats, after a run that fills
the caches of Python and numba. Only the command line and `mcweather.fill` are used, so any version can be measured.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

STATIONS, STEPS = 8, 288
MEANS = {"air_temperature": 12, "relative_humidity": 70, "air_pressure": 990, "wind_speed": 9}
COMMAND = "from mcweather.cli import main; main()"
IMPORT = "from mcweather import fill"
AGAIN = """
import sys, time
from mcweather.cli import app
app(standalone_mode=False)
wall, cpu = time.perf_counter(), time.process_time()
app(standalone_mode=False)
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def write_files(folder: Path) -> None:
    rng, ids = np.random.default_rng(0), [f"S{number}" for number in range(STATIONS)]
    sites = {"lat": (50, 51), "lon": (4, 5), "altitude": (0, 200)}
    sites = {name: rng.uniform(*ends, STATIONS).round(3) for name, ends in sites.items()}
    pd.DataFrame({"station": ids, **sites}).to_csv(folder / "stations.csv", index=False)
    day = 3 * np.sin(2 * np.pi * np.arange(STEPS) / 144)[:, None]
    columns = {name: (mean + day + rng.normal(0, 0.3, (STEPS, STATIONS))).ravel() for name, mean in MEANS.items()}
    index = pd.MultiIndex.from_product([pd.date_range("2024-05-01", periods=STEPS, freq="10min"), ids])
    table = pd.DataFrame(columns, index.rename(["time", "station"])).round(1)
    table.mask(rng.random(table.shape) < 0.05).to_csv(folder / "observations.csv")


def run(folder: Path, code: str, *arguments: str) -> tuple[np.ndarray, str]:
    """Its seconds, on the clock and of the processor, and its output. Bytecode is cached, as it is once installed."""
    command, environment = [sys.executable, "-c", code, *arguments], os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    before = clocks()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return clocks() - before, done.stdout


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), os.times().children_user + os.times().children_system])


def show(task: str, whole: np.ndarray, work: np.ndarray | int = 0) -> None:
    print(f"| `{task}` |", *(f"{seconds:.2f} |" for seconds in (whole[0], *(whole - work))), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = range(parser.parse_args().repeats)
    print("| Task | Seconds | Start-up seconds | Start-up CPU seconds |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name))
        for output in ("filled.nc", "filled.csv"):
            arguments = "fill", "observations.csv", "--stations", "stations.csv", "-o", output
            run(folder, COMMAND, *arguments)
            whole = [run(folder, COMMAND, *arguments)[0] for _ in repeats]
            work = np.array([run(folder, AGAIN, *arguments)[1].split()[-2:] for _ in repeats], float)
            show(f"mcweather fill -o {output}", np.min(whole, axis=0), work.min(axis=0))
        show(IMPORT, np.min([run(folder, IMPORT)[0] for _ in repeats], axis=0))


if __name__ == "__main__":
    main()
