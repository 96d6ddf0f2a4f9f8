"""`mcweather.fill`, and its two halves for callers that check once and fill in pieces."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mcweather.filling import catch_up, intake
from mcweather.filling.consistency import reconcile, with_leaders
from mcweather.filling.draft import Draft
from mcweather.filling.intake import Moment
from mcweather.filling.network import Network, Series
from mcweather.filling.plan import Plan, Progress, site_groups
from mcweather.filling.settings import FillSettings
from mcweather.flags import Check, Method, Reason, Status
from mcweather.quality.checks import run_checks
from mcweather.quality.units import in_own_units
from mcweather.variables import Variable

GRID = ("time", "station")
# What was set aside while reading, and whom the data belongs to.
CARRIED = ("notes", "credit", "institution", "license", "acknowledgement")
Names = str | list[str] | tuple[str, ...] | None


def fill(
    data: xr.Dataset | pd.DataFrame,
    variables: Names = None,
    start: Moment | None = None,
    end: Moment | None = None,
    method: str = "auto",
    *,
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Check a network's observations, and fill their gaps.

    `data` lies over `time` (UTC) and `station`, with coordinates `lat`, `lon` and `altitude` where they are known.
    Only `variables` from `start` to `end`, both included, are filled and returned; the rest is learned from.
    `stations` is a table with a row per site: station, lat, lon, altitude, and optionally start and end.

    For each NAME the result holds the series, and NAME_status, NAME_standard_error, NAME_method, NAME_qc,
    NAME_original and NAME_reason; `mcweather.flags` lists their codes.
    """
    table = (settings or FillSettings()).table
    checked = _with_checks(in_own_units(intake.observations(data, stations, table), table), stations, table)
    return fill_checked(checked, variables, start, end, method, stations=stations, settings=settings, progress=progress)


def check(
    data: xr.Dataset | pd.DataFrame, *, stations: pd.DataFrame | None = None, settings: FillSettings | None = None
) -> xr.Dataset:
    """The observations on their grid, with the checks that each one failed in NAME_qc."""
    table = (settings or FillSettings()).table
    return _with_checks(intake.observations(data, stations, table), stations, table)


def _with_checks(data: xr.Dataset, stations: pd.DataFrame | None, table: Mapping[str, Variable]) -> xr.Dataset:
    network = Network.of(data, stations)
    series = network.series(data, table)
    raw, given = {name: one.raw for name, one in series.items()}, {name: one.qc for name, one in series.items()}
    failed = run_checks(raw, given, table, network.sites, network.times, network.step_minutes)
    return data.assign({f"{name}_qc": (GRID, network.by_station(bits)) for name, bits in failed.items()})


def fill_checked(
    checked: xr.Dataset,
    variables: Names = None,
    start: Moment | None = None,
    end: Moment | None = None,
    method: str = "auto",
    *,
    stations: pd.DataFrame | None = None,
    settings: FillSettings | None = None,
    only: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Fill the result of `check`. With `only`, return just those stations, with the values of a whole fill."""
    settings = settings or FillSettings()
    network = Network.of(checked, stations)
    series = network.series(checked, settings.table)
    names, rows = intake.chosen_names(variables, list(series)), intake.chosen_rows(network.times, start, end)
    chosen = np.isin(checked.station.values, checked.station.values if only is None else only)

    result = xr.Dataset(coords=checked.isel(time=rows).coords, attrs={"step_minutes": network.step_minutes})
    result.attrs |= {key: checked.attrs[key] for key in CARRIED if key in checked.attrs}
    plan = Plan(network, series, method, settings)
    derive = plan.options.accepts_help
    spans = {name: catch_up.widened(rows, series[name]) for name in with_leaders(names, series, derive=derive)}
    drafts = plan.run(spans, chosen[network.station], progress)
    for name, span in spans.items():
        catch_up.spread_totals(series[name], drafts[name], span)
        drafts[name] = drafts[name].part(slice(rows.start - span.start, rows.stop - span.start))
    reconcile(drafts, series, rows, derive=derive)
    for name in names:
        for suffix, (matrix, attrs) in _flagged(series[name].part(rows), drafts.pop(name)).items():
            result[name + suffix] = (GRID, network.by_station(matrix, rows), attrs)
    return result if only is None else result.isel(station=chosen)


def station_groups(checked: xr.Dataset, settings: FillSettings | None = None) -> list[list[str]]:
    """The groups of stations that are filled together, and so make the cheapest values for `only`."""
    settings = settings or FillSettings()
    network = Network.of(checked, None)
    _, cores = site_groups(network, network.series(checked, settings.table), settings.tile_stations)
    return [checked.station.values[core].tolist() for core in cores]


def _flagged(series: Series, draft: Draft) -> dict[str, tuple[NDArray, dict[str, object]]]:
    """A variable's series and its companions, by suffix."""
    variable, raw, kept = series.variable, series.raw, series.kept
    estimated, rejected = np.isfinite(draft.values) & ~kept, ~np.isnan(raw) & ~kept
    status = np.select([kept, ~estimated, rejected], [Status.OBSERVED, Status.MISSING, Status.REPLACED], Status.FILLED)
    reason = np.where(draft.reason, draft.reason, Reason.NO_EVIDENCE) * (status == Status.MISSING)
    units: dict[str, object] = {"units": variable.units}
    return {
        "": (np.where(kept, raw, draft.values).astype(raw.dtype), units | {"long_name": variable.long_name}),
        "_status": (status.astype(np.uint8), _legend(Status)),
        "_standard_error": (np.where(estimated, draft.standard_error, np.nan).astype(raw.dtype), units),
        "_method": (draft.method * estimated, _legend(Method)),
        "_qc": (series.qc.copy(), _legend(Check)),
        "_original": (np.where(rejected, raw, np.nan), units),
        "_reason": (reason.astype(np.uint8), _legend(Reason)),
    }


def _legend(codes: type[Status | Method | Check | Reason]) -> dict[str, object]:
    key, dtype = ("flag_masks", np.uint16) if codes is Check else ("flag_values", np.uint8)
    return {key: np.array(list(codes), dtype), "flag_meanings": " ".join(name.lower() for name in codes.__members__)}
