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
AGAIN = """
import sys, time
from mcweather.cli import app
app(standalone_mode=False)
start = time.perf_counter()
app(standalone_mode=False)
print(time.perf_counter() - start)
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


def run(folder: Path, code: str, *arguments: str) -> tuple[float, str]:
    """Its seconds and its output. Bytecode is cached, as it is for an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=folder, env=environment, text=True)
    return time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = range(parser.parse_args().repeats)
    print("| Task | Seconds | Of which start-up |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name))
        for output in ("filled.nc", "filled.csv"):
            arguments = "fill", "observations.csv", "--stations", "stations.csv", "-o", output
            run(folder, COMMAND, *arguments)
            whole = min(run(folder, COMMAND, *arguments)[0] for _ in repeats)
            work = min(float(run(folder, AGAIN, *arguments)[1].split()[-1]) for _ in repeats)
            print(f"| `mcweather fill -o {output}` | {whole:.2f} | {whole - work:.2f} |", flush=True)
        seconds = min(run(folder, "from mcweather import fill")[0] for _ in repeats)
        print(f"| `from mcweather import fill` | {seconds:.2f} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
