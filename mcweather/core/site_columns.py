"""Observations with a column per site, so that a station that moved counts as two.

Service periods at one position, as around a logger swap, are one site.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mcweather.core.arrays import Ints, Mask, Times
from mcweather.core.observations import Observations
from mcweather.core.series import Series
from mcweather.core.sites import Sites
from mcweather.core.stations import POSITION


@dataclass(frozen=True)
class SiteColumns:
    series: dict[str, Series]
    sites: Sites
    station: Ints  # each site's station, as a column of the observations
    # A station's sites share out all of its rows, so that no observation is dropped outside a service period.
    owned: Mask
    in_service: Mask
    opened: Times = field(default_factory=lambda: np.array("NaT", "M8[us]"))  # where the station list says when

    @classmethod
    def of(cls, observations: Observations) -> Self:
        station, table = observations.stations.sites(observations.ids)
        start, end, times = table["start"].to_numpy(), table["end"].to_numpy(), observations.times
        first, last = np.diff(station, prepend=-1) > 0, np.diff(station, append=-1) != 0
        row, opens = np.arange(len(times))[:, None], np.where(np.isnat(start), 0, np.searchsorted(times, start))
        owned = (first | (since := row >= opens)) & (last | ~np.roll(since, -1, axis=1))
        in_service = owned & since & (row < np.searchsorted(times, end))  # NaT comes after all times
        opened = start.copy()
        if (earlier := table.duplicated(["station", *POSITION], keep="last").to_numpy()).any():
            site = table.groupby(["station", *POSITION], dropna=False).ngroup().to_numpy()
            for period in np.flatnonzero(earlier)[::-1]:
                latest = np.flatnonzero(site == site[period])[-1]
                opened[latest] = start[period]
                owned[:, latest] |= owned[:, period]
                in_service[:, latest] |= in_service[:, period]
            station, table, opened = station[~earlier], table[~earlier], opened[~earlier]
            owned, in_service = owned[:, ~earlier], in_service[:, ~earlier]
        series = observations.series
        if len(station) > len(observations.ids):
            series = {name: one.part(columns=station).without(~owned) for name, one in series.items()}
        sites = Sites(*(table[name].to_numpy() for name in POSITION))
        return cls(series, sites, station, owned, in_service, opened)

    def by_station(self, matrix: NDArray, rows: slice = slice(None)) -> NDArray:
        """A matrix over `rows` and the sites, with a column per station again."""
        has_moves = len(self.station) > self.station[-1] + 1
        return matrix[self.owned[rows]].reshape(len(matrix), -1) if has_moves else matrix
