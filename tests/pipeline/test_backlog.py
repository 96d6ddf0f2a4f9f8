"""A source is asked for the whole outage of a station that has returned."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from mcweather.flags import Status
from mcweather.pipeline.ingest import ingest

QUERY = "SELECT * FROM readings WHERE time >= :since AND time <= :until"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("days_late", [0, 2])
def test_a_backlog_is_fetched_even_if_it_follows_the_return(new_service, weather, monkeypatch, days_late):
    data = weather(25, "2024-06-01 01:00")
    service = new_service(sources=f'[{{ kind = "sql", url_env = "SOURCE", query = "{QUERY}" }}]')
    service.list_stations(data)
    monkeypatch.setenv("SOURCE", "sqlite:///source.db")
    table = data.reset_coords(drop=True).to_dataframe().reset_index()
    backlog = (table["station"] == "s00") & table["time"].between("2024-06-05", "2024-06-20 12:00")

    for day in range(20, 24):
        with closing(sqlite3.connect(service.folder / "source.db")) as source:
            held = table if day >= 21 + days_late else table[~backlog]
            held.to_sql("readings", source, index=False, if_exists="replace")
        service.run(datetime(2024, 6, day, 2, 30))
    observed = service.result().air_temperature_status == Status.OBSERVED
    assert observed.sum() == data.air_temperature.sel(time=observed.time).count()
    # Once a day is enough.
    assert ingest(service.network, datetime(2024, 6, 23, 3)).stored == 1
