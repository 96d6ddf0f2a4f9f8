from math import inf

import pytest
from pydantic import ValidationError

from mcweather import FillSettings
from mcweather.errors import ConfigError
from mcweather.variables import VARIABLES, Variable, variable_table


def test_a_kind_implies_its_treatment():
    assert Variable(name="vane", kind="direction").limits == (0, 360)
    assert Variable(name="snowfall", kind="amount").aggregation == "sum"
    assert Variable(name="snowfall", kind="amount").limits == (0, inf)
    assert Variable(name="ground", kind="categorical", categories=["dry", "wet"]).aggregation == "mode"
    assert Variable(name="snowfall", kind="amount", aggregation="maximum").aggregation == "maximum"


def test_estimates_are_held_to_what_is_possible():
    assert Variable(name="soil", possible=(-40, 60)).limits == (-40, 60)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "time"}, "name of a coordinate"),
        ({"limits": (5, 1)}, r"limits of x must be \[lowest, highest\]"),
        ({"checks": {"rest": {"between": (1, 0)}}}, "checks.rest.between"),
        ({"checks": {"spike": -1}}, "greater than 0"),
        ({"kind": "categorical"}, "list of categories"),
        ({"categories": ["a"]}, "list of categories"),
        ({"kind": "categorical", "categories": ["a", "a"]}, "distinct"),
    ],
)
def test_an_incoherent_variable_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Variable(**{"name": "x"} | fields)


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ([Variable(name="x"), Variable(name="x", units="m")], "declared twice"),
        ([Variable(name="x", at_most="air_temp")], 'x refers to "air_temp"'),
        ([Variable(name="x", related=("x",))], 'x refers to "x"'),
    ],
)
def test_variables_that_do_not_fit_together_are_refused(own, cause):
    with pytest.raises(ConfigError, match=cause):
        variable_table(own)


def test_an_own_variable_takes_the_place_of_a_built_in():
    own = Variable(name="air_temperature", units="K")
    assert variable_table([own]) == VARIABLES | {"air_temperature": own}


@pytest.mark.parametrize("variable", [*VARIABLES.values(), Variable(name="x")], ids=lambda variable: variable.name)
def test_a_variable_survives_json_with_its_infinite_limits(variable):
    assert Variable.model_validate_json(variable.model_dump_json()) == variable


def test_a_variable_cannot_take_the_name_of_a_companion():
    with pytest.raises(ValueError, match="part of the result for wind_speed"):
        FillSettings(variables=[Variable(name="wind_speed_status")])
