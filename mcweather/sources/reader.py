"""Tables in, observations on the grid out. Every kind of source reads through here."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from mcweather.arrays import Ints, Mask
from mcweather.errors import InputError
from mcweather.quality import steps
from mcweather.quality.slots import Grid, own_intervals, remarks
from mcweather.sources.layout import NoObservationsError, Vocabulary
from mcweather.sources.parsing import BatchWatcher, TableParser
from mcweather.sources.repeats import place_repeated_hours, run_bounds, without_repeats
from mcweather.sources.series import counted, measured
from mcweather.sources.spool import READING, Spool
from mcweather.sources.table import Table, listed, shown

EdgeLookup = Callable[[datetime, datetime], pd.DataFrame | None]
# How far back a counter's last reading is looked for.
COUNTER_REACH = 31 * steps.DAY
REMARKS = {
    "estimates": "{count:,} values are marked as estimates, and were not taken for observations.",
    "summaries": "{count:,} rows of totals or means were left out.",
    "superseded": "{count:,} values gave way to a later or better checked one for the same time.",
    "unplaced": "{count:,} values in the repeated hour of a clock change were set aside: their order does not show "
    "which pass they belong to.",
    "reset": "{count:,} amounts are unknown because their counter was reset or emptied in between.",
}


class Reader:
    """Give it tables with `add`, then take the `observations`."""

    def __init__(self, words: Vocabulary, spool: Spool) -> None:
        self.words, self.declared, self.spool = words, words.declared, spool
        self.tally = Counter[str]()
        # For each variable, the names and units under which it was found.
        self.found: dict[str, dict[tuple[str, str], None]] = {}
        self.unread: dict[str, None] = {}
        self.edges: list[pd.DataFrame] = []
        self._notes: list[str] = []
        self._tables = 0

    def add(self, tables: Iterable[Table], watcher: BatchWatcher | None = None, *, as_one: bool = False) -> None:
        """The tables of one file. Some may be something else, as long as one holds observations."""
        passed_over, used = [], False
        for table in tables:
            try:
                parser = TableParser(table, self._tables, self.words, self.spool)
            except NoObservationsError as error:
                passed_over.append((table.name, error))
                continue
            parser.read(watcher)
            self._tables, used = self._tables + (not as_one), True
            self._record(parser)
        if passed_over and not used:
            raise passed_over[0][1]
        self._notes += [f"{name} holds no observations, and was passed over." for name, _ in passed_over]

    def _record(self, parser: TableParser) -> None:
        self.tally += parser.tally
        self.unread |= dict.fromkeys([*parser.layout.unread, *sorted(parser.unknown_labels)])
        self._notes += [f"{parser.table.name}: {note}" for note in dict.fromkeys(parser.table.notes)]
        for sample in parser.samples.values():
            self.found.setdefault(sample.variable.name, {})[sample.label, sample.units] = None

    def notes(self) -> list[str]:
        own = [text.format(count=self.tally[key]) for key, text in REMARKS.items() if self.tally[key]]
        if strays := self._stray_days():
            dates = ", ".join(steps.spoken(day * steps.DAY)[:10] for day in strays[:3])
            own.append(
                f"{sum(self.spool.days[day][0] for day in strays):,} rows were set aside for a stray stamp ({dates})."
            )
        return [*self._notes, *own, *remarks(self.tally)]

    def _stray_days(self) -> list[int]:
        days = np.array(sorted(self.spool.days), dtype=np.int64)
        if len(days) and steps.clock_failed(days):
            return days.tolist()
        return steps.stray_days({day: count for day, (count, _, _) in self.spool.days.items()})

    def extent(self) -> tuple[int, int] | None:
        """The first and last time of any row, blank or not."""
        days = self.spool.days.keys() - set(self._stray_days())
        if not days:
            return None
        first, last = self.spool.days[min(days)][1], self.spool.days[max(days)][2]
        steps.count_slots(first, last, steps.HOUR, 1)
        return first, last

    def _groups(self, tally: Counter[str]) -> Iterator[np.ndarray]:
        """Readings with a value or a retraction, sorted by series and time, with no time twice."""
        strays = self._stray_days()
        for readings in self.spool.groups():
            if readings["later_minutes"].any():
                place_repeated_hours(readings, self.spool, tally)
            keep = (~np.isnan(readings["value"]) | readings["retracted"]) & ~np.isin(
                readings["time"] // steps.DAY, strays
            )
            if keep.any():
                kept = readings if keep.all() else readings.compress(keep)
                yield without_repeats(kept, self.spool, tally, refuse=self.declared.duplicates == "refuse")

    def _intervals(self) -> tuple[Ints, Ints]:
        """The interval that each series shows, and some of the stamps."""
        intervals, stamps = [], [np.zeros(0, np.int64)]
        for readings in self._groups(Counter()):
            times = readings["time"]
            intervals += [steps.interval_of(np.diff(times[a:b])) for a, b in pairwise(run_bounds(readings["series"]))]
            stamps.append(times[:20_000].copy())
        return np.array(intervals, dtype=np.int64), np.concatenate(stamps)

    def find_grid(self, step: int | None) -> Grid:
        """The grid that the data itself suggests, with the given step if there is one."""
        intervals, stamps = self._intervals()
        if self.declared.interval_minutes:
            intervals = np.array([round(self.declared.interval_minutes * steps.MINUTE)])
        step = step or steps.network_step(intervals, self.spool.row_interval())
        return Grid(step, steps.phase_of(stamps, step))

    def _usual_interval(self, grid: Grid) -> int:
        """What a series too short to show its own interval is taken to have."""
        if self.spool.lies_on(grid):
            return grid.step
        intervals, stamps = self._intervals()
        if intervals.any():
            return min(int(np.quantile(intervals[intervals > 0], 0.5, method="lower")), grid.step)
        if len(off := stamps[(stamps % steps.MINUTE == 0) & (grid.nearest(stamps) != stamps)]):
            raise InputError(
                f"{next(iter(self.spool.origins)).place}: {steps.spoken(off[0])} lies between two steps of "
                f"{steps.spoken_span(grid.step)}, and one reading does not show how often they come. "
                "Declare interval_minutes."
            )
        return grid.step

    def observations(self, grid: Grid, lookup: EdgeLookup = lambda start, end: None) -> Iterator[pd.DataFrame]:
        if (extent := self.extent()) is None:
            return
        fixed = round((self.declared.interval_minutes or 0) * steps.MINUTE)
        usual, earlier = fixed or self._usual_interval(grid), _EdgeFinder(lookup, extent, grid)
        names = list(self.spool.series)
        for readings in self._groups(self.tally):
            retractions = readings.compress(readings["retracted"])
            retractions["time"], retractions["value"] = grid.nearest(retractions["time"]), np.nan
            readings = readings.compress(~readings["retracted"]) if len(retractions) else readings
            plain = self._is_plain(readings, grid) & (usual == grid.step)
            parts, rest = [readings if plain.all() else readings.compress(plain)], readings.compress(~plain)
            edges = [rest[:0]]
            for start, stop in pairwise(run_bounds(rest["series"])):
                own = rest[start:stop]
                station, name = names[own["series"][0]]
                intervals = np.full(len(own), fixed) if fixed else own_intervals(own["time"], grid, usual)
                self._apply_intervals(own, intervals)
                counter = name in self.declared.counters
                others = earlier.of(station, name, own, counter) if counter or intervals.min() < grid.step else own[:0]
                done = (counted if counter else measured)(
                    own, others, intervals, self.words.variables[name], grid, self.tally
                )
                parts.append(done.observations)
                edges.append(done.edges)
            if sum(map(len, edges)):
                self.edges.append(self._frame(_stacked(edges))[["time", "station", "variable", "value", "qc"]])
            if len(rows := _stacked([*parts, retractions])):
                yield self._frame(rows)

    def _is_plain(self, readings: np.ndarray, grid: Grid) -> Mask:
        """Whether each reading's whole series is on the grid as it stands."""
        variables = [self.words.variables[name] for _, name in self.spool.series]
        series = readings["series"]
        troubled = np.array([variable.name in self.declared.counters for variable in variables])
        # A total may prove to cover several steps.
        totals = np.array([variable.aggregation == "sum" for variable in variables])
        troubled |= totals & (np.bincount(series, minlength=len(variables)) >= 12)
        pending = np.count_nonzero(self._pending, axis=1) > 0
        troubled[series[pending[readings["origin"]] | ((readings["time"] - grid.phase) % grid.step != 0)]] = True
        return ~troubled[series]

    def _apply_intervals(self, readings: np.ndarray, intervals: Ints) -> None:
        """What had to wait until each reading's own interval was known."""
        powers, starts = self._pending[readings["origin"]].T
        if powers.any():
            scaled = readings["value"] * (intervals / steps.SECOND) ** powers
            readings["value"] = scaled.round(9)
        readings["time"] += intervals * starts

    @cached_property
    def _pending(self) -> Ints:
        return np.array([(origin.per, origin.starts) for origin in self.spool.origins], dtype=np.int64)

    def _frame(self, rows: np.ndarray) -> pd.DataFrame:
        columns = {"time": rows["time"].astype("M8[ms]").astype("M8[us]")}
        for name, labels in zip(("station", "variable"), zip(*self.spool.series, strict=True), strict=True):
            codes, found = pd.factorize(np.array(labels, object))
            columns[name] = pd.Categorical.from_codes(codes[rows["series"]], found).remove_unused_categories()
        columns |= {name: rows[name] for name in ("value", "qc")}
        if self.spool.flags:
            columns["flag"] = pd.Categorical.from_codes(rows["flag"], list(self.spool.flags))
        return pd.DataFrame(columns | {name: rows[name] for name in ("level", "retracted") if rows[name].any()})

    def description(self) -> list[str]:
        """How the columns were understood, for a person to check."""
        lines = []
        for name, sources in self.found.items():
            for label, units in list(sources)[:3]:
                own = self.words.variables[name].units
                if label != name or units not in ("", own):
                    lines.append(f"{name} is {shown(label)}, in {units or own + ' (assumed)'}.")
        return lines + ([f"Not read: {listed(list(self.unread))}."] if self.unread else [])


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    parts = [part for part in parts if len(part)] or parts[:1]
    return parts[0] if len(parts) == 1 else np.concatenate([part.view(np.uint8) for part in parts]).view(READING)


class _EdgeFinder:
    """The stored edges around a delivery, asked for only when a series needs them, and the near ones first."""

    def __init__(self, lookup: EdgeLookup, extent: tuple[int, int], grid: Grid) -> None:
        self._lookup, self._extent, self._near = lookup, extent, 2 * grid.step
        self._within = cache(self._fetch)

    def _fetch(self, reach: int) -> dict[tuple[str, str], np.ndarray]:
        start, end = (np.datetime64(time, "ms").item() for time in (self._extent[0] - reach, self._extent[1] + reach))
        frame = self._lookup(start, end)
        if frame is None or frame.empty:
            return {}
        edges = np.zeros(len(frame), READING)
        edges["time"] = frame["time"].to_numpy("M8[ms]").view(np.int64)
        edges["value"], edges["qc"], edges["flag"] = frame["value"], frame["qc"], -1
        groups = frame.groupby(["station", "variable"], observed=True).indices
        return {series: edges.take(positions) for series, positions in groups.items()}

    def of(self, station: str, variable: str, own: np.ndarray, is_counter: bool) -> np.ndarray:
        edges = self._within(self._near).get((station, variable), own[:0])
        if is_counter and not (edges["time"] < own["time"][0]).any():
            edges = self._within(COUNTER_REACH).get((station, variable), own[:0])
        return edges
