from datetime import datetime, timedelta

import pandas as pd
import pytest

from mcweather.config import load_config
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.stored import open_store
from mcweather.sources.base import Request
from mcweather.sources.gather import read_files
from mcweather.sources.registry import open_source
from mcweather.sources.settings import Declarations, FileSettings
from mcweather.store.deliveries import file_states
from mcweather.store.observations import extent, read_observations
from mcweather.variables import VARIABLES


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """Read a path, a list of them or a file's content; keywords are declarations."""

    def read(source, name="data.csv", *, stations=None, step=None, variables=VARIABLES, **declared):
        paths = write(source, name) if isinstance(source, str | bytes) else source
        return read_files(paths, stations, Declarations(**declared), step_minutes=step, variables=variables)

    return read


@pytest.fixture
def table():
    """The text of a one-station file with a row per value."""

    def table(values, name="air_temperature", start="2024-06-01 00:10", every="10min", station="a"):
        times = pd.date_range(start, periods=len(values), freq=every)
        rows = (f"{time},{station},{value}\n" for time, value in zip(times, values, strict=True) if value is not None)
        return f"time,station,{name}\n" + "".join(rows)

    return table


class Drop:
    """A drop folder and its store."""

    def __init__(self, folder, **declared):
        self.folder, self.settings, self.notes = folder, FileSettings(path=folder.name, **declared), []
        folder.mkdir(exist_ok=True)
        config = folder.with_suffix(".toml")
        config.write_text(f'database = "{folder.name}.db"\n[[networks.n.sources]]\npath = "."\n')
        self.network = load_config(config).network().model_copy(update={"sources": (self.settings,)})

    def deliveries(self):
        with open_store(self.network) as store:
            states = file_states(store, "files")
        now = datetime(2024, 6, 30)
        request = Request(now, now, timedelta(minutes=10), VARIABLES, file_states=states)
        return list(open_source(self.settings, self.folder.parent).deliveries(request))

    def deliver(self, name, text):
        """Returns all observations so far."""
        (self.folder / name).write_text(text)
        outcome = ingest(self.network)
        assert not outcome.failures
        self.notes += outcome.notes
        with open_store(self.network) as store:
            if not (held := extent(store)):
                return None
            (series,) = read_observations(store, *held).series.values()
        return pd.DataFrame({"value": series.raw.T.ravel(), "qc": series.qc.T.ravel()}).dropna()


@pytest.fixture
def drop(tmp_path):
    return lambda name="incoming", **declared: Drop(tmp_path / name, **declared)
