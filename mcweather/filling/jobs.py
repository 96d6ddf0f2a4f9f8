"""Cut a fill into jobs of one variable, tile and window each, and put their estimates together."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.parallel import in_parallel
from mcweather.core.progress import Progress
from mcweather.core.series import Series
from mcweather.core.site_columns import SiteColumns
from mcweather.filling import tiles
from mcweather.filling.draft import Draft
from mcweather.filling.evidence import Evidence
from mcweather.filling.long_outages import Years, in_long_gaps, learns_from_years, stride, teachers
from mcweather.filling.physics import dark_cells, darkness
from mcweather.filling.silences import fill_silences
from mcweather.filling.solve import solve
from mcweather.filling.windows import WEEK_DAYS, Window, context, windows
from mcweather.flags import Reason
from mcweather.methods.base import Problem, load_method
from mcweather.methods.departure import informants
from mcweather.variables import Variable

# Takes the estimates so far, the problem, the cells that no other station informs, and the sites in the network.
Stage = Callable[[Draft, Problem, Mask, Ints], None]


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


def slowest_first(variables: Iterable[Variable]) -> list[str]:
    """Their names, in the order that keeps every core busy to the end. A direction is fitted twice."""
    return [each.name for each in sorted(variables, key=lambda each: {"direction": 0, "amount": 2}.get(each.kind, 1))]


class Jobs:
    """The fill of a network by one method."""

    def __init__(self, evidence: Evidence, series: Mapping[str, Series], method: str) -> None:
        self.evidence, self.series, self.method = evidence, series, method
        self.checked, self.columns, self.settings = evidence.checked, evidence.columns, evidence.settings
        self.options = load_method(method, self.settings.options.get(method))[1]
        self.steps_per_day = self.checked.steps_per_day
        self.points, self.cores = site_groups(self.columns, self.settings.tile_stations)

    def run(self, names: list[str], rows: slice, asked: Mask, progress: Progress | None) -> dict[str, Draft]:
        """Estimates of each variable in `rows`, for the gaps that are `asked` (rows, sites)."""
        drafts = {name: Draft.empty(asked.shape) for name in names}
        order = slowest_first(self.series[name].variable for name in names)
        jobs = list(chain(*in_parallel(lambda name: [*self._jobs(name, rows, asked, drafts[name])], order)))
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

    def _jobs(self, name: str, rows: slice, asked: Mask, draft: Draft) -> Iterator[Job]:
        series, checked = self.series[name], self.checked
        observed = series.usable
        useful = np.asarray(observed.any(0))
        for core in (core for core in self.cores if asked[:, core].any()):
            members = tiles.tile_of(self.points, core, useful, self.settings.tile_stations)
            dark = dark_cells(series.variable, checked.times, self.columns.sites[members], checked.step_minutes)
            reason, in_core = self.evidence.reasons(series, members, dark)[rows], np.isin(members, core)
            draft.reason[:, core] = reason[:, in_core]
            mine = ~observed[rows, members] & in_core & asked[:, members]
            wanted, silent = (mine & (reason == why) for why in (Reason.NONE, Reason.NETWORK_SILENT))
            for window in windows(rows, self.steps_per_day, max(self._history_days(name), WEEK_DAYS)):
                part = _within(window.rows, rows)
                if wanted[part].any() or silent[part].any():
                    yield Job(name, members, window, wanted[part], silent[part])

    def _work(self, job: Job) -> Draft:
        part, background = Draft.empty(job.wanted.shape), self.evidence.outside.background
        self._in_context(job, part, self._history_days(job.name), job.wanted, self._by_method)
        # A station's departure from the background takes weeks to learn, whatever the method.
        if background and job.name in background.values and (job.silent.any() or self._is_alone(job)):
            self._in_context(job, part, self.settings.history_days, job.wanted | job.silent, self._by_background)
        return part

    def _is_alone(self, job: Job) -> bool:
        """At a lone station even a short gap has nothing better than the background."""
        return self.options.allows_fallback and self.series[job.name].part(columns=job.members).usable.any(0).sum() == 1

    def _in_context(self, job: Job, part: Draft, history_days: int, due: Mask, stage: Stage) -> None:
        """Let `stage` add to the window's estimates, on the rows around it and the sites that report there."""
        observed = self.series[job.name].part(columns=job.members).usable
        seen = context(job.window.rows, observed[:, due.any(0)], self.steps_per_day, history_days)
        if not (present := observed[seen].any(0)).any():
            return
        columns, rows = job.members[present], _within(job.window.rows, seen)
        wanted, silent = np.zeros((2, seen.stop - seen.start, len(columns)), bool)
        wanted[rows], silent[rows] = job.wanted[:, present], job.silent[:, present]
        problem, draft = self._problem(job.name, seen, columns, wanted), Draft.empty(wanted.shape)
        for field, matrix in vars(draft).items():
            matrix[rows] = getattr(part, field)[:, present]
        stage(draft, problem, silent, columns)
        for field, matrix in vars(part).items():
            matrix[:, present] = getattr(draft, field)[rows]

    def _by_method(self, draft: Draft, problem: Problem, silent: Mask, columns: Ints) -> None:
        solved = solve(problem, silent, self.method, self.settings)
        draft.take(solved, problem.wanted | silent)
        if self.options.learns_from_years and learns_from_years(problem.variable):
            self._improve_long_outages(draft, problem, columns)

    def _by_background(self, draft: Draft, problem: Problem, silent: Mask, columns: Ints) -> None:
        def model(site: int) -> dict[str, Floats]:
            return self._background(informants(problem), problem, columns[[site]])

        if problem.variable.name in problem.background:
            alone = self.options.allows_fallback and len(columns) == 1
            cells = (silent | problem.wanted) & ~darkness(problem) if alone else silent
            fill_silences(draft, problem, cells, model, standard_errors=self.settings.standard_errors)

    def _problem(self, name: str, rows: slice, columns: Ints, wanted: Mask) -> Problem:
        parts = ((name, one.part(rows, columns)) for name, one in self.series.items())
        matrices = {name: np.ascontiguousarray(part.trusted, float) for name, part in parts}
        problem = Problem(
            variable=self.series[name].variable,
            values=matrices.pop(name),
            wanted=wanted,
            times=self.checked.times[rows],
            step_minutes=self.checked.step_minutes,
            sites=self.columns.sites[columns],
            covariates=matrices,
            variables=self.settings.known_variables,
        )
        return replace(problem, background=self._background([problem.variable], problem, columns))

    def _background(self, variables: list[Variable], problem: Problem, columns: Ints) -> dict[str, Floats]:
        background, stations = self.evidence.outside.background, self.columns.station[columns]
        return background.at(variables, problem.times, problem.step_minutes, stations) if background else {}

    def _improve_long_outages(self, draft: Draft, problem: Problem, columns: Ints) -> None:
        long = problem.wanted & in_long_gaps(problem.observed, self.steps_per_day)
        if not long.any():
            return
        problem = replace(problem, wanted=long)

        def improve(site: int) -> None:
            years = next(each for each in self._years if each.column[columns[site]] >= 0)
            near = teachers(self.points[columns], site, years.column[columns] >= 0)
            years.improve(draft.part(columns=slice(site, site + 1)), problem.part(columns=near), columns[near])

        list(in_parallel(improve, np.flatnonzero(long.any(0)).tolist()))

    @cached_property
    def _years(self) -> list[Years]:
        """The caller's, which are longer but of some stations only; and the hours at hand."""
        own = self.checked.part(slice(None, None, stride(self.checked.step_minutes)))
        return [Years.of(record, self.checked, self.columns) for record in (self.evidence.outside.years, own) if record]


def _within(rows: slice, outer: slice) -> slice:
    return slice(rows.start - outer.start, rows.stop - outer.start)
