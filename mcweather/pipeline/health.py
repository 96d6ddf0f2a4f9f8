"""Is the network well? Alarms need a person; the stations to visit and the notes are only listed."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

import pandas as pd
import xarray as xr

from mcweather.config import Network
from mcweather.core.faults import Fault, describe
from mcweather.core.messages import format_list
from mcweather.core.stations import Stations, unlisted
from mcweather.core.times import ALL_TIME, Period, as_json, floor, now, until_end, utc
from mcweather.evaluation.drift import RECORD_NIGHTS, find_drift
from mcweather.evaluation.scores import BASELINES
from mcweather.flags import Reason
from mcweather.pipeline import turns
from mcweather.pipeline.stored import open_store
from mcweather.quality.account import Account, Silent, Trouble
from mcweather.quality.troubles import take_account
from mcweather.store import deliveries, pulls, runs, series, stretches, work
from mcweather.store.database import Transaction
from mcweather.store.extents import first_and_last
from mcweather.store.faults import read_faults
from mcweather.store.network import NetworkStore
from mcweather.store.scores import latest_night, read_scores
from mcweather.store.stations import stored_stations

_NAMED = 10


@dataclass(frozen=True)
class Alarm:
    kind: Literal["stale_feed", "failed_delivery", "failed_run", "missed_run", "drift"]
    message: str


@dataclass(frozen=True)
class Faulty(Fault):
    description: str

    def __str__(self) -> str:
        return f"{self.variable} at {self.station} {self.description}."


@dataclass(frozen=True)
class Health:
    network: str
    as_of: datetime
    latest_observation: datetime | None
    last_run: runs.Run | None
    alarms: list[Alarm]
    # When the next night's run counts as missed.
    expires: datetime | None
    # The series' last week, and what is wrong with the stations. None until a run has made a series.
    week: xr.Dataset | None = None
    account: Account | None = None
    # Those that have lasted into the trailing week.
    faults: list[Faulty] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.alarms

    @property
    def silent(self) -> list[Silent]:
        return self.account.silent if self.account else []

    @property
    def visits(self) -> list[str]:
        """A headline, and then a line for each station."""
        return [self.account.headline, *self.account.lines()] if self.account else []

    def as_dict(self) -> dict[str, Any]:
        shown = ("id", "kind", "state", "started_at", "finished_at", "start_time", "end_time", "version", "error")
        account = self.account
        return as_json(
            {
                "ok": self.ok,
                "network": self.network,
                "as_of": self.as_of,
                "latest_observation": self.latest_observation,
                "last_run": self.last_run and {key: getattr(self.last_run, key) for key in shown},
                "alarms": list(map(asdict, self.alarms)),
                "visits": list(account.visits) if account else [],
                "troubles": [_record(account, trouble) for trouble in account.current] if account else [],
                "silent": list(map(asdict, self.silent)),
                "faults": list(map(asdict, self.faults)),
                "notes": self.notes,
            }
        )


def _record(account: Account, trouble: Trouble) -> dict[str, Any]:
    record = {key: getattr(trouble, key) for key in ("station", "problem", "variables", "start", "end", "ongoing")}
    return record | {"description": account.describe(trouble)}


def reported(network: Network) -> timedelta:
    """What the account of the stations and the nightly report cover: a week, or 28 steps if that is longer."""
    return max(timedelta(days=7), 28 * network.step)


def assess(network: Network, as_of: datetime | None = None) -> Health:
    with open_store(network) as store:
        return examine(network, store, utc(as_of or now()))


def examine(network: Network, store: NetworkStore, as_of: datetime) -> Health:
    with store.reading() as tx:
        sensors, sites = _own(tx, as_of)
    latest = utc(sensors["last_time"].max()) if len(sensors) else None
    recent = runs.read_runs(store, 1)
    last_due = runs.last_due(store)
    expires = last_due and last_due + timedelta(hours=network.health.missed_hours)
    alarms = [
        *_stale(network, store, latest, as_of),
        *_failed_deliveries(store),
        *(Alarm("failed_run", message) for message in turns.mishaps(store)),
        *_missed_run(last_due, expires, as_of),
        *_drift(network, store, as_of),
    ]
    last_run = recent[0] if recent else None
    if latest is None:
        return Health(network.name, as_of, None, last_run, alarms, expires)
    notes = [*_station_notes(sensors, sites, sites.during(latest, latest)), *_unfilled(network, store, latest)]
    notes += turns.backfill_notes(store)
    faults = _faults(store, Period(latest - timedelta(network.refill_days), latest))
    week = account = None
    if (held := series.extent(store)) and held.start <= as_of:
        end = min(held.end, floor(as_of, store.step))
        week = series.read_result(store, max(held.start, end - reported(network) + store.step), end)
        account = account_of(network, store, week, as_of)
    return Health(network.name, as_of, latest, last_run, alarms, expires, week, account, faults, notes)


def account_of(network: Network, store: NetworkStore, result: xr.Dataset, as_of: datetime) -> Account:
    """Of a stored result. Who is silent is judged by all that was delivered up to `as_of`, filled or not."""
    with store.reading() as tx:
        sensors, sites = _own(tx, as_of)
    latest = utc(sensors["last_time"].max()) if len(sensors) else as_of
    closed = set(sites.ids) - set(sites.during(latest, latest).ids)
    heard = sensors[~sensors["station"].isin(closed)]
    return take_account(result, store.variables, network.health.silent_hours, heard)


def _own(tx: Transaction, as_of: datetime) -> tuple[pd.DataFrame, Stations]:
    """The sensors and the sites, without the reference stations: those need no visit, and must hide no stale feed."""
    sensors, sites = first_and_last(tx, Period(ALL_TIME.start, as_of)), stored_stations(tx)
    return sensors[~sensors["station"].isin(sites.references)], sites.only(set(sites.ids) - set(sites.references))


def list_faults(network: Network, period: Period) -> list[Faulty]:
    with open_store(network) as store:
        return _faults(store, period)


def _faults(store: NetworkStore, period: Period) -> list[Faulty]:
    """The most recent first."""
    with store.reading() as tx:
        references = stored_stations(tx).references
        found, latest = read_faults(tx, period), work.horizon(tx)
    worded = [
        Faulty(**vars(fault), description=describe(fault, store.variables[fault.variable], latest))
        for fault in found
        if fault.station not in references
    ]
    return sorted(worded, key=lambda fault: fault.end, reverse=True)


def _stale(network: Network, store: NetworkStore, latest: datetime | None, as_of: datetime) -> Iterator[Alarm]:
    limit = as_of - timedelta(hours=network.health.stale_hours)
    if network.step_minutes > 60:  # the next value is not due before its interval has ended
        limit -= network.step + until_end(network.step)
    if latest is None:
        yield Alarm("stale_feed", "No observation has been stored. Check that the sources hold data.")
    elif latest < limit:
        yield Alarm("stale_feed", f"The latest observation is of {_ago(latest, as_of)}. Check the feed.")
    else:
        # A folder may hold nothing but history, so only the other kinds must each keep delivering.
        for name in (name for name, source in network.named_sources.items() if source.kind != "files"):
            own = deliveries.watermark(store, name)
            if own and own < limit:
                yield Alarm("stale_feed", f'The latest observation from "{name}" is of {_ago(own, as_of)}. Check it.')


def _failed_deliveries(store: NetworkStore) -> Iterator[Alarm]:
    failures = pulls.read_failures(store)
    for failure in failures[:_NAMED]:
        name, message = failure.name or failure.source, failure.message
        yield Alarm(
            "failed_delivery", f"Not stored: {message}" if name in message else f"Not stored: {name}: {message}"
        )
    if len(failures) > _NAMED:
        yield Alarm("failed_delivery", f"Not stored: {len(failures) - _NAMED:,} more, listed in the table failures.")


def _missed_run(last: datetime | None, expires: datetime | None, as_of: datetime) -> Iterator[Alarm]:
    if last is None or expires is None:
        yield Alarm("missed_run", "No night has been run. Start one with `mcweather run`, or from Airflow.")
    elif as_of > expires:
        yield Alarm("missed_run", f"The last night's run was that of {_ago(last, as_of)}. Check the scheduler.")


def _drift(network: Network, store: NetworkStore, as_of: datetime) -> Iterator[Alarm]:
    if network.holdouts and (night := latest_night(store, as_of)):
        read = partial(read_scores, store, night - timedelta(RECORD_NIGHTS), until=night)
        # Stations are judged by the network's own method alone.
        baselines = (read(pooled=["gap", "station"], method=name) for name in BASELINES if name != network.method)
        history = pd.concat([read(pooled=["gap"], method=network.method), *baselines], ignore_index=True)
        for drift in find_drift(history, method=network.method, table=store.variables):
            yield Alarm("drift", drift.message)


def _station_notes(sensors: pd.DataFrame, sites: Stations, open_sites: Stations) -> Iterator[str]:
    reporting = set(sensors["station"])
    unheard = sorted(set(open_sites.ids) - reporting)
    if note := unlisted(reporting, sites.ids):
        yield note
    if unheard:
        yield f"In the station list, but never heard from: {format_list(unheard, _NAMED, quoted=False)}."
    for variable, own in sensors.groupby("variable"):
        if lacking := sorted(reporting - set(own["station"])):
            yield f"{variable} is not measured, and so not filled, at {format_list(lacking, _NAMED, quoted=False)}."


def _unfilled(network: Network, store: NetworkStore, latest: datetime) -> Iterator[str]:
    with store.reading() as tx:
        counts = stretches.count_steps(tx, Reason.NEEDS_AUTOENCODER, latest - timedelta(network.refill_days))
    for variable, steps in counts.items():
        yield f"{steps:,} values of {variable} need the autoencoder. Install the extra that is named autoencoder."


def _ago(time: datetime, now: datetime) -> str:
    hours = (now - time) / timedelta(hours=1)
    return f"{time:%Y-%m-%d %H:%M} UTC, " + (f"{hours:.0f} hours ago" if hours < 72 else f"{hours / 24:,.0f} days ago")
