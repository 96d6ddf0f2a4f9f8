from datetime import timedelta

import xarray as xr
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.config import load_config
from mcweather.core.times import ALL_TIME
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.stored import read_record


def start(folder):
    assert CliRunner().invoke(app, ["init", str(folder), "--source", "meteoswiss"]).exit_code == 0
    return folder / "mcweather.toml"


def test_init_and_run_are_all_it_takes(publishers, tmp_path):
    result = CliRunner().invoke(app, ["run", "--config", str(start(tmp_path)), "--as-of", publishers.now.isoformat()])
    assert result.exit_code == 0, result.output
    archive = xr.load_dataset(next(tmp_path.glob("archive/**/*.nc")))
    assert list(archive["station_id"].values) == ["AAA", "BBB"]
    assert "Source: MeteoSwiss" in " ".join(map(str, archive.attrs.values()))
    assert (archive["air_temperature"].sel(time="2025-06-08T12:30") == 12.3).all()


def test_a_station_that_failed_is_caught_up_however_long_ago(publishers, tmp_path):
    network = load_config(start(tmp_path)).network()
    publishers.faults["items/bbb"] = 500
    assert set(ingest(network, publishers.now).failures) == {"BBB recent", "BBB now"}
    publishers.now += timedelta(days=20)
    assert ingest(network, publishers.now).failures
    publishers.faults.clear()
    assert not ingest(network, publishers.now).failures
    held = (
        read_record(network, ALL_TIME)[0]
        .to_dataset()["air_temperature"]
        .sel(time=slice(None, "2025-06-09"))
        .count("time")
    )
    assert list(held) == [3 * 144, 3 * 144]
