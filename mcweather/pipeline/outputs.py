"""Bring the archive and the report into line with the store."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from mcweather import __version__
from mcweather.config import Network
from mcweather.errors import InputError
from mcweather.evaluation.drift import RECORD_NIGHTS
from mcweather.pipeline import health
from mcweather.pipeline.access import open_store, settings_in_use
from mcweather.report.html import write_report
from mcweather.sources.registry import open_source
from mcweather.store import runs, series, work
from mcweather.store.archive import month_end, publish_month
from mcweather.store.manifest import read_manifest
from mcweather.store.network import NetworkStore
from mcweather.store.provenance import RUN_COLUMNS, Provenance
from mcweather.store.scores import read_scores
from mcweather.store.sensors import first_and_last
from mcweather.store.stations import read_stations
from mcweather.times import Period, utc

REPORTED = timedelta(days=7)


def provenance(network: Network, store: NetworkStore) -> Provenance:
    def origins(ids: list[int]) -> pd.DataFrame:
        return pd.DataFrame([list(run.values()) for run in runs.read_origins(store, ids)], columns=RUN_COLUMNS)

    described = network.attributes.model_dump() | {"credit": _credit(network)}
    return Provenance(network.name, variables=store.variables, sites=read_stations(store), runs=origins, **described)


def publish_archive(network: Network, store: NetworkStore, run: int) -> list[Path]:
    """Publish each month that has changed, has left the refill window, or has no file. Returns the new files."""
    held = series.extent(store)
    if held is None:
        return []
    with store.reading() as tx:
        months, unfinished = work.months(tx), list(work.planned(tx))
    current = read_manifest(network.archive).current
    origin = provenance(network, store)
    files = []
    for month, stale in months.items():
        period = Period(utc(month.start_time) + network.step, utc(month_end(month)))
        final = period.end <= held.end - timedelta(network.refill_days) and not any(
            left.start <= period.end and period.start <= left.end for left in unfinished
        )
        entry = current.get(str(month))
        is_current = entry and (network.archive / str(entry.path)).exists() and (entry.state == "final" or not final)
        if stale or not is_current:
            files += _publish(network, store, month, period, held, origin, final)
            with runs.writing_as(store, run) as tx:
                work.mark_published(tx, month)
    return files


def write_network_report(
    network: Network,
    path: Path | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    as_of: datetime | None = None,
) -> Path:
    """The report on a period; by default, on the last week of the series."""
    with open_store(network) as store:
        period = _reported(store, start, end)
        if period is None:
            raise InputError(f'Network "{network.name}" has no series in that period. `mcweather run` makes one.')
        state = health.examine(network, store, utc(as_of))
        return _write(network, store, path or network.report, period, state, nightly=not (start or end))


def write_nightly_report(network: Network, store: NetworkStore, state: health.Health) -> list[Path]:
    """Writes nothing while the network has no series."""
    period = _reported(store, None, None)
    return [_write(network, store, network.report, period, state, nightly=True)] if period else []


def _publish(
    network: Network,
    store: NetworkStore,
    month: pd.Period,
    period: Period,
    held: Period,
    origin: Provenance,
    final: bool,
) -> list[Path]:
    with store.reading() as tx:
        present = first_and_last(tx, "series_values", period)["station"]
    if present.empty:
        return []
    # A station that joins later is no reason for a new version of this month.
    sites = origin.sites
    if sites is not None:
        origin = replace(origin, sites=sites[sites["station"].isin(present) & ~(sites["start"] > period.end)])
    read = series.reader(store, *period)
    entry = publish_month(network.archive, month, read, origin, final=final, first=held.start, last=held.end)
    return [network.archive / str(entry.path)] if entry else []


def _reported(store: NetworkStore, start: datetime | None, end: datetime | None) -> Period | None:
    held = series.extent(store)
    if held is None:
        return None
    last = min(utc(end or held.end), held.end)
    first = max(utc(start or last - REPORTED + store.step), held.start)
    return Period(first, last) if first <= last else None


def _write(
    network: Network, store: NetworkStore, path: Path, period: Period, state: health.Health, *, nightly: bool
) -> Path:
    since = min(period.start, period.end - timedelta(RECORD_NIGHTS))
    run = state.last_run or {}
    facts = {
        "Network": network.name,
        "Run": f"{run.get('id')} ({run.get('kind')}, {run.get('state')})",
        "Started": f"{run.get('started_at')} UTC",
        "Version": f"mcweather {run.get('version', __version__)}",
        "Method": network.method,
    }
    write_report(
        path,
        series.read_result(store, *period),
        title=network.attributes.title or network.name,
        settings=settings_in_use(network, store),
        scores=read_scores(store, since, until=period.end, pooled=["station"]),
        alarms=[alarm.message for alarm in state.alarms],
        notes=state.notes,
        provenance=facts,
        credit=_credit(network),
        nightly=nightly,
    )
    return path


def _credit(network: Network) -> str:
    credits = [network.attributes.credit, *(open_source(source, network.base).credit for source in network.sources)]
    return " ".join(dict.fromkeys(filter(None, credits)))
