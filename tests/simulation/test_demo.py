import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.core.observations import Observations
from mcweather.errors import InputError
from mcweather.quality.checks import check
from mcweather.simulation import demo
from mcweather.simulation.network import simulate

small_demo = partial(demo.prepare_demo, stations=6, days=3)

pytestmark = pytest.mark.slow


def mcweather(*arguments):
    outcome = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_demo_and_what_it_suggests_work(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "prepare_demo", small_demo)
    folder = tmp_path / "my demo"
    said = mcweather("demo", folder)
    assert "simulated" in said
    assert list(folder.glob("archive/**/*.nc"))
    assert "<h1>Demo network (simulated data)</h1>" in (folder / "report.html").read_text("utf-8")
    assert (folder / "report.html").stat().st_size < 8e6

    programs = {"cd": monkeypatch.chdir, "cp": shutil.copy, "mcweather": mcweather}
    for line in said.split("Then try:\n")[1].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        programs[program](*arguments)
    late = pd.read_csv(demo.LATE_FILE, parse_dates=["time"])
    series = pd.read_csv("series.csv", parse_dates=["time"], dtype={"value": str}).query(
        "variable == 'air_temperature'"
    )
    arrived = late.merge(series, on=["time", "station"])
    assert len(arrived) == len(late) > 36
    assert set(arrived.status) == {"observed"}

    day = series.time[series.index[200]].date()
    mcweather("report", "--start", day, "--end", day, "-o", "day.html")
    assert re.search(rf"{day.day} {day:%b %Y} 00:10 to \d+ \w+ \d+ 00:00 UTC", Path("day.html").read_text("utf-8"))
    with pytest.raises(InputError, match=r"\.html"):
        mcweather("report", "-o", "mcweather.db")


@pytest.mark.parametrize("start", ["2026-01-10", "2026-07-10"])
def test_the_drifting_sensor_is_caught_in_any_season(start):
    data = simulate(demo.STATIONS, demo.DAYS, start=start, seed=demo.SEED, variables=demo.QUANTITIES).observed
    demo._add_drift(data)
    (fault,) = check(Observations.of(data)).faults
    assert (fault.station, fault.variable, fault.kind) == (demo.DRIFTING_STATION, demo.DRIFTING_VARIABLE, "drift")
    assert fault.size == pytest.approx(demo.DRIFT, abs=0.5)


def test_without_torch_the_demo_runs_and_says_how_to_add_it(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "prepare_demo", small_demo)
    monkeypatch.setitem(sys.modules, "torch", None)
    said = mcweather("demo", tmp_path)
    assert said.count('pip install ".[autoencoder]"') == 1
    assert re.search(r"present_weather +[\d,]+ +[1-9]", said)


def test_second_demo_keeps_the_users_changes(tmp_path):
    config = small_demo(tmp_path)
    config.write_text(config.read_text() + "# mine\n")
    (tmp_path / "incoming" / "mine.csv").write_text("time,station\n")
    before = contents(tmp_path)
    assert small_demo(tmp_path) == config
    assert contents(tmp_path) == before


def test_interrupted_demo_is_completed(tmp_path):
    config = small_demo(tmp_path)
    config.unlink()
    (tmp_path / "stations.csv").unlink()
    assert small_demo(tmp_path).exists()
    assert len(pd.read_csv(tmp_path / "stations.csv")) == 6


@pytest.mark.parametrize("target", [".", "mcweather.toml"])
def test_someone_elses_files_are_left_alone(tmp_path, target):
    (tmp_path / "mcweather.toml").write_text("version = 1\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="holds something else"):
        small_demo(tmp_path / target)
    assert contents(tmp_path) == before
