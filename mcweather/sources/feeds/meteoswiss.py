"""MeteoSwiss: CSV files per station."""

from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType

import polars as pl
from wetterdienst.provider.meteoswiss.observation.api import MeteoswissObservationRequest, MeteoswissObservationValues

from mcweather.core.times import Period
from mcweather.errors import SourceError
from mcweather.sources.feeds.publisher import Parameter, ShelvedPublisher, read_values


@dataclass
class _OneShelf(MeteoswissObservationValues):
    """Left to itself, wetterdienst downloads the whole decade for any request."""

    shelf: str = ""
    listed: bool = False

    def _asset_overlaps_request(self, asset_name: str) -> bool:
        self.listed = True
        return f"_t_{self.shelf}" in asset_name and super()._asset_overlaps_request(asset_name)


class MeteoSwiss(ShelvedPublisher):
    title = "MeteoSwiss"
    credit = "Source: MeteoSwiss, CC BY 4.0."
    host = "data.geo.admin.ch"
    request_class = MeteoswissObservationRequest
    parameters = MappingProxyType(
        {
            "tre200s0": Parameter("air_temperature", "degC"),
            "tde200s0": Parameter("dew_point_temperature", "degC"),
            "ure200s0": Parameter("relative_humidity", "%"),
            "prestas0": Parameter("air_pressure", "hPa"),
            "fkl010z0": Parameter("wind_speed", "m s-1"),
            "fkl010z1": Parameter("wind_speed_of_gust", "m s-1"),
            "dkl010z0": Parameter("wind_from_direction", "degree"),
            "rre150z0": Parameter("precipitation_amount", "mm"),
            "gre000z0": Parameter("global_radiation", "W m-2"),
        }
    )

    def is_whole(self, address: str, body: bytes) -> bool:
        if not address.endswith(".csv"):
            return True
        header, last = body.partition(b"\n")[0], body.rstrip().rpartition(b"\n")[2]
        return b"\n" in body and last.count(b";") >= header.count(b";") > 0

    def recent_since(self, now: datetime) -> datetime:
        return datetime(now.year, 1, 1)

    def fetch(self, station: str, shelf: str, period: Period) -> pl.DataFrame:
        values = _OneShelf(self.one_station(station, period), shelf=shelf)
        found = read_values(values)
        if not values.listed:
            raise SourceError("the catalogue lists no 10-minute file")
        return found
