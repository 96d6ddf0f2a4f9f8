import pytest

from mcweather.core.observations import Observations
from mcweather.core.units import conversion
from mcweather.errors import InputError
from mcweather.variables import VARIABLES


@pytest.mark.parametrize(
    ("name", "units", "value", "expected"),
    [
        ("air_temperature", "K", 277.25, 4.1),
        ("air_temperature", "°F", -40, -40),
        ("air_temperature", "Deg C", 3, 3),
        ("air_temperature", "degree_Celsius", 3, 3),
        ("air_temperature", "℃", 3, 3),
        ("air_temperature", "tenths", 53, 5.3),
        ("air_temperature", "0.1 K", 2731.5, 0),
        ("air_pressure", "Pa", 101325, 1013.25),
        ("air_pressure", "mb", 990, 990),
        ("air_pressure", "kPa", 99, 990),
        ("relative_humidity", "1", 0.5, 50),
        ("wind_speed", "km h-1", 36, 10),
        ("wind_speed", "kt", 3600, 1852),
        ("wind_speed", "m s**-1", 3, 3),
        ("wind_from_direction", "°", 90, 90),
        ("wind_from_direction", "10 degree", 9, 90),
        ("precipitation_amount", "mm/h", 6, 1),
        ("precipitation_amount", "kg m-2", 2, 2),
        ("precipitation_amount", "in", 1, 25.4),
        ("global_radiation", "J/cm²", 6, 100),
        ("global_radiation", "kW m-2", 0.5, 500),
    ],
)
def test_conversion(network, name, units, value, expected):
    data = network(**{name: [value] * 3})
    data[name].attrs["units"] = units
    assert Observations.of(data).series[name].raw.ravel().tolist() == [expected] * 3


@pytest.mark.parametrize("units", ["hPa", "2 m", "max", "9**9**9**9", "((", "__import__('os')"])
def test_what_is_no_temperature(units):
    assert conversion(units, VARIABLES["air_temperature"]) is None


def test_a_dataset_is_converted_by_its_attributes_or_refused(network):
    data = network(air_temperature=[280.15, 281.15])
    with pytest.raises(InputError, match=r"air_temperature runs from 280\.15 to 281\.15, which looks like kelvin"):
        Observations.of(data).to_dataset()
    data.air_temperature.attrs["units"] = "K"
    assert Observations.of(data).to_dataset().air_temperature.values[:, 0].tolist() == [7, 8]
    assert data.air_temperature[0] == 280.15
