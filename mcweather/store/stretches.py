"""Tables whose rows are stretches of slots: `gaps` and `coverage`. One that outlasts a run's period stays one row."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints, Mask
from mcweather.core.runs import runs
from mcweather.core.times import Period
from mcweather.flags import Reason
from mcweather.store.axes import Axes
from mcweather.store.bulk import as_table, id_list, write_rows
from mcweather.store.database import Transaction
from mcweather.store.work import merged

_TIMES = {"start_time": "M8[us]", "end_time": "M8[us]"}


class Stretches(NamedTuple):
    """The rows of a table that meet a condition. Two join if they touch and agree in `kinds`."""

    table: str
    condition: str
    kinds: dict[str, str]
    variable: str = ""

    def read(self, tx: Transaction, period: Period, *, remove: bool = False) -> pd.DataFrame:
        types = self.kinds | _TIMES
        rows = f"FROM {self.table} WHERE {self.condition} AND end_time >= :start AND start_time <= :end"
        query = f"DELETE {rows} RETURNING {', '.join(types)}" if remove else f"SELECT {', '.join(types)} {rows}"
        return as_table(tx.execute(query, variable=self.variable, **period._asdict()).all(), types)

    def replaced(self, tx: Transaction, period: Period, step: timedelta, new: pd.DataFrame) -> pd.DataFrame:
        """Remove those in and beside the period, and return what is to be written: `new`, joined to their rest."""
        before, after = period.start - step, period.end + step
        old = self._rows(self.read(tx, Period(before, after), remove=True))
        pieces = [(kind, start, before) for kind, start, _ in old if start <= before]
        pieces += [(kind, after, end) for kind, _, end in old if end >= after]
        by_kind = defaultdict(list)
        for kind, start, end in (*pieces, *self._rows(new)):
            by_kind[kind].append(Period(start, end))
        rows = [(*kind, *joined) for kind, periods in by_kind.items() for joined in merged(periods, step)]
        return as_table(rows, self.kinds | _TIMES)

    def _rows(self, table: pd.DataFrame) -> list[tuple[tuple, datetime, datetime]]:
        if table.empty:
            return []
        kinds = zip(*(table[name].to_numpy(object, na_value=None) for name in self.kinds), strict=True)
        return list(zip(kinds, *(table[name].to_numpy("M8[us]").tolist() for name in _TIMES), strict=True))


def gaps_of(variable: str) -> Stretches:
    kinds = {"station": "str", "filled": "bool", "reason": "str"}
    return Stretches("gaps", "network_id = :network AND variable = :variable", kinds, variable)


def coverage_of(sensors: Ints) -> Stretches:
    return Stretches("coverage", f"sensor_id IN ({id_list(sensors)})", {"sensor_id": "int32"})


def replace_gaps(tx: Transaction, variable: str, period: Period, step: timedelta, found: pd.DataFrame) -> None:
    """Put the gaps `found` by `quality.gaps.find_gaps` in the place of those recorded for the period."""
    gaps = gaps_of(variable).replaced(
        tx, period, step, found.rename(columns={"start": "start_time", "end": "end_time"})
    )
    gaps["steps"] = ((gaps["end_time"] - gaps["start_time"]) // step + 1).astype("int32")
    write_rows(tx, "gaps", gaps.assign(variable=variable, network_id=np.int32(tx.defaults["network"])))


def replace_coverage(tx: Transaction, sensors: Ints, axes: Axes, covered: Mask) -> None:
    column, first, length = runs(covered)
    times = {"start_time": axes.times[first], "end_time": axes.times[first + length - 1]}
    new = pd.DataFrame({"sensor_id": sensors[column], **times})
    write_rows(tx, "coverage", coverage_of(sensors).replaced(tx, axes.period, axes.step, new))


def paint(stretches: pd.DataFrame, columns: Ints, values: Ints | bool, axes: Axes, matrix: np.ndarray) -> None:
    """Write each stretch's value into its column, unless that is -1."""
    firsts = axes.times.searchsorted(stretches["start_time"])
    stops = axes.times.searchsorted(stretches["end_time"], side="right")
    for first, stop, column, value in np.broadcast(firsts, stops, columns, values):
        if column >= 0:
            matrix[first:stop, column] = value


def count_steps(tx: Transaction, reason: Reason, since: datetime) -> dict[str, int]:
    """By variable, the length of the gaps since then that were left for this reason."""
    rows = tx.execute(
        "SELECT variable, sum(steps) AS steps FROM gaps WHERE network_id = :network AND end_time > :since "
        "AND variable IN (SELECT name FROM variables) AND reason = :reason GROUP BY variable ORDER BY variable",
        since=since,
        reason=reason.name.lower(),
    )
    return {row.variable: row.steps for row in rows}
