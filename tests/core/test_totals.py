"""Every total covers its own span, wherever it falls."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcweather
from mcweather.core.counters import glitches
from mcweather.flags import Method, Reason, Status

RAIN = "precipitation_amount"


@pytest.fixture
def showers(network):
    wet = (np.sin(np.arange(144 * 6) / 15) > 0.3)[:, None] * np.random.default_rng(0).uniform(0.3, 0.7, (144 * 6, 5))
    return network(start="2024-06-01 00:10", precipitation_amount=wet.round(1))


def as_totals(data, steps):
    """The first gauge reports every so many steps."""
    coarse = data.copy(deep=True)
    coarse[RAIN][:, 0] = np.nan
    coarse[RAIN][steps - 1 :: steps, 0] = data[RAIN].values[:, 0].reshape(-1, steps).sum(1)
    return coarse


def test_an_hourly_gauges_outage_is_a_gap(showers):
    data = as_totals(showers, 6)
    data[RAIN][288:432, 0] = np.nan
    found = mcweather.fill(data).isel(station=0)
    assert found[RAIN][288:432].sum() == pytest.approx(float(showers[RAIN][288:432, 0].sum()), rel=0.15)
    assert (found[f"{RAIN}_method"][288:432] == Method.AUTO).all()
    assert found[RAIN][432:].sum() == pytest.approx(float(data[RAIN][432:, 0].sum()))


def test_nothing_is_spread_before_a_stations_start(showers):
    data = as_totals(showers, 6)
    data[RAIN][:149, 0] = np.nan
    opened = pd.DataFrame({"station": ["s00"], "start": data.time.values[144]})
    found = mcweather.fill(data, method="idw", stations=opened).isel(station=0)
    assert (found[f"{RAIN}_reason"][:144] == Reason.OUT_OF_SERVICE).all()


@pytest.mark.parametrize("pattern", ["xx.", "x.", "xx.xx.xx.xx." + "x.." * 9])
def test_lost_rows_make_no_totals(showers, pattern):
    lost = np.resize([cell == "." for cell in pattern], 600)
    showers[RAIN][100 : 100 + len(lost), 0] = showers[RAIN][100:700, 0].where(~lost)
    status = mcweather.fill(showers, method="idw")[f"{RAIN}_status"]
    np.testing.assert_array_equal(status == Status.OBSERVED, showers[RAIN].notnull())


@given(st.integers(1, 36), st.integers(1, 3), st.sampled_from([0, 3.3, 70.8, 139.6, 9999]), st.integers(0, 99))
def test_a_counters_glitch_is_found_wherever_it_falls(at, length, wrong, seed):
    counts = 100 + np.random.default_rng(seed).choice([0, 0, 0.2, 0.6], 40).cumsum()
    assert not glitches(counts).any()
    counts[at : at + length] = wrong
    assert np.flatnonzero(glitches(counts)).tolist() == list(range(at, at + length))
