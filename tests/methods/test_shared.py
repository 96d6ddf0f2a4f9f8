"""What the methods share: the problem, the encoder of covariates, the measure of similarity and a gap's edges."""

import doctest
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from mcweather import FillSettings, Variable
from mcweather.core.sites import Sites
from mcweather.methods.auto import field, rain
from mcweather.methods.auto.features import instruments
from mcweather.methods.autoencoder import table
from mcweather.methods.autoencoder.options import Options
from mcweather.methods.autoencoder.stations import estimate_cells
from mcweather.methods.base import Problem, load_method
from mcweather.methods.bridge import gap_edges
from mcweather.methods.covariates import MOST_CATEGORIES, encode
from mcweather.methods.similarity import differences, place_by_resemblance
from mcweather.variables import VARIABLES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

VANE = Variable(name="vane", kind="direction")
SKY = Variable(name="sky", kind="categorical", categories=("clear", "fog", "rain"))
nan, inf = np.nan, np.inf


@pytest.fixture
def with_torch(unavailable):
    if not find_spec("torch"):
        unavailable("torch is not installed")


def posed(values, covariate=None, readings=None):
    steps, stations = values.shape
    times = np.datetime64("2024-06-01") + np.arange(steps) * np.timedelta64(10, "m")
    sites = Sites(*np.random.default_rng(0).random((3, stations)))
    others = ({covariate.name: readings}, {covariate.name: covariate}) if covariate else ()
    return Problem(VARIABLES["air_temperature"], values, np.isnan(values), times, 10, sites, *others)


def encoded(covariate, readings):
    readings = np.array(readings, float)[:, None]
    return np.hstack(list(encode(posed(np.zeros_like(readings), covariate, readings), covariate.name)))


@pytest.mark.parametrize("part", ["values", "wanted", "covariates"])
def test_a_problem_refuses_parts_that_do_not_match(part):
    wrong = {"vane": np.zeros((4, 3))} if part == "covariates" else np.zeros((4, 3))
    with pytest.raises(ValueError, match=r"has the shape \(4, 3\), but the times and sites make \(5, 3\)"):
        replace(posed(np.zeros((5, 3))), **{part: wrong})


def test_a_users_direction_is_encoded_through_north():
    np.testing.assert_allclose(encoded(VANE, [0, 360, 90, nan]), [[0, 1], [0, 1], [1, 0], [nan, nan]], atol=1e-12)


def test_a_users_category_is_encoded_as_indicators():
    np.testing.assert_array_equal(encoded(SKY, [2, 2, 0, nan]), [[1, 0], [1, 0], [0, 1], [nan, nan]])


def test_only_the_commonest_categories_get_an_indicator():
    codes = Variable(name="code", kind="categorical", categories=tuple(map(str, range(100))))
    found = encoded(codes, [99, *range(100)])
    assert found.shape[1] == MOST_CATEGORIES
    assert found[0, 0] == 1


def test_a_logarithmic_covariate_needs_no_limits():
    assert np.isfinite(encoded(Variable(name="dust", logarithmic=True), [0, 1, 50])).all()


@pytest.mark.parametrize(("covariate", "respelt"), [(VANE, [360, 90, 200]), (SKY, [2, 0, 1])])
def test_the_autoencoder_reads_the_meaning_of_a_users_covariate_and_not_its_number(with_torch, covariate, respelt):
    rng = np.random.default_rng(0)
    state = rng.choice(3, (600, 1), p=[0.5, 0.3, 0.2])
    truth = np.array([5.0, -5, 0])[state] + rng.normal(0, 0.1, state.shape)
    values = truth.copy()
    values[300:350] = nan
    spelt = [0, 90, 200] if covariate is VANE else [0, 1, 2]
    first, second = (
        estimate_cells(posed(values, covariate, np.array(codes, float)[state]), np.isnan(values), Options(steps=100))
        for codes in (spelt, respelt)
    )
    np.testing.assert_allclose(first, second, atol=0.05)
    assert np.sqrt(np.nanmean((first - truth) ** 2)) < truth.std() / 3


@pytest.mark.parametrize("key", ["use_as_predictor", "tells_weather"])
def test_a_covariate_can_be_kept_from_the_station_models(key):
    (unused,) = FillSettings.model_validate({"variables": [{"name": "battery", key: False}]}).variables
    values = np.random.default_rng(0).random((50, 3))
    assert not list(instruments(posed(values, unused, values), {}))
    assert len(list(instruments(posed(values, Variable(name="battery"), values), {}))) == 1


def test_differences_are_taken_over_the_shared_instants():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 5)) < 0.3, nan, 1e5 + rng.normal(size=(60, 5)))
    pairs = values[:, :2, None] - values[:, None, 2:]
    expected = np.isfinite(pairs).sum(0), np.nanmean(pairs, 0), np.nanvar(pairs, 0)
    np.testing.assert_allclose(differences(values[:, :2], values[:, 2:]), expected, atol=1e-9)


def test_an_observation_can_stand_for_a_cell_in_a_gap():
    values, station = np.array([[1], [nan], [nan], [4], [5], [6], [7]]), np.zeros(3, int)
    before, after = gap_edges(values, (np.array([2, 5, 6]), station), (np.array([2, 2, 2]), station))
    np.testing.assert_array_equal(before, [[1, 4, 5], [2, 2, 2]])
    np.testing.assert_array_equal(after, [[4, 7, nan], [1, 1, inf]])


def test_rain_from_the_north_is_named_so():
    problem = posed(np.array([[0.0, 2, 0]] * 4))
    problem = replace(problem, sites=Sites(np.array([50, 50.1, 49.9]), np.zeros(3), np.zeros(3)))
    around = rain._neighbours_rain(problem, problem.sites)
    assert len(around) == 34
    sides = np.array([around[side][0, 0] for side in rain.SIDES])
    np.testing.assert_allclose(sides / around["mean"][0, 0], [1, 0, 0, 0], atol=1e-3)


def test_a_borrowed_position_counts_for_less_than_a_known_one():
    values = np.random.default_rng(0).normal(size=(80, 1)) + np.random.default_rng(1).normal(size=(80, 6))
    values[30:40, 0] = nan
    problem = posed(values)
    problem.sites.lat[0] = nan
    placed = replace(problem, sites=place_by_resemblance(problem.sites, values))
    borrowed, known = (field.complete(one, prior_weight=2).values for one in (problem, placed))
    assert not np.allclose(borrowed, known, atol=1e-3)


@pytest.mark.parametrize("method", ["grals", "softimpute", "rtrmc"])
def test_the_graph_methods_take_the_same_options(method):
    graphs = {"neighbours": 2, "weighted": False, "altitude_limit": 100, "lags": [1, 2], "lag_decay": False}
    estimator, _ = load_method(method, graphs | {"lambda_time": 1, "lambda_space": 1})
    values = np.random.default_rng(0).random((30, 6))
    values[5:9, 0] = nan
    assert np.isfinite(estimator(posed(values)).values).all()


def test_the_example_of_impute_table_runs(with_torch):
    failed, tried = doctest.testmod(table)
    assert tried
    assert not failed
