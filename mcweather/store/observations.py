"""Read the raw observations."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import xarray as xr

from mcweather.flags import Check
from mcweather.store import overrides
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.store.sensors import ALL_TIME, Grid, read_matrices, read_sensors, sensor_ids, span
from mcweather.store.stations import coordinates, station_table
from mcweather.times import Period


def extent(store: NetworkStore, within: Period = ALL_TIME) -> Period | None:
    """From the first observation to the last."""
    with store.reading() as tx:
        return span(tx, "observations", within)


def catch_up_outages(tx: Transaction, time: datetime) -> list[Period]:
    """Each outage around `time` that ends with a catch-up total, from the report before it to the slot after it."""
    nearest = "SELECT {}(time) FROM observations WHERE sensor_id = s.id AND time {} :time"
    rows = tx.rows(
        f"SELECT ({nearest.format('max', '<')}) AS start_time, ({nearest.format('min', '>=')}) AS end_time "
        "FROM sensors s WHERE network_id = :network AND :accumulated & "
        "(SELECT qc FROM observations WHERE sensor_id = s.id AND time >= :time ORDER BY time LIMIT 1) > 0",
        time=time,
        accumulated=int(Check.ACCUMULATED),
    )
    step = timedelta(seconds=tx.value("SELECT step_seconds FROM networks WHERE id = :network"))
    return [Period(row["start_time"], row["end_time"] + step) for row in rows if row["start_time"]]


def read_observations(
    store: NetworkStore, start: datetime, end: datetime, variables: Sequence[str] | None = None
) -> xr.Dataset:
    """NAME as delivered, and NAME_qc with the provider's flags and the overrides. No estimate is among them."""
    with store.reading() as tx:
        sensors = read_sensors(tx)
        grid = Grid.over(start, end, store.step, sorted(set(sensors["station"])))
        dataset = xr.Dataset(
            coords=coordinates(station_table(tx), grid, end), attrs={"step_minutes": store.step.total_seconds() / 60}
        )
        in_force = overrides.in_force(tx)
        stored = set(sensors["variable"])
        for name in variables or [name for name in store.variables if name in stored]:
            matrices = {"value": np.full(grid.shape, np.nan), "qc": np.zeros(grid.shape, np.uint16)}
            ids = sensor_ids(sensors, name, grid)
            read_matrices(tx, "observations", ids, grid, {"value": "f8", "qc": "i2"}, matrices)
            overrides.apply(in_force, name, grid, matrices["qc"])
            matrices["qc"][np.isnan(matrices["value"])] = 0
            dataset[name] = ("time", "station"), matrices["value"]
            dataset[f"{name}_qc"] = ("time", "station"), matrices["qc"]
    return dataset
