from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather.core.observations import Observations
from mcweather.core.times import Period
from mcweather.evaluation.draw import score_holdouts
from mcweather.evaluation.drift import MIN_RECORD_NIGHTS, find_drift
from mcweather.evaluation.scores import combine
from mcweather.filling.settings import FillSettings
from mcweather.simulation.network import simulate

STATIONS = [f"s{number:02}" for number in range(18)]
THIRD = STATIONS[::3]


def history(nights=20, seed=0, variable="air_temperature"):
    """Scores that scatter as real ones do: by night, by station, and by chance."""
    rng = np.random.default_rng(seed)
    keys = product(range(nights), STATIONS, ["block", "spread"], ["auto", "idw", "linear"])
    scores = pd.DataFrame(keys, columns=["night", "station", "scenario", "method"])
    logs = rng.normal(0, 0.15, nights)[scores.night] + rng.normal(0, 0.3, len(scores))
    logs += scores.station.map(dict(zip(STATIONS, rng.normal(0, 0.3, len(STATIONS)), strict=True)))
    return scores.assign(variable=variable, filled=60, suspect=0, sum_squared_error=15 * np.exp(2 * logs))


def worsen(scores, factor, where="filled > 0"):
    chosen = scores.eval(where) & (scores.night == scores.night.max())
    return scores.assign(sum_squared_error=scores.sum_squared_error * np.where(chosen, factor**2, 1))


@given(st.integers(0, 10_000), st.sampled_from([0.1, 1, 3, 10]))
def test_weather_that_every_method_and_station_feels_is_no_drift(seed, factor):
    assert find_drift(worsen(history(seed=seed), factor)) == []


def test_stations_whose_error_rises_alone_are_named():
    (drift,) = find_drift(worsen(history(), 8, f"station in {THIRD}"))
    assert list(drift.stations) == THIRD
    assert drift.rmse > 5 * drift.usual_rmse
    assert "6 of 18 stations: s00, s03" in drift.message


def test_one_bad_station_is_no_alarm():
    assert find_drift(worsen(history(), 50, "station == 's04'")) == []


def test_stations_that_the_checks_newly_doubt_are_named():
    scores = history()
    chronic = scores.station.isin(STATIONS[1::3])
    scores["suspect"] = 5 * chronic
    assert find_drift(scores) == []
    scores.loc[scores.station.isin(THIRD) & (scores.night == 19), "suspect"] = 5
    assert [list(drift.stations) for drift in find_drift(scores)] == [THIRD]


@pytest.mark.parametrize(("scenario", "words"), [("block", "long gaps"), ("spread", "short gaps")])
def test_a_method_that_falls_behind_the_baselines_is_drift(scenario, words):
    (drift,) = find_drift(worsen(history(), 3, f"method == 'auto' and scenario == '{scenario}'"))
    assert drift.stations == ()
    assert words in drift.message


def test_an_alarm_ends_with_its_cause():
    bad = worsen(history(), 8, f"station in {THIRD}")
    assert find_drift(pd.concat([bad, history(21).query("night == 20")])) == []


def test_a_short_record_is_not_judged():
    assert find_drift(combine([]).assign(night=[])) == []
    assert not find_drift(worsen(history(MIN_RECORD_NIGHTS), 8, f"station in {THIRD}"))
    assert find_drift(worsen(history(MIN_RECORD_NIGHTS + 1), 8, f"station in {THIRD}"))


def test_a_new_method_starts_a_new_record():
    scores = worsen(history(), 8, "method == 'auto'")
    scores.loc[(scores.method == "auto") & (scores.night < 19), "method"] = "grals"
    assert find_drift(scores) == find_drift(scores, method="grals") == []


def test_showers_after_a_dry_month_are_no_drift():
    assert find_drift(worsen(history(variable="precipitation_amount"), 50, f"station in {THIRD}")) == []


def test_noisy_stations_raise_an_alarm_on_their_first_night_and_weather_does_not():
    data = simulate(15, 18, seed=4, variables=["air_temperature"], faults=False).observed
    settings, day = FillSettings(standard_errors=False), np.timedelta64(1, "D")
    nights = data.time.values[-1] - day * np.arange(11)[::-1]

    def score(data, night):
        seed = int(night.astype("M8[D]").astype(int))
        known = data.sel(time=slice(night))
        return score_holdouts(
            Observations.of(known),
            Period(night - 7 * day, night),
            list(known),
            method="grals",
            settings=settings,
            seed=seed,
        ).assign(night=night)

    record = pd.concat([score(data, night) for night in nights])
    assert not any(find_drift(record[record.night <= night], method="grals") for night in nights)

    data.air_temperature[-144:, ::3] += np.random.default_rng(0).normal(0, 2, (144, 5))
    (drift,) = find_drift(pd.concat([record[record.night < nights[-1]], score(data, nights[-1])]), method="grals")
    assert set(drift.stations) <= set(data.station.values[::3])
