"""Steps over an hour, from every way in to every way out."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import mcweather
from mcweather.cli import app
from mcweather.core.observations import Observations
from mcweather.core.sites import Sites
from mcweather.core.solar import clear_sky, daylight, is_night
from mcweather.errors import InputError
from mcweather.flags import Check, Method, Reason
from mcweather.quality.checks import check
from mcweather.simulation.network import simulate
from mcweather.sources.gather import read_files
from mcweather.sources.settings import Declarations

T, RAIN = "air_temperature", "precipitation_amount"
DATES = pd.date_range("2024-02-01", "2024-04-30")
# Each day's rain is the number of its month.
TOTALS = [2 * 29, 3 * 31, 4 * 30]

pytestmark = pytest.mark.slow


def days(stamps=DATES):
    warmth = (10 + 3 * np.sin(np.arange(len(DATES)) / 3)).round(2)
    rain = DATES.month + np.r_[0, np.resize([0.5, -0.5], 28), np.resize([0.5, -0.5], 30), 0, np.resize([0.5, -0.5], 30)]
    rows = (pd.DataFrame({"time": stamps, "station": id_, T: warmth + at, RAIN: rain}) for at, id_ in enumerate("ABC"))
    return pd.concat(rows, ignore_index=True)


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def totals(monthly):
    return monthly[f"{RAIN}_total"].isel(station=0).values.tolist()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "data",
    [
        days(),
        days().set_index(["time", "station"]).to_xarray(),
        days(DATES.strftime("%F")),
        days(DATES.tz_localize("Europe/Brussels")),
        days(DATES + pd.Timedelta(hours=30)),
        days(DATES + pd.Timedelta(hours=18)),
    ],
)
def test_a_months_total_is_that_months(data):
    result = mcweather.fill(data, method="idw")
    assert result.sizes["time"] == len(DATES)
    assert totals(mcweather.summarise(result, "month")) == TOTALS


def test_dates_come_back_as_they_were_given_and_choose_the_period():
    result = mcweather.fill(days(), start="2024-03", end="2024-03-31", method="idw")
    assert result.indexes["time"].equals(DATES[DATES.month == 3])
    assert mcweather.summarise(result).indexes["time"].equals(result.indexes["time"])


NEXT = DATES + pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        (DATES.strftime("%d.%m.%Y"), ""),
        (DATES.strftime("%Y%m%d"), "--timezone Pacific/Auckland --interval-minutes 1440"),
        (DATES.strftime("%F 00:00:00"), "--timezone America/Denver --stamps start"),
        (DATES.tz_localize("Europe/Brussels"), ""),
        (NEXT.strftime("%F 00:00"), "--stamps end"),
        (NEXT.strftime("%F 06:00"), ""),
        (NEXT.strftime("%F 09:00"), "--timezone Europe/London"),
        (NEXT.strftime("%F 09:00"), "--timezone Asia/Tokyo"),
        (DATES.strftime("%F 06:00"), "--stamps start"),
    ],
)
def test_daily_files_keep_their_days_also_when_our_output_is_read_again(folder, stamps, options):
    days(stamps).to_csv("in.csv", index=False)
    run(f"fill in.csv -o out.nc --method idw {options}")
    written = xr.load_dataset("out.nc")
    assert written["time_bnds"].dt.day[0].values.tolist() == [1, 2]
    assert totals(mcweather.summarise(written, "month")) == TOTALS
    assert read_files("out.nc").data.indexes["time"].equals(written.indexes["time"])


def test_stations_that_are_read_at_different_hours_make_a_daily_series():
    data = days(NEXT)
    data["time"] += pd.to_timedelta(data["station"].map({"A": 6, "B": 7, "C": 9}), "h")
    assert pd.DatetimeIndex(Observations.of(data).times).equals(DATES)


def test_one_midnight_is_one_instant():
    assert pd.DatetimeIndex(Observations.of(days()[:1]).times).equals(DATES[:1])


@pytest.mark.parametrize("duplicates", ["refuse", "last"])
def test_a_file_whose_time_of_day_was_not_read_is_not_daily(folder, duplicates):
    rows = [f"2024-06-{day:02},{hour}h,{10 + hour / 7:.1f}" for day, hour in product(range(1, 9), range(0, 24, 6))]
    (folder / "in.csv").write_text("\n".join(["date,termin,temperature", *rows]))
    with pytest.raises(InputError, match="time of day"):
        read_files("in.csv", declared=Declarations(duplicates=duplicates))


@pytest.mark.parametrize("apart", ["7D", "MS", "5h"])
def test_other_spacings_are_refused(apart):
    with pytest.raises(InputError, match="divide a day"):
        Observations.of(pd.DataFrame({"time": pd.date_range("2015", periods=40, freq=apart), "station": "A", T: 5.0}))


def test_hours_make_a_days_mean_and_total_and_an_impossible_hour_makes_none(folder):
    hours = pd.date_range("2024-06-01 01:00", periods=72, freq="h")
    rain = np.where(np.arange(72) == 60, 999, np.arange(72) % 2)
    pd.DataFrame({"time": hours, T: np.arange(72) / 2, "rain (mm)": rain}).to_csv("in.csv", index=False)
    data = read_files("in.csv", step_minutes=1440).data.squeeze()
    assert data.indexes["time"].equals(pd.date_range("2024-06-01", periods=3))
    assert data[T].values.tolist() == [5.75, 17.75, 29.75]
    np.testing.assert_array_equal(data[RAIN], [12, 12, np.nan])


def test_a_day_of_one_value_has_only_the_extremes_that_were_measured():
    data = days()
    monthly = mcweather.summarise(result := mcweather.fill(data, method="idw"), "month")
    assert f"{T}_mean" in monthly
    assert not {f"{T}_maximum", f"{T}_frost_days", f"{T}_mean_daily_minimum"} & set(monthly)
    with pytest.raises(InputError, match="no hourly statistics"):
        mcweather.summarise(result, "hour")
    with pytest.raises(InputError, match="does not show a day's maximum"):
        mcweather.summarise(result, "month", thresholds={"hot": f"{T}_maximum > 30"})
    with pytest.raises(InputError, match="its days end at 00:00"):
        mcweather.summarise(result, "month", day_ends="07:00")
    data[f"{T}_min"] = data[T] - 9
    monthly = mcweather.summarise(mcweather.fill(data, method="idw"), "month", variables=T).sel(station="A")
    frost = (data[f"{T}_min"][: len(DATES)] < 0).groupby(DATES.month).sum()
    assert monthly[f"{T}_frost_days"].values.tolist() == frost.tolist()


def test_one_silent_day_is_bridged_but_not_two_and_not_in_rain():
    data = days().query("station == 'A'").drop([10, 20, 21])
    result = mcweather.fill(data, method="linear").squeeze()
    assert result[f"{T}_reason"].values[[10, 20, 21]].tolist() == [0, Reason.NETWORK_SILENT, Reason.NETWORK_SILENT]
    assert result[f"{RAIN}_reason"][10] == Reason.NETWORK_SILENT


@pytest.mark.parametrize("minutes", [120, 360, 720, 1440])
def test_the_sun_of_a_long_step_is_that_of_its_hours(minutes):
    sites = Sites(np.array([52.0, -33, 64]), np.array([5.0, 151, 15]), np.zeros(3))
    hours, every = pd.date_range("2024-01-01 01:00", periods=24 * 360, freq="h").to_numpy(), minutes // 60
    slots = hours[every - 1 :: every] - np.timedelta64(int(minutes == 1440), "D")

    def by_step(values):
        return values.reshape(-1, every, 3)

    np.testing.assert_allclose(clear_sky(slots, sites, minutes), by_step(clear_sky(hours, sites, 60)).mean(1), atol=6)
    np.testing.assert_allclose(daylight(slots, sites, minutes), by_step(daylight(hours, sites, 60)).sum(1), atol=3)
    assert not (is_night(slots, sites, minutes) & (clear_sky(slots, sites, minutes) > 0.1)).any()


def test_daily_checks_pass_a_storm_and_a_downpour_and_find_a_lone_spike(network):
    rng = np.random.default_rng(0)
    pressure = 1000 + rng.normal(0, 2, (90, 1)) + rng.normal(0, 0.2, (90, 6))
    rain = rng.gamma(0.5, 4, (90, 1)) * rng.uniform(0.7, 1.3, (90, 6))
    pressure[30] -= 35
    pressure[60, 2] += 35
    rain[30], rain[60, 2] = [450, 200, 180, 150, 220, 90], 999
    checked = check(Observations.of(network("D", air_pressure=pressure, precipitation_amount=rain))).series
    for one in checked.values():
        assert np.argwhere(one.qc).tolist() == [[60, 2]]
        assert one.qc[60, 2] == Check.SPIKE
    assert checked[RAIN].trusted[30, 0] == 450


@pytest.mark.parametrize("hours", [3, 24])
def test_auto_beats_inverse_distance_with_members_and_a_sensors_offset_is_found(hours):
    hourly = simulate(stations=10, days=150, step_minutes=60, variables=[T, "global_radiation"]).truth
    truth = hourly.coarsen(time=hours, coord_func="max").mean()
    data = truth.copy(deep=True)
    data[T][-40 * 24 // hours :, 7] += 3
    hidden = xr.DataArray(np.random.default_rng(0).random(truth[T].shape) < 0.08, dims=truth[T].dims)
    auto, idw = (mcweather.fill(data.where(~hidden), method=method, members=2) for method in ("auto", "idw"))
    for name in truth:
        errors = [((each[name] - truth[name]).where(hidden) ** 2).mean() for each in (auto, idw)]
        assert errors[0] < errors[1]
        assert auto[f"{name}_members"].std("member").where(auto[f"{name}_method"] == Method.AUTO).mean() > 0
    assert mcweather.sensor_faults(auto)[["station", "kind"]].values.tolist() == [[truth.station.item(7), "offset"]]


@pytest.mark.parametrize("stamps", [DATES.strftime("%F"), NEXT.strftime("%F 06:00")])
def test_the_service_files_each_day_under_its_own_month(folder, stamps):
    run("init --step-minutes 1440")
    config = folder / "mcweather.toml"
    config.write_text(config.read_text().replace('stations = "stations.csv"', 'method = "idw"'))
    data = days(stamps)
    data.loc[40, T] = np.nan
    late = data.index % len(DATES) >= 85
    data[~late].to_csv("incoming/first.csv", index=False)
    run("run --as-of 2024-04-26")
    data[late].to_csv("incoming/second.csv", index=False)
    run("override exclude B air_temperature --start 2024-03-01 --end 2024-03-01 --reason test")
    run("run --as-of 2024-05-01")
    run("status --as-of 2024-05-02T03:00")
    months = [xr.load_dataset(path) for path in sorted(folder.glob("archive/main/2024/*.nc"))]
    assert [month[RAIN].isel(station=0).sum().item() for month in months] == TOTALS
    run("export -o months.nc --every month")
    assert totals(xr.load_dataset("months.nc")) == TOTALS
    run("export -o march.csv --start 2024-03-01 --end 2024-03-31 --variable air_temperature")
    estimated = pd.read_csv("march.csv").query("status != 'observed'")
    assert sorted(estimated["station"] + estimated["time"].str[:10]) == ["A2024-03-12", "B2024-03-01"]
    assert "second.csv" in run("explain A air_temperature 2024-04-26")
    assert "idw" in run("evaluate --method idw --variables air_temperature")


def test_a_service_with_a_finer_step_names_the_right_one(folder):
    run("init")
    (folder / "stations.csv").write_text("station,lat,lon\nA,50,4\n")
    days().to_csv("incoming/first.csv", index=False)
    result = CliRunner().invoke(app, ["run"])
    assert "step_minutes = 1440" in " ".join(f"{result.output} {result.exception}".split())
