from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from mcweather.core.stations import Stations
from mcweather.errors import InputError
from mcweather.flags import Check
from mcweather.store import overrides
from mcweather.store.observations import read_observations
from mcweather.store.stations import read_stations, store_stations

MOVE = datetime(2024, 6, 1, 0, 30)
SITES = pd.DataFrame(
    {
        "station": ["A", "A", "B"],
        "lat": [50.0, 50.2, np.nan],
        "lon": [4.0, 4.1, np.nan],
        "altitude": [10.0, 310.0, np.nan],
        "start": pd.to_datetime([None, MOVE, None]),
        "end": pd.to_datetime([MOVE, None, None]),
        "name": ["Valley", "Hill", None],
        "sensor_height": [2.0, 1.5, np.nan],
    }
)


def minute(minutes):
    return datetime(2024, 6, 1, 0, minutes)


def test_site_periods_and_further_columns_come_back(store):
    store_stations(store, Stations.of(SITES))
    pd.testing.assert_frame_equal(read_stations(store).table, SITES, check_dtype=False)


def test_a_station_that_leaves_the_list_keeps_its_place(store):
    store_stations(store, Stations.of(SITES))
    store_stations(store, Stations.of(SITES[2:].assign(lat=51.0)))
    assert read_stations(store).table["lat"].tolist() == [50.0, 50.2, 51.0]


def test_a_period_is_read_with_the_site_of_its_time(store, deliver):
    deliver([1, 2, 3, 4])
    deliver([1], station="unlisted")
    store_stations(store, Stations.of(SITES))
    before, after = (read_observations(store, minute(10), minute(end)).to_dataset() for end in (20, 40))
    np.testing.assert_array_equal(before.altitude, [10, np.nan])
    assert after["name"].values.tolist() == ["Hill", ""]


def test_the_later_override_counts_until_it_is_revoked(store, deliver):
    def bits():
        return read_observations(store, minute(10), minute(50)).to_dataset().air_temperature_qc.values.ravel().tolist()

    deliver([1, 2, 3, 4])
    overrides.add(store, "exclude", "A", None, minute(20), None, reason="wasps", author="me")
    later = overrides.add(
        store, "reinstate", "A", "air_temperature", minute(30), minute(30), reason="fine", author="me"
    )
    assert bits() == [0, Check.EXCLUDED, Check.REINSTATED, Check.EXCLUDED, 0]
    overrides.revoke(store, later, reason="not fine", author="you")
    assert bits() == [0, Check.EXCLUDED, Check.EXCLUDED, Check.EXCLUDED, 0]
    with store.reading() as tx:
        assert [ruling.revoked_by for ruling in overrides.read_overrides(tx)] == [None, "you"]


@pytest.mark.parametrize(
    ("action", "station", "variable", "start", "reason", "message"),
    [
        ("exclude", "489", None, 10, "why", 'Did you mean "00489"'),
        ("exclude", "00489", "wind_speed", 10, "why", "Choose from air_temperature"),
        ("exclude", "00489", None, 10, " ", "needs a reason"),
        ("exclude", "00489", None, 50, "why", "ends before it starts"),
        ("reinstate", "00489", None, 30, "why", "no observation to reinstate"),
    ],
)
def test_an_override_that_makes_no_sense_is_refused(store, deliver, action, station, variable, start, reason, message):
    deliver([1], station="00489")
    with pytest.raises(InputError, match=message):
        overrides.add(store, action, station, variable, minute(start), minute(40), reason=reason, author="me")
    with store.reading() as tx:
        assert overrides.read_overrides(tx) == []
