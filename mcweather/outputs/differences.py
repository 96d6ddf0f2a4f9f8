"""What differs between two archive files. When and by which run they were made does not count."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd

from mcweather.core.arrays import Mask
from mcweather.core.result import COMPANIONS, GRID
from mcweather.outputs.manifest import Change
from mcweather.outputs.netcdf import limit_cache
from mcweather.outputs.parts import VALUES_PER_PART

_DESCRIPTIVE = ("title", "institution", "acknowledgement", "license")
_MEANING = ("units", "long_name", "standard_name", "cell_methods", "categories")


def differences(old: Path, new: Path) -> tuple[dict[str, Change], bool]:
    """The changes by variable, and whether the stations' or the file's description differs."""
    with _opened(old) as before, _opened(new) as after:
        names = sorted({*_series(before), *_series(after)})
        changes = {name: change for name in names if (change := _change(before, after, name))}
        return changes, _description(before) != _description(after)


@contextmanager
def _opened(path: Path) -> Iterator[netCDF4.Dataset]:
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        for variable in file.variables.values():
            if variable.dimensions == GRID:
                limit_cache(variable)
        yield file


def _series(file: netCDF4.Dataset) -> list[str]:
    return [name for name in file.variables if f"{name}_status" in file.variables and file[name].dimensions == GRID]


def _description(file: netCDF4.Dataset) -> dict[str, object]:
    fixed = [x for x in file.variables.values() if x.dimensions in (("station",), ("site",))]
    return {
        "file": [getattr(file, key, None) for key in _DESCRIPTIVE],
        "stations": {variable.name: repr(variable[:].tolist()) for variable in fixed},
        "series": {name: [getattr(file[name], key, None) for key in _MEANING] for name in _series(file)},
    }


def _change(before: netCDF4.Dataset, after: netCDF4.Dataset, name: str) -> Change | None:
    times = np.union1d(before["time"][:], after["time"][:])
    stations = np.union1d(before["station_id"][:], after["station_id"][:])
    rows = max(1, VALUES_PER_PART // 2 // len(stations))
    changed = np.concatenate(
        [_changed(before, after, name, times[row : row + rows], stations) for row in range(0, len(times), rows)]
    )
    if not changed.any():
        return None
    first, last = pd.to_datetime(times[changed.any(axis=1)][[0, -1]], unit="s", utc=True).to_pydatetime()
    return Change(values=int(changed.sum()), stations=stations[changed.any(axis=0)].tolist(), first=first, last=last)


def _changed(
    before: netCDF4.Dataset, after: netCDF4.Dataset, name: str, times: np.ndarray, stations: np.ndarray
) -> Mask:
    changed = np.zeros((len(times), len(stations)), bool)
    for field in (name, *(f"{name}_{suffix}" for suffix in COMPANIONS)):
        old, new = (_aligned(file, field, times, stations) for file in (before, after))
        changed |= (old != new) & ~(np.isnan(old) & np.isnan(new))
    return changed


def _aligned(file: netCDF4.Dataset, field: str, times: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """The field at these times and stations; NaN where the file has no such cell."""
    rows = pd.Index(file["time"][:]).get_indexer(times)
    columns = pd.Index(file["station_id"][:]).get_indexer(stations)
    if field not in file.variables or rows.max() < 0:  # as NAME_estimate, in a file of the first release
        return np.full((len(times), len(stations)), np.nan)
    first = rows[rows >= 0].min()
    block = file[field][first : rows.max() + 1]
    values = block.take(np.maximum(rows - first, 0), axis=0).take(columns, axis=1)
    present = np.outer(rows >= 0, columns >= 0)
    return values if present.all() else np.where(present, values, np.nan)
