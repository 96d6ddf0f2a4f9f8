from types import SimpleNamespace

import pytest

from mcweather.cli import display
from mcweather.core import progress
from mcweather.core.progress import Pace


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000, time=lambda: clock.now, monotonic=lambda: clock.now)
    for module in (display, progress):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_the_pace_leaves_out_the_reading_and_what_an_earlier_try_did(clock):
    pace, told = Pace(), []
    for seconds, share in [(0, 0), (9000, 0), (1, 0.5), (1, 0.51), (3599, 0.6), (3600, 0.9), (0, 0.999), (1, 1)]:
        clock.now += seconds
        told.append(pace.time_left(share))
    assert told == ["", "", "", "", "about 4 h 0 min left", "about 30 min left", "about 14 s left", ""]


def test_a_task_tells_the_time_left_from_its_runs_start(clock):
    assert Pace(0, clock.now - 600).line("Filling", 0.25) == "Filling (25%, about 30 min left)"


def test_plain_lines_tell_the_time_left_without_flooding(clock, capsys):
    with display.progress_bar() as advance:
        for second in range(1, 100):
            clock.now += 1
            advance(f"Filling {second}", second / 100)
        advance("Writing the report", 1)
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), lines[1], lines[-1]) == (6, "Filling 21 (21%, about 79 s left)", "Writing the report")


def test_the_bar_tells_the_time_left(clock, capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "120"}.items():
        monkeypatch.setenv(name, value)
    with display.progress_bar() as advance:
        advance("Filling", 0.1)
        clock.now += 60
        advance("Filling", 0.2)
    assert "about 8 min left" in capsys.readouterr().err
