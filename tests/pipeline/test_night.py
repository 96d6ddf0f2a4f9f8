import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mcweather
from mcweather.core.result import COMPANIONS
from mcweather.errors import ConfigError
from mcweather.flags import Method, Reason, Status
from mcweather.outputs.manifest import read_manifest
from mcweather.pipeline import health, night, period
from mcweather.pipeline.ingest import ingest
from tests.archives import current_files
from tests.pipeline.conftest import PRODUCTION, task

pytestmark = pytest.mark.slow


def assert_faithful(result, data):
    """Every observation is intact, and all else is marked."""
    data = data.reindex(time=result.time, station=result.station.values)
    for name in data:
        status = result[f"{name}_status"].values
        measured = np.where(status == Status.OBSERVED, result[name], result[f"{name}_original"])
        np.testing.assert_array_equal(measured, data[name])
        estimated = np.isin(status, (Status.FILLED, Status.REPLACED))
        np.testing.assert_array_equal(np.isfinite(result[name]), estimated | (status == Status.OBSERVED))
        estimated |= result[f"{name}_estimate"].notnull().values
        np.testing.assert_array_equal(result[f"{name}_method"] > 0, estimated)
        np.testing.assert_array_equal(result[f"{name}_run"] > 0, estimated)


def test_a_run_gives_what_fill_gives(service, weather):
    data = weather(10, "2024-05-25 00:10", per_hour=6)
    data.air_temperature[600, 2] = 999
    service.configure(**PRODUCTION)
    service.drop(data)
    summary = service.run()

    result, expected = service.result(), mcweather.fill(data)
    for suffix in ("", *(f"_{companion}" for companion in COMPANIONS)):
        np.testing.assert_allclose(result[f"air_temperature{suffix}"], expected[f"air_temperature{suffix}"], rtol=1e-6)
    assert_faithful(result, data)
    assert_faithful(service.archived(), data)
    assert summary.counts["air_temperature"] == {"observed": 7109, "filled": 90, "replaced": 1, "missing": 0}
    assert json.loads(json.dumps(summary.as_dict()))["end"] == "2024-06-04T00:00:00Z"
    assert service.query("SELECT count(*) FROM holdout_errors WHERE method = 'auto'")[0][0] > 0
    assert (service.folder / "report.html").exists()
    assert not list(service.network.work.iterdir())


def test_a_second_run_changes_nothing_and_a_late_observation_replaces_its_estimate(service, weather):
    data, late = weather(10, per_hour=6), 6 * (24 * 8 + 6)
    service.configure(**PRODUCTION)
    first = service.drop(data)
    service.run()
    before = service.query("SELECT * FROM series"), service.archive_bytes()
    assert not service.run().refilled
    assert (service.query("SELECT * FROM series"), service.archive_bytes()) == before

    data.air_temperature[late, 3] = 19.25
    data.air_temperature[late, 0] += 0.5
    service.drop(data.isel(time=[late]))
    service.run()
    assert_faithful(service.archived(), data)
    halves = service.query("SELECT steps FROM gaps WHERE station = 's03' AND variable = 'air_temperature' ORDER BY 1")
    assert halves == [(6,), (11,)]

    shutil.copy(first, first.with_name("the old file again.csv"))
    assert not service.run().refilled
    assert_faithful(service.result(), data)


def test_singapore_night_by_night(new_service, shared):
    data = xr.load_dataset(shared / "networks" / "singapore.nc").sel(time=slice("2017-01-25", "2017-02-07"))
    data = data.map(lambda values: values.astype(float).round(4)).assign_coords(station=data.station.values.astype(str))
    service = new_service(step_minutes=10)
    for day, part in data[["air_temperature", "precipitation_amount"]].groupby("time.date"):
        service.drop(part, f"{day}.csv")
        service.run()
    for result in (service.result(), service.archived()):
        assert_faithful(result, data[["air_temperature", "precipitation_amount"]])
        assert (result.air_temperature_status == Status.OBSERVED).sum() >= 0.99 * data.air_temperature.count()
        assert (result.air_temperature_status == Status.FILLED).any()


def test_separate_tasks_give_what_one_process_gives(service, new_service, weather):
    alone = new_service(**PRODUCTION)
    service.configure(**PRODUCTION)
    for each in (service, alone):
        each.drop(weather(25, per_hour=6))
    alone.run()

    network = service.network
    ingest(network)
    run = night.begin(network, owner="test")
    night.catch_up(network, run)
    assert task("gaps", network, run) == {"air_temperature": 11, "air_pressure": 11}
    for unit in json.loads(json.dumps(task("graphs", network, run))):
        task("fill", network, run, unit)
    task("score", network, run)
    night.publish(network, run)
    night.publish(network, run)
    assert service.state() == alone.state()
    assert service.query("SELECT count(*) FROM holdout_errors WHERE rmse > 0")[0][0] > 0


def test_groups_of_stations_are_put_together(new_service, network):
    rng = np.random.default_rng(0)
    values = (10 + np.sin(np.arange(48) / 4)[:, None] + rng.normal(0, 0.1, (48, 25))).round(2)
    values[rng.random(values.shape) < 0.05] = np.nan
    data, service = network("1h", air_temperature=values), new_service(fill__tile_stations=10)
    service.drop(data)
    service.run()
    expected = mcweather.fill(data, method="idw", settings=service.network.fill)
    np.testing.assert_allclose(service.result().air_temperature, expected.air_temperature, rtol=1e-6)


def test_what_arrives_during_a_run_waits_for_the_next(service, weather):
    data, network = weather(3), service.network
    service.drop(data)
    ingest(network)
    run = night.begin(network)
    task("gaps", network, run)
    data.air_temperature[6, 0] = 20.5
    service.drop(data.isel(time=[6]))
    ingest(network)
    for unit in task("graphs", network, run):
        task("fill", network, run, unit)
    night.publish(network, run)
    assert service.result().air_temperature_status[6, 0] == Status.FILLED
    service.run()
    assert_faithful(service.result(), data)


def test_one_run_catches_up_after_downtime_and_records_the_silence(service, weather):
    data = weather(24)
    service.drop(data.isel(time=slice(24 * 3)))
    service.run()
    service.drop(data.isel(time=slice(24 * 6, None)))
    service.run()
    result = service.result()
    assert_faithful(result, data.drop_isel(time=range(24 * 3, 24 * 6)))
    assert (result.air_temperature_status == Status.MISSING).sum() == 5 * 72
    assert service.query("SELECT DISTINCT steps, reason FROM gaps WHERE NOT filled") == [(72, "network_silent")]


def test_a_run_stops_at_its_time_and_a_repeat_of_an_old_night_undoes_nothing(new_service, weather):
    service = new_service()
    service.drop(weather(6))
    assert service.run(datetime(2024, 5, 28, 2, 30)).end == datetime(2024, 5, 28, 2)
    assert service.result().time[-1] == np.datetime64("2024-05-28T02")
    assert service.run().end == datetime(2024, 5, 31)
    before = service.state()
    service.run(datetime(2024, 5, 28, 2, 30))
    assert service.state() == before


def test_data_that_is_months_late_makes_a_new_version_of_its_month_alone(new_service, weather):
    data, service = weather(70), new_service()
    service.drop(data)
    service.run()
    editions = {
        month: (entry.state, entry.version) for month, entry in read_manifest(service.network.archive).current.items()
    }
    assert [state for state, _ in editions.values()] == ["final", "final", "provisional", "provisional"]

    data.air_temperature[24 * 20 + 6, 0] = 19.5
    service.drop(data.isel(time=[24 * 20 + 6]))
    summary = service.run()
    assert summary.end - summary.start < pd.Timedelta(days=3)
    assert [path.name for path in summary.files if path.suffix == ".nc"] == ["main_2024-06_v2.nc"]
    assert (service.network.archive / "superseded" / "main_2024-06_v1.nc").exists()
    assert_faithful(service.archived(), data)


def test_a_month_becomes_final_when_it_leaves_the_window(new_service, weather):
    data, service = weather(15), new_service()
    states = []
    for days in (slice(24 * 13), slice(24 * 13, 24 * 14), slice(24 * 14, None)):
        service.drop(data.isel(time=days))
        service.run()
        may = read_manifest(service.network.archive).current["2024-05"]
        states.append((may.state, may.version))
    assert states == [("provisional", 1), ("final", 1), ("final", 1)]


def test_records_years_apart_are_not_joined(new_service, weather):
    service = new_service()
    service.drop(weather(2, "2017-03-05"))
    service.drop(weather(2))
    service.run()
    assert list(read_manifest(service.network.archive).current) == ["2017-03", "2024-05"]
    assert service.query("SELECT count(*) FROM series") == [(2 * 2 * 48 * 5,)]


def test_a_night_reads_a_bounded_window_however_long_the_record(new_service, weather, monkeypatch):
    data, service, windows = weather(80), new_service(fill__history_days=20, fill__max_days_from_observation=5), []
    read = period.read_observations
    monkeypatch.setattr(period, "read_observations", lambda s, a, b: windows.append((b - a).days) or read(s, a, b))
    service.drop(data.isel(time=slice(-24)))
    service.run()
    assert max(windows) <= 20 + 21 + 16
    windows.clear()
    service.drop(data.isel(time=slice(-24, None)))
    service.run()
    assert windows == [26]


def test_stored_scores_raise_an_alarm_when_stations_turn_noisy(new_service, weather):
    data, service = weather(17, stations=12)[["air_temperature"]], new_service(holdouts="true", method='"grals"')
    data.air_temperature[-48:, :4] += np.random.default_rng(0).normal(0, 3, (48, 4)).round(2)
    service.drop(data)
    alarms = []
    for day in [*pd.date_range("2024-06-02", "2024-06-09"), datetime(2024, 6, 11)]:
        service.run(day)
        alarms.append([alarm.kind for alarm in health.assess(service.network, day).alarms])
    assert alarms == [[]] * 8 + [["drift"]]
    assert service.query("SELECT count(DISTINCT night) FROM scores") == [(9,)]


def test_a_single_instant_is_enough(new_service, weather):
    service = new_service()
    service.drop(weather(1).isel(time=[0]))
    assert service.run().counts["air_temperature"]["observed"] == 5


def test_a_lost_archive_is_written_again(new_service, weather):
    data, service = weather(2), new_service()
    service.drop(data)
    service.run()
    shutil.rmtree(service.network.archive)
    service.run()
    assert_faithful(service.archived(), data)


def test_other_settings_refill_the_trailing_week_and_each_run_keeps_its_own(new_service, weather):
    service = new_service()
    service.drop(weather(10))
    service.run()
    service.configure(method='"linear"')
    service.run()
    methods = service.query("SELECT method, min(time) AS time, min(run_id) FROM estimates GROUP BY method ORDER BY 2")
    assert methods == [("idw", datetime(2024, 5, 25, 6), 1), ("linear", datetime(2024, 5, 29, 6), 2)]
    assert [json.loads(text)["method"] for (text,) in service.query("SELECT settings FROM runs")] == ["idw", "linear"]
    service.configure(fill__options__linear__rank=3)
    with pytest.raises(ConfigError, match="rank"):
        service.run()


def test_stations_that_are_unlisted_closed_or_lack_a_sensor(new_service, weather):
    data, service = weather(4), new_service()
    data.air_pressure[:, 1] = data.air_pressure[48:, 2] = data.air_temperature[48:, 2] = np.nan
    service.drop(data)
    listed = pd.read_csv(service.folder / "stations.csv")[:4]
    listed.to_csv(service.folder / "stations.csv", index=False)
    notes = " ".join(service.run().notes)
    assert "s04" in notes
    assert "air_pressure is not measured, and so not filled, at s01" in notes
    assert_faithful(service.result(), data)
    assert (service.result().air_pressure_reason[:, 1] == Reason.NOT_MEASURED).all()
    assert [row.station for row in health.assess(service.network).silent] == ["s02"]

    service.configure(refill_days=1)
    service.run()
    listed.assign(end=[None, None, "2024-05-27T01:00", None]).to_csv(service.folder / "stations.csv", index=False)
    service.run()
    assert (service.archived().air_temperature_reason[48:, 2] == Reason.OUT_OF_SERVICE).all()
    assert health.assess(service.network).silent == []


def test_a_move_gives_what_fill_gives_with_the_two_sites(new_service, weather):
    data, service = weather(6), new_service()
    data.air_temperature[72:, 4] -= 2
    service.drop(data)
    service.run()
    sites = pd.read_csv(service.folder / "stations.csv").iloc[[0, 1, 2, 3, 4, 4]].reset_index(drop=True)
    sites["start"], sites["end"] = (
        pd.to_datetime([None] * n + ["2024-05-28 01:00"] + [None] * (5 - n)) for n in (5, 4)
    )
    sites.loc[5, ["lat", "altitude"]] += [0.2, 300]
    sites.to_csv(service.folder / "stations.csv", index=False)
    service.run()
    expected = mcweather.fill(data, method="idw", stations=sites)
    np.testing.assert_allclose(service.result().air_temperature, expected.air_temperature, rtol=1e-6)
    assert service.query("SELECT count(*) FROM stations WHERE station = 's04'") == [(2,)]


def test_a_catch_up_total_keeps_its_sum_however_long_the_outage(service, network):
    rain = np.random.default_rng(0).choice([0, 0, 0, 0.5, 1], (24 * 12, 1)).repeat(4, axis=1)
    counter = rain.cumsum(axis=0)
    counter[30:250, 0] = np.nan
    data = network("1h", precipitation_amount=counter)
    service.configure(sources='[{ path = "incoming", counters = "precipitation_amount" }]', refill_days=2)
    for hours in (slice(240), slice(240, 264), slice(264, None)):
        service.drop(data.isel(time=hours))
        service.run()
    result = service.result().sel(time=data.time[30:251], station="s00")
    assert (result.precipitation_amount_method == Method.CATCH_UP).all()
    assert result.precipitation_amount.sum() == pytest.approx(rain[30:251, 0].sum())


def test_a_categorical_variable_goes_from_csv_to_a_valid_archive(service, weather, unavailable):
    data = weather(2)[["air_temperature"]]
    labels = np.where(data.air_temperature.fillna(0) > 15, "dry", "wet").astype(object)
    labels[30, 1] = None
    service.configure(fill__variables='[{ name = "ground", kind = "categorical", categories = ["dry", "wet"] }]')
    service.drop(data.assign(ground=(("time", "station"), labels)))
    service.run()
    stored = service.query("SELECT label, status FROM series WHERE variable = 'ground' ORDER BY time, station")
    assert stored == [(label, "observed") if label else ("dry", "filled") for label in labels.ravel()]
    assert service.archived().ground[30, 1] == 0

    checker = Path(sys.executable).with_name("compliance-checker")
    if not checker.exists():
        unavailable("compliance-checker is not installed")
    if service.network.database_url().startswith("postgresql"):  # the file is the same on SQLite
        subprocess.run([checker, "-t", "cf:1.11", *current_files(service.network.archive)], check=True)
