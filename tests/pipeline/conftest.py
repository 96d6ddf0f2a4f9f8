import hashlib
from itertools import count

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mcweather.config import load_config
from mcweather.pipeline import night
from mcweather.pipeline.stored import open_store
from mcweather.store import series
from tests.archives import current_files
from tests.databases import database_url, postgres, rows  # noqa: F401

NUMBERS = count()
# The settings that a service has by default. Tests of its bookkeeping alone use quicker ones.
PRODUCTION = {"step_minutes": 10, "method": '"auto"', "holdouts": "true"}


class Service:
    """A folder with a config, a drop folder and a station list."""

    def __init__(self, folder, database, **settings):
        self.folder, self.database, self.config = folder, database, folder / "mcweather.toml"
        (folder / "incoming").mkdir(parents=True)
        self.settings = {"step_minutes": 60, "method": '"idw"', "holdouts": "false", "stations": '"stations.csv"'}
        self.configure(**settings)

    def configure(self, **settings):
        """Values are TOML."""
        self.settings |= settings
        lines = {"sources": '[{ kind = "files", path = "incoming" }]'} | self.settings
        table = "".join(f"{key.replace('__', '.')} = {value}\n" for key, value in lines.items())
        self.config.write_text(f"{self.database}\n[networks.main]\n{table}")

    @property
    def network(self):
        return load_config(self.config).network()

    def list_stations(self, data):
        columns = {name: data[name].values for name in ("station", "lat", "lon", "altitude")}
        pd.DataFrame(columns).to_csv(self.folder / "stations.csv", index=False)

    def drop(self, data, name=None):
        if not (self.folder / "stations.csv").exists():
            self.list_stations(data)
        table = data.reset_coords(drop=True).to_dataframe(["time", "station"]).dropna(how="all")
        path = self.folder / "incoming" / (name or f"{next(NUMBERS):04}.csv")
        table.to_csv(path)
        return path

    def run(self, as_of=None):
        return night.run_night(self.network, as_of)

    def result(self):
        with open_store(self.network) as store:
            return series.read_result(store, *series.extent(store))

    def query(self, sql):
        with open_store(self.network) as store, store.reading() as tx:
            return rows(tx, sql)

    def archived(self):
        """The archive's current files, joined."""
        months = [xr.load_dataset(path) for path in current_files(self.network.archive)]
        months = [month.set_index(station="station_id").reset_coords(drop=True) for month in months]
        gridded = [month[[name for name in month if set(month[name].dims) == {"time", "station"}]] for month in months]
        return xr.concat(gridded, "time", join="outer").transpose("time", "station")

    def archive_bytes(self):
        files = [path for path in self.network.archive.rglob("*") if path.suffix in (".nc", ".json")]
        return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}

    def state(self):
        """What two services that were given the same data must agree on: all but the runs' numbers."""
        columns = "station, variable, time, value, status, standard_error, method, qc, original, reason"
        tables = {
            "series": f"SELECT {columns} FROM series",
            "observations": "SELECT station, variable, time, value FROM observation_history",
            "gaps": "SELECT station, variable, start_time, end_time, steps, reason FROM gaps",
            "scores": "SELECT night, variable, scenario, method, station, gap, filled, sum_error FROM scores",
        }
        return {name: sorted(self.query(sql), key=str) for name, sql in tables.items()}


@pytest.fixture
def new_service(tmp_path, monkeypatch):
    """On SQLite, unless given a URL."""

    def create(url=None, **settings):
        number = next(NUMBERS)
        if url:
            monkeypatch.setenv(f"TEST_DATABASE_{number}", url)
        return Service(tmp_path / f"s{number}", f'database_env = "TEST_DATABASE_{number}"' if url else "", **settings)

    return create


@pytest.fixture
def service(new_service, database_url):  # noqa: F811
    """On each database."""
    return new_service(database_url)


@pytest.fixture
def weather(network):
    """Temperature and pressure, hourly by default, with a gap of three hours every other day."""

    def build(days, start="2024-05-25 01:00", stations=5, per_hour=1):
        rng = np.random.default_rng(1)
        hours = np.arange(24 * days * per_hour)[:, None] / per_hour
        noise = rng.normal(0, 0.2, (len(hours), stations))
        temperature = 15 + 5 * np.sin(hours * np.pi / 12) + np.sin(hours / 50) + noise
        pressure = 1000 + 6 * np.sin(hours / 40) + rng.normal(0, 0.1, temperature.shape)
        for day in range(0, days, 2):
            for values, hour in ((temperature, 24 * day + 5), (pressure, 24 * day + 9)):
                values[hour * per_hour : (hour + 3) * per_hour, day % 5] = np.nan
        step = f"{60 // per_hour}min"
        return network(step, start, air_temperature=temperature.round(2), air_pressure=pressure.round(2))

    return build


def task(step, network, run, *arguments):
    """One step of a run's latest period, as an Airflow task takes it."""
    with night.latest_period(network, run) as period:
        return getattr(period, step)(*arguments)
