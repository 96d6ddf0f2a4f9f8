"""The table of variables: each one's CF name, units, limits and treatment."""

from math import inf
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Variable(BaseModel):
    """One measured quantity. Behaviour comes from these fields, never from the name."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    long_name: str = ""
    standard_name: str | None = None
    units: str = "1"
    kind: Literal["continuous", "direction", "amount", "solar", "categorical"] = "continuous"
    # How finer values combine into a coarser step.
    aggregation: Literal["point", "mean", "sum", "maximum", "mode"] = "mean"
    # Estimates stay within `limits`, and an observation just past them is read as the limit.
    limits: tuple[float, float] = (-inf, inf)
    # An observation outside `possible` is rejected.
    possible: tuple[float, float] = (-inf, inf)
    # A categorical series holds each label's position in this list: add labels at its end only.
    categories: tuple[str, ...] = ()
    at_most: str | None = None
    at_least: str | None = None
    # The station's other instruments that say most about this one, best first.
    related: tuple[str, ...] = ()
    # The speed that belongs to a direction.
    magnitude: str | None = None
    # Logarithmic in its relation to the other variables, as humidity is to temperature.
    logarithmic: bool = False


VARIABLES = {
    variable.name: variable
    for variable in (
        Variable(
            name="air_temperature",
            long_name="Air temperature",
            standard_name="air_temperature",
            units="degC",
            aggregation="point",
            limits=(-90, 60),
            possible=(-90, 60),
            related=("relative_humidity", "dew_point_temperature"),
        ),
        Variable(
            name="dew_point_temperature",
            long_name="Dew point",
            standard_name="dew_point_temperature",
            units="degC",
            aggregation="point",
            limits=(-90, 37),
            possible=(-90, 37),
            at_most="air_temperature",
            related=("air_temperature", "relative_humidity"),
        ),
        Variable(
            name="relative_humidity",
            long_name="Relative humidity",
            standard_name="relative_humidity",
            units="%",
            aggregation="point",
            limits=(0, 100),
            possible=(0, 105),
            related=("air_temperature", "dew_point_temperature"),
            logarithmic=True,
        ),
        Variable(
            name="air_pressure",
            long_name="Air pressure at the station",
            standard_name="surface_air_pressure",
            units="hPa",
            aggregation="point",
            limits=(450, 1100),
            possible=(450, 1100),
        ),
        Variable(
            name="wind_speed",
            long_name="Wind speed",
            standard_name="wind_speed",
            units="m s-1",
            limits=(0, 75),
            possible=(-0.2, 75),
            at_most="wind_speed_of_gust",
            related=("wind_speed_of_gust",),
        ),
        Variable(
            name="wind_speed_of_gust",
            long_name="Gust speed",
            standard_name="wind_speed_of_gust",
            units="m s-1",
            aggregation="maximum",
            limits=(0, 115),
            possible=(-0.2, 115),
            at_least="wind_speed",
            related=("wind_speed",),
        ),
        Variable(
            name="wind_from_direction",
            long_name="Wind direction",
            standard_name="wind_from_direction",
            units="degree",
            kind="direction",
            limits=(0, 360),
            possible=(0, 360),
            magnitude="wind_speed",
        ),
        Variable(
            name="precipitation_amount",
            long_name="Precipitation",
            standard_name="lwe_thickness_of_precipitation_amount",
            units="mm",
            kind="amount",
            aggregation="sum",
            limits=(0, 400),
            possible=(-0.15, 400),
        ),
        Variable(
            name="global_radiation",
            long_name="Global radiation",
            standard_name="surface_downwelling_shortwave_flux_in_air",
            units="W m-2",
            kind="solar",
            limits=(0, 1600),
            possible=(-30, 2000),
        ),
    )
}
