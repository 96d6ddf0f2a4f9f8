"""Files to one gridded dataset in memory, for a one-off job."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.arrays import Ints
from mcweather.errors import InputError
from mcweather.quality import steps
from mcweather.quality.slots import Grid
from mcweather.sources.folder import find_files
from mcweather.sources.formats import open_tables, reading
from mcweather.sources.ids import unknown_stations
from mcweather.sources.layout import Vocabulary
from mcweather.sources.parsing import TableParser
from mcweather.sources.reader import Reader
from mcweather.sources.settings import Declarations
from mcweather.sources.spool import Spool
from mcweather.sources.stations import SITE_LIMITS, read_stations, site_columns
from mcweather.sources.table import Batch, distinct, listed
from mcweather.variables import VARIABLES, Variable


@dataclass(frozen=True)
class Inputs:
    """`data` holds NAME and NAME_qc, as `mcweather.fill` takes them. `stations` has a row per site period."""

    data: xr.Dataset
    stations: pd.DataFrame | None
    # How the columns were understood, and what was moved or set aside.
    description: list[str]
    notes: list[str]


def input_files(paths: Iterable[Path | str]) -> list[Path]:
    """The files that the given files, folders and patterns stand for, each once."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not (found := find_files(path)):
            raise InputError(f"{path} {'does not exist' if found is None else 'holds no data files'}. Check the path.")
        for file in found.values():
            files.setdefault(file.resolve(), file)
    return list(files.values())


def read_files(
    paths: Path | str | Iterable[Path | str],
    stations: Path | str | None = None,
    declared: Declarations | None = None,
    *,
    step_minutes: int | None = None,
    variables: Mapping[str, Variable] = VARIABLES,
    progress: Callable[[str, float], None] | None = None,
) -> Inputs:
    """Read observation files and a station list. Where two files differ on a value, the later one counts."""
    declared = declared or Declarations()
    files = input_files([paths] if isinstance(paths, Path | str) else paths)
    table = None if stations is None else read_stations(stations, declared)
    files = [file for file in files if stations is None or not file.samefile(stations)] or files
    step = None if step_minutes is None else steps.checked_step(step_minutes * steps.MINUTE)
    sites = _SiteWatcher()
    with Spool() as spool:
        reader = Reader(Vocabulary(declared, variables, set() if table is None else set(table["station"])), spool)
        for done, file in enumerate(files):
            if progress:
                progress("Reading", done / len(files))
            with reading(str(file)):
                reader.add(open_tables(file, str(file), declared, reader.words.score), sites)
        _refuse_absent_columns(reader)
        data = _dataset(reader, reader.find_grid(step), listed([str(file) for file in files], 3))
    ids = data["station"].values.tolist()
    notes = reader.notes()
    if table is not None:
        notes += filter(None, [unknown_stations(set(ids) - sites.rows.keys(), reader.words.stations)])
    return Inputs(data.assign_coords(_coordinates(ids, table, sites.rows)), table, reader.description(), notes)


def _refuse_absent_columns(reader: Reader) -> None:
    for name in reader.declared.columns.keys() & reader.words.variables.keys() - reader.found.keys():
        raise InputError(
            f"No file has the column {listed(reader.declared.columns[name])} that is declared for {name}. "
            f"The unread columns are {listed(list(reader.unread), 40) or 'none'}."
        )


class _SiteWatcher:
    """Keeps the coordinates that observation files give beside their values."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, object]] = {}

    def __call__(self, parser: TableParser, batch: Batch, positions: Ints, ids: list[str]) -> None:
        roles = parser.layout.roles
        if not {"lat", "geometry"} & roles.keys() or parser.layout.fields[0].names_station:
            return
        found, first = np.unique(positions, return_index=True)
        rows = batch.take(first)
        # A logger's GPS columns come in all manner of forms; only plain degrees are taken.
        with suppress(InputError):
            sites = pd.DataFrame(
                site_columns(parser.table, rows, roles, parser.declared), [ids[each] for each in found]
            )
            if "name" in roles:
                codes, names = distinct(rows[roles["name"]])
                sites["name"] = np.array(names, object)[codes]
            sites = sites[sites["lat"].between(*SITE_LIMITS["lat"]) & sites["lon"].between(*SITE_LIMITS["lon"])]
            self.rows |= {station: dict(row) for station, row in sites.iterrows()}


def _coordinates(ids: list[str], table: pd.DataFrame | None, seen: dict[str, dict[str, object]]) -> dict[str, tuple]:
    """Each station's latest site, from the list where it is in it."""
    sites = pd.DataFrame.from_dict(seen, "index").reindex(ids)
    if table is not None:
        latest = table.drop_duplicates("station", keep="last").set_index("station").drop(columns=["start", "end"])
        sites = latest.reindex(ids).combine_first(sites).reindex(ids)
    sites = sites.reindex(columns=list(dict.fromkeys([*SITE_LIMITS, *sites.columns])))
    numeric = [name for name in sites if name in SITE_LIMITS or pd.api.types.is_numeric_dtype(sites[name])]
    return {
        str(name): ("station", column.to_numpy(float) if name in numeric else column.fillna("").to_numpy(str))
        for name, column in sites.items()
        if name not in ("time", *VARIABLES)
    }


def _dataset(reader: Reader, grid: Grid, place: str) -> xr.Dataset:
    frames, extent = list(reader.observations(grid)), reader.extent()
    if not frames or extent is None:
        raise InputError(" ".join([f"There are no observations in {place}.", *reader.notes()]))
    ends = [frame["time"].agg(["min", "max"]).to_numpy("M8[ms]").view(np.int64) for frame in frames]
    # Blank rows at either end are gaps to fill, where they lie on the grid.
    starts = any(origin.starts for origin in reader.spool.origins)
    if reader.spool.lies_on(grid) or not starts:
        ends += [np.array([time + starts * grid.step]) for time in extent if (time - grid.phase) % grid.step == 0]
    first, last = int(np.concatenate(ends).min()), int(np.concatenate(ends).max())
    ids = pd.Index(sorted({station for station, _ in reader.spool.series}))
    shape = (steps.count_slots(first, last, grid.step, len(ids)), len(ids))
    arrays: dict[str, np.ndarray] = {}
    for name in (name for name in reader.words.variables if name in reader.found):
        arrays |= {name: np.full(shape, np.nan), f"{name}_qc": np.zeros(shape, np.uint16)}
    while frames:
        for name, rows in frames.pop().groupby("variable", observed=True):
            slots = (rows["time"].to_numpy("M8[ms]").view(np.int64) - first) // grid.step
            cells = slots, ids.get_indexer(rows["station"].cat.categories)[rows["station"].cat.codes]
            arrays[name][cells], arrays[f"{name}_qc"][cells] = rows["value"], rows["qc"]
    times = (first + grid.step * np.arange(shape[0])).astype("M8[ms]").astype("M8[us]")
    data = xr.Dataset(
        {name: (("time", "station"), array) for name, array in arrays.items()},
        {"time": times, "station": ids.to_numpy(str)},
        {"step_minutes": grid.step // steps.MINUTE},
    )
    for name in reader.found:
        data[name].attrs["units"] = reader.words.variables[name].units
    return data
