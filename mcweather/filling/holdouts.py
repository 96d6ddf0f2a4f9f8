"""Choose observations to hide, so that a method's error can be measured on them."""

from typing import Literal

import numpy as np

from mcweather.arrays import Mask
from mcweather.quality.gaps import runs

Scenario = Literal["block", "spread", "tail"]

MOST_OF_A_STATION = 0.6
# Enough runs to measure an error by, while taking little from the fit.
LOOKALIKE_RUNS = 400
LOOKALIKE_SHARE = 0.08


def hide(observed: Mask, scenario: Scenario, steps_per_day: int, rng: np.random.Generator, share: float = 0.1) -> Mask:
    """About `share` of the observations, leaving each station 40% of its own.

    Block runs last 1 to 3 days, and Spread runs one step to 2 hours. Tail runs last 2 hours to 3 days, and end with
    the data.
    """
    steps, stations = observed.shape
    two_hours = max(steps_per_day // 12, 1)
    lengths = {"block": (steps_per_day, 3 * steps_per_day), "spread": (1, two_hours)}
    shortest, longest = np.clip(lengths.get(scenario, (two_hours, 3 * steps_per_day)), 1, max(steps // 2, 1))
    hidden = np.zeros_like(observed)
    allowance, missing = MOST_OF_A_STATION * observed.sum(0), share * observed.sum()
    attempts = int(20 * share * observed.size / (shortest + longest)) + 10 * stations
    for column, length in zip(
        rng.integers(stations, size=attempts), rng.integers(shortest, longest + 1, attempts), strict=True
    ):
        if missing <= 0:
            break
        first = steps - length if scenario == "tail" else rng.integers(steps - length + 1)
        count = observed[first : first + length, column].sum()
        if 0 < count <= allowance[column] and _place(hidden[:, column], first, length, margin=1):
            allowance[column] -= count
            missing -= count
    return hidden & observed


def hide_lookalikes(observed: Mask, wanted: Mask, rows: Mask, steps_per_day: int, rng: np.random.Generator) -> Mask:
    """Observations in `rows`, in runs as long as the gaps that are `wanted`, and at the same stations."""
    reporting = np.asarray(observed.any(1))
    # An instant at which every station is silent says nothing about the length of one station's outages.
    column, _, length = runs((wanted & reporting[:, None])[reporting])
    length = np.ceil(length / reporting.mean()).astype(int).clip(1, min(3 * steps_per_day, max(rows.sum() // 5, 1)))
    hidden = np.zeros_like(observed)
    if len(column):
        allowance = np.minimum(LOOKALIKE_SHARE * observed.sum(0), observed[rows].sum(0) / 3)
        for gap in np.resize(rng.permutation(len(column)), LOOKALIKE_RUNS):
            station = column[gap]
            places = np.flatnonzero(rows & observed[:, station])
            if allowance[station] >= 1:
                first = np.clip(rng.choice(places) - length[gap] // 2, places[0], None)
                span = min(length[gap], places[-1] + 1 - first)
                if _place(hidden[:, station], first, span, margin=min(span, 6)):
                    allowance[station] -= span
    _, _, silences = runs((wanted.any(1) & ~reporting)[:, None])
    for span in np.resize(rng.permutation(silences), 8 if len(silences) else 0):
        first = rng.choice(np.flatnonzero(rows))
        hidden[first : first + min(span, len(hidden) // 100 + 1)] = True
    hidden &= observed & rows[:, None]
    return hidden & (observed & ~hidden).any(0)


def _place(hidden: Mask, first: int, length: int, *, margin: int) -> bool:
    """Hide a run unless it would come within `margin` of another."""
    if hidden[max(first - margin, 0) : first + length + margin].any():
        return False
    hidden[first : first + length] = True
    return True
