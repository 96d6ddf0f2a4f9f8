import json
import os
import resource
import signal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.errors import InputError, StoreError
from mcweather.outputs.archive import publish_month
from mcweather.outputs.export import export
from mcweather.outputs.netcdf import write_netcdf
from mcweather.outputs.statistics import Rules
from mcweather.variables import VARIABLES


def test_every_value_and_flag_comes_back_exactly(awkward, provenance, tmp_path, small_parts):
    write_netcdf(awkward.transpose("station", "time"), tmp_path / "out.nc", provenance)
    back = xr.load_dataset(tmp_path / "out.nc")
    for name in awkward.data_vars:
        np.testing.assert_array_equal(back[name], awkward[name])
    assert back.station_id.values.tolist() == awkward.station.values.tolist()
    np.testing.assert_array_equal(back.time, awkward.time)
    assert pd.Timestamp(back.time_bnds.values[0, 0]) == pd.Timestamp("2024-06-01")
    assert json.loads(back.ground.categories) == ["dry", "wet snow", "wet_snow", "+RA"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=20))
def test_no_number_is_rounded(result, tmp_path, values):
    write_netcdf(result(air_temperature=values), tmp_path / "out.nc")
    np.testing.assert_array_equal(xr.load_dataset(tmp_path / "out.nc").air_temperature[:, 0], values)


def test_stations_sites_credit_and_runs_reach_the_file(awkward, provenance, tmp_path):
    write_netcdf(awkward, tmp_path / "out.nc", provenance)
    back = xr.load_dataset(tmp_path / "out.nc")
    assert back["name"].values[:2].tolist() == ["Zürich", ""]
    assert back.WIGOS_id.values[1] == "0-20000-0-00001"
    assert (back.H_he_m.long_name, back.H_he_m.values[1]) == ("Höhe/m", 0.5)
    assert back.station_id_.values[3] == 3
    assert pd.Timestamp(back.built.values[0]) == pd.Timestamp("2001-02-03")
    assert back.site_altitude.values.tolist() == [10, 310]
    assert pd.Timestamp(back.site_start.values[1]) == pd.Timestamp("2024-06-02")
    assert (back.acknowledgement, back.license) == ("Source: Météo Exemple", "CC BY 4.0")
    assert (back.run_id.item(), back.run_settings.item()) == (7, '{"method": "grals"}')


@pytest.mark.parametrize(("last", "altitude"), [("2024-06-01 12:00", 10), ("2024-06-02 12:00", 310)])
def test_a_moved_station_stands_where_it_stood_at_the_end_of_the_file(awkward, provenance, tmp_path, last, altitude):
    write_netcdf(awkward.sel(time=slice(None, last)), tmp_path / "out.nc", provenance)
    assert xr.load_dataset(tmp_path / "out.nc").altitude[2] == altitude


@pytest.mark.slow
def test_archive_and_exports_pass_the_cf_checker(awkward, provenance, reader, tmp_path, checker):
    span = awkward.indexes["time"][[0, -1]]

    # The checker's time grows with the square of the variables, so no file has them all with every companion.
    def only(*variables):
        return reader(awkward[[name for name in awkward if name.startswith(variables)]])

    publish_month(tmp_path, "2024-06", only("air_temperature", "ground"), provenance, final=True)
    bare = awkward[[name + suffix for name in VARIABLES for suffix in ("", "_status")]].reset_coords(drop=True)
    write_netcdf(bare.isel(time=[0], station=[0]), tmp_path / "bare.nc")
    for name, rules, variables in (
        ("series", None, ["precipitation_amount"]),
        ("hourly", Rules("hour"), ["air_temperature", "wind_from_direction"]),
        ("monthly", Rules("month"), ["precipitation_amount", "ground"]),
    ):
        export(only(*variables), tmp_path / f"{name}.nc", provenance, *span, rules=rules)
    files = sorted(tmp_path.rglob("*.nc"))
    assert len(files) == 5
    checker("-t cf:1.11 -c strict", files)
    # A rule of CF-1.11 that the checker lacks: only a temperature has units_metadata.
    for file in (xr.load_dataset(path, decode_cf=False) for path in files):
        assert file.attrs["Conventions"].startswith("CF-1.11,")
        marked = [each.attrs for each in file.variables.values() if "units_metadata" in each.attrs]
        assert all(each["units"] == "degC" and each["units_metadata"].startswith("temperature: ") for each in marked)
    # ACDD wants a standard name on everything, but CF has none for a run's id or a user's own variable.
    checker("-t acdd:1.3 -c lenient -s check_var_standard_name", files)


def test_a_failure_part_way_leaves_the_old_file(awkward, tmp_path):
    (tmp_path / "out.nc").write_text("old")
    parts = [awkward.isel(time=slice(0, 9)), awkward.isel(time=slice(9, None), station=[0])]
    with pytest.raises(StoreError, match="stations or variables changed"):
        write_netcdf(parts, tmp_path / "out.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_is_a_plain_error(awkward, tmp_path):
    if not (child := os.fork()):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            write_netcdf(awkward, tmp_path / "out.nc")
        except StoreError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert not list(tmp_path.iterdir())


def test_an_empty_period_is_refused(awkward, tmp_path):
    with pytest.raises(InputError, match="nothing to write"):
        write_netcdf(awkward.isel(time=[]), tmp_path / "out.nc")
