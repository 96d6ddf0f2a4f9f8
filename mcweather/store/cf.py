"""The CF-1.11 and ACDD-1.3 description of a result: plain arrays with their attributes, ready to be written."""

import json
import re
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcweather.flags import Check, Method, Reason, Status
from mcweather.store.parts import series_names, step_of
from mcweather.store.provenance import ISO, Provenance
from mcweather.variables import Variable

Attributes = dict[str, Any]
Fields = dict[str, xr.Variable]

GRID = ("time", "station")
_CLOCK = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "standard", "units_metadata": "leap_seconds: none"}
_POSITION: dict[str, Attributes] = {
    "lat": {"standard_name": "latitude", "long_name": "Latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "long_name": "Longitude", "units": "degrees_east"},
    "altitude": {"standard_name": "altitude", "long_name": "Altitude", "units": "m", "positive": "up"},
}
_TEMPERATURE_UNITS = {"degC", "degree_Celsius", "celsius", "K", "kelvin", "degF"}
_CODES: dict[str, tuple[type[IntEnum], Attributes]] = {
    "status": (Status, {"standard_name": "status_flag", "long_name": "Origin of the value"}),
    "method": (Method, {"long_name": "Method that made the estimate"}),
    "reason": (Reason, {"long_name": "Why the value was left missing"}),
}


def time_fields(stamps: Any, starts: Any, ends: Any, long_name: str) -> Fields:
    attributes = {"standard_name": "time", "long_name": long_name, "axis": "T", "bounds": "time_bnds", **_CLOCK}
    return {
        "time": xr.Variable("time", _seconds(stamps), attributes),
        "time_bnds": xr.Variable(("time", "bounds"), np.column_stack([_seconds(starts), _seconds(ends)])),
    }


def series_fields(part: xr.Dataset, provenance: Provenance) -> Fields:
    """Everything in a part of a result that runs along time."""
    times = part.indexes["time"]
    fields = time_fields(times, times - step_of(part), times, "End of the interval, UTC")
    for name in series_names(part):
        variable = provenance.variable(name)
        companions = {
            f"{name}_{suffix}": xr.Variable(GRID, _plain(part[f"{name}_{suffix}"], dtype), attributes)
            for suffix, (dtype, attributes) in _companions(variable).items()
            if f"{name}_{suffix}" in part
        }
        values = _plain(part[name], None)
        attributes = quantity(variable, values.dtype) | {
            "cell_methods": f"time: {variable.aggregation}",
            "ancillary_variables": " ".join(companions),
        }
        fields |= {name: xr.Variable(GRID, values, attributes), **companions}
    return fields


def quantity(variable: Variable, dtype: np.dtype) -> Attributes:
    """What a variable is, whether as a series or as a statistic."""
    attributes = {
        "long_name": variable.long_name or variable.name,
        "coverage_content_type": "thematicClassification" if variable.categories else "physicalMeasurement",
    }
    named = {"standard_name": variable.standard_name} if variable.standard_name else {}
    if not variable.categories:
        return attributes | named | _units(variable, "on_scale")
    return {
        **attributes,
        **named,
        "flag_values": np.arange(len(variable.categories), dtype=dtype),
        "flag_meanings": " ".join(_distinct(re.sub(r"[^\w.+@-]+", "_", x, flags=re.A) for x in variable.categories)),
        "categories": json.dumps(variable.categories, ensure_ascii=False),
    }


def station_fields(
    part: xr.Dataset, provenance: Provenance, period: tuple[pd.Timestamp, pd.Timestamp], taken: Collection[str]
) -> Fields:
    """Ids, positions and further columns by station; and the site periods that overlap `period`."""
    columns = {str(name): column.to_numpy() for name, column in part.coords.items() if column.dims == ("station",)}
    stations = pd.DataFrame(columns).astype({"station": str}).set_index("station")
    sites = _sites(provenance, stations.index, period)
    latest = sites.drop_duplicates("station", keep="last").set_index("station").drop(columns=["start", "end"])
    stations = pd.concat([stations.drop(latest.index), latest.combine_first(stations.loc[latest.index])]).loc[
        stations.index
    ]
    identity = {"cf_role": "timeseries_id", "long_name": "Station id"}
    fields = {"station_id": xr.Variable("station", stations.index.to_numpy(object), identity)}
    for name, attributes in _POSITION.items():
        values = stations.pop(name) if name in stations else np.full(len(stations), np.nan)
        fields[name] = xr.Variable("station", np.asarray(values, float), attributes)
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


def _companions(variable: Variable) -> dict[str, tuple[type | None, Attributes]]:
    shared = {"coverage_content_type": "qualityInformation"}
    error = {"long_name": "Standard error of the estimate", **_units(variable, "difference")}
    if variable.standard_name and not variable.categories:
        error["standard_name"] = f"{variable.standard_name} standard_error"
    checks = {
        "standard_name": "quality_flag",
        "long_name": "Checks that the observation failed",
        "flag_masks": np.array(list(Check), np.uint16),
        "flag_meanings": " ".join(str(check.name).lower() for check in Check),
    }
    companions: dict[str, tuple[type | None, Attributes]] = {
        suffix: (np.uint8, attributes | _enumeration(codes)) for suffix, (codes, attributes) in _CODES.items()
    }
    companions |= {
        "standard_error": (None, error),
        "qc": (np.uint16, checks),
        "original": (None, {"long_name": "Rejected observation, as it was delivered", **_units(variable, "on_scale")}),
        "run": (np.int32, {"long_name": "Run that made the estimate, as in run_id; 0 for none", "units": "1"}),
    }
    return {suffix: (dtype, attributes | shared) for suffix, (dtype, attributes) in companions.items()}


def _enumeration(codes: type[IntEnum]) -> Attributes:
    return {"flag_values": np.array(list(codes), np.uint8), "flag_meanings": " ".join(x.name.lower() for x in codes)}


def _units(variable: Variable, scale: str) -> Attributes:
    temperature = {"units_metadata": f"temperature: {scale}"} if variable.units in _TEMPERATURE_UNITS else {}
    return {"units": variable.units} | temperature


def _plain(array: xr.DataArray, dtype: type | None) -> np.ndarray:
    """As `dtype`, or as floats of the array's own precision: an observation is never rounded."""
    return np.asarray(array, dtype or (np.float32 if array.dtype == np.float32 else np.float64))


def _seconds(times: Any) -> np.ndarray:
    return np.asarray((pd.DatetimeIndex(times) - pd.Timestamp(0)) / pd.Timedelta(seconds=1), float)


def _sites(provenance: Provenance, stations: pd.Index, period: tuple[pd.Timestamp, pd.Timestamp]) -> pd.DataFrame:
    sites = pd.DataFrame({"station": stations}) if provenance.sites is None else provenance.sites
    sites = sites.assign(**{edge: pd.to_datetime(sites.get(edge, pd.NaT)) for edge in ("start", "end")})
    outside = (sites["start"] > period[1]) | (sites["end"] <= period[0])
    return sites[sites["station"].isin(stations) & ~outside].sort_values(["station", "start"], na_position="first")


def _site_fields(sites: pd.DataFrame, taken: Collection[str]) -> Fields:
    fields = _table_fields(sites.add_prefix("site_"), "site", taken)
    for name in _POSITION.keys() & set(sites):
        fields[f"site_{name}"].attrs |= _POSITION[name] | {"long_name": f"{name} during the site period"}
    return fields


def _table_fields(table: pd.DataFrame, dimension: str, taken: Collection[str]) -> Fields:
    """A variable per column, under a name that CF allows. `long_name` keeps the column's own."""
    words = (re.sub(r"\W+", "_", str(column), flags=re.A).strip("_") for column in table)
    reserved = {*taken, *GRID, "bounds", "site", "run"}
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
