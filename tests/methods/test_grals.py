from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from mcweather.core.sites import Sites
from mcweather.methods import grals
from mcweather.methods.base import Problem, load_method
from mcweather.methods.lowrank import factors
from mcweather.methods.lowrank.anomalies import network_level
from mcweather.variables import VARIABLES


def low_rank(seed, steps=25, stations=7, noise=0.1):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(steps, 2)).cumsum(0) @ rng.normal(size=(2, stations))
    missing = rng.random(truth.shape) < 0.2
    values = np.where(missing, np.nan, truth + noise * rng.normal(size=truth.shape))
    times = np.datetime64("2024-06-01") + np.arange(steps) * np.timedelta64(10, "m")
    return Problem(VARIABLES["air_temperature"], values, missing, times, 10, Sites(*rng.random((3, stations)))), truth


@pytest.mark.parametrize("lags", [(1,), (1, 2, 3)])
def test_the_solver_finds_the_minimum_that_a_dense_optimiser_finds(lags):
    problem, _ = low_rank(0)
    options = grals.Options(
        rank=3, lags=lags, lambda_time=0.5, lambda_space=0.2, lambda_a=0.3, lambda_b=0.4, centre=False
    )
    steps, stations = problem.values.shape
    apart = abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    in_time = np.isin(apart, lags) / np.maximum(apart, 1)
    km = problem.sites.distances() + np.diag(np.full(stations, np.inf))
    near = km <= np.sort(km, axis=1)[:, [3]]
    in_space = (near | near.T) / km

    def roughness(weights, factor):
        return (weights * ((factor[:, None] - factor) ** 2).sum(2)).sum() / 2

    def papers_objective(x):
        a, b = np.split(x.reshape(-1, 3), [steps])
        penalty = 0.5 * roughness(in_time, a) + 0.2 * roughness(in_space, b) + 0.3 * (a**2).sum() + 0.4 * (b**2).sum()
        return (np.nansum((problem.values - a @ b.T) ** 2) + penalty) / 2

    dense = minimize(papers_objective, np.random.default_rng(1).normal(size=3 * (steps + stations)), method="BFGS")
    a, b = next(islice(factors.sweeps(problem.values, *grals.penalties(problem, options), rank=3), 150, None))
    assert papers_objective(np.vstack([a, b])) == pytest.approx(dense.fun, rel=1e-6)
    dense_a, dense_b = np.split(dense.x.reshape(-1, 3), [steps])
    np.testing.assert_allclose(a @ b.T, dense_a @ dense_b.T, atol=5e-3)


@given(st.integers(0, 1000), st.integers(1, 9), st.lists(st.sampled_from([0, 0.001, 2]), min_size=4, max_size=4))
def test_the_objective_never_rises(seed, rank, weights):
    problem, _ = low_rank(seed)
    names = ("lambda_time", "lambda_space", "lambda_a", "lambda_b")
    penalties = grals.penalties(problem, grals.Options(lags=(1, 2), **dict(zip(names, weights, strict=True))))
    path = islice(factors.sweeps(problem.values, *penalties, rank=rank), 8)
    costs = [factors.objective(problem.values, a, b, *penalties) for a, b in path]
    assert (np.diff(costs) <= 1e-6 * (1 + costs[0])).all()


def test_a_low_rank_matrix_is_recovered():
    problem, truth = low_rank(2, steps=200, stations=15, noise=0)
    estimate, _ = load_method("grals", {"preset": "paper_block", "rank": 2, "sweeps": 30})
    np.testing.assert_allclose(estimate(problem).values, truth, atol=0.05)


def test_the_defaults_do_not_depend_on_the_unit():
    problem, _ = low_rank(3)
    fahrenheit = Problem(**vars(problem) | {"values": 1.8 * problem.values + 32})
    celsius = grals.estimate(problem, grals.Options()).values
    np.testing.assert_allclose(grals.estimate(fahrenheit, grals.Options()).values, 1.8 * celsius + 32, atol=1e-3)


def test_the_network_mean_does_not_jump_when_a_cold_station_drops_out():
    values = np.add.outer(np.arange(10.0), [0, 1, -20])
    values[4:7, 2] = np.nan
    np.testing.assert_allclose(np.diff(network_level(values)[0]), 1, atol=1e-4)
