"""`mcweather.fill`, and its second half for callers that check once and fill in pieces."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcweather.background.reading import Part, read_background
from mcweather.core.arrays import Mask
from mcweather.core.attributes import field_attributes
from mcweather.core.observations import Observations
from mcweather.core.progress import Progress
from mcweather.core.result import FIELDS, GRID
from mcweather.core.series import Series
from mcweather.core.site_columns import SiteColumns
from mcweather.core.times import Moment
from mcweather.errors import InputError
from mcweather.filling.consistency import reconcile, with_leaders
from mcweather.filling.draft import Draft
from mcweather.filling.ensemble.members import check_members, with_members
from mcweather.filling.evidence import Evidence
from mcweather.filling.jobs import Jobs, site_groups
from mcweather.filling.outside import NOTHING, Outside
from mcweather.filling.settings import FillSettings
from mcweather.filling.totals import spread_totals
from mcweather.flags import Reason, Status
from mcweather.quality.checks import check


def fill(
    data: xr.Dataset | pd.DataFrame,
    variables: str | Sequence[str] | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    method: str = "auto",
    members: int = 0,
    background: Part | Sequence[Part] | None = None,
    *,
    seed: int = 0,
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Check a network's observations, and fill their gaps.

    Parameters
    ----------
    data : xarray.Dataset or pandas.DataFrame
        Over `time` (UTC) and `station`, with `lat`, `lon` and `altitude` where they are known. A table has `time`,
        `station`, and a column per variable or else `variable` and `value`.
    variables : str or sequence of str, optional
        Those to fill; by default all. The others still serve as covariates.
    start, end : str or datetime, optional
        The period to fill and return, both included; a date stands for its whole day. The rest is learned from.
    method : str
        One of `mcweather.flags.METHODS`.
    members, seed : int
        Add NAME_members, of shape (member, time, station): this many equally likely series, drawn from this seed.
    background : xarray.Dataset, pandas.DataFrame or path, or a list of them, optional
        Model data at any step: series over `time` and `station`, or a grid, under our names or ERA5's. A path is that
        of NetCDF, or of a ZIP of it.
    stations : pandas.DataFrame, optional
        A row per site: `station`, and any of `lat`, `lon`, `altitude`, `start`, `end` and further columns. A station
        whose `role` is "reference" is learned from, and left out of the result.
    settings : FillSettings, optional
    progress : callable, optional
        Called with a variable's name and the share of the work that is done.

    Returns
    -------
    xarray.Dataset
        For each NAME the series, and NAME_status, NAME_standard_error, NAME_method, NAME_qc, NAME_original,
        NAME_reason and NAME_estimate, all of shape (time, station). `mcweather.flags` lists their codes.

    Raises
    ------
    mcweather.errors.McweatherError
        If the data or a setting cannot be used.

    Examples
    --------
    >>> times = pd.date_range("2024-06-01", periods=3, freq="10min")
    >>> table = pd.DataFrame({"time": times, "station": "A", "air_temperature": [10, None, 11]})
    >>> fill(table, method="linear").air_temperature.values.ravel().tolist()
    [10.0, 10.5, 11.0]
    """
    settings = settings or FillSettings()
    check_members(members, seed, settings)
    checked = check(Observations.of(data, stations, settings.known_variables))
    outside = Outside(None if background is None else read_background(background, checked, settings.known_variables))
    result = fill_checked(checked, variables, start, end, method, settings=settings, outside=outside, progress=progress)
    if outside.background:
        result.attrs["background"] = outside.background.describe(checked.ids)
    return with_members(result, checked.part(checked.rows(start, end), ~checked.is_reference).series, members, seed)


def fill_checked(
    checked: Observations,
    variables: str | Sequence[str] | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    method: str = "auto",
    *,
    settings: FillSettings,
    outside: Outside = NOTHING,
    only: Sequence[str] | None = None,
    cells: Mask | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Fill the result of `check`. With `only`, one of `station_groups`, return just those, as a whole fill has them.

    With `cells`, over the period's rows and all stations, no other gap is estimated.
    """
    names, rows, columns = checked.names(variables), checked.rows(start, end), SiteColumns.of(checked)
    chosen = np.isin(checked.ids, checked.ids if only is None else only) & ~checked.is_reference
    if checked.is_reference.all():
        raise InputError("Every station's role is reference, so there is none to fill.")
    published = ~checked.is_reference if checked.is_reference.any() else slice(None)

    settings = settings.at_step(checked.step_minutes)
    shares = {name: found for name, one in columns.series.items() if (found := spread_totals(one, columns, checked))}
    learned = columns.series | {name: found.evidence for name, found in shares.items()}
    jobs = Jobs(Evidence(checked, columns, outside, settings), learned, method)
    derive = jobs.options.allows_fallback
    asked = np.broadcast_to(chosen if cells is None else chosen & cells, (rows.stop - rows.start, len(chosen)))
    drafts = jobs.run(with_leaders(names, learned, derive=derive), rows, asked[:, columns.station], progress)
    for name in shares.keys() & drafts.keys():
        shares[name].write(drafts[name], rows)
    reconcile(drafts, columns.series, rows, derive=derive, daily=checked.steps_per_day == 1)

    result = checked.part(rows, ~checked.is_reference).frame()
    for name in names:
        series = columns.series[name].part(rows)
        for key, matrix in _fields(series, drafts.pop(name)).items():
            result[FIELDS[key].of(name)] = (
                GRID,
                columns.by_station(matrix, rows)[:, published],
                field_attributes(FIELDS[key], series.variable),
            )
    return result if only is None else result.isel(station=chosen[published])


def station_groups(checked: Observations, settings: FillSettings) -> list[list[str]]:
    """The groups of stations that are filled together, and so make the cheapest values for `only`."""
    columns = SiteColumns.of(checked)
    _, cores = site_groups(columns, settings.tile_stations)
    groups = (np.setdiff1d(columns.station[core], np.flatnonzero(checked.is_reference)) for core in cores)
    return [checked.ids[group].tolist() for group in groups if len(group)]


def _fields(series: Series, draft: Draft) -> dict[str, NDArray]:
    raw, kept = series.raw, series.kept
    estimated, rejected = np.isfinite(draft.values) & ~series.usable, ~np.isnan(raw) & ~kept
    status = np.select([kept, ~estimated, rejected], [Status.OBSERVED, Status.MISSING, Status.REPLACED], Status.FILLED)
    fields = {
        "value": np.where(kept, raw, draft.values),
        "status": status,
        "standard_error": np.where(estimated, draft.standard_error, np.nan),
        "method": draft.method * estimated,
        "qc": series.qc,
        "original": np.where(rejected, raw, np.nan),
        "reason": np.where(draft.reason, draft.reason, Reason.NO_EVIDENCE) * (status == Status.MISSING),
        "estimate": np.where(kept & estimated, draft.values, np.nan),
    }
    return {key: matrix.astype(FIELDS[key].dtype.replace("f8", raw.dtype.name)) for key, matrix in fields.items()}
