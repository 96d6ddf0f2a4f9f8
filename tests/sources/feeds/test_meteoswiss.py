from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from mcweather.errors import SourceError
from mcweather.sources.base import Request
from mcweather.sources.registry import open_source
from mcweather.sources.settings import FeedSettings
from mcweather.variables import VARIABLES


@pytest.fixture
def latest(publishers):
    """The first station's latest file, with a column per variable."""

    def read():
        source = open_source(FeedSettings(provider="meteoswiss"), Path())
        request = Request(publishers.today, publishers.now, timedelta(minutes=10), VARIABLES)
        delivery = next(each for each in source.deliveries(request) if each.name == "AAA now")
        return pd.concat(delivery.read()).pivot(index="time", columns="variable", values="value")

    return read


@pytest.mark.parametrize(
    ("speed", "direction", "kept"), [("0", 0, False), ("0.3", 0, True), ("", 0, True), ("0", 9, True)]
)
def test_a_calm_has_no_direction(publishers, latest, speed, direction, kept):
    publishers.faults["t_now"] = lambda body: body.replace(b";3;7;250;", f";{speed};7;{direction};".encode())
    assert ("wind_from_direction" in latest()) == kept


@pytest.mark.parametrize("change", [(b"fkl010z0", b"other"), (b";3;7;", b";-;7;")])
def test_a_column_may_be_absent_or_hold_no_number(publishers, latest, change):
    publishers.faults["t_now"] = lambda body: body.replace(*change)
    values = latest()
    assert "wind_speed" not in values
    assert set(values["wind_from_direction"]) == {250}


def test_the_catalogue_cannot_send_us_to_another_host(publishers, latest):
    publishers.faults["items/aaa"] = lambda body: body.replace(b"data.geo.admin.ch", b"opendata.dwd.de")
    with pytest.raises(SourceError, match="AAA now"):
        latest()
    assert not any("dwd" in address for address in publishers.asked)
