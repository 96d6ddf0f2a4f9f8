"""The drop folder, and a source of one's own."""

import os
from datetime import datetime, timedelta

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from mcweather.config import load_config
from mcweather.errors import ConfigError, InputError, SourceError
from mcweather.flags import Check
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.stored import open_store
from mcweather.sources.base import Request
from mcweather.sources.registry import open_source
from mcweather.sources.settings import SourceSettings
from mcweather.store.observations import read_observations
from mcweather.variables import VARIABLES

RAIN = "precipitation_amount"
REQUEST = Request(datetime(2024, 6, 1), datetime(2024, 6, 2), timedelta(minutes=10), VARIABLES)
OWN = """
import pandas as pd
from mcweather.sources.base import Source
from mcweather.sources.deliveries import table_delivery

class Mast(Source):
    def __init__(self, warmth):
        self.warmth = warmth

    def deliveries(self, request):
        frame = pd.DataFrame({"time": [request.since], "station": [7], "Temp (K)": [self.warmth]})
        yield table_delivery("mast", lambda: [frame], request)
"""


def source(base, **settings):
    return open_source(TypeAdapter(SourceSettings).validate_python(settings), base)


def test_files_come_oldest_first_and_others_are_left_alone(drop, write, table):
    folder = drop()
    for age, name in enumerate(["a.csv", "sub/b.csv", "c.csv.part", ".hidden", "~$a.xlsx", "a.csv-metadata.json"]):
        os.utime(write(table([1]), f"incoming/{name}"), (0, 1e9 - age))
    assert [delivery.name for delivery in folder.deliveries()] == ["sub/b.csv", "a.csv"]


def test_a_pattern_chooses_among_files(tmp_path, write, table):
    write(table([1]), "in/a.csv"), write("x", "in/b.txt")
    assert [each.name for each in source(tmp_path, path="in/*.csv").deliveries(REQUEST)] == ["a.csv"]
    with pytest.raises(SourceError, match="does not exist"):
        list(source(tmp_path, path="out/*.csv").deliveries(REQUEST))


def test_a_bad_file_is_named_spoils_no_other_and_is_read_once_it_changes(drop, write, table):
    folder = drop()
    write(table([1, 2])[:-6] + "\n", "incoming/bad.csv"), write(table([3], station="b"), "incoming/good.csv")
    found = {delivery.name: delivery for delivery in folder.deliveries()}
    with pytest.raises(InputError, match=r"bad\.csv, line 3"):
        list(found["bad.csv"].read())
    assert next(iter(found["good.csv"].read()))["value"].tolist() == [3]
    assert folder.deliver("bad.csv", table([1, 2]))["value"].tolist() == [1, 2, 3]
    assert folder.deliveries() == []


def test_a_file_cut_inside_a_number_by_a_running_copy_waits(drop, write, table, monkeypatch):
    folder = drop()
    write(table([12.5])[:-4], "incoming/a.csv")
    (delivery,) = folder.deliveries()
    monkeypatch.setattr("mcweather.sources.folder.SETTLE_SECONDS", 600)
    monkeypatch.setattr("time.sleep", lambda seconds: write(table([12.5]), "incoming/a.csv"))
    with pytest.raises(InputError, match="still being written"):
        list(delivery.read())


def test_the_fingerprint_is_of_the_content_and_what_the_name_says(drop, write, table):
    folder = drop()
    for name in ("old.csv", "copy of old.csv"):
        write(table([1]), f"incoming/{name}")
    for name in ("north.csv", "south.csv"):
        write("time,rain\n2024-06-01 00:10,0\n", f"incoming/{name}")
    prints = {delivery.name: delivery.fingerprint for delivery in folder.deliveries()}
    assert prints["old.csv"] == prints["copy of old.csv"]
    assert prints["north.csv"] != prints["south.csv"]


def test_a_source_of_ones_own(tmp_path, write):
    write(OWN, "mast.py")
    (delivery,) = source(tmp_path, kind="python", factory="mast.py:Mast", options={"warmth": 280.15}).deliveries(
        REQUEST
    )
    (rows,) = delivery.read()
    assert rows.iloc[0, :4].tolist() == [REQUEST.since, "7", "air_temperature", 7]


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("none.py:Mast", "cannot be loaded"),
        ("mast.py:pd", "subclass"),
        ("mast.py:Mast", "warmth"),
        ("no.such:X", "loaded"),
    ],
)
def test_a_wrong_factory_is_explained(tmp_path, write, factory, message):
    write(OWN, "mast.py")
    with pytest.raises(ConfigError, match=message):
        source(tmp_path, kind="python", factory=factory)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"timezone": "Europe/Brussel"}, "Europe/Brussels"),
        ({"encoding": "rot13"}, "not an encoding"),
        ({"name_pattern": "(x)"}, "needs a group"),
        ({"date_format": "%Q"}, "not a date format"),
        ({"station_columns": {"Breite": "lat"}}, "on the left"),
    ],
)
def test_a_wrong_declaration_is_explained(tmp_path, declared, message):
    with pytest.raises(ValidationError, match=message):
        source(tmp_path, path=".", **declared)


def test_the_store_joins_files_that_arrive_on_different_nights(tmp_path, write, table):
    config = '[[networks.n.sources]]\npath = "fine"\nname = "fine"\n'
    config += f'[[networks.n.sources]]\npath = "counts"\nname = "counts"\ncounters = ["{RAIN}"]\n'
    network = load_config(write(config, "mcweather.toml")).network(None)
    write(table([0.1] * 19, RAIN, "2024-06-01 23:41", "1min"), "fine/1.csv")
    write(table([4, 4.5], RAIN, "2024-06-01 23:40", station="b"), "counts/1.csv")
    assert not ingest(network).failures
    write(table([0.2] * 11, RAIN, "2024-06-02 00:00", "1min"), "fine/2.csv")
    write(table([5.5], RAIN, "2024-06-02 00:10", station="b"), "counts/2.csv")
    assert not ingest(network).failures
    with open_store(network) as store:
        data = read_observations(store, datetime(2024, 6, 1, 23, 50), datetime(2024, 6, 2, 0, 10)).to_dataset()
    np.testing.assert_allclose(data[RAIN].sel(station=["a", "b"]).T, [[1, 1.1, 2], [0.5, np.nan, 1]], rtol=1e-6)
    assert data[f"{RAIN}_qc"].sel(station="b").values.tolist() == [0, 0, Check.ACCUMULATED]
