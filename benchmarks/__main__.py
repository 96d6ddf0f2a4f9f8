"""Run the benchmarks one after another: python -m benchmarks [--networks FOLDER] [NAME...]"""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
# The arguments of each run of each script. None stands for the real networks.
RUNS: dict[str, list[str | None]] = {
    "against_peers": [None],
    "accuracy": [None],
    "climate": [None, "--time"],
    "station_constants": [None],
    "checks": [None],
    "faults": [None],
    "solver": [None],
    "scaling": [None],
    "storage": [""],
    "interfaces": [""],
    "ingest": [""],
    "tables": [""],
    "night": [
        "--stations 50",
        "--stations 50 --longer 12",
        "--stations 15 --backfill --weeks 4",
        "--stations 15 --backfill --weeks 40",
        "--stations 1000 --database postgresql",
    ],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(RUNS)}")
parser.add_argument("--networks", type=Path, help="a folder of real networks as NetCDF")
given = parser.parse_args()
if unknown := set(given.names) - set(RUNS):
    parser.error(f"there is no benchmark {', '.join(unknown)}")
networks = sorted(given.networks.glob("*.nc")) if given.networks else []
for name in given.names or [name for name in RUNS if networks or name not in ("checks", "faults")]:
    for arguments in RUNS[name]:
        print(f"\n== {name} {arguments or ''}", flush=True)
        subprocess.run(
            [sys.executable, HERE / f"{name}.py", *(networks if arguments is None else arguments.split())], check=True
        )
