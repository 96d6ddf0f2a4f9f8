"""A simulated record, and the service that holds it in database format 1.

To make `format_1.zip` again, run this file with commit 7e18381 installed.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

T, RAIN = "air_temperature", "precipitation_amount"
CONFIG = """\
[networks.main]
stations = "stations.csv"
step_minutes = 60
method = "idw"
{variables}
fill.variables = [{{ name = "ground", kind = "categorical", categories = ["dry", "wet"] }}]
[[networks.main.sources]]
path = "incoming"
counters = "precipitation_amount"
flags = {{ suspect = "S", retracted = "X", levels = ["raw", "checked"] }}
columns = {{ air_temperature_flag = "tq" }}
"""
# Where the release's last night ended, and the delivery that it had stored but not yet filled.
FILLED, STORED = "2024-06-09", "2024-06-10"


def record():
    rng, times = np.random.default_rng(4), pd.date_range("2024-05-29 01:00", "2024-06-12", freq="h")
    hours, rain = np.arange(len(times)), rng.choice([0, 0, 0, 0.5, 1], len(times))
    stations = [
        pd.DataFrame({"time": times, "station": station}).assign(
            **{T: (15 + 5 * np.sin(hours * np.pi / 12) + rng.normal(0, 0.2, len(times))).round(2)},
            **{RAIN: 100 + rain.cumsum(), "ground": np.where(rain > 0, "wet", "dry"), "tq": "raw"},
        )
        for station in ("007", "b", "c", "d")
    ]
    stations[0] = stations[0].drop(range(30, 40))
    stations[1].loc[[50, 51], [T, "tq"]] = [(99, "raw"), (14, "S")]
    stations[3] = stations[3][:200]
    return pd.concat(stations, ignore_index=True)


def between(table, start, end):
    return table[(table["time"] > start) & (table["time"] <= end)]


def make(folder):
    def run(*arguments):
        subprocess.run([sys.executable, "-m", "mcweather", *arguments], cwd=folder, check=True)

    def drop(name, table):
        table.to_csv(folder / "incoming" / name, index=False)

    table, config = record(), folder / "mcweather.toml"
    (folder / "incoming").mkdir()
    sites = {"station": ["007", "b", "c", "d"], "lat": [50, 50.1, 50.2, 50], "lon": [4, 4.1, 4, 4.2]}
    pd.DataFrame(sites | {"end": [None, None, None, "2024-06-06T09:00"]}).to_csv(folder / "stations.csv", index=False)
    config.write_text(CONFIG.format(variables=""))
    drop("first.csv", between(table, "2024-05-01", "2024-06-04"))
    run("run")
    drop("wrong.csv", table[table["station"] == "b"][["time", "station", T]][:24].assign(station="c"))
    drop("checked.csv", table[["time", "station", T]][5:6].assign(tq="checked", **{T: 3.5}))
    run("override", "exclude", "b", T, "--start", "2024-06-02", "--end", "2024-06-02", "--reason", "Wasps")
    run("run")
    config.write_text(CONFIG.format(variables=f'variables = ["{T}", "{RAIN}"]'))
    drop("second.csv", between(table, "2024-06-04", FILLED))
    run("run")
    drop("third.csv", between(table, FILLED, STORED))
    drop("late.csv", between(table, "2024-06-05", "2024-06-05 02:00")[["time", "station", T]].assign(**{T: 12.25}))
    pull = "from mcweather import config; import mcweather.pipeline.ingest as i; "
    subprocess.run(
        [sys.executable, "-c", f"{pull}i.ingest(config.load_config('mcweather.toml').network())"],
        cwd=folder,
        check=True,
    )
    config.write_text(CONFIG.format(variables=""))
    (folder / "report.html").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        make(Path(made))
        shutil.make_archive(str(Path(__file__).resolve().with_name("format_1")), "zip", made)
