"""The same observations as a dataset, a table, files and a service give the same fill, scores and tuning."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import mcweather
from mcweather.cli import app
from mcweather.evaluation.comparison import evaluate
from mcweather.evaluation.settings import Budget
from mcweather.evaluation.tuning import tune
from mcweather.simulation.network import simulate
from tests.pipeline.conftest import PRODUCTION, Service

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ways in")]

T, RAIN = "air_temperature", "precipitation_amount"
NAMES = [T, "relative_humidity", RAIN]
FIELDS = [
    name + suffix for name in NAMES for suffix in ("", "_status", "_standard_error", "_method", "_qc", "_original")
]
SMALL = {"candidates": 2, "train_weeks": 1, "test_weeks": 1, "test_masks": 1}


@pytest.fixture(scope="module")
def given():
    """Numeric ids, a station that closes, and one that moves."""
    network = simulate(6, 6, variables=NAMES, seed=5)
    ids = [101, 102, 103, 104, 105, 106]
    data = network.observed.drop_vars("name").assign_coords(station=[str(number) for number in ids])
    stations = network.stations.drop(columns="name").assign(station=ids).astype({"start": "M8[us]", "end": "M8[us]"})
    closed, moved = data.time.values[[700, 400]]
    data = data.where((data.time < closed) | (data.station != "102"))
    stations.loc[1, "end"], stations.loc[2, "start"] = closed, moved
    before = stations.iloc[[2]].assign(start=pd.NaT, end=moved, lat=stations.lat[2] + 0.1)
    return data, pd.concat([stations, before], ignore_index=True)


@pytest.fixture(scope="module")
def service(given, tmp_path_factory):
    """Daily files in kelvin."""
    data, stations = given
    sources = f'[{{ path = "incoming", units = {{ {T} = "K" }} }}]'
    service = Service(tmp_path_factory.mktemp("ways"), "", sources=sources, **PRODUCTION)
    stations.to_csv(service.folder / "stations.csv", index=False)
    for _, day in in_kelvin(data).resample(time="D"):
        service.drop(day)
    service.run()
    return service


def in_kelvin(data):
    return data.assign({T: (data[T] + 273.15).round(9).assign_attrs(units="K")})


def wide(data):
    return data.reset_coords(drop=True).to_dataframe().reset_index().astype({"station": int})


def long(data):
    rows = wide(data).melt(["time", "station"]).dropna()
    return rows.sample(frac=1, random_state=0)


def files(service):
    return [service.folder / "incoming", "--stations", service.folder / "stations.csv", "--units", f"{T}=K"]


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def read(service):
    declared = mcweather.Declarations(units={T: "K"})
    inputs = mcweather.read_files(service.folder / "incoming", service.folder / "stations.csv", declared)
    return inputs.data, inputs.stations


@pytest.fixture(params=["transposed", "kelvin", "wide", "long", "files", "result"])
def other_way(request, given, service, expected):
    data, stations = given
    if request.param == "files":
        return read(service)
    forms = {"transposed": xr.Dataset.transpose, "kelvin": in_kelvin, "wide": wide, "long": long}
    return forms[request.param](data) if request.param in forms else expected, stations


@pytest.fixture(scope="module")
def expected(given):
    return mcweather.fill(given[0], stations=given[1])


@pytest.fixture(scope="module")
def scores(given):
    return scored(*given)


@pytest.fixture(scope="module")
def tuning(given):
    return tuned(*given)


def scored(data, stations):
    return evaluate(data, ["idw", "grals"], stations=stations, scenarios=["spread"], weeks=1).table()


def tuned(data, stations):
    return tune(data, method="idw", stations=stations, budget=Budget(**SMALL))


def assert_same_fill(found, expected):
    assert found.station.values.tolist() == expected.station.values.tolist()
    for field in [*FIELDS, *(f"{name}_reason" for name in NAMES), "lat", "lon", "altitude"]:
        np.testing.assert_allclose(found[field], expected[field], rtol=1e-6, err_msg=field)


def test_the_station_list_counts(expected):
    assert (expected[f"{T}_reason"].sel(station="102")[700:] == mcweather.flags.Reason.OUT_OF_SERVICE).all()


def test_fill(other_way, expected):
    data, stations = other_way
    assert_same_fill(mcweather.fill(data, stations=stations), expected)


def test_evaluate(other_way, scores):
    pd.testing.assert_frame_equal(scored(*other_way).drop(columns="seconds"), scores.drop(columns="seconds"))


def test_tune(other_way, tuning):
    pd.testing.assert_frame_equal(tuned(*other_way).trials, tuning.trials)


def test_the_service_and_its_archive(service, expected):
    assert_same_fill(service.result(), expected)
    for field in FIELDS:
        np.testing.assert_allclose(service.archived()[field], expected[field], rtol=1e-6, err_msg=field)


def test_the_fill_command(service, expected, tmp_path):
    command("fill", *files(service), "-o", tmp_path / "out.nc")
    assert_same_fill(xr.load_dataset(tmp_path / "out.nc").set_index(station="station_id"), expected)


@pytest.mark.parametrize("source", [files, lambda service: ["--config", service.config]], ids=["files", "store"])
def test_the_evaluate_and_tune_commands(source, service, scores, tuning, tmp_path):
    choice = ["--method", "idw", "--method", "grals", "--scenario", "spread", "--weeks", 1]
    command("evaluate", *source(service), *choice, "--csv", tmp_path / "scores.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv")["rmse"], scores["rmse"], rtol=1e-9)

    budget = [part for name, count in SMALL.items() for part in (f"--{name.replace('_', '-')}", count)]
    shown = command("tune", *source(service), "--method", "idw", *budget)
    assert tuning.message in shown
    assert all(f"{ratio:.3f}" in shown for ratio in tuning.trials["train_ratio"])


def test_a_bare_date_is_its_whole_day_everywhere(given, service, tmp_path):
    day = "2025-04-03"
    times = mcweather.fill(given[0], T, day, day, "linear").time.values
    command("fill", *files(service), "--start", day, "--end", day, "--method", "linear", "-o", tmp_path / "a.nc")
    command("export", "--config", service.config, "--start", day, "--end", day, "-o", tmp_path / "b.nc")
    assert pd.DatetimeIndex(times).equals(pd.date_range("2025-04-03 00:10", "2025-04-04", freq="10min"))
    for name in ("a.nc", "b.nc"):
        np.testing.assert_array_equal(xr.load_dataset(tmp_path / name).time, times)
