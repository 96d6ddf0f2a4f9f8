"""RMI Belgium: one query per station."""

from collections.abc import Iterator, Sequence
from functools import partial
from types import MappingProxyType

import polars as pl
from wetterdienst.provider.rmi.observation.api import RmiObservationRequest

from mcweather.core.times import Period
from mcweather.sources.base import Request
from mcweather.sources.feeds.link import Limit
from mcweather.sources.feeds.publisher import Parameter, Piece, Publisher, read_values, wanted_period


class Rmi(Publisher):
    title = "RMI"
    credit = "Source: Royal Meteorological Institute of Belgium (RMI), CC BY 4.0."
    host = "opendata.meteo.be"
    request_class = RmiObservationRequest
    limits = (Limit(1, 1),)
    parameters = MappingProxyType(
        {
            "temp_dry_shelter_avg": Parameter("air_temperature", "degC"),
            "humidity_rel_shelter_avg": Parameter("relative_humidity", "%"),
            "pressure": Parameter("air_pressure", "hPa"),
            "wind_speed_10m": Parameter("wind_speed", "m s-1"),
            "wind_gusts_speed": Parameter("wind_speed_of_gust", "m s-1"),
            "wind_direction": Parameter("wind_from_direction", "degree"),
            "precip_quantity": Parameter("precipitation_amount", "mm"),
            "short_wave_from_sky_avg": Parameter("global_radiation", "W m-2"),
        }
    )

    def is_whole(self, address: str, body: bytes) -> bool:
        # wetterdienst reads any other JSON, an error report included, as no values.
        return b'"features"' in body

    def pieces(self, stations: Sequence[str], request: Request) -> Iterator[Piece]:
        for station in stations:
            period = wanted_period(station, station, request)
            if period.start <= period.end:
                yield Piece(station, period, partial(self._fetch, station, period))

    def _fetch(self, station: str, period: Period) -> pl.DataFrame:
        flags = pl.col("quality_flags")
        validated = flags.str.starts_with("1").fill_null(False)
        return read_values(self.one_station(station, period).values()).with_columns(
            # wetterdienst blanks what it thinks impossible. That is for our checks, which keep the original.
            value=pl.coalesce("value", flags.str.extract(r"raw:(.+)").cast(pl.Float64, strict=False)),
            flag=pl.when(validated).then(pl.lit("validated")).otherwise(pl.lit("not validated")),
            level=validated.cast(pl.Int8) + 1,
        )
