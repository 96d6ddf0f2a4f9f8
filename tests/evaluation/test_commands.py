import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.config import load_config
from mcweather.core.times import ALL_TIME
from mcweather.errors import McweatherError
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.stored import read_record

CONFIG = """
version = 1
database = "weather.db"
[networks.main]
stations = "stations.csv"
step_minutes = 60
method = "pca"
fill.options.pca = { rank = 1 }
[[networks.main.sources]]
kind = "files"
path = "incoming"
"""
SMALL = ["--candidates", "4", "--train-weeks", "1", "--test-masks", "1"]
FILES = ["incoming", "--stations", "stations.csv"]

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, weather):
    monkeypatch.chdir(tmp_path)
    data = weather(15)
    (tmp_path / "incoming").mkdir()
    data.air_temperature.to_series().round(2).to_csv("incoming/june.csv")
    data.station.to_dataframe()[["lat", "lon", "altitude"]].to_csv("stations.csv")
    (tmp_path / "mcweather.toml").write_text(CONFIG)


@pytest.fixture
def stored(tmp_path):
    network = load_config(tmp_path / "mcweather.toml").network()
    ingest(network, pd.Timestamp("2024-06-16"))
    return network


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_files_and_the_store_give_the_same_figures(stored):
    methods = ["--method", "idw", "--method", "grals:rank=3", "--scenario", "block,tail"]
    shown = run("evaluate", *FILES, *methods, "--csv", "files.csv")
    run("evaluate", *methods, "--csv", "store.csv")
    files, store = (pd.read_csv(name).drop(columns="seconds") for name in ("files.csv", "store.csv"))
    pd.testing.assert_frame_equal(files, store, atol=1e-4)
    assert "rmse by gap length" in shown
    assert all(f"{rmse:.3f}" in shown for rmse in files.rmse)


def test_files_are_declared_as_for_fill(tmp_path):
    path = tmp_path / "incoming/june.csv"
    path.write_text(path.read_text().replace("air_temperature", "xq7"))
    assert "air_temperature (degC)" in run("evaluate", *FILES, "--method", "idw", "--columns", "air_temperature=xq7")


def test_tuning_prints_config_and_changes_nothing_unless_adopted(stored):
    shown = run("tune", *SMALL)
    printed = tomllib.loads(shown[shown.index("[networks") :])["networks"]["main"]["fill"]["options"]["pca"]
    assert read_record(stored, ALL_TIME)[1].options["pca"] == {"rank": 1}
    assert "The next night uses" in run("tune", *SMALL, "--adopt")
    assert read_record(stored, ALL_TIME)[1].options["pca"] == printed


def test_one_command_prints_the_papers_tables():
    shown = run("tune", *FILES, "--paper", "--candidates", "1", "--test-masks", "1", "--end", "2024-06-05")
    assert all(word in shown for word in ("SoftImpute", "Best hyperparameters", "no temporal graph"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["evaluate", *FILES, "--csv", "incoming/june.csv"], "would be overwritten"),
        (["evaluate", *FILES, "--csv", "out.txt"], "must end in .csv"),
        (["evaluate", *FILES, "--scenario", "blok"], "Choose from block"),
        (["evaluate", *FILES, "--variables", "air_temp"], "Did you mean"),
        (["evaluate", *FILES, "--start", "2030-01-01"], "No instant lies between"),
        (["evaluate", "--timezone", "Europe/Brussels"], "Name the files"),
        (["tune", *FILES, "--adopt"], "Leave out files"),
        (["tune", *FILES, "--paper", "--method", "pca"], "every method"),
        (["tune", *FILES, "--end", "2024-06-02"], "Tuning needs"),
    ],
)
def test_bad_arguments_are_explained(arguments, words):
    with pytest.raises(McweatherError, match=words):
        run(*arguments)
