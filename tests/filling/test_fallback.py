import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather import FillSettings, Variable, fill
from mcweather.core.sites import Sites
from mcweather.filling.fallback import fill_categories, improve
from mcweather.filling.validation import ALONE, LONG, split, wanted_gaps
from mcweather.flags import Method, Reason
from mcweather.methods.base import Estimate, Problem
from mcweather.methods.linear import interpolate
from mcweather.simulation.network import PRESENT_WEATHER, simulate
from mcweather.variables import VARIABLES

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]

GROUND = Variable(name="ground", kind="categorical", aggregation="mode", categories=("dry", "moist", "wet"))
GAP = np.s_[1500:1640, 0]


@pytest.fixture
def with_torch(unavailable):
    if not find_spec("torch"):
        unavailable("torch is not installed")


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def posed(variable, truth, gap=GAP, *, degrees_apart=0.1, **covariates):
    values = np.array(truth, float).reshape(len(truth), -1)
    values[gap] = np.nan
    steps, stations = values.shape
    times = np.datetime64("2024-06-01") + np.arange(steps) * np.timedelta64(10, "m")
    sites = Sites(40 + degrees_apart * np.arange(stations), np.zeros(stations), np.zeros(stations))
    return Problem(variable, values, np.isnan(values), times, 10, sites, covariates)


def wandering(stations=1, seed=0, steps=2016):
    """Smooth over a few hours, with unit spread, and independent between stations."""
    noise = np.random.default_rng(seed).normal(size=(steps + 17, stations))
    return np.lib.stride_tricks.sliding_window_view(noise, 18, axis=0).sum(-1) / 18**0.5


def states(cause):
    return np.digitize(cause, [-0.4, 0.4])


def linear(problem):
    return Estimate(interpolate(problem.values))


def test_a_short_gap_takes_the_nearest_state(without_torch):
    result = fill_categories(posed(GROUND, [0, 0, 0, 0, 2, 2, 2, 2], np.s_[2:6]))
    assert result.values[2:6, 0].tolist() == [0, 0, 2, 2]
    assert (result.method[2:6] == Method.NEAREST_STATE).all()
    assert ((result.standard_error[2:6] > 0) & (result.standard_error[2:6] < 1)).all()


def test_a_long_gap_takes_the_vote_of_the_neighbours_that_agree_with_the_station(without_torch):
    truth = states(np.hstack([wandering()] * 2 + [wandering(seed=1)] * 3))
    result = fill_categories(posed(GROUND, truth))
    assert (result.values[GAP] == truth[GAP]).all()
    assert result.standard_error[GAP].max() < 0.05


@pytest.mark.parametrize(("covariate", "reason"), [(True, Reason.NEEDS_AUTOENCODER), (False, Reason.NO_EVIDENCE)])
def test_out_of_reach_of_any_report_a_state_stays_missing_and_says_why(without_torch, covariate, reason):
    cause = wandering()
    result = fill_categories(posed(GROUND, states(cause), **({"cause": cause} if covariate else {})))
    assert np.isfinite(result.values[GAP]).tolist() == [True] * 18 + [False] * 104 + [True] * 18
    assert (result.reason[GAP][18:-18] == reason).all()


def test_a_distant_station_has_no_vote(without_torch):
    result = fill_categories(posed(GROUND, states(np.hstack([wandering()] * 2)), degrees_apart=5))
    assert np.isnan(result.values[GAP][18:-18]).all()


def test_the_stated_chance_of_a_wrong_state_is_honest(without_torch):
    truth = states(wandering() + 0.5 * wandering(10, seed=1))
    gap = np.repeat(np.random.default_rng(0).random((56, 10)) < 0.1, 36, axis=0)
    result = fill_categories(posed(GROUND, truth, gap))
    assert result.standard_error[gap].mean() == pytest.approx((result.values != truth)[gap].mean(), abs=0.05)


def test_the_autoencoder_is_not_used_for_states_that_it_cannot_predict(with_torch):
    truth = np.repeat(np.random.default_rng(0).integers(3, size=(28, 1)), 72, axis=0)
    result = fill_categories(posed(GROUND, truth, np.s_[1500:1520], cause=wandering()))
    assert (result.method[1500:1520] == Method.NEAREST_STATE).all()


def test_present_weather_is_filled_better_by_the_autoencoder_and_flagged(with_torch, monkeypatch):
    names = ["air_temperature", "relative_humidity", "precipitation_amount", "wind_speed", "present_weather"]
    truth = simulate(10, 14, variables=names, outages=False, faults=False).truth
    data = truth.copy(deep=True)
    for station in range(5):
        data.present_weather[1100 + 150 * station : 1300 + 150 * station, station] = np.nan
    gap = data.present_weather.isnull().values

    def filled():
        result = fill(
            data, ["present_weather"], data.time.values[1008], settings=FillSettings(variables=(PRESENT_WEATHER,))
        )
        wrong = (result.present_weather != truth.present_weather).values[gap[1008:]]
        return set(result.present_weather_method.values[gap[1008:]]), wrong.mean()

    methods, wrong = filled()
    monkeypatch.setitem(sys.modules, "torch", None)
    simple_methods, simple_wrong = filled()
    assert (methods, simple_methods) == ({Method.AUTOENCODER}, {Method.NEAREST_STATE})
    assert wrong < 0.8 * simple_wrong


@pytest.fixture
def lone():
    """A station alone, whose temperature follows another instrument but for a slow error; and the truth."""
    cause = wandering()
    truth = 10 + 3 * np.tanh(cause) + 0.4 * wandering(seed=1)
    return posed(VARIABLES["air_temperature"], truth, cause=cause), truth


def test_a_lone_station_is_filled_from_its_other_instruments_without_a_jump(with_torch, lone):
    problem, truth = lone
    result = improve(problem, linear)
    error = (result.values - truth)[GAP]
    assert (result.method[GAP] == Method.AUTOENCODER).all()
    assert np.sqrt(np.mean(error**2)) < 0.6
    assert np.sqrt(np.mean((error / result.standard_error[GAP]) ** 2)) == pytest.approx(1, abs=0.4)
    assert abs(error[[0, -1]]).max() < 0.3
    assert result.standard_error[GAP][0] < result.standard_error[GAP][70]


def test_a_better_simple_estimate_is_kept(with_torch, lone):
    problem, truth = lone
    assert improve(problem, lambda _: Estimate(truth + 0.1)) is None


def test_without_torch_the_cells_that_it_would_have_tried_are_named(without_torch, lone):
    result = improve(lone[0], linear)
    assert np.isnan(result.values).all()
    assert (result.reason[GAP] == Reason.NEEDS_AUTOENCODER).all()


def test_it_declines_before_needing_torch_where_it_cannot_help(without_torch, lone):
    problem, truth = lone
    cause = problem.covariates["cause"]
    hopeless = [
        replace(problem, covariates={}),
        replace(problem, covariates={"cause": np.where(problem.wanted, np.nan, cause)}),
        replace(problem, variable=VARIABLES["precipitation_amount"]),
        problem.part(slice(1460, 1680)),
        posed(problem.variable, truth, np.s_[1500:1506], cause=cause),
    ]
    assert [improve(case, linear) for case in hopeless] == [None] * len(hopeless)


def test_importing_it_does_not_load_torch():
    script = (
        "import sys, mcweather.filling.fallback, mcweather.methods.autoencoder.table; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_holdouts_copy_the_gap_its_station_and_the_instruments_that_failed_with_it():
    truth, failed = wandering(3), wandering(3, seed=1)
    failed[-20:, 1] = np.nan
    problem = posed(VARIABLES["air_temperature"], truth, np.s_[-20:, 1], working=truth, failed=failed)
    (gap,) = wanted_gaps(problem)
    validation = split(problem, [gap], at_any_station=False)
    trial = validation.problem
    assert gap.kind == LONG | ALONE
    assert {(copy.station, copy.span) for copy in wanted_gaps(trial)} == {(1, 40)}
    assert np.isnan(trial.covariates["failed"][trial.wanted]).all()
    assert np.isfinite(trial.covariates["working"]).all()
    assert validation.choosing.sum() == pytest.approx(validation.measuring.sum(), abs=40)
    assert np.isnan(failed).sum() == 20


@given(st.integers(2, 300), st.integers(1, 4), st.integers(1, 40), st.integers(0, 99))
def test_any_gaps_get_an_observed_state_with_a_chance_or_else_a_reason(steps, stations, length, seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 2], (steps, stations))
    gap = np.repeat(rng.random((steps, stations)) < 0.4, length, axis=0)[:steps]
    gap[rng.integers(steps, size=stations), range(stations)] = False
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        result = fill_categories(posed(GROUND, truth, gap))
    filled = np.isfinite(result.values)
    assert set(result.values[filled]) <= {0, 2}
    assert ((result.standard_error[filled] > 0) & (result.standard_error[filled] < 1)).all()
    assert ((result.method > 0) == filled).all()
    assert ((result.reason > 0) == (gap & ~filled)).all()
