"""Hide observations in a copy of the raw data, fill the copy as production does, and score the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.background import Background
from mcweather.core.observations import Observations
from mcweather.core.runs import steps_to_observations
from mcweather.core.scores import KEYS
from mcweather.core.series import Series
from mcweather.core.times import Period
from mcweather.evaluation.scenarios import SILENCE, Masks, choose_masks
from mcweather.evaluation.scores import BASELINES, GAP_CLASSES, GAP_MINUTES, combine, tally
from mcweather.filling.api import fill_checked
from mcweather.filling.outside import NOTHING, Outside
from mcweather.filling.settings import FillSettings
from mcweather.quality.checks import check

# What the checks see around a period, to tell a frozen sensor at its edge.
CHECK_MARGIN_DAYS = 2
# In a silence each station costs a fit of its own, and all err alike. So only this many are filled and scored.
SILENCE_STATIONS = 10


@dataclass(frozen=True)
class Holdouts:
    """One variable's hidden values: their cells within the period, and a row about each."""

    cells: tuple[Ints, ...]
    truth: Floats
    labels: pd.DataFrame


class Draw:
    """One draw of a scenario in `rows`, on which any number of methods can be scored."""

    def __init__(
        self,
        record: Observations,
        rows: slice,
        scenario: str,
        rng: np.random.Generator,
        *,
        ahead: bool,
        background: Background | None = None,
    ) -> None:
        """The fill sees the record up to the end of `rows`, and beyond it if `ahead`.

        Where there is a `background`, the scenario `mixed` includes a silence of the whole network.
        """
        self.record, self.period = record, record.times[rows][[0, -1]]
        reported = {name: ~np.isnan(one.raw) for name, one in record.series.items()}
        modelled = _modelled(record, rows, background) if background else {}
        masks = choose_masks(scenario, reported, rows, record.steps_per_day, rng, modelled)
        self.asked = _asked(masks, record, rows, rng)
        seen = record.part(slice(None if ahead else rows.stop))
        self.holdouts, left = {}, {}
        # What the checks doubt counts too: it is published, and often hardest.
        for name, one in _checked_in(record, rows).items():
            truth, hidden = one.where(one.kept), np.zeros(seen.series[name].raw.shape, bool)
            hidden[rows] = np.any(list(masks[name].values()), axis=0) & one.kept
            left[name] = seen.series[name].without(hidden)
            if (cells := hidden[rows] & self.asked).any():
                labels = self._labels(masks[name], cells, truth).assign(suspect=~one.usable[cells])
                self.holdouts[name] = Holdouts(np.nonzero(cells), truth[cells], labels)
        # The checks run again, so that they learn nothing from the hidden values either.
        self.checked = check(replace(seen, series=left))

    def score(
        self, method: str, settings: FillSettings, variables: Sequence[str], outside: Outside = NOTHING
    ) -> pd.DataFrame:
        """The table of scores for one fill."""
        if not (names := [name for name in variables if name in self.holdouts]):
            return combine([])
        start, end = self.period
        result = fill_checked(
            self.checked, names, start, end, method, settings=settings, outside=outside, cells=self.asked
        )
        parts, column = [], np.cumsum(~self.record.is_reference) - 1
        for name in names:
            cells = self.holdouts[name].cells[0], column[self.holdouts[name].cells[1]]
            estimate, error = result[name].values[cells], result[f"{name}_standard_error"].values[cells]
            parts.append(self.tabulate(name, method, estimate, error))
        return combine(parts)

    def tabulate(self, name: str, method: str, estimate: Floats | float, error: Floats | float) -> pd.DataFrame:
        """The scores of the given estimates of one variable's holdouts, with their standard errors."""
        holdouts = self.holdouts[name]
        each = tally(self.record.series[name].variable, holdouts.truth.astype(float), estimate, error)
        each = each.join(holdouts.labels).assign(variable=name, method=method)
        return each.groupby(list(KEYS), observed=True, as_index=False).sum()

    def _labels(self, masks: dict[str, Mask], hidden: Mask, truth: Floats) -> pd.DataFrame:
        """A gap's length includes any real gap that the holdout joins."""
        row, column = np.nonzero(hidden)
        back, on = (steps[hidden] for steps in steps_to_observations(np.isfinite(truth) & ~hidden))
        steps = np.minimum(back, row + 1) + np.minimum(on, len(hidden) - row) - 1
        codes = {
            "scenario": (np.argmax([mask[hidden] for mask in masks.values()], axis=0), list(masks)),
            "station": (column, self.record.ids),
            "gap": (np.searchsorted(GAP_MINUTES, steps * self.record.step_minutes), GAP_CLASSES),
        }
        return pd.DataFrame({key: pd.Categorical.from_codes(*pair) for key, pair in codes.items()})


def _asked(masks: Masks, record: Observations, rows: slice, rng: np.random.Generator) -> Mask:
    """The cells of the period that are filled."""
    asked = np.tile(~record.is_reference, (rows.stop - rows.start, 1))
    if silences := {name: own[SILENCE] for name, own in masks.items() if SILENCE in own}:
        silence = np.any(list(silences.values()), axis=(0, 2))
        reporting = np.any([np.isfinite(record.series[name].raw[rows][silence]) for name in silences], axis=(0, 1))
        asked[np.ix_(silence, rng.permutation(np.flatnonzero(reporting & asked[0]))[SILENCE_STATIONS:])] = False
    return asked


def _modelled(record: Observations, rows: slice, background: Background) -> dict[str, Mask]:
    """By variable, the instants at which the background has it."""
    variables, stations = (one.variable for one in record.series.values()), np.arange(len(record.ids))
    found = background.at(variables, record.times[rows], record.step_minutes, stations)
    return {name: np.asarray(np.isfinite(matrix).any(1)) for name, matrix in found.items()}


def _checked_in(record: Observations, rows: slice) -> dict[str, Series]:
    margin = CHECK_MARGIN_DAYS * max(record.steps_per_day, 24)
    first = max(rows.start - margin, 0)
    return (
        check(record.part(slice(first, rows.stop + margin))).part(slice(rows.start - first, rows.stop - first)).series
    )


def score_holdouts(
    record: Observations,
    period: Period,
    variables: Sequence[str],
    *,
    method: str,
    settings: FillSettings,
    seed: int,
    background: Background | None = None,
) -> pd.DataFrame:
    """Score `method`, IDW and interpolation on Block, Spread and Tail holdouts. Another `seed` hides other values.

    With a `background`, which the baselines go without, there is also a silence.
    """
    draw = Draw(record, record.rows(*period), "mixed", np.random.default_rng(seed), ahead=True, background=background)
    # Categories are filled in the same way whatever the method, so a baseline would say nothing.
    numeric = [name for name in variables if not record.series[name].variable.categories]
    plain = settings.model_copy(update={"standard_errors": False, "options": {}})
    baselines = (draw.score(baseline, plain, numeric) for baseline in BASELINES if baseline != method)
    return combine([draw.score(method, settings, variables, Outside(background)), *baselines])
