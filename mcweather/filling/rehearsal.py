"""Holdouts shaped like the gaps that are to be filled, on which rival estimates are compared."""

from dataclasses import dataclass, replace

import numpy as np

from mcweather.arrays import Floats, Ints, Mask
from mcweather.methods.base import Problem
from mcweather.methods.mixed.stations import own_covariates
from mcweather.quality.gaps import runs

SHORT_MINUTES = 120
LONGEST_COPY_DAYS = 3
COPIES_PER_KIND = 120
ENOUGH_COPIES = 24
HIDDEN_SHARE = 0.35
# Errors within this time resemble each other, and count as one trial.
TRIAL_HOURS = 3
MIN_TRIALS = 4
MIN_GAIN = 0.05

# A gap's kind is a sum of these bits, and each kind has its own contest.
LONG, ALONE = 1, 2  # ALONE: other instruments of the station keep working


@dataclass(frozen=True)
class Gap:
    station: int
    rows: slice
    # A gap with one edge is as far from the station's reports as half of a gap twice as long.
    span: int
    kind: int


@dataclass(frozen=True)
class Rehearsal:
    """`problem` has the holdouts hidden and wanted. Half of them choose an estimate; the rest measure its error."""

    problem: Problem
    truth: Floats
    kinds: Ints
    choosing: Mask

    @property
    def measuring(self) -> Mask:
        return self.problem.wanted & ~self.choosing

    def trials(self, where: Mask) -> Ints:
        """For each choosing cell in `where`, the number of its trial."""
        instant, station = np.nonzero(where & self.choosing)
        period = (instant * self.problem.step_minutes // (60 * TRIAL_HOURS)).astype(int)
        return np.unique(period * where.shape[1] + station, return_inverse=True)[1]

    def can_judge(self, where: Mask) -> bool:
        return self.trials(where).max(initial=-1) + 1 >= MIN_TRIALS and bool((where & self.measuring).any())

    def wins(self, loss: Floats, rival_loss: Floats, where: Mask) -> bool:
        """Whether `loss` is lower by a margin that matters, and by more than that margin's standard error."""
        if not self.can_judge(where):
            return False
        cells = where & self.choosing
        gains = np.bincount(self.trials(where), rival_loss[cells] - loss[cells])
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
            alone = covered[rows, station][wanted].mean() >= 0.5
            gaps.append(Gap(int(station), rows, int(span), int(LONG * long + ALONE * alone)))
    return gaps


def gap_kinds(problem: Problem, gaps: list[Gap]) -> Ints:
    """The kind of each cell's gap; -1 outside `gaps`."""
    kinds = np.full(problem.values.shape, -1, np.int8)
    for gap in gaps:
        kinds[gap.rows, gap.station] = gap.kind
    return kinds


def rehearse(problem: Problem, gaps: list[Gap], *, at_any_station: bool) -> Rehearsal:
    """Hide copies of `gaps` at other times, along with the instruments that failed with them.

    Copies go to their gap's own station and, with `at_any_station`, to others if too few fit there.
    """
    rng = np.random.default_rng(0)
    observed = problem.observed
    kinds, choosing = np.full(observed.shape, -1, np.int8), np.zeros_like(observed)
    covariates = {name: values.copy() for name, values in problem.covariates.items()}
    # A short record still has to hold several copies.
    longest = np.minimum(LONGEST_COPY_DAYS * problem.steps_per_day, observed.sum(0) // 16 + 1)
    present = sorted({gap.kind for gap in gaps})
    for kind in present:
        models = [gap for gap in gaps if gap.kind == kind]
        room = HIDDEN_SHARE / len(present) * observed.sum(0)
        copies = 0
        for attempt in range(COPIES_PER_KIND * (1 + at_any_station)):
            gap, elsewhere = models[rng.integers(len(models))], attempt >= COPIES_PER_KIND
            if elsewhere and copies >= ENOUGH_COPIES:
                break
            station = int(rng.integers(len(room))) if elsewhere else gap.station
            # A copy elsewhere must not take a neighbour from those at the gap's own station.
            taken = (kinds[:, station] >= 0) | (kinds[:, gap.station] >= 0)
            length = min(gap.span, longest[station])
            if room[station] > 0 and (rows := _free_rows(observed[:, station], taken, length, rng)):
                kinds[rows, station], choosing[rows, station] = kind, copies % 2 == 0
                room[station] -= observed[rows, station].sum()
                copies += 1
                for name in _failed_with(problem, gap):
                    covariates[name][rows, station] = np.nan
    hidden = observed & (kinds >= 0)
    rehearsed = replace(problem, values=np.where(hidden, np.nan, problem.values), wanted=hidden, covariates=covariates)
    return Rehearsal(rehearsed, problem.values, kinds, choosing & hidden)


def _failed_with(problem: Problem, gap: Gap) -> list[str]:
    wanted = problem.wanted[gap.rows, gap.station]
    absent = {name: np.isnan(values[gap.rows, gap.station][wanted]) for name, values in problem.covariates.items()}
    return [name for name in absent if absent[name].mean() > 0.5]


def _free_rows(observed: Mask, taken: Mask, length: int, rng: np.random.Generator) -> slice | None:
    """A random run that touches no other holdout, with a report just before it and one after it."""
    starts = np.flatnonzero(observed)[:-1] + 1
    first = int(rng.choice(starts)) if len(starts) else len(observed)
    rows = slice(first, first + length)
    fits = observed[rows].any() and observed[rows.stop :].any() and not taken[first - 1 : rows.stop + 1].any()
    return rows if fits else None
