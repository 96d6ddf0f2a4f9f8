"""The stations and their graph, laid out for drawing."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import xarray as xr
from scipy import sparse

from mcweather.core.arrays import Floats, Ints
from mcweather.core.sites import Sites
from mcweather.filling.settings import FillSettings
from mcweather.methods import grals
from mcweather.methods.base import load_method
from mcweather.methods.graphs import neighbour_graph


@dataclass(frozen=True)
class StationMap:
    sites: Sites
    lon: Floats  # runs on past 180 in a network that spans the date line
    links: Ints  # a row per pair of linked stations
    aspect: float  # the length of a degree north over that of a degree east


def station_map(result: xr.Dataset, settings: FillSettings | None) -> StationMap:
    """The graph is the one that GRALS builds under `settings`."""
    unknown = np.full(result.sizes["station"], np.nan)
    sites = Sites(
        *(result[name].to_numpy().astype(float) if name in result else unknown for name in ("lat", "lon", "altitude"))
    )
    if not sites.located.any():
        return StationMap(sites, sites.lon, np.empty((0, 2), int), 1)
    options = cast(grals.Options, load_method("grals", (settings or FillSettings()).options.get("grals"))[1])
    graph = neighbour_graph(sites, neighbours=options.neighbours, altitude_limit=options.altitude_limit)
    lon = min(
        sites.lon, sites.lon % 360, (sites.lon + 180) % 360 - 180, key=lambda east: np.ptp(east[sites.located]).round()
    )
    aspect = 1 / max(np.cos(np.radians(np.median(sites.lat[sites.located]))), 0.05)
    return StationMap(sites, lon, np.column_stack(sparse.triu(graph).nonzero()), float(aspect))
