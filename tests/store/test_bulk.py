from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from mcweather.core.times import ALL_TIME
from mcweather.store.bulk import STATEMENT_ROWS, read_slots, write_rows


@pytest.mark.parametrize("count", [1, STATEMENT_ROWS, 2 * STATEMENT_ROWS + 7])
def test_rows_come_back_as_written_whichever_columns_are_constant_or_null(store, query, count):
    rng = np.random.default_rng(count)
    columns = {"value": "f8", "delivery_id": "i4", "qualifier_id": "i4", "hidden": "?"}
    for sensor in range(1, 13):
        nulls = rng.random((3, count)) < rng.choice([0, 0.5, 1], (3, 1))
        numbers = (-3 + rng.integers(0, rng.choice([1, 2**31], (2, 1)), (2, count))).astype(np.int32)
        rows = pd.DataFrame(
            {
                "sensor_id": np.int32(sensor),
                "time": pd.date_range(datetime(2024, 6, 1), periods=count, freq="1500ms"),
                "value": np.where(nulls[0], np.nan, rng.normal(size=count)),
                "delivery_id": numbers[0],
                "qualifier_id": pd.arrays.IntegerArray(numbers[1], nulls[1]),
                "hidden": pd.arrays.BooleanArray(rng.random(count) < 0.5, nulls[2]),
            }
        )
        with store.writing() as tx:
            write_rows(tx, "observations", rows)
            found = np.sort(read_slots(tx, "observations", np.array([sensor]), ALL_TIME, columns), order="time")
        np.testing.assert_array_equal(found["time"], rows["time"].to_numpy("M8[ms]").astype(int))
        for name, kind in columns.items():
            np.testing.assert_array_equal(
                found[name], rows[name].to_numpy(kind, na_value=np.nan if kind == "f8" else 0)
            )
        counted = (
            f"SELECT count(value), count(qualifier_id), count(hidden) FROM observations WHERE sensor_id = {sensor}"
        )
        assert list(query(counted)[0]) == (~nulls).sum(axis=1).tolist()
