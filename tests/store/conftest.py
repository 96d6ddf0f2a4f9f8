from datetime import datetime, timedelta

import pandas as pd
import pytest

from mcweather.sources.base import Delivery
from mcweather.sources.contract import conform
from mcweather.store.deliveries import store_delivery
from mcweather.store.network import connect
from mcweather.variables import VARIABLES
from tests.databases import database_url, postgres, rows  # noqa: F401


@pytest.fixture
def store(database_url):  # noqa: F811
    with connect(database_url, "main", timedelta(minutes=10), VARIABLES) as store:
        yield store


@pytest.fixture
def deliver(store):
    """Store values at 10-minute steps from `start`, and return how many were new or different."""

    def deliver(values, name="a.csv", start="2024-06-01 00:10", into=store, **columns):
        times = pd.date_range(start, periods=len(values), freq="10min")
        table = pd.DataFrame({"time": times, "station": "A", "variable": "air_temperature", "value": values} | columns)
        tables = [conform(table, name, into.variables)]
        return store_delivery(into, "files", Delivery(name, list), tables, datetime(2030, 1, 1))

    return deliver


@pytest.fixture
def query(store):
    def query(sql):
        with store.reading() as tx:
            return rows(tx, sql)

    return query
