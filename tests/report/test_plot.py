import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot

from mcweather.errors import InputError
from mcweather.outputs.netcdf import write_netcdf
from mcweather.report import plot


@pytest.fixture(autouse=True)
def rendered():
    pyplot.switch_backend("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def test_series_breaks_at_a_gap_and_sets_estimates_apart(spelled):
    ax = plot.series(spelled(air_temperature=["..9..m.", "." * 7]), "air_temperature", "s00")
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose(lines["Observed"], [0, 0.1, np.nan, 0.3, 0.4, np.nan, 0.6])
    np.testing.assert_allclose(lines["Estimated"], [np.nan, 0.1, 0.2, 0.3, np.nan, np.nan, np.nan])
    assert lines["Rejected"][2] == ax.get_ylim()[1] < 1
    assert ax.get_ylabel() == "Air temperature (°C)"


def test_an_opened_file_is_plotted_under_its_ids(spelled, tmp_path):
    write_netcdf(spelled(air_temperature=["..f", "..."]), tmp_path / "filled.nc")
    opened = xr.load_dataset(tmp_path / "filled.nc")
    lines = {line.get_label(): line.get_ydata() for line in plot.series(opened, "air_temperature", "s01").lines}
    np.testing.assert_allclose(lines["Observed"], [10, 10.1, 10.2])
    assert [label.get_text() for label in plot.availability(opened, "air_temperature").get_yticklabels()] == [
        "s00",
        "s01",
    ]
    assert [label.get_text() for label in plot.graph(opened).texts] == ["s00", "s01"]


def test_availability_shows_one_missing_value_in_a_long_record(spelled):
    ax = plot.availability(spelled(wind_speed=["." * 1001 + "m" + "." * 1998, "-" * 3000]), "wind_speed")
    picture = ax.images[0].get_array()
    assert picture.shape == (2, 600)
    assert np.flatnonzero(picture[0]).tolist() == [200]


def test_graph_links_the_located_stations(spelled):
    result = spelled(air_temperature=["."] * 4)
    result.lat.values[3] = np.nan
    assert len(plot.graph(result).collections[0].get_segments()) == 3


def test_a_station_id_is_not_read_as_a_formula(spelled):
    result = spelled(air_temperature=["..f", "..."]).assign_coords(station=[r"$\nonsense$", "b"])
    assert plot.series(result, "air_temperature", r"$\nonsense$").get_title("left") == r"$\nonsense$"
    plot.availability(result, "air_temperature")
    plot.graph(result)


def test_unknown_names_get_their_near_match(spelled):
    result = spelled(air_temperature=["."]).assign_coords(station=["00489"])
    with pytest.raises(InputError, match=r'no station "489".*00489'):
        plot.series(result, "air_temperature", 489)
    with pytest.raises(InputError, match=r'no variable "temperature".*air_temperature'):
        plot.availability(result, "temperature")
