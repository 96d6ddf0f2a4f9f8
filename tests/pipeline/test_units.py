"""Variables that must agree are filled in one unit."""

import numpy as np
import pytest

from mcweather import fill
from mcweather.errors import SolverError
from mcweather.filling import jobs
from mcweather.pipeline.summary import RunFailed
from mcweather.simulation.network import simulate

NAMES = T, RH, DEW, WIND, GUST = (
    "air_temperature",
    "relative_humidity",
    "dew_point_temperature",
    "wind_speed",
    "wind_speed_of_gust",
)


@pytest.fixture
def data():
    data = simulate(5, 3, step_minutes=60, variables=NAMES, outages=False, faults=False).truth.astype(float).round(1)
    for number, name in enumerate(NAMES):
        data[name][20 + number : 30, 1] = np.nan
    return data


@pytest.fixture
def fitted(monkeypatch):
    """The variables that are solved for. One that is put in beforehand fails."""
    names, solve = [], jobs.solve

    def counted(problem, *arguments):
        if f"not {problem.variable.name}" in names:
            raise SolverError("It diverged.")
        names.append(problem.variable.name)
        return solve(problem, *arguments)

    monkeypatch.setattr(jobs, "solve", counted)
    return names


def test_a_night_fits_each_variable_once_and_gives_what_fill_gives(new_service, data, fitted):
    service = new_service(method='"auto"')
    service.drop(data)
    service.run()
    assert sorted(fitted) == sorted(NAMES)
    result, whole = service.result(), fill(data)
    for name in NAMES:
        np.testing.assert_allclose(result[name], whole[name], atol=1e-3)


@pytest.mark.parametrize(("failing", "lost"), [(DEW, {DEW}), (WIND, {WIND, GUST})])
def test_a_failure_takes_only_the_variables_that_need_it(new_service, data, fitted, failing, lost):
    service = new_service(method='"auto"')
    service.drop(data)
    fitted.append(f"not {failing}")
    with pytest.raises(RunFailed) as caught:
        service.run()
    assert caught.value.summary.failures == dict.fromkeys(lost, "It diverged.")
    assert {name for name in NAMES if name in service.result()} == set(NAMES) - lost
