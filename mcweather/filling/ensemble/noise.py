"""Gaussian noise that is a function of the seed, the sensor and the time, so that any stretch can be drawn alone.

It is a sum over time scales. Each scale interpolates independent normal values at knots that many steps apart, from a
random phase, and is rescaled to unit variance. A knot's value is a hash of its number: nothing is carried along.
"""

from collections.abc import Callable
from functools import cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mcweather.core.arrays import Floats, Ints
from mcweather.core.compiled import compiled

Keys = NDArray[np.uint64]
# Unit noise (draws, cells) from a named stream, given each cell's shares of the scales and their spacings.
Source = Callable[[str, Floats, Floats], Floats]

# Each scale is this many times the one before, from one step up. The last is for errors that outlast a month.
RATIO, LONGEST_DAYS, LASTING_DAYS = 3, 9, 60
_QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def scales(steps_per_day: int) -> Floats:
    """The knots' spacings, in steps."""
    count = int(np.log(LONGEST_DAYS * steps_per_day + 0.5) / np.log(RATIO)) + 1
    return np.r_[float(RATIO) ** np.arange(count), LASTING_DAYS * steps_per_day]


def correlation(lags: Floats | Ints, spacings: Floats) -> Floats:
    """(lags, scales): each scale's correlation. That of one step is white noise."""
    lag = np.asarray(lags, float)[:, None]
    return np.where(spacings == 1, lag == 0, np.interp(lag / spacings, *_correlogram()))


def keys_of(seed: int, variable: str, stations: np.ndarray) -> Keys:
    """One for each sensor, whatever else the data holds."""
    digests = (blake2b(f"{seed}\0{variable}\0{station}".encode(), digest_size=8).digest() for station in stations)
    return np.frombuffer(b"".join(digests), "<u8")


def normal(keys: Keys, steps: Ints, shares: Floats, spacings: Floats, count: int) -> Floats:
    """(count, cells) of unit variance, of which `shares` (cells, scales) says how much each scale holds.

    It is fastest with each sensor's cells together and in order of time.
    """
    drawn = np.zeros((count, len(steps)), np.float32)
    amplitudes = np.ascontiguousarray(np.sqrt(shares).T, np.float32)
    _add_scales(drawn, np.array(keys), steps.astype(np.int64), amplitudes, spacings, _QUANTILES)
    return drawn


def generator(key: np.uint64, step: int) -> np.random.Generator:
    """One that belongs to a sensor and a time."""
    return np.random.default_rng([int(key), int(step) % 2**64])


@cache
def _correlogram() -> tuple[Floats, Floats]:
    """Lags in units of the spacing, and the correlation there, averaged over the phase."""
    place = np.arange(-64, 65) / 64
    weight = (1 - abs(place)) / np.hypot(1 - abs(place), place)
    overlap = np.correlate(weight, weight, "full")[len(place) - 1 :]
    return np.arange(len(overlap)) / 64, overlap / overlap[0]


@compiled(inline="always")
def _mixed(state: np.uint64, number: int) -> np.uint64:
    """SplitMix64's output at a position (Steele, Lea and Flood, 2014)."""
    x = state + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@compiled()
def _add_scales(drawn: Floats, keys: Keys, steps: Ints, amplitudes: Floats, spacings: Floats, table: Floats) -> None:
    top = np.uint64(48)
    for member in range(len(drawn)):
        for scale in range(len(spacings)):
            rate, stream, phase, knot, left, right = 1 / spacings[scale], np.uint64(0), 0.0, 0, 0.0, 0.0
            for cell in range(len(steps)):
                fresh = cell == 0 or keys[cell] != keys[cell - 1]
                if fresh:
                    stream = _mixed(_mixed(keys[cell], member + 1), scale + 1)
                    phase = (stream >> top) / 2**16
                if scale == 0:
                    drawn[member, cell] += amplitudes[0, cell] * table[_mixed(stream, steps[cell]) >> top]
                    continue
                place = steps[cell] * rate + phase
                if fresh or not knot <= place < knot + 1:
                    knot = int(np.floor(place))
                    left, right = table[_mixed(stream, knot) >> top], table[_mixed(stream, knot + 1) >> top]
                on = place - knot
                value = (left + on * (right - left)) / np.sqrt(1 - 2 * on * (1 - on))
                drawn[member, cell] += amplitudes[scale, cell] * value
