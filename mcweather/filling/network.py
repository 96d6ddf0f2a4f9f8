"""A dataset as matrices with a column per site, so that a station that moved counts as two."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcweather.arrays import Floats, Ints, Mask, Times
from mcweather.flags import REJECTING, SUSPECT, Check
from mcweather.graphs.sites import Sites
from mcweather.variables import Variable

POSITION = ("lat", "lon", "altitude")
USUAL_STEP_MINUTES = 10


@dataclass(frozen=True)
class Series:
    """One variable's observations and the checks that they failed."""

    variable: Variable
    raw: Floats
    qc: NDArray[np.uint16]

    def part(self, rows: slice = slice(None), columns: Ints | slice = slice(None)) -> "Series":
        return Series(self.variable, self.raw[rows, columns], self.qc[rows, columns])

    def _failed(self, bits: int) -> Mask:
        return (self.qc & bits != 0) & (self.qc & int(Check.REINSTATED) == 0)

    @property
    def kept(self) -> Mask:
        return np.isfinite(self.raw) & ~self._failed(REJECTING)

    @property
    def usable(self) -> Mask:
        return np.isfinite(self.raw) & ~self._failed(REJECTING | SUSPECT)

    @property
    def trusted(self) -> Floats:
        """What may be learned from, with small overshoots read as the limit; NaN elsewhere."""
        return np.where(self.usable, self.raw.clip(*self.variable.limits), np.nan)

    @property
    def doubted(self) -> Floats | None:
        """The observations of a continuous variable whose only fault is to disagree with the neighbours."""
        doubts = self.qc == Check.NEIGHBOURS
        if self.variable.kind != "continuous" or not doubts.any():
            return None
        return np.where(doubts, self.raw.clip(*self.variable.limits), np.nan)


@dataclass(frozen=True)
class Network:
    """The grid, and for each site its station and the rows that belong to it."""

    times: Times
    step_minutes: float
    sites: Sites
    station: Ints
    # A station's sites share out all of its rows, so that no observation is dropped outside a service period.
    owned: Mask
    in_service: Mask

    @classmethod
    def of(cls, data: xr.Dataset, stations: pd.DataFrame | None) -> "Network":
        times = data.time.values
        step = (times[1] - times[0]) / np.timedelta64(1, "m") if len(times) > 1 else USUAL_STEP_MINUTES
        periods = _site_periods(data, stations)
        start, end = (periods[edge].to_numpy(times.dtype) for edge in ("start", "end"))
        station, column = periods.index.to_numpy(), times[:, None]
        first, last = ~periods.index.duplicated("first"), ~periods.index.duplicated("last")
        owned = (first | ~(column < start)) & (last | (column < np.roll(start, -1)))
        sites = Sites(*(periods[name].to_numpy(float) for name in POSITION))
        return cls(times, float(step), sites, station, owned, owned & ~(column < start) & ~(column >= end))

    @property
    def has_moves(self) -> bool:
        return len(self.station) > self.station[-1] + 1

    def by_site(self, matrix: NDArray, absent: float) -> NDArray:
        return np.where(self.owned, matrix[:, self.station], absent) if self.has_moves else matrix

    def by_station(self, matrix: NDArray, rows: slice = slice(None)) -> NDArray:
        """The inverse of `by_site`, for a matrix that covers `rows`."""
        if not self.has_moves:
            return matrix
        return matrix[self.owned[rows]].reshape(len(matrix), -1)

    def series(self, data: xr.Dataset, table: Mapping[str, Variable]) -> dict[str, Series]:
        """Every known variable of `data`, in the table's order."""
        found = {}
        for name in (name for name in table if name in data):
            raw = data[name].values
            qc = data[f"{name}_qc"].values if f"{name}_qc" in data else np.zeros(raw.shape, np.uint16)
            found[name] = Series(table[name], self.by_site(raw, np.nan), self.by_site(qc, 0))
        return found


def _site_periods(data: xr.Dataset, stations: pd.DataFrame | None) -> pd.DataFrame:
    """A row per site, indexed by its station's column and ordered in time."""
    ids = pd.Index(data.station.values)
    periods = pd.DataFrame({name: data[name].values for name in POSITION if name in data.coords}, index=range(len(ids)))
    if stations is not None:
        listed = stations.set_axis(ids.get_indexer(stations.station)).drop(-1, errors="ignore")
        periods = pd.concat([listed, periods.drop(listed.index)])
    periods = periods.reindex(columns=[*POSITION, "start", "end"])
    for edge in ("start", "end"):
        periods[edge] = pd.to_datetime(periods[edge], utc=True).dt.tz_localize(None)
    return periods.sort_values("start", na_position="first", kind="stable").sort_index(kind="stable")
