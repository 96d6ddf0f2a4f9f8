"""What a caller hands over counts in the same way, whichever part reads it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mcweather
from mcweather.core.progress import quiet
from mcweather.core.times import ALL_TIME
from mcweather.errors import InputError
from mcweather.evaluation.comparison import evaluate
from mcweather.flags import Method, Reason, Status
from mcweather.pipeline.once import Files, fill_files
from mcweather.simulation.network import simulate

T = "air_temperature"


@pytest.fixture(scope="module")
def data():
    observed = simulate(5, 3, variables=[T], seed=2).observed.drop_vars("name")
    return observed.assign_coords(station=["1", "2", "3", "4", "5"])


def test_a_list_with_numeric_ids_counts(data):
    closed = data.time.values[-144]
    listed = pd.DataFrame({"station": range(1, 6), "lat": data.lat, "lon": data.lon, "end": [closed, *[None] * 4]})
    table = data.where((data.time < closed) | (data.station != "1")).reset_coords(drop=True).to_dataframe()
    result = mcweather.fill(table, method="idw", stations=listed)
    np.testing.assert_array_equal(result.lat, data.lat)
    assert (result[f"{T}_reason"][-144:, 0] == Reason.OUT_OF_SERVICE).all()


def test_a_list_that_matches_no_station_is_refused(data):
    with pytest.raises(InputError, match=r'No station.*If "1" is "001", declare id_padding = 3'):
        mcweather.fill(data, stations=pd.DataFrame({"station": ["001", "002"]}))


def test_a_list_without_coordinates_leaves_the_datasets_own(data):
    listed = pd.DataFrame({"station": data.station, "start": "2001-01-01"})
    xr.testing.assert_equal(mcweather.fill(data, method="idw", stations=listed), mcweather.fill(data, method="idw"))


def test_scores_are_in_our_units(data):
    fahrenheit = data.assign({T: (data[T] * 1.8 + 32).assign_attrs(units="degF")})
    rmse = [evaluate(each, ["idw"], scenarios=["spread"], weeks=1).table()["rmse"] for each in (data, fahrenheit)]
    np.testing.assert_allclose(*rmse, rtol=1e-5)


def test_a_providers_status_deletes_no_observation(data):
    marked = data.assign({f"{T}_status": xr.ones_like(data[T], int)})
    xr.testing.assert_equal(mcweather.fill(marked, method="idw"), mcweather.fill(data, method="idw"))


def test_the_licence_and_credit_reach_the_output(data, tmp_path):
    owner = {"license": "CC BY 4.0", "institution": "Valley observatory"}
    data.assign_attrs(owner).to_netcdf(tmp_path / "in.nc")
    fill_files(Files([tmp_path / "in.nc"]), tmp_path / "out.nc", None, "idw", [], ALL_TIME, quiet)
    assert owner.items() <= xr.load_dataset(tmp_path / "out.nc").attrs.items()


def test_an_unknown_variable_is_named_and_an_unknown_methods_options_are_refused(data):
    assert '"snow"' in mcweather.fill(data.assign(snow=data[T]), method="linear").attrs["notes"]
    with pytest.raises(ValueError, match='Did you mean "grals"'):
        mcweather.FillSettings(options={"grsl": {"rank": 3}})


def test_a_sentinel_is_a_gap_in_a_table_as_in_a_file(network):
    result = mcweather.fill(network(air_temperature=[1, -999, 3]), method="linear")
    assert result[f"{T}_status"].values.ravel().tolist() == [Status.OBSERVED, Status.FILLED, Status.OBSERVED]


def test_a_value_from_the_magnus_formula_says_so():
    names = [T, "relative_humidity", "dew_point_temperature"]
    data = simulate(5, 3, variables=names, seed=2).truth.copy(deep=True)
    data.dew_point_temperature[200:210, 0] = np.nan
    assert (mcweather.fill(data).dew_point_temperature_method[200:210, 0] == Method.DERIVED).all()
