import subprocess
import sys
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from mcweather.errors import ConfigError, McweatherError, SourceError
from mcweather.sources.base import Request
from mcweather.sources.registry import open_source
from mcweather.sources.settings import FEED_NAMES, FeedSettings
from mcweather.variables import VARIABLES

HOUR = timedelta(hours=1)
STATIONS = {
    "rmi": ["6401", "6402"],
    "meteoswiss": ["AAA", "BBB"],
    "dwd": ["00044", "00073"],
    "knmi": ["06201", "06202"],
    "geosphere": ["1", "2"],
}
# What every imitation publishes, in its own units.
CONSTANTS = {
    "relative_humidity": 80,
    "air_pressure": 990.5,
    "wind_speed": 3,
    "wind_speed_of_gust": 7,
    "wind_from_direction": 250,
    "precipitation_amount": 0.2,
    "global_radiation": 300,
}
# An address that the first delivery needs, and no other; and that delivery's name.
FIRST_DELIVERY = {
    "rmi": ("code[^&]{1,9}6401", "6401"),
    "meteoswiss": ("aaa_t_recent", "AAA recent"),
    "dwd": ("/wind/recent/.*00044", "00044 recent"),
    "knmi": ("amazonaws.*202506100000", "2025-06-09 23:00"),
    "geosphere": ("start=2025-06-09", "2025-06-09 00:00"),
}
FAULTS = [404, 429, 500, "empty", "cut off", "stored in part", "page", "{}", "hang up"]
every_feed = pytest.mark.parametrize("provider", FEED_NAMES)

# The largest group goes first. It needs no numba, which the other worker compiles meanwhile.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("feeds")]


def feed(provider, **settings):
    return open_source(FeedSettings(provider=provider, **settings), Path())


@dataclass
class Pulled:
    tables: dict = field(default_factory=dict)
    failures: dict = field(default_factory=dict)
    seen: dict = field(default_factory=dict)

    @property
    def rows(self):
        """Without the retractions."""
        rows = pd.concat(table for tables in self.tables.values() for table in tables)
        return rows[~rows["retracted"].eq(True)] if "retracted" in rows else rows


@pytest.fixture
def pull(publishers):
    def run(source, since=publishers.today - HOUR / 6, until=publishers.today + HOUR / 3, step=HOUR / 6, **more):
        pulled = Pulled()
        for delivery in source.deliveries(Request(since, until, step, VARIABLES, **more)):
            try:
                pulled.tables[delivery.name] = list(delivery.read())
            except McweatherError as error:
                pulled.failures[delivery.name] = error
            else:
                pulled.seen |= {delivery.name: delivery.fingerprint} if delivery.fingerprint else {}
        return pulled

    return run


@every_feed
def test_values_arrive_in_our_units_at_their_stamps(provider, publishers, pull, monkeypatch):
    monkeypatch.setenv("WD_TS_SHAPE", "wide")
    pulled = pull(feed(provider))
    assert not pulled.failures
    assert sorted(set(pulled.rows["station"])) == STATIONS[provider]
    rows = pulled.rows[pulled.rows["time"] >= publishers.today - HOUR / 6]
    first = rows[rows["station"] == STATIONS[provider][0]].drop_duplicates(["time", "variable"])
    table = first.pivot(index="time", columns="variable", values="value")
    assert list(table.index) == list(pd.date_range("2025-06-09 23:50", "2025-06-10 00:20", freq="10min"))
    np.testing.assert_allclose(table["air_temperature"], [23.5, 0, 0.1, 0.2])
    for name, value in CONSTANTS.items():
        np.testing.assert_allclose(table[name], value, err_msg=name)
    assert pulled.rows["value"].notna().all()


@every_feed
def test_the_station_table_and_the_credit(provider, publishers):
    source = feed(provider)
    stations = source.stations()
    assert list(stations["station"]) == STATIONS[provider]
    assert list(stations.loc[0, ["lat", "lon", "altitude", "name"]]) == [50.5, 4.1, 90, "Liège"]
    assert stations["end"].isna().all()
    assert provider in source.credit.lower()


@every_feed
def test_stations_are_chosen_by_id_or_area(provider, publishers, pull):
    west, east = STATIONS[provider]
    area = {"south": 50, "north": 51, "west": 5, "east": 5.5}
    assert set(pull(feed(provider, stations=[west])).rows["station"]) == {west}
    assert list(feed(provider, area=area).stations()["station"]) == [east]
    assert list(feed(provider, area=area, stations=[west]).stations()["station"]) == [west, east]


@pytest.mark.parametrize(("provider", "station"), [("knmi", "78990"), ("geosphere", "5901"), ("geosphere", "7")])
def test_far_doubled_and_closed_stations_can_be_named(provider, station, publishers):
    assert list(feed(provider, stations=[station]).stations()["station"]) == [station]


def test_an_unknown_station_is_reported_with_its_near_match_and_the_rest_go_on(pull):
    pulled = pull(feed("dwd", stations=["44", "00073"]))
    assert set(pulled.rows["station"]) == {"00073"}
    assert "00044" in str(pulled.failures["unknown stations"])
    with pytest.raises(ConfigError, match="00044"):
        feed("dwd", stations=[44]).stations()


def test_an_area_without_stations_is_refused(publishers):
    with pytest.raises(ConfigError, match="no working station in this area"):
        feed("rmi", area={"south": 1, "north": 2, "west": 1, "east": 2}).stations()
    with pytest.raises(ValidationError, match="south must be less than north"):
        FeedSettings(provider="rmi", area={"south": 2, "north": 1, "west": 1, "east": 2})


@every_feed
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reply_fails_its_delivery_and_is_never_taken_for_no_data(provider, fault, publishers, pull):
    pattern, name = FIRST_DELIVERY[provider]
    publishers.faults[pattern] = fault
    pulled = pull(feed(provider))
    assert isinstance(pulled.failures[name], SourceError)
    assert name in str(pulled.failures[name])
    assert "secret" not in str(pulled.failures[name])
    if fault == 429:
        assert not pulled.tables
        assert "too many requests" in str(list(pulled.failures.values())[-1])
    else:
        assert list(pulled.failures) == [name]
        assert len(pulled.rows)


@every_feed
@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_is_never_taken_for_a_network_without_stations(provider, fault, publishers, pull):
    publishers.faults[""] = fault
    with pytest.raises(SourceError, match="station list"):
        pull(feed(provider))


@pytest.mark.parametrize(
    ("provider", "pattern", "fault"),
    [
        ("meteoswiss", "items/aaa", "{}"),
        ("meteoswiss", "items/aaa", 404),
        ("knmi", "begin=", "{}"),
        ("knmi", "begin=", 500),
        ("knmi", "begin=", lambda body: body.replace(b"false", b"true")),
        ("knmi", "202506100000.nc/url", 404),
        ("knmi", "202506100000.nc/url", "{}"),
        ("geosphere", "start=", lambda body: b'{"timestamps": [], "features": []}'),
        ("dwd", "/wind/recent/$", 404),
        ("dwd", "/wind/recent/$", "stored in part"),
        ("dwd", "/wind/recent/$", "page"),
    ],
)
def test_a_bad_catalogue_is_a_failure_too(provider, pattern, fault, publishers, pull):
    source = feed(provider)
    source.stations()
    publishers.faults[pattern] = fault
    assert isinstance(pull(source).failures[FIRST_DELIVERY[provider][1]], SourceError)


def test_a_product_without_its_station_list_is_an_outage(publishers):
    publishers.faults["/solar/.*/$"] = lambda body: body.replace(b"Beschreibung", b"Other")
    with pytest.raises(SourceError, match='no station is listed for "solar"'):
        feed("dwd").stations()


def test_a_station_with_nothing_to_report_is_no_failure(publishers, pull):
    publishers.faults["code[^&]{1,9}6401"] = lambda body: b'{"numberMatched": 0, "features": []}'
    publishers.faults["aaa_t_"] = lambda body: body.splitlines(keepends=True)[0]
    for provider in ("rmi", "meteoswiss"):
        pulled = pull(feed(provider))
        assert not pulled.failures
        assert set(pulled.rows["station"]) == {STATIONS[provider][1]}


def test_a_station_may_lack_a_product(pull):
    rows = pull(feed("dwd")).rows
    assert set(rows.loc[rows["variable"] == "global_radiation", "station"]) == {"00044"}


@every_feed
def test_a_failed_delivery_is_read_from_where_it_fell_behind(provider, publishers, pull):
    name, missed = FIRST_DELIVERY[provider][1], publishers.today - HOUR / 6
    pulled = pull(feed(provider), publishers.now - HOUR / 6, publishers.now, behind={name: missed})
    earliest = {name: min(table["time"].min() for table in tables) for name, tables in pulled.tables.items() if tables}
    assert earliest.pop(name) <= missed
    assert min(earliest.values()) > publishers.today


@pytest.mark.parametrize(
    ("provider", "costly"), [("meteoswiss", "_recent"), ("dwd", "_recent"), ("geosphere", "start=2025-06-07")]
)
def test_without_an_etag_daily_files_are_downloaded_once_in_six_hours(provider, costly, publishers, pull):
    since, publishers.tags = publishers.today - 60 * HOUR, False
    seen = pull(feed(provider), since).seen

    def downloads(since):
        publishers.asked.clear()
        assert len(pull(feed(provider), since, seen=seen).rows)
        return sum(costly in address for address in publishers.asked)

    assert not downloads(since + HOUR)
    assert downloads(since - HOUR) or provider == "geosphere"
    publishers.now += 6 * HOUR
    assert downloads(since + HOUR)


def test_of_a_stations_files_only_the_changed_one_is_downloaded_again(publishers, pull):
    seen = pull(feed("dwd")).seen
    publishers.now += 6 * HOUR
    publishers.faults["/wind/recent/.*00044"] = lambda body: body + bytes(1)
    publishers.sent.clear()
    rows = pull(feed("dwd"), seen=seen | {"00073 now": "as/an earlier/release wrote it"}).rows
    assert [address.split("/")[-3] for address in publishers.sent if "_recent.zip" in address] == ["wind"]
    assert set(rows.loc[rows["level"] == 2, "variable"]) == {"wind_speed", "wind_from_direction"}


def test_knmi_files_are_downloaded_once_for_all_stations_and_again_when_changed(publishers, pull):
    def downloads(**more):
        publishers.asked.clear()
        seen = pull(feed("knmi"), publishers.today + HOUR / 6, publishers.today + HOUR / 2, **more).seen
        return seen, sum("amazonaws" in address for address in publishers.asked) - 1  # one is the station list

    seen, count = downloads()
    assert count == 3
    assert downloads(seen=seen)[1] == 0
    publishers.faults["begin="] = lambda body: body.replace(b"01:04:00", b"01:05:00")
    assert downloads(seen=seen)[1] == 3


@pytest.mark.parametrize(
    ("provider", "start", "wanted"),
    [("meteoswiss", datetime(2024, 12, 31, 23), "2020-2029"), ("dwd", datetime(2021, 3, 1), "20200101_20241231")],
)
def test_only_the_historical_file_that_is_needed_is_downloaded(provider, start, wanted, publishers, pull):
    pull(feed(provider))
    assert not any("historical" in address for address in publishers.asked)
    rows = pull(feed(provider), start, start + HOUR).rows
    assert rows.loc[rows["level"] == 3, "time"].nunique() == 6
    assert all(wanted in address for address in publishers.asked if "hist" in address.rpartition("/")[2])


@pytest.mark.parametrize(
    ("provider", "flags"),
    [
        ("rmi", ["validated", "not validated"]),
        ("dwd", ["QN 3", "QN 2"]),
        ("meteoswiss", None),
        ("geosphere", ["checked automatically, original", "unchecked"]),
    ],
)
def test_checked_values_outrank_fresh_ones_and_none_is_doubted(provider, flags, publishers, pull):
    rows = pull(feed(provider)).rows.query("variable == 'air_temperature'").sort_values(["time", "level"])
    checked, fresh = rows[rows["time"] < publishers.today].iloc[-1], rows.iloc[-1]
    assert checked["level"] > fresh["level"]
    assert flags is None or [checked["flag"], fresh["flag"]] == flags
    assert "qc" not in rows or not rows["qc"].any()


def test_an_impossible_value_is_left_for_the_checks(publishers, pull):
    assert pull(feed("rmi"), publishers.today - 31 * HOUR).rows["value"].max() == 4021


def test_a_coarser_network_gets_totals_and_a_finer_one_an_error(publishers, pull):
    rows = pull(feed("geosphere"), publishers.today - HOUR, publishers.today, HOUR).rows
    rain = rows[rows["variable"] == "precipitation_amount"]
    assert rain.groupby(["station", rain["time"].dt.ceil("h")])["value"].sum().to_numpy() == pytest.approx(1.2)
    with pytest.raises(ConfigError, match="publishes every 10 minutes"):
        pull(feed("geosphere"), step=timedelta(minutes=5))


def test_requests_keep_to_the_limit_retries_included(publishers, pull):
    publishers.faults["code[^&]{1,9}6401"] = 500
    pull(feed("rmi"))
    assert publishers.turns == [0, 1, 2, 3]
    assert len(publishers.asked) == 4


def test_an_hourly_limit_allows_a_burst_and_then_waits(publishers, pull, monkeypatch):
    from mcweather.sources.feeds.geosphere import GeoSphere, Limit

    monkeypatch.setattr(GeoSphere, "limits", (Limit(2, 1), Limit(3, 3600)))
    pull(feed("geosphere"), publishers.today - 60 * HOUR)
    assert publishers.turns == [0, 0, 1, 3600, 3600]


def test_knmi_keeps_to_the_anonymous_keys_fifty_requests_a_minute(publishers, pull):
    pull(feed("knmi"), publishers.today - 8 * HOUR)
    assert publishers.turns[:51] == [0] * 50 + [60]


def test_a_query_to_geosphere_stays_under_a_million_values(publishers):
    from mcweather.sources.feeds.geosphere import STATIONS_PER_QUERY, GeoSphere

    assert STATIONS_PER_QUERY * 144 * 2 * len(GeoSphere.parameters) < 1_000_000


def test_uccles_wind_is_that_of_its_mast_and_elsewhere_heights_are_not_mixed(publishers, pull):
    publishers.faults["aws_station"] = lambda body: body.replace(b"6402", b"6447")
    publishers.faults["6401"] = lambda body: body.replace(b'"wind_speed_10m": 3', b'"wind_speed_10m": null', 1)
    winds = pull(feed("rmi")).rows.query("variable == 'wind_speed'").groupby("station")["value"].agg(list)
    assert dict(winds) == {"6401": [3] * 3, "6447": [5] * 4}


def test_every_page_of_rmi_is_read(publishers, pull):
    rows = pull(feed("rmi"), publishers.today - 60 * HOUR, publishers.today).rows
    assert set(rows.groupby(["station", "variable"]).size()) == {361}


def test_a_publisher_that_does_not_answer_is_left_alone(publishers, pull):
    source = feed("knmi")
    source.stations()
    publishers.faults = {"": "hang up"}
    pulled = pull(source, publishers.today - 48 * HOUR)
    assert len(pulled.failures) == 50
    assert len(publishers.asked) < 20


def test_the_knmi_key_goes_to_its_host_alone_and_into_no_message(publishers, pull, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    pull(feed("knmi"))
    assert {host.split(".")[-1]: key for host, key in publishers.keys.items()} == {"nl": publishers.key, "com": None}
    publishers.faults["dataplatform"] = 403
    with pytest.raises(SourceError, match="refuses the key") as refused:
        feed("knmi").stations()
    assert publishers.key not in str(refused.value) + caplog.text
    monkeypatch.delenv("KNMI_API_KEY")
    with pytest.raises(ConfigError, match="KNMI_API_KEY holds none"):
        feed("knmi").stations()


def test_real_files_of_knmi_and_dwd(shared, publishers, pull):
    import xarray as xr

    path = shared / "samples/knmi/KMDS__OPER_P___10M_OBS_L2_202603030800.nc"
    publishers.faults["amazonaws"] = lambda body: path.read_bytes()
    rows = pull(feed("knmi"), publishers.today + HOUR / 6, publishers.today + HOUR / 6).rows
    found = rows[rows["variable"] == "air_temperature"].set_index("station")["value"]
    expected = xr.load_dataset(path).query(station="lat > 50").ta.squeeze("time").to_series().dropna()
    assert dict(found) == pytest.approx(dict(expected))
    winds = rows.groupby("variable")["station"].agg(set)
    assert winds["wind_speed_of_gust"] == winds["wind_speed"]
    assert len(winds["wind_speed"]) == 66

    path = shared / "samples/dwd/10minutenwerte_SOLAR_01766_now.zip"
    publishers.faults["/solar/now/.*zip"] = lambda body: path.read_bytes()
    source = feed("dwd")
    publishers.now = datetime(2023, 4, 12, 23)
    rows = pull(source, datetime(2023, 4, 12, 0, 10), publishers.now).rows
    published = pd.read_csv(path, sep=";")["GS_10"][1:]
    np.testing.assert_allclose(rows["value"], published[published >= 0] * 10_000 / 600)


def test_without_the_extra_the_message_names_it():
    code = (
        "import sys; sys.modules['wetterdienst'] = None\n"
        "from mcweather.errors import MissingExtraError\n"
        "try: import mcweather.sources.feeds.source\n"
        "except MissingExtraError as error: print(error)"
    )
    assert ".[feeds]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


@every_feed
def test_a_backlog_is_read_for_the_stations_that_returned(provider, publishers, pull):
    first, second = STATIONS[provider]
    since = publishers.today - 3 * HOUR
    rows = pull(feed(provider), since, returned={first: since}).rows
    assert rows[rows["station"] == first]["time"].min() <= since
    # KNMI and GeoSphere answer for all stations at once.
    assert (second in set(rows["station"])) == (provider in ("knmi", "geosphere"))


def test_a_blank_in_dwds_checked_file_is_a_retraction_and_one_of_today_is_none(publishers, pull, monkeypatch):
    monkeypatch.setitem(publishers.dwd_products, "wind", ("FF_10;DD_10", "-999; 250"))
    rows = pd.concat(table for tables in pull(feed("dwd")).tables.values() for table in tables)
    winds = rows[rows["variable"] == "wind_speed"]
    assert (set(winds["retracted"]), set(winds["level"]), len(winds)) == ({True}, {2}, 2)
