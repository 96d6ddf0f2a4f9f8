"""Tables in, readings out. Every kind of source reads through here."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from mcweather.core import steps
from mcweather.core.messages import format_list, quote
from mcweather.core.readings import Form, apply_intervals, remarks
from mcweather.core.result import CREDIT
from mcweather.core.runs import run_bounds
from mcweather.errors import InputError
from mcweather.sources.formats.table import Table
from mcweather.sources.parsing.cells import BatchWatcher, TableParser
from mcweather.sources.parsing.layout import NoObservationsError, Vocabulary
from mcweather.sources.parsing.repeats import place_repeated_hours, without_repeats
from mcweather.sources.parsing.spool import Spool


class Reader:
    """Give it tables with `add`, then take the `readings`. `stored` gives the sensors that have a record."""

    def __init__(
        self, words: Vocabulary, spool: Spool, daily: bool, stored: Callable[[], Collection[tuple[str, str]]] = set
    ) -> None:
        self.words, self.declared, self.spool, self.stored = words, words.declared, spool, stored
        self.tally, self.daily, self.has_dates = Counter[str](), daily, False
        # For each variable, the names and units under which it was found.
        self.found: dict[str, dict[tuple[str, str], None]] = {}
        self.unread: dict[str, None] = {}
        self.credit: dict[str, dict[str, None]] = {}
        self._notes: list[str] = []
        self._assumed: dict[str, None] = {}
        # The sensors that gave plausible values; and the columns that are either in another unit or dead.
        self._sound: set[int] = set()
        self._doubts: list[tuple[InputError, set[int], str]] = []
        self._tables = 0

    def add(self, tables: Iterable[Table], watcher: BatchWatcher | None = None, *, as_one: bool = False) -> None:
        """The tables of one file. Some may be something else, as long as one holds observations."""
        passed_over, used = [], False
        for table in tables:
            try:
                parser = TableParser(table, self._tables, self.words, self.spool, self.daily)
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
        self.has_dates |= parser.clock.has_dates
        self.unread |= dict.fromkeys([*parser.layout.unread, *sorted(parser.unknown_labels)])
        self._notes += [f"{parser.table.name}: {note}" for note in dict.fromkeys(parser.table.notes)]
        for name in parser.table.attributes.keys() & CREDIT:
            self.credit.setdefault(name, {})[str(parser.table.attributes[name])] = None
        for sample in parser.samples.values():
            self.found.setdefault(sample.variable.name, {})[sample.label, sample.units] = None
            if (refusal := sample.refusal(parser.table.name)) is None:
                self._sound |= sample.sensors
            elif len(parser.samples) > 1 and sample.is_lifeless():
                self._doubts.append((refusal, sample.sensors, f"{parser.table.name}: {quote(sample.label)}"))
            else:
                raise refusal
        self._assumed |= dict.fromkeys(parser.description())

    def _settle_doubts(self) -> None:
        """A sensor that is known to write in our unit has died, and is left to the quality checks."""
        stored = set(self.stored()) if self._doubts else set()
        known = self._sound | {number for sensor, number in self.spool.sensors.items() if sensor in stored}
        for refusal, sensors, place in self._doubts:
            if not sensors <= known:
                raise refusal
            self._notes.append(f"{place} is unlike its sensor's record, and is taken for a failed sensor.")

    def notes(self) -> list[str]:
        return [*self._notes, *self.spool.timeline.notes(), *remarks(self.tally)]

    def readings(self) -> Iterator[np.ndarray]:
        """Values and retractions of a few whole sensors at a time, sorted by sensor and time, with no time twice."""
        self._settle_doubts()
        if extents := self.spool.timeline.extents():
            steps.count_slots(extents[0][0], extents[-1][1], steps.HOUR_MS, 1)
        for readings in self.spool.groups():
            if readings["later_minutes"].any():
                place_repeated_hours(readings, self.spool, self.tally)
            keep = (~np.isnan(readings["value"]) | readings["retracted"]) & self.spool.timeline.keeps(readings["time"])
            if not keep.any():
                continue
            readings = readings if keep.all() else readings.compress(keep)
            readings = without_repeats(readings, self.spool, self.tally, refuse=self.declared.duplicates == "refuse")
            if self.declared.interval_minutes:
                readings["interval_seconds"] = round(60 * self.declared.interval_minutes)
                if not (readings["form"] & int(Form.DATE)).any():
                    apply_intervals(readings)
            yield readings

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        """Readings as the table of `sources.base`."""
        columns, bounds = {"time": steps.to_times(rows["time"])}, run_bounds(rows["sensor"])
        for name, labels in zip(("station", "variable"), zip(*self.spool.sensors, strict=True), strict=True):
            codes, found = pd.factorize(np.array(labels, object))
            by_run = pd.Categorical.from_codes(codes[rows["sensor"][bounds[:-1]]], found).remove_unused_categories()
            columns[name] = by_run.repeat(np.diff(bounds))
        columns |= {name: rows[name] for name in ("value", "qc")}
        if self.spool.flags:
            columns["flag"] = pd.Categorical.from_codes(rows["flag"], list(self.spool.flags))
        optional = ("form", "interval_seconds", "level", "retracted")
        return pd.DataFrame(columns | {name: rows[name] for name in optional if rows[name].any()})

    def description(self) -> list[str]:
        """How the columns were understood, for a person to check."""
        lines = []
        for name, sources in self.found.items():
            own = self.words.variables[name].units
            for label, units in list(sources)[:3]:
                if label != name or units != own:
                    lines.append(f"{name} is {f'{quote(label)}, ' * (label != name)}in {units or own + ' (assumed)'}.")
        return [*lines, *self._assumed] + ([f"Not read: {format_list(list(self.unread))}."] if self.unread else [])
