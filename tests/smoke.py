"""Use every required dependency once, as a user would. `make lowest` runs this, so it needs nothing but the package."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psycopg2  # noqa: F401
import python_calamine  # noqa: F401
import xarray as xr

from mcweather import plot
from mcweather.simulation.demo import prepare_demo
from mcweather.simulation.network import simulate


def run(command):
    print("mcweather", command, flush=True)
    done = subprocess.run([sys.executable, "-I", "-m", "mcweather", *command.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def show_help():
    assert "backfill" in run("--help")
    assert "--stations" in run("fill --help")
    assert "DIR" in run("demo --help")


def fill_a_file():
    network = simulate(stations=6, days=3, variables=["air_temperature", "global_radiation"])
    rows = network.observed.reset_coords(drop=True).to_dataframe()
    rows["air_temperature [degF]"] = rows.pop("air_temperature") * 1.8 + 32
    rows.to_csv("observations.csv")
    network.stations.to_csv("stations.csv", index=False)
    run("fill observations.csv --stations stations.csv -o filled.nc --report filled.html")

    result = xr.load_dataset("filled.nc")
    assert result.air_temperature.count() > network.observed.air_temperature.count()
    assert np.abs(result.air_temperature - network.observed.air_temperature).median() < 0.01
    assert "plotly" in Path("filled.html").read_text("utf-8")
    run("fill filled.nc --method idw -o again.csv")
    plot.series(result, "air_temperature", "S001").figure.savefig("plot.png")


def run_a_night():
    with contextlib.chdir(prepare_demo(Path("demo"), stations=6, days=3).parent):
        run("run")
        run("export -o series.parquet")
        assert Path("report.html").exists()
        assert any(Path("archive").rglob("*.nc"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        show_help()
        fill_a_file()
        run_a_night()
