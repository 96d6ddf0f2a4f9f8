import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather.evaluation.scores import GAP_CLASSES, combine, summarise, tally
from mcweather.variables import VARIABLES, Variable

SKY = Variable(name="sky", kind="categorical", categories=("clear", "cloudy", "fog"))
TABLE = VARIABLES | {"sky": SKY}


def scored(name, truth, estimate, error=np.nan):
    rows = tally(TABLE[name], np.array(truth, float), np.array(estimate, float), error)
    return rows.assign(variable=name, suspect=0)


def summary(*arguments):
    return summarise(scored(*arguments), ["variable"], TABLE).iloc[0]


def test_each_measure_by_hand():
    found = summary("air_temperature", [10, 14, 99], [13, 13, np.nan], 1.0)
    expected = {"hidden": 3, "filled_share": 2 / 3, "rmse": 5**0.5, "nrmse": 5**0.5 / 2, "mae": 2, "bias": 1}
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    assert found.coverage == 0.5
    assert np.isnan(found.accuracy)


def test_directions_are_scored_on_the_circle():
    found = summary("wind_from_direction", [350, 10], [10, 350])
    assert (found.rmse, found.bias) == (20, 0)
    assert np.isnan(found.nrmse)


def test_categories_have_an_accuracy_and_nothing_else():
    found = summary("sky", [0, 0, 1, 2], [0, 2, 1, 2])
    assert found.accuracy == 0.75
    assert found[["rmse", "nrmse", "mae", "bias", "coverage"]].isna().all()


def test_a_truth_that_does_not_vary_has_no_nrmse():
    assert np.isnan(summary("air_pressure", [1013.3] * 7, [1013] * 7).nrmse)


@given(st.lists(st.tuples(st.integers(-30, 40), st.integers(-30, 40), st.integers(0, 3)), min_size=1))
def test_pooling_in_two_steps_is_exact(rows):
    truth, estimate, group = zip(*rows, strict=True)
    each = scored("air_temperature", truth, estimate, 5.0).assign(group=group)
    stored = each.groupby(["variable", "group"], as_index=False).sum()
    pd.testing.assert_frame_equal(summarise(stored, ["variable"]), summarise(each, ["variable"]))


def test_gap_classes_come_shortest_first():
    rows = scored("air_temperature", [1] * 5, [2] * 5).assign(gap=sorted(GAP_CLASSES))
    assert tuple(summarise(rows, ["gap"]).gap) == GAP_CLASSES


def test_no_scores_give_no_summary():
    assert summarise(combine([]), ["variable", "gap"]).empty
