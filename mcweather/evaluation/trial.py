"""Hide observations in a copy of the raw data, fill the copy as production does, and score the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.arrays import Floats, Ints, Mask
from mcweather.evaluation.scenarios import choose_masks
from mcweather.evaluation.scores import GAP_CLASSES, GAP_MINUTES, KEYS, combine, tally
from mcweather.filling import intake
from mcweather.filling.api import GRID, check, fill_checked
from mcweather.filling.network import Network, Series
from mcweather.filling.settings import FillSettings
from mcweather.quality.gaps import steps_to_observations

# What the checks see around a period, to tell a frozen sensor at its edge.
CHECK_MARGIN_DAYS = 2


@dataclass(frozen=True)
class Record:
    """A network's raw observations on their grid, with what a fill needs besides."""

    data: xr.Dataset
    stations: pd.DataFrame | None
    settings: FillSettings
    step_minutes: float

    @classmethod
    def of(
        cls, data: xr.Dataset | pd.DataFrame, stations: pd.DataFrame | None, settings: FillSettings | None
    ) -> "Record":
        settings = settings or FillSettings()
        data = intake.observations(data, stations, settings.table)
        return cls(data, stations, settings, Network.of(data, stations).step_minutes)

    @property
    def steps_per_day(self) -> int:
        return round(1440 / self.step_minutes)

    def names(self, variables: Sequence[str] | None = None) -> list[str]:
        """The chosen variables, by default all that the data holds."""
        present = [name for name in self.settings.table if name in self.data]
        return intake.chosen_names(None if variables is None else list(variables), present)

    def truth(self, rows: slice) -> dict[str, tuple[Floats, Mask]]:
        """What the checks keep, and which of it they doubt. That counts too: it is published, and often hardest."""
        margin = CHECK_MARGIN_DAYS * self.steps_per_day
        first = max(rows.start - margin, 0)
        around = self.data.isel(time=slice(first, rows.stop + margin))
        checked = check(around, stations=self.stations, settings=self.settings)
        checked = checked.isel(time=slice(rows.start - first, rows.stop - first))
        truth = {}
        for name in self.names():
            series = Series(self.settings.table[name], checked[name].values, checked[f"{name}_qc"].values)
            values = np.where(series.kept, series.raw.clip(*series.variable.limits), np.nan)
            truth[name] = values, series.kept & np.isnan(series.trusted)
        return truth


@dataclass(frozen=True)
class Holdouts:
    """One variable's hidden values: their cells within the period, and a row about each."""

    cells: tuple[Ints, ...]
    truth: Floats
    labels: pd.DataFrame


class Trial:
    """One draw of a scenario in `rows`, on which any number of methods can be scored."""

    def __init__(self, record: Record, rows: slice, scenario: str, rng: np.random.Generator, *, ahead: bool) -> None:
        """The fill sees the record up to the end of `rows`, and beyond it if `ahead`."""
        self.record, self.period = record, record.data.time.values[rows][[0, -1]]
        reported = {name: ~np.isnan(record.data[name].values) for name in record.names()}
        masks = choose_masks(scenario, reported, rows, record.steps_per_day, rng)
        copy = record.data.isel(time=slice(None if ahead else rows.stop))
        self.holdouts = {}
        for name, (truth, suspect) in record.truth(rows).items():
            hidden = np.any(list(masks[name].values()), axis=0) & np.isfinite(truth)
            values, qc = copy[name].values.copy(), copy[f"{name}_qc"].values.copy()
            values[rows][hidden], qc[rows][hidden] = np.nan, 0
            copy = copy.assign({name: (GRID, values), f"{name}_qc": (GRID, qc)})
            if hidden.any():
                labels = self._labels(masks[name], hidden, truth).assign(suspect=suspect[hidden])
                self.holdouts[name] = Holdouts(np.nonzero(hidden), truth[hidden], labels)
        # The checks run again, so that they learn nothing from the hidden values either.
        self.checked = check(copy, stations=record.stations, settings=record.settings)

    def score(self, method: str, settings: FillSettings, variables: Sequence[str]) -> pd.DataFrame:
        """The table of scores for one fill."""
        names = [name for name in variables if name in self.holdouts]
        if not names:
            return combine([])
        start, end = self.period
        result = fill_checked(self.checked, names, start, end, method, stations=self.record.stations, settings=settings)
        parts = []
        for name in names:
            cells = self.holdouts[name].cells
            estimate, error = result[name].values[cells], result[f"{name}_standard_error"].values[cells]
            parts.append(self.tabulate(name, method, estimate, error))
        return combine(parts)

    def tabulate(self, name: str, method: str, estimate: Floats | float, error: Floats | float) -> pd.DataFrame:
        """The scores of the given estimates of one variable's holdouts, with their standard errors."""
        holdouts = self.holdouts[name]
        each = tally(self.record.settings.table[name], holdouts.truth.astype(float), estimate, error)
        each = each.join(holdouts.labels).assign(variable=name, method=method)
        return each.groupby(list(KEYS), observed=True, as_index=False).sum()

    def _labels(self, masks: dict[str, Mask], hidden: Mask, truth: Floats) -> pd.DataFrame:
        """A gap's length includes any real gap that the holdout joins."""
        row, column = np.nonzero(hidden)
        back, on = (steps[hidden] for steps in steps_to_observations(np.isfinite(truth) & ~hidden))
        steps = np.minimum(back, row + 1) + np.minimum(on, len(hidden) - row) - 1
        codes = {
            "scenario": (np.argmax([mask[hidden] for mask in masks.values()], axis=0), list(masks)),
            "station": (column, self.record.data.station.values),
            "gap": (np.searchsorted(GAP_MINUTES, steps * self.record.step_minutes), GAP_CLASSES),
        }
        return pd.DataFrame({key: pd.Categorical.from_codes(*pair) for key, pair in codes.items()})
