from datetime import datetime, timedelta
from functools import reduce

import pytest
import xarray as xr
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.config import load_config
from mcweather.core.times import ALL_TIME
from mcweather.pipeline import health, night
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.stored import open_store, read_record
from tests.databases import rows

HOUR = timedelta(hours=1)

pytestmark = pytest.mark.slow


def start(folder):
    assert CliRunner().invoke(app, ["init", str(folder), "--source", "meteoswiss"]).exit_code == 0
    return folder / "mcweather.toml"


def test_init_and_run_are_all_it_takes(publishers, tmp_path):
    result = CliRunner().invoke(app, ["run", "--config", str(start(tmp_path)), "--as-of", publishers.now.isoformat()])
    assert result.exit_code == 0, result.output
    archive = xr.load_dataset(next(tmp_path.glob("archive/**/*.nc")))
    assert list(archive["station_id"].values) == ["AAA", "BBB"]
    assert "Source: MeteoSwiss" in " ".join(map(str, archive.attrs.values()))
    assert (archive["air_temperature"].sel(time="2025-06-08T12:30") == 12.3).all()


def test_a_station_that_failed_is_caught_up_however_long_ago(publishers, tmp_path):
    network = load_config(start(tmp_path)).network()
    publishers.faults["items/bbb"] = 500
    assert set(ingest(network, publishers.now).failures) == {"BBB recent", "BBB now"}
    publishers.now += timedelta(days=20)
    assert ingest(network, publishers.now).failures
    publishers.faults.clear()
    assert not ingest(network, publishers.now).failures
    held = (
        read_record(network, ALL_TIME)[0]
        .to_dataset()["air_temperature"]
        .sel(time=slice(None, "2025-06-09"))
        .count("time")
    )
    assert list(held) == [3 * 144, 3 * 144]


def service(folder, provider="meteoswiss", start="2025-06-09T20:00:00", more=""):
    (folder / "a.toml").write_text(
        f'[networks.n]\nmethod = "linear"\nholdouts = false\nvariables = ["air_temperature"]\nstart = {start}\n'
        f'sources = [{{ kind = "feed", provider = "{provider}" }}, {more}]'
    )
    return load_config(folder / "a.toml").network()


def query(network, sql):
    with open_store(network) as store, store.reading() as tx:
        return rows(tx, sql)


def pull_at(publishers, network, time):
    """Returns the names of the files that were downloaded."""
    publishers.now = time
    publishers.sent.clear()
    assert not ingest(network, time).failures
    return [address.rpartition("/")[2] for address in publishers.sent]


@pytest.mark.parametrize("reach", [12 * HOUR, 0 * HOUR])
def test_time_that_meteoswiss_has_yet_to_serve_is_no_gap(publishers, tmp_path, reach):
    network = service(tmp_path, start="2025-06-07T00:00:00")
    publishers.renewal, publishers.reach = 12 * HOUR, reach
    noon = publishers.today + 13.5 * HOUR
    assert network.schedule.night == "30 13 * * *"
    for time, end in ((publishers.today + 2.5 * HOUR, datetime(2025, 6, 8, 23, 50)), (noon, noon)):
        publishers.now = time
        summary = night.run_night(network, time)
        assert summary.end == end
        assert query(network, "SELECT DISTINCT status FROM series") == [("observed",)]
        assert query(network, "SELECT * FROM gaps") == []
        state = health.assess(network, time)
        assert (state.alarms, state.silent) == ([], [])


def test_a_hole_that_is_never_served_becomes_a_gap(publishers, tmp_path):
    network = service(tmp_path, start="2025-06-07T00:00:00")
    ends = []
    for days in (0, 1, 2):
        publishers.now = publishers.today + timedelta(days, hours=2)
        publishers.renewal = timedelta(days, hours=12)  # `recent` stays as it is
        ends.append(night.run_night(network, publishers.now).end)
    assert ends[0] == ends[1] == datetime(2025, 6, 8, 23, 50) < ends[2]
    assert ("network_silent",) in query(network, "SELECT reason FROM gaps")


def test_recent_is_downloaded_once_a_day_as_soon_as_it_is_renewed(publishers, tmp_path):
    network = service(tmp_path, start="2025-06-08T20:00:00")
    network = network.model_copy(update={"refill_days": 1})
    publishers.renewal = 12.25 * HOUR
    times = [publishers.today + hours * HOUR for hours in (1, 7, 12, 12.5, 13, 19, 24.5, 31, 36.5)]
    downloads = [pull_at(publishers, network, time).count("ogd-smn_aaa_t_recent.csv") for time in times]
    assert downloads == [1, 0, 0, 1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(("days", "decades"), [([0, 1, 2, 3], 0), ([0, 2, 3], 1)])
def test_in_january_a_decade_is_downloaded_only_for_what_recent_never_served(publishers, tmp_path, days, decades):
    network, downloads = service(tmp_path, start="2024-12-30T20:00:00"), []
    for time in (datetime(2024, 12, 31, 13, 30) + timedelta(day) for day in days):
        publishers.first = datetime(2024, 12, 24) if time < datetime(2025, 1, 2) else datetime(2025, 1, 1)
        downloads += pull_at(publishers, network, time)
    assert sum("aaa_t_historical" in name for name in downloads) == decades
    assert query(network, "SELECT count(*) FROM observation_history WHERE time = '2024-12-31 23:50:00'") == [(18,)]


STANDING = "FROM observation_history WHERE variable = 'air_temperature' AND superseded_at IS NULL"
# The temperature of 9 June at 23:10, and a blank in its place.
BLANKS = {
    "meteoswiss": ("aaa_t_recent", b"09.06.2025 23:10;23.1;", b"09.06.2025 23:10;;"),
    "rmi": ("6401", b'"temp_dry_shelter_avg": 23.1,', b'"temp_dry_shelter_avg": null,'),
    "geosphere": ("start=2025-06-09", b"23.1, ", b"null, "),
}


@pytest.mark.parametrize("provider", BLANKS)
def test_a_value_that_the_publisher_blanks_is_retracted_until_it_returns(publishers, tmp_path, provider):
    network = service(tmp_path, provider).model_copy(update={"refill_days": 1})
    pattern, value, blank = BLANKS[provider]
    standing = f"SELECT value {STANDING} AND time = '2025-06-09 23:10:00' ORDER BY station LIMIT 1"
    pull_at(publishers, network, publishers.now)
    # RMI marks no blank as validated.
    publishers.faults[pattern] = lambda body: body.replace(value, blank).replace(b"true", b"false")
    for _ in range(2):
        pull_at(publishers, network, publishers.now + 6 * HOUR)
        assert query(network, standing) == [(None,)]
    assert (23.1,) in query(network, "SELECT value FROM observation_history WHERE superseded_at IS NOT NULL")
    publishers.faults.clear()
    pull_at(publishers, network, publishers.now + 6 * HOUR)
    assert query(network, standing) == [(23.1,)]


def test_a_blank_stores_nothing_and_spares_what_came_from_elsewhere(publishers, tmp_path):
    network = service(tmp_path, more='{ path = "own.csv" }')
    (tmp_path / "own.csv").write_text("time,station,air_temperature\n2025-06-09 23:10,AAA,5\n")
    for hours, digits in ((0, b"990.5"), (6, b"990.6")):
        changes = ((b";23.1;", b";;"), (b";23.2;", b";;"), (b";300;", b";;"), (b"990.5", digits))
        publishers.faults["aaa_t_"] = lambda body, changes=changes: reduce(lambda b, c: b.replace(*c), changes, body)
        pull_at(publishers, network, publishers.now + hours * HOUR)
    late = "AND station = 'AAA' AND time IN ('2025-06-09 23:10:00', '2025-06-09 23:20:00')"
    assert query(network, f"SELECT value {STANDING} {late}") == [(5,)]
    assert query(network, "SELECT station FROM sensors WHERE variable = 'global_radiation'") == [("BBB",)]


@pytest.mark.parametrize(
    ("pattern", "change"),
    [("t_now", (b";0.1;", b";;")), ("t_recent", (b"tre200s0", b"other")), ("t_recent", (b";23.1;", b";23,1;"))],
)
def test_an_unchecked_blank_an_absent_column_and_a_damaged_cell_retract_nothing(publishers, tmp_path, pattern, change):
    network = service(tmp_path)
    pull_at(publishers, network, publishers.now)
    publishers.faults[pattern] = lambda body: body.replace(*change)
    pull_at(publishers, network, publishers.now + 6 * HOUR)
    assert query(network, "SELECT * FROM observations WHERE value IS NULL") == []


@pytest.mark.parametrize(
    ("provider", "change", "flag"),
    [
        ("rmi", (b"false", b"true"), "validated"),
        ("geosphere", (b"[0, 0, 0, 0, 0, 0]", b"[21, 21, 21, 21, 21, 21]"), "checked manually, altered"),
    ],
)
def test_a_new_flag_alone_makes_no_revision_and_no_work(publishers, tmp_path, provider, change, flag):
    network = service(tmp_path, provider).model_copy(update={"refill_days": 1})
    pull_at(publishers, network, publishers.now)
    pull_at(publishers, network, publishers.now)  # which reaches back a whole day
    changes = query(network, "SELECT * FROM changes")
    publishers.faults["code|start="] = lambda body: body.replace(*change)
    assert ingest(network, publishers.now).values == 0
    assert query(network, f"SELECT DISTINCT flag {STANDING} AND time > '2025-06-10 00:00:00'") == [(flag,)]
    assert (query(network, "SELECT * FROM revisions"), query(network, "SELECT * FROM changes")) == ([], changes)
