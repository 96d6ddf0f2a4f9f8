"""A person's rulings on observations. They are applied when observations are read, and never alter them."""

from datetime import datetime
from typing import Any, Literal

import numpy as np

from mcweather.errors import InputError
from mcweather.flags import Check
from mcweather.sources.ids import near_match
from mcweather.store import work
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore
from mcweather.store.sensors import ALL_TIME, Grid, first_and_last, read_sensors
from mcweather.times import Period, utc

Action = Literal["exclude", "reinstate"]
_BITS = {"exclude": np.uint16(Check.EXCLUDED), "reinstate": np.uint16(Check.REINSTATED)}


def add(
    store: NetworkStore,
    action: Action,
    station: str,
    variable: str | None,
    start: datetime,
    end: datetime | None,
    *,
    reason: str,
    author: str,
) -> int:
    """Record a ruling for the next run to apply. No `variable` means all; no `end`, until it is revoked."""
    _check_reason(reason)
    if end and end < start:
        raise InputError(f"The period {Period(start, end)} ends before it starts. Swap the two.")
    ruling = {"station": station, "variable": variable, "start_time": start, "end_time": end}
    with store.writing() as tx:
        _check_sensor(tx, station, variable)
        if not _mark_changed(tx, ruling) and action == "reinstate":
            raise InputError(f'Station "{station}" has no observation to reinstate at that time. Times are in UTC.')
        return tx.insert(
            "overrides", network_id=store.id, action=action, reason=reason, author=author, created_at=utc(), **ruling
        )


def revoke(store: NetworkStore, number: int, *, reason: str, author: str) -> None:
    """Withdraw a ruling, keeping its record."""
    _check_reason(reason)
    with store.writing() as tx:
        rulings = tx.rows(
            "UPDATE overrides SET revoked_at = :now, revoked_by = :author, revoked_reason = :reason "
            "WHERE network_id = :network AND id = :number AND revoked_at IS NULL RETURNING *",
            now=utc(),
            author=author,
            reason=reason,
            number=number,
        )
        if not rulings:
            raise InputError(f"No override {number} is in force. `mcweather override list` shows them.")
        _mark_changed(tx, rulings[0])


def read_overrides(store: NetworkStore) -> list[dict[str, Any]]:
    """All of them, revoked or not, oldest first."""
    with store.reading() as tx:
        return tx.rows("SELECT * FROM overrides WHERE network_id = :network ORDER BY id")


def in_force(tx: Transaction) -> list[dict[str, Any]]:
    return tx.rows("SELECT * FROM overrides WHERE network_id = :network AND revoked_at IS NULL ORDER BY id")


def apply(rulings: list[dict[str, Any]], variable: str, grid: Grid, qc: np.ndarray) -> None:
    """Set the rulings' bits in `qc`. Where two overlap, the later counts."""
    for ruling in rulings:
        if ruling["variable"] in (None, variable) and ruling["station"] in grid.stations:
            cells = grid.rows(ruling["start_time"], ruling["end_time"]), grid.stations.get_loc(ruling["station"])
            qc[cells] = qc[cells] & ~(_BITS["exclude"] | _BITS["reinstate"]) | _BITS[ruling["action"]]


def _mark_changed(tx: Transaction, ruling: dict[str, Any]) -> bool:
    """Have the observations that the ruling covers refilled; false if there are none."""
    found = first_and_last(tx, "observations", Period(ruling["start_time"], ruling["end_time"] or ALL_TIME.end))
    found = found[found["station"] == ruling["station"]]
    if ruling["variable"]:
        found = found[found["variable"] == ruling["variable"]]
    if len(found):
        work.mark_changed(tx, [Period(utc(found["first_time"].min()), utc(found["last_time"].max()))])
    return len(found) > 0


def _check_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("An override needs a reason, for those who read the record later.")


def _check_sensor(tx: Transaction, station: str, variable: str | None) -> None:
    sensors = read_sensors(tx)
    measured = sorted(sensors.loc[sensors["station"] == station, "variable"])
    if not measured:
        near = near_match(station, sorted(set(sensors["station"])))
        hint = f'Did you mean "{near}"?' if near else "Ids are text, spelled as in the data."
        raise InputError(f'No station "{station}" has reported. {hint}')
    if variable and variable not in measured:
        raise InputError(f'Station "{station}" has never reported "{variable}". It has {", ".join(measured)}.')
