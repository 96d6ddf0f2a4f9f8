import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest

from mcweather import fill
from mcweather.background import open_meteo
from mcweather.flags import Method, Reason, Status
from mcweather.pipeline import health, outages
from mcweather.pipeline.explanation import explain
from tests.filling.test_outages import seasonal
from tests.modelled import model_of, rmse, truth, without

T = "air_temperature"
DAY = 24

pytestmark = pytest.mark.slow


def deliver(service, data, *days):
    """A run after each of these days."""
    for first, stop in zip((0, *days), days, strict=False):
        service.drop(data.isel(time=slice(first * DAY, stop * DAY)))
        service.run()


def test_a_station_that_returns_after_90_days_is_filled_as_well_as_by_fill(service, monkeypatch):
    data, rows = seasonal(), slice(430 * DAY, 520 * DAY)
    given = without(data, rows, 0).isel(time=slice(60 * DAY, 523 * DAY))
    if service.database:  # on PostgreSQL, all that it learns from are reference stations
        given = given.assign_coords(role=("station", ["own", *["reference"] * 5]))
        given.station.to_dataframe()[["lat", "lon", "altitude", "role"]].to_csv(service.folder / "stations.csv")
    # The first year is only stored, which any method does.
    deliver(service, given.isel(time=slice(350 * DAY)), 350)
    service.configure(method='"auto"')
    read, by_the_hour = [], outages.Outages._by_the_hour
    monkeypatch.setattr(outages.Outages, "_by_the_hour", lambda *arguments: read.append(1) or by_the_hour(*arguments))
    service.drop(given.isel(time=slice(350 * DAY, 459 * DAY)))
    service.run()
    assert not read
    service.drop(given.isel(time=slice(459 * DAY, None)))
    service.run()
    result, whole = service.result(), fill(given, start=data.time.values[rows.start])
    ours, theirs = (rmse(each[T][:, 0] - data[T][rows, 0]) for each in (result, whole))
    assert ours < 1.05 * theirs
    assert (service.archived()[T].sel(time=data.time[rows])[:, 0] == result[T].sel(time=data.time[rows])[:, 0]).all()
    assert service.query("SELECT count(*) FROM periods WHERE state <> 'done'") == [(0,)]


@pytest.mark.parametrize(
    ("nights", "limit", "minutes_late"),
    [((190,), 366, 2), ((50, 171, 190), 366, 0), ((190,), 100, 0), ((171, 190), 100, 2)],
)
def test_a_gap_far_longer_than_a_periods_weeks_has_the_statuses_of_fill(new_service, nights, limit, minutes_late):
    given = without(truth(3, 190), slice(20 * DAY, 170 * DAY), 0)
    service = new_service(fill__max_gap_days=limit, fill__standard_errors="false")
    deliver(service, given.assign_coords(time=given.time + np.timedelta64(minutes_late, "m")), *nights)
    result, whole = service.result(), fill(given, method="idw", settings=service.network.fill)
    assert (whole.air_temperature_reason[100 * DAY, 0] == Reason.FAR_FROM_OBSERVATIONS) == (limit == 100)
    for name in ("air_temperature_status", "air_temperature_reason"):
        np.testing.assert_array_equal(result[name], whole[name])


def test_a_reference_station_is_never_published_and_hides_no_stale_feed(new_service):
    data, service = without(truth(), slice(-3 * DAY, None), slice(3)), new_service(holdouts="true")
    service.list_stations(data)
    listed = pd.read_csv(service.folder / "stations.csv").assign(role=[None, None, None, "reference"])
    listed.to_csv(service.folder / "stations.csv", index=False)
    deliver(service, data, 10, 20)
    own, reference = data.station.values[:3].tolist(), data.station.values[3]
    assert service.result().station.values.tolist() == service.archived().station.values.tolist() == own
    assert (service.result().air_temperature_status[-3 * DAY :] == Status.FILLED).all()
    for table in ("series", "gaps", "scores"):
        assert service.query(f"SELECT count(*) FROM {table} WHERE station = '{reference}'") == [(0,)]
    alarms = health.assess(service.network, data.indexes["time"][-1]).alarms
    assert "stale_feed" in {alarm.kind for alarm in alarms}


def test_the_night_fills_and_scores_a_silence_and_goes_on_without_its_background(new_service):
    data, service = truth(), new_service(holdouts="true", background__path='"model/*.nc"')
    given, times = without(data, slice(400, 420)), data.indexes["time"]
    deliver(service, given, 19)
    assert service.result()[T][400:420].isnull().all()
    assert "There is no background" in service.query("SELECT notes FROM runs")[0][0]

    (service.folder / "model").mkdir()
    model_of(truth(days=25)).to_netcdf(service.folder / "model" / "april.nc")
    service.drop(given.isel(time=slice(19 * DAY, None)))
    service.run()
    result = service.result()
    assert (result.air_temperature_method[400:420] == Method.BACKGROUND).all()
    assert rmse((result[T] - data[T])[400:420]) < 1
    # It reaches five days further, and is no observation.
    assert result.indexes["time"][-1] == health.assess(service.network).latest_observation == times[-1]
    assert service.query("SELECT sum(filled) FROM scores WHERE scenario = 'silence'") == [(4 * 6,)]
    assert "When no station reports" in service.network.report.read_text()
    rests_on = explain(service.network, data.station.values[0], T, times[410].to_pydatetime()).estimate.rests_on
    assert rests_on.startswith("the background")
    assert "model/*.nc" in rests_on


class OpenMeteo(BaseHTTPRequestHandler):
    """Answers as the archive does, from the server's `model`."""

    def do_GET(self):
        query = {key: value for key, (value,) in parse_qs(urlsplit(self.path).query).items()}
        self.server.asked.append(query)
        status, reply = self.server.failure or (200, self.reply(query))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply.encode())

    def reply(self, query):
        model, names = self.server.model, query["hourly"].split(",")
        times = pd.date_range(query["start_date"], f"{query['end_date']} 23:00", freq="h", unit="s")
        wind = "m/s" if query.get("wind_speed_unit") == "ms" else "km/h"
        units = dict(zip(names, ["°C", "°C", "%", "hPa", wind, "°", wind, "mm", "W/m²"], strict=True))
        cells = []
        for lat in map(float, query["latitude"].split(",")):
            series = model[T][:, abs(model.lat - lat).argmin("station")].to_series().reindex(times).round(1)
            hourly = {name: [None] * len(times) for name in names} | {"time": times.astype(int).tolist()}
            hourly["temperature_2m"] = series.astype(object).where(series.notna(), None).tolist()
            cells.append({"latitude": round(lat, 1), "hourly_units": units | {"time": "unixtime"}, "hourly": hourly})
        return json.dumps(cells if len(cells) > 1 else cells[0])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), OpenMeteo) as server:
        server.model, server.asked, server.failure = model_of(truth()), [], None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def asking(new_service, server, **settings):
    url = f'"http://127.0.0.1:{server.server_port}/v1/archive"'
    return new_service(background__provider='"open-meteo"', background__url=url, **settings)


@pytest.mark.parametrize("stations", [1, 4])
def test_open_meteo_is_asked_once_for_what_is_final(new_service, server, stations):
    data, service = truth().isel(station=slice(stations)), asking(new_service, server)
    deliver(service, without(data, slice(400, 420)), 19, 20)
    assert rmse((service.result()[T] - data[T])[400:420]) < 1
    assert [query["start_date"] for query in server.asked] == ["2025-04-10", "2025-03-27"]
    assert server.asked[0]["models"] == "ecmwf_ifs"
    assert "Open-Meteo.com" in service.query("SELECT notes FROM runs")[-1][0]


@pytest.mark.parametrize(
    "failure", [(429, '{"error": true, "reason": "sesame"}'), (503, ""), (200, '[{"hourly": {"ti'), (200, "{}")]
)
def test_a_failing_service_is_left_alone_and_its_last_answer_serves(new_service, server, failure, monkeypatch):
    monkeypatch.setenv("METEO_KEY", "sesame")
    service, given = (
        asking(new_service, server, background__api_key_env='"METEO_KEY"'),
        without(truth(), slice(400, 420)),
    )
    deliver(service, given, 19)
    assert server.asked[0]["apikey"] == "sesame"
    for path in service.network.background_cache.glob("*.nc"):
        os.utime(path, (0, 0))
    server.failure, server.asked = failure, []
    service.drop(given.isel(time=slice(19 * DAY, None)))
    service.run()
    assert len(server.asked) == 1
    assert service.result()[T][400:420].notnull().all()
    record = str(service.query("SELECT notes, settings FROM runs"))
    assert "could not be renewed" in record
    assert "sesame" not in record


def test_the_free_limits_are_kept(new_service, server, monkeypatch):
    waits = []
    monkeypatch.setattr(open_meteo.time, "sleep", waits.append)
    monkeypatch.setattr(open_meteo, "LOCATIONS", 2)
    monkeypatch.setattr(open_meteo, "MINUTE_LIMIT", 4)
    monkeypatch.setattr(open_meteo, "LONGER_LIMITS", {3600: 6})
    deliver(service := asking(new_service, server), truth(), 19, 20)
    assert len(server.asked) == 3
    assert len([wait for wait in waits if wait > 50]) == 1
    assert "allowance is used up" in service.query("SELECT notes FROM runs")[-1][0]
