"""What a run did, for a person to read."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from mcweather.config import Network
from mcweather.core.times import Period, as_json
from mcweather.errors import McweatherError
from mcweather.pipeline import health
from mcweather.pipeline.ingest import Ingested
from mcweather.store import series, work
from mcweather.store.network import NetworkStore
from mcweather.store.runs import Run


@dataclass(frozen=True)
class Summary:
    network: str
    run: int
    refilled: bool  # if not, nothing was new, and the counts are those of the trailing week
    start: datetime | None  # None while the network has no series
    end: datetime | None
    counts: dict[str, dict[str, int]]  # by variable and status
    deliveries: int
    values: int
    failures: dict[str, str]  # what failed the run
    alarms: list[str]  # what else needs a person, such as a delivery that could not be read
    visits: list[str]  # what is wrong with the stations now: a headline, then a line each
    faults: list[str]  # of sensors, in the trailing week
    notes: list[str]
    files: list[Path]

    def as_dict(self) -> dict[str, Any]:
        return as_json(asdict(self))


class RunFailed(McweatherError):
    """Part of a run failed. The rest was published, and the next run tries that part again."""

    def __init__(self, summary: Summary) -> None:
        causes = "".join(f"\n  {subject}: {message}" for subject, message in summary.failures.items())
        super().__init__(f'Run {summary.run} of network "{summary.network}" failed. The next one tries again.{causes}')
        self.summary = summary

    def __reduce__(self) -> tuple:
        return RunFailed, (self.summary,)


def summarise(
    network: Network,
    store: NetworkStore,
    run: Run,
    ingested: Ingested,
    failures: dict[str, str],
    files: list[Path],
    state: health.Health,
) -> Summary:
    with store.reading() as tx:
        worked = list(work.planned(tx, run.id, work.DONE, *work.LEFT))
    period = Period(min(worked).start, worked[-1].end) if worked else None
    if period is None and (held := series.extent(store)):
        period = Period(max(held.start, held.end - timedelta(network.refill_days) + network.step), held.end)
    return Summary(
        network=network.name,
        run=run.id,
        refilled=run.end_time is not None,
        start=period.start if period else None,
        end=period.end if period else None,
        counts=series.count_statuses(store, period) if period else {},
        deliveries=ingested.stored,
        values=ingested.values,
        failures=failures,
        alarms=[alarm.message for alarm in state.alarms if alarm.kind not in ("failed_run", "missed_run")],
        visits=state.visits,
        faults=list(map(str, state.faults)),
        notes=[*ingested.notes, *(run.notes or "").splitlines(), *state.notes],
        files=files,
    )
