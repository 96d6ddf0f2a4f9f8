"""The promises that every registered method keeps."""

import importlib.util

import numpy as np
import pytest
import xarray as xr

import mcweather
from mcweather.core.result import COMPANIONS
from mcweather.core.sites import Sites
from mcweather.core.solar import is_night
from mcweather.flags import METHODS, Method, Reason, Status
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES

SILENCE = slice(100, 112)  # six hours
# The promises hold however well a network is trained.
BRIEF = mcweather.FillSettings(options={"autoencoder": {"steps": 250, "members": 2}})


def marks_of(method):
    """One worker takes each method, so that its fill is made once."""
    return [pytest.mark.xdist_group(method), *[pytest.mark.slow] * (method == "autoencoder")]


@pytest.fixture(scope="module", params=[pytest.param(name, marks=marks_of(name)) for name in METHODS])
def method(request, unavailable):
    if request.param == "autoencoder" and not importlib.util.find_spec("torch"):
        unavailable("torch is not installed")
    return request.param


@pytest.fixture(scope="module")
def truth():
    return simulate(10, 6, step_minutes=30, seed=3, variables=list(VARIABLES), outages=False, faults=False).truth


@pytest.fixture(scope="module")
def given(truth):
    data = truth.copy(deep=True)
    rng = np.random.default_rng(0)
    for name in data:
        values = data[name].values
        values[150:200, 1] = np.nan
        values[-30:, 2] = np.nan
        values[:2, 3] = np.nan
        values[SILENCE] = np.nan
        values[60:62] = np.nan
        values[rng.random(values.shape) < 0.03] = np.nan
    data.air_temperature[20, 4] = 999
    data.relative_humidity[:, 5] = np.nan
    return data


@pytest.fixture(scope="module")
def result(given, method):
    return mcweather.fill(given, method=method, settings=BRIEF)


def estimated(result, name):
    return result[f"{name}_status"].isin([Status.FILLED, Status.REPLACED]).values


@pytest.mark.parametrize("name", VARIABLES)
def test_observations_are_kept_and_estimates_are_marked(given, result, name):
    status, made = result[f"{name}_status"].values, estimated(result, name)
    observed = status == Status.OBSERVED
    recovered = np.where(observed, result[name], result[f"{name}_original"])
    np.testing.assert_array_equal(recovered, given[name])
    np.testing.assert_array_equal(np.isnan(result[name]), status == Status.MISSING)
    np.testing.assert_array_equal(result[f"{name}_method"] != Method.NONE, made)
    np.testing.assert_array_equal(result[f"{name}_reason"] != Reason.NONE, status == Status.MISSING)
    np.testing.assert_array_equal(result[f"{name}_standard_error"] >= 0, made)


@pytest.mark.parametrize("name", VARIABLES)
def test_gaps_with_evidence_are_filled_within_the_limits(result, name):
    made = estimated(result, name)
    assert made[150:200, 1].all()
    assert made[-30:, 2].all()
    assert made[:2, 3].all()
    assert made[60:62, 0].all()
    low, high = VARIABLES[name].limits
    assert low <= result[name].values[made].min() <= result[name].values[made].max() <= high


def test_an_impossible_value_is_replaced_and_kept(result):
    cell = result.isel(time=20, station=4)
    assert (cell.air_temperature_status, cell.air_temperature_original) == (Status.REPLACED, 999)
    assert cell.air_temperature < 45


def test_nothing_is_invented(result):
    for name in VARIABLES:
        # But for the dark.
        assert (result[name][SILENCE].isnull() | ((result[name][SILENCE] == 0) & (VARIABLES[name].needs_sun))).all()
    assert (result.air_temperature_reason[SILENCE] == Reason.NETWORK_SILENT).all()
    assert (result.relative_humidity_reason[:, 5] == Reason.NOT_MEASURED).all()


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("dew_point_temperature", "air_temperature"),
        ("wind_speed", "wind_speed_of_gust"),
        ("air_temperature", "air_temperature_max"),
        ("air_temperature_min", "air_temperature"),
    ],
)
def test_variables_agree(result, low, high):
    touched = estimated(result, low) | estimated(result, high)
    assert not (result[low] > result[high]).values[touched].any()


def test_there_is_no_sun_at_night(result):
    night = is_night(result.time.values, Sites(result.lat.values, result.lon.values, result.altitude.values), 30)
    at_night = result.global_radiation.values[night & estimated(result, "global_radiation")]
    assert len(at_night) > 20
    assert not at_night.any()


def test_dry_hours_stay_dry(truth, result):
    dry = (truth.precipitation_amount.rolling(time=5, center=True).max() == 0).all("station").values[:, None]
    in_dry_hours = result.precipitation_amount.values[dry & estimated(result, "precipitation_amount")]
    assert len(in_dry_hours) > 20
    assert not in_dry_hours.any()


def test_the_stated_error_has_the_right_size(truth, result):
    names = ["air_temperature", "relative_humidity", "wind_speed"]
    scores = [(abs(result[name] - truth[name]) / result[f"{name}_standard_error"]).values for name in names]
    assert 0.7 < np.mean(np.concatenate([score[np.isfinite(score)] for score in scores]) < 1.645) < 0.995


def test_a_variable_does_not_depend_on_what_else_is_asked_for(given, result, method):
    alone = mcweather.fill(given.transpose("station", "time"), ["wind_speed_of_gust"], method=method, settings=BRIEF)
    assert set(alone) == {"wind_speed_of_gust", *(f"wind_speed_of_gust_{suffix}" for suffix in COMPANIONS)}
    xr.testing.assert_equal(alone, result[list(alone)])


def test_estimates_never_become_training_data(result, method):
    tampered = result.assign(air_temperature=result.air_temperature + 5 * estimated(result, "air_temperature"))
    again = mcweather.fill(tampered, ["air_temperature"], method=method, settings=BRIEF)
    xr.testing.assert_equal(again, result[list(again)])


def test_the_input_is_left_alone(network, method):
    data = network(air_temperature=[1, np.nan, 3, 999, 5])
    before = data.copy(deep=True)
    mcweather.fill(data, method=method, settings=BRIEF)
    xr.testing.assert_identical(data, before)


def test_direction_is_filled_through_north(network, method):
    filled = mcweather.fill(network(wind_from_direction=[350, np.nan, np.nan, 10]), method=method, settings=BRIEF)
    assert abs((filled.wind_from_direction + 180) % 360 - 180).max() < 15


def test_humidity_estimates_stop_at_100_and_an_observed_101_is_kept(network, method):
    filled = mcweather.fill(
        network(relative_humidity=[96, 99, np.nan, np.nan, 99, 101, np.nan, 101]), method=method, settings=BRIEF
    )
    assert 95 < filled.relative_humidity[[2, 3, 6]].min() <= filled.relative_humidity[[2, 3, 6]].max() <= 100
    assert filled.relative_humidity[5] == 101


@pytest.mark.parametrize("stations", [1, 2])
def test_one_day_of_one_or_two_stations(truth, method, stations):
    data = truth[["air_temperature"]].isel(time=slice(48), station=slice(stations)).copy(deep=True)
    data.air_temperature[10:12, 0] = data.air_temperature[25:40] = np.nan
    filled = mcweather.fill(data, method=method, settings=BRIEF)
    assert abs(filled.air_temperature - truth.air_temperature)[10:12, 0].max() < 4
    assert filled.air_temperature[25:40].isnull().all()
