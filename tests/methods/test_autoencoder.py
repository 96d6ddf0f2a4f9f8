from importlib.util import find_spec

import numpy as np
import pytest

from mcweather import FillSettings, fill
from mcweather.flags import Method
from mcweather.simulation.network import simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module", autouse=True)
def needs_torch(unavailable):
    if not find_spec("torch"):
        unavailable("torch is not installed")


def filled(data, method="autoencoder", **options):
    settings = FillSettings(options={"autoencoder": options}, standard_errors=False)
    return fill(data, ["air_temperature"], method=method, settings=settings)


def test_it_beats_idw_and_gains_from_the_stations_other_instruments():
    names = ["air_temperature", "relative_humidity", "dew_point_temperature"]
    truth = simulate(12, 10, variables=names, outages=False, faults=False).truth
    data = truth.copy(deep=True)
    for station in range(4):
        data.air_temperature[200 + 250 * station : 400 + 250 * station, station] = np.nan

    def rmse(result):
        error = (result.air_temperature - truth.air_temperature).where(data.air_temperature.isnull())
        return float((error**2).mean(skipna=True) ** 0.5)

    alone = rmse(filled(data[["air_temperature"]], steps=200))
    assert rmse(filled(data, steps=200)) < 0.8 * alone
    assert alone < rmse(filled(data, "idw"))


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("stations", [1, 2, 5])
@pytest.mark.parametrize("steps", [6, 144])
def test_tiny_networks_and_empty_instants_are_filled(network, preset, stations, steps):
    values = 10 + np.linspace(0, 1, steps)[:, None] + np.arange(stations)
    gappy = values.copy()
    gappy[2] = gappy[4, 0] = np.nan
    result = filled(network(air_temperature=gappy), preset=preset, steps=5)
    assert np.allclose(result.air_temperature[2], values[2])
    assert np.allclose(result.air_temperature, values, atol=1)
    assert (result.air_temperature_method.values[np.isnan(gappy)] == Method.AUTOENCODER).all()


def test_it_beats_idw_in_bern(shared):
    import xarray as xr

    truth = xr.load_dataset(shared / "networks" / "bern.nc")[["air_temperature"]].transpose("time", "station")
    data = truth.copy(deep=True)
    data.air_temperature[600:900, ::8] = np.nan
    errors = [(filled(data, method).air_temperature - truth.air_temperature) for method in ("autoencoder", "idw")]
    ours, idw = (float((error[600:900, ::8] ** 2).mean() ** 0.5) for error in errors)
    assert ours < 0.75 * idw
