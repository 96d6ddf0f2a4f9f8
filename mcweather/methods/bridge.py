"""Carry a station's miss (observed minus estimate) from the edges of a gap into it."""

import numpy as np
from numba import njit

from mcweather.arrays import Floats


@njit(cache=True, nogil=True)
def smooth_miss(
    miss: Floats, fast: float, slow: float, fast_variance: float, slow_variance: float, noise: float
) -> tuple[Floats, Floats]:
    """The mean and variance of every entry of `miss`, given its finite ones.

    The miss is two AR(1) processes, with coefficients `fast` and `slow` per step, plus white noise. This is a
    Kalman filter followed by the Bryson-Frazier smoother, written out for two states.
    """
    steps = len(miss)
    mean, variance = np.empty(steps), np.empty(steps)
    link_fast, link_slow = np.empty(steps), np.empty(steps)
    x0, x1, p00, p01, p11 = 0.0, 0.0, fast_variance, 0.0, slow_variance
    for t in range(steps):
        c0, c1 = p00 + p01, p01 + p11
        total = c0 + c1 + noise
        mean[t], variance[t], link_fast[t], link_slow[t] = x0 + x1, total, c0, c1
        if miss[t] == miss[t]:
            surprise = (miss[t] - mean[t]) / total
            x0, x1 = x0 + c0 * surprise, x1 + c1 * surprise
            p00, p01, p11 = p00 - c0 * c0 / total, p01 - c0 * c1 / total, p11 - c1 * c1 / total
        x0, x1 = fast * x0, slow * x1
        p00 = fast * fast * (p00 - fast_variance) + fast_variance
        p11 = slow * slow * (p11 - slow_variance) + slow_variance
        p01 *= fast * slow
    r0, r1, n00, n01, n11 = 0.0, 0.0, 0.0, 0.0, 0.0
    for t in range(steps - 1, -1, -1):
        r0, r1, n00, n01, n11 = fast * r0, slow * r1, fast * fast * n00, fast * slow * n01, slow * slow * n11
        c0, c1, total = link_fast[t], link_slow[t], variance[t]
        m0, m1 = n00 * c0 + n01 * c1, n01 * c0 + n11 * c1
        if miss[t] == miss[t]:
            pull = (miss[t] - mean[t] - c0 * r0 - c1 * r1) / total
            gain = (1 + (c0 * m0 + c1 * m1) / total) / total
            r0, r1 = r0 + pull, r1 + pull
            n00, n01, n11 = n00 - 2 * m0 / total + gain, n01 - (m0 + m1) / total + gain, n11 - 2 * m1 / total + gain
            mean[t], variance[t] = miss[t], 0.0
        else:
            mean[t] += c0 * r0 + c1 * r1
            variance[t] -= c0 * m0 + c1 * m1
    return mean, variance


def bridge(values: Floats, fitted: Floats, *, memory_steps: float) -> Floats:
    """`fitted`, bent to meet the observations: each column's miss fades as an AR(1) process."""
    misses = np.ascontiguousarray((values - fitted).T)
    decay = float(np.exp(-1 / memory_steps))
    return fitted + np.column_stack([smooth_miss(miss, decay, 0.0, 1.0, 0.0, 0.0)[0] for miss in misses])
