"""A night's run: in one process, or as tasks that each open the store and take only the run's number."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import pandas as pd

from mcweather.config import Network
from mcweather.core.progress import Progress, quiet, within
from mcweather.core.times import Period, now, utc
from mcweather.outputs.archive import months_between
from mcweather.pipeline import running, turns
from mcweather.pipeline.ingest import Ingested, ingest
from mcweather.pipeline.period import PeriodRun
from mcweather.pipeline.stored import open_store
from mcweather.pipeline.summary import Summary
from mcweather.store import runs, work
from mcweather.store.network import NetworkStore


def run_night(
    network: Network, as_of: datetime | None = None, progress: Progress | None = None, *, take_over: bool = False
) -> Summary:
    """Every step in turn, in this process."""
    progress = progress or quiet
    with open_store(network) as store, turns.alone(store, "night"):
        ingested = ingest(network, as_of, progress=progress)
        run = _begin(network, store, as_of, None, take_over)
        return _complete(network, store, run, ingested, progress)


def begin(network: Network, as_of: datetime | None = None, owner: str = "tasks") -> int:
    """Plan a run whose steps are separate tasks, and hold the network for it. The same `owner` may take over."""
    with open_store(network) as store, turns.alone(store, "night"):
        return _begin(network, store, as_of, owner, False)


def catch_up(network: Network, run: int, progress: Progress = quiet, failed: Mapping[Period, list[str]] = {}) -> None:
    """Fill and store every period but the latest, and those that they turn out to affect.

    A variable that fails is left for `publish` to report.
    """
    tried = {(period, name) for period, names in failed.items() for name in names}
    with open_store(network) as store:
        while True:
            record, planned = _state(store, run)
            planned.pop(Period(record.last_period_time, record.end_time), None)  # type: ignore[arg-type]
            due = {period: [name for name in names if (period, name) not in tried] for period, names in planned.items()}
            if not (left := [period for period in due if due[period]]):
                return
            done, period = len({period for period, _ in tried}), left[0]
            tried |= {(period, name) for name in due[period]}
            steps = PeriodRun.of(network, store, record, period, due[period])
            _check_and_fill(steps, within(progress, done / (done + len(left)), (done + 1) / (done + len(left))))
            steps.commit()
            steps.files.remove()


def publish(network: Network, run: int, ingested: Ingested | None = None, progress: Progress = quiet) -> Summary:
    """Store what was filled, bring the archive and the report up to date, and close the run.

    Raises RunFailed afterwards if any part of the run has failed. It can be tried again.
    """
    with open_store(network) as store, turns.turn(store):
        progress("Storing the series", 0)
        with running.closed_on_error(store, run), latest_period(network, run) as steps:
            if steps:
                failed = _state(store, run)[1]
                steps.commit()
                catch_up(network, run, within(progress, 0, 0.15), failed)
            # The long outages that have ended come last, when all that they can learn from is stored.
            with runs.writing_as(store, run) as tx:
                failed = work.planned(tx, run)
                work.resume(tx, run)
            catch_up(network, run, within(progress, 0.15, 0.3), failed)
        progress("Publishing the archive", 0.3)
        failures = running.failures_of(store, run)
        files = running.archive(network, store, run, _own_months(store, run), failures)
        progress("Writing the report", 0.7)
        return running.finish(network, store, run, ingested or Ingested(), failures, files)


def _begin(network: Network, store: NetworkStore, as_of: datetime | None, owner: str | None, take_over: bool) -> int:
    with turns.turn(store):
        beside = turns.make_way(store, "night", owner, take_over=take_over)
        return running.start(network, store, utc(as_of or now()), owner, beside=beside)


def _complete(network: Network, store: NetworkStore, run: int, ingested: Ingested, progress: Progress) -> Summary:
    with running.closed_on_error(store, run):
        periods = len(_state(store, run)[1])
        # Scoring costs about as much as filling a period, and publishing half that.
        total = periods + 1.5
        catch_up(network, run, within(progress, 0, (periods - 1) / total))
        with latest_period(network, run) as steps:
            if steps and _check_and_fill(steps, within(progress, (periods - 1) / total, periods / total)):
                progress("Scoring on holdouts", periods / total)
                running.attempt(steps.score)
    return publish(network, run, ingested, within(progress, (periods + 1) / total, 1))


def _check_and_fill(steps: PeriodRun, progress: Progress) -> bool:
    """False if the period could not even be checked."""
    progress(f"Checking {running.days(steps.period)}", 0)
    units = (running.attempt(steps.gaps) and running.attempt(steps.graphs)) or []
    running.fill_units(steps.period, [partial(steps.fill, unit) for unit in units], progress)
    return bool(units)


def _own_months(store: NetworkStore, run: int) -> set[pd.Period]:
    """All but those that are only a backfill's, which publishes each once when it is done."""

    def months_of(number: int) -> set[pd.Period]:
        periods = work.planned(tx, number, work.DONE, *work.LEFT)
        return {month for period in periods for month in months_between(*period, store.step)}

    with store.reading() as tx:
        others = [months_of(other.id) for other in runs.current(tx) if other.id != run and other.state == "running"]
        return set(work.months(tx)).difference(*others) | months_of(run)


def _state(store: NetworkStore, run: int) -> tuple[runs.Run, dict[Period, list[str]]]:
    with runs.writing_as(store, run) as tx:
        return runs.read_run(tx, run), work.planned(tx, run)


@contextmanager
def latest_period(network: Network, run: int) -> Iterator[PeriodRun | None]:
    """None once it is stored, or if nothing was new."""
    with open_store(network) as store:
        record, planned = _state(store, run)
        latest = (period for period in planned if period == (record.last_period_time, record.end_time))
        yield next((PeriodRun.of(network, store, record, period, planned[period]) for period in latest), None)
