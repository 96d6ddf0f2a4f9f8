import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import mcweather
from mcweather.cli import app
from mcweather.config import load_config
from mcweather.errors import InputError, StoreError
from mcweather.outputs.export import write_result
from mcweather.pipeline.night import run_night
from tests.archives import current_files
from tests.cluster.networks import stored_series, write_network

VARIABLES = ["air_temperature", "wind_speed", "wind_from_direction"]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    settings = 'method = "idw"\nholdouts = false\nrefill_days = 1\nattributes = {credit = "Source: us"}'
    folder = tmp_path_factory.mktemp("service")
    config = write_network(folder, settings, stations=5, days=4, start="2025-03-30", variables=VARIABLES)
    run_night(load_config(config).network())
    return config


@pytest.fixture
def command(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, [*line.split(), "--config", config], catch_exceptions=False).stdout


def test_an_export_equals_the_store_and_names_its_run(command, config):
    command("export -o out.nc --start 2025-03-31 --end 2025-04-01 --variable air_temperature")
    back = xr.load_dataset("out.nc")
    stored = stored_series(config).sel(time=slice("2025-03-31 00:10", "2025-04-02 00:00"))
    np.testing.assert_array_equal(back.air_temperature, stored.air_temperature)
    estimated = back.air_temperature_status.isin([1, 2]).values
    assert set(back.air_temperature_run.values[estimated]) == set(back.run_id.values) == {1}
    assert (back.acknowledgement, "wind_speed" in back, "name" in back.coords) == ("Source: us", False, True)


@pytest.mark.parametrize("suffix", ["nc", "csv", "parquet"])
def test_an_export_reads_back_with_its_observations_intact(command, config, suffix):
    command(f"export -o out.{suffix}")
    CliRunner().invoke(app, ["fill", f"out.{suffix}", "-o", "again.nc", "--method", "idw"], catch_exceptions=False)
    again, stored = xr.load_dataset("again.nc"), stored_series(config)
    for name in VARIABLES:
        np.testing.assert_array_equal(*(data[name].where(data[f"{name}_status"] == 0) for data in (again, stored)))


@pytest.mark.parametrize("suffix", ["nc", "csv", "parquet"])
def test_troublesome_ids_survive_a_round_trip(result, awkward, tmp_path, suffix):
    # The readers take a line break inside any id for a space.
    ids = [station.replace("\n", " ") for station in awkward.station.values.tolist()]
    data = result(air_temperature=np.arange(12.0 * len(ids)).reshape(12, -1) / 10).assign_coords(station=ids)
    write_result(data, tmp_path / f"out.{suffix}")
    arguments = ["fill", str(tmp_path / f"out.{suffix}"), "-o", str(tmp_path / "again.nc"), "--method", "linear"]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    again = xr.load_dataset(tmp_path / "again.nc").swap_dims(station="station_id")
    np.testing.assert_array_equal(again.air_temperature.sel(station_id=ids), data.air_temperature)


def test_the_archive_of_a_real_run_passes_the_cf_checker(config, checker):
    checker("-t cf:1.11 -c strict", current_files(load_config(config).network().archive)[-1:])


def test_a_statistic_does_not_depend_on_what_else_is_exported(command):
    command("export -o all.csv --every day")
    command("export -o one.csv --every day --variable wind_from_direction --station S002 --start 2025-04-01T12:00")
    everything, one = pd.read_csv("all.csv"), pd.read_csv("one.csv")
    assert len(one) == one.value.count() == len(one.merge(everything)) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o out.xlsx", "must end in"),
        ("-o out.nc --start 01.04.2025", "not a time"),
        ("-o out.nc --start 2025-04-02 --end 2025-04-01", "ends before it starts"),
        ("-o out.nc --start 2026-01-01", "runs from 2025-03-30"),
        ("-o out.nc --station S02", "S002"),
        ("-o out.nc --variable rain", 'no variable "rain"'),
        ("-o out.nc --observed-only", "goes with --every"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(command, tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        command(f"export {line}")
    assert not list(tmp_path.iterdir())


def test_an_export_cannot_overwrite_the_archive(command, config):
    with pytest.raises(InputError, match="inside the archive"):
        command(f"export -o {current_files(load_config(config).network().archive)[0]}")


def test_changes_since_a_date(command):
    listed = json.loads(command("changes --since 2020-01-01 --json"))
    assert [(entry["month"], entry["state"]) for entry in listed] == [("2025-03", "final"), ("2025-04", "provisional")]
    assert command("changes --final-only").strip().endswith("sim_2025-03_v1.nc  first file")
    assert "Nothing was published" in command("changes --since 2999-01-01")


def test_verify_finds_an_altered_file_in_a_copy(command, config, tmp_path):
    copy = shutil.copytree(load_config(config).network().archive, tmp_path / "copy")
    assert "Every file matches" in command("verify copy")
    current_files(copy)[0].write_text("oops")
    with pytest.raises(StoreError, match=r"sim_2025-03_v1\.nc does not match"):
        command("verify copy")


def test_the_export_and_fill_and_summarise_agree(command, config):
    options = "--every day --day-ends 07:00 --day-timezone Europe/Brussels"
    command("export -o series.nc")
    series = xr.load_dataset("series.nc")
    expected = mcweather.summarise(series, "day", "07:00", "Europe/Brussels")
    assert (expected.air_temperature_maximum_standard_error > 0).any()
    command(f"export -o whole.nc {options}")
    station = expected.station.values[expected.air_temperature_filled.sum("time").argmax("station")]
    command(f"export -o part.nc {options} --station {station} --variable wind_from_direction --start 2025-04-01")
    for back in map(xr.load_dataset, ["whole.nc", "part.nc"]):
        for name in (name for name in back if "time" in back[name].dims):
            np.testing.assert_array_equal(
                back[name], expected.sel(time=back.time, station=back.station_id.values)[name]
            )

    for line in ("-o again.nc --members 2", f"-o daily.nc {options}"):
        CliRunner().invoke(app, f"fill series.nc --method idw {line}".split(), catch_exceptions=False)
    again, daily = xr.load_dataset("again.nc"), xr.load_dataset("daily.nc")
    assert (again.air_temperature_members.dims, again.members_seed) == (("member", "time", "station"), 0)
    expected = mcweather.summarise(again, "day", "07:00", "Europe/Brussels")
    assert set(daily) == set(expected)
    for name in daily:
        np.testing.assert_array_equal(daily[name], expected[name], name)


def test_members_are_valid_cf_and_read_back_as_no_observations(command, checker):
    command("export -o series.nc --variable air_temperature")
    for line in ("series.nc -o members.nc --members 1", "members.nc -o again.nc"):
        CliRunner().invoke(app, f"fill {line} --method idw".split(), catch_exceptions=False)
    xr.testing.assert_equal(*(xr.load_dataset(path).air_temperature for path in ("members.nc", "again.nc")))
    command("export -o yearly.nc --every year")
    checker("-t cf:1.11 -c strict", ["members.nc", "yearly.nc"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-o out.csv --members 3", "Only NetCDF"),
        ("-o out.nc --members 3 --every day", "Leave out"),
        ("-o out.nc --day-ends 07:00", "go with --every"),
    ],
)
def test_fill_refuses_options_that_do_not_go_together(line, message):
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, f"fill absent.csv {line}".split(), catch_exceptions=False)
