"""`fill` on the situations that have broken other tools."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mcweather import FillSettings, Variable, fill
from mcweather.core.observations import Observations
from mcweather.errors import ConfigError, InputError
from mcweather.filling.api import fill_checked, station_groups
from mcweather.flags import Check, Method, Reason, Status
from mcweather.methods import auto
from mcweather.quality.checks import check
from mcweather.quality.gaps import find_gaps
from mcweather.simulation.network import simulate

T = "air_temperature"


def weather(stations=12, days=14, variables=(T,), seed=1, step_minutes=60):
    return simulate(
        stations, days, step_minutes=step_minutes, variables=variables, seed=seed, outages=False, faults=False
    ).truth


def without(truth, rows, columns, names=None):
    data = truth.copy(deep=True)
    for name in names or data:
        data[name][rows, columns] = np.nan
    return data


def rmse(result, truth, name=T):
    error = (result[name] - truth[name]).where(result[f"{name}_status"] != Status.OBSERVED)
    return float(np.sqrt((error**2).mean()))


def test_absent_rows_are_gaps_and_tables_work(network):
    data = network(air_temperature=[[1, 2], [2, 3], [3, 4], [4, 5], [5, 6]])
    result = fill(data.drop_isel(time=2).to_dataframe().reset_index(), method="linear")
    np.testing.assert_allclose(result[T], data[T])
    assert (result.air_temperature_status[2] == Status.FILLED).all()


def test_only_the_period_is_returned_and_its_ends_may_carry_a_zone():
    truth = weather()
    start, end = truth.time.values[[100, 200]]
    local = pd.Timestamp(start, tz="UTC").tz_convert("Asia/Singapore")
    np.testing.assert_array_equal(fill(truth, start=local, end=end).time, truth.time[100:201])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"variables": ["air_temprature"]}, InputError, 'Did you mean "air_temperature"'),
        ({"start": "2031-01-01"}, InputError, "The data runs from"),
        ({"start": "last week"}, InputError, "is not a time"),
        ({"method": "magic"}, ConfigError, "Choose from auto"),
        ({"method": "grals", "settings": FillSettings(options={"grals": {"rang": 3}})}, ConfigError, '"rang"'),
    ],
)
def test_bad_arguments_are_explained(network, arguments, error, message):
    with pytest.raises(error, match=message):
        fill(network(air_temperature=[1, 2, 3]), **arguments)


def test_999_is_no_temperature_but_is_a_pressure(network):
    result = fill(network(air_temperature=[10, 999, 10.2], air_pressure=[999.2, 999, 998.9]))
    assert result.air_temperature_status[1] == Status.REPLACED
    assert result.air_pressure_status[1] == Status.OBSERVED


def test_an_infinite_value_is_replaced(network):
    result = fill(network(air_temperature=[10, np.inf, 10.2]))
    assert result.air_temperature_status[1] == Status.REPLACED
    assert result[T][1] == pytest.approx(10.1, abs=0.1)


def test_overshoots_are_kept_and_read_as_the_limit(network):
    result = fill(network(precipitation_amount=[-0.1, np.nan, -0.1]), method="linear")
    np.testing.assert_array_equal(result.precipitation_amount[:, 0], [-0.1, 0, -0.1])


def test_overrides_work_both_ways(network):
    data = network(air_temperature=[10, 15, 10, 70, 10])
    data["air_temperature_qc"] = data[T].copy(data=[[0], [Check.EXCLUDED], [0], [Check.REINSTATED], [0]])
    result = fill(data, method="linear")
    np.testing.assert_array_equal(result.air_temperature_status[:, 0], [0, Status.REPLACED, 0, 0, 0])


@pytest.mark.parametrize(("steps", "filled"), [(18, True), (19, False)])
def test_the_network_may_be_silent_for_three_hours(network, steps, filled):
    result = fill(network(air_temperature=[10, *[np.nan] * steps, 11]))
    assert result[T].notnull().all() == filled


def test_nothing_is_filled_beyond_30_days_from_an_observation():
    result = fill(without(weather(6, 45), slice(240, None), 0), method="grals")
    assert result[T][: 240 + 720, 0].notnull().all()
    assert (result.air_temperature_reason[240 + 720 :, 0] == Reason.FAR_FROM_OBSERVATIONS).all()
    gaps = find_gaps(result)
    assert gaps[["steps", "filled"]].to_numpy().tolist() == [[720, True], [120, False]]
    assert gaps.reason.iloc[1] == "far_from_observations"


@pytest.mark.parametrize("method", ["auto", "grals"])
def test_a_station_silent_all_week_is_filled_from_its_history(method):
    truth = weather(days=28)
    data, start = without(truth, slice(-240, None), 0), truth.time.values[-168]
    result = fill(data, start=start, method=method)
    assert result[T].notnull().all()
    assert rmse(result, truth) < 0.35 * truth[T][-168:, 0].std()


def test_a_station_with_two_rows_gets_a_wide_error():
    truth = weather()
    data = without(without(truth, slice(2, None), 0), slice(100, 150), 1)
    error = fill(data).air_temperature_standard_error
    assert error[200, 0] > error[125, 1]


@pytest.mark.parametrize("lost", [slice(1), slice(None)])
def test_a_station_without_coordinates_is_filled_from_those_it_resembles(lost):
    truth = weather(20)
    data = without(truth, slice(200, 260), 0)
    placed = rmse(fill(data), truth)
    data = data.drop_vars("altitude")
    data.lat.values[lost] = data.lon.values[lost] = np.nan
    assert rmse(fill(data), truth) < 1.5 * placed


def test_a_move_starts_afresh_and_service_periods_are_kept():
    truth = weather(days=28)
    moved, closed = truth.time.values[[400, 600]]
    truth[T][400:, 0] -= 6
    sites = truth[["lat", "lon", "altitude"]].to_dataframe().reset_index()[["station", "lat", "lon", "altitude"]]
    sites["start"] = sites["end"] = pd.Series(pd.NaT, sites.index, "M8[s]")
    new = sites.iloc[:1].assign(start=moved, altitude=sites.altitude[0] + 900, lat=sites.lat[0] + 0.2)
    sites.loc[0, "end"], sites.loc[1, "end"] = moved, closed
    data = without(without(truth, slice(400, 440), 0), slice(610, None), 1)
    result = fill(data, stations=pd.concat([new, sites]))
    assert abs((result[T] - truth[T])[400:440, 0].mean()) < 1
    np.testing.assert_array_equal(result[T][:610, 1], truth[T][:610, 1])
    assert (result.air_temperature_reason[610:, 1] == Reason.OUT_OF_SERVICE).all()
    assert result.altitude[0] == new.altitude[0]


@pytest.mark.parametrize("method", ["auto", "grals"])
def test_no_jump_shows_at_a_gaps_edge_or_a_windows_seam(method):
    truth = weather(days=21, step_minutes=10)
    data = without(truth, slice(800, 2300), 0)
    result = fill(data, method=method, settings=FillSettings(history_days=7))
    changes = abs((result[T] - truth[T])[:, 0].diff("time"))
    assert changes.max() < 1.5 * abs(truth[T][:, 0].diff("time")).max()
    assert changes[[799, 2299]].max() < 3 * changes[800:2299].std()


def test_no_estimate_rests_on_a_suspect_value_and_each_has_its_own():
    truth = weather(step_minutes=10)
    data = without(truth, slice(1040, 1043), 0)
    data[T][1000:1100, 0] += 8
    data[f"{T}_qc"] = xr.zeros_like(data[T], np.uint16)
    data[f"{T}_qc"][1000:1100, 0] = Check.PROVIDER_SUSPECT
    result = fill(data)
    found, suspect = result.isel(station=0, time=slice(1000, 1100)), data[T][1000:1100, 0].notnull()
    xr.testing.assert_equal(found[T].where(suspect), data[T][1000:1100, 0])
    xr.testing.assert_equal(found[f"{T}_estimate"].notnull(), suspect)
    error = found[f"{T}_estimate"].fillna(found[T]) - truth[T][1000:1100, 0]
    assert abs(error).max() < 2
    assert 0.3 < (error / found[f"{T}_standard_error"]).pipe(np.square).mean() ** 0.5 < 2
    assert result[f"{T}_estimate"].where(result[f"{T}_qc"] == 0).count() == 0

    data[f"{T}_qc"][1000:1100, 0] |= int(Check.REINSTATED)
    assert fill(data)[f"{T}_estimate"][1000:1100, 0].count() == 0


def test_a_day_of_radiation_between_two_nights_comes_from_the_neighbours():
    truth = weather(variables=["global_radiation"])
    result = fill(without(truth, slice(120, 144), 0))
    assert 0.7 < result.global_radiation[120:144, 0].sum() / truth.global_radiation[120:144, 0].sum() < 1.3
    assert not result.global_radiation[[120, 121, 143], 0].any()


def test_a_frozen_sensor_is_replaced_and_spares_its_neighbours():
    truth = weather(step_minutes=10, days=7)
    data = without(truth, slice(500, 640), 1)
    sound = rmse(fill(data), truth)
    data[T][500:644, 0] = data[T][499, 0]
    result = fill(data)
    assert (result.air_temperature_status[500:644, 0] == Status.REPLACED).all()
    assert rmse(result.isel(station=[1]), truth) < 1.3 * sound


@pytest.mark.parametrize("start", [None, 4])
def test_a_catch_up_total_is_spread_as_the_neighbours_rain_fell(network, start):
    rain = np.array([[0, 0, 1, 3, 0, 0, 0, 0]] * 3, float).T
    rain[1:6, 0], rain[6, 0] = np.nan, 6
    data = network(precipitation_amount=rain)
    data["precipitation_amount_qc"] = (data.precipitation_amount == 6) * int(Check.ACCUMULATED)
    result = fill(data, method="idw", start=start and data.time.values[start]).isel(station=0)
    np.testing.assert_allclose(result.precipitation_amount, [0, 0, 1.5, 4.5, 0, 0, 0, 0][start:])
    assert result.precipitation_amount_original[-2] == 6
    assert result.precipitation_amount_method[-2] == Method.CATCH_UP


@pytest.mark.parametrize("name", [T, "relative_humidity", "dew_point_temperature"])
def test_two_of_temperature_humidity_and_dew_point_give_the_third(name):
    truth = weather(variables=[T, "relative_humidity", "dew_point_temperature"])
    result = fill(without(truth, slice(100, 160), 0, [name]), name)
    assert rmse(result, truth, name) < (1 if name == "relative_humidity" else 0.2)


def test_a_variable_of_ones_own():
    truth = weather().rename({T: "soil_temperature"})
    settings = FillSettings(variables=(Variable(name="soil_temperature", units="degC"),))
    result = fill(without(truth, slice(100, 130), 0), settings=settings)
    assert rmse(result, truth, "soil_temperature") < 1


def test_a_failed_solver_falls_back_and_says_so(monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("singular")

    monkeypatch.setattr(auto, "estimate", fail)
    result = fill(without(weather(), slice(100, 103), 0))
    assert (result.air_temperature_method[100:103, 0] == Method.IDW).all()


def test_a_group_of_stations_gets_the_values_of_the_whole_fill():
    settings = FillSettings(tile_stations=15)
    data = simulate(40, 8, step_minutes=60, variables=[T], seed=2).observed
    data["lat"] = data.lat.where(data.station != data.station[3].item())
    checked = check(Observations.of(data))
    groups = station_groups(checked, settings)
    assert sorted(station for group in groups for station in group) == sorted(data.station.values)
    assert len(groups) == 4
    whole = fill_checked(checked, settings=settings)
    for group in groups[:2]:
        xr.testing.assert_identical(fill_checked(checked, settings=settings, only=group), whole.sel(station=group))
