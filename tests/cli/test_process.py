import subprocess
import sys

import numpy as np
import xarray as xr
from typer.testing import CliRunner

from mcweather.cli import app

HEAVY = ["bs4", "dask", "h5py", "matplotlib", "numbagg", "pint", "plotly", "psycopg2", "pvlib", "requests"]
HEAVY += ["scipy.interpolate", "scipy.signal", "scipy.stats", "sqlalchemy", "torch"]
AFTER_THE_COMMAND = """
import sys
from mcweather.cli import main
try:
    main()
finally:
    print("Loaded:", *filter(sys.modules.get, %r))
    from mcweather.core.units import conversion
    from mcweather.variables import VARIABLES
    print(conversion("K", VARIABLES["air_temperature"]).offset)
"""


def test_a_fill_in_its_own_process_loads_no_heavy_library_and_gives_the_same(tmp_path, monkeypatch, network):
    monkeypatch.chdir(tmp_path)
    sun = np.sin(np.pi * (np.arange(144)[:, None] - 24) / 96) + np.random.default_rng(0).normal(0, 0.02, (144, 4))
    sun[60:70, 0] = np.nan
    table = network(air_temperature=10 + 4 * sun).to_dataframe().reset_index()
    table.drop_duplicates("station")[["station", "lat", "lon", "altitude"]].to_csv("stations.csv", index=False)
    table.drop(columns=["lat", "lon", "altitude"]).to_csv("in.csv", index=False)
    arguments = ["fill", "in.csv", "--stations", "stations.csv", "-o"]

    command = [sys.executable, "-c", AFTER_THE_COMMAND % HEAVY, *arguments, "apart.nc"]
    assert subprocess.check_output(command, text=True).splitlines()[-2:] == ["Loaded:", "-273.15"]

    CliRunner().invoke(app, [*arguments, "here.nc"], catch_exceptions=False)
    apart = xr.load_dataset("apart.nc")
    xr.testing.assert_allclose(apart, xr.load_dataset("here.nc"))
    assert apart["air_temperature"].notnull().all()
