"""The stages that one period goes through: check, divide, fill, score, store."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any, TypedDict

import numpy as np

from mcweather.config import Network
from mcweather.errors import BusyError, McweatherError
from mcweather.evaluation.tracking import score_holdouts
from mcweather.filling.api import check, fill_checked, station_groups
from mcweather.filling.settings import FillSettings
from mcweather.flags import REJECTING, Check
from mcweather.pipeline import planning
from mcweather.pipeline.access import describe
from mcweather.pipeline.workspace import Workspace
from mcweather.quality.gaps import runs as find_runs
from mcweather.store import runs, series, work
from mcweather.store.archive import months_between
from mcweather.store.network import NetworkStore
from mcweather.store.observations import read_observations
from mcweather.store.scores import store_scores
from mcweather.store.stations import read_stations
from mcweather.times import Period

log = logging.getLogger(__name__)
SCORING = "holdout scoring"
SCORED = timedelta(days=7)


class Unit(TypedDict):
    """One variable at one group of stations."""

    variable: str
    group: int


def settings_text(network: Network, settings: FillSettings) -> str:
    """What a run records, and its steps read back, so that an edit of the config never splits a run."""
    own = [variable.model_dump(exclude_defaults=True) for variable in settings.variables]
    fields = network.model_dump(include={"method", "variables", "step_minutes", "refill_days", "attributes"})
    return json.dumps(fields | {"fill": settings.model_dump() | {"variables": own}}, sort_keys=True, default=str)


@dataclass(frozen=True)
class Stages:
    store: NetworkStore
    run: int
    period: Period
    variables: Sequence[str]
    method: str
    settings: FillSettings
    files: Workspace

    @classmethod
    def of(
        cls, network: Network, store: NetworkStore, run: dict[str, Any], period: Period, variables: Sequence[str]
    ) -> "Stages":
        recorded = json.loads(run["settings"])
        files = Workspace.of(network.work, run["id"], period)
        return cls(store, run["id"], period, variables, recorded["method"], FillSettings(**recorded["fill"]), files)

    def check(self) -> dict[str, int]:
        """Read and check the period with its history, once for all later stages. Returns each variable's gaps."""
        with self._recording(*self.variables):
            with self.store.reading() as tx:
                window = planning.context(tx, self.period, timedelta(self.settings.history_days), self.store.step)
            stations = read_stations(self.store)
            observed = read_observations(self.store, *window)
            checked = check(observed, stations=stations if len(stations) else None, settings=self.settings)
            self.files.save_checked(checked, stations)
        inside = checked.sel(time=slice(*self.period))
        return {name: _count_gaps(inside[name].to_numpy(), inside[f"{name}_qc"].to_numpy()) for name in self.variables}

    def divide(self) -> list[Unit]:
        """Group the stations by their graph, as the station table has it now."""
        with self._recording(*self.variables):
            groups = station_groups(self.files.checked()[0], self.settings)
            self.files.save_groups([[str(station) for station in group] for group in groups])
        return [Unit(variable=name, group=group) for name in self.variables for group in range(len(groups))]

    def fill(self, unit: Unit) -> None:
        name = unit["variable"]
        with self._recording(name):
            checked, stations = self.files.checked()
            only = self.files.groups()[unit["group"]]
            result = fill_checked(
                checked, [name], *self.period, self.method, stations=stations, settings=self.settings, only=only
            )
            self.files.save_filled(name, unit["group"], result.sel(station=only))

    def score(self) -> None:
        """Hide observations of the last week in a copy, fill them, and store the errors."""
        night = datetime.combine(self.period.end - self.store.step, time())
        with self._recording(SCORING):
            checked, stations = self.files.checked()
            scores = score_holdouts(
                checked,
                max(self.period.start, self.period.end - SCORED + self.store.step),
                self.period.end,
                method=self.method,
                stations=stations,
                settings=self.settings,
                seed=night.toordinal(),
                variables=list(self.variables),
            )
            with runs.writing_as(self.store, self.run) as tx:
                store_scores(tx, night, self.run, scores)
                runs.set_failure(tx, self.run, SCORING, None)

    def commit(self) -> None:
        """Store, in one transaction, every variable that has been filled at all stations."""
        with runs.writing_as(self.store, self.run) as tx:
            for name in self.variables:
                if (result := self.files.filled(name)) is not None:
                    series.store_variable(tx, self.store, result, name, self.run)
                    work.complete(tx, name, self.period, months_between(*self.period))

    @contextmanager
    def _recording(self, *subjects: str) -> Iterator[None]:
        """Renew the run's lease before and after, and keep the cause of a failure for the summary."""
        with runs.writing_as(self.store, self.run):
            pass
        try:
            yield
        except BusyError:
            raise
        except Exception as error:
            if not isinstance(error, McweatherError):
                log.exception("Unexpected failure in %s", ", ".join(subjects))
            with runs.writing_as(self.store, self.run) as tx:
                for subject in subjects:
                    runs.set_failure(tx, self.run, subject, describe(error))
            raise
        with runs.writing_as(self.store, self.run):
            pass


def _count_gaps(values: np.ndarray, qc: np.ndarray) -> int:
    absent = np.isnan(values) | ((qc & REJECTING > 0) & (qc & int(Check.REINSTATED) == 0))
    return len(find_runs(absent & ~np.isnan(values).all(axis=0))[0])
