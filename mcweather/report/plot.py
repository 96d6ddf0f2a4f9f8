"""Plots of a result of `mcweather.fill`, for notebooks. Each returns its matplotlib axes."""

from math import ceil

import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from scipy.ndimage import binary_dilation

from mcweather.core import messages
from mcweather.core.result import with_ids
from mcweather.core.wording import title_of
from mcweather.errors import InputError
from mcweather.evaluation.scores import NORMAL_90
from mcweather.filling.settings import FillSettings
from mcweather.flags import ESTIMATED, Status
from mcweather.report import appearance
from mcweather.report.appearance import COLOURS, INK
from mcweather.report.station_map import station_map
from mcweather.variables import Variable

MOST_COLUMNS = 700
MOST_LABELS = 60


def series(
    result: xr.Dataset, variable: str, station: str, *, settings: FillSettings | None = None, ax: Axes | None = None
) -> Axes:
    """One station's observations, its estimates with their 90% band, and its rejected readings.

    Parameters
    ----------
    result : xarray.Dataset
        As `mcweather.fill` returns it, or an opened NetCDF file.
    variable, station : str
    settings : FillSettings, optional
        Those of the fill, if it had any.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import mcweather
    >>> from mcweather.simulation.network import simulate
    >>> result = mcweather.fill(simulate(stations=5, days=2, variables=["air_temperature"]).observed)
    >>> ax = mcweather.plot.series(result, "air_temperature", "S001")
    """
    result = with_ids(result)
    chosen, ids = _variable(result, variable, settings), result["station"].to_numpy().astype(str).tolist()
    column = ids.index(*messages.chosen(str(station), ids, "The result has no station"))
    one = result.isel(station=column)
    times, values, status, error, original = (
        one[name].to_numpy()
        for name in ("time", variable, f"{variable}_status", f"{variable}_standard_error", f"{variable}_original")
    )
    observed, estimated = status == Status.OBSERVED, np.isin(status, ESTIMATED)
    jumps = chosen.kind in ("direction", "categorical")
    # A line of estimates reaches to the observations on either side, so that a single estimate is a line too.
    spells = np.where(estimated if jumps else binary_dilation(estimated), values, np.nan)

    ax = ax or _axes(10, 3.4)
    for label, shown, own, colour in (
        ("Estimated", spells, estimated, COLOURS["filled"]),
        ("Observed", np.where(observed, values, np.nan), observed, INK),
    ):
        dotted = own & (jumps | ~binary_dilation(np.isfinite(shown), [1, 0, 1]))
        ax.plot(times, shown, "." if jumps else ".-", color=colour, lw=1.2, ms=3, markevery=dotted, label=label)
    if chosen.kind == "categorical":
        ax.set_yticks(range(len(chosen.categories)), chosen.categories, parse_math=False)
    else:
        reach = NORMAL_90 * np.where(estimated, error, 0)
        low, high = (np.clip(spells + sign * reach, *chosen.limits) for sign in (-1, 1))
        ax.fill_between(times, low, high, color=COLOURS["filled"], alpha=0.2, lw=0, label="90% band")
    if not np.isnan(original).all():
        # A reading such as 999 sits at the edge, instead of flattening the series.
        edges = ax.set_ylim(ax.get_ylim())
        ax.plot(times, original.clip(*edges), "x", color=COLOURS["replaced"], ms=4, clip_on=False, label="Rejected")
    ax.set_ylabel(appearance.axis_label(chosen), parse_math=False)
    ax.set_title(appearance.station_labels(result)[column], loc="left", parse_math=False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0)
    return _with_time_axis(ax)


def availability(result: xr.Dataset, variable: str, *, ax: Axes | None = None) -> Axes:
    """Each station's status over time. Where steps share a column of the picture, the worst one shows.

    Parameters
    ----------
    result : xarray.Dataset
        As `mcweather.fill` returns it, or an opened NetCDF file.
    variable : str
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import mcweather
    >>> from mcweather.simulation.network import simulate
    >>> result = mcweather.fill(simulate(stations=5, days=2, variables=["air_temperature"]).observed)
    >>> ax = mcweather.plot.availability(result, "air_temperature")
    """
    result = with_ids(result)
    chosen = _variable(result, variable, None)
    states, labels = appearance.states_of(result, variable), appearance.station_labels(result)
    stride = ceil(len(states) / MOST_COLUMNS)
    picture = np.take_along_axis(states, appearance.worst_rows(states, stride), 0)
    first, step = mdates.date2num(result["time"].to_numpy()[0]), result.attrs.get("step_minutes", 10) / 1440

    ax = ax or _axes(10, min(1.4 + 0.14 * len(labels), 11))
    ax.imshow(
        picture.T,
        cmap=ListedColormap(list(COLOURS.values())),
        vmin=-0.5,
        vmax=len(COLOURS) - 0.5,
        aspect="auto",
        interpolation="nearest",
        extent=(first - step / 2, first + step * (len(picture) * stride - 0.5), len(labels) - 0.5, -0.5),
    )
    every = ceil(len(labels) / MOST_LABELS)
    ax.set_yticks(range(0, len(labels), every), labels[::every], fontsize="x-small", parse_math=False)
    ax.set_title(title_of(chosen), loc="left")
    keys = [Patch(facecolor=colour, edgecolor="0.7", label=state.capitalize()) for state, colour in COLOURS.items()]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, fontsize="small")
    return _with_time_axis(ax)


def graph(result: xr.Dataset, *, settings: FillSettings | None = None, ax: Axes | None = None) -> Axes:
    """A map of the stations, coloured by altitude, and the links between neighbours that GRALS uses.

    Parameters
    ----------
    result : xarray.Dataset
        As `mcweather.fill` returns it, or an opened NetCDF file.
    settings : FillSettings, optional
        Those of the fill, if it had any.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import mcweather
    >>> from mcweather.simulation.network import simulate
    >>> result = mcweather.fill(simulate(stations=5, days=2, variables=["air_temperature"]).observed)
    >>> ax = mcweather.plot.graph(result)
    """
    result = with_ids(result)
    layout = station_map(result, settings)
    if not layout.sites.located.any():
        raise InputError("No station has coordinates, so there is no map to draw. Give the data `lat` and `lon`.")
    places = np.column_stack([layout.lon, layout.sites.lat])

    ax = ax or _axes(7, 6)
    ax.add_collection(LineCollection(list(places[layout.links]), color="0.75", lw=0.8, zorder=1))
    ax.scatter(*places.T, color="white", edgecolor=INK, lw=0.5)
    if np.isfinite(layout.sites.altitude).any():
        heights = ax.scatter(
            layout.lon, layout.sites.lat, c=layout.sites.altitude, cmap="cividis", edgecolor=INK, lw=0.5
        )
        ax.figure.colorbar(heights, ax=ax, label="Altitude (m)", shrink=0.7)
    if len(places) <= MOST_LABELS:
        for station, place in zip(result["station"].to_numpy(), places, strict=True):
            ax.annotate(
                str(station), tuple(place), (4, 4), textcoords="offset points", size="x-small", parse_math=False
            )
    ax.set(xlabel="Longitude (°E)", ylabel="Latitude (°N)", aspect=layout.aspect)
    return ax


def _variable(result: xr.Dataset, name: str, settings: FillSettings | None) -> Variable:
    variables = appearance.variables_of(result, settings)
    if not variables:
        raise InputError("This dataset holds no filled variable. Plot what `mcweather.fill` returns.")
    messages.chosen(name, list(variables), "The result has no variable")
    return variables[name]


def _axes(width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def _with_time_axis(ax: Axes) -> Axes:
    ax.xaxis.set_major_locator(locator := mdates.AutoDateLocator())
    ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator))
    ax.set_xlabel("Time (UTC)")
    return ax
