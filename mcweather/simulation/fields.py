"""Random fields over time and stations, at a cost linear in both."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from scipy.signal import lfilter

from mcweather.core.arrays import Floats
from mcweather.simulation.terrain import Terrain

WAVES = 32
STEERING_KMH = np.array([32.0, 10.0])  # systems travel east-north-east
DAYS_BETWEEN_FRONTS = 4


@dataclass(frozen=True)
class Fields:
    """Each field has a random stream of its own name, so none depends on which others were drawn."""

    terrain: Terrain
    steps: int
    step_hours: float
    seed: int

    @property
    def hours(self) -> Floats:
        return np.arange(self.steps) * self.step_hours

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, crc32(name.encode())])

    def trait(self, name: str) -> Floats:
        """A standard normal number per station."""
        return self.rng(name).standard_normal(len(self.terrain.east), dtype=np.float32)

    def lagging(self, values: Floats, hours: float) -> Floats:
        """What follows `values` with a time constant of `hours`."""
        kept = np.exp(-self.step_hours / hours)
        return lfilter([1 - kept], [1, -kept], values, axis=0, zi=kept * values[:1])[0].astype(np.float32)

    def local(self, name: str, hours: float, columns: int | None = None) -> Floats:
        """Standard normal noise of each station's own, which persists for `hours`."""
        kept = np.exp(-self.step_hours / hours)
        shocks = self.rng(name).standard_normal((self.steps, columns or len(self.terrain.east)), dtype=np.float32)
        shocks[1:] *= np.sqrt((1 + kept) / (1 - kept))
        return self.lagging(shocks, hours)

    def drifting(self, name: str, km: float, hours: float) -> Floats:
        """A standard normal pattern `km` across that moves with the steering flow and lives for `hours`."""
        rng = self.rng(name)
        numbers = rng.normal(0, 1 / km, (2, WAVES))
        in_space = np.column_stack([self.terrain.east, self.terrain.north]) @ numbers
        turning = STEERING_KMH @ numbers + rng.normal(0, 0.5 / hours, WAVES)
        # Wandering phases keep the pattern from ever repeating.
        wander = self.lagging(self.local(f"{name} phase", 20 * hours, WAVES), hours / 2) * 3
        in_time = np.outer(self.hours, turning) + wander + rng.uniform(0, 2 * np.pi, WAVES)
        left = np.hstack([np.cos(in_time), np.sin(in_time)]) * np.sqrt(2 / WAVES)
        return left.astype(np.float32) @ np.hstack([np.cos(in_space), np.sin(in_space)]).T.astype(np.float32)

    def fronts(self) -> tuple[Floats, Floats]:
        """Cold fronts from the west: the band along each, and the cold air behind it, both from 0 to about 1."""
        rng = self.rng("fronts")
        delay = self.terrain.east / STEERING_KMH[0]
        band, behind = np.zeros((2, self.steps, len(delay)), np.float32)
        margin = np.abs(delay).max() * 2 + 12
        passage = -margin + rng.uniform(0, 24 * DAYS_BETWEEN_FRONTS)
        while passage < self.hours[-1] + margin:
            strength, tilt = rng.uniform(0.5, 1.2), rng.uniform(-0.7, 0.7)
            rows = slice(*np.searchsorted(self.hours, [passage - margin, passage + margin + 120]))
            since = self.hours[rows, None] - passage - delay - tilt * self.terrain.north / STEERING_KMH[0]
            band[rows] += strength * np.exp(-((since / 2.5) ** 2))
            behind[rows] += strength * (1 + np.tanh(since)) / 2 * np.exp(-np.maximum(since, 0) / 24)
            passage += 24 * DAYS_BETWEEN_FRONTS * rng.uniform(0.5, 1.5)
        return band, behind
