"""The station table: a row per site period."""

import json
from datetime import datetime
from typing import Any

import pandas as pd

from mcweather.store import work
from mcweather.store.bulk import write_rows
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.store.sensors import Grid, first_and_last
from mcweather.times import Period, utc

POSITION = ["lat", "lon", "altitude"]
_COLUMNS = ["station", *POSITION, "start", "end"]
_TYPES = {"station": "str", "start": "M8[us]", "end": "M8[us]"} | dict.fromkeys(POSITION, "float64")


def read_stations(store: NetworkStore) -> pd.DataFrame:
    with store.reading() as tx:
        return station_table(tx)


def station_table(tx: Transaction) -> pd.DataFrame:
    rows = _stored(tx)
    further = pd.DataFrame([json.loads(text) for text in rows["attributes"]], index=rows.index)
    return pd.concat([rows[_COLUMNS], further], axis=1)


def store_stations(store: NetworkStore, table: pd.DataFrame) -> None:
    """Replace the listed stations' site periods. A station that leaves the list keeps its place for its old data."""
    listed = table.reindex(columns=_COLUMNS).astype(_TYPES)
    further = table.drop(columns=_COLUMNS, errors="ignore")
    listed["attributes"] = [_as_json(row) for row in further.assign(_="").to_dict("records")]
    listed = _in_order(listed)
    with store.writing() as tx:
        stored = _stored(tx)
        is_listed = stored["station"].isin(listed["station"])
        if stored[is_listed].reset_index(drop=True).equals(listed):
            return
        tx.execute("DELETE FROM stations WHERE network_id = :network")
        rows = pd.concat([stored[~is_listed], listed]).rename(columns={"start": "start_time", "end": "end_time"})
        write_rows(tx, "stations", rows.assign(network_id=store.id).astype({"network_id": "int32"}))
        _mark_changed_sites(tx, stored[is_listed], listed)


def coordinates(table: pd.DataFrame, grid: Grid, end: datetime) -> dict[str, Any]:
    """A dataset's coordinates, with each station at the last site that it had reached by `end`."""
    reached = table[~(table["start"] > end)]
    sites = pd.concat([table[::-1], reached]).drop_duplicates("station", keep="last").set_index("station")
    sites = sites.drop(columns=["start", "end"]).reindex(grid.stations)
    further = sites.drop(columns=POSITION).dropna(axis=1, how="all")
    columns = {name: sites[name].to_numpy(float) for name in POSITION} | {
        name: column.to_numpy(float) if column.dtype.kind in "if" else column.fillna("").to_numpy(str)
        for name, column in further.items()
    }
    return {"time": grid.times, "station": grid.stations.to_numpy(str)} | {
        name: ("station", values) for name, values in columns.items()
    }


def _stored(tx: Transaction) -> pd.DataFrame:
    rows = tx.rows(
        "SELECT station, lat, lon, altitude, start_time, end_time, attributes FROM stations WHERE network_id = :network"
    )
    table = pd.DataFrame([list(row.values()) for row in rows], columns=[*_COLUMNS, "attributes"])
    return _in_order(table.astype(_TYPES))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    table = table.astype({"attributes": "str"})
    return table.sort_values(["station", "start"], na_position="first", ignore_index=True)


def _as_json(row: dict) -> str:
    return json.dumps({name: value for name, value in row.items() if name != "_" and pd.notna(value)}, default=str)


def _mark_changed_sites(tx: Transaction, before: pd.DataFrame, after: pd.DataFrame) -> None:
    """A new date of opening, closing or moving affects all since. Any other edit applies from the trailing week on."""
    reported = first_and_last(tx, "observations")
    if reported.empty:
        return
    last = utc(reported["last_time"].max())
    first = reported.groupby("station")["first_time"].min()

    def dates(table: pd.DataFrame) -> set[tuple[str, pd.Timestamp]]:
        pairs = table.melt("station", ["start", "end"]).dropna()
        return set(zip(pairs["station"], pairs["value"], strict=True))

    edited = [utc(date) for station, date in dates(before) ^ dates(after) if date >= first.get(station, pd.NaT)]
    planned = tx.value("SELECT end_time FROM networks WHERE id = :network")
    if planned:
        work.mark_changed(tx, [Period(min([planned, *edited]), min(planned, last))])
