"""A backfill: in one process, or as tasks that each take only the run's number."""

from mcweather import __version__
from mcweather.config import Network
from mcweather.core.progress import Progress, quiet, within
from mcweather.core.times import ALL_TIME, Period, ceil, now
from mcweather.pipeline import running, turns
from mcweather.pipeline.ingest import Ingested, ingest
from mcweather.pipeline.period import settings_text
from mcweather.pipeline.relay import Relay
from mcweather.pipeline.stored import open_store, settings_in_use
from mcweather.pipeline.summary import Summary
from mcweather.pipeline.workspace import Workspace
from mcweather.store import runs, work
from mcweather.store.network import NetworkStore

# The periods' share of a backfill's time. The rest is the archive's.
_FILLING = 0.95
_MONTHS_A_TURN = 6


def run_backfill(
    network: Network, wanted: Period = ALL_TIME, progress: Progress | None = None, *, reread: bool = False
) -> Summary:
    """Pull and refill a period, by default the whole record. Asked for the same again after a failure, it resumes."""
    progress = progress or quiet
    with open_store(network) as store, turns.alone(store, "backfill"):
        run, ingested = _begin(network, store, wanted, None, reread, progress)
        return publish(network, run, ingested, progress)


def begin(network: Network, wanted: Period, owner: str, *, reread: bool = False) -> tuple[int, Ingested]:
    """Pull the period, and plan a run whose steps are separate tasks."""
    with open_store(network) as store, turns.alone(store, "backfill"):
        return _begin(network, store, wanted, owner, reread, quiet)


def outlook(network: Network, run: int) -> tuple[int, float]:
    """How many periods wait to be filled, and what share of the backfill is done. Those may lead to further ones."""
    with open_store(network) as store, runs.writing_as(store, run) as tx:
        return len(work.planned(tx, run, work.DUE, work.CHECKED)), _FILLING * work.share_done(tx, run)


def fill(network: Network, run: int, periods: int, progress: Progress = quiet) -> list[Period]:
    """Fill the next so many periods, beside any other workers. Returns which they were."""
    with open_store(network) as store:
        return Relay.of(network, store, run, within(progress, 0, _FILLING)).advance(periods)


def publish(network: Network, run: int, ingested: Ingested | None = None, progress: Progress = quiet) -> Summary:
    """Fill what is left, bring the archive and the report up to date, and close the run.

    Raises RunFailed afterwards if any part of the run has failed. It can be tried again.
    """
    with open_store(network) as store:
        relay = Relay.of(network, store, run, within(progress, 0, _FILLING))
        with running.closed_on_error(store, run):
            relay.advance()
        with store.reading() as tx:
            months = list(work.months(tx))
        failures, files = running.failures_of(store, run), []
        for first in range(0, len(months), _MONTHS_A_TURN):
            progress(f"Publishing the archive from {months[first]}", _FILLING + (1 - _FILLING) * first / len(months))
            with relay.turn():
                files += running.archive(network, store, run, months[first : first + _MONTHS_A_TURN], failures)
        progress("Writing the report", 1)
        with relay.turn():
            return running.finish(network, store, run, ingested or Ingested(), failures, files)


def _begin(
    network: Network, store: NetworkStore, wanted: Period, owner: str | None, reread: bool, progress: Progress
) -> tuple[int, Ingested]:
    start = None if wanted.start == ALL_TIME.start else wanted.start
    wanted = Period(ceil(wanted.start, network.step), wanted.end)
    request = f"{wanted.start if start else 'the start'} to {'the end' if wanted.end == ALL_TIME.end else wanted.end}"
    # In one turn, or a night would take the years that are read for its own work.
    with turns.turn(store):
        turns.make_way(store, "backfill", owner)
        same = request, settings_text(network, settings_in_use(network, store))
        for last in () if reread else runs.read_runs(store, 1, kind="backfill"):
            if last.state != "succeeded" and (last.request, last.settings) == same:
                if (last.state, last.owner, last.version) == ("running", owner, __version__):
                    return _go_on(network, store, last.id), Ingested()
                return running.start(network, store, now(), owner, request=request), Ingested()
        ingested = ingest(network, min(wanted.end, now()), since=start, reread=reread, progress=progress)
        return running.start(network, store, now(), owner, request=request, wanted=wanted), ingested


def _go_on(network: Network, store: NetworkStore, run: int) -> int:
    """With a run that was killed, exactly where it stopped, unless its files are gone. What had failed is retried."""
    with runs.writing_as(store, run) as tx:
        folders = (Workspace.of(network.work, run, period).folder for period in work.planned(tx, run, *work.AHEAD))
        work.check_anew(tx, run, work.FAILED, *(() if all(folder.exists() for folder in folders) else work.AHEAD))
        work.forget_tries(tx, run)
    return run
