import gc
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
import xarray as xr
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Whatever needs a server, a browser or real data is slow without being marked."""
    for item in items:
        if {"postgres", "browser", "shared"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The collector would search all the libraries again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """That guards only against a power cut. What a killed process leaves behind is the same."""

    @sa.event.listens_for(sa.Engine, "connect")
    def unsynchronised(connection, _):
        if isinstance(connection, sqlite3.Connection):
            with suppress(sqlite3.DatabaseError):  # a file that is damaged or locked on purpose
                connection.execute("PRAGMA synchronous = OFF")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real networks and samples, which is not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the folder of real data is absent")
    return SHARED


@pytest.fixture(scope="session")
def unavailable():
    """Call with the reason when a program or an extra is missing: a skip here, a failure in CI."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture
def network():
    """Build a dataset from a list (one station) or a matrix (time by station) per variable."""

    def build(step="10min", start="2024-06-01", **variables):
        arrays = {name: np.array(values, float).reshape(len(values), -1) for name, values in variables.items()}
        steps, stations = next(iter(arrays.values())).shape
        rng = np.random.default_rng(0)
        return xr.Dataset(
            {name: (("time", "station"), values) for name, values in arrays.items()},
            coords={
                "time": pd.date_range(start, periods=steps, freq=step),
                "station": [f"s{number:02}" for number in range(stations)],
                "lat": ("station", 50.5 + rng.uniform(0, 0.5, stations)),
                "lon": ("station", 4 + rng.uniform(0, 0.8, stations)),
                "altitude": ("station", rng.uniform(0, 150, stations)),
            },
        )

    return build
