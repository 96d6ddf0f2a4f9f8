import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.core.observations import Observations
from mcweather.errors import InputError
from mcweather.evaluation.comparison import Candidate
from mcweather.evaluation.search import candidates, mean_rmse, search_space
from mcweather.evaluation.settings import Budget
from mcweather.evaluation.tuning import tune
from mcweather.evaluation.weeks import split_weeks
from mcweather.filling.settings import FillSettings
from mcweather.flags import METHODS
from mcweather.methods.base import load_method

SMALL = Budget(candidates=4, train_weeks=1, test_weeks=1, test_masks=1)


def split(data, **budget):
    return split_weeks(Observations.of(data), ["air_temperature"], Budget(**budget))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(4, 130), st.integers(1, 10), st.integers(1, 5))
def test_test_weeks_are_later_than_and_apart_from_training(weather, days, train_weeks, test_weeks):
    train, test = split(weather(days, 2), train_weeks=train_weeks, test_weeks=test_weeks)
    assert 1 <= len(train) <= train_weeks
    assert 1 <= len(test) <= test_weeks
    assert all(first.stop <= second.start for first, second in pairwise(train + test))
    assert train[0].start >= 0
    assert test[0].start - train[-1].stop >= 24
    assert {week.stop - week.start for week in train + test} == {min(168, 12 * (days - 1))}


def test_the_papers_split_fits_in_sixteen_weeks(weather):
    assert [len(part) for part in split(weather(112, 2), train_weeks=10, test_weeks=5)] == [10, 5]


def test_empty_weeks_are_passed_over(weather):
    data = weather(43, 2)
    data.air_temperature[24 * 14 : 24 * 29] = data.air_temperature[24 * 36 :] = np.nan
    train, test = split(data)
    assert (train, test) == ([slice(0, 168), slice(168, 336)], [slice(24 * 29, 24 * 36)])


def test_a_record_that_is_too_short_is_refused(weather):
    with pytest.raises(InputError, match=r"3\.0 days.*needs 4"):
        tune(weather(3), method="grals")


@pytest.mark.parametrize("method", METHODS)
def test_every_value_of_every_search_space_is_valid(method):
    for name, values in search_space(method).items():
        assert [getattr(load_method(method, {name: value})[1], name) for value in values] == list(values)


@given(st.integers(1, 30), st.integers(0, 1000))
def test_candidates_differ_and_keep_what_is_pinned(count, seed):
    found = candidates(Candidate.of("grals"), count, seed, {"lambda_time": 0})
    assert len({json.dumps(one.options) for one in found}) == len(found) == count + 1
    assert found[0] == Candidate.of("grals", {"lambda_time": 0})
    assert {one.options["lambda_time"] for one in found} == {0}


def test_a_small_grid_is_searched_whole():
    assert sorted(one.options["power"] for one in candidates(Candidate.of("idw"), 12, 0)) == [1, 1.5, 2, 3, 4]


def test_leaving_the_hard_values_unfilled_cannot_win():
    rows = pd.DataFrame({"method": ["a", "b", "c"], "filled": [10, 10, 5], "sum_squared_error": [10, 40, 0.1]})
    others = dict.fromkeys(["suspect", "correct", "with_error", "inside_90", "sum_error", "sum_absolute_error"], 0)
    scores = rows.assign(
        variable="air_temperature", scenario="block", draw=0, hidden=10, sum_truth=0, sum_squared_truth=1, **others
    )
    assert mean_rmse(scores).iloc[:, 0].tolist() == [1, 2, np.inf]


def test_poor_options_are_beaten(weather):
    poor = FillSettings(options={"pca": {"rank": 1}})
    found = tune(weather(15), method="pca", settings=poor, budget=SMALL)
    assert found.won
    assert found.test_ratio < 0.7
    assert found.train.end < found.test.start
    assert json.loads(json.dumps(found.options)) == found.options
    assert load_method("pca", found.options)[1].rank >= 3
    assert found.trials.train_ratio.is_monotonic_increasing


def test_the_choice_ignores_the_test_weeks_and_must_win_on_them(weather):
    poor, data = FillSettings(options={"pca": {"rank": 1}}), weather(15)
    before = tune(data, method="pca", settings=poor, budget=SMALL)
    # In the last week there are no patterns left, so further components fit only noise.
    noise = np.random.default_rng(1).normal(0, 0.3, (192, 12))
    data.air_temperature[-192:] = data.air_temperature.values[-192:].mean(1, keepdims=True) + noise
    after = tune(data, method="pca", settings=poor, budget=SMALL)
    pd.testing.assert_frame_equal(after.trials, before.trials)
    assert not after.won
    assert "stay" in after.message


def test_a_method_without_options_keeps_them(weather):
    found = tune(weather(), method="linear", budget=SMALL)
    assert (found.won, found.options, found.test_ratio) == (False, {}, 1)


def test_a_variable_without_error_does_not_sway_the_result(weather):
    poor = FillSettings(options={"pca": {"rank": 1}})
    assert tune(weather(15, precipitation_amount=np.zeros_like), method="pca", settings=poor, budget=SMALL).won
