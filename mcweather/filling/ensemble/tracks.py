"""What draws and statistics need of one variable in a result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import xarray as xr

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.result import FIELDS, GRID, step_of
from mcweather.core.runs import run_bounds
from mcweather.core.series import failed
from mcweather.core.times import DAY
from mcweather.flags import SUSPECT, Check, Method, Status
from mcweather.variables import Variable

# The rows and the columns of some cells, in order of column and then of row.
Cells = tuple[Ints, Ints]

_ABSENT: dict[str, Any] = {
    "values": np.nan,
    "error": np.float32(np.nan),
    "status": np.uint8(Status.MISSING),
    "method": np.uint8(Method.NONE),
    "suspect": False,
    "closes": False,
}


@dataclass(frozen=True)
class Track:
    """Matrices of time by station."""

    variable: Variable
    stations: np.ndarray
    step: timedelta
    # The first row's number, in steps since 1970.
    first: int
    # The trusted observation, with an overshoot read as the limit; else the estimate; else NaN.
    values: Floats
    error: Floats
    status: Ints
    method: Ints
    # Observations that nothing may rest on; and the last step of each total over several.
    suspect: Mask
    closes: Mask

    @classmethod
    def of(cls, result: xr.Dataset, variable: Variable) -> Self:
        """Of the companions, only the status must be there. A step that the result skips is missing."""
        step, times = step_of(result), result["time"].to_numpy()
        first, rows = step_number(times[0], step), (times - times[0]) // np.timedelta64(step)

        def field(key: str) -> np.ndarray:
            if (name := FIELDS[key].of(variable.name)) in result:
                matrix = result[name].transpose(*GRID).to_numpy()
                # Selecting with `where` leaves NaN among the codes.
                known = np.nan_to_num(matrix, nan=FIELDS[key].absent) if FIELDS[key].codes else matrix
                return known.astype(FIELDS[key].dtype, copy=False)
            return np.full(values.shape, FIELDS[key].absent, FIELDS[key].dtype)

        values = result[variable.name].transpose(*GRID).to_numpy().astype(float)
        status, qc = field("status"), field("qc")
        stand_in = field("estimate")
        suspect = (status == Status.OBSERVED) & (np.isfinite(stand_in) | failed(qc, SUSPECT))
        values[suspect] = stand_in[suspect]
        found = cls(
            variable,
            result["station"].to_numpy().astype(str),
            step,
            first,
            values.clip(*variable.limits),
            field("standard_error").astype(np.float32),
            status,
            field("method"),
            suspect,
            qc & int(Check.ACCUMULATED) != 0,
        )
        if rows[-1] < len(rows):
            return found
        runs = pairwise(run_bounds(rows - np.arange(len(rows))))
        parts = [replace(found.part(slice(low, high)), first=first + int(rows[low])) for low, high in runs]
        return cls.joined(parts, first, first + int(rows[-1]) + 1)

    @classmethod
    def empty(cls, variable: Variable, stations: np.ndarray, step: timedelta) -> Self:
        matrices = {key: np.full((0, len(stations)), absent) for key, absent in _ABSENT.items()}
        return cls(variable, stations, step, 0, **matrices)

    @classmethod
    def joined(cls, parts: Sequence[Self], first: int, stop: int) -> Self:
        """The steps from `first` up to `stop`, missing where none of the parts has them."""
        shape = stop - first, len(parts[0].stations)
        whole = {key: np.full(shape, absent) for key, absent in _ABSENT.items()}
        for part in parts:
            low, high = max(first, part.first), min(stop, part.first + len(part.values))
            for key, matrix in whole.items() if low < high else ():
                matrix[low - first : high - first] = getattr(part, key)[low - part.first : high - part.first]
        return replace(parts[0], first=first, **whole)  # type: ignore[arg-type]

    def part(self, rows: slice, columns: Any = slice(None)) -> Self:
        matrices = {key: getattr(self, key)[rows][:, columns] for key in _ABSENT}
        return replace(self, stations=self.stations[columns], first=self.first + rows.start, **matrices)

    @property
    def steps_per_day(self) -> int:
        return DAY // self.step

    @cached_property
    def observed(self) -> Mask:
        return (self.status == Status.OBSERVED) & ~self.suspect & np.isfinite(self.values)

    @cached_property
    def estimated(self) -> Mask:
        return np.isfinite(self.values) & ~self.observed

    @cached_property
    def shared(self) -> Mask:
        """The shares of totals that were measured over several steps."""
        return self.estimated & (self.method == Method.CATCH_UP)


def step_number(time: Any, step: timedelta) -> int:
    """The steps since 1970, rounded up: the day's first stamp has a number one past a multiple of the day's steps."""
    return -int(-np.datetime64(time, "s").astype(np.int64) // step.total_seconds())


def cells_of(mask: Mask, first_row: int = 0) -> Cells:
    columns, rows = np.nonzero(mask.T)
    return rows + first_row, columns
