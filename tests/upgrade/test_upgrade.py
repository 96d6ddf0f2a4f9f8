"""What the first release stored opens whole."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mcweather.outputs.manifest import verify
from mcweather.pipeline import rulings
from mcweather.pipeline.backfill import run_backfill
from mcweather.pipeline.explanation import explain
from mcweather.pipeline.ingest import ingest
from mcweather.store import migrations
from mcweather.store.database import Database
from tests.databases import database_url, postgres, rows  # noqa: F401
from tests.kills import run_until_killed
from tests.pipeline.conftest import Service
from tests.upgrade.record import RAIN, STORED, T, between, record

KEPT = ("series", "estimates", "observation_history", "holdout_errors", "overrides", "scores", "gaps", "stations")

pytestmark = pytest.mark.slow


@pytest.fixture
def released(database_url, tmp_path, monkeypatch):  # noqa: F811
    """The service as the release left it, on either database."""
    service = Service(tmp_path / "service", "")
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), service.folder)
    service.url = f"sqlite:///{service.folder / 'mcweather.db'}"
    if database_url.startswith("postgresql"):
        service.url = database_url
        monkeypatch.setenv("RELEASED_URL", database_url)
        service.config.write_text('database_env = "RELEASED_URL"\n' + service.config.read_text())
        copy_to_postgres(service.folder / "mcweather.db", database_url)
    return service


def copy_to_postgres(path, url):
    database = Database(url)
    with closing(sqlite3.connect(path)) as old, database.transaction(write=True) as tx:
        migrations._apply(tx, 1, migrations.FOLDER / "0001_store.sql")
        tables = old.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid").fetchall()
        for table in ("observations", "series_values"):
            for month in (5, 6):
                bounds = f"FROM ('2024-0{month}-01') TO ('2024-0{month + 1}-01')"
                tx.execute(f"CREATE TABLE {table}_2024_0{month} PARTITION OF {table} FOR VALUES {bounds}")
        for table in (name for (name,) in tables if name not in ("mcweather_schema", "sqlite_sequence")):
            cursor = old.execute(f"SELECT * FROM {table}")
            # As text, which PostgreSQL turns into each column's type.
            cells = [[None if cell is None else str(cell) for cell in row] for row in cursor]
            tx.cursor().executemany(
                f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(cursor.description))})", cells
            )
            if cursor.description[0][0] == "id":
                tx.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
    database.engine.dispose()


def contents(url, *statements):
    database = Database(url)
    with database.transaction(write=True) as tx:
        for statement in statements:
            tx.execute(statement)
        found = {name: sorted(rows(tx, f"SELECT * FROM {name}"), key=str) for name in KEPT}
        found["columns"] = [list(tx.execute(f"SELECT * FROM {name} LIMIT 0").keys()) for name in KEPT]
    database.engine.dispose()
    return found


def test_every_row_of_the_views_is_unchanged(released):
    before = contents(released.url, "CREATE VIEW mine AS SELECT station FROM series")
    assert all(before.values())
    assert released.query("SELECT count(*) FROM mine") == [(len(before["series"]),)]
    assert contents(released.url) == before
    assert released.query("SELECT count(*) FROM series_values")[0][0] < len(before["series"]) / 10


def test_an_upgrade_that_is_killed_loses_nothing(released):
    before = contents(released.url)
    run_until_killed(lambda: released.query("SELECT 1"), "mcweather.store.migrations:_apply")
    assert contents(released.url) == before
    assert released.query("SELECT max(version) FROM mcweather_schema")[0][0] > 1
    assert contents(released.url) == before


def test_the_next_night_goes_on_where_the_release_stopped(released):
    table, files = record(), released.archive_bytes()
    between(table, STORED, "2025").to_csv(released.folder / "incoming" / "fourth.csv", index=False)
    released.run()
    result = released.result()
    assert released.archive_bytes()["main_2024-05_v1.nc"] == files["main_2024-05_v1.nc"]
    assert verify(released.network.archive) == []
    assert (result[T].sel(time="2024-06-05 01:00") == 12.25).all()
    # The counter carries on from its last reading, and the variable that was left out is made up for.
    counts = table[table["station"] == "c"][RAIN].to_numpy()
    for read_again in (False, True):
        if read_again:
            run_backfill(released.network, reread=True)
        found = released.result().sel(station="c")
        np.testing.assert_array_equal(found[RAIN][1:], np.diff(counts))
        assert (found[f"{RAIN}_status"][1:] == 0).all()
        assert (found["ground_status"] == 0).all()
        assert found[T].sel(time="2024-06-05 01:00") == 12.25


def test_a_value_of_the_release_is_explained(released):
    def why(station, name, time):
        return explain(released.network, station, name, datetime.fromisoformat(time))

    rejected = why("b", T, "2024-05-31 03:00")
    assert (rejected.status, rejected.original, rejected.readings[0].delivery["name"]) == ("replaced", 99, "first.csv")
    assert [(each.check, each.grounds[0]["threshold"]) for each in rejected.checks] == [("range", 60)]
    assert (rejected.estimate.method, rejected.estimate.run["id"], len(rejected.estimate.stations)) == ("idw", 2, 3)
    assert why("007", T, "2024-05-30 10:00").gap["steps"] == 10
    assert [each["reason"] for each in why("b", T, "2024-06-02 12:00").overrides] == ["Wasps"]
    revised = [(each.delivery["name"], each.state) for each in why("007", T, "2024-05-29 06:00").readings]
    assert revised == [("first.csv", "superseded"), ("checked.csv", "counts")]
    assert why("d", T, "2024-06-08 00:00").reason == "out_of_service"
    # Stored, but not yet filled.
    unfilled = why("c", RAIN, "2024-06-09 12:00")
    assert (unfilled.status, unfilled.awaits_run, len(unfilled.readings)) == (None, True, 1)


def test_a_delivery_of_the_release_can_be_withdrawn(released):
    table = record()
    rulings.withdraw(released.network, str(released.folder / "incoming" / "wrong.csv"), "Wrong station", "me")
    released.run()
    own = table[table["station"] == "c"][:24]
    np.testing.assert_array_equal(released.archived()[T].sel(station="c", time=pd.DatetimeIndex(own["time"])), own[T])


def test_a_file_of_the_release_can_grow_into_a_new_month(released):
    path = released.folder / "incoming" / "second.csv"
    row = pd.read_csv(path, dtype=str).dropna(subset=T)[-1:].assign(time="2024-07-01 01:00:00")
    row.to_csv(path, mode="a", header=False, index=False)
    assert not ingest(released.network).failures
    added = "SELECT value FROM observation_history WHERE time > '2024-07-01 00:00:00'"
    assert released.query(f"{added} AND variable = '{T}'") == [(float(row[T].item()),)]
