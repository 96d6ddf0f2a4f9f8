from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.errors import InputError
from mcweather.flags import Check, Method, Reason, Status
from mcweather.quality.gaps import find_gaps
from mcweather.store import series
from mcweather.store.network import connect
from tests.databases import rows

FIRST, STEP = datetime(2024, 6, 1, 0, 10), timedelta(minutes=10)
NUMBERS = count()
nan = np.nan
# By letter: observed, filled, replaced, silent, out of service, and rejected while out of service.
CELLS = pd.DataFrame(
    {
        "o": (1.5, Status.OBSERVED, nan, 0, 0, nan, 0),
        "f": (2.5, Status.FILLED, 0.1, Method.GRALS, 0, nan, 0),
        "r": (3.5, Status.REPLACED, 0.2, Method.AUTO, Check.RANGE, 999, 0),
        "s": (nan, Status.MISSING, nan, 0, 0, nan, Reason.NETWORK_SILENT),
        "c": (nan, Status.MISSING, nan, 0, 0, nan, Reason.OUT_OF_SERVICE),
        "x": (nan, Status.MISSING, nan, 0, Check.RANGE, 999, Reason.OUT_OF_SERVICE),
    },
    ["", "_status", "_standard_error", "_method", "_qc", "_original", "_reason"],
    dtype=float,
)


def result(letters, first=0):
    times = pd.date_range(FIRST + first * STEP, periods=len(letters), freq=STEP)
    arrays = {f"air_temperature{suffix}": row.to_numpy()[:, None] for suffix, row in CELLS[list(letters)].iterrows()}
    arrays["air_temperature_estimate"] = np.full((len(letters), 1), nan)
    return xr.Dataset({k: (("time", "station"), v) for k, v in arrays.items()}, {"time": times, "station": ["A"]})


def put(store, letters, first=0, run=1):
    with store.writing() as tx:
        series.store_variable(tx, store, result(letters, first), "air_temperature", run)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 7), st.text("ofrscx", min_size=1, max_size=5)), max_size=3))
def test_overlapping_periods_end_as_if_stored_at_once(database_url, store, deliver, pieces):
    with connect(database_url, f"n{next(NUMBERS)}", STEP, store.variables) as own:
        deliver([1], into=own)
        letters = "ffffssssccoof"
        put(own, letters)
        for first, piece in pieces:
            put(own, piece, first)
            letters = letters[:first] + piece + letters[first + len(piece) :]
        read = series.read_result(own, FIRST, FIRST + 12 * STEP)
        with own.reading() as tx:
            gaps = rows(
                tx, "SELECT start_time, end_time, steps, filled FROM gaps WHERE network_id = :network ORDER BY 1"
            )
    expected = result(letters)
    for name in expected:
        np.testing.assert_array_equal(read[name], expected[name])
    assert gaps == list(find_gaps(expected)[["start", "end", "steps", "filled"]].itertuples(index=False, name=None))


def test_a_result_has_all_its_variables_from_one_run(store, deliver, monkeypatch):
    def store_both(letters):
        one = result(letters)
        other = one.rename({name: name.replace("air_temperature", "wind_speed") for name in one})
        with store.writing() as tx:
            series.store_variable(tx, store, one, "air_temperature", 1)
            series.store_variable(tx, store, other, "wind_speed", 1)

    def overtaken(*arguments):
        monkeypatch.undo()
        stored = series.read_variable(*arguments)
        store_both("rr")
        return stored

    deliver([1])
    deliver([1], variable="wind_speed")
    store_both("ff")
    monkeypatch.setattr(series, "read_variable", overtaken)
    during, after = (series.read_result(store, FIRST, FIRST + STEP) for _ in range(2))
    assert [during[name].values.ravel().tolist() for name in ("air_temperature", "wind_speed")] == [[2.5, 2.5]] * 2
    assert after["wind_speed"].values.ravel().tolist() == [3.5, 3.5]


def test_the_view_speaks_in_words(store, deliver, query):
    deliver([1])
    put(store, "orsc", run=7)
    assert query("SELECT * FROM series ORDER BY time") == [
        ("main", "A", "air_temperature", FIRST, 1.5, None, "observed", None, None, 0, None, None, None),
        ("main", "A", "air_temperature", FIRST + STEP, 3.5, None, "replaced", 0.2, "auto", 1, 999, None, 7),
        (
            "main",
            "A",
            "air_temperature",
            FIRST + 2 * STEP,
            None,
            None,
            "missing",
            None,
            None,
            0,
            None,
            "network_silent",
            None,
        ),
    ]
    assert query("SELECT value FROM estimates") == [(3.5,)]


def test_an_unchanged_estimate_keeps_its_run(store, deliver):
    deliver([1])
    put(store, "off", run=1)
    put(store, "ofr", run=2)
    assert series.read_result(store, *series.extent(store)).air_temperature_run.values.ravel().tolist() == [0, 1, 2]


def test_asking_for_what_the_series_lacks_names_what_it_has(store, deliver):
    deliver([1])
    put(store, "o")
    with pytest.raises(InputError, match=r'no variable "wind_speed".*air_temperature'):
        series.read_result(store, FIRST, FIRST, ["wind_speed"])


def test_the_view_changes_only_when_a_run_stores_the_period(store, deliver, query):
    deliver([1.5, 1.5, nan, 1.5])
    put(store, "oof")
    before = query("SELECT * FROM series ORDER BY time")
    assert [row[4] for row in before] == [1.5, 1.5, 2.5]
    assert query("SELECT count(*) FROM series_values") == [(1,)]
    deliver([nan, 7, 8, 9], "b.csv", retracted=[True, False, False, False])
    deliver([5], "between.csv", start="2024-06-01 00:15:00.250")
    assert query("SELECT * FROM series ORDER BY time") == before
    np.testing.assert_array_equal(
        series.read_result(store, *series.extent(store)).air_temperature[:, 0], [1.5, 1.5, 2.5]
    )
    assert (datetime(2024, 6, 1, 0, 15, 0, 250_000),) in query("SELECT time FROM observation_history")
