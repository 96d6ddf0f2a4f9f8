"""The steps that one period of a run goes through, named as the night's tasks."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Self, TypedDict

import pandas as pd

from mcweather.background.settings import BackgroundSettings
from mcweather.config import Network
from mcweather.core.observations import Observations
from mcweather.core.result import FIELDS
from mcweather.core.runs import runs as find_runs
from mcweather.core.series import Series
from mcweather.core.times import Period, until_end
from mcweather.core.urls import without_secrets
from mcweather.errors import BusyError, McweatherError
from mcweather.evaluation.draw import score_holdouts
from mcweather.filling.api import fill_checked, station_groups
from mcweather.filling.consistency import with_leaders
from mcweather.filling.jobs import slowest_first
from mcweather.filling.outside import Outside
from mcweather.filling.settings import FillSettings
from mcweather.methods.base import load_method
from mcweather.outputs.manifest import final_months
from mcweather.pipeline import planning
from mcweather.pipeline.background import for_run
from mcweather.pipeline.commit import commit_variable
from mcweather.pipeline.outages import Outages, outside_of, widened
from mcweather.pipeline.unstored import Unstored, foreseen_around, foreseen_faults
from mcweather.pipeline.workspace import Workspace
from mcweather.quality.checks import check
from mcweather.store import runs, series, work
from mcweather.store.extents import observations_around
from mcweather.store.network import NetworkStore
from mcweather.store.observations import read_observations
from mcweather.store.scores import store_scores

log = logging.getLogger(__name__)
SCORING = "holdout scoring"
SCORED = timedelta(days=7)


class Unit(TypedDict):
    """One variable, with its leaders, at one group of stations."""

    variable: str
    group: int


def settings_text(network: Network, settings: FillSettings) -> str:
    """What a run records, and its steps read back, so that an edit of the config never splits a run."""
    own = [variable.model_dump(exclude_defaults=True) for variable in settings.variables]
    fields = network.model_dump(include={"method", "variables", "step_minutes", "refill_days", "attributes"})
    fields |= {"background": network.background.model_dump(exclude_defaults=True)} if network.background else {}
    return json.dumps(fields | {"fill": settings.model_dump() | {"variables": own}}, sort_keys=True, default=str)


@dataclass(frozen=True)
class PeriodRun:
    """Each step records the cause of its own failure."""

    store: NetworkStore
    run: runs.Run
    period: Period
    variables: Sequence[str]
    method: str
    settings: FillSettings
    files: Workspace
    archive: Path
    background: BackgroundSettings | None
    cache: Path

    @classmethod
    def of(cls, network: Network, store: NetworkStore, run: runs.Run, period: Period, variables: Sequence[str]) -> Self:
        recorded, files = json.loads(run.settings), Workspace.of(network.work, run.id, period)
        settings = FillSettings(**recorded["fill"])
        model = BackgroundSettings(**recorded["background"]) if "background" in recorded else None
        cache = network.background_cache
        return cls(store, run, period, variables, recorded["method"], settings, files, network.archive, model, cache)

    def gaps(self, ahead: Sequence[PeriodRun] = ()) -> dict[str, int]:
        """Read and check the period with its history, once for all later steps. Returns each variable's gaps.

        It goes on from the periods that are checked `ahead` as if they were stored.
        """
        with self._recording(*self.variables):
            unstored = [Unstored(other.period, other.variables, *other._inputs()) for other in ahead]
            with self.store.reading() as tx:
                window = planning.context(tx, self.store, self.period, self.settings)
                last = (series.covered_period(tx) or self.period).end
                around = observations_around(tx, self.period, timedelta(self.settings.max_gap_days + 1), last)
                around = foreseen_around(around, self.period, unstored)
                window = widened(tx, window, around, self.settings)
            known = foreseen_faults(self.store, self.run, window, unstored)
            checked = check(replace(read_observations(self.store, *window), faults=known))
            outside, notes = self._outside(checked, around)
            self.files.save_outside(outside)
            self.files.save_checked(checked)
            if self.period.end == self.run.end_time:
                with runs.writing_as(self.store, self.run.id) as tx:
                    runs.set_notes(tx, self.run.id, [*(f"From {window}: {note}" for note in checked.notes), *notes])
            inside = checked.part(checked.rows(*self.period), ~checked.is_reference).series
            return {name: len(find_runs(~inside[name].kept & inside[name].kept.any(0))[0]) for name in self.variables}

    def graphs(self) -> list[Unit]:
        """Cut the graph of the stations into groups."""
        with self._recording(*self.variables):
            groups = station_groups(self.checked(), self.settings)
            self.files.save_groups(groups)
            names = slowest_first(self.store.variables[name] for name in self._last_of(self.variables))
            return [Unit(variable=name, group=group) for name in names for group in range(len(groups))]

    def fill(self, unit: Unit) -> None:
        """With the variables that it must agree with, which it has to fit anyway. If it fails, they go on without."""
        name, group = unit["variable"], unit["group"]
        leaders: list[str] = []
        try:
            with self._recording(name):
                (checked, outside), only, leaders = self._inputs(), self.files.groups()[group], self.leaders(name)
                names = [*leaders, name]
                result = fill_checked(
                    checked, names, *self.period, self.method, settings=self.settings, outside=outside, only=only
                ).reset_coords(drop=True)
                for each in names:
                    fields = [field.of(each) for field in FIELDS.values() if field.of(each) in result]
                    self.files.save_filled(each, group, result[fields])
        except Exception:
            for leader in self._last_of(leaders):
                with suppress(Exception):  # each records its own failure
                    self.fill(Unit(variable=leader, group=group))
            raise

    def leaders(self, name: str) -> list[str]:
        """Those of the period's variables that the fill of this one includes."""
        derive = load_method(self.method)[1].allows_fallback
        family = with_leaders([name], self._series, derive=derive)
        return [other for other in family if other != name and other in self.variables]

    def score(self) -> None:
        """If the run has reached the trailing week: hide some of it in a copy, fill that, and store the errors."""
        if not self.run.scoring_due:
            return
        with self._recording(SCORING):
            night = datetime.combine(self.period.end + until_end(self.store.step) - self.store.step, time())
            week = Period(max(self.period.start, self.period.end - SCORED + self.store.step), self.period.end)
            checked, outside = self._inputs()
            scores = score_holdouts(
                checked,
                week,
                self.variables,
                method=self.method,
                settings=self.settings,
                seed=night.toordinal(),
                background=outside.background,
            )
            with runs.writing_as(self.store, self.run.id) as tx:
                store_scores(tx, night, self.run.id, scores)
                runs.set_scoring_due(tx, self.run.id, False)

    def commit(self) -> None:
        """Store, in one transaction, every variable that has been filled at all stations."""
        final = final_months(self.archive)
        with self._recording(*self.variables), runs.writing_as(self.store, self.run.id) as tx:
            series.hold(tx)
            for name in self.variables:
                if (result := self.files.filled(name)) is not None:
                    spared = final - work.asked_months(tx)
                    commit_variable(tx, self.store, result, name, self.outages(), self.run, spared)

    def outages(self) -> Outages:
        return Outages.of(self.store, self.period, *self._inputs(), self.settings)

    def checked(self) -> Observations:
        return self.files.checked(self.settings.known_variables)

    @cached_property
    def _series(self) -> dict[str, Series]:
        return self.checked().series

    def _last_of(self, names: Sequence[str]) -> list[str]:
        """Those that lead none of the others."""
        leading = {leader for name in names for leader in self.leaders(name)}
        return [name for name in names if name not in leading]

    def _inputs(self) -> tuple[Observations, Outside]:
        checked = self.checked()
        return checked, self.files.outside(checked)

    def _outside(self, checked: Observations, around: pd.DataFrame) -> tuple[Outside, list[str]]:
        """With notes for the run's record."""
        with self.store.reading() as tx:
            outside = outside_of(tx, checked, around)
            if load_method(self.method)[1].learns_from_years:
                outages = Outages.of(self.store, self.period, checked, outside, self.settings)
                years = outages.years(tx, self.variables, latest=self.period.end == self.run.end_time)
                outside = replace(outside, years=years)
        if not self.background:
            return outside, []
        background, notes = for_run(self.background, self.cache, checked, self.settings.known_variables)
        return replace(outside, background=background), notes

    @contextmanager
    def _recording(self, *subjects: str) -> Iterator[None]:
        """Renew the run's lease before and after, and keep the cause of a failure for the summary."""
        with runs.writing_as(self.store, self.run.id):
            pass
        try:
            yield
        except BusyError:
            raise
        except Exception as error:
            if not isinstance(error, McweatherError):
                log.exception("Unexpected failure in %s", ", ".join(subjects))
            with runs.writing_as(self.store, self.run.id) as tx:
                for subject in subjects:
                    runs.set_failure(tx, self.run.id, subject, without_secrets(error))
            raise
        with runs.writing_as(self.store, self.run.id):
            pass
