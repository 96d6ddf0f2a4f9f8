"""Run every quality check over a network."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mcweather.arrays import Floats, Times
from mcweather.flags import GIVEN, Check
from mcweather.graphs.sites import Sites
from mcweather.variables import Variable

Bits = NDArray[np.uint16]


def run_checks(
    values: Mapping[str, Floats],
    given: Mapping[str, Bits],
    table: Mapping[str, Variable],
    sites: Sites,
    times: Times,
    step_minutes: float,
) -> dict[str, Bits]:
    """The bits of `flags.Check` for each variable's (time, station) matrix, the `given` ones included."""
    qc = {}
    for name, series in values.items():
        low, high = table[name].possible
        bits = np.zeros(series.shape, np.uint16)
        if name in given:
            bits |= given[name] & GIVEN
        bits[(series < low) | (series > high) | np.isinf(series)] |= int(Check.RANGE)
        qc[name] = bits
    return qc
