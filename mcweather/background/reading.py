"""Put a background together from datasets and NetCDF files, each of which may hold a part of it."""

import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.background import era5
from mcweather.background.sampling import Sample, samples
from mcweather.core import moisture
from mcweather.core.arrays import Floats, Times
from mcweather.core.background import Background
from mcweather.core.columns import as_times
from mcweather.core.observations import Observations
from mcweather.core.result import GRID
from mcweather.errors import InputError
from mcweather.variables import Variable

type Part = xr.Dataset | pd.DataFrame | Path | str
# A ZIP's NetCDF members are compressed already, so this is far above any real one.
MOST_UNPACKED_RATIO = 100


def read_background(parts: Part | Iterable[Part], network: Observations, known: Mapping[str, Variable]) -> Background:
    """Where parts overlap, the nearer cell counts, and then the later part. It must serve the network somewhere."""
    found: dict[str, list[Sample]] = defaultdict(list)
    for part in [parts] if isinstance(parts, xr.Dataset | pd.DataFrame | Path | str) else parts:
        for place, data in _datasets(part):
            for sample in samples(data, place, network, known):
                found[sample.name].append(sample)
    times = np.unique(np.concatenate([np.array([], "M8[us]"), *(one.times for each in found.values() for one in each)]))
    if len(times) < 2:
        span = " to ".join(np.datetime_as_string(network.times[[0, -1]], "m"))
        raise InputError(f"The background has no values from {span} UTC, which is the time of the observations.")
    values = {name: _merged(times, each) for name, each in found.items()}
    values = era5.derived(times, {name: values.pop(name) for name in era5.RAW if name in values}) | values
    values = {name: matrix for name, matrix in moisture.completed(values).items() if np.isfinite(matrix).any()}
    if not values:
        raise InputError(
            "The background serves none of the stations. Series must have the stations' ids, such as "
            f'"{network.ids[0]}"; a grid must have cells near their coordinates; wind needs both u10 and v10.'
        )
    return Background(times, {name: matrix.astype(np.float32) for name, matrix in values.items()})


def _merged(times: Times, parts: list[Sample]) -> Floats:
    values, km = np.full((2, len(times), len(parts[0].km)), np.nan)
    for part in parts:
        rows = np.searchsorted(times, part.times)
        better = np.isfinite(part.values) & ~(km[rows] < part.km)
        values[rows], km[rows] = np.where(better, part.values, values[rows]), np.where(better, part.km, km[rows])
    return values


def _datasets(part: Part) -> Iterator[tuple[str, xr.Dataset]]:
    if isinstance(part, xr.Dataset):
        yield "The background", part
    elif isinstance(part, pd.DataFrame):
        yield "The background", _of_table(part)
    elif not isinstance(part, Path | str):
        raise InputError(f"A background is a Dataset, a DataFrame or a path, not a {type(part).__name__}.")
    else:
        try:
            yield from _of_file(Path(part), str(part))
        except (OSError, zipfile.BadZipFile, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{part} cannot be read: {cause}. A background is NetCDF, or a ZIP of it.") from None


def _of_file(path: Path, name: str) -> Iterator[tuple[str, xr.Dataset]]:
    """The Climate Data Store sends a ZIP under any name, as soon as a request mixes instants and totals."""
    if not zipfile.is_zipfile(path):
        with xr.open_dataset(path, engine="netcdf4", decode_timedelta=False) as data:
            yield name, data
        return
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(prefix="mcweather-") as folder:
        members = [
            each for each in archive.infolist() if each.filename.endswith(".nc") and "__MACOSX" not in each.filename
        ]
        if not members or sum(each.file_size for each in members) > MOST_UNPACKED_RATIO * path.stat().st_size:
            raise InputError(f"{name} is a ZIP, but not one of NetCDF files. Ask for the format netcdf.")
        for member in members:
            with xr.open_dataset(archive.extract(member, folder), engine="netcdf4", decode_timedelta=False) as data:
                yield f"{name}, member {member.filename}", data


def _of_table(table: pd.DataFrame) -> xr.Dataset:
    table = table.reset_index([name for name in table.index.names if name in GRID])
    if not set(GRID) <= set(table) or table.duplicated(list(GRID)).any():
        raise InputError("A background's table needs a row for each time and station, and a column per variable.")
    return table.assign(time=as_times(table["time"])).set_index(list(GRID)).to_xarray()
