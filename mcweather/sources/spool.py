"""Readings kept on disk until the last has been read, then handed back a few whole series at a time.

Rows can come in any order, so a series can be judged only once it is whole. Spooling keeps the memory flat.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from mcweather.arrays import Ints
from mcweather.quality.slots import Grid
from mcweather.quality.steps import DAY, regular_interval

READING = np.dtype(
    [
        ("time", "i8"),
        ("value", "f8"),
        ("series", "i4"),
        ("origin", "i4"),
        ("row", "i4"),
        ("flag", "i4"),
        ("level", "i2"),
        ("qc", "u2"),
        ("later_minutes", "i2"),
        ("retracted", "?"),
    ],
    align=True,
)
GROUP = 400_000
IN_MEMORY = 16 * 2**20


@dataclass(frozen=True)
class Origin:
    """The column that readings came from. Tables are numbered in the order of reading."""

    table: int
    place: str
    row_word: str
    column: str
    # The power of its interval in seconds by which a reading is still to be multiplied.
    per: int
    assumed_utc: bool
    # The stamps mark the start of their interval.
    starts: bool


@dataclass
class Spool:
    # Numbered in order of appearance: (station, variable), columns, and the provider's flags.
    series: dict[tuple[str, str], int] = field(default_factory=dict)
    origins: dict[Origin, int] = field(default_factory=dict)
    flags: dict[str, int] = field(default_factory=dict)
    # For each day: the number of rows, blank ones too, and the first and last time.
    days: dict[int, tuple[int, int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY, prefix="mcweather-")  # noqa: SIM115
        # For each run of readings, sorted by series: where it starts, its series, and where each of those starts.
        self._runs: list[tuple[int, Ints, Ints]] = []
        self._first: int | None = None
        self._divisor = 0
        self._intervals: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, readings: np.ndarray) -> None:
        readings = readings.take(np.argsort(readings["series"], kind="stable"))
        starts = np.flatnonzero(np.diff(readings["series"], prepend=-1))
        self._runs.append((self._file.seek(0, 2), readings["series"][starts], np.append(starts, len(readings))))
        self._file.write(readings.view(np.uint8).data)

    def lies_on(self, grid: Grid) -> bool:
        return self._first is None or (self._first % grid.step == grid.phase and self._divisor % grid.step == 0)

    def row_interval(self) -> int:
        """The interval of the rows, blank ones too, if they all lie on its grid; else 0."""
        return self._divisor if self._divisor in self._intervals else 0

    def add_rows(self, times: Ints) -> None:
        self._first = int(times[0]) if self._first is None else self._first
        distinct = pd.unique(times)
        self._divisor = int(np.gcd.reduce(distinct - self._first, initial=self._divisor))
        self._intervals.add(regular_interval(distinct))
        found = pd.Series(times).groupby(times // DAY).agg(["size", "min", "max"])
        for day, count, first, last in found.itertuples():
            before = self.days.get(day, (0, first, last))
            self.days[day] = (before[0] + count, min(before[1], first), max(before[2], last))

    def groups(self) -> Iterator[np.ndarray]:
        """Sorted by series, and within each in the order of reading."""
        sizes = np.zeros(len(self.series), np.int64)
        for _, series, starts in self._runs:
            sizes[series] += np.diff(starts)
        group = (np.cumsum(sizes) - sizes) // GROUP
        for number in np.unique(group):
            wanted = np.searchsorted(group, [number, number + 1])
            if sizes[slice(*wanted)].any():
                yield self._gather(wanted, int(sizes[slice(*wanted)].sum()))

    def _gather(self, wanted: Ints, size: int) -> np.ndarray:
        readings, filled = np.empty(size, READING), 0
        for offset, series, starts in self._runs:
            start, stop = starts[np.searchsorted(series, wanted)]
            self._file.seek(offset + start * READING.itemsize)
            self._file.readinto(readings[filled : filled + stop - start].view(np.uint8).data)
            filled += stop - start
        return readings.take(np.argsort(readings["series"], kind="stable"))
