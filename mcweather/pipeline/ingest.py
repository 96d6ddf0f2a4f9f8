"""Pull what is new from a network's sources into the store. One bad delivery never stops the others."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter

import pandas as pd

from mcweather.config import Network
from mcweather.core.progress import Progress, quiet
from mcweather.core.stations import Stations
from mcweather.core.times import now, utc
from mcweather.core.urls import without_secrets
from mcweather.errors import McweatherError, SourceError, StoreError
from mcweather.pipeline.stored import open_store
from mcweather.sources.base import Delivery, Request, Source
from mcweather.sources.contract import check_step, conform
from mcweather.sources.registry import open_source
from mcweather.sources.settings import Declarations
from mcweather.sources.stations import read_stations
from mcweather.store import deliveries, observations, stations
from mcweather.store.network import NetworkStore

log = logging.getLogger(__name__)
# How long to wait for an ingestion that is already under way.
PATIENCE_SECONDS = 3600
_STATION_FILE = "station file"
_UNDER_WAY = "pull under way"
_STATION_LIST = "station list"


@dataclass
class Ingested:
    stored: int = 0  # deliveries
    values: int = 0  # that were new or different
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def ingest(
    network: Network,
    as_of: datetime | None = None,
    *,
    since: datetime | None = None,
    reread: bool = False,
    progress: Progress = quiet,
) -> Ingested:
    """Sources that can be asked for a period are read up to `as_of`, from `since` or else a week before their latest.

    With `reread`, files that were stored before are read again.
    """
    outcome, until = Ingested(), utc(as_of or now())
    with open_store(network) as store, store.lock("ingestion", wait_seconds=PATIENCE_SECONDS):
        pull = _Pull(network, store, outcome, progress)
        sources = {name: open_source(settings, network.base) for name, settings in network.named_sources.items()}
        pull.stations(sources, until)
        for name, source in sources.items():
            pull.source(name, source, since, until, reread)
        pull.forget_mended()
    return outcome


class _Pull:
    def __init__(self, network: Network, store: NetworkStore, outcome: Ingested, progress: Progress) -> None:
        self.network, self.store, self.outcome, self.progress = network, store, outcome, progress
        self.failed_before = deliveries.read_failures(store)
        self.failed_now: set[tuple[str, str]] = set()
        # Sources whose earlier failures this pull cannot have made good.
        self.incomplete: set[str] = set()
        self.is_empty = observations.extent(store) is None

    def stations(self, sources: dict[str, Source], until: datetime) -> None:
        """The config's file overrules the sources. Where a list cannot be read, the stored one stays."""
        readers = {name: source.stations for name, source in sources.items()}
        if path := self.network.stations:
            declared = next((source for source in self.network.sources if isinstance(source, Declarations)), None)
            readers[_STATION_FILE] = partial(read_stations, path, declared)
        listed = Stations()
        for name, read in readers.items():
            try:
                listed = listed.updated(Stations.of(read()))
            except Exception as error:
                self._fail(name, _STATION_LIST, until, error)
                if name == _STATION_FILE:
                    return
        stations.store_stations(self.store, listed)

    def source(self, name: str, source: Source, since: datetime | None, until: datetime, reread: bool) -> None:
        stored = [] if reread else deliveries.fingerprints(self.store, name)
        known = {fingerprint for _, fingerprint in stored}
        behind = {row.name: row.since for row in self.failed_before if row.source == name}
        latest = deliveries.watermark(self.store, name)
        since = utc(since) if since else self._usual_start(latest, until)
        since = min(since, behind.pop("", since), behind.pop(_UNDER_WAY, since))
        if latest and until < latest and self.network.named_sources[name].kind != "files":
            self.incomplete.add(name)
        behind = {delivery: time for delivery, time in behind.items() if time < since}
        request = Request(
            since,
            until,
            self.store.step,
            self.store.variables,
            seen=dict(stored),
            behind=behind,
            file_states={} if reread else deliveries.file_states(self.store, name),
            stations=set(stations.read_stations(self.store).ids),
        )
        # The first delivery moves the watermark. Killed after it, the pull would otherwise never fetch the others.
        deliveries.record_failure(self.store, name, _UNDER_WAY, since, "")
        try:
            for delivery in source.deliveries(request):
                if delivery.fingerprint in known:
                    deliveries.skip_delivery(self.store, name, delivery)
                elif self._deliver(name, delivery, request) and delivery.fingerprint:
                    known.add(delivery.fingerprint)
        except StoreError:
            raise
        except Exception as error:
            self._fail(name, "", since, error)
            self.incomplete.add(name)

    def forget_mended(self) -> None:
        """Also forgets a bad file that was taken away, and a source that has left the config."""
        for source, rows in groupby(deliveries.read_failures(self.store), attrgetter("source")):
            if source not in self.incomplete:
                mended = [row.name for row in rows if (source, row.name) not in self.failed_now]
                deliveries.clear_failures(self.store, source, mended)

    def _usual_start(self, latest: datetime | None, until: datetime) -> datetime:
        week = timedelta(self.network.refill_days)
        if latest:
            return min(latest, until) - week
        return self.network.start or until - week - timedelta(self.network.fill.history_days)

    def _deliver(self, source: str, delivery: Delivery, request: Request) -> bool:
        self.progress(f"Reading {delivery.name}", 0)
        try:
            tables = self._tables(delivery)
            # A download happens here, before the database is held.
            first = list(islice(tables, 1))
            if first and self.is_empty:
                check_step(first[0], delivery.name, self.store.step)
            values = deliveries.store_delivery(self.store, source, delivery, chain(first, tables), request.until)
        except StoreError:
            raise
        except McweatherError as error:
            self._fail(source, delivery.name, request.behind.get(delivery.name, request.since), error)
            return False
        self.is_empty = self.is_empty and not values
        self.outcome.stored += 1
        self.outcome.values += values
        self.outcome.notes += [note if delivery.name in note else f"{delivery.name}: {note}" for note in delivery.notes]
        return True

    def _tables(self, delivery: Delivery) -> Iterator[pd.DataFrame]:
        try:
            for table in delivery.read():
                if len(table):
                    yield conform(table, delivery.name, self.store.variables)
        except McweatherError:
            raise
        except Exception as error:
            # Also keeps an error of the source's database from being taken for one of the store.
            raise SourceError(f"{delivery.name} could not be read: {without_secrets(error)}") from None

    def _fail(self, source: str, name: str, since: datetime, error: Exception) -> None:
        message = without_secrets(error)
        log.info("%s: %s", name or source, message)
        self.failed_now.add((source, name))
        self.outcome.failures[name or source] = message
        deliveries.record_failure(self.store, source, name, since, message)
