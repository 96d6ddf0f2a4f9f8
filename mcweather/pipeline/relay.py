"""Take a backfill's periods through their steps, with any number of workers.

A period's check goes on from the earlier ones, and storing it can plan more. So those two steps are taken in turns,
by whoever is free, in an order that depends on the plan alone. Only the fills between them run side by side.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from mcweather.config import Network
from mcweather.core.parallel import MOST_PERIODS
from mcweather.core.progress import Progress, within
from mcweather.core.times import Period
from mcweather.errors import BusyError
from mcweather.outputs.archive import months_between
from mcweather.outputs.manifest import final_months
from mcweather.pipeline import running, turns
from mcweather.pipeline.period import PeriodRun
from mcweather.store import runs, series, work
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore

# A period that has killed so many workers in one step counts as failed, and the others go on.
MOST_TRIES = 3
# Stands in for the run's method in a fill that is sure to be done again. Its estimates are in the series meanwhile.
QUICK_METHOD = "grals"
_FILL_SECONDS = 3600
# Periods share this many locks, each of which is a file on SQLite. As it is prime, neighbours get different ones.
_CLAIMS = 61


@dataclass(frozen=True)
class Relay:
    network: Network
    store: NetworkStore
    run: runs.Run
    progress: Progress

    @classmethod
    def of(cls, network: Network, store: NetworkStore, run: int, progress: Progress) -> Self:
        with store.reading() as tx:
            return cls(network, store, runs.read_run(tx, run), progress)

    def advance(self, most: int | None = None) -> list[Period]:
        """Until this worker has filled `most` periods, or none is left. It waits only for workers that are running."""
        filled: list[Period] = []
        while True:
            while self._check_or_store():
                pass
            if len(filled) == most or not self._planned(work.DUE, *work.AHEAD):
                return filled
            if period := next(filter(self._fill, self._planned(work.CHECKED)), None):
                filled.append(period)
            else:
                time.sleep(turns.POLL_SECONDS)

    def turn(self) -> AbstractContextManager[None]:
        return turns.backfills_turn(self.store, self.run, lambda: self._tell("Waiting for the night"))

    def _check_or_store(self) -> bool:
        """Check ahead as far as is allowed, and only then store. False if the next step must wait for a fill."""
        with self.turn():
            ahead = [self._steps(*item) for item in self._planned(*work.AHEAD).items()]
            due = self._planned(work.DUE)
            # The latest period is never filled again, so all that it can learn from is stored first.
            ready = [period for period in due if period.end != self.run.end_time] or ([] if ahead else list(due))
            ready = [period for period in ready if all(period != steps.period for steps in ahead)]
            if ready and len(ahead) < MOST_PERIODS:
                self._check(self._steps(ready[0], due[ready[0]]), ahead)
            elif not ahead:  # the long outages that have ended come last, for the same reason
                with self._writing() as tx:
                    return work.resume(tx, self.run.id)
            elif ahead[0].period in self._planned(work.FILLED):
                self._store(ahead[0])
            else:
                return False
        return True

    def _check(self, steps: PeriodRun, ahead: Sequence[PeriodRun]) -> None:
        self._tell(f"Checking {running.days(steps.period)}")
        # A worker may still be filling it from the check that a night has made void.
        with self._claim(steps.period, _FILL_SECONDS):
            steps.files.remove()
            checked = self._try(steps.period, work.DUE, partial(steps.gaps, ahead))
            self._move(steps.period, work.DUE, work.CHECKED if checked else work.FAILED)

    def _fill(self, period: Period) -> bool:
        """False if another worker has it."""
        with ExitStack() as claim:
            try:
                claim.enter_context(self._claim(period, 0))
            except BusyError:
                return False
            if not (names := self._planned(work.CHECKED).get(period)):
                return False
            self._try(period, work.CHECKED, partial(self._fill_units, self._steps(period, names)))
            self._move(period, work.CHECKED, work.FILLED)
        return True

    def _fill_units(self, steps: PeriodRun) -> None:
        again, quick = set(self._to_be_refilled(steps)), replace(steps, method=QUICK_METHOD)
        with self.store.reading() as tx:
            shares = work.share_done(tx, self.run.id), work.share_done(tx, self.run.id, steps.period)
        fills = []
        for unit in steps.graphs():
            # Variables that must agree come from one method.
            alone = not steps.leaders(unit["variable"])
            fills.append(partial((quick if alone and unit["variable"] in again else steps).fill, unit))
        running.fill_units(steps.period, fills, within(self.progress, *shares))

    def _to_be_refilled(self, steps: PeriodRun) -> list[str]:
        """The variables that storing the period will plan again, as a long outage in it has ended."""
        period, outages = steps.period, steps.outages()
        months = set(map(str, months_between(*period, self.store.step)))
        # A final month could be spared the second fill.
        if period.end == self.run.end_time or months & final_months(self.network.archive):
            return []
        with self.store.reading() as tx:
            return [
                name
                for name in work.first_timers(tx, self.run.id, period)
                if name in steps.variables
                and any(start <= period.end and period.start <= end for start, end in outages.newly_ended(tx, name))
            ]

    def _store(self, steps: PeriodRun) -> None:
        self._tell(f"Storing {running.days(steps.period)}")
        self._try(steps.period, work.FILLED, steps.commit)
        self._move(steps.period, work.FILLED, work.FAILED)  # the variables that were not stored
        steps.files.remove()

    def _try(self, period: Period, state: str, step: Callable[[], Any]) -> Any:
        with self._writing() as tx:
            tries = work.count_try(tx, self.run.id, period, state)
        return running.attempt(step) if 0 < tries <= MOST_TRIES else None

    def _move(self, period: Period, state: str, to: str) -> None:
        with self._writing() as tx:
            work.move(tx, self.run.id, period, state, to)

    def _claim(self, period: Period, wait_seconds: float) -> AbstractContextManager[None]:
        return self.store.lock(f"fill {period.end.toordinal() % _CLAIMS}", wait_seconds=wait_seconds)

    def _steps(self, period: Period, variables: Sequence[str]) -> PeriodRun:
        return PeriodRun.of(self.network, self.store, self.run, period, variables)

    def _planned(self, *states: str) -> work.Plan:
        with self.store.reading() as tx:
            return work.planned(tx, self.run.id, *states)

    def _tell(self, label: str) -> None:
        with self.store.reading() as tx:
            share = work.share_done(tx, self.run.id)
        self.progress(label, share)

    @contextmanager
    def _writing(self) -> Iterator[Transaction]:
        """Never at once with a night's planning, which changes the same rows."""
        with runs.writing_as(self.store, self.run.id) as tx:
            series.hold(tx)
            yield tx
