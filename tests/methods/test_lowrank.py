"""PCA, SoftImpute and RTRMC, each against an independent solution or a known property."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from mcweather.core.sites import Sites
from mcweather.methods import pca, rtrmc, softimpute
from mcweather.methods.base import Problem, load_method
from mcweather.methods.graphs import graph_penalty
from mcweather.methods.lowrank.grassmann import minimise, retract
from mcweather.variables import VARIABLES

CHOICES = [("pca", "default"), ("pca", "paper")] + [
    (name, preset) for name in ("softimpute", "rtrmc") for preset in ("default", "graph")
]
GRAPHS = [{}, {"lambda_time": 0.7, "lambda_space": 0.2, "lags": (1, 3)}]


def problem_of(values):
    steps, stations = values.shape
    rng = np.random.default_rng(0)
    sites = Sites(50 + rng.random(stations), 4 + rng.random(stations), np.zeros(stations))
    times = np.datetime64("2024-06-01") + np.arange(steps) * np.timedelta64(10, "m")
    return Problem(VARIABLES["air_temperature"], values, np.isnan(values), times, 10, sites)


def low_rank(steps, stations, rank, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(steps, rank)) @ rng.normal(size=(rank, stations))
    observed = rng.random(truth.shape) > 0.2
    return truth, np.where(observed, truth + noise * rng.normal(size=truth.shape), 0), observed


def roughness_cost(roughness, z):
    return (np.trace(z.T @ roughness.time.toarray() @ z) + np.trace(z @ roughness.space.toarray() @ z.T)) / 2


@pytest.mark.parametrize("shrink", [True, False])
def test_pca_recovers_a_low_rank_matrix(shrink):
    truth, values, observed = low_rank(80, 20, 3)
    options = pca.Options(rank=3, shrink=shrink, tolerance=1e-10, iterations=2000)
    np.testing.assert_allclose(pca.solve(values, observed, options), truth, atol=1e-6)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (softimpute, {"shrinkage": 1e-5, "iterations": 5000, "tolerance": 1e-4}),
        # Ten steps suffice only if the convergence is quadratic.
        (rtrmc, {"rank": 3, "regularisation": 1e-5, "iterations": 10, "tolerance": 0}),
    ],
)
def test_exact_recovery_of_a_low_rank_matrix(module, options):
    truth, values, observed = low_rank(80, 30, 3)
    options = module.Options(**options)
    completed = module.solve(values, observed, graph_penalty(problem_of(values), options), options)
    np.testing.assert_allclose(completed, truth, atol=1e-3 if module is softimpute else 1e-6)


@pytest.mark.parametrize("graph", GRAPHS)
def test_softimpute_matches_a_factorised_solution(graph):
    """The nuclear norm is the least ½(‖A‖² + ‖B‖²) over Z = ABᵀ, which a general optimiser can solve."""
    _, values, observed = low_rank(12, 6, 2, noise=0.3)
    options = softimpute.Options(shrinkage=0.1, tolerance=1e-9, iterations=5000, **graph)
    roughness, weight = graph_penalty(problem_of(values), options), 0.1 * np.linalg.norm(values, 2)

    def product(x):
        return x[:72].reshape(12, 6) @ x[72:].reshape(6, 6)

    def cost(x):
        z = product(x)
        return np.sum((z - values)[observed] ** 2) / 2 + weight * (x @ x) / 2 + roughness_cost(roughness, z)

    best = minimize(cost, np.random.default_rng(0).normal(size=108), method="L-BFGS-B", options={"ftol": 1e-13})
    np.testing.assert_allclose(softimpute.solve(values, observed, roughness, options), product(best.x), atol=2e-3)


@pytest.fixture(params=GRAPHS)
def objective(request):
    _, values, observed = low_rank(25, 9, 3, noise=0.5)
    roughness = graph_penalty(problem_of(values), rtrmc.Options(**request.param))
    return rtrmc.Objective(values, np.where(observed, 1, 0.3**2), roughness)


def random_basis(seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(9, 3)))[0]


def test_rtrmc_solves_the_other_factor_exactly(objective):
    basis = random_basis(1)

    def cost(scores):
        z = scores.reshape(25, 3) @ basis.T
        return np.sum(objective.weights * (z - objective.values) ** 2) / 2 + roughness_cost(objective.penalty, z)

    fit, best = rtrmc.Fit(objective, basis), minimize(cost, np.zeros(75))
    assert fit.cost == pytest.approx(best.fun)
    np.testing.assert_allclose(fit.scores.ravel(), best.x, atol=1e-3)


def test_rtrmc_cost_depends_on_the_span_alone(objective):
    basis, rotation = random_basis(1), np.linalg.qr(np.random.default_rng(2).normal(size=(3, 3)))[0]
    assert rtrmc.Fit(objective, basis @ rotation).cost == pytest.approx(rtrmc.Fit(objective, basis).cost)


def test_rtrmc_gradient_and_hessian_by_finite_differences(objective):
    basis, t = random_basis(1), 1e-4
    fit = rtrmc.Fit(objective, basis)
    direction, other = (random_basis(seed) - basis @ basis.T @ random_basis(seed) for seed in (2, 3))
    ahead, behind = (rtrmc.Fit(objective, retract(basis, sign * t * direction)).cost for sign in (1, -1))
    assert np.vdot(fit.gradient, direction) == pytest.approx((ahead - behind) / (2 * t), rel=1e-5)
    curvature = (ahead - 2 * fit.cost + behind) / t**2
    assert np.vdot(fit.hessian(direction), direction) == pytest.approx(curvature, rel=1e-4)
    assert np.vdot(fit.hessian(direction), other) == pytest.approx(np.vdot(fit.hessian(other), direction))


def test_trust_region_descends_to_a_critical_point_from_anywhere(objective):
    fits = [
        minimise(lambda basis: rtrmc.Fit(objective, basis), random_basis(4), iterations=count, tolerance=0)
        for count in (0, 1, 2, 3, 5, 8, 40)
    ]
    assert np.all(np.diff([fit.cost for fit in fits]) <= 0)
    assert np.linalg.norm(fits[-1].gradient) < 1e-6 * np.linalg.norm(fits[0].gradient)


def test_rtrmc_without_gaps_is_the_truncated_svd():
    values = np.random.default_rng(0).normal(size=(25, 9))
    objective = rtrmc.Objective(values, np.ones_like(values), graph_penalty(problem_of(values), rtrmc.Options()))
    fit = minimise(lambda basis: rtrmc.Fit(objective, basis), random_basis(4), iterations=50, tolerance=1e-9)
    assert fit.cost == pytest.approx(np.sum(np.linalg.svd(values)[1][3:] ** 2) / 2)


@pytest.mark.parametrize(("name", "preset"), CHOICES)
def test_estimates_do_not_depend_on_units(name, preset):
    _, values, observed = low_rank(60, 12, 3, noise=0.2)
    problem, (estimate, _) = problem_of(np.where(observed, values, np.nan)), load_method(name, {"preset": preset})
    converted = estimate(replace(problem, values=1000 + 0.01 * problem.values)).values
    np.testing.assert_allclose((converted - 1000) / 0.01, estimate(problem).values, atol=1e-5)


@pytest.mark.parametrize(("name", "preset"), CHOICES)
def test_an_instant_without_observations_lies_between_its_neighbours(name, preset):
    truth = np.arange(30.0)[:, None] * np.linspace(0.5, 1, 8) + np.arange(8)
    values = truth.copy()
    values[10:13] = np.nan
    np.testing.assert_allclose(load_method(name, {"preset": preset})[0](problem_of(values)).values, truth)


@pytest.mark.parametrize("name", ["softimpute", "rtrmc"])
def test_graphs_help_where_the_weather_is_smooth(name):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(300, 12)).cumsum(0)
    problem = problem_of(np.where(rng.random(truth.shape) < 0.2, np.nan, truth))
    plain, smooth = (load_method(name, {"preset": preset})[0](problem).values for preset in ("default", "graph"))
    assert np.linalg.norm(smooth - truth) < 0.9 * np.linalg.norm(plain - truth)


@pytest.mark.parametrize(("name", "preset"), CHOICES)
@given(
    st.integers(1, 12), st.integers(1, 9), st.sampled_from([0, 0.3, 0.9]), st.sampled_from([0, 1]), st.integers(0, 99)
)
def test_any_shape_gives_finite_estimates(name, preset, steps, stations, missing, spread, seed):
    rng = np.random.default_rng(seed)
    values = np.round(spread * rng.normal(size=(steps, stations)))
    values[1:][rng.random((steps - 1, stations)) < missing] = np.nan
    assert np.abs(load_method(name, {"preset": preset})[0](problem_of(values)).values).max() < 20
