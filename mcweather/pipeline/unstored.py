"""What the store will tell a period's check once the periods that were checked before it are stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcweather.core.faults import Fault
from mcweather.core.observations import Observations
from mcweather.core.times import DAY, Period
from mcweather.filling.outside import Outside
from mcweather.store import runs
from mcweather.store.faults import foresee_faults, forget_doubted
from mcweather.store.network import NetworkStore


class Unstored(NamedTuple):
    period: Period
    variables: Sequence[str]
    checked: Observations
    outside: Outside


def foreseen_faults(
    store: NetworkStore, run: runs.Run, window: Period, unstored: Sequence[Unstored]
) -> tuple[Fault, ...]:
    """The faults that a check of the window goes on from."""
    findings = [(name, one.period, one.checked.faults) for one in unstored for name in one.variables]
    with runs.writing_as(store, run.id) as tx:
        if run.kind == "backfill":  # a day more, so that no old fault touches a new one
            forget_doubted(tx, store, run.variables or store.variables, window.end + DAY)
        return foresee_faults(tx, store, window, findings)


def foreseen_around(around: pd.DataFrame, period: Period, unstored: Sequence[Unstored]) -> pd.DataFrame:
    """The result of `observations_around`, which takes for an observation a reading that is about to be rejected."""
    around = around.copy()
    for earlier, names, checked, outside in (one for one in unstored if one.period.end < period.start):
        own, half = checked.part(checked.rows(*earlier)), np.timedelta64(30 * checked.step_minutes, "s")
        for name in names:
            sensors = around[(around["variable"] == name) & around["station"].isin(own.ids[~own.is_reference])]
            columns, stored = pd.Index(own.ids).get_indexer(sensors["station"]), sensors["before"].to_numpy()
            kept = own.series[name].kept[::-1, columns]
            found = np.where(stored >= own.times[0] - half, outside.bounds[name][0, columns], stored)
            found = np.where(kept.any(0), own.times[::-1][kept.argmax(0)], found)
            around.loc[sensors.index, "before"] = np.where(stored > own.times[-1] + half, stored, found)
    return around
