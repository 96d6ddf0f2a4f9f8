"""What a night and a backfill both do: start, fill a period's units, publish and finish."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from mcweather.config import Network
from mcweather.core.parallel import in_parallel
from mcweather.core.progress import Progress
from mcweather.core.times import Period
from mcweather.core.urls import without_secrets
from mcweather.errors import BusyError, McweatherError, StoreError
from mcweather.methods.base import load_method
from mcweather.pipeline import health, planning, publication, workspace
from mcweather.pipeline.ingest import Ingested
from mcweather.pipeline.period import SCORING, settings_text
from mcweather.pipeline.stored import settings_in_use
from mcweather.pipeline.summary import RunFailed, Summary, summarise
from mcweather.pipeline.turns import NightsTurn
from mcweather.store import runs, series, work
from mcweather.store.network import NetworkStore


def start(
    network: Network,
    store: NetworkStore,
    as_of: datetime,
    owner: str | None,
    *,
    beside: int | None = None,
    request: str | None = None,
    wanted: Period | None = None,
) -> int:
    """Open a run and plan its work. One with a `request` is a backfill."""
    settings = settings_in_use(network, store)
    load_method(network.method, settings.options.get(network.method))  # refuses bad options before any work
    text, kind = settings_text(network, settings), "backfill" if request else "night"
    with store.writing() as tx:
        run = runs.open_run(
            tx, store, beside=beside, owner=owner, kind=kind, request=request, due_at=as_of, settings=text
        )
        watermark = planning.plan(tx, store, network, runs.read_run(tx, run), wanted, beside)
        if periods := list(work.planned(tx, run)):
            runs.set_periods(tx, run, min(periods).start, periods[-1])
            if network.holdouts and kind == "night" and periods[-1].end == watermark:
                runs.set_scoring_due(tx, run, True)
    workspace.clear(network.work, keep=[beside] if beside else [])
    return run


def days(period: Period) -> str:
    return f"{period.start:%Y-%m-%d} to {period.end:%Y-%m-%d}"


def fill_units(period: Period, fills: Sequence[Callable[[], None]], progress: Progress) -> None:
    """The period's check counts as one more of them."""
    progress(f"Filling {days(period)}", 1 / (len(fills) + 1))
    # Set for all threads at once, or the first unit to finish would lift the limit for the others.
    with threadpool_limits(1):
        for number, _ in enumerate(in_parallel(attempt, fills)):
            progress(f"Filling {days(period)}", (number + 2) / (len(fills) + 1))


def attempt(step: Callable[[], Any]) -> Any:
    """Go on after a failure, which the step has recorded, unless it is the store that has failed."""
    try:
        return step()
    except StoreError:
        raise
    except Exception:
        return None


def failures_of(store: NetworkStore, run: int) -> dict[str, str]:
    """Judged by what is still to do, so that a step that died without a word counts too."""
    with store.reading() as tx:
        causes = runs.failures(tx, run)
        left = [name for names in work.planned(tx, run, work.DUE, work.FAILED).values() for name in names]
        left += [SCORING] if runs.read_run(tx, run).scoring_due else []
    return {name: causes.get(name, "It did not finish.") for name in left}


def archive(
    network: Network, store: NetworkStore, run: int, months: Collection[pd.Period], failures: dict[str, str]
) -> list[Path]:
    """Publish the months, or add to the `failures`. Returns the new files."""
    try:
        return publication.publish_archive(network, store, run, months)
    except BusyError:
        raise
    except Exception as error:
        failures["archive"] = without_secrets(error)
        return []


def finish(
    network: Network, store: NetworkStore, run: int, ingested: Ingested, failures: dict[str, str], files: list[Path]
) -> Summary:
    """Close the run and write the report. Raises RunFailed afterwards if any part of the run has failed."""
    record = _close(store, run, failures)
    with store.reading() as tx:
        current = runs.current(tx)
    # A backfill's report must not go back behind that of a night that ran meanwhile.
    state = health.examine(network, store, max(each.due_at for each in current if each.id >= run))
    try:
        report = [publication.report_on(network, store, state, network.report)] if series.extent(store) else []
    except Exception as error:
        report, failures["report"] = [], without_secrets(error)
        record = _close(store, run, failures)
    summary = summarise(network, store, record, ingested, failures, files + report, state)
    if failures:
        raise RunFailed(summary)
    workspace.clear(network.work, keep=[each.id for each in current if each.id != run])
    return summary


@contextmanager
def closed_on_error(store: NetworkStore, run: int) -> Iterator[None]:
    try:
        yield
    except NightsTurn:
        raise
    except Exception as error:
        with suppress(McweatherError):  # if the database is gone, the next run closes this one
            _close(store, run, {"run": without_secrets(error)})
        raise


def _close(store: NetworkStore, run: int, failures: dict[str, str]) -> runs.Run:
    with runs.writing_as(store, run) as tx:
        error = "\n".join(f"{subject}: {message}" for subject, message in failures.items())
        runs.close_run(tx, run, "failed" if failures else "succeeded", error or None)
        return runs.read_run(tx, run)
