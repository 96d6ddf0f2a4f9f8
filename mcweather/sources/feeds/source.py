"""A national feed as a source."""

from __future__ import annotations

import hashlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, timedelta
from functools import cached_property, partial

import pandas as pd

from mcweather.core.messages import near_match
from mcweather.core.times import now
from mcweather.errors import ConfigError, McweatherError, MissingExtraError, SourceError
from mcweather.sources.base import Delivery, Request, Source
from mcweather.sources.deliveries import table_delivery
from mcweather.sources.settings import Declarations, FeedSettings
from mcweather.sources.stations import station_table

try:
    import polars as pl

    from mcweather.sources.feeds.publisher import STEP, Piece, Publisher
except ImportError as error:
    raise MissingExtraError('National feeds need wetterdienst. In a clone, run: pip install ".[feeds]"') from error

PUBLISHERS = {"rmi": "Rmi", "meteoswiss": "MeteoSwiss", "dwd": "Dwd", "knmi": "Knmi", "geosphere": "GeoSphere"}
# A station whose record ended longer ago is read only if it is named.
CLOSED_AFTER = timedelta(days=30)
STATION_COLUMNS = {"station_id": "station", "latitude": "lat", "longitude": "lon", "elevation": "altitude"}


class FeedSource(Source):
    """The 10-minute observations of one publisher."""

    def __init__(self, settings: FeedSettings) -> None:
        self.settings = settings
        self._kind: type[Publisher] = pkgutil.resolve_name(
            f"{__package__}.{settings.provider}:{PUBLISHERS[settings.provider]}"
        )
        self.credit = self._kind.credit

    def stations(self) -> pd.DataFrame:
        further = (name for name in ("name", "region", "wigos_id", "wmo_id") if name in self._chosen.columns)
        known = [name for name in further if self._chosen[name].is_not_null().any()]
        table = self._chosen.select(*STATION_COLUMNS, *known).rename(STATION_COLUMNS)
        return station_table(table.to_pandas(), name=f"the station list of {self._kind.title}")

    def deliveries(self, request: Request) -> Iterator[Delivery]:
        if request.step % STEP:
            raise ConfigError(f"{self._kind.title} publishes every 10 minutes. Set step_minutes to 10, 20, 30 or 60.")
        stations = self._chosen["station_id"].to_list()
        if not set(self.settings.stations) <= set(stations):
            # A station can leave the publisher's list any day: that is reported, and the rest go on.
            yield Delivery("unknown stations", self._require_listed)
        units = {parameter.variable: parameter.units for parameter in self._kind.parameters.values()}
        declared = Declarations(units=units, interval_minutes=STEP / timedelta(minutes=1))
        for piece in self._publisher.pieces(stations, request):
            fingerprint = self._fingerprint(piece)
            if not _covers(request.seen.get(piece.name), fingerprint):
                yield table_delivery(piece.name, partial(self._read, piece), request, declared, fingerprint=fingerprint)

    @cached_property
    def _publisher(self) -> Publisher:
        return self._kind(self.settings)

    @cached_property
    def _chosen(self) -> pl.DataFrame:
        """A row per station."""
        with self._reporting("station list"):
            listed = self._publisher.listing.df.sort("end_timestamp", "dataset", descending=True)
        listed = listed.unique("station_id", keep="first")
        named, area = self.settings.stations, self.settings.area
        closed = pl.col("end_timestamp") < now().replace(tzinfo=UTC) - CLOSED_AFTER
        usual = self._publisher.usual(listed.filter(~closed.fill_null(False)))
        if box := area or (None if named else self._kind.home):
            inside = pl.col("latitude").is_between(box.south, box.north)
            usual = usual.filter(inside, pl.col("longitude").is_between(box.west, box.east))
        elif named:
            usual = usual.clear()
        chosen = listed.filter(pl.col("station_id").is_in([*named, *usual["station_id"]]))
        if chosen.is_empty():
            self._require_listed()
            raise ConfigError(f"{self._kind.title} has no working station in this area. Widen it, or name stations.")
        return chosen.sort("station_id")

    def _require_listed(self) -> list[pd.DataFrame]:
        listed = self._publisher.listing.df["station_id"].unique().sort().to_list()
        if unknown := {each: near_match(each, listed) for each in self.settings.stations if each not in listed}:
            ids = (f'"{station}"' + (f' (is it "{near}"?)' if near else "") for station, near in unknown.items())
            raise ConfigError(
                f"{self._kind.title} lists no station {', '.join(ids)}. Correct `stations` in the config."
            )
        return []

    def _fingerprint(self, piece: Piece) -> str | None:
        if piece.edition is None:
            return None
        content = " ".join([piece.name, piece.edition, *self._chosen["station_id"]])
        return "/".join([hashlib.sha256(content.encode()).hexdigest()[:32], *(f"{t:%Y%m%d%H%M}" for t in piece.period)])

    def _read(self, piece: Piece) -> Iterator[pd.DataFrame]:
        with self._reporting(piece.name):
            rows = piece.fetch()
        if rows.is_empty():
            return
        variables = {code: parameter.variable for code, parameter in self._kind.parameters.items()}
        table = rows.select(
            pl.col("timestamp").dt.replace_time_zone(None).alias("time"),
            pl.col("station_id").alias("station"),
            pl.col("parameter").replace_strict(variables).alias("variable"),
            pl.col("value").fill_nan(None),
            *(name for name in ("flag", "level") if name in rows.columns),
        )
        wanted = pl.col("time").is_between(*piece.period) & pl.col("station").is_in(
            self._chosen["station_id"].to_list()
        )
        if len(table := table.filter(wanted).drop_nulls("value")):
            yield table.to_pandas()

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        """A damaged reply can raise anything, from any of a dozen parsers: none must end the run."""
        place = f"{self._kind.title}, {what}"
        try:
            yield
        except SourceError as error:
            raise SourceError(f"{place}: {error}. The next run tries again.") from None
        except McweatherError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise SourceError(f"{place}: {cause} ({type(error).__name__}). The next run tries again.") from error


def _covers(stored: str | None, wanted: str | None) -> bool:
    """Whether the same edition is already stored, for at least the period that is wanted."""
    if not (stored and wanted):
        return False
    (edition, start, end), (wanted_edition, wanted_start, wanted_end) = stored.split("/"), wanted.split("/")
    return edition == wanted_edition and start <= wanted_start and wanted_end <= end
