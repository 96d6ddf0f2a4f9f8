from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import mcweather
from mcweather.core.faults import FAULTS, Fault, Kind, describe
from mcweather.core.observations import Observations
from mcweather.core.site_columns import SiteColumns
from mcweather.flags import SUSPECT, Check
from mcweather.outputs.netcdf import write_parts
from mcweather.outputs.provenance import Provenance
from mcweather.quality.checks import check
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES, Thresholds, Variable, variable_table

T, RH, P = "air_temperature", "relative_humidity", "air_pressure"
WIND, DIRECTION, RAIN, SUN = "wind_speed", "wind_from_direction", "precipitation_amount", "global_radiation"
DAY = timedelta(days=1)

pytestmark = pytest.mark.slow


@cache
def _truth(days, step, seed):
    return simulate(16, days, step_minutes=step, seed=seed, outages=False, faults=False).truth.transpose(
        "time", "station"
    )


def weather(*names, days=63, step=60, seed=0):
    """Sixteen sound stations, for a test to damage."""
    truth = _truth(days, step, seed)
    return truth[list(names or truth)].copy(deep=True)


def damage(data, name, first_day, last_day, reading, station=3):
    per_day = round(DAY / pd.Timedelta(data.time.values[1] - data.time.values[0]))
    rows = slice(round(first_day * per_day), round(last_day * per_day))
    data[name].values[rows, station] = reading(data[name].values[rows, station])
    return rows


def checked(data, stations=None, known=VARIABLES):
    return check(Observations.of(data, stations, known))


def nights(data, days):
    """Check a window of nine weeks up to each of these days, as the service does."""
    record, known = Observations.of(data), ()
    for day in days:
        window = check(replace(record.part(slice(max(day - 63, 0) * 24, day * 24)), faults=known))
        known = window.faults
        yield day, window


def stamp(data, row):
    return pd.Timestamp(data.time.values[row])


@pytest.mark.parametrize(("days", "step", "seed"), [(63, 60, 0), (63, 60, 1), (300, 60, 0), (28, 10, 0)])
def test_sound_weather_has_no_fault(days, step, seed):
    assert checked(weather(days=days, step=step, seed=seed)).faults == ()


@pytest.mark.parametrize(
    ("name", "reading", "kind", "size"),
    [
        (T, lambda true: true - 2, "offset", -2),
        (RH, lambda true: (true - 15).clip(1), "offset", -15),
        (P, lambda true: true + 1, "offset", 1),
        (WIND, lambda true: true * 3.6, "scale", 3.6),
        (WIND, lambda true: true / 2, "scale", 0.5),
        (SUN, lambda true: true * 0.6, "scale", 0.6),
        (DIRECTION, lambda true: (true - 40) % 360, "turned", -40),
        (DIRECTION, lambda true: (true + 170) % 360, "turned", 170),
    ],
)
def test_a_fault_is_named_sized_and_dated(name, reading, kind, size):
    data = weather()
    rows = damage(data, name, 40.3, 54.6, reading)
    found = checked(data[[name] if name == WIND else list(data)])
    (fault,) = (fault for fault in found.faults if fault.variable == name)
    assert (fault.station, fault.kind, fault.size) == ("S004", kind, pytest.approx(size, rel=0.2))
    assert max(abs(fault.start - stamp(data, rows.start)), abs(fault.end - stamp(data, rows.stop - 1))) < DAY
    stretch = (data.time >= pd.Timestamp(fault.start)) & (data.time <= pd.Timestamp(fault.end))
    assert ((found.series[name].qc[:, 3] & SUSPECT > 0) == stretch).all()
    calm = (data[WIND] == 0) & (data[name] % 360 == 0) & (name == DIRECTION)
    np.testing.assert_array_equal(found.series[name].raw, data[name].where(~calm))


@settings(max_examples=20)
@given(st.integers(0, 15), st.integers(24, 50), st.integers(4, 30), st.floats(2.5, 20), st.sampled_from([-1, 1]))
def test_any_plain_offset_is_flagged_whole_and_nothing_else(station, first, days, size, sign):
    data = weather(T, RH)
    rows = damage(data, T, first, first + days, lambda true: true + sign * size, station)
    found = checked(data)
    flagged = found.series[T].qc > 0
    assert flagged[rows, station].mean() > 0.9
    assert flagged.sum() - flagged[rows, station].sum() <= 24
    assert {(fault.station, fault.variable) for fault in found.faults} == {(found.ids[station], T)}


@pytest.mark.parametrize(("step", "every"), [(10, 1), (60, 3), (60, 24)])
def test_an_offset_is_found_at_any_step(step, every):
    data = weather(P, step=step)
    damage(data, P, 45, 63, lambda true: true + 1.5)
    record = Observations.of(data).part(slice(every - 1, None, every))
    flagged = check(replace(record, step_minutes=step * every)).series[P].qc > 0
    assert flagged[len(flagged) * 45 // 63 :, 3].all()
    assert flagged.sum() < len(flagged) * 19 / 63


def test_a_drift_is_dated_back_to_when_it_was_small():
    data = weather(T, RH)
    rows = damage(data, T, 35, 63, lambda true: true + np.linspace(0, 3, len(true)))
    (fault,) = checked(data).faults
    assert (fault.kind, fault.size, fault.end) == ("drift", pytest.approx(3, abs=0.5), stamp(data, -1))
    assert abs(fault.start - stamp(data, rows.start)) < 5 * DAY


def test_faults_side_by_side_are_not_blamed_on_their_neighbours():
    data = weather(P)
    for station, size in {0: 9, 5: 2, 9: -1.5}.items():
        damage(data, P, 45, 63, lambda true, size=size: true + size, station)
    assert {fault.station: round(2 * fault.size) / 2 for fault in checked(data).faults} == {
        "S001": 9,
        "S006": 2,
        "S010": -1.5,
    }


def test_weeks_of_warm_dry_air_in_one_valley_are_weather():
    data = weather(T, RH)
    rng = np.random.default_rng(0)
    for first, last in [(5, 7), (14, 15), (22, 25), (44, 53)]:
        strength = rng.uniform(0.5, 1.5, 24 * (last - first))
        damage(data, T, first, last, lambda true, strength=strength: true + 3 * strength)
        damage(data, RH, first, last, lambda true, strength=strength: true - 15 * strength)
    assert checked(data).faults == ()


def test_a_cold_pool_that_builds_up_over_a_night_is_weather():
    data = weather(T, days=28)
    damage(data, T, 20, 21, lambda true: true - 14 * np.sin(np.linspace(0, np.pi, len(true))))
    assert checked(data).faults == ()


@pytest.mark.parametrize(
    ("name", "reading", "size"),
    [
        (T, lambda true: true + 10, 10),
        (RH, lambda true: true / 3, -50),
        (WIND, lambda true: true * 5, 5),
        (SUN, lambda true: true / 8, 1 / 8),
        (DIRECTION, lambda true: (true + 120) % 360, 120),
        (RAIN, lambda true: true * 10, 10),
    ],
)
def test_a_sensor_that_was_never_right_shows_against_the_others(name, reading, size):
    data = weather(name, days=120).assign_coords(altitude=("station", np.zeros(16)))
    damage(data, name, 0, 120, reading)
    (fault,) = checked(data).faults
    assert (fault.station, fault.size) == ("S004", pytest.approx(size, rel=0.3))
    assert fault.end - fault.start > 110 * DAY


def test_sun_above_the_fog_is_weather_and_twice_the_sun_is_not():
    data = weather(SUN)
    damage(data, SUN, 45, 55, lambda true: true * 0.3, station=np.arange(16) != 3)
    assert not [fault for fault in checked(data).faults if fault.station == "S004"]
    damage(data := weather(SUN), SUN, 45, 55, lambda true: true * 1.9)
    assert [(fault.station, fault.kind) for fault in checked(data).faults] == [("S004", "scale")]


def test_a_lone_pyranometer_is_judged_against_the_sun():
    data = weather(SUN).isel(station=[3])
    assert checked(data).faults == ()
    assert [fault.kind for fault in checked(data / 4).faults] == ["scale"]


@pytest.mark.parametrize("wrong", [(0, 35), (18, 63)])
def test_of_two_levels_the_one_that_agrees_with_the_others_is_sound(wrong):
    data = weather(RH).assign_coords(altitude=("station", np.zeros(16)))
    rows = damage(data, RH, *wrong, lambda true: true - 20)
    flagged = checked(data).series[RH].qc[:, 3] > 0
    assert flagged[rows].mean() > 0.95
    assert flagged.sum() - flagged[rows].sum() < 24


def test_a_blocked_gauge_is_suspect_while_it_rains_nearby():
    data = weather(RAIN, days=120)
    truth = data[RAIN].values.copy()
    rows = damage(data, RAIN, 75, 120, np.zeros_like)
    found = checked(data)
    (fault,), flagged = found.faults, found.series[RAIN].qc[:, 3] > 0
    assert (fault.kind, fault.end) == ("blocked", stamp(data, -1))
    assert fault.size == pytest.approx(truth[rows, 3].sum(), rel=0.5)
    assert truth[flagged, 3].sum() > 0.95 * truth[rows, 3].sum()
    assert flagged[rows].mean() < 0.6


def test_a_gauge_that_counts_in_dry_weather_is_found_and_a_shower_is_not():
    data = weather(RAIN)
    dry = np.flatnonzero(data[RAIN].values.reshape(63, -1).sum(1) == 0)
    data[RAIN].values[24 * dry[0] + 15, 5] = 30
    damage(data, RAIN, 35, 63, lambda true: true + 0.2)
    assert [(fault.station, fault.kind) for fault in checked(data).faults] == [("S004", "false_counts")]


@pytest.mark.parametrize("hours", [-6, -2, 3, 12])
def test_a_wrong_clock_makes_all_of_a_station_suspect(hours):
    data = weather(T, RH, P, SUN, RAIN)
    for name in data:
        data[name].values[960:1300, 3] = data[name].values[960 - hours : 1300 - hours, 3].copy()
    faults = checked(data).faults
    assert sorted(fault.variable for fault in faults) == sorted(data)
    for fault in faults:
        assert (fault.station, fault.kind, fault.size) == ("S004", "clock", hours)
        assert max(abs(fault.start - stamp(data, 960)), abs(fault.end - stamp(data, 1299))) < DAY


@pytest.mark.parametrize(("stations", "kinds"), [([3], ["wild"]), (slice(None), [])])
def test_a_last_value_is_wild_unless_the_neighbours_leap_too(stations, kinds):
    data = weather(T, days=28, step=10)
    data[T].values[-1, stations] -= 9
    found = checked(data)
    assert [fault.kind for fault in found.faults] == kinds
    assert np.count_nonzero(found.series[T].qc) == len(kinds)


def test_own_variables_are_searched_by_their_own_thresholds():
    data = weather(P).rename({P: "level"})
    damage(data, "level", 45, 63, lambda true: true + 1)
    for checks, count in [(Thresholds(offset=0.5), 1), (Thresholds(offset=2), 0), (Thresholds(), 0)]:
        assert len(checked(data, known=variable_table([Variable(name="level", checks=checks)])).faults) == count


@pytest.mark.parametrize("limits", [{"ratio": 1}, {"ratio": 2, "offset": 1}, {"ratio": 2, "climate": 0.5}])
def test_thresholds_that_contradict_are_refused(limits):
    with pytest.raises(ValueError, match="ratio"):
        Thresholds(**limits)


@pytest.mark.parametrize(
    ("name", "reading", "every"),
    [
        (T, lambda true: true + 2, 1),
        (WIND, lambda true: true / 2, 3),
        (DIRECTION, lambda true: (true + 60) % 360, 3),
        (RAIN, np.zeros_like, 3),
    ],
)
def test_a_fault_of_six_months_keeps_its_start_until_it_is_repaired(name, reading, every):
    data = weather(name, days=300)
    rows = damage(data, name, 50.5, 230.5, reading)
    slack, starts = (14 if name == RAIN else 1) * DAY, set()
    for day, window in nights(data, range(48, 300, every)):
        assert len(window.faults) <= 1
        if 85 <= day <= 230:
            (fault,) = window.faults
            starts.add(fault.start)
            assert fault.end == stamp(data, 24 * day - 1)
            assert name == RAIN or (window.series[name].qc[-168:, 3] & Check.NEIGHBOURS).all()
        if day >= 240:
            assert all(abs(fault.end - stamp(data, rows.stop)) < slack for fault in window.faults)
            assert not window.series[name].qc[-168:].any()
    assert len(starts) == 1
    assert abs(starts.pop() - stamp(data, rows.start)) < slack


def test_a_fault_that_fades_over_months_ends():
    data = weather(P, days=300)
    damage(data, P, 50, 250, lambda true: true + np.linspace(2, 0, len(true)))
    flagged = {day: window.series[P].qc[-1, 3] > 0 for day, window in nights(data, range(54, 300, 3))}
    assert all(found for day, found in flagged.items() if day < 180)
    assert not any(found for day, found in flagged.items() if day > 250)


def test_a_fault_that_fills_most_of_a_long_record_is_one_fault():
    data = weather(T, RH, days=300)
    rows = damage(data, T, 70, 280, lambda true: true - 2)
    (fault,) = checked(data).faults
    assert max(abs(fault.start - stamp(data, rows.start)), abs(fault.end - stamp(data, rows.stop))) < DAY


@pytest.mark.parametrize("rows", [slice(200, None), slice(413, 1400), slice(None, 1250)])
def test_a_fault_depends_little_on_the_window(rows):
    data = weather(T, RH)
    damage(data, T, 40, 48, lambda true: true + 2)
    (whole,), (part,) = checked(data).faults, checked(data.isel(time=rows)).faults
    assert max(abs(whole.start - part.start), abs(whole.end - part.end)) <= DAY / 8
    assert part.size == pytest.approx(whole.size, abs=0.2)


@pytest.mark.parametrize(
    ("name", "first", "reading"),
    [
        (P, 20, lambda true: true + 2),
        (WIND, 0, lambda true: true * 5),
        (T, 20, lambda true: np.roll(true, 4)),
        (RAIN, 10, np.zeros_like),
        (RAIN, 0, lambda true: true * 10),
    ],
)
def test_a_known_fault_is_dropped_once_its_readings_are_corrected(name, first, reading):
    sound = weather(name, days=120).assign_coords(altitude=("station", np.zeros(16)))
    damage(data := sound.copy(deep=True), name, first, first + 60 if first else 120, reading)
    known = checked(data).faults
    assert len(known) == 1
    assert [fault.start for fault in check(replace(Observations.of(data), faults=known)).faults] == [known[0].start]
    assert check(replace(Observations.of(sound), faults=known)).faults == ()


def test_a_reinstated_stretch_is_no_fault():
    data = weather(P)
    damage(data, P, 40, 63, lambda true: true + 2)
    record = Observations.of(data)
    record.series[P].qc[900:1200, 3] = Check.REINSTATED
    found = check(record)
    assert [fault.start for fault in found.faults] == [stamp(data, 1200)]
    assert found.series[P].usable[:1200].all()
    record.series[P].qc[1200:, 3] = Check.REINSTATED
    assert check(replace(record, faults=found.faults)).faults == ()


def test_faults_survive_a_hand_over_and_reach_the_result_of_their_period():
    data = weather(P, T)
    damage(data, P, 40, 50, lambda true: true + 2)
    found = checked(data)
    assert Observations.restored(found.to_dataset(), found.stations, VARIABLES).faults == found.faults
    table = mcweather.sensor_faults(mcweather.fill(data, start="2025-05-15", method="linear"))
    assert list(table) == ["station", "variable", "kind", "start", "end", "size", "description"]
    assert table.description.tolist() == ["read 2.0 hPa high from 11 May to 21 May"]
    for elsewhere in ({"start": "2025-05-25"}, {"variables": [T]}):
        none = mcweather.sensor_faults(mcweather.fill(data, method="linear", **elsewhere))
        assert none.empty
        assert none.dtypes.equals(table.dtypes)


def test_faults_are_read_from_a_file_that_keeps_their_attribute(tmp_path):
    data = weather(P)
    damage(data, P, 40, 63, lambda true: true + 2)
    result = mcweather.fill(data, method="linear")
    write_parts(result, tmp_path / "filled.nc", Provenance(), {FAULTS: result.attrs[FAULTS]})
    table = mcweather.sensor_faults(xr.load_dataset(tmp_path / "filled.nc"))
    assert table.description.str.fullmatch(r"reads 2\.. hPa high since 11 May").tolist() == [True]
    assert table.equals(mcweather.sensor_faults(result))


@pytest.mark.parametrize(
    ("name", "kind", "size", "words"),
    [
        (T, Kind.DRIFT, 2.04, "has drifted to 2.0 °C high since 30 December 2023"),
        (WIND, Kind.SCALE, 3.5, "reads 3.5 times what it should (in km/h?) since 30 December 2023"),
        (SUN, Kind.SCALE, 0.6, "reads 60% of what it should since 30 December 2023"),
        (DIRECTION, Kind.TURNED, -40, "is turned 40° anticlockwise since 30 December 2023"),
        (RH, Kind.CLOCK, 2, "is stamped 2 h too late since 30 December 2023"),
        (T, Kind.WILD, -11.5, "ends with a reading 12 °C too low on 9 January at 00:00 UTC"),
    ],
)
def test_a_fault_in_words(name, kind, size, words):
    fault = Fault("A", name, kind, datetime(2023, 12, 30), datetime(2024, 1, 9), size)
    assert describe(fault, VARIABLES[name], fault.end) == words


def periods(data, **second):
    """A station list in which S004 is closed from 1 to 11 May."""
    table = data[["lat", "lon", "altitude"]].to_dataframe()[["lat", "lon", "altitude"]].reset_index()
    reopened = table[table.station == "S004"].assign(start="2025-05-11", **second)
    return pd.concat([table.assign(end=np.where(table.station == "S004", "2025-05-01", None)), reopened])


def test_readings_out_of_service_are_kept_and_suspect_and_teach_nothing():
    data = weather(T)
    closed = ((data.time >= pd.Timestamp("2025-05-01")) & (data.time < pd.Timestamp("2025-05-11"))).values
    data[T].values[closed, 3] = 21 + np.arange(closed.sum()) % 3
    found = checked(data, periods(data))
    assert (found.series[T].qc[:, 3] == closed * Check.OUT_OF_SERVICE).all()
    assert found.series[T].kept.all()
    assert (found.series[T].usable[:, 3] == ~closed).all()
    assert found.faults == ()


@pytest.mark.parametrize(("second", "sites", "faults"), [({}, 16, 1), ({"altitude": 900}, 17, 0)])
def test_a_logger_swap_keeps_what_was_learned_and_a_move_does_not(second, sites, faults):
    data = weather(P)
    damage(data, P, 39.95, 63, lambda true: true + 2)
    found = checked(data, periods(data, **second))
    assert (len(SiteColumns.of(found).sites), len(found.faults)) == (sites, faults)


def test_the_sensors_of_pernambuco_that_were_never_right(shared):
    found = checked(xr.load_dataset(shared / "networks/years/pernambuco_2020.nc"))
    for station, name in [("A329", RH), ("A357", SUN)]:
        series = found.series[name].part(columns=list(found.ids).index(station))
        assert (series.qc[series.raw > 0] > 0).mean() > 0.95


def test_the_wind_of_an_island_is_no_wrong_unit(shared):
    data = xr.load_dataset(shared / "networks/singapore.nc")[[WIND]].sel(time=slice("2017-02-24", "2017-04-27"))
    assert not [fault for fault in checked(data).faults if fault.station == "S102"]


def test_three_validated_years_pass(shared):
    series = checked(xr.load_dataset(shared / "networks/years/netherlands_years.nc")).series.values()
    assert sum(np.count_nonzero(one.qc) for one in series) < 1e-3 * sum(np.isfinite(one.raw).sum() for one in series)
