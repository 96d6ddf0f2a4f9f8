"""What goes with a reading besides its value. Each combination is stored once; the plain one is number 0."""

import numpy as np
import pandas as pd

from mcweather.core.arrays import Ints
from mcweather.store.database import Transaction

QUALIFIERS = {"qc": "int16", "level": "Int16", "flag": "str", "form": "int16", "interval_seconds": "int32"}


def read_qualifiers(tx: Transaction) -> pd.DataFrame:
    """By id."""
    rows = tx.execute(f"SELECT id, {', '.join(QUALIFIERS)} FROM qualifiers ORDER BY id").all()
    table = pd.DataFrame([(0, 0, None, None, 0, 0), *rows], columns=["id", *QUALIFIERS])
    return table.astype(QUALIFIERS).set_index("id")


def qualifier_ids(tx: Transaction, readings: pd.DataFrame) -> Ints:
    """Of each row, storing those that are new."""
    kind = readings.groupby(list(QUALIFIERS), dropna=False, observed=True, sort=False).ngroup().to_numpy()
    kinds = readings[list(QUALIFIERS)].iloc[np.unique(kind, return_index=True)[1]].astype(QUALIFIERS)
    found = kinds.merge(read_qualifiers(tx).drop_duplicates().reset_index(), "left", list(QUALIFIERS))
    rows = found.astype(object).where(found.notna(), None).to_dict("records")
    ids = [tx.insert("qualifiers", **row) if (known := row.pop("id")) is None else known for row in rows]
    return np.array(ids, np.int32)[kind]
