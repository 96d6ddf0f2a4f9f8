"""The default method: its parts against dense solutions, and its accuracy on simulated weather."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from mcweather import fill
from mcweather.filling.holdouts import hide
from mcweather.methods.auto import spectral
from mcweather.methods.auto.kriging import Bridge, autocovariances
from mcweather.methods.bridge import bridge
from mcweather.simulation.network import simulate

T = "air_temperature"
WEEK = 7 * 48


@pytest.fixture(scope="module")
def truth():
    return simulate(24, 35, step_minutes=30, seed=5, outages=False, faults=False).truth


def holdout(truth, name, scenario, method="auto", *, alone=False, share=0.15):
    """The errors, standard errors and values of one week's estimates."""
    hidden = np.zeros(truth[name].shape, bool)
    hidden[-WEEK:] = hide(~hidden[-WEEK:], scenario, 48, np.random.default_rng(0), share)
    data = truth.assign({other: truth[other].where(~hidden) for other in ([name] if alone else truth)})
    result = fill(data, name, truth.time.values[-WEEK], method=method)
    values = result[name].values[hidden[-WEEK:]]
    error = values - truth[name].values[hidden]
    error = (error + 180) % 360 - 180 if name == "wind_from_direction" else error
    return error, result[f"{name}_standard_error"].values[hidden[-WEEK:]], values


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("scenario", ["block", "spread", "tail"])
def test_it_beats_grals_with_an_honest_error(truth, scenario):
    error, stated, _ = holdout(truth, T, scenario)
    assert rms(error) < 0.95 * rms(holdout(truth, T, scenario, "grals")[0])
    assert 0.8 < np.mean(abs(error) < 1.645 * stated) < 0.97


@pytest.mark.parametrize(
    "name", ["dew_point_temperature", "wind_speed_of_gust", "wind_from_direction", "air_pressure", "global_radiation"]
)
def test_other_variables_beat_idw_with_an_honest_error(truth, name):
    error, stated, _ = holdout(truth, name, "block")
    assert rms(error) < rms(holdout(truth, name, "block", "idw")[0])
    assert 0.8 < np.mean(abs(error) <= 1.645 * stated) < 0.98


@pytest.mark.parametrize(("name", "other"), [(T, "relative_humidity"), ("wind_speed_of_gust", "wind_speed")])
def test_a_working_instrument_on_the_same_mast_helps(truth, name, other):
    pair = truth[[name, other]]
    assert rms(holdout(pair, name, "block", alone=True)[0]) < 0.9 * rms(holdout(pair, name, "block")[0])


def test_a_stray_reading_of_the_related_instrument_moves_no_other_gap(truth):
    data = truth[[T, "relative_humidity"]].isel(time=slice(-2 * WEEK, None))
    hidden = hide(np.ones(data[T].shape, bool), "block", 48, np.random.default_rng(0))
    silent, stray = data.where(~hidden), data.where(~hidden)
    row, column = np.argwhere(hidden)[0]
    stray["relative_humidity"][row, column] = data["relative_humidity"][row, column]
    hidden[:, column] = False
    one, other = (fill(given, T) for given in (silent, stray))
    for name in (T, f"{T}_standard_error"):
        np.testing.assert_allclose(one[name].values[hidden], other[name].values[hidden], atol=0.02)


def test_the_error_of_radiation_is_honest_by_day_alone(truth):
    error, stated, values = holdout(truth, "global_radiation", "block")
    assert 0.8 < np.mean((abs(error) < 1.645 * stated)[values > 0]) < 0.97
    assert np.median(stated[values == 0]) < 2


def test_rain_keeps_its_dry_spells_and_its_total():
    rain = simulate(40, 28, step_minutes=30, variables=["precipitation_amount"], outages=False, faults=False).truth
    hidden = hide(np.ones(rain.precipitation_amount.shape, bool), "block", 48, np.random.default_rng(0), 0.2)
    filled = fill(rain.where(~hidden)).precipitation_amount.values[hidden]
    true = rain.precipitation_amount.values[hidden]
    assert np.mean(filled[true == 0] == 0) > 0.92
    assert filled.sum() == pytest.approx(true.sum(), rel=0.15)


def test_the_error_grows_into_a_gap_and_when_the_neighbours_fail_too(truth):
    data = truth[[T]].copy(deep=True)
    data[T][-100:, 0] = np.nan
    start = truth.time.values[-WEEK]
    alone = fill(data, start=start).air_temperature_standard_error[-100:, 0]
    assert alone[0] < alone[2] < alone[20:].mean()
    data[T][-100:, np.argsort(np.hypot(data.lat - data.lat[0], data.lon - data.lon[0]).values)[:12]] = np.nan
    assert fill(data, start=start).air_temperature_standard_error[-100:, 0].mean() > 1.1 * alone.mean()


@pytest.mark.parametrize("name", [T, "wind_speed", "precipitation_amount", "wind_from_direction"])
def test_a_network_that_never_changes_is_filled_with_its_value(network, name):
    values = np.zeros((40, 3))
    values[10:13, 0] = np.nan
    np.testing.assert_allclose(fill(network(step="1min", **{name: values}))[name], 0, atol=1e-3)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(36, 120), st.floats(0.02, 0.6))
def test_any_pattern_of_gaps_gets_finite_estimates_and_errors(seed, stations, steps, share):
    rng = np.random.default_rng(seed)
    data = simulate(stations, steps / 144, seed=seed, outages=False, faults=False).truth
    name = rng.choice(list(data))
    result = fill(data.where(rng.random((steps, stations)) > share), name)
    assert not (result[f"{name}_reason"] == 5).any()
    assert np.isfinite(result[f"{name}_standard_error"].values[result[f"{name}_status"] == 1]).all()


def test_the_field_gives_the_gaussian_conditional_mean():
    rng, steps = np.random.default_rng(0), 30
    precisions = [np.cov(rng.normal(size=(3, 9))) + np.eye(3) for _ in range(2)]
    field = spectral.Precision(np.array([0, 8, steps]), 1 / (1 + np.arange(steps)), precisions)
    cosines = fft.dct(np.eye(steps), axis=0, norm="ortho")
    dense = sum(np.kron(np.outer(wave, wave), precisions[f >= 8] / field.spectrum[f]) for f, wave in enumerate(cosines))
    missing = rng.random((steps, 3)) < 0.3
    values, gaps = np.where(missing, 0, rng.normal(size=(steps, 3))), missing.ravel()
    expected = -np.linalg.solve(dense[np.ix_(gaps, gaps)], dense[gaps] @ values.ravel())
    change = spectral._towards_conditional_mean(field, values, missing, 50)
    np.testing.assert_allclose(change[missing], expected, atol=0.01)


@given(st.integers(0, 1000))
def test_both_bridges_give_the_conditional_mean_of_an_autoregression(seed):
    rng = np.random.default_rng(seed)
    miss, observed = rng.normal(size=40), rng.random(40) < 0.6
    by_lag = np.exp(-np.arange(40) / 5)
    covariance = by_lag[abs(np.subtract.outer(np.arange(40), np.arange(40)))]
    weights = np.linalg.solve(covariance[np.ix_(observed, observed)], covariance[np.ix_(observed, ~observed)]).T
    kriged = Bridge.of(observed, np.flatnonzero(~observed), by_lag)
    np.testing.assert_allclose(kriged.carry(miss), weights @ miss[observed], atol=1e-8)
    np.testing.assert_allclose(kriged.variance, 1 - (weights * covariance[np.ix_(~observed, observed)]).sum(1))
    simple = bridge(np.where(observed, miss, np.nan)[:, None], np.zeros((40, 1)), memory_steps=5)
    np.testing.assert_allclose(simple[~observed, 0], weights @ miss[observed], atol=1e-5)


def test_the_memory_of_a_residual_is_recovered():
    shocks = np.random.default_rng(0).normal(size=20_000)
    miss = np.convolve(shocks, 0.8 ** np.arange(60), "same")[:, None]
    covariance = autocovariances(miss, 6)[0]
    np.testing.assert_allclose(covariance[:6] / covariance[0], 0.8 ** np.arange(6), atol=0.05)
