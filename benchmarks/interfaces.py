"""Time the same work through the API, the command line and the DAG, on a small and a larger network.

    python benchmarks/interfaces.py

Each starts in a fresh process but for the API. The service's runs are first nights: they store and fill everything.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from mcweather import fill
from mcweather.simulation.network import simulate

BIN = Path(sys.executable).parent
DAGS = Path(__file__).resolve().parents[1] / "dags"
VARIABLES = ["air_temperature", "relative_humidity", "wind_speed"]
CONFIG = '[networks.main]\nstations = "stations.csv"\nsources = [{ path = "incoming" }]\n'


def timed(folder: Path, command: str) -> float:
    environment = os.environ | {
        "MCWEATHER_CONFIG": str(folder / "mcweather.toml"),
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    program, *arguments = command.split()
    began = time.perf_counter()
    subprocess.run([BIN / program, *arguments], cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def measure(stations: int, days: int, scratch: Path) -> dict[str, float]:
    simulation = simulate(
        stations, days, variables=VARIABLES, start=f"{pd.Timestamp.now() - pd.Timedelta(days, 'D'):%F}"
    )
    service, dag = scratch / "service", scratch / "dag"
    (service / "incoming").mkdir(parents=True)
    simulation.observed.reset_coords(drop=True).to_dataframe().to_csv(service / "incoming" / "data.csv")
    simulation.stations.to_csv(service / "stations.csv", index=False)
    (service / "mcweather.toml").write_text(CONFIG)
    shutil.copytree(service, dag)
    timed(dag, "airflow db migrate")
    began = time.perf_counter()
    fill(simulation.observed)
    once = "mcweather fill incoming/data.csv --stations stations.csv -o filled.nc"
    return {
        "fill()": time.perf_counter() - began,
        "mcweather fill": timed(service, once),
        "with --report": timed(service, f"{once} --report filled.html"),
        "mcweather run": timed(service, "mcweather run"),
        "night DAG": timed(dag, "airflow dags test mcweather_main_night"),
        "run, nothing new": timed(service, "mcweather run"),
        "export": timed(service, "mcweather export -o all.parquet"),
        "--help": timed(service, "mcweather --help"),
    }


def main() -> None:
    fill(simulate(10, 7).observed)  # compiles the checks
    rows = {}
    for stations, days in ((10, 7), (100, 21)):
        with tempfile.TemporaryDirectory() as scratch:
            rows[f"{stations} stations, {days} days"] = measure(stations, days, Path(scratch))
    print("Seconds, for three variables")
    print(pd.DataFrame(rows).round(1).to_string())


if __name__ == "__main__":
    main()
