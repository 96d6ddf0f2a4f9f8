"""Where the stations stand."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from mcweather.core.arrays import Floats, Ints, Mask

# Weather differs about as much over 100 m of height as over 7 km of distance.
KM_PER_METRE = 0.07
EARTH_RADIUS_KM = 6371.0
KM_PER_DEGREE = 111.2


@dataclass(frozen=True)
class Sites:
    """Degrees north, degrees east and metres, one per station; NaN where unknown."""

    lat: Floats
    lon: Floats
    altitude: Floats

    def __len__(self) -> int:
        return len(self.lat)

    def __getitem__(self, which: Ints | Mask | slice) -> Sites:
        return Sites(self.lat[which], self.lon[which], self.altitude[which])

    @property
    def located(self) -> Mask:
        return np.isfinite(self.lat + self.lon)

    @property
    def positions(self) -> Floats:
        """Earth-centred kilometres, which have no seam at the date line or the poles."""
        lat, lon = np.radians(self.lat), np.radians(self.lon)
        return EARTH_RADIUS_KM * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    def distances(self) -> Floats:
        """Kilometres between all pairs; NaN for a station without coordinates."""
        return cdist(self.positions, self.positions)

    def nearest(self, count: int, km_per_metre: float = 0) -> tuple[Floats, Ints]:
        """Kilometres to each station's `count` nearest others, and their indices; inf and -1 where there are none.

        With `km_per_metre`, a difference in altitude counts as distance too.
        """
        km, index = np.full((len(self), count), np.inf), np.full((len(self), count), -1)
        located = np.flatnonzero(self.located)
        found = min(count, len(located) - 1)
        if found > 0:
            points = self.positions[located]
            if km_per_metre and np.isfinite(altitude := self.altitude[located]).any():
                heights = np.where(np.isnan(altitude), np.nanmedian(altitude), altitude)
                points = np.column_stack([points, km_per_metre * heights])
            distance, other = KDTree(points).query(points, found + 1)
            # Stations can share a position, so a station need not come first among its own nearest.
            keep = np.argsort(other == np.arange(len(located))[:, None], axis=1, kind="stable")[:, :found]
            km[located, :found] = np.take_along_axis(distance, keep, 1)
            index[located, :found] = located[np.take_along_axis(other, keep, 1)]
        return km, index
