"""Deutscher Wetterdienst: zip files per station and product."""

from datetime import UTC, datetime
from types import MappingProxyType

import polars as pl
from wetterdienst import Period as DwdPeriod
from wetterdienst.model.metadata import DatasetModel
from wetterdienst.model.result import StationsResult
from wetterdienst.provider.dwd.observation.api import DwdObservationRequest
from wetterdienst.provider.dwd.observation.download import download_climate_observations_data
from wetterdienst.provider.dwd.observation.fileindex import create_file_index_for_climate_observations
from wetterdienst.provider.dwd.observation.parser import parse_climate_observations_data

from mcweather.core.times import DAY, Period, floor
from mcweather.sources.feeds.publisher import Parameter, ShelvedPublisher
from mcweather.sources.settings import FeedSettings


class Dwd(ShelvedPublisher):
    title = "DWD"
    credit = "Based on data from Deutscher Wetterdienst (DWD); values were changed and added."
    host = "opendata.dwd.de"
    request_class = DwdObservationRequest
    parameters = MappingProxyType(
        {
            "tt_10": Parameter("air_temperature", "degC", "temperature_air"),
            "td_10": Parameter("dew_point_temperature", "degC", "temperature_air"),
            "rf_10": Parameter("relative_humidity", "%", "temperature_air"),
            "pp_10": Parameter("air_pressure", "hPa", "temperature_air"),
            "ff_10": Parameter("wind_speed", "m s-1", "wind"),
            "dd_10": Parameter("wind_from_direction", "degree", "wind"),
            "fx_10": Parameter("wind_speed_of_gust", "m s-1", "wind_extreme"),
            "rws_10": Parameter("precipitation_amount", "mm", "precipitation"),
            "gs_10": Parameter("global_radiation", "J cm-2", "solar"),
        }
    )

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        self._indexes: dict[tuple[str, DwdPeriod], pl.DataFrame] = {}

    def is_whole(self, address: str, body: bytes) -> bool:
        # A folder's listing that stops short would pass for stations that lack the product.
        return not address.endswith("/") or b"</html>" in body.lower()

    def list_stations(self) -> StationsResult:
        return self.request(periods=["now", "recent"]).all()

    def recent_since(self, now: datetime) -> datetime:
        return floor(now, DAY) - 490 * DAY

    def fetch(self, station: str, shelf: str, period: Period) -> pl.DataFrame:
        products = self.listing.df.filter(station_id=station)["dataset"]
        datasets = (self.listing.request.metadata["10_minutes"][product] for product in products)
        frames = [self._read(station, dataset, DwdPeriod(shelf), period) for dataset in datasets]
        return pl.concat(frames, how="diagonal").with_columns(station_id=pl.lit(station))

    def _read(self, station: str, dataset: DatasetModel, shelf: DwdPeriod, period: Period) -> pl.DataFrame:
        start, end = (time.replace(tzinfo=UTC) for time in period)
        listed = self._index(dataset, shelf).filter(station_id=station)
        if shelf == DwdPeriod.HISTORICAL:
            listed = listed.filter(pl.col("start_timestamp") <= end, pl.col("end_timestamp") > start)
        if listed.is_empty():
            return pl.DataFrame(schema={"timestamp": pl.Datetime(time_zone="UTC"), "parameter": str, "value": float})
        files = download_climate_observations_data(listed["url"], self.link.settings, dataset)
        rows = parse_climate_observations_data(files, dataset, shelf).filter(pl.col("timestamp").is_between(start, end))
        codes = [code for code, parameter in self.parameters.items() if parameter.dataset == dataset.name]
        rows = rows.select("timestamp", pl.col(codes).cast(pl.Float64), flag="QN " + pl.col("qn"))
        return rows.unpivot(index=["timestamp", "flag"], variable_name="parameter").collect()

    def _index(self, dataset: DatasetModel, shelf: DwdPeriod) -> pl.DataFrame:
        """wetterdienst's own reader would list the folder again for every station."""
        if (dataset.name, shelf) not in self._indexes:
            index = create_file_index_for_climate_observations(dataset, shelf, self.link.settings)
            self._indexes[dataset.name, shelf] = index.collect()
        return self._indexes[dataset.name, shelf]
