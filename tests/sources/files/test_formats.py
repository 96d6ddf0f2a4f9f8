"""Workbooks, Parquet, NetCDF, TOA5, archives, limits, and our own outputs."""

import bz2
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mcweather import FillSettings, Variable, fill
from mcweather.errors import InputError
from mcweather.flags import Check
from mcweather.outputs.export import write_result
from mcweather.outputs.provenance import Provenance
from mcweather.sources.formats import delimited
from mcweather.sources.formats import files as formats

TIMES = pd.date_range("2024-06-01 23:50", periods=3, freq="10min")
VALUES = [[1.125, 2.5], [3.25, 4.1], [5.0, -6.3]]
GRID = xr.Dataset({"air_temperature": (("time", "station"), VALUES)}, {"time": TIMES, "station": ["007", "b"]})
FRAME = GRID.to_dataframe().reset_index()
TEXT = FRAME.to_csv(index=False).encode()
TOA5 = '"TOA5","mast","CR1000X","1","Std","CPU:x","2","Ten"\n'
TOA5 += '"TIMESTAMP","RECORD","AirT_Avg"\n"TS","RN","Deg F"\n"","","Avg"\n'


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Our stations"]}).to_excel(book, sheet_name="notes")
        for station, rows in FRAME.groupby("station"):
            apart = {"Date": rows["time"].dt.normalize(), "Time": rows["time"].dt.time, "Temp": rows["air_temperature"]}
            pd.DataFrame(apart).to_excel(book, sheet_name=station, index=False, startrow=2, startcol=1)


def ragged(path):
    variables = {
        "ta": ("obs", np.array(VALUES).T.ravel() + 273.15, {"units": "K"}),
        "t": ("obs", np.tile(TIMES, 2), {"standard_name": "time"}),
        "label": ("site", ["007", "b"], {"cf_role": "timeseries_id"}),
        "row_size": ("site", [3, 3], {"sample_dimension": "obs"}),
    }
    xr.Dataset(variables).to_netcdf(path)


WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT)),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(TEXT)),
    "a.ZIP": lambda path: path.write_bytes(zipped({"in/a.txt": TEXT, "about.txt": "Our data", "__MACOSX/a": b"\1"})),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "sheets.xlsx": sheets,
    "a.parquet": lambda path: FRAME.astype({"air_temperature": "float32", "station": "category"}).to_parquet(path),
    "zoned.parquet": lambda path: FRAME.set_index("time").tz_localize("UTC").tz_convert("Asia/Tokyo").to_parquet(path),
    "a.nc": lambda path: GRID.transpose().to_netcdf(path),
    "classic.nc": lambda path: GRID.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "standard.nc": lambda path: xr.Dataset(
        {"x1": GRID.air_temperature.assign_attrs(standard_name="air_temperature").expand_dims("level")}
    ).to_netcdf(path),
    "a.nc.gz": lambda path: path.write_bytes(gzip.compress(bytes(GRID.to_netcdf(engine="scipy")))),
    "ragged.nc": ragged,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_dataset(read, tmp_path, name):
    WRITERS[name](tmp_path / name)
    xr.testing.assert_equal(read(tmp_path / name).data.air_temperature.reset_coords(drop=True), GRID.air_temperature)


def test_packed_files_with_different_scales(read, tmp_path):
    data = GRID.round(1)
    for number, (rows, scale, offset) in enumerate([([0], 0.1, 0), ([1, 2], np.float32(0.01), np.float32(20))]):
        packing = {"dtype": "int16", "scale_factor": scale, "add_offset": offset, "_FillValue": -32767}
        data.isel(time=rows).to_netcdf(tmp_path / f"{number}.nc", encoding={"air_temperature": packing})
    found = read(tmp_path, timezone="Asia/Tokyo").data
    xr.testing.assert_equal(found.air_temperature.reset_coords(drop=True), data.air_temperature)


def test_a_logger_table(read):
    rows = '"2024-06-01 23:40:00",7,41\n"2024-06-01 23:50:00",8,"NAN"\n"2024-06-01 24:00:00",9,-7999\n'
    later = '"2024-06-02 00:10:00",0,"INF"\n"2024-06-02 00:20:00",1,50\n"2024-06-02 00:3'
    found = read(TOA5 + rows + TOA5.replace("CPU:x", "CPU:y") + later, "t.dat")
    np.testing.assert_equal(found.data.air_temperature.sel(station="mast").values, [5, np.nan, np.nan, np.nan, 10])
    assert "half written" in found.notes[0]


def test_a_logger_whose_units_change_midway_is_refused(read):
    with pytest.raises(InputError, match=r"line 8: .* another header"):
        read(TOA5 + '"2024-06-01 23:40:00",7,41\n' + TOA5.replace("Deg F", "Deg C") + '"2024-06-01 23:50:00",8,5\n')


@pytest.mark.parametrize("name", ["a.csv.gz", "a.ZIP", "a.xlsx", "a.parquet", "a.nc", "classic.nc"])
@pytest.mark.parametrize("share", [0, 0.5, 0.97])
def test_a_file_cut_short_is_named(read, tmp_path, name, share):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read(path)


def test_binary_content_is_not_text(read):
    with pytest.raises(InputError, match="is not text"):
        read(bytes(range(256)) * 9)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(formats, "FREE_BYTES", 2**20)
    for name, content in {"a.gz": gzip.compress(b"0" * 2**23), "a.zip": zipped({"a.csv": b"0" * 2**23})}.items():
        with pytest.raises(InputError, match="unpacks to over"):
            read(content, name)
    with pytest.raises(InputError, match="inside another"):
        read(zipped({"b.zip": zipped({"a.csv": TEXT})}), "a.zip")
    with pytest.raises(InputError, match="a line of over"):
        read("x" * (delimited.MAX_LINE + 1))
    with pytest.raises(InputError, match="columns, and the limit"):
        read("time" + ",s" * delimited.MAX_COLUMNS + "\n")
    monkeypatch.setattr(formats, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        read(TEXT)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "nc"])
def test_our_output_gives_back_the_observations_and_no_estimate(read, network, tmp_path, suffix):
    rng = np.random.default_rng(0)
    temperature = (10 + np.sin(np.arange(60) / 9)[:, None] + rng.normal(0, 0.1, (60, 3))).round(2)
    ground = rng.integers(0, 2, (60, 3)).astype(float)
    temperature[[0, 20, 21], 0], temperature[30, 1], ground[9, 0] = np.nan, 999, np.nan
    data = network(air_temperature=temperature, ground=ground).assign_coords(station=["'=A1", "00489", "=A1"])
    data["air_temperature_qc"] = xr.zeros_like(data.air_temperature, np.uint16)
    data["air_temperature_qc"][40, 2] = Check.PROVIDER_REJECTED
    own = FillSettings(variables=(Variable(name="ground", kind="categorical", categories=("1", "-x")),))
    result = fill(data, method="idw", settings=own)
    assert result.air_temperature.notnull().all()
    write_result(result, path := tmp_path / f"out.{suffix}", Provenance(variables=own.known_variables))

    back = read(path, variables=own.known_variables, units={"air_temperature": "K"}, timezone="+03:00", stamps="start")
    for name in data.data_vars:
        xr.testing.assert_equal(back.data[name].reset_coords(drop=True), data[name].reset_coords(drop=True))
    assert "marked as estimates" in back.notes[0]


def test_a_newer_netcdf_format_is_refused(read, tmp_path):
    GRID.assign_attrs(mcweather_format=2).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(InputError, match="newer mcweather"):
        read(tmp_path / "a.nc")


def test_a_stray_cell_in_the_far_corner_of_a_sheet(read, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx", engine="openpyxl") as book:
        FRAME.to_excel(book, sheet_name="data")
        book.sheets["data"]["ZZ900000"] = "oops"
    with pytest.raises(InputError, match="reaches to cell ZZ900000"):
        read(path)
