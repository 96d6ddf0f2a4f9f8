"""Read the readings, and derive the observations from them."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from mcweather.core.observations import Observations
from mcweather.core.readings import READING, Form, in_order, remarks, stacked
from mcweather.core.series import Series
from mcweather.core.slots import to_slots
from mcweather.core.steps import MINUTE_MS, Grid, to_ms
from mcweather.core.times import ALL_TIME, Period
from mcweather.flags import Check
from mcweather.store import overrides
from mcweather.store.axes import Axes, read_sensors, sensor_ids, span
from mcweather.store.bulk import read_slots
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.store.stations import stored_stations

SENSORS_AT_ONCE = 50
_READ = {"value": "f8", "qc": "i2", "form": "i2", "interval_seconds": "i4"}


def extent(store: NetworkStore, within: Period = ALL_TIME) -> Period | None:
    """From the first observation to the last."""
    with store.reading() as tx:
        return span(tx, "observations", within)


def catch_up_outages(tx: Transaction, time: datetime) -> list[Period]:
    """Each outage around `time` that ends with a catch-up total, from the report before it to that total."""
    nearest = "SELECT {}(time) FROM observations WHERE sensor_id = s.id AND time {} :time"
    outages = tx.records(
        Period,
        f"SELECT ({nearest.format('max', '<')}), ({nearest.format('min', '>=')}) FROM sensors s "
        f"WHERE network_id = :network AND "
        f"(SELECT (qc & {Check.ACCUMULATED:d}) + (coalesce(form, 0) & {Form.COUNTER:d}) "
        "FROM observations WHERE sensor_id = s.id AND time >= :time ORDER BY time LIMIT 1) > 0",
        time=time,
    )
    return [outage for outage in outages if outage.start]


def read_observations(store: NetworkStore, start: datetime, end: datetime) -> Observations:
    """The readings of a period on the network's grid, with the provider's flags and the overrides."""
    step, tally, series = store.step // timedelta(milliseconds=1), Counter[str](), {}
    with store.reading() as tx:
        sensors, rulings = read_sensors(tx), overrides.read_overrides(tx)
        axes = Axes.over(start, end, store.step, sorted(set(sensors["station"])))
        for name in (name for name in store.variables if name in set(sensors["variable"])):
            ids, variable, parts = sensor_ids(sensors, name, axes), store.variables[name], []
            for columns in np.array_split(np.flatnonzero(ids), np.count_nonzero(ids) // SENSORS_AT_ONCE + 1):
                rows = read_slots(tx, "observations", ids[columns], Period(start - store.step, end + store.step), _READ)
                rows = rows[~np.isnan(rows["value"])]
                readings = np.zeros(len(rows), READING)
                readings[list(_READ)], readings["time"] = rows[list(_READ)], to_ms(rows["time"])
                readings["sensor"] = columns[pd.Index(ids[columns]).get_indexer(rows["sensor_id"])]
                parts.append(to_slots(in_order(readings)[0], variable, Grid(step), tally))
            one = series[name] = Series.of_slots(variable, stacked(parts), to_ms(axes.times[0]), step, axes.shape)
            overrides.apply(rulings, name, axes, one.qc)
            one.qc[np.isnan(one.raw)] = 0
        ids = axes.stations.to_numpy(str)
        stations = stored_stations(tx).only(ids)
    return Observations(axes.times.to_numpy(), step // MINUTE_MS, ids, stations, series, notes=remarks(tally))
