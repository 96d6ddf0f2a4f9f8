"""A file that grows is read from near its former end, and gives what it would give if it were read whole."""

import numpy as np
import pandas as pd
import pytest

from mcweather.pipeline import rulings
from mcweather.pipeline.ingest import ingest
from mcweather.sources import growth
from mcweather.sources.parsing.spool import Spool

STANDING = "SELECT station, time, value FROM observation_history WHERE superseded_at IS NULL ORDER BY 1, 2"

pytestmark = pytest.mark.slow


@pytest.fixture
def parsed(monkeypatch):
    """The numbers of readings that are parsed, with contexts that suit small files."""
    counts, add = [], Spool.add
    monkeypatch.setattr(growth, "CONTEXTS", (2**11, 2**13))
    monkeypatch.setattr("mcweather.sources.folder.SETTLE_SECONDS", 0)
    monkeypatch.setattr(Spool, "add", lambda spool, readings: counts.append(len(readings)) or add(spool, readings))
    return counts


def lines(days, end="2024-10-27 06:00", form="%Y-%m-%d %H:%M", zone="UTC"):
    times = pd.date_range(end=end, periods=72 * days, freq="20min", tz="UTC").tz_convert(zone).strftime(form)
    values = iter(np.random.default_rng(0).normal(10, 2, 2 * len(times)))
    return ["time,station,air_temperature\n", *(f"{t},{s},{next(values):.2f}\n" for t in times for s in "ab")]


def pull(service, text):
    (service.folder / "incoming" / "log.csv").write_text("".join(text))
    return ingest(service.network)


@pytest.fixture
def logger(new_service):
    def create(url=None, zone="UTC"):
        service = new_service(url)
        del service.settings["stations"]
        service.configure(step_minutes=20, sources=f'[{{ path = "incoming", timezone = "{zone}" }}]')
        return service

    return create


def test_a_pull_parses_no_more_of_an_old_file_than_of_a_young_one(logger, parsed, database_url):
    counts = []
    for text, url in ((lines(3), None), (lines(60), database_url)):
        service = logger(url)
        pull(service, text[:-6])
        parsed.clear()
        assert pull(service, text).values == 6
        counts.append(sum(parsed))
    assert counts[1] <= counts[0] + 4 < 200
    assert len(set(service.query("SELECT start_time, first_sensor, last_sensor FROM deliveries"))) == 1


@pytest.mark.parametrize(
    ("seed", "form", "end", "whole_reads"),
    [(0, "%Y-%m-%d %H:%M", "2024-10-27 03:00", 4), (1, "%m/%d/%Y %H:%M", "2024-11-01 02:00", 2)],
)
def test_however_it_grew_it_gives_what_the_whole_file_gives(logger, parsed, seed, form, end, whole_reads):
    """Through the hour that the clocks repeat, and into days that could be months."""
    zone = "Europe/Brussels"
    text, grown, whole = lines(25, end, form, zone), logger(zone=zone), logger(zone=zone)
    for cut in sorted(np.random.default_rng(seed).choice(range(len(text) - 24, len(text)), 8, replace=False)):
        assert not pull(grown, text[:cut]).failures
    pull(grown, text), pull(whole, text)
    assert grown.query(STANDING) == whole.query(STANDING)
    # Each first pull, and those whose new rows cannot yet be placed in a pass of that hour.
    assert sum(count > len(text) / 2 for count in parsed) == whole_reads


@pytest.mark.parametrize(
    "change",
    [
        lambda text: [*text[:50], *text[51:]],
        lambda text: [*text, "2024-10-01 00:00,c,5\n"],
        lambda text: [*text, "1970-01-01 00:20,a,5\n"],
        lambda text: [*text[:-1], text[-1][:-2]],
    ],
    ids=["an old row is deleted", "an old row is added", "the clock is reset", "the last line is half written"],
)
def test_what_is_more_than_growth_is_read_whole(logger, parsed, change):
    text, grown, whole = lines(10), logger(), logger()
    pull(grown, text[:-12]), pull(grown, text[:-6])
    pull(grown, change(text)), pull(whole, change(text))
    assert grown.query(STANDING) == whole.query(STANDING)


def test_a_faulty_new_row_is_named_by_its_line_in_the_file(logger, parsed):
    text, service = lines(10), logger()
    pull(service, text)
    assert f"line {len(text) + 1}:" in pull(service, [*text, "2024-10-32 00:00,a,5\n"]).failures["log.csv"]


def test_a_grown_file_is_withdrawn_whole_and_returns_whole_when_it_grows_again(logger, parsed):
    text, service = lines(10), logger()
    pull(service, text[:-12]), pull(service, text[:-6])
    rulings.withdraw(service.network, str(service.folder / "incoming" / "log.csv"), "Wrong", "me")
    assert service.query(STANDING) == []
    assert pull(service, text).values == len(text) - 1
