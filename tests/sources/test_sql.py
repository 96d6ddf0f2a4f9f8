from datetime import datetime, timedelta

import pandas as pd
import pytest
import sqlalchemy as sa

from mcweather.errors import ConfigError, SourceError
from mcweather.sources import sql
from mcweather.sources.base import Request
from mcweather.sources.registry import open_source
from mcweather.sources.settings import SqlSettings
from mcweather.variables import VARIABLES
from tests.postgres import find_binaries, throwaway_postgres

SINCE, UNTIL = datetime(2024, 10, 26, 12), datetime(2024, 10, 27, 12)
PERIOD = pd.date_range(SINCE, UNTIL, freq="10min")
QUERY = "SELECT * FROM readings WHERE time >= :since AND time <= :until"


def temperature(times):
    """Tells which stamp a value belongs to."""
    return (times.hour + times.minute / 100).to_numpy()


def readings(step="10min"):
    times = pd.date_range("2024-10-20", "2024-11-02", freq=step)
    return pd.DataFrame({"time": times, "station": "00489", "air_temperature": temperature(times)})


@pytest.fixture(scope="module")
def postgres(unavailable):
    if not find_binaries():
        unavailable("PostgreSQL is not installed")
    with throwaway_postgres() as server:
        yield server


class Database:
    def __init__(self, url, base):
        self.engine, self.base = sa.create_engine(url, poolclass=sa.NullPool), base

    def put(self, table, name="readings", **options):
        table.to_sql(name, self.engine, index=False, **options)

    def source(self, query=QUERY, **settings):
        return open_source(SqlSettings(url_env="WEATHER_URL", query=query, **settings), self.base)

    def pull(self, query=QUERY, behind=None, **settings):
        request = Request(SINCE, UNTIL, timedelta(minutes=10), VARIABLES, behind=behind or {})
        tables = [table for delivery in self.source(query, **settings).deliveries(request) for table in delivery.read()]
        return pd.concat(tables).sort_values("time") if tables else pd.DataFrame()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        monkeypatch.setenv("WEATHER_URL", "sqlite:///my data #1.db")
        return Database(f"sqlite:///{tmp_path}/my data #1.db", tmp_path)
    url = request.getfixturevalue("postgres").create_database()
    monkeypatch.setenv("WEATHER_URL", url)
    return Database(url.replace("postgresql:", "postgresql+psycopg2:"), tmp_path)


only_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def assert_is_the_period(rows):
    assert list(rows["time"]) == list(PERIOD)
    assert rows["value"].to_numpy() == pytest.approx(temperature(PERIOD))


def test_the_period_is_read_in_chunks(database, monkeypatch):
    monkeypatch.setattr(sql, "CHUNK_ROWS", 100)
    database.put(readings())
    rows = database.pull()
    assert_is_the_period(rows)
    assert set(rows["station"]) == {"00489"}


def test_rows_far_from_the_period_are_not_fetched(database):
    table = readings().astype({"air_temperature": str})
    table.loc[[0, len(table) - 1], "air_temperature"] = "not a number, and never read"
    database.put(table)
    assert_is_the_period(database.pull())


def test_a_failed_query_is_read_from_where_it_fell_behind(database):
    database.put(readings())
    assert database.pull(behind={"query": datetime(2024, 10, 22)})["time"].min() == datetime(2024, 10, 22)


def test_a_row_per_value_in_declared_columns_and_units(database):
    table = readings().rename(columns={"air_temperature": "reading"}).assign(sensor="air_temperature")
    table["reading"] += 273.15
    database.put(table, dtype={"reading": sa.Numeric(6, 2)})
    columns = {"variable": "sensor", "value": "reading"}
    assert_is_the_period(database.pull(columns=columns, units={"air_temperature": "K"}))


def test_local_stamps_across_the_clock_change(database):
    table = readings()
    database.put(
        table.assign(time=table["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Zurich").dt.tz_localize(None))
    )
    assert_is_the_period(database.pull(timezone="Europe/Zurich"))


@only_postgres
@pytest.mark.parametrize("zone", ["Asia/Singapore", "Europe/Zurich"])
def test_stamps_with_a_zone_in_a_session_of_any_zone(database, zone):
    table = readings()
    database.put(table.assign(time=table["time"].dt.tz_localize("UTC")))
    with database.engine.begin() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {database.engine.url.database} SET timezone = '{zone}'")
    assert_is_the_period(database.pull())


@only_sqlite
def test_stamps_kept_as_iso_text(database):
    table = readings()
    database.put(table.assign(time=table["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")))
    assert_is_the_period(database.pull())


def test_totals_of_finer_readings_are_whole_at_both_ends(database):
    database.put(readings("1min").drop(columns="air_temperature").assign(precipitation_amount=0.1))
    pulled = database.pull()
    assert list(pulled.groupby(pulled["time"].dt.ceil("10min"))["value"].sum()) == pytest.approx([1] * len(PERIOD))


def test_no_rows_are_no_failure(database):
    database.put(readings()[:10])
    assert database.pull().empty


def test_percent_signs_and_times_in_the_query_stay_text(database):
    database.put(readings())
    assert_is_the_period(database.pull(QUERY + " AND station LIKE '00%' AND station <> '12:30'"))


def test_the_station_table_comes_from_its_own_query(database):
    database.put(pd.DataFrame({"id": ["00489"], "latitude": [50.8], "longitude": [4.4], "altitude": [None]}), "sites")
    assert database.source().stations() is None
    stations = database.source(stations_query="SELECT * FROM sites").stations()
    assert list(stations.loc[0, ["station", "lat", "lon"]]) == ["00489", 50.8, 4.4]
    assert stations["altitude"].isna().all()


def test_a_query_cannot_change_the_database(database):
    database.put(readings())
    with pytest.raises(SourceError):
        database.pull("DELETE FROM readings WHERE time >= :since AND time <= :until RETURNING *")
    assert_is_the_period(database.pull())


def test_a_wrong_query_names_its_cause(database):
    database.put(readings())
    with pytest.raises(SourceError, match=r"query on the database in WEATHER_URL failed: .*readingz"):
        database.pull(QUERY.replace("readings", "readingz"))


@only_sqlite
@pytest.mark.parametrize(
    "query", ["SELECT * FROM readings", QUERY + " AND id = :id", QUERY.replace(":since", ":since::date")]
)
def test_a_query_must_bind_the_period_and_nothing_else(database, query):
    with pytest.raises(ConfigError, match=":since and :until"):
        database.source(query)


@only_sqlite
def test_a_missing_file_is_a_failure_and_is_not_created(database, tmp_path):
    with pytest.raises(SourceError, match="unable to open"):
        database.pull()
    assert not list(tmp_path.iterdir())


@only_sqlite
@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "WEATHER_URL is not set"),
        ("hunter2", "no usable URL"),
        ("postgresql://me:a@hunter2@127.0.0.1/weather", "%40"),
        ("nosuchsql://me:hunter2@127.0.0.1/weather", 'No driver for "nosuchsql"'),
    ],
)
def test_a_bad_url_is_explained_and_never_shown(database, url, cause, monkeypatch):
    monkeypatch.setenv("WEATHER_URL", url)
    with pytest.raises(ConfigError, match=cause) as refused:
        database.pull()
    assert "hunter2" not in str(refused.value)


@only_postgres
def test_a_refused_login_is_a_failure_that_shows_no_password(database, postgres, monkeypatch):
    monkeypatch.setenv("WEATHER_URL", postgres.url("postgres").replace(postgres.password, "hunter2"))
    with pytest.raises(SourceError, match="authentication failed") as refused:
        database.pull()
    assert "hunter2" not in str(refused.value)


@only_postgres
def test_a_failure_after_the_first_chunk_is_not_taken_for_the_end(database, monkeypatch):
    monkeypatch.setattr(sql, "CHUNK_ROWS", 50)
    database.put(readings())
    failing = "SELECT time, station, 1 / (28 - EXTRACT(day FROM time)) AS air_temperature"
    with pytest.raises(SourceError, match="division by zero"):
        database.pull(QUERY.replace("SELECT *", failing))
