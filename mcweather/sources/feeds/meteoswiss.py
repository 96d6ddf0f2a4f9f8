"""MeteoSwiss: CSV files per station."""

import json
import re
from datetime import datetime
from types import MappingProxyType

import polars as pl
from wetterdienst.provider.meteoswiss.observation.api import MeteoswissObservationRequest
from wetterdienst.util.network import fetchable_link

from mcweather.core.times import Period
from mcweather.errors import SourceError
from mcweather.sources.feeds.publisher import Parameter, ShelvedPublisher

CATALOGUE = "https://data.geo.admin.ch/api/stac/v1/collections/ch.meteoschweiz.ogd-smn/items"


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
        """wetterdienst's own reader would download every shelf, and so a whole decade, for any request."""
        assets = json.loads(self.link.get(f"{CATALOGUE}/{station.lower()}")).get("assets", {})
        if not any("_t_" in name for name in assets):
            raise SourceError("the catalogue lists no 10-minute file")
        frames = [self._read(asset["href"]) for name, asset in assets.items() if _is_wanted(name, shelf, period)]
        return pl.concat(frames).with_columns(station_id=pl.lit(station)) if frames else pl.DataFrame()

    def _read(self, address: str) -> pl.DataFrame:
        body = self.link.get(fetchable_link(address, CATALOGUE))
        cells = pl.read_csv(body, separator=";", encoding="windows-1252", infer_schema=False)
        numbers = {code: pl.col(code).str.strip_chars() if code in cells else pl.lit(None) for code in self.parameters}
        times = pl.col("reference_timestamp").str.to_datetime("%d.%m.%Y %H:%M", strict=False)
        rows = cells.select(times.alias("timestamp"), **numbers).cast(dict.fromkeys(numbers, pl.Float64), strict=False)
        # A calm has no direction, but is published with 0.
        calm = pl.col("fkl010z0").eq_missing(0) & pl.col("dkl010z0").eq(0)
        return rows.with_columns(pl.when(~calm).then("dkl010z0")).unpivot(index="timestamp", variable_name="parameter")


def _is_wanted(name: str, shelf: str, period: Period) -> bool:
    """Historical files are cut by decade, as in ogd-smn_ber_t_historical_2020-2029.csv."""
    found = re.search(rf"_t_{shelf}(?:_(\d{{4}})-(\d{{4}}))?\.csv$", name)
    return bool(found and (not found[1] or (int(found[1]) <= period.end.year and period.start.year <= int(found[2]))))
