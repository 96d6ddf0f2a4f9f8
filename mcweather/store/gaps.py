"""The record of gaps. One that outlasts a run's period stays one record."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcweather.core.times import Period
from mcweather.flags import Reason
from mcweather.store.axes import Axes
from mcweather.store.bulk import write_rows
from mcweather.store.database import Transaction


class _Gap(NamedTuple):
    station: str
    start_time: datetime
    end_time: datetime
    filled: bool
    reason: str | None


_COLUMNS = list(_Gap._fields)
_TYPES = {"station": "str", "start_time": "M8[us]", "end_time": "M8[us]", "filled": bool, "reason": "str"}
_OVERLAPPING = "network_id = :network AND variable = :variable AND end_time >= :start AND start_time <= :end"


def replace_gaps(tx: Transaction, variable: str, period: Period, step: timedelta, found: pd.DataFrame) -> None:
    """Put the gaps `found` by `quality.gaps.find_gaps` in the place of those recorded for the period."""
    before, after = period.start - step, period.end + step
    rows = tx.records(
        _Gap,
        f"DELETE FROM gaps WHERE {_OVERLAPPING} RETURNING {', '.join(_COLUMNS)}",
        variable=variable,
        start=before,
        end=after,
    )
    old = pd.DataFrame(rows, columns=_COLUMNS).astype(_TYPES)
    new = found.rename(columns={"start": "start_time", "end": "end_time"})[_COLUMNS]
    pieces = [
        old[old["start_time"] <= before].assign(end_time=before),
        old[old["end_time"] >= after].assign(start_time=after),
        new,
    ]
    gaps = _joined(pd.concat([piece.astype(_TYPES) for piece in pieces]), step)
    gaps["steps"] = ((gaps["end_time"] - gaps["start_time"]) // step + 1).astype("int32")
    write_rows(tx, "gaps", gaps.assign(variable=variable, network_id=np.int32(tx.defaults["network"])))


def paint_reasons(tx: Transaction, variable: str, grid: Axes, reasons: np.ndarray) -> None:
    """Write into `reasons` why each unfilled gap was left."""
    query = f"SELECT {', '.join(_COLUMNS)} FROM gaps WHERE {_OVERLAPPING} AND reason IS NOT NULL"
    gaps = pd.DataFrame(tx.records(_Gap, query, variable=variable, **grid.period._asdict()), columns=_COLUMNS).astype(
        _TYPES
    )
    firsts = grid.times.searchsorted(gaps["start_time"])
    stops = grid.times.searchsorted(gaps["end_time"], side="right")
    columns = grid.stations.get_indexer(gaps["station"])
    for first, stop, column, reason in zip(firsts, stops, columns, gaps["reason"], strict=True):
        if column >= 0:
            reasons[first:stop, column] = Reason[reason.upper()]


def count_steps(tx: Transaction, reason: Reason, since: datetime) -> dict[str, int]:
    """By variable, the length of the gaps since then that were left for this reason."""
    rows = tx.execute(
        "SELECT variable, sum(steps) AS steps FROM gaps WHERE network_id = :network AND end_time > :since "
        "AND variable IN (SELECT name FROM variables) AND reason = :reason GROUP BY variable ORDER BY variable",
        since=since,
        reason=reason.name.lower(),
    )
    return {row.variable: row.steps for row in rows}


def _joined(gaps: pd.DataFrame, step: timedelta) -> pd.DataFrame:
    gaps = gaps.sort_values(["station", "start_time"], ignore_index=True)
    kind = gaps[["station", "filled", "reason"]].fillna({"reason": ""})
    continues = (kind == kind.shift()).all(axis=1) & (gaps["start_time"] == gaps["end_time"].shift() + step)
    return gaps[~continues].assign(end_time=gaps["end_time"][~continues.shift(-1, fill_value=False)].to_numpy())
