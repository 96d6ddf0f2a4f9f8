"""Turn the expected rain, a drizzle everywhere, into dry steps and wet ones with the same totals.

A piece is one gap's part of one day, and has the expected total S. Its n steps with the highest means m get rain: each
its own m, and an even part, lift = rest / (n + 1), of the rest = S − Σ m. That lift minimises the squared errors of the
steps plus that of the total, and leaves the two smaller than with no rain at all by

    gain(n) = Σ m² + S² − rest · lift

Each piece takes the n, perhaps 0, with the highest gain(n) − price · (the dry steps that it is expected to wet). One
price serves all pieces, and is the lowest at which DRY_SHARE of the dry steps stay dry.
"""

import numpy as np

from mcweather.core.arrays import Floats, Ints
from mcweather.core.runs import run_bounds
from mcweather.methods.auto.gauges import day_numbers
from mcweather.methods.base import TINY, Problem
from mcweather.methods.rainless import least_rain, rainless

DRY_SHARE = 0.945
# Dry steps added to those of the gaps, so that a few gaps in steady rain need not crowd theirs into one step.
PSEUDO_DRY_STEPS = 15
# What is left unplaced is spread over the rest, which grows by at most this factor.
MOST_RAISED = 1.25
# A step's rain goes by its regression, and by this share of its mean, which decides where that sees no rain.
SHARE_OF_MEAN = 0.05
# The search for the price: its range, as a logarithm, and its halvings.
LOG_PRICES, HALVINGS = (-16.0, 16.0), 24


def place(problem: Problem, means: Floats, timing: Floats, dry_chance: Floats) -> Floats:
    """(T, N): each piece's total of `means`, in the steps that `timing` favours."""
    columns, rows = np.nonzero(problem.wanted.T)
    bounds = run_bounds(columns, rows - np.arange(len(rows)), day_numbers(problem.times)[rows])
    starts, piece = bounds[:-1], np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    barred, shape = rainless(problem)[rows], (timing + SHARE_OF_MEAN * means)[rows, columns]
    order = np.lexsort((-shape, barred, piece))
    cells, barred, shape = (rows[order], columns[order]), barred[order], shape[order]

    def running(values: Floats) -> Floats:
        sums = np.cumsum(values)
        return sums - (sums - values)[starts][piece]

    total = np.add.reduceat(means[cells], starts)[piece]
    mean = shape * total / (np.add.reduceat(shape, starts)[piece] + TINY)
    rest = (total - running(mean)).clip(0)
    lift = rest / (running(np.ones(len(mean))) + 1)
    gain = np.where(barred | (mean + lift < least_rain(problem)), -np.inf, running(mean**2) + total**2 - rest * lift)
    allowed = (1 - DRY_SHARE) * (float(dry_chance[cells].sum()) + PSEUDO_DRY_STEPS)
    last = _last_wet(gain, running(dry_chance[cells]), starts, piece, allowed)[piece]
    amounts = (np.arange(len(mean)) <= last) * (mean + lift[last])
    placed = np.zeros(means.shape)
    placed[cells] = amounts * min(mean.sum() / (amounts.sum() + TINY), MOST_RAISED)
    return placed


def _last_wet(gain: Floats, wetted: Floats, starts: Ints, piece: Ints, allowed: float) -> Ints:
    """The position of each piece's last wet step, or −1, at the price that wets no more dry steps than `allowed`."""

    def at(log_price: float) -> Ints:
        net = gain - np.exp(log_price) * wetted
        best = (net == np.maximum.reduceat(net, starts)[piece]) & (net > 0)
        return np.maximum.reduceat(np.where(best, np.arange(len(net)), -1), starts)

    low, high = LOG_PRICES
    for _ in range(HALVINGS):
        last = at(middle := (low + high) / 2)
        low, high = (middle, high) if wetted[last[last >= 0]].sum() > allowed else (low, middle)
    return at(high)
