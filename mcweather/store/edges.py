"""Raw readings at the ends of deliveries, from which an interval that straddles two of them is completed."""

from datetime import datetime

import numpy as np
import pandas as pd

from mcweather.store.bulk import stage
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore

_COLUMNS = ["milliseconds", "station", "variable", "value", "qc"]


def store_edges(tx: Transaction, source: str, tables: list[pd.DataFrame]) -> None:
    if not tables:
        return
    rows = pd.concat(tables).drop_duplicates(["time", "station", "variable"], keep="last")
    rows["milliseconds"] = rows["time"].to_numpy("M8[ms]").astype(np.int64)
    types = {"station": "str", "variable": "str", "value": "float64", "qc": "int16"}
    stage(tx, "new_edges", "edges", rows[_COLUMNS].astype(types))
    tx.execute(
        f"INSERT INTO edges SELECT :network, :source, {', '.join(_COLUMNS)} FROM new_edges WHERE TRUE "
        "ON CONFLICT (network_id, source, milliseconds, station, variable) "
        "DO UPDATE SET value = excluded.value, qc = excluded.qc",
        source=source,
    )
    tx.execute("DROP TABLE new_edges")


def read_edges(store: NetworkStore, source: str, start: datetime, end: datetime) -> pd.DataFrame | None:
    with store.reading() as tx:
        rows = tx.execute(
            f"SELECT {', '.join(_COLUMNS)} FROM edges "
            "WHERE network_id = :network AND source = :source AND milliseconds BETWEEN :start AND :end",
            source=source,
            start=_milliseconds(start),
            end=_milliseconds(end),
        ).all()
    table = pd.DataFrame(rows, columns=["time", *_COLUMNS[1:]])
    return table.astype({"time": "M8[ms]", "value": "float64", "qc": "uint16"}) if rows else None


def _milliseconds(time: datetime) -> int:
    return int(np.datetime64(time, "ms").astype(np.int64))
