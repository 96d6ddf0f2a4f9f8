"""What the checks work on. Here, unlike elsewhere, a row is a station: every check walks along time."""

from dataclasses import dataclass

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.compiled import compiled
from mcweather.variables import Variable

# Weather changes over a time span roughly as this power of it.
GROWTH = 0.3


@dataclass(frozen=True)
class Traces:
    """One variable's readings that no check has doubted so far, NaN elsewhere."""

    variable: Variable
    values: Floats  # float32, (station, time)
    step_minutes: float

    @property
    def period(self) -> float:
        return period_of(self.variable)

    def per_step(self, limit: float) -> float:
        """A limit on the change in 10 minutes, brought to this step."""
        return float(limit * (self.step_minutes / 10) ** GROWTH)

    def resting(self, values: Floats) -> Mask:
        """Which of `values` a sound sensor could stay at."""
        if (rest := self.variable.checks.rest) is None:
            return np.zeros(values.shape, bool)
        return (values >= rest.between[0]) & (values <= rest.between[1])


def period_of(variable: Variable) -> float:
    """After which the values wrap around; 0 if they do not."""
    return 360.0 if variable.kind == "direction" else 0.0


@compiled(inline="always")
def difference(a: float, b: float, period: float) -> float:
    """a − b, the short way round if there is a `period`."""
    return a - b - period * np.rint((a - b) / period) if period else a - b


Neighbours = Ints  # (station, rank): the rows of the stations to compare with, then -1
