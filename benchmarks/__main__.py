"""Run the benchmarks one after another: python -m benchmarks [--networks FOLDER] [NAME...]"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
# The arguments of each run of each script. NETWORKS stands for the real networks, if there are any.
RUNS = {
    "against_release": [""],
    "scaling": ["NETWORKS"],
    "interfaces": [""],
    "night": [f"--stations 50 --backfill --variables 1 --weeks 52 --longer {years}" for years in (1, 10)],
    "storage": [""],
    "solver": ["NETWORKS"],
    "against_peers": ["NETWORKS --weeks 1"],
    "accuracy": ["NETWORKS"],
    "climate": ["NETWORKS", "--time"],
    "station_constants": ["NETWORKS --steps 40 --weeks 1 --instants 400"],
    "tables": [""],
    "checks": ["NETWORKS"],
    "faults": ["NETWORKS --faults 20 --below 600"],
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
        print(f"\n== {name} {arguments}", flush=True)
        words = [part for word in arguments.split() for part in (networks if word == "NETWORKS" else [word])]
        began = time.perf_counter()
        subprocess.run([sys.executable, HERE / f"{name}.py", *words], check=True)
        print(f"== took {time.perf_counter() - began:.0f} s", flush=True)
