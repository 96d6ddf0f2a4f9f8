from datetime import datetime, timedelta

import pandas as pd
import pytest

from mcweather.sources.base import Request
from mcweather.sources.gather import read_files
from mcweather.sources.registry import open_source
from mcweather.sources.settings import Declarations, FileSettings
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
    """A drop folder, and the least that a store does with its deliveries."""

    def __init__(self, folder, **declared):
        self.folder, self.source = folder, open_source(FileSettings(path=folder.name, **declared), folder.parent)
        self.stamps, self.notes, self.edges, self.rows = {}, [], None, None
        folder.mkdir(exist_ok=True)

    def deliveries(self):
        def edges(start, end):
            return None if self.edges is None else self.edges[self.edges["time"].between(start, end)]

        now = datetime(2024, 6, 30)
        request = Request(now, now, timedelta(minutes=10), VARIABLES, stamps=self.stamps, edges=edges)
        return list(self.source.deliveries(request))

    def deliver(self, name, text):
        (self.folder / name).write_text(text)
        for delivery in self.deliveries():
            self.rows = self._upsert(self.rows, list(delivery.read()))
            self.edges = self._upsert(self.edges, delivery.edges)
            self.stamps[delivery.name] = delivery.stamp
            self.notes += delivery.notes
        return self.rows

    @staticmethod
    def _upsert(old, new):
        keys = ["station", "variable", "time"]
        return pd.concat([old, *new]).drop_duplicates(keys, keep="last").sort_values(keys) if new else old


@pytest.fixture
def drop(tmp_path):
    return lambda name="incoming", **declared: Drop(tmp_path / name, **declared)
