from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.errors import InputError
from mcweather.flags import Check
from mcweather.sources.base import Delivery
from mcweather.sources.contract import conform
from mcweather.store import observations
from mcweather.store.deliveries import store_delivery
from mcweather.store.network import connect
from mcweather.variables import VARIABLES

nan = np.nan
FIRST, STEP = datetime(2024, 6, 1, 0, 10), timedelta(minutes=10)
NUMBERS = count()
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def stored(store, steps, station="A", suffix=""):
    data = observations.read_observations(store, FIRST, FIRST + (steps - 1) * STEP).to_dataset()
    return data[f"air_temperature{suffix}"].sel(station=station).values


@reusing_fixtures
@given(
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=8), st.text(min_size=1).filter(lambda x: "\0" not in x)
)
def test_any_value_and_any_text_come_back_exactly(store, deliver, query, values, text):
    station = f"{text} {next(NUMBERS)}"
    deliver(values, station=station, flag=text)
    assert stored(store, len(values), station).tolist() == values
    assert (station, text) in query("SELECT station, flag FROM observation_history")


def test_odd_ids_stay_distinct(store, deliver):
    ids = ["00489", "489", "NA", "Zürich/Fluntern", "=A1", "<b>", "x'); DROP TABLE sensors; --", ":network", "100%"]
    for number, station in enumerate(ids):
        deliver([number], station=station)
    assert [stored(store, 1, station)[0] for station in ids] == list(range(len(ids)))


@pytest.mark.parametrize("slots", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 1, 1, 2], [2, 0, 2, 1]])
def test_a_table_may_mix_its_stations_and_repeat_or_reverse_its_times(store, deliver, slots):
    times = [FIRST + slot * STEP for slot in slots for _ in "BA"]
    assert deliver(np.arange(8), time=times, station=[*"BA"] * 4) == 2 * len(set(slots))
    last = {slot: 2 * row for row, slot in enumerate(slots)}
    assert stored(store, len(last), "B").tolist() == [last[slot] for slot in sorted(last)]
    assert stored(store, len(last), "A").tolist() == [last[slot] + 1 for slot in sorted(last)]


def test_a_correction_counts_and_the_earlier_value_is_kept(store, deliver, query):
    assert deliver([1, 2, 3]) == 3
    assert deliver([1, 2.5, 3, 4], "b.csv") == 2
    assert stored(store, 4).tolist() == [1, 2.5, 3, 4]
    assert query("SELECT time, value, delivery FROM observation_history WHERE superseded_at IS NOT NULL") == [
        (FIRST + STEP, 2, "a.csv")
    ]


def test_the_same_values_again_leave_no_trace(deliver, query):
    deliver([1, 2])
    before = [query(f"SELECT * FROM {table}") for table in ("observations", "revisions", "changes", "deliveries")]
    assert deliver([1, 2], "again.csv") == 0
    assert [
        query(f"SELECT * FROM {table}") for table in ("observations", "revisions", "changes", "deliveries")
    ] == before


def test_a_less_checked_value_does_not_replace_a_more_checked_one(store, deliver, query):
    deliver([1, 2], level=1)
    deliver([1, 2.5], level=2)
    assert deliver([9, 9], level=1) == 0
    assert stored(store, 2).tolist() == [1, 2.5]
    assert query("SELECT value FROM revisions") == [(2,)]


def test_a_blank_changes_nothing_and_a_retraction_withdraws(store, deliver, query):
    deliver([1, 2, 3])
    assert deliver([nan, nan, nan], "b.csv", retracted=[False, True, False]) == 1
    np.testing.assert_array_equal(stored(store, 3), [1, nan, 3])
    assert query("SELECT value FROM revisions") == [(2,)]
    deliver([1, 2.2, 3], "c.csv")
    assert stored(store, 3).tolist() == [1, 2.2, 3]


def test_a_growing_file_does_not_undo_a_correction_from_elsewhere(store, deliver):
    deliver([1, 2], "logger.dat")
    deliver([1.5], "corrections.csv")
    deliver([1, 2, 3], "logger.dat")
    assert stored(store, 3).tolist() == [1.5, 2, 3]


def test_a_provider_can_go_back_to_its_earlier_value(store, deliver):
    for value in (1, 2, 1):
        deliver([value], "feed")
    assert stored(store, 1).tolist() == [1]


def test_each_reading_keeps_its_own_flag_and_level(deliver, query):
    rng = np.random.default_rng(0)
    flags, levels = rng.choice(["G", "S", None], 60).tolist(), rng.choice([0, 1, None], 60).tolist()
    deliver(np.arange(60), flag=flags, level=levels)
    assert query("SELECT flag, level FROM observation_history ORDER BY time") == list(zip(flags, levels, strict=True))


def test_provider_flags_are_kept(store, deliver, query):
    deliver([1, 2], qc=[0, int(Check.PROVIDER_REJECTED)], flag=[None, "bad"])
    assert stored(store, 2, suffix="_qc").tolist() == [0, Check.PROVIDER_REJECTED]
    assert query("SELECT flag FROM observation_history ORDER BY time") == [(None,), ("bad",)]


@reusing_fixtures
@given(st.lists(st.lists(st.sampled_from([nan, 1.0, 2.0]), min_size=4, max_size=4), min_size=1, max_size=4))
def test_each_slot_holds_the_last_value_delivered(store, deliver, files):
    station = f"s{next(NUMBERS)}"
    for number, values in enumerate([[0.0] * 4, *files]):
        deliver(values, f"{number}.csv", station=station)
    assert stored(store, 4, station).tolist() == pd.DataFrame(files).ffill().fillna(0).iloc[-1].tolist()


def test_a_delivery_that_breaks_halfway_stores_nothing(store, query):
    def tables():
        table = pd.DataFrame({"time": [FIRST], "station": "A", "variable": "air_temperature", "value": 1.0})
        yield conform(table, "a.csv", VARIABLES)
        raise InputError("line 2 is cut off")

    with pytest.raises(InputError):
        store_delivery(store, "files", Delivery("a.csv", list, "f00"), tables(), FIRST)
    assert [query(f"SELECT * FROM {table}") for table in ("observations", "deliveries", "sensors", "changes")] == [
        []
    ] * 4


def test_values_on_either_side_of_a_month_and_of_1970(store, deliver):
    deliver([1, 2, 3], start="1969-12-31 23:50")
    period = observations.extent(store)
    assert period == (datetime(1969, 12, 31, 23, 50), datetime(1970, 1, 1, 0, 10))
    assert observations.read_observations(store, *period).to_dataset().air_temperature.values.ravel().tolist() == [
        1,
        2,
        3,
    ]


def test_networks_in_one_database_are_apart(database_url, store, deliver):
    with connect(database_url, "other", STEP, VARIABLES) as other:
        deliver([1])
        deliver([2], into=other)
        assert (stored(store, 1)[0], stored(other, 1)[0]) == (1, 2)
