"""`mcweather explain`, and the account of the stations that `status`, the summary and the report share."""

import json
import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.core.observations import Observations
from mcweather.errors import InputError
from mcweather.filling.basis import basis_of
from mcweather.filling.settings import FillSettings
from mcweather.flags import Method
from mcweather.pipeline.ingest import ingest

T = "air_temperature"

pytestmark = pytest.mark.slow


def command(service, *arguments):
    arguments = [*map(str, arguments), "--config", str(service.config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def why(service, station, time, name=T):
    return json.loads(command(service, "explain", station, name, time, "--json"))


def test_a_values_history_checks_overrides_and_estimate(service, weather):
    data, time = weather(3), "2024-05-26T07:00"
    own = data[[T]].sel(station=["s02"])
    service.drop(data, "first.csv")
    service.drop(own.where(own.time != np.datetime64(time), 70), "second.csv")
    service.drop(own.where(own.time != np.datetime64(time), 80), "third.csv")
    service.run()
    command(service, "withdraw", "incoming/third.csv", "--reason", "A test [b]", "--author", "ops")
    command(service, "override", "reinstate", "s02", "--start", time, "--reason", "A fire", "--author", "ops")
    command(service, "override", "revoke", 1, "--reason", "No fire", "--author", "ops")
    stale = why(service, "s02", time)
    assert (stale["original"], stale["awaits_run"], stale["checks"][0]["reproduced"]) == (80, True, False)

    service.run()
    found, stored = why(service, "s02", time), service.result().sel(time=time, station="s02")
    assert [(each["value"], each["delivery"]["name"], each["state"]) for each in found["readings"]] == [
        (own[T].sel(time=time).item(), "first.csv", "superseded"),
        (70, "second.csv", "counts"),
        (80, "third.csv", "withdrawn"),
    ]
    assert (found["status"], found["value"], found["awaits_run"]) == ("replaced", stored[T].item(), False)
    assert found["gap"] == {"start": f"{time}:00Z", "end": f"{time}:00Z", "steps": 1}
    estimate = found["estimate"]
    assert (estimate["standard_error"], estimate["run"]["id"]) == (stored[f"{T}_standard_error"], stored[f"{T}_run"])
    # What is said to have made the estimate does make it.
    values, km = (np.array([each[key] for each in estimate["stations"]]) for key in ("value", "km"))
    assert (np.diff(km) > 0).all()
    assert np.average(values, weights=km**-2) == pytest.approx(found["value"])
    said = command(service, "explain", "s02", T, time)
    for words in (
        "an estimate in place of the rejected reading 70 °C",
        "The reading: 70 °C; the threshold is 60 °C",
        "by ops: A test [b]",
        "Revoked by ops",
        "by the method idw",
    ):
        assert words in said


def test_observed_and_missing_values_and_bad_questions(new_service, weather):
    data, service = weather(3), new_service()
    data[T][30:40] = np.nan
    data.air_pressure[:, 1] = np.nan
    service.drop(data)
    service.run()
    assert "None failed." in command(service, "explain", "s01", T, "2024-05-25T03:00")
    missing = why(service, "s01", "2024-05-26T12:00+02:00")
    assert (missing["time"], missing["reason"], missing["gap"]["steps"]) == (
        "2024-05-26T10:00:00Z",
        "network_silent",
        10,
    )
    assert "missing, as the station does not measure this" in command(
        service, "explain", "s01", "air_pressure", "2024-05-26T10:00"
    )
    for arguments, message in {
        ("S01", T, "2024-05-26T10:00"): 'Did you mean "s01"',
        ("s01", "temperature", "2024-05-26T10:00"): f'Did you mean "{T}"',
        ("s01", T, "2024-05-26T10:20"): "2024-05-26T10:00 or 2024-05-26T11:00",
        ("s01", T, "2020-01-01T00:00"): "The series runs from 2024-05-25 01:00",
        ("s01", T, "2030-01-01T00:00"): "The series runs from 2024-05-25 01:00",
        ("s01", T, "9999-12-31T23:59"): "nothing in the year",
    }.items():
        with pytest.raises(InputError, match=message):
            command(service, "explain", *arguments)


def test_finer_and_shifted_readings_are_traced_to_their_step(new_service, weather):
    service, fine = new_service(), weather(1, per_hour=3)[[T]].rename({T: "wind_speed"})
    service.drop(fine.isel(station=[0, 1]))
    late = fine.isel(station=[2], time=slice(None, None, 3))
    service.drop(late.assign_coords(time=late.time + pd.Timedelta(seconds=40)))
    service.run()
    mean = why(service, "s00", "2024-05-25T15:00", "wind_speed")
    assert [each["stamp"][11:19] for each in mean["readings"]] == ["14:20:00", "14:40:00", "15:00:00"]
    assert np.mean([each["value"] for each in mean["readings"]]) == pytest.approx(mean["value"])
    moved = why(service, "s02", "2024-05-25T15:00", "wind_speed")
    assert [(each["stamp"][11:19], each["value"]) for each in moved["readings"]] == [("15:00:40", moved["value"])]


@pytest.mark.parametrize("name", [T, "wind_from_direction"])
def test_the_basis_is_the_methods_own_choice(network, name):
    """s05 is the twin of s00, and the farthest from it. s01 is the nearest, but silent."""
    rng = np.random.default_rng(0)
    values = 20 + rng.normal(0, 1, (200, 6)).cumsum(0)
    values[:, 0] = values[:, 5] + rng.normal(0, 0.05, 200)
    values[100, :2] = np.nan
    data = network("1h", **{name: values}).assign_coords(
        lat=("station", 50 + np.arange(6) / 10), lon=("station", [4] * 6)
    )
    bases = {method: basis_of(Observations.of(data), name, 100, 0, method, FillSettings()) for method in Method}
    first = {method.name: basis.stations[0].station for method, basis in bases.items() if basis.stations}
    assert [first[method] for method in ("AUTO", "PCA", "IDW", "GRALS")] == ["s05", "s05", "s02", "s02"]
    assert "LINEAR" not in first
    unplaced = Observations.of(data.reset_coords(drop=True))
    assert basis_of(unplaced, name, 100, 0, Method.IDW, FillSettings()).stations == []


def test_status_the_summary_and_the_report_give_one_account(new_service, weather):
    data, service = weather(12), new_service()
    data[T][24:, 1] = data[T][-7:, 3] = data.air_pressure[-7:, 3] = np.nan
    service.drop(data)
    summary = service.run(datetime(2024, 6, 6, 2, 30))
    assert summary.visits == [
        "2 stations need a visit",
        "s03. All instruments: silent (7 h, since 5 Jun 18:00).",
        "s01. Air temperature: silent (11 days, since 26 May 01:00).",
    ]
    status, page = command(service, "status"), service.network.report.read_text("utf-8")
    assert all(line in status for line in summary.visits)
    card = page[page.index('id="attention"') : page.index('id="counts"')]
    assert re.findall(r">(s0\d)</a>.*?(since [^<]+)<", card, re.DOTALL) == [
        ("s03", "since 5 Jun 18:00"),
        ("s01", "since 26 May 01:00"),
    ]
    assert 'data-expires="2024-06-07T08:30:00Z"' in page

    # Between two nights, `status` follows what is delivered.
    service.drop(weather(12).isel(station=[3]))
    ingest(service.network)
    (state,) = json.loads(command(service, "status", "--json"))["networks"]
    assert state["visits"] == ["s01"]
    assert state["silent"] == [{"station": "s01", "variables": [T], "last_seen": "2024-05-26T00:00:00Z"}]


def test_a_lacking_instrument_is_not_called_missing_in_a_report(weather, tmp_path):
    data = weather(2)
    data.air_pressure[:, 1] = np.nan
    data.to_netcdf(tmp_path / "in.nc")
    files = [tmp_path / "in.nc", "-o", tmp_path / "out.nc", "--report", tmp_path / "r.html"]
    CliRunner().invoke(app, ["fill", *map(str, files), "--method", "idw"], catch_exceptions=False)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<h2>The series are complete" in page
    assert "left missing" not in page
