"""The CF-1.11 and ACDD-1.3 description of a result: plain arrays with their attributes, ready to be written."""

import json
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.core.attributes import field_attributes
from mcweather.core.result import FIELDS, GRID, MEMBER_GRID, ends_of, members_of, series_names, step_of
from mcweather.core.stations import POSITION, Stations
from mcweather.outputs.provenance import ISO, Provenance
from mcweather.variables import Variable

Attributes = dict[str, Any]
Fields = dict[str, xr.Variable]

# The calendar is left at its default, "standard". Where it is named, compliance-checker asks for a `units_metadata` of
# leap seconds, which came with CF-1.12 and which 1.11 forbids.
_CLOCK = {"units": "seconds since 1970-01-01 00:00:00"}
_POSITION: dict[str, Attributes] = {
    "lat": {"standard_name": "latitude", "long_name": "Latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "long_name": "Longitude", "units": "degrees_east"},
    "altitude": {"standard_name": "altitude", "long_name": "Altitude", "units": "m", "positive": "up"},
}


def time_fields(stamps: Any, starts: Any, ends: Any, long_name: str) -> Fields:
    attributes = {"standard_name": "time", "long_name": long_name, "axis": "T", "bounds": "time_bnds", **_CLOCK}
    return {
        "time": xr.Variable("time", _seconds(stamps), attributes),
        "time_bnds": xr.Variable(("time", "bounds"), np.column_stack([_seconds(starts), _seconds(ends)])),
    }


def series_fields(part: xr.Dataset, provenance: Provenance) -> Fields:
    """Everything in a part of a result that runs along time."""
    times, ends, step = part.indexes["time"], ends_of(part), step_of(part)
    fields = time_fields(times, ends - step, ends, "End of the interval, UTC" if times[0] == ends[0] else "Date")
    for name in series_names(part):
        variable, held = provenance.variable(name), [field for field in FIELDS.values() if field.of(name) in part]
        for field in held:
            array = part[field.of(name)].to_numpy()
            # An observation is never rounded, nor given digits that it did not have.
            array = (
                array if array.dtype == np.float32 and field.dtype == "f8" else array.astype(field.dtype, copy=False)
            )
            described = field_attributes(field, variable) | {"coverage_content_type": "qualityInformation"}
            if field.key == "value":
                described = quantity(variable, array.dtype) | {
                    "cell_methods": f"time: {variable.aggregation_over(step.total_seconds() / 60)}",
                    "ancillary_variables": " ".join(other.of(name) for other in held[1:]),
                }
            fields[field.of(name)] = xr.Variable(GRID, array, described)
        if members_of(name) in part:
            members = part[members_of(name)].variable.transpose(*MEMBER_GRID)
            described = members.attrs | {"coverage_content_type": "modelResult"}
            fields[members_of(name)] = xr.Variable(MEMBER_GRID, members.to_numpy(), described)
    return fields


def quantity(variable: Variable, dtype: np.dtype) -> Attributes:
    """What a variable is, whether as a series or as a statistic."""
    described = field_attributes(FIELDS["value"], variable)
    if not variable.categories:
        return described | {"coverage_content_type": "physicalMeasurement"}
    return {key: text for key, text in described.items() if key != "units"} | {
        "coverage_content_type": "thematicClassification",
        "flag_values": np.arange(len(variable.categories), dtype=dtype),
        "flag_meanings": " ".join(_distinct(re.sub(r"[^\w.+@-]+", "_", x, flags=re.A) for x in variable.categories)),
        "categories": json.dumps(variable.categories, ensure_ascii=False),
    }


def station_fields(
    part: xr.Dataset, provenance: Provenance, period: tuple[pd.Timestamp, pd.Timestamp], taken: Collection[str]
) -> Fields:
    """Ids, positions and further columns by station; and the site periods that overlap `period`."""
    ids = part["station"].to_numpy().astype(str)
    listed = provenance.stations.only(ids).during(*period)
    sites, stations = listed.table, listed.completed(Stations.of_coords(part)).latest().loc[ids]
    identity = {"cf_role": "timeseries_id", "long_name": "Station id"}
    fields: Fields = {"station_id": xr.Variable("station", stations.index.to_numpy(object), identity)}
    fields |= {name: xr.Variable("station", stations.pop(name).to_numpy(), _POSITION[name]) for name in POSITION}
    if sites[["start", "end"]].notna().any(axis=None):
        fields |= _site_fields(sites, {*taken, *fields})
    return fields | _table_fields(stations, "station", {*taken, *fields})


def run_fields(runs: pd.DataFrame, taken: Collection[str]) -> Fields:
    if runs.empty:
        return {}
    fields = _table_fields(runs.assign(started=pd.to_datetime(runs["started"])).add_prefix("run_"), "run", taken)
    next(iter(fields.values())).attrs["units"] = "1"
    return fields


def global_attributes(fields: Fields, period: tuple[pd.Timestamp, pd.Timestamp], provenance: Provenance) -> Attributes:
    attributes = {
        "Conventions": "CF-1.11, ACDD-1.3",
        "featureType": "timeSeries",
        "cdm_data_type": "Station",
        "standard_name_vocabulary": "CF Standard Name Table v93",
        **provenance.attributes(),
        "summary": "Weather station observations whose gaps are filled with estimates.",
        "keywords": "weather stations, surface observations, gap filling, quality control",
        "references": "docs/outputs.md and docs/methods.md of mcweather",
        "comment": "NAME_status tells an observation from an estimate. A rejected observation is in NAME_original.",
        "time_coverage_start": f"{period[0]:{ISO}}",
        "time_coverage_end": f"{period[1]:{ISO}}",
    }
    for name, axis in (("lat", "lat"), ("lon", "lon"), ("altitude", "vertical")):
        values = fields[name].to_numpy()
        if np.isfinite(values).any():
            attributes |= {f"geospatial_{axis}_min": np.nanmin(values), f"geospatial_{axis}_max": np.nanmax(values)}
    return attributes


def _seconds(times: Any) -> np.ndarray:
    return np.asarray((pd.DatetimeIndex(times) - pd.Timestamp(0)) / pd.Timedelta(seconds=1), float)


def _site_fields(sites: pd.DataFrame, taken: Collection[str]) -> Fields:
    fields = _table_fields(sites.add_prefix("site_"), "site", taken)
    for name in POSITION:
        fields[f"site_{name}"].attrs |= _POSITION[name] | {"long_name": f"{name} during the site period"}
    return fields


def _table_fields(table: pd.DataFrame, dimension: str, taken: Collection[str]) -> Fields:
    """A variable per column, under a name that CF allows. `long_name` keeps the column's own."""
    words = (re.sub(r"\W+", "_", str(column), flags=re.A).strip("_") for column in table)
    reserved = {*taken, *GRID, "bounds", "member", "site", "run"}
    names = _distinct((word if word[:1].isalpha() else f"column_{word}" for word in words), reserved)
    fields = {}
    for name, (title, column) in zip(names, table.infer_objects().items(), strict=True):
        attributes = {"long_name": str(title), "coverage_content_type": "referenceInformation"}
        if column.dtype.kind == "M":
            fields[name] = xr.Variable(dimension, _seconds(column), attributes | _CLOCK)
        elif column.dtype.kind in "iuf":
            fields[name] = xr.Variable(dimension, column.to_numpy(float if column.hasnans else None), attributes)
        else:
            fields[name] = xr.Variable(dimension, column.astype(str).fillna("").to_numpy(object), attributes)
    return fields


def _distinct(words: Iterable[str], taken: Collection[str] = ()) -> list[str]:
    """Lengthen each word until it differs, in more than its case, from those before it."""
    seen, distinct = {word.lower() for word in taken}, []
    for word in words:
        while not word or word.lower() in seen:
            word += "_"
        seen.add(word.lower())
        distinct.append(word)
    return distinct
