"""Cut a fill into jobs of one variable, tile and window each, and put their estimates together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.observations import Observations
from mcweather.core.parallel import in_parallel
from mcweather.core.progress import Progress
from mcweather.core.series import Series
from mcweather.core.site_columns import SiteColumns
from mcweather.filling import tiles
from mcweather.filling.draft import Draft
from mcweather.filling.evidence import reasons
from mcweather.filling.settings import FillSettings
from mcweather.filling.solve import solve
from mcweather.filling.windows import WEEK_DAYS, Window, context, windows
from mcweather.flags import Reason
from mcweather.methods.base import Problem, load_method


@dataclass(frozen=True)
class Job:
    name: str
    members: Ints  # the tile's sites
    window: Window
    wanted: Mask  # over the window's rows and the members
    silent: Mask


def site_groups(columns: SiteColumns, size: int) -> tuple[Floats, list[Ints]]:
    """A point for each site, and the cores of the tiles. A station's sites stay together."""
    smooth = (one.trusted for one in columns.series.values() if one.variable.kind == "continuous")
    points = tiles.places(columns.sites, smooth if columns.station[-1] >= size else ())
    latest = np.flatnonzero(np.diff(columns.station, append=-1))
    return points, [np.flatnonzero(np.isin(columns.station, core)) for core in tiles.cores(points[latest], size)]


class Jobs:
    """The fill of a network by one method."""

    def __init__(
        self,
        checked: Observations,
        columns: SiteColumns,
        series: Mapping[str, Series],
        method: str,
        settings: FillSettings,
    ) -> None:
        self.checked, self.columns, self.series, self.method, self.settings = checked, columns, series, method, settings
        self.options = load_method(method, settings.options.get(method))[1]
        self.steps_per_day = checked.steps_per_day

    def run(self, names: list[str], rows: slice, sites: Mask, progress: Progress | None) -> dict[str, Draft]:
        """Estimates of each variable in `rows`, for the tiles that hold any of `sites`."""
        drafts = {name: Draft.empty((rows.stop - rows.start, len(sites))) for name in names}
        points, cores = site_groups(self.columns, self.settings.tile_stations)
        cores = [core for core in cores if sites[core].any()]
        jobs = [job for name in names for job in self._jobs(name, rows, points, cores, drafts[name])]
        # One BLAS thread each: the jobs fill the cores, and the result does not depend on their number.
        with threadpool_limits(1):
            for done, (job, part) in enumerate(zip(jobs, in_parallel(self._work, jobs), strict=True), 1):
                draft = drafts[job.name].part(_within(job.window.rows, rows))
                draft.blend(self.series[job.name].variable, job.members, part, job.window.fade_in)
                if progress:
                    progress(job.name, done / len(jobs))
        return drafts

    def _history_days(self, name: str) -> int:
        learns = self.options.learns_from_history or self.series[name].variable.kind == "categorical"
        return self.settings.history_days if learns else 0

    def _jobs(self, name: str, rows: slice, points: Floats, cores: list[Ints], draft: Draft) -> Iterator[Job]:
        step_minutes, observed = self.checked.step_minutes, self.series[name].usable
        gaps, measured = ~observed[rows], ~np.asarray(np.isnan(self.series[name].raw).all(0))
        useful = np.asarray(observed.any(0))
        for core in cores:
            members = tiles.with_rim(points, core, useful, self.settings.tile_stations)
            in_core, in_service = np.isin(members, core), self.columns.in_service[:, members]
            reason = reasons(observed[:, members], measured[members], in_service, step_minutes, self.settings)
            draft.reason[:, core] = reason[rows, in_core]
            mine = gaps[:, members] & in_core
            wanted, silent = (mine & (reason[rows] == why) for why in (Reason.NONE, Reason.NETWORK_SILENT))
            for window in windows(rows, self.steps_per_day, max(self._history_days(name), WEEK_DAYS)):
                part = _within(window.rows, rows)
                if wanted[part].any() or silent[part].any():
                    yield Job(name, members, window, wanted[part], silent[part])

    def _work(self, job: Job) -> Draft:
        observed = self.series[job.name].part(columns=job.members).usable
        seen = context(
            job.window.rows, observed[:, job.wanted.any(0)], self.steps_per_day, self._history_days(job.name)
        )
        present = observed[seen].any(0)
        part = Draft.empty(job.wanted.shape)
        if not present.any():
            return part
        columns, rows = job.members[present], _within(job.window.rows, seen)
        matrices = {name: one.part(seen, columns).trusted.astype(float, order="C") for name, one in self.series.items()}
        wanted, silent = np.zeros((2, seen.stop - seen.start, len(columns)), bool)
        wanted[rows], silent[rows] = job.wanted[:, present], job.silent[:, present]
        problem = Problem(
            variable=self.series[job.name].variable,
            values=matrices.pop(job.name),
            wanted=wanted,
            times=self.checked.times[seen],
            step_minutes=self.checked.step_minutes,
            sites=self.columns.sites[columns],
            covariates=matrices,
            variables=self.settings.known_variables,
        )
        solved = solve(problem, silent, self.method, self.settings)
        for field, matrix in vars(part).items():
            matrix[:, present] = getattr(solved, field)[rows]
        return part


def _within(rows: slice, outer: slice) -> slice:
    return slice(rows.start - outer.start, rows.stop - outer.start)
