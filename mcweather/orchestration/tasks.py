"""What each Airflow task calls. The steps are imported only when a task runs, so that DAG files parse at once."""

import inspect
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypedDict

from airflow.sdk import PokeReturnValue, conf, get_current_context
from airflow.sdk.exceptions import AirflowFailException

from mcweather.config import Network
from mcweather.core.progress import Pace, Progress
from mcweather.core.times import Period, parse_period
from mcweather.errors import McweatherError, SourceError, StoreError

if TYPE_CHECKING:
    from mcweather.pipeline.ingest import Ingested
    from mcweather.pipeline.summary import Summary

log = logging.getLogger(__name__)


class Backfill(TypedDict):
    """With where its pace is measured from, so that each task can tell the time left."""

    run: int
    share: float
    since: float


def bound(step: Callable[..., Any], network: Network) -> Callable[..., Any]:
    """`step` for one network, whose settings thus stay out of Airflow's database. Hopeless errors are not retried."""

    @wraps(step)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return step(network, *arguments, **named)
        except StoreError, SourceError:
            raise
        except McweatherError as error:
            raise AirflowFailException(str(error)) from None

    signature = inspect.signature(step)
    call.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    return call


def ingest(network: Network) -> dict[str, int]:
    """A delivery that fails is an alarm of the health DAG, and is tried again by the next ingestion."""
    from mcweather.pipeline.ingest import ingest

    return _counted(ingest(network, _due()))


def begin(network: Network) -> int:
    """Take the network, and plan the periods to fill."""
    from mcweather.pipeline import night

    return night.begin(network, _due(), _owner())


def catch_up(network: Network, run: int) -> None:
    """Fill what late data or downtime has left before the latest period."""
    from mcweather.pipeline import night

    night.catch_up(network, run, _logged(Pace()))


def gaps(network: Network, run: int) -> dict[str, int]:
    """Check the observations, and count each variable's gaps."""
    return _step(network, run, "gaps") or {}


def graphs(network: Network, run: int) -> list[Any]:
    """Divide the stations' graph into groups."""
    return _step(network, run, "graphs") or []


def fill(network: Network, run: int, unit: Any) -> None:
    """Fill one variable at one group of stations."""
    get_current_context()["unit_name"] = f"{unit['variable']} {unit['group']}"  # type: ignore[typeddict-unknown-key]
    _step(network, run, "fill", unit)


def score(network: Network, run: int) -> None:
    """Measure the error on holdouts."""
    _step(network, run, "score")


def publish(network: Network, run: int | None) -> dict[str, Any]:
    """Store every variable that was filled, and write the archive and the report."""
    from mcweather.pipeline import night

    return _published(partial(night.publish, network, _begun(run)))


def verdict(summary: dict[str, Any]) -> None:
    """Fail if any part of the run has."""
    if summary["failed"]:
        raise AirflowFailException(f"Failed: {', '.join(summary['failed'])}. The log of the task before says why.")


def health(network: Network) -> None:
    """As `mcweather status`."""
    from mcweather.pipeline.health import assess

    state = assess(network, _due())
    for line in state.account.lines() if state.account else ():
        log.warning("%s", line)
    if state.alarms:
        causes = "".join(f"\n{alarm.message}" for alarm in state.alarms)
        raise AirflowFailException(f'Network "{network.name}" needs attention:{causes}')


def begin_backfill(network: Network) -> Backfill:
    """Pull the period, and plan its filling."""
    from mcweather.pipeline import backfill

    params = get_current_context()["params"]
    period = parse_period(params["start"], params["end"], network.step)
    run, ingested = backfill.begin(network, period, _owner(), reread=params["reread"])
    log.info("%s", _counted(ingested))
    return Backfill(run=run, share=backfill.outlook(network, run)[1], since=time.time())


def divide(network: Network, begun: Backfill | None) -> list[int]:
    """How many periods each mapped task is to fill: one, unless Airflow allows too few tasks."""
    from mcweather.pipeline import backfill

    periods, most = backfill.outlook(network, _begun(begun)["run"])[0], conf.getint("core", "max_map_length")
    return [len(range(first, periods, most)) for first in range(min(periods, most))]


def fill_periods(network: Network, begun: Backfill, periods: int) -> PokeReturnValue:
    """Fill the next periods that no other worker has, and store those whose turn has come."""
    from mcweather.pipeline import backfill, running

    context: Any = get_current_context()
    context["unit_name"] = "no period"
    with _unless_nights_turn() as outcome:
        if filled := backfill.fill(network, begun["run"], periods, _logged(Pace(begun["share"], begun["since"]))):
            context["unit_name"] = running.days(Period(filled[0].start, filled[-1].end))
    return outcome


def publish_backfill(network: Network, begun: Backfill | None) -> PokeReturnValue:
    """Fill what the mapped tasks have left, and write the archive and the report."""
    from mcweather.pipeline import backfill

    begun = _begun(begun)
    progress = _logged(Pace(begun["share"], begun["since"]))
    with _unless_nights_turn() as outcome:
        outcome.xcom_value = _published(partial(backfill.publish, network, begun["run"], progress=progress))
    return outcome


def retune(network: Network) -> None:
    """The nights adopt what it finds only if that wins on the test weeks."""
    from mcweather.pipeline.evaluate import retune

    log.info("%s", retune(network, _due()))


def _step(network: Network, run: int, name: str, *arguments: Any) -> Any:
    """The step of that name in the run's latest period, if it has one left."""
    from mcweather.pipeline import night

    with night.latest_period(network, run) as period:
        return getattr(period, name)(*arguments) if period else None


def _counted(outcome: Ingested) -> dict[str, int]:
    for message in [*outcome.failures.values(), *outcome.notes]:
        log.warning("%s", message)
    return {"deliveries": outcome.stored, "values": outcome.values, "failures": len(outcome.failures)}


def _begun[Begun](run: Begun | None) -> Begun:
    if run is None:
        raise AirflowFailException("The run never began. The log of the first failed task says why.")
    return run


def _published(publish: Callable[[], Summary]) -> dict[str, Any]:
    from mcweather.pipeline.summary import RunFailed

    try:
        return _announce(publish())
    except RunFailed as failed:
        if "archive" in failed.summary.failures:  # worth a retry, and not to be announced
            raise StoreError(str(failed)) from None
        return _announce(failed.summary)


@contextmanager
def _unless_nights_turn() -> Iterator[PokeReturnValue]:
    """A sensor's outcome. One that is not done gives up its slot, and is started again."""
    from mcweather.pipeline.turns import NightsTurn

    outcome = PokeReturnValue(is_done=True)
    try:
        yield outcome
    except NightsTurn as turn:
        log.info("%s", turn)
        outcome.is_done = False


def _owner() -> str:
    return f"airflow:{get_current_context()['dag'].dag_id}"


def _due() -> datetime:
    """Always set, unlike the logical date; and a cron schedule's data interval is empty."""
    return get_current_context()["dag_run"].run_after


def _announce(summary: Summary) -> dict[str, Any]:
    """Log a summary, and tell the asset's consumers where to look."""
    content = summary.as_dict() | {"failed": list(summary.failures)}
    log.info("Run %s, %s to %s: %s", summary.run, summary.start, summary.end, summary.counts)
    for message in [*(f"{subject}: {cause}" for subject, cause in summary.failures.items()), *summary.alarms]:
        log.warning("%s", message)
    references: dict[str, Any] = {key: content[key] for key in ("run", "start", "end", "files", "failed")}
    context = get_current_context()
    for asset in context["outlets"]:
        context["outlet_events"][asset].extra = references
    return references


def _logged(pace: Pace) -> Progress:
    return lambda label, share: log.info("%s", pace.line(label, share))
