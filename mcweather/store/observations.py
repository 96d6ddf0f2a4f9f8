"""Read the readings, and derive the observations from them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.calms import without_calms
from mcweather.core.observations import Observations
from mcweather.core.parallel import ahead
from mcweather.core.readings import READING, Form, in_order, remarks
from mcweather.core.series import Series
from mcweather.core.slots import LONGEST_CATCH_UP, to_slots
from mcweather.core.specials import without_specials
from mcweather.core.steps import MINUTE_MS, Grid, to_ms
from mcweather.core.times import ALL_TIME, DAY, Period, ceil, floor, until_end
from mcweather.flags import Check
from mcweather.store import overrides
from mcweather.store.axes import Axes, read_sensors, sensor_ids
from mcweather.store.bulk import read_slots
from mcweather.store.database import Transaction
from mcweather.store.extents import outages, stamps_within
from mcweather.store.network import NetworkStore
from mcweather.store.qualifiers import read_qualifiers
from mcweather.store.stations import stored_stations
from mcweather.variables import Variable

SENSORS_AT_ONCE = 50

# The sensor of each of some columns, or 0, and their rows of `observations`.
type Rows = tuple[Ints, np.ndarray]


def extent(store: NetworkStore, within: Period = ALL_TIME) -> Period | None:
    with store.reading() as tx:
        return slots_within(tx, store, within)


def recorded_sensors(store: NetworkStore) -> set[tuple[str, str]]:
    with store.reading() as tx:
        sensors = read_sensors(tx, "observations")
    return set(zip(sensors["station"], sensors["variable"], strict=True))


def slots_within(tx: Transaction, store: NetworkStore, period: Period) -> Period | None:
    """From the slot of the network's first reading in the period to that of its last."""
    if (stamps := stamps_within(tx, period)) is None:
        return None
    shifted = (read_qualifiers(tx)["form"] & int(Form.STARTS)).any() or until_end(store.step)
    reach = DAY + until_end(store.step)
    first, last = ceil(period.start, store.step), floor(period.end, store.step)
    ends = []
    for end, stamp in zip((0, -1), stamps, strict=True):
        slots = [floor(stamp + store.step / 2, store.step)]
        if shifted or stamp != slots[0]:  # only the readings around it show which slot it belongs to
            near = _derive(tx, store, Period(max(stamp - reach, first), min(stamp + reach, last)))
            held = np.any([np.isfinite(one.raw).any(axis=1) for one in near.series.values()], axis=0)
            slots = near.times[held].tolist() or slots
        ends.append(min(max(slots[end], first), last))
    return Period(min(ends), max(ends))


def with_whole_totals(tx: Transaction, period: Period) -> Period:
    """Widened to each total that catches up over one of its ends, and to the reading before that."""
    catches_up = f"(q.qc & {Check.ACCUMULATED:d}) + (q.form & {Form.COUNTER:d}) > 0"
    if not tx.value(f"SELECT 1 FROM qualifiers q WHERE {catches_up}"):
        return period
    spans = [Period(row.start, row.end) for time in period for row in outages(tx, time, catches_up)]
    spans = [period, *(span for span in spans if span.end - span.start <= timedelta(milliseconds=LONGEST_CATCH_UP))]
    return Period(min(span.start for span in spans), max(span.end for span in spans))


def read_observations(store: NetworkStore, start: datetime, end: datetime) -> Observations:
    """The readings of a period on the network's grid, with the provider's flags and the overrides."""
    with store.reading() as tx:
        return _derive(tx, store, Period(start, end))


def _derive(tx: Transaction, store: NetworkStore, period: Period) -> Observations:
    step, tally, series = store.step // timedelta(milliseconds=1), Counter[str](), {}
    sensors, rulings, qualifiers = read_sensors(tx, "observations"), overrides.read_overrides(tx), read_qualifiers(tx)
    axes = Axes.over(*period, store.step, sorted(set(sensors["station"])))
    wider = Period(period.start - store.step, period.end + store.step + until_end(store.step))

    def read(ids: Ints) -> Rows:
        return ids, read_slots(tx, "observations", ids[ids > 0], wider, {"value": "f8", "qualifier_id": "i4"})

    def batches(name: str) -> Iterator[tuple[Rows, Rows | None]]:
        """The rows of some columns after another, with those of the speed that goes with a direction."""
        ids, speed_ids = (sensor_ids(sensors, each, axes) for each in (name, store.variables[name].magnitude or ""))
        for columns in np.array_split(np.arange(len(ids)), np.count_nonzero(ids) // SENSORS_AT_ONCE + 1):
            paired = speed_ids[columns] * (ids[columns] > 0)
            yield read(ids[columns]), read(paired) if paired.any() else None

    def readings_of(ids: Ints, rows: np.ndarray) -> np.ndarray:
        rows = rows.compress(~np.isnan(rows["value"]))
        readings, kinds = np.zeros(len(rows), READING), qualifiers.index.get_indexer(rows["qualifier_id"])
        readings["time"], readings["value"] = rows["time"], rows["value"]
        readings["sensor"] = np.flatnonzero(ids)[pd.Index(ids[ids > 0]).get_indexer(rows["sensor_id"])]
        for key in ("qc", "form", "interval_seconds"):
            readings[key] = qualifiers[key].to_numpy()[kinds]
        return in_order(readings)[0]

    def matrices_of(variable: Variable, own: Rows, speeds: Rows | None) -> dict[str, np.ndarray]:
        readings = without_specials(readings_of(*own), tally)
        if speeds:
            readings = without_calms(readings, readings_of(*speeds), Grid(step), tally)
        slots, first = to_slots(readings, variable, Grid(step), tally), to_ms(ceil(period.start, store.step))
        return Series.of_slots(variable, slots, first, step, (len(axes.times), len(own[0]))).matrices

    for name in (name for name in store.variables if name in set(sensors["variable"])):
        variable = store.variables[name]
        with closing(ahead(batches(name))) as found:
            parts = [matrices_of(variable, *batch) for batch in found]
        one = series[name] = Series(variable, **{key: np.hstack([part[key] for part in parts]) for key in parts[0]})
        overrides.apply(rulings, name, axes, one.qc)
        one.qc[np.isnan(one.raw)] = 0
    ids = axes.stations.to_numpy(str)
    stations = stored_stations(tx).only(ids)
    return Observations(axes.times.to_numpy(), step // MINUTE_MS, ids, stations, series, notes=remarks(tally))
