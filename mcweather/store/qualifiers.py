"""What goes with a reading besides its value. Each combination is stored once; the plain one is number 0."""

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.core.runs import run_bounds
from mcweather.store.bulk import as_table
from mcweather.store.database import Transaction

QUALIFIERS = {"qc": "int16", "level": "Int16", "flag": "str", "form": "int16", "interval_seconds": "int32"}


def read_qualifiers(tx: Transaction) -> pd.DataFrame:
    """By id."""
    rows = tx.execute(f"SELECT id, {', '.join(QUALIFIERS)} FROM qualifiers ORDER BY id").all()
    return as_table([(0, 0, None, None, 0, 0), *rows], {"id": "int64", **QUALIFIERS}).set_index("id")


def qualifier_ids(tx: Transaction, readings: pd.DataFrame) -> Ints:
    """Of each row of a conformed table, storing those that are new."""
    # They seldom change from row to row, so only the first of each run is looked at.
    coded = readings[list(QUALIFIERS)].assign(flag=readings["flag"].cat.codes)
    bounds = run_bounds(*(column.to_numpy(np.int32, na_value=2**15) for _, column in coded.items()))
    firsts = readings[list(QUALIFIERS)].iloc[bounds[:-1]]
    kind = firsts.groupby(list(QUALIFIERS), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    kinds = firsts.iloc[np.unique(kind, return_index=True)[1]].astype(QUALIFIERS)
    found = kinds.merge(read_qualifiers(tx).drop_duplicates().reset_index(), "left", list(QUALIFIERS))
    rows = found.astype(object).where(found.notna(), None).to_dict("records")
    ids = [tx.insert("qualifiers", **row) if (known := row.pop("id")) is None else known for row in rows]
    return np.array(ids, np.int32)[kind].repeat(np.diff(bounds))
