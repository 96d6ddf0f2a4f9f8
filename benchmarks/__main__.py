"""Run the benchmarks: python -m benchmarks [--networks FOLDER] [NAME...]"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
# Each script with its arguments. NETWORKS stands for the real networks, if there are any.
# These go by the clock, so each runs alone.
TIMED = [
    "against_release",
    "scaling NETWORKS",
    "interfaces",
    *(f"night --stations 50 --backfill --variables 1 --weeks 52 --longer {years}" for years in (1, 10)),
    "storage",
    "solver NETWORKS",
    "against_peers NETWORKS --weeks 1 --variables air_temperature --peers linear idw softimpute regression mice",
    "climate --time",
]
UNTIMED = [
    "tables",
    "accuracy NETWORKS",
    "faults NETWORKS --faults 20 --below 600",
    "climate NETWORKS",
    "station_constants NETWORKS --steps 40 --weeks 1 --instants 400",
    "checks NETWORKS",
]
NEED_NETWORKS = {"checks", "faults"}


def run(command: str, networks: list[Path]) -> bool:
    """Print the output in one piece, and return whether it succeeded."""
    name, *words = command.split()
    arguments = [part for word in words for part in (networks if word == "NETWORKS" else [word])]
    began = time.perf_counter()
    script = [sys.executable, HERE / f"{name}.py", *arguments]
    done = subprocess.run(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    outcome = "FAILED after" if done.returncode else "took"
    print(f"\n== {command}\n{done.stdout}== {outcome} {time.perf_counter() - began:.0f} s", flush=True)
    return not done.returncode


def main() -> None:
    scripts = {command: command.split()[0] for command in TIMED + UNTIMED}
    known = list(dict.fromkeys(scripts.values()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=known, metavar="NAME", help=f"default: {' '.join(known)}")
    parser.add_argument("--networks", type=Path, help="a folder of real networks as NetCDF")
    given = parser.parse_args()
    networks = sorted(given.networks.glob("*.nc")) if given.networks else []
    names = given.names or [name for name in known if networks or name not in NEED_NETWORKS]
    failed = []
    for commands, at_once in ((TIMED, 1), (UNTIMED, 2)):
        chosen = [command for command in commands if scripts[command] in names]
        with ThreadPoolExecutor(at_once) as pool:
            outcomes = pool.map(lambda command: run(command, networks), chosen)
            failed += [command for command, succeeded in zip(chosen, outcomes, strict=True) if not succeeded]
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
