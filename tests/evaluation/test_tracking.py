import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

import mcweather
from mcweather.core.background import Background
from mcweather.core.observations import Observations
from mcweather.core.scores import COUNTS, KEYS, SUMS
from mcweather.core.times import parse_period
from mcweather.evaluation.draw import Draw, score_holdouts
from mcweather.evaluation.scenarios import choose_masks
from mcweather.evaluation.scores import summarise
from mcweather.filling.outside import Outside
from mcweather.filling.settings import FillSettings
from mcweather.flags import Check
from mcweather.variables import Variable

START = "2024-06-03T00:00"


def score(data, **options):
    options = {"method": "grals", "settings": FillSettings(), "seed": 0, "start": START} | options
    record = Observations.of(data, known=options["settings"].known_variables)
    period, names = parse_period(options.pop("start"), None), record.names(options.pop("variables", None))
    return score_holdouts(record, period, names, **options)


@given(st.integers(0, 10_000))
def test_one_copy_holds_three_scenarios_that_do_not_touch(seed):
    reported = np.ones((1008, 50), bool)
    masks = choose_masks("mixed", {"x": reported}, slice(0, 1008), 144, np.random.default_rng(seed))["x"]
    block, spread, tail = masks["block"], masks["spread"], masks["tail"]
    assert 0.1 < (block | spread | tail).mean() < 0.16
    assert not (block.any(0) & tail.any(0)).any()
    assert not (binary_dilation(block | tail, np.ones((3, 1))) & spread).any()
    assert (tail[-1] == tail.any(0)).all()


def test_real_gaps_are_copied_from_another_week():
    reported = np.ones((336, 3), bool)
    reported[20:50, 0] = reported[:100, 1] = False
    masks = choose_masks("real", {"x": reported}, slice(168, 336), 24, np.random.default_rng(0))
    # The second station's late start is no outage.
    assert np.argwhere(masks["x"]["real"]).tolist() == [[row, 0] for row in range(20, 50)]


def test_a_night_is_scored_beside_the_baselines_and_leaves_the_data_alone(weather):
    data = weather()
    before = data.copy(deep=True)
    scores = score(data)
    xr.testing.assert_identical(data, before)
    assert list(scores) == [*KEYS, *COUNTS, *SUMS]
    assert not scores.duplicated(list(KEYS)).any()
    assert scores.notna().all(axis=None)
    table = summarise(scores, ["scenario", "method"]).set_index(["scenario", "method"])
    assert table.index.tolist() == [(s, m) for s in ("block", "spread", "tail") for m in ("grals", "idw", "linear")]
    assert (table.hidden.unstack().nunique(axis=1) == 1).all()
    assert (table.rmse.unstack().idxmin(axis=1) == "grals").all()
    assert table.coverage.unstack().notna().all().to_dict() == {"grals": True, "idw": False, "linear": False}


def test_the_score_is_that_of_filling_the_raw_data_without_the_holdouts(weather):
    data = weather()
    trial = Draw(Observations.of(data), slice(48, 216), "mixed", np.random.default_rng(3), ahead=True)
    hidden = trial.checked.to_dataset().air_temperature.isnull()
    errors = mcweather.fill(data.where(~hidden), start=START, method="grals").air_temperature - data.air_temperature
    scores = score(data, seed=3).query("method == 'grals'")
    assert scores.hidden.sum() == hidden.sum()
    assert scores.sum_squared_error.sum() == pytest.approx(float((errors**2).sum()))


def test_holdouts_follow_the_seed(weather):
    data = weather()
    pd.testing.assert_frame_equal(score(data, seed=1), score(data, seed=1))
    assert not score(data, seed=1).equals(score(data, seed=2))


def test_one_variable_alone_gets_the_same_rows(weather):
    data = weather(air_pressure=lambda values: 1000 + values[::-1] / 4)
    whole = score(data).query("variable == 'air_pressure'").reset_index(drop=True)
    pd.testing.assert_frame_equal(score(data, variables=["air_pressure"]), whole)


def test_only_kept_observations_are_hidden(weather):
    data = weather()
    data.air_temperature[:, 0] = 999
    data.air_temperature[:, 1] = np.nan
    qc = np.zeros(data.air_temperature.shape, np.uint16)
    qc[:, 2], qc[:, 3] = Check.EXCLUDED, Check.PROVIDER_SUSPECT
    scores = score(data.assign(air_temperature_qc=(("time", "station"), qc)))
    assert not {"s00", "s01", "s02"} & set(scores.station)
    doubted = scores.query("station == 's03'")
    assert doubted.suspect.sum() == doubted.hidden.sum() > 0


def test_earlier_estimates_are_never_the_truth(weather):
    data = weather()
    data.air_temperature[60:150, :3] = np.nan
    pd.testing.assert_frame_equal(score(mcweather.fill(data, method="idw")), score(data))


def test_a_gap_is_classed_by_its_length(weather):
    classes = score(weather()).groupby("scenario").gap.agg(set)
    assert classes.block <= {"12-48 h", "over 48 h"}
    assert classes.spread == {"30 min-2 h"}


def test_categories_are_scored_by_accuracy(weather):
    sky = Variable(name="sky", kind="categorical", categories=("clear", "cloudy"))
    settings = FillSettings(variables=(sky,))
    data = weather(sky=lambda values: np.broadcast_to(np.arange(len(values))[:, None] // 30 % 2, values.shape))
    table = summarise(score(data, settings=settings, variables=["sky"]), ["method"], settings.known_variables)
    assert table.method.tolist() == ["grals"]
    assert table.accuracy[0] > 0.8


def test_a_baseline_in_production_is_scored_once(weather):
    scores = score(weather(), method="idw")
    assert set(scores.method) == {"idw", "linear"}
    assert not scores.duplicated(list(KEYS)).any()


@pytest.mark.parametrize(("steps", "stations"), [(1, 1), (2, 1), (30, 1), (3, 4), (30, 2)])
def test_tiny_networks_are_scored(weather, steps, stations):
    scores = score(weather().isel(time=slice(steps), station=slice(stations)), start=None)
    assert (scores.filled <= scores.hidden).all()
    assert scores.empty == (steps == 1)


def test_a_silent_week_gives_an_empty_table(weather):
    data = weather()
    data.air_temperature[48:] = np.nan
    scores = score(data)
    assert scores.empty
    assert list(scores) == [*KEYS, *COUNTS, *SUMS]


def test_a_silence_hides_every_station_and_is_scored_at_some(network):
    data = network("1h", air_temperature=10 + np.random.default_rng(0).normal(size=(240, 14)))
    record = Observations.of(data)
    background = Background(record.times, {"air_temperature": data.air_temperature.values + 2})
    draw = Draw(record, slice(72, 240), "mixed", np.random.default_rng(0), ahead=True, background=background)
    assert np.isnan(draw.checked.series["air_temperature"].raw).all(1).sum() == 6
    scores = draw.score("grals", FillSettings(), ["air_temperature"], Outside(background))
    silence = scores.query("scenario == 'silence'")
    assert (silence.station.nunique(), silence.filled.sum(), silence.hidden.sum()) == (10, 60, 60)
    assert silence.sum_squared_error.sum() < 1e-3
    assert scores.station.nunique() == 14
