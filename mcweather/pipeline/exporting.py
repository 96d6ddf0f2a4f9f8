"""Write any period of a network's series, or statistics of it, to a file."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import xarray as xr

from mcweather.config import Network
from mcweather.core.progress import Progress, quiet
from mcweather.core.result import series_names
from mcweather.core.times import ALL_TIME, Period
from mcweather.errors import InputError
from mcweather.outputs.aggregates import needed_variables
from mcweather.outputs.export import check_output, export
from mcweather.outputs.parts import ResultReader
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.statistics import Rules
from mcweather.pipeline.publication import provenance
from mcweather.pipeline.stored import open_store, stored_part
from mcweather.store import series
from mcweather.store.network import NetworkStore


def export_network(
    network: Network,
    path: Path,
    wanted: Period = ALL_TIME,
    *,
    variables: Sequence[str] = (),
    stations: Sequence[str] = (),
    rules: Rules | None = None,
    progress: Progress = quiet,
) -> None:
    """By default the whole series, with every variable and station."""
    check_output(path)
    if path.resolve().is_relative_to(network.archive.resolve()):
        raise InputError(f"{path} is inside the archive, which only runs may write to. Name another folder.")
    with open_store(network) as store:
        period = stored_part(store, wanted)
        origin = provenance(network, store)
        read = series.reader(store, *period, variables, stations)
        if rules:
            read, rules = _with_surroundings(store, read(period.start, period.start), origin, rules)
        export(read, path, origin, *period, rules=rules, progress=progress)


def _with_surroundings(
    store: NetworkStore, chosen: xr.Dataset, origin: Provenance, rules: Rules
) -> tuple[ResultReader, Rules]:
    """Statistics learn their errors from all stations and the weeks around, whichever of them were `chosen`."""
    held, names = stored_part(store, ALL_TIME), series_names(chosen)
    with store.reading() as tx:
        present = set(series.present(tx, held)["variable"])
    known = [origin.variable(name) for name in store.variables if name in present]
    read = series.reader(store, *held, needed_variables([origin.variable(name) for name in names], known))

    def within_series(start: datetime, end: datetime) -> xr.Dataset:
        return read(start, end) if start <= held.end and end >= held.start else xr.Dataset()

    return within_series, replace(rules, variables=tuple(names), stations=tuple(chosen["station"].to_numpy()))
