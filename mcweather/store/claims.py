"""Every reading that a delivery gave is a claim on its sensor and time. Which one counts follows from all of them.

The claim that counts is in `observations`, and the others in `revisions`. A claim is void once its delivery is
withdrawn, or a later one under the same name has dropped it. The rest rank by `readings.precedence`.
"""

from collections.abc import Collection, Iterator
from datetime import datetime

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.readings import precedence
from mcweather.core.steps import DAY_MS, to_ms, to_times
from mcweather.core.times import DAY, Period, utc
from mcweather.store import series, work
from mcweather.store.axes import READ_SLOTS
from mcweather.store.bulk import at_slots, id_list, read_slots, slots_where, write_rows
from mcweather.store.database import Transaction, as_time
from mcweather.store.faults import forget_corrected
from mcweather.store.network import NetworkStore
from mcweather.store.qualifiers import read_qualifiers

SLOT = ["sensor_id", "time"]
# Of a delivery `d`.
WITHDRAWN = "EXISTS (SELECT 1 FROM withdrawals WHERE delivery_id = d.id AND revoked_at IS NULL)"
_COUNTING = {"value": "f8", "delivery_id": "i4", "qualifier_id": "i4"}
_OTHER = _COUNTING | {"dropped_by": "i4", "superseded_at": "time"}


def agree(one: pd.DataFrame, other: pd.DataFrame, *also: str) -> pd.Series:
    """Row by row, whether both say the same. A provider's flag and level only annotate."""
    same = (one["value"] == other["value"]) | (one["value"].isna() & other["value"].isna())
    for name in ("qc", "form", *also):
        same &= one[name] == other[name]
    return same


def beside(claims: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """For each claim, the last of `others` on its slot, with its label in the column `label`; NaN if there is none."""
    last = others.assign(label=others.index).drop_duplicates(SLOT, keep="last")
    return claims[SLOT].merge(last, "left", SLOT).set_axis(claims.index)


class ClaimBook:
    """The claims of a network, within one transaction. Times are in milliseconds."""

    def __init__(self, tx: Transaction, store: NetworkStore, now: datetime) -> None:
        self.tx, self.store, self.now = tx, store, now
        self._changed: list[Period] = []
        series.hold(tx)

    def batches(self, ranges: pd.DataFrame) -> Iterator[tuple[Ints, Period]]:
        """Sensors and a period that can be read at once. `ranges` has each sensor's `min` and `max` time."""
        for _, group in ranges.groupby([ranges["min"] // DAY_MS, ranges["max"] // DAY_MS]):
            period = Period(*to_times([group["min"].min(), group["max"].max()]).tolist())
            slots = len(group) * ((period.end - period.start) // self.store.step + 1)
            for sensors in np.array_split(group.index.to_numpy(), min(len(group), 2 * slots // READ_SLOTS + 1)):
                yield sensors, period

    def ranges(self, deliveries: Collection[int], sensors: Ints, period: Period) -> pd.DataFrame:
        """Where among these sensors and times the deliveries have made or dropped a claim, as `batches` takes it."""
        ids, rows = id_list(list(deliveries)), []
        for table, dropped in (("observations", ""), ("revisions", f"OR dropped_by IN ({ids})")):
            within = slots_where(self.tx, table, sensors, period)
            found = self.tx.execute(
                f"SELECT sensor_id, min(time), max(time) FROM {table} WHERE {within} "
                f"AND (delivery_id IN ({ids}) {dropped}) GROUP BY sensor_id"
            )
            rows += [(sensor, to_ms(as_time(time))) for sensor, *ends in found for time in ends]
        return pd.DataFrame(rows, columns=SLOT, dtype=np.int64).groupby("sensor_id")["time"].agg(["min", "max"])

    def read(self, sensors: Ints, period: Period) -> pd.DataFrame:
        """In the order of delivery, and `described`."""
        others = pd.DataFrame(read_slots(self.tx, "revisions", sensors, period, _OTHER)).assign(counts=False)
        counting = pd.DataFrame(read_slots(self.tx, "observations", sensors, period, _COUNTING | {"hidden": "?"}))
        claims = pd.concat([others.assign(hidden=True), counting.assign(counts=True, dropped_by=0, superseded_at=0)])
        if claims.empty:
            return claims
        return self.described(claims.sort_values("delivery_id", kind="stable", ignore_index=True))

    def described(self, claims: pd.DataFrame) -> pd.DataFrame:
        """With their qualifiers, their delivery's `place` in the order, and whether they are `void`."""
        named = id_list(np.union1d(claims["delivery_id"].unique(), claims["dropped_by"].unique()))
        query = f"SELECT id, coalesce(in_place_of, id), {WITHDRAWN} FROM deliveries d WHERE id IN ({named})"
        facts = pd.DataFrame(self.tx.execute(query).all(), columns=["id", "place", "withdrawn"]).set_index("id")
        standing = facts.index[~facts["withdrawn"].astype(bool)]
        qualifiers = read_qualifiers(self.tx).drop(columns="flag").fillna(0).astype(np.int32)
        return claims.join(qualifiers, "qualifier_id").assign(
            place=claims["delivery_id"].map(facts["place"]),
            void=~claims["delivery_id"].isin(standing) | claims["dropped_by"].isin(standing),
        )

    def append(self, claims: pd.DataFrame) -> None:
        """On slots that have none."""
        self._count(claims)
        self._note(claims["time"])

    def settle(self, held: pd.DataFrame, claims: pd.DataFrame) -> int:
        """Make `claims` all that their slots have, in place of what was `held`. Returns how many readings changed."""
        if claims.empty:
            return 0
        claims = claims.sort_values([*SLOT, "place", "delivery_id"], kind="stable", ignore_index=True)
        slots = claims.drop_duplicates(SLOT)
        before, after = beside(slots, held[held["counts"]]), beside(slots, _winners(claims))
        moved = ~agree(before, after, "delivery_id", "qualifier_id")
        gone = before[moved & before["label"].notna()]
        series.pin(self.tx, _as_rows(gone[~gone["hidden"].astype(bool)], {"value": "f8"}))
        at_slots(self.tx, "observations", gone)
        self._count(after[moved & after["label"].notna()])

        losers = claims.drop(after["label"].dropna().astype(int))
        outdated = (losers["superseded_at"] == 0) & (
            losers["void"] | ~agree(losers, beside(losers, after.dropna(subset="label")))
        )
        losers.loc[outdated, "superseded_at"] = to_ms(self.now)
        at_slots(self.tx, "revisions", slots[beside(slots, held[~held["counts"]])["label"].notna()])
        write_rows(self.tx, "revisions", _as_rows(losers, _OTHER))

        either = before["label"].notna() | after["label"].notna()
        self._note(slots["time"][either & ~agree(before, after, "interval_seconds")])
        corrected = slots[before["label"].notna() & (before["value"] != after["value"])]
        forget_corrected(self.tx, self.store, held[held["counts"]], corrected)
        return int((either & ~agree(before, after)).sum())

    def close(self) -> None:
        """Leave word for the next run of where the readings have changed."""
        work.mark_changed(self.tx, work.merged(self._changed, DAY))

    def _count(self, claims: pd.DataFrame) -> None:
        """The series must not show them before a run has checked them."""
        rows = _as_rows(claims, _COUNTING)
        off_grid = claims["time"].to_numpy() % round(1000 * self.store.step.total_seconds()) > 0
        hidden = off_grid | series.covers(self.tx, rows)
        write_rows(self.tx, "observations", rows.assign(hidden=pd.arrays.BooleanArray(hidden, ~hidden)))

    def _note(self, times: pd.Series) -> None:
        instants = pd.Series(times.unique())
        days = instants.groupby(instants // DAY_MS).agg(["min", "max"])
        self._changed += [Period(*map(utc, ends)) for ends in to_times(days.to_numpy()).tolist()]


def _winners(claims: pd.DataFrame) -> pd.DataFrame:
    """Sorted so that the claim that counts is its slot's last."""
    valid = claims[~claims["void"]]
    valid = valid.iloc[precedence(*(valid[name].to_numpy() for name in (*SLOT, "level")))]
    # A mere repeat leaves the stored row where it is.
    stays = valid["counts"] & agree(valid, beside(valid, valid), "qualifier_id")
    return pd.concat([valid, valid[stays]])


def _as_rows(claims: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    rows = pd.DataFrame({"sensor_id": claims["sensor_id"].astype(np.int32), "time": to_times(claims["time"])})
    for name, kind in columns.items():
        values = claims[name].to_numpy("i8" if kind == "time" else kind)
        if kind == "time":
            rows[name] = np.where(values, to_times(values), np.datetime64("NaT", "us"))
        else:
            rows[name] = values if kind == "f8" else pd.arrays.IntegerArray(values, values == 0)
    return rows
