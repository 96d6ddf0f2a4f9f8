"""The steps of a night. Each opens the store itself and takes only the run's number, so each can be a task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from mcweather.config import Network
from mcweather.errors import BusyError, InputError, McweatherError, StoreError
from mcweather.methods.base import load_method
from mcweather.parallel import in_parallel
from mcweather.pipeline import health, outputs, planning, workspace
from mcweather.pipeline.access import Progress, describe, open_store, quiet, settings_in_use
from mcweather.pipeline.ingest import Ingested, ingest
from mcweather.pipeline.stages import SCORING, Stages, Unit, settings_text
from mcweather.pipeline.summary import RunFailed, Summary, summarise
from mcweather.store import runs, work
from mcweather.store.network import NetworkStore
from mcweather.store.sensors import ALL_TIME
from mcweather.times import Period, ceil, utc

# Long enough for `status`, which tries the run lock to see whether a run is alive.
_LOCK_SECONDS = 1


def run_night(
    network: Network, as_of: datetime | None = None, progress: Progress | None = None, *, take_over: bool = False
) -> Summary:
    """Every step in turn, in this process."""
    progress = progress or quiet
    with open_store(network) as store, store.lock("run", wait_seconds=_LOCK_SECONDS):
        ingested = ingest(network, as_of, progress=progress)
        run = _begin(network, store, utc(as_of), take_over=take_over)
        return _complete(network, store, run, ingested, progress)


def backfill(
    network: Network,
    start: datetime | None = None,
    end: datetime | None = None,
    progress: Progress | None = None,
    *,
    reread: bool = False,
) -> Summary:
    """Pull and refill a period, by default the whole record. Asked for the same again after a failure, it resumes."""
    progress = progress or quiet
    wanted = Period(ceil(utc(start or ALL_TIME.start), network.step), utc(end or ALL_TIME.end))
    if wanted.start > wanted.end:
        raise InputError(f"The period {wanted} ends before it starts. Swap the two.")
    request = f"{wanted.start if start else 'the start'} to {wanted.end if end else 'the end'}"
    with open_store(network) as store, store.lock("run", wait_seconds=_LOCK_SECONDS):
        same = {"request": request, "settings": settings_text(network, settings_in_use(network, store))}
        resumes = not reread and any(
            last["state"] != "succeeded" and same.items() <= last.items()
            for last in runs.read_runs(store, 1, kind="backfill")
        )
        ingested = Ingested()
        if not resumes:
            ingested = ingest(network, min(wanted.end, utc()), since=start, reread=reread, progress=progress)
        run = _begin(network, store, utc(), request=request, wanted=None if resumes else wanted)
        return _complete(network, store, run, ingested, progress)


def begin(network: Network, as_of: datetime | None = None, owner: str = "tasks") -> int:
    """Plan a run whose steps are separate tasks, and hold the network for it. The same `owner` may take over."""
    with open_store(network) as store, store.lock("run", wait_seconds=_LOCK_SECONDS):
        return _begin(network, store, utc(as_of), owner=owner)


def catch_up(network: Network, run: int, progress: Progress = quiet) -> None:
    """Fill and store every period but the latest. A variable that fails is left for `publish` to report."""
    with open_store(network) as store:
        record, planned = _state(store, run)
        earlier = [period for period in planned if period != _latest(record)]
        for number, period in enumerate(earlier):
            stages = Stages.of(network, store, record, period, planned[period])
            _fill_period(stages, _within(progress, number / len(earlier), (number + 1) / len(earlier)))
            stages.commit()
            stages.files.remove()


def check(network: Network, run: int) -> dict[str, int]:
    """Check the latest period's observations, and count each variable's gaps."""
    with _latest_stages(network, run) as stages:
        return stages.check() if stages else {}


def plan(network: Network, run: int) -> list[Unit]:
    """The units to fill; none when nothing is new."""
    with _latest_stages(network, run) as stages:
        return stages.divide() if stages else []


def fill_unit(network: Network, run: int, unit: Unit) -> None:
    with _latest_stages(network, run) as stages:
        if stages:
            stages.fill(unit)


def score(network: Network, run: int) -> None:
    """Store the night's holdout scores, if it has reached the trailing week."""
    with _latest_stages(network, run) as stages:
        if stages:
            with stages.store.reading() as tx:
                is_due = SCORING in runs.failures(tx, run)
            if is_due:
                stages.score()


def publish(network: Network, run: int, ingested: Ingested | None = None, progress: Progress = quiet) -> Summary:
    """Store what was filled, bring the archive and the report up to date, and close the run.

    Raises RunFailed afterwards if any part of the run has failed. It can be tried again.
    """
    with open_store(network) as store:
        progress("Storing the series", 0)
        with _closed_on_error(store, run), _latest_stages(network, run) as stages:
            if stages:
                stages.commit()
        failures = _failures(store, run)
        files = []
        progress("Publishing the archive", 0.3)
        try:
            files = outputs.publish_archive(network, store, run)
        except BusyError:
            raise
        except Exception as error:
            failures["archive"] = describe(error)
        record = _close(store, run, failures)
        progress("Writing the report", 0.7)
        state = health.examine(network, store, record["due_at"])
        try:
            files += outputs.write_nightly_report(network, store, state)
        except Exception as error:
            failures["report"] = describe(error)
            record = _close(store, run, failures)
        summary = summarise(network, store, record, ingested or Ingested(), failures, files, state)
    if failures:
        raise RunFailed(summary)
    workspace.clear(network.work, up_to=run)
    return summary


def _begin(
    network: Network,
    store: NetworkStore,
    as_of: datetime,
    *,
    owner: str | None = None,
    take_over: bool = False,
    request: str | None = None,
    wanted: Period | None = None,
) -> int:
    settings = settings_in_use(network, store)
    load_method(network.method, settings.options.get(network.method))  # refuses bad options before any work
    text = settings_text(network, settings)
    kind = "backfill" if request else "night"
    with store.writing() as tx:
        run = runs.open_run(
            tx, store, owner=owner, take_over=take_over, kind=kind, request=request, due_at=as_of, settings=text
        )
        watermark = planning.plan(tx, network, as_of, text, wanted)
        if periods := list(work.planned(tx)):
            runs.set_periods(tx, run, min(periods).start, periods[-1])
            if network.holdouts and kind == "night" and periods[-1].end == watermark:
                runs.set_failure(tx, run, SCORING, "It did not finish.")
    workspace.clear(network.work)
    return run


def _complete(network: Network, store: NetworkStore, run: int, ingested: Ingested, progress: Progress) -> Summary:
    with _closed_on_error(store, run):
        periods = len(_state(store, run)[1])
        # Scoring costs about as much as filling a period, and publishing half that.
        total = periods + 1.5
        catch_up(network, run, _within(progress, 0, (periods - 1) / total))
        with _latest_stages(network, run) as stages:
            if stages and _fill_period(stages, _within(progress, (periods - 1) / total, periods / total)):
                progress("Scoring on holdouts", periods / total)
                _attempt(partial(score, network, run))
    return publish(network, run, ingested, _within(progress, (periods + 1) / total, 1))


def _fill_period(stages: Stages, progress: Progress) -> bool:
    """False if the period could not even be checked."""
    days = f"{stages.period.start:%Y-%m-%d} to {stages.period.end:%Y-%m-%d}"
    progress(f"Checking {days}", 0)
    units = (_attempt(stages.check) and _attempt(stages.divide)) or []
    progress(f"Filling {days}", 1 / (len(units) + 1))
    # Set for all threads at once, or the first unit to finish would lift the limit for the others.
    with threadpool_limits(1):
        for number, _ in enumerate(in_parallel(_attempt, [partial(stages.fill, unit) for unit in units])):
            progress(f"Filling {days}", (number + 2) / (len(units) + 1))
    return bool(units)


def _attempt(stage: Callable[[], Any]) -> Any:
    """Go on after a failure, which the stage has recorded, unless it is the store that has failed."""
    try:
        return stage()
    except StoreError:
        raise
    except Exception:
        return None


def _within(progress: Progress, start: float, end: float) -> Progress:
    return lambda label, share: progress(label, start + share * (end - start))


def _state(store: NetworkStore, run: int) -> tuple[dict[str, Any], dict[Period, list[str]]]:
    with runs.writing_as(store, run) as tx:
        return runs.read_run(tx, run), work.planned(tx)


def _latest(record: dict[str, Any]) -> Period:
    return Period(record["last_period_time"], record["end_time"])


@contextmanager
def _latest_stages(network: Network, run: int) -> Iterator[Stages | None]:
    with open_store(network) as store:
        record, planned = _state(store, run)
        period = _latest(record)
        yield Stages.of(network, store, record, period, planned[period]) if period in planned else None


def _failures(store: NetworkStore, run: int) -> dict[str, str]:
    """Judged by what is still to do, so that a step that died without a word counts too."""
    with store.reading() as tx:
        causes = runs.failures(tx, run)
        left = [name for names in work.planned(tx).values() for name in names]
    return {name: causes.get(name, "It did not finish.") for name in [*left, *causes.keys() & {SCORING}]}


def _close(store: NetworkStore, run: int, failures: dict[str, str]) -> dict[str, Any]:
    with runs.writing_as(store, run) as tx:
        error = "\n".join(f"{subject}: {message}" for subject, message in failures.items())
        runs.close_run(tx, run, "failed" if failures else "succeeded", error or None)
        return runs.read_run(tx, run)


@contextmanager
def _closed_on_error(store: NetworkStore, run: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(McweatherError):  # if the database is gone, the next run closes this one
            _close(store, run, {"run": describe(error)})
        raise
