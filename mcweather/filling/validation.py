"""Holdouts shaped like the gaps that are to be filled, on which rival estimates are compared."""

from dataclasses import dataclass, replace

import numpy as np

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.runs import runs
from mcweather.filling.holdouts import LONGEST_COPY_DAYS, copy_gaps, hide_covariates
from mcweather.methods.autoencoder.stations import own_covariates
from mcweather.methods.base import Problem

# Up to this length a gap's edges say most about it.
SHORT_MINUTES = 120
# Enough copies to compare by, while leaving most of the record to learn from, and several to fit in a short one.
ENOUGH_COPIES, HIDDEN_SHARE, COPIES_PER_RECORD = 24, 0.35, 16
# Errors within this time resemble each other, and count as one block. A standard error needs a few blocks.
BLOCK_HOURS, MIN_BLOCKS = 3, 4
# The share by which a loss must be lower to be worth a change of method.
MIN_GAIN = 0.05
# The share of a gap through which the station's other instruments must work.
MOSTLY = 0.5

# A gap's kind is a sum of these bits, and each kind is judged apart.
LONG, ALONE = 1, 2  # ALONE: other instruments of the station keep working


@dataclass(frozen=True)
class Gap:
    station: int
    rows: slice
    # A gap with one edge is as far from the station's reports as half of a gap twice as long.
    span: int
    kind: int


@dataclass(frozen=True)
class Validation:
    """`problem` has the holdouts hidden and wanted. Half of them choose an estimate; the rest measure its error."""

    problem: Problem
    truth: Floats
    kinds: Ints
    choosing: Mask

    @property
    def measuring(self) -> Mask:
        return self.problem.wanted & ~self.choosing

    def blocks(self, where: Mask) -> Ints:
        """For each choosing cell in `where`, the number of its block."""
        instant, station = np.nonzero(where & self.choosing)
        period = (instant * self.problem.step_minutes // (60 * BLOCK_HOURS)).astype(int)
        return np.unique(period * where.shape[1] + station, return_inverse=True)[1]

    def can_judge(self, where: Mask) -> bool:
        return self.blocks(where).max(initial=-1) + 1 >= MIN_BLOCKS and bool((where & self.measuring).any())

    def wins(self, loss: Floats, rival_loss: Floats, where: Mask) -> bool:
        """Whether `loss` is lower by a margin that matters, and by more than that margin's standard error."""
        if not self.can_judge(where):
            return False
        cells = where & self.choosing
        gains = np.bincount(self.blocks(where), rival_loss[cells] - loss[cells])
        return bool(gains.sum() > max(MIN_GAIN * rival_loss[cells].sum(), gains.std(ddof=1) * np.sqrt(len(gains))))


def wanted_gaps(problem: Problem) -> list[Gap]:
    """Each run of missing values that holds a wanted cell, at its full length."""
    covered, steps = own_covariates(problem), len(problem.values)
    gaps = []
    for station, first, length in zip(*runs(~problem.observed), strict=True):
        rows = slice(first, first + length)
        wanted = problem.wanted[rows, station]
        if wanted.any():
            span = 2 * length if first == 0 or rows.stop == steps else length
            long = span * problem.step_minutes > SHORT_MINUTES
            alone = covered[rows, station][wanted].mean() >= MOSTLY
            gaps.append(Gap(int(station), rows, int(span), int(LONG * long + ALONE * alone)))
    return gaps


def gap_kinds(problem: Problem, gaps: list[Gap]) -> Ints:
    """The kind of each cell's gap; -1 outside `gaps`."""
    kinds = np.full(problem.values.shape, -1, np.int8)
    for gap in gaps:
        kinds[gap.rows, gap.station] = gap.kind
    return kinds


def split(problem: Problem, gaps: list[Gap], *, at_any_station: bool) -> Validation:
    """Hide copies of `gaps` at other times, along with the instruments that failed with them.

    Copies go to their gap's own station and, with `at_any_station`, to others if too few fit there.
    """
    rng, real, counts = np.random.default_rng(0), gap_kinds(problem, gaps), problem.observed.sum(0)
    kinds, covariates = np.full(real.shape, -1, np.int8), problem.covariates
    hidden, choosing = np.zeros((2, *real.shape), bool)
    # A copy has a report on either side, and a short record still has to hold several.
    order = problem.observed.cumsum(0)
    free = problem.observed & (order > 1) & (order < counts)
    longest = np.minimum(LONGEST_COPY_DAYS * problem.steps_per_day, counts // COPIES_PER_RECORD + 1)
    present = sorted({gap.kind for gap in gaps})
    for kind in present:
        stations, spans = np.array([(gap.station, gap.span) for gap in gaps if gap.kind == kind]).T
        allowance = HIDDEN_SHARE / len(present) * free.sum(0)
        copies = copy_gaps(hidden, free, stations, np.minimum(spans, longest[stations]), allowance, rng)
        if at_any_station and len(copies) < ENOUGH_COPIES:
            # A copy elsewhere must not take a neighbour from those at the gaps' own stations.
            taken, others = hidden[:, stations].any(1), rng.integers(len(counts), size=ENOUGH_COPIES)
            further = copy_gaps(
                hidden.copy(), free, others, np.minimum(rng.choice(spans, len(others)), longest[others]), allowance, rng
            )
            copies += [copy for copy in further if not taken[copy[0]].any()][: ENOUGH_COPIES - len(copies)]
        for number, cells in enumerate(copies):
            hidden[cells], kinds[cells], choosing[cells] = True, kind, number % 2 == 0
        covariates = hide_covariates(covariates, problem.wanted & (real == kind), kinds == kind)
    hidden &= problem.observed
    held = replace(problem, values=np.where(hidden, np.nan, problem.values), wanted=hidden, covariates=covariates)
    return Validation(held, problem.values, kinds, choosing & hidden)
