import json
from datetime import datetime

import pandas as pd
import pytest

from mcweather.errors import InputError
from mcweather.pipeline import health
from mcweather.pipeline.ingest import ingest
from mcweather.sources.contract import conform
from mcweather.variables import VARIABLES

FEED = """
import json
from pathlib import Path

import pandas as pd

from mcweather.errors import SourceError
from mcweather.sources.base import Delivery, Source


class Feed(Source):
    def __init__(self, state):
        self.down = json.loads(Path(state).read_text())

    def stations(self):
        return pd.DataFrame({"station": ["A", "B"], "lat": [50, 50.1], "lon": 4})

    def deliveries(self, request):
        if "all" in self.down:
            raise OSError("no answer from https://me:hunter2@feed.invalid/")
        for station in "AB":
            yield Delivery(station, lambda station=station: self.read(station, request))

    def read(self, station, request):
        if f"killed at {station}" in self.down:
            raise KeyboardInterrupt
        if station in self.down:
            raise SourceError("The server answered 500.")
        times = pd.date_range(request.behind.get(station, request.since), request.until, freq="h")
        yield pd.DataFrame({"time": times, "station": station, "variable": "air_temperature", "value": times.hour})
"""


def test_a_feed_that_failed_is_read_again_from_where_it_stopped(service):
    state = service.folder / "down.json"
    (service.folder / "feed.py").write_text(FEED)
    del service.settings["stations"]
    service.configure(
        sources=f'[{{ kind = "python", factory = "feed.py:Feed", options = {{ state = "{state}" }} }}]',
        start="2024-06-01",
        refill_days=1,
    )

    def pull(day, *down):
        state.write_text(json.dumps(down))
        failures = ingest(service.network, datetime(2024, 6, day)).failures
        return failures, service.query("SELECT count(*) FROM observation_history GROUP BY station ORDER BY station")

    assert pull(2) == ({}, [(25,), (25,)])
    assert pull(5, "B") == ({"B": "The server answered 500."}, [(97,), (25,)])
    assert pull(8, "B")[1] == [(169,), (25,)]
    assert pull(9, "all")[0] == {"python": "OSError: no answer from https://me:***@feed.invalid/"}
    pull(3)  # a repeat of an old night makes no later failure good
    assert pull(12) == ({}, [(265,), (265,)])
    with pytest.raises(KeyboardInterrupt):
        pull(20, "killed at B")
    assert pull(21) == ({}, [(481,), (481,)])
    assert service.query("SELECT * FROM failures") == []
    assert service.query("SELECT station, lat FROM stations ORDER BY 1") == [("A", 50), ("B", 50.1)]


def test_a_bad_file_among_good_ones_is_named_and_read_once_it_changes(new_service, weather):
    data, service = weather(3), new_service()
    days = [data.isel(time=slice(24 * day, 24 * day + 24)) for day in range(3)]
    bad = [service.drop(day) for day in days][1]
    bad.write_text(bad.read_text().replace("2024-05-26 12:00:00", "2024-02-31 12:00:00"))
    (service.folder / "incoming" / "junk.nc").write_bytes(b"\x89HDF\r\n\x1a\n and no more")
    summary = service.run()
    assert summary.counts["air_temperature"]["missing"] == 5 * 24
    assert sum(bad.name in alarm for alarm in summary.alarms) == 1
    assert [alarm.kind for alarm in health.assess(service.network).alarms].count("failed_delivery") == 2

    service.drop(days[1], bad.name)
    (service.folder / "incoming" / "junk.nc").unlink()
    assert service.run().counts["air_temperature"]["missing"] == 0
    assert "failed_delivery" not in [alarm.kind for alarm in health.assess(service.network).alarms]


def test_a_half_written_file_is_completed_once_it_grows(new_service, weather):
    data, service = weather(1), new_service()
    path = service.drop(data)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(b".") - 1])
    ingest(service.network)
    path.write_bytes(whole)
    ingest(service.network)
    stored = [value for (value,) in service.query("SELECT value FROM observations")]
    assert sorted(stored) == sorted(data.to_dataarray().to_series().dropna())


def test_a_retraction_in_a_file_turns_the_value_into_an_estimate(new_service, weather):
    service = new_service(sources='[{ path = "incoming", flags = { retracted = "X", rejected = "bad" } }]')
    service.drop(weather(2))
    service.run()
    (service.folder / "incoming" / "later.csv").write_text(
        "time,station,variable,value,flag\n"
        "2024-05-26 01:00,s01,air_temperature,,X\n"
        "2024-05-26 01:00,s02,air_temperature,,\n"
        "2024-05-26 01:00,s03,air_temperature,15.5,bad\n"
    )
    service.run()
    assert service.query(
        "SELECT status, original FROM series WHERE variable = 'air_temperature' AND time = '2024-05-26 01:00:00' "
        "AND station IN ('s01', 's02', 's03') ORDER BY station"
    ) == [("filled", None), ("observed", None), ("replaced", 15.5)]


def test_hourly_data_is_not_started_on_a_ten_minute_grid(new_service, weather):
    service = new_service(step_minutes=10)
    service.drop(weather(1))
    assert "step_minutes = 60" in str(ingest(service.network).failures)
    service.configure(step_minutes=60)
    assert ingest(service.network).values == 2 * 120 - 6


def test_a_broken_station_list_leaves_the_stored_one(new_service, weather):
    service = new_service()
    service.drop(weather(1))
    ingest(service.network)
    (service.folder / "stations.csv").unlink()
    assert "stations.csv" in str(ingest(service.network).failures)
    assert service.query("SELECT count(*) FROM stations") == [(5,)]


def test_stored_files_are_read_again_only_when_asked(new_service, weather):
    service = new_service()
    service.drop(weather(1).rename(air_pressure="xq7"))
    assert ingest(service.network).values == 117
    service.configure(sources='[{ path = "incoming", columns = { air_pressure = "xq7" } }]')
    assert ingest(service.network, reread=True).values == 117
    assert ingest(service.network).stored == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": pd.NaT}, "with no time"),
        ({"station": 489}, "must be text"),
        ({"variable": "snow"}, "no known variable"),
    ],
)
def test_a_source_that_breaks_the_contract_is_told_how(change, message):
    row = {"time": pd.Timestamp("2024-06-01"), "station": "A", "variable": "air_temperature", "value": 1.0}
    with pytest.raises(InputError, match=message):
        conform(pd.DataFrame([row | change]), "mine", VARIABLES)
