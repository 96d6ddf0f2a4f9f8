import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.outputs.export import export
from mcweather.outputs.statistics import Rules

nan = np.nan


@pytest.fixture
def statistics(reader, provenance, tmp_path):
    def compute(data, *rules, **more):
        path, span = tmp_path / "out.parquet", data.indexes["time"][[0, -1]]
        export(reader(data), path, provenance, *span, rules=Rules(*rules, **more))
        return pd.read_parquet(path)

    return compute


def test_a_day_ends_with_its_midnight_stamp(result, statistics):
    rain = np.zeros(288)
    rain[[0, 143, 144]] = [0.1, 0.2, 4]
    table = statistics(result(precipitation_amount=rain, filled=np.arange(288) < 10), "day")
    assert table.start.tolist() == [pd.Timestamp("2024-06-01T00Z"), pd.Timestamp("2024-06-02T00Z")]
    assert table[["statistic", "value", "observed", "filled", "missing"]].values.tolist() == [
        ["total", 0.3, 134, 10, 0],
        ["total", 4, 144, 0, 0],
    ]


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        ({"air_temperature": [1, 2, 3, 4, 10, nan]}, {"mean": 4, "minimum": 1, "maximum": 10}),
        ({"air_temperature": [1, 2, 3, 4, nan, nan]}, {"mean": nan, "minimum": nan, "maximum": nan}),
        ({"precipitation_amount": [1, -0.1, 0, 0, 0, 2]}, {"total": 3}),
        ({"precipitation_amount": [1, nan, 0, 0, 0, 2]}, {"total": nan}),
        ({"precipitation_amount": [1, 2]}, {"total": nan}),
        ({"wind_speed_of_gust": [1, 9, 3, 3, 3, 3]}, {"maximum": 9}),
        ({"wind_from_direction": [350, 10] * 3}, {"mean": 0}),
        ({"wind_from_direction": [90, 270] * 3}, {"mean": nan}),
        ({"wind_from_direction": [0] * 5 + [90], "wind_speed": [0] * 5 + [3]}, {"mean": 90}),
        ({"wind_from_direction": [0, 90] * 3, "wind_speed": [4, nan] * 3}, {"mean": 45}),
        ({"ground": [0, 3, 3, 3, 1, 1]}, {"mode": 3}),
    ],
)
def test_each_variable_has_its_own_rule(result, statistics, series, expected):
    table = statistics(result(**series), "hour", variables=list(series)[:1])
    assert dict(zip(table.statistic, table.value, strict=True)) == pytest.approx(expected, nan_ok=True)


def test_estimates_can_be_left_out(result, statistics):
    table = statistics(result(air_temperature=[1, 1, 1, 1, 1, 7], filled=[0] * 5 + [1]), "hour", observed_only=True)
    assert table.loc[0, ["value", "observed", "filled", "missing"]].tolist() == [1, 5, 0, 1]


@pytest.mark.parametrize(
    ("days", "valid"), [(range(3, 7), True), (range(3, 8), False), (range(0, 20, 2), True), (range(0, 22, 2), False)]
)
def test_a_monthly_mean_needs_enough_days(result, statistics, days, valid):
    values = np.repeat(np.arange(30.0), 24).reshape(30, 24)
    values[list(days), 5:] = nan
    table = statistics(result(step="1h", start="2024-06-01 01:00", air_temperature=values.ravel()), "month")
    assert table.value[0] == pytest.approx(np.delete(np.arange(30), days).mean() if valid else nan, nan_ok=True)
    assert table.missing[0] == 19 * len(days)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@given(st.sampled_from([("hour", "h"), ("day", "D"), ("month", "MS")]), st.integers(0, 99))
def test_statistics_agree_with_pandas_however_the_parts_fall(result, statistics, small_parts, period, seed):
    values = np.random.default_rng(seed).uniform(0, 30, (61 * 48, 4))
    data = result(step="30min", start="2024-06-01 00:30", air_temperature=values, precipitation_amount=values)
    table = statistics(data, period[0])
    resampled = pd.DataFrame(values, data.indexes["time"] - pd.Timedelta("30min")).resample(period[1])
    for statistic, rule in {"mean": "mean", "minimum": "min", "maximum": "max", "total": "sum"}.items():
        np.testing.assert_allclose(table.value[table.statistic == statistic], resampled.agg(rule).to_numpy().ravel())


def test_statistics_in_netcdf_have_bounds_and_counts(awkward, provenance, reader, tmp_path):
    noon = pd.Timestamp("2024-06-02 12:00")
    export(reader(awkward), tmp_path / "out.nc", provenance, noon, noon, rules=Rules("day"))
    back = xr.load_dataset(tmp_path / "out.nc")
    assert pd.DatetimeIndex(back.time_bnds[0]).tolist() == [pd.Timestamp("2024-06-02"), pd.Timestamp("2024-06-03")]
    assert (back.time_coverage_start, back.time_coverage_end) == ("2024-06-02T00:00:00Z", "2024-06-03T00:00:00Z")
    np.testing.assert_allclose(back.air_temperature_mean[0], awkward.air_temperature[144:].mean("time"))
    observed = awkward.air_temperature.where(awkward.air_temperature_status == 0)[144:].max("time")
    assert (back.air_temperature_maximum[0].values >= observed.values).all()
    assert (back.ground_observed + back.ground_filled + back.ground_missing == 144).all()
    assert (back.run_id.item(), back.acknowledgement) == (7, provenance.credit)


def test_a_long_period_is_read_in_parts_of_bounded_size(result, provenance, tmp_path, small_parts):
    data = result(air_temperature=np.ones((144 * 40, 4)), wind_speed=np.ones((144 * 40, 4)))
    sizes = []

    def read(start, end):
        sizes.append(data.sel(time=slice(start, end)).sizes["time"] * 8)
        return data.sel(time=slice(start, end))

    span = data.indexes["time"][[0, -1]]
    export(read, tmp_path / "out.csv", provenance, *span)
    table = pd.read_csv(tmp_path / "out.csv")
    assert len(table) == len(table.drop_duplicates()) == 144 * 40 * 8
    assert max(sizes) <= 5000
