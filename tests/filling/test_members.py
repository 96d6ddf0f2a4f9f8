"""Members look like the weather that was hidden, and keep every promise that the series keeps."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import mcweather
from mcweather.core.series import Series
from mcweather.errors import InputError
from mcweather.filling.ensemble import noise
from mcweather.filling.ensemble.members import with_members
from mcweather.flags import Check, Method
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES

T, GUST, RAIN = "air_temperature", "wind_speed_of_gust", "precipitation_amount"

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("members")]


@pytest.fixture(scope="module")
def truth():
    return simulate(12, 21, step_minutes=30, seed=2, variables=list(VARIABLES), outages=False, faults=False).truth


@pytest.fixture(scope="module")
def hidden(truth):
    days = np.arange(truth.sizes["time"])[:, None] // 48
    return (days + 3 * np.arange(truth.sizes["station"])) % 10 < 2


@pytest.fixture(scope="module")
def result(truth, hidden):
    return mcweather.fill(truth.where(xr.DataArray(~hidden, dims=("time", "station"))), members=20)


def redrawn(result, names, count=20):
    series = {
        x: Series(VARIABLES[x], result[x].where(result[f"{x}_status"] == 0).values, result[f"{x}_qc"].values)
        for x in names
    }
    return with_members(result, series, count, 0)


@pytest.mark.parametrize("name", VARIABLES)
def test_members_keep_the_observations_and_the_limits(result, name):
    members, status = result[f"{name}_members"], result[f"{name}_status"].values
    assert members.dims == ("member", "time", "station")
    assert (members.values == result[name].values)[:, status == 0].all()
    assert (members.isnull() == result[name].isnull()).all()
    low, high = VARIABLES[name].limits
    assert low <= members.values[:, status == 1].min() < members.values[:, status == 1].max() <= high


def test_variables_agree_in_every_member(result, hidden):
    pairs = [("dew_point_temperature", T), ("wind_speed", GUST), (T, f"{T}_max"), (f"{T}_min", T)]
    for low, high in pairs:
        assert not (result[f"{low}_members"] > result[f"{high}_members"]).values[:, hidden].any()
    dark = hidden & (result.global_radiation == 0).values
    assert dark.any()
    assert not result.global_radiation_members.values[:, dark].any()
    wind, gust = ((result[f"{x}_members"] - result[x]).values[:, hidden].ravel() for x in ("wind_speed", GUST))
    assert np.corrcoef(wind, gust)[0, 1] > 0.5


def test_a_member_respects_an_observation_that_was_not_asked_for(truth, hidden):
    data = truth[["wind_speed", GUST]].copy(deep=True)
    data[GUST].values[hidden] = np.nan
    members = mcweather.fill(data, GUST, method="idw", members=5)[f"{GUST}_members"]
    assert (members >= truth.wind_speed).all()


@pytest.mark.parametrize("name", [T, GUST])
def test_members_have_the_roughness_and_the_spread_of_the_truth(truth, hidden, result, name):
    def roughness(values):
        return np.sqrt(np.mean(np.diff(values, axis=-2)[..., hidden[1:] & hidden[:-1]] ** 2))

    error, drawn = (x.values - result[name].values for x in (truth[name], result[f"{name}_members"]))
    assert 0.75 < roughness(drawn) / roughness(error) < 1.3
    assert 0.8 < np.sqrt(np.mean(drawn[:, hidden] ** 2) / np.nanmean(result[f"{name}_standard_error"] ** 2)) < 1.3


def test_rain_keeps_its_total_and_falls_in_showers(truth, hidden, result):
    true, series, members = (x.values[..., hidden] for x in (truth[RAIN], result[RAIN], result[f"{RAIN}_members"]))
    assert members.mean() == pytest.approx(series.mean(), rel=0.1)
    assert np.mean(members > 0) == pytest.approx(np.mean(true > 0), rel=0.35)


@pytest.mark.parametrize("method", ["idw", "linear", "grals"])
def test_members_join_the_observations_whatever_the_method(truth, hidden, method):
    data = truth[[T]].where(xr.DataArray(~hidden, dims=("time", "station")))
    changes = abs(mcweather.fill(data, method=method, members=10)[f"{T}_members"].diff("time").values)
    edges = hidden[1:] != hidden[:-1]
    assert changes[:, edges].mean() < 2 * abs(truth[T].diff("time").values[edges]).mean()


def test_twins_that_are_out_together_err_together(network):
    rng = np.random.default_rng(0)
    weather = np.cumsum(rng.normal(0, 0.2, (600, 1)), 0) + rng.normal(15, 0.1, (600, 6))
    weather[:, :2] += np.convolve(rng.normal(0, 0.4, 600), np.ones(6), "same")[:, None]
    weather[300:400, [0, 1, 4]] = np.nan
    result = mcweather.fill(network(step="1h", air_temperature=weather), members=20)
    errors = (result[f"{T}_members"] - result[T]).values[:, 310:390].reshape(-1, 6)
    assert np.corrcoef(errors[:, 0], errors[:, 1])[0, 1] > 0.8
    assert abs(np.corrcoef(errors[:, 0], errors[:, 4])[0, 1]) < 0.3


def test_the_seed_decides_and_is_recorded(truth, hidden):
    data = truth[[T]].where(xr.DataArray(~hidden, dims=("time", "station")))
    one, again, other = (mcweather.fill(data, method="idw", members=n, seed=s) for n, s in ((2, 7), (3, 7), (2, 8)))
    np.testing.assert_allclose(one[f"{T}_members"], again[f"{T}_members"][:2], atol=1e-4)
    assert (one[f"{T}_members"] != other[f"{T}_members"]).values[:, hidden].mean() > 0.99
    assert one.members_seed == 7
    xr.testing.assert_equal(mcweather.fill(one, method="idw")[T], one[T])


@settings(max_examples=6)
@given(st.integers(2, 3000), st.integers(0, 999))
def test_the_shares_of_a_total_keep_their_sum(truth, span, first):
    steps = 4100
    times = pd.date_range("2024-01-01 00:10", periods=steps, freq="10min")
    rain = np.random.default_rng(first).gamma(0.05, 4, (steps, 1))
    inside = np.zeros((steps, 1), bool)
    inside[first : first + span] = True
    fields = {
        RAIN: rain,
        f"{RAIN}_status": inside * 1,
        f"{RAIN}_standard_error": np.where(inside, 0.3, np.nan),
        f"{RAIN}_method": inside * Method.CATCH_UP,
        f"{RAIN}_qc": (np.arange(steps)[:, None] == first + span - 1) * int(Check.ACCUMULATED),
    }
    data = xr.Dataset({key: (("time", "station"), x) for key, x in fields.items()}, {"time": times, "station": ["A"]})
    data.attrs["step_minutes"] = 10
    np.testing.assert_allclose(redrawn(data, [RAIN], 4)[f"{RAIN}_members"].sum("time"), rain.sum())
    month = mcweather.summarise(
        data.reindex(time=pd.date_range(times[0], "2024-02-01", freq="10min"), fill_value=0), "month"
    )
    assert month[f"{RAIN}_total"].item() == pytest.approx(rain.sum())
    assert month[f"{RAIN}_total_standard_error"].item() == 0


def test_members_take_the_estimate_beside_a_suspect_value(result):
    data = result[[name for name in result if name.startswith(T) and "_m" not in name.replace("_method", "")]].copy(
        deep=True
    )
    row = int(np.flatnonzero(data[f"{T}_status"][:, 0] == 0)[30])
    data[f"{T}_estimate"] = xr.full_like(data[T], np.nan)
    sound = data[T][row, 0].item()
    data[f"{T}_estimate"][row, 0], data[f"{T}_standard_error"][row, 0], data[T][row, 0] = sound, 0.2, 55
    drawn = redrawn(data, [T])[f"{T}_members"][:, row, 0]
    assert drawn.std() > 0
    assert abs(drawn - sound).max() < 2


@pytest.mark.parametrize("wrong", [{"members": -1}, {"members": 2.5}, {"members": True}, {"members": 2, "seed": -1}])
def test_a_wrong_number_is_refused(network, wrong):
    with pytest.raises(InputError, match="whole number"):
        mcweather.fill(network(air_temperature=[1, np.nan, 2]), **wrong)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=8)
@given(st.sampled_from([1, 10, 60]), st.integers(3, 60), st.integers(1, 3), st.integers(0, 99))
def test_any_small_record_has_members_and_statistics(step, rows, stations, seed):
    names = [T, "wind_speed", "wind_from_direction", RAIN]
    data = simulate(
        stations, rows * step / 1440, step_minutes=step, seed=seed, variables=names, outages=False, faults=False
    ).truth
    keep = np.random.default_rng(seed).random(data[T].shape) < 0.8
    keep[:2] = True
    result = mcweather.fill(data.where(xr.DataArray(keep, dims=data[T].dims)), method="linear", members=2)
    daily = mcweather.summarise(result, min_coverage=0)
    for name in names:
        assert (result[f"{name}_members"].isnull() == result[name].isnull()).all()
    assert (daily[f"{T}_maximum"].notnull() == (daily[f"{T}_maximum_standard_error"] >= 0)).all()


def test_noise_has_the_stated_correlation_and_does_not_depend_on_the_stretch():
    spacings, steps = noise.scales(24), np.arange(-200, 200)
    shares = np.tile(np.full(len(spacings), 1 / len(spacings)), (len(steps), 1))
    keys = noise.keys_of(0, T, np.array(["A"])).repeat(len(steps))
    drawn = noise.normal(keys, steps, shares, spacings, 3000)
    lags = np.array([0, 1, 4, 30])
    measured = [np.mean(drawn[:, :300] * drawn[:, lag : lag + 300]) for lag in lags]
    np.testing.assert_allclose(measured, noise.correlation(lags, spacings).mean(1), atol=0.03)
    np.testing.assert_array_equal(noise.normal(keys[77:], steps[77:], shares[77:], spacings, 2), drawn[:2, 77:])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_members_go_into_xclim(result, unavailable):
    try:
        import xclim
    except ImportError:
        unavailable("xclim is not installed")
    nights = result[f"{T}_members"].resample(time="D", closed="right").min()
    with xclim.set_options(check_missing="skip"):
        frost = xclim.atmos.frost_days(nights, thresh="278.15 K", freq="MS").frost_days
        rate = xclim.core.units.amount2rate(result[f"{RAIN}_members"].resample(time="D", closed="right").sum())
        total = xclim.atmos.precip_accumulation(rate, freq="MS").prcptot
    np.testing.assert_array_equal(frost.sum("time"), (nights < 5 - 1e-9).sum("time"))
    np.testing.assert_allclose(total.sum("time"), result[f"{RAIN}_members"].sum("time"), rtol=1e-6)
