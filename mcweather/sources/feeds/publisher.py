"""What the publishers have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import polars as pl
from wetterdienst.model.request import TimeseriesRequest
from wetterdienst.model.result import StationsResult
from wetterdienst.model.values import TimeseriesValues

from mcweather.core.times import DAY, Period, ceil, floor, now
from mcweather.errors import SourceError
from mcweather.sources.base import Request
from mcweather.sources.feeds.link import Limit, Link
from mcweather.sources.settings import Area, FeedSettings

STEP = timedelta(minutes=10)
# How often data that the publisher renews daily is read again.
RECHECK = timedelta(hours=6)
# Values as published, whatever wetterdienst's own environment variables say.
AS_PUBLISHED = {"humanize": False, "convert_units": False, "shape": "long", "skip_empty": False, "drop_nulls": False}


class Parameter(NamedTuple):
    """One of the publisher's columns: our variable, the unit it is published in, and wetterdienst's data set."""

    variable: str
    units: str
    dataset: str = "data"


@dataclass(frozen=True)
class Piece:
    """What succeeds or fails together."""

    name: str
    period: Period
    # Gives timestamp, station_id, parameter and value, and optionally flag and level.
    fetch: Callable[[], pl.DataFrame]
    # Changes whenever the publisher's content may have; None if that is all the time.
    edition: str | None = None


class Shelf(NamedTuple):
    """One of the files in which a publisher keeps a station's record, and the times that it can hold."""

    name: str
    level: int
    holds: Period
    edition: str | None


class Publisher:
    """One national service."""

    title: ClassVar[str]
    credit: ClassVar[str]
    host: ClassVar[str]
    request_class: ClassVar[type[TimeseriesRequest]]
    limits: ClassVar[tuple[Limit, ...]] = (Limit(10, 1),)
    parameters: ClassVar[Mapping[str, Parameter]]
    # Chosen when the user chooses nothing.
    home: ClassVar[Area | None] = None

    def __init__(self, settings: FeedSettings) -> None:
        self.link = Link(self.host, self.limits, self.is_whole)

    def is_whole(self, address: str, body: bytes) -> bool:
        """For the formats in which the parser would not notice."""
        return True

    def request(self, **arguments: Any) -> TimeseriesRequest:
        wanted = [("10_minutes", parameter.dataset, code) for code, parameter in self.parameters.items()]
        return self.request_class(wanted, settings=self.link.settings, options=AS_PUBLISHED, **arguments)

    def list_stations(self) -> StationsResult:
        return self.request().all()

    @cached_property
    def listing(self) -> StationsResult:
        """A row per station and data set."""
        listing = self.list_stations()
        if lacking := {parameter.dataset for parameter in self.parameters.values()} - set(listing.df["dataset"]):
            raise SourceError(f'no station is listed for "{min(lacking)}"')
        return listing

    def usual(self, stations: pl.DataFrame) -> pl.DataFrame:
        """Those of `stations` that are read without being named."""
        return stations

    def pieces(self, stations: Sequence[str], request: Request) -> Iterator[Piece]:
        raise NotImplementedError

    def one_station(self, station: str, period: Period) -> StationsResult:
        """wetterdienst's own filter would download the station list again."""
        request = self.request(start=period.start, end=period.end)
        return replace(self.listing, request=request, df=self.listing.df.filter(station_id=station))


class ShelvedPublisher(Publisher):
    """Keeps each station's latest, recent and historical values in separate files."""

    def recent_since(self, now: datetime) -> datetime:
        """Where the historical files end and the recent ones begin."""
        raise NotImplementedError

    def fetch(self, station: str, shelf: str, period: Period) -> pl.DataFrame:
        raise NotImplementedError

    def pieces(self, stations: Sequence[str], request: Request) -> Iterator[Piece]:
        for shelf in self._shelves(now()):
            for station in stations:
                name = f"{station} {shelf.name}"
                start, end = wanted_period(name, station, request)
                period = Period(max(start, shelf.holds.start), min(end, shelf.holds.end))
                if period.start <= period.end:
                    yield Piece(name, period, partial(self._fetch_shelf, station, shelf, period), shelf.edition)

    def _shelves(self, now: datetime) -> list[Shelf]:
        today, divide = floor(now, DAY), self.recent_since(now)
        return [
            Shelf("historical", 3, Period(datetime.min, divide), f"{now:%G-W%V}"),
            # The files are cut some weeks after the day on which they are due to be.
            Shelf("recent", 2, Period(divide - 62 * DAY, today), f"{floor(now, RECHECK):%FT%H}"),
            Shelf("now", 1, Period(today - 4 * DAY, datetime.max), None),
        ]

    def _fetch_shelf(self, station: str, shelf: Shelf, period: Period) -> pl.DataFrame:
        return self.fetch(station, shelf.name, period).with_columns(level=shelf.level)


def wanted_period(name: str, station: str, request: Request) -> Period:
    """With every reading of the first slot, and from further back for a piece that has been failing."""
    since = request.returned.get(station, datetime.max) if request.returned else request.since
    return Period(min(since, request.behind.get(name, since)) - request.step + STEP, request.until)


def wanted_slots(request: Request, length: timedelta) -> Iterator[tuple[str, Period]]:
    """The stretches of `length` that the request touches or that have been failing, each with its name."""
    end = ceil(min([request.since, *request.behind.values()]), length)
    while (start := end - length + STEP) <= request.until:
        name = f"{end - length:%Y-%m-%d %H:%M}"
        if end >= request.since or name in request.behind:
            yield name, Period(start, min(end, floor(request.until, STEP)))
        end += length


def read_values(values: TimeseriesValues) -> pl.DataFrame:
    return values.all().df.select("timestamp", "station_id", "parameter", "value", "quality_flags")
