"""Bring the archive and the report into line with the store."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pandas as pd

from mcweather.config import Network
from mcweather.core.times import ALL_TIME, Period, now
from mcweather.evaluation.drift import RECORD_NIGHTS
from mcweather.outputs.archive import month_slots, publish_month, withdraw_month
from mcweather.outputs.export import check_output
from mcweather.outputs.manifest import read_manifest
from mcweather.outputs.provenance import RUN_COLUMNS, Provenance
from mcweather.pipeline import health
from mcweather.pipeline.stored import open_store, settings_in_use, stored_part
from mcweather.report.html import write_report
from mcweather.sources.registry import open_source
from mcweather.store import runs, series, work
from mcweather.store.network import NetworkStore
from mcweather.store.scores import read_scores
from mcweather.store.stations import read_stations


def provenance(network: Network, store: NetworkStore) -> Provenance:
    def origins(ids: list[int]) -> pd.DataFrame:
        return pd.DataFrame(
            [(run.id, run.started_at, run.version, run.settings) for run in runs.read_named(store, ids)],
            columns=RUN_COLUMNS,
        )

    described = network.attributes.model_dump() | {"credit": _credit(network)}
    return Provenance(network.name, variables=store.variables, stations=read_stations(store), runs=origins, **described)


def publish_archive(network: Network, store: NetworkStore, run: int, only: Collection[pd.Period]) -> list[Path]:
    """Publish those months that have changed, have left the refill window, or have no file. Returns the new files."""
    with store.reading() as tx:
        held, months, unfinished = series.covered_period(tx), work.months(tx), work.unsettled(tx, run)
    current, origin, files = read_manifest(network.archive).current, provenance(network, store), []
    for month, stale in (item for item in months.items() if item[0] in only):
        period, entry = month_slots(month, network.step), current.get(str(month))
        with store.reading() as tx:
            present = series.present(tx, period)["station"]
        if held is None or present.empty:
            if entry and entry.state != "withdrawn":
                withdraw_month(network.archive, month, network.name)
            continue
        final = period.end <= held.end - timedelta(network.refill_days) and not any(
            left.start <= period.end and period.start <= left.end for left in unfinished
        )
        is_current = (
            entry and entry.path and (network.archive / entry.path).exists() and (entry.state == "final" or not final)
        )
        if stale or not is_current:
            # A station that joins later is no reason for a new version of this month.
            own, read = replace(origin, stations=origin.stations.only(present)), series.reader(store, *period)
            new = publish_month(
                network.archive, month, read, own, final=final, first=held.start, last=held.end, step=network.step
            )
            files += [network.archive / str(new.path)] if new else []
            with runs.writing_as(store, run) as tx:
                work.mark_published(tx, month)
    return files


def write_network_report(network: Network, path: Path | None = None, wanted: Period = ALL_TIME) -> Path:
    check_output(path := path or network.report, list(dict.fromkeys([".html", ".htm", network.report.suffix])))
    with open_store(network) as store:
        return report_on(network, store, health.examine(network, store, now()), path, wanted)


def report_on(
    network: Network, store: NetworkStore, state: health.Health, path: Path, wanted: Period = ALL_TIME
) -> Path:
    """A period with no start is a week long."""
    period = stored_part(store, wanted)
    if wanted.start == ALL_TIME.start:
        period = Period(max(period.start, period.end - health.reported(network) + store.step), period.end)
    since = min(period.start, period.end - timedelta(RECORD_NIGHTS))
    (run,) = runs.read_runs(store, 1)
    facts = {
        "Network": network.name,
        "Run": f"{run.id} ({run.kind}, {run.state})",
        "Started": f"{run.started_at} UTC",
        "Version": f"mcweather {run.version}",
        "Method": network.method,
    }
    nightly, result, account = wanted == ALL_TIME, state.week, state.account
    if not nightly or result is None or result.indexes["time"][-1] != period.end:
        result = series.read_result(store, *period)
        account = health.account_of(network, store, result, period.end)
    write_report(
        path,
        result,
        account=account,
        title=network.attributes.title or network.name,
        settings=settings_in_use(network, store),
        scores=read_scores(store, since, until=period.end, pooled=["station"]),
        alarms=[alarm.message for alarm in state.alarms],
        notes=state.notes,
        provenance=facts,
        credit=_credit(network),
        nightly=nightly,
        expires=state.expires if nightly else None,
    )
    return path


def _credit(network: Network) -> str:
    credits = [network.attributes.credit, *(open_source(source, network.base).credit for source in network.sources)]
    return " ".join(dict.fromkeys(filter(None, credits)))
