"""A run's files in the network's work folder, through which its steps hand each other arrays.

Arrays are mapped rather than read, which NetCDF-4 does not allow. So a step pays only for what it touches.
"""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.atomic import replacing
from mcweather.core.background import Background
from mcweather.core.observations import Observations
from mcweather.core.result import GRID
from mcweather.core.stations import COLUMNS, REFERENCE, ROLE, Stations
from mcweather.core.times import Period
from mcweather.errors import StoreError
from mcweather.filling.outside import Outside
from mcweather.variables import Variable

_DESCRIPTION = "dataset.json"
_ALIGNMENT = 64


@dataclass(frozen=True)
class Workspace:
    """The files of one period of one run."""

    folder: Path

    @classmethod
    def of(cls, work: Path, run: int, period: Period) -> Workspace:
        return cls(work / f"run-{run}" / f"{period.start:%Y%m%dT%H%M}-{period.end:%Y%m%dT%H%M}")

    def save_checked(self, checked: Observations) -> None:
        with self._writing():
            with replacing(self.folder / "stations.parquet") as staged:
                table = checked.stations.table[list(COLUMNS)]
                roles = np.where(table["station"].isin(checked.stations.references), REFERENCE, "")
                table.assign(**{ROLE: roles}).to_parquet(staged)
            _save(replace(checked, stations=Stations()).to_dataset(), self.folder / "checked")

    def checked(self, known: Mapping[str, Variable]) -> Observations:
        with self._reading():
            stations = Stations(pd.read_parquet(self.folder / "stations.parquet"))
            return Observations.restored(_load(self.folder / "checked"), stations, known)

    def save_outside(self, outside: Outside) -> None:
        bounds = {name: (("end", "station"), times) for name, times in outside.bounds.items()}
        with self._writing():
            _save(xr.Dataset(bounds, attrs={"began": str(outside.began)}), self.folder / "bounds")
            years = replace(outside.years, stations=Stations()).to_dataset() if outside.years else xr.Dataset()
            _save(years, self.folder / "years")
            model = outside.background or Background(np.array([], "M8[us]"), {})
            matrices = {name: (GRID, matrix) for name, matrix in model.values.items()}
            _save(xr.Dataset(matrices, {"time": model.times}), self.folder / "background")

    def outside(self, checked: Observations) -> Outside:
        with self._reading():
            bounds, years, model = (_load(self.folder / name) for name in ("bounds", "years", "background"))
        known = {name: one.variable for name, one in checked.series.items()}
        return Outside(
            Background(model["time"].values, {str(name): model[name].values for name in model}) if model else None,
            {str(name): bounds[name].values for name in bounds},
            np.datetime64(bounds.attrs["began"]),
            Observations.restored(years, checked.stations, known) if years else None,
        )

    def save_groups(self, groups: Sequence[Sequence[str]]) -> None:
        with self._writing(), replacing(self.folder / "groups.json") as staged:
            staged.write_text(json.dumps(groups), "utf-8")

    def groups(self) -> list[list[str]]:
        with self._reading():
            return json.loads((self.folder / "groups.json").read_bytes())

    def save_filled(self, variable: str, group: int, result: xr.Dataset) -> None:
        with self._writing():
            _save(result, self._unit(variable, group))

    def filled(self, variable: str) -> xr.Dataset | None:
        """The variable at all stations, or None while a group is lacking."""
        if not (self.folder / "groups.json").exists():
            return None
        units = [self._unit(variable, group) for group in range(len(self.groups()))]
        if not all((unit / _DESCRIPTION).exists() for unit in units):
            return None
        with self._reading():
            return xr.concat([_load(unit) for unit in units], "station", join="exact")

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _unit(self, variable: str, group: int) -> Path:
        return self.folder / f"filled-{variable}-{group}"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise StoreError(f"The work folder cannot be written: {error}. Check its rights and space.") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"An earlier step's file cannot be read: {error}. Every worker must share the work folder."
            ) from None


def clear(work: Path, keep: Collection[int]) -> None:
    """Remove the files of all runs but these."""
    for folder in work.glob("run-*"):
        if re.fullmatch(r"run-\d+", folder.name) and int(folder.name[4:]) not in keep:
            shutil.rmtree(folder, ignore_errors=True)


def _save(dataset: xr.Dataset, folder: Path) -> None:
    """The description is written last and names the arrays' file, so a reader never sees half a dataset, or a mix.

    That holds after a power cut too, as a task that is tried again goes on from these files.
    """
    arrays, path = {}, folder / f"{uuid4().hex}.bin"
    with replacing(path) as staged, staged.open("wb") as file:
        for name, variable in dataset.variables.items():
            values = variable.to_numpy()
            values = np.asarray(values, str if values.dtype.kind == "O" else None, order="C")
            arrays[name] = variable.dims, {"shape": values.shape, "dtype": values.dtype.str, "offset": file.tell()}
            file.write(values.reshape(-1).view(np.uint8).data)
            file.write(bytes(-file.tell() % _ALIGNMENT))
        file.write(b"\0")  # an empty file cannot be mapped
    description = {"file": path.name, "arrays": arrays, "coords": list(dataset.coords), "attrs": dataset.attrs}
    with replacing(folder / _DESCRIPTION) as staged:
        staged.write_text(json.dumps(description, default=float), "utf-8")


def _load(folder: Path) -> xr.Dataset:
    description = json.loads((folder / _DESCRIPTION).read_bytes())
    mapped = np.memmap(folder / description["file"], mode="c")
    arrays = {name: (dims, np.ndarray(buffer=mapped, **place)) for name, (dims, place) in description["arrays"].items()}
    return xr.Dataset(arrays, attrs=description["attrs"]).set_coords(description["coords"])
