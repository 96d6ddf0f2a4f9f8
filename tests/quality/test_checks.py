import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

from mcweather.core.series import Series
from mcweather.core.sites import Sites
from mcweather.core.solar import clear_sky
from mcweather.flags import GIVEN, REJECTING, SUSPECT, Check
from mcweather.quality.checks import run_checks
from mcweather.variables import VARIABLES, Thresholds, Variable, variable_table

T, RH, DEW, P = "air_temperature", "relative_humidity", "dew_point_temperature", "air_pressure"
WIND, GUST, DIRECTION = "wind_speed", "wind_speed_of_gust", "wind_from_direction"
RAIN, SUN = "precipitation_amount", "global_radiation"
every_step = pytest.mark.parametrize("step", [1, 10, 60])


class Weather(dict):
    """A sound network's matrices by variable, for a test to damage."""

    def __init__(self, step=10, stations=8, days=8, only=None, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.step = step
        self.times = pd.date_range("2024-06-01", periods=days * 1440 // step, freq=f"{step}min").to_numpy()
        self.sites = Sites(*rng.uniform([50.5, 4, 0], [51, 4.8, 150], (stations, 3)).T.copy())
        day = np.sin(2 * np.pi * (np.arange(len(self.times)) * step / 1440 - 0.375))[:, None]

        def wander(common, own):
            keep = np.exp(-step / np.array([1440, 120]))
            noise = rng.normal(size=(len(self.times), stations + 1))
            slow, quick = (lfilter([np.sqrt(1 - k**2)], [1, -k], noise, axis=0) for k in keep)
            return common * slow[:, :1] + own * quick[:, 1:]

        temperature = 14 + 5 * day + wander(2, 0.5) + rng.normal(size=stations)
        wind = np.abs(5 + day + wander(1, 0.8))
        everything = {
            T: temperature.round(1),
            RH: np.clip(70 - 15 * day + wander(5, 3), 0, 100).round(),
            DEW: (temperature - 5 - 3 * day).round(1),
            P: (1005 + wander(6, 0.2) - self.sites.altitude / 8).round(1),
            WIND: wind.round(1),
            GUST: (1.5 * wind).round(1),
            DIRECTION: (wander(50, 15) % 360).round(),
            RAIN: np.maximum(wander(1, 0.5) - 1.5, 0).round(1),
            SUN: (clear_sky(self.times, self.sites, step) * np.clip(0.7 + wander(0.2, 0.1), 0.1, 1.1)).round(),
        }
        super().__init__({name: everything[name] for name in only or everything})

    def hours(self, first, length):
        return slice(round(first * 60 / self.step), round((first + length) * 60 / self.step))

    def freeze(self, rows, stations=slice(None), names=None):
        for name in names or self:
            self[name][rows, stations] = self[name][rows.start - 1, stations]

    def check(self, given=None, table=VARIABLES):
        return checked(self, given or {}, table, self.sites, self.times, self.step)

    def flagged(self):
        return {name for name, bits in self.check().items() if bits.any()}


def assert_only(bits, check, rows, stations=slice(None), *, slack=0):
    """All of these readings have the bit, and none more than `slack` rows away has any."""
    assert (bits[rows, stations] & check).all()
    others = bits.copy()
    others[max(rows.start - slack, 0) : rows.stop + slack, stations] = 0
    assert not others.any()


@every_step
@pytest.mark.parametrize("stations", [1, 2, 8])
def test_sound_weather_passes(step, stations):
    assert not Weather(step, stations).flagged()


def test_999_is_impossible_as_a_temperature_and_not_as_a_pressure():
    weather = Weather(only=[T, P])
    weather[P] += 999 - weather[P][100, 0]
    weather[T][100, 0] = weather[P][100, 0] = 999
    qc = weather.check()
    assert_only(qc[T], Check.RANGE, slice(100, 101), 0)
    assert not qc[P].any()


@pytest.mark.parametrize(("name", "value"), [(RH, 101), (SUN, -2), (RAIN, -0.1), (DIRECTION, 360), (WIND, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_overshoots_pass(name, value, dtype):
    weather = Weather(only=[name])
    weather[name] = weather[name].astype(dtype)
    weather[name][weather.hours(25, 1), 0] = value
    assert not weather.flagged()


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_a_variable_without_limits_still_rejects_infinity(value):
    weather = Weather(only=[T])
    weather[T][5, 0] = value
    assert_only(weather.check(table={T: Variable(name=T)})[T], Check.RANGE, slice(5, 6), 0)


def test_a_category_must_be_in_the_list_and_may_last():
    weather = Weather(only=[T])
    weather["ground"] = np.ones_like(weather[T])
    weather["ground"][3:6, 0] = [2, 0.5, -1]
    table = variable_table([Variable(name="ground", kind="categorical", categories=("dry", "wet"))])
    assert_only(weather.check(table=table)["ground"], Check.RANGE, slice(3, 6), 0)


def test_own_variables_are_checked_by_their_own_thresholds():
    weather = Weather(only=[T])
    weather["soil"] = weather.pop(T)
    weather["soil"][50, 1] += 5
    table = variable_table([Variable(name="soil", checks=Thresholds(spike=2))])
    assert_only(weather.check(table=table)["soil"], Check.SPIKE, slice(50, 51), 1)
    assert not weather.check(table={"soil": Variable(name="soil")})["soil"].any()


def test_given_bits_are_kept_and_stale_ones_are_not():
    weather = Weather(only=[T])
    weather[T][10, 0] += 30
    bits = np.zeros(weather[T].shape, np.uint16)
    bits[9:13, 0] = [Check.PROVIDER_SUSPECT, Check.EXCLUDED, Check.FROZEN, Check.REINSTATED]
    assert (weather.check({T: bits})[T] == bits & GIVEN).all()


@every_step
@pytest.mark.parametrize("stations", [1, 8])
def test_a_spike_is_suspect_and_the_readings_around_it_are_not(step, stations):
    weather = Weather(step, stations, only=[T])
    weather[T][100, 0] += 20
    assert_only(weather.check()[T], Check.SPIKE, slice(100, 101), 0)


def test_a_spike_of_three_readings_beside_a_hole():
    weather = Weather(stations=1, only=[T])
    weather[T][100:103] -= 9
    weather[T][[99, 103]] = np.nan
    assert_only(weather.check()[T], Check.SPIKE, slice(100, 103))


def test_a_step_is_suspect_but_not_across_a_long_gap():
    weather = Weather(stations=1, only=[T])
    weather[T][100:] += 20
    assert_only(weather.check()[T], Check.STEP, slice(100, 101))
    weather[T][80:100] = np.nan
    assert not weather.flagged()


def test_a_lone_sensor_is_suspect_from_its_jump_to_the_jump_back():
    weather = Weather(stations=1, only=[T])
    weather[T][100:130] -= 40
    assert_only(weather.check()[T], Check.STEP, slice(100, 130))


@pytest.mark.parametrize("step", [10, 60])
def test_foehn_in_one_valley_passes(step):
    weather = Weather(step, only=[T, RH, WIND])
    foehn = weather.hours(70, 14)
    weather[T][foehn, 0] += 10
    weather[RH][foehn, 0] = (weather[RH][foehn, 0] * 0.4).round()
    weather[WIND][foehn, 0] += 10
    assert not weather.flagged()


def test_a_gust_front_with_a_cloudburst_passes():
    weather = Weather()
    for name, change in {T: -8, DEW: -5, WIND: 14, GUST: 28, P: 2, RAIN: 25}.items():
        weather[name][380:383, :2] += change * np.array([[1], [0.7], [0.3]])
    assert not weather.flagged()


@every_step
@pytest.mark.parametrize("stations", [0, slice(None)])
@pytest.mark.parametrize(
    ("held", "hours"),
    [({RH: 100}, 48), ({RH: 97}, 24), ({WIND: 0, GUST: 0, DIRECTION: 0}, 20), ({RAIN: 0}, 140)],
    ids=["fog", "fog on an old hygrometer", "calm", "dry spell"],
)
def test_weather_at_rest_passes(step, stations, held, hours):
    weather = Weather(step)
    for name, value in held.items():
        weather[name][weather.hours(48, hours), stations] = value
    assert not weather.flagged()


@every_step
def test_melting_snow_passes(step):
    weather = Weather(step, only=[T, RH])
    weather[T] = ((weather[T] - 14) / 3).round(1)
    weather[T][weather.hours(48, 24), 0] = 0
    weather[RH][weather.hours(48, 24), 0] = 100
    assert not weather.flagged()


@every_step
@pytest.mark.parametrize("stations", [1, 8])
def test_whole_number_sensors_in_dull_weather_pass(step, stations):
    weather = Weather(step, stations, only=[T, RH, P])
    for name in weather:
        weather[name] = (weather[name].mean() + (weather[name] - weather[name].mean()) / 8).round()
    assert not weather.flagged()


@every_step
def test_a_coarse_vane_in_a_trade_wind_passes(step):
    weather = Weather(step, only=[WIND, DIRECTION])
    weather[DIRECTION][:] = weather.rng.normal(0, 25, weather[DIRECTION].shape).round() % 360
    weather[DIRECTION][:, 0] = 0
    weather[DIRECTION][weather.hours(24, 2), 0] = weather[DIRECTION][weather.hours(60, 2), 0] = 45
    assert not (weather.check()[DIRECTION][weather.hours(0, 60)] & REJECTING).any()


@every_step
@pytest.mark.parametrize("name", [T, RH, DEW, P, WIND, GUST, DIRECTION, SUN])
def test_a_sensor_frozen_for_a_day_is_rejected_from_its_second_reading(step, name):
    weather = Weather(step, only=[name])
    day = weather.hours(61, 24)
    weather[name][day.start - 1, 2] += 0.05  # so that the run begins and ends exactly here
    weather.freeze(day, 2)
    assert_only(weather.check()[name], Check.FROZEN, day, 2)


@pytest.mark.parametrize(("name", "hours"), [(T, 24), (WIND, 72), (SUN, 48)])
def test_a_dead_sensor_that_reads_zero_is_no_rest(name, hours):
    weather = Weather(only=[name])
    dead = weather.hours(60, hours)
    weather[name][dead, 2] = 0
    assert_only(weather.check()[name], Check.FROZEN, slice(dead.start + 1, dead.stop), 2, slack=1)


def test_a_sensor_frozen_from_first_to_last_is_rejected():
    weather = Weather(days=2, only=[T])
    weather[T][:, 3] = 12
    assert_only(weather.check()[T], Check.FROZEN, slice(1, len(weather.times)), 3, slack=1)


def test_a_lone_sensor_is_given_longer():
    weather = Weather(stations=1, only=[T])
    weather.freeze(weather.hours(60, 10))
    assert not (weather.check()[T] & REJECTING).any()
    weather.freeze(weather.hours(60, 24))
    assert_only(weather.check()[T], Check.FROZEN, weather.hours(60, 24), slack=2)


@pytest.mark.parametrize(("step", "hours"), [(1, 3), (10, 2), (60, 5)])
@pytest.mark.parametrize("stations", [1, 8])
def test_a_frozen_station_is_rejected_in_every_variable(step, hours, stations):
    weather = Weather(step, stations)
    frozen = weather.hours(72, hours)
    weather.freeze(frozen, 0)
    for bits in weather.check().values():
        assert_only(bits & REJECTING, Check.FROZEN, frozen, 0)


@every_step
@pytest.mark.parametrize("names", [[T], [T, RH, P, WIND, DIRECTION]])
def test_a_frozen_network_is_rejected(step, names):
    weather = Weather(step)
    frozen = weather.hours(60, 6)
    weather.freeze(frozen, names=names)
    for name, bits in weather.check().items():
        if name in names:
            assert_only(bits & REJECTING, Check.FROZEN, frozen, slack=15 // step + 1)
        else:
            assert not (bits & REJECTING).any()


def test_freezes_are_found_among_empty_instants():
    weather = Weather(only=[T])
    weather.freeze(weather.hours(30, 24), 1)
    weather.freeze(weather.hours(100, 12))
    weather[T][weather.rng.random(len(weather.times)) < 0.6] = np.nan
    frozen = weather.check()[T] & Check.FROZEN > 0
    for rows, stations in [(weather.hours(32, 22), 1), (weather.hours(102, 10), slice(None))]:
        assert (frozen[rows, stations] == np.isfinite(weather[T][rows, stations])).all()


@every_step
@pytest.mark.parametrize(("name", "offset"), [(T, 4), (T, -4), (RH, -35), (P, 4), (DIRECTION, 120)])
def test_an_offset_sensor_is_suspect_and_its_neighbours_are_not(step, name, offset):
    weather = Weather(step, days=14, only=[name, WIND])
    wrong = weather.hours(100, 48)
    weather[name][wrong, 4] += offset
    if name == DIRECTION:
        weather[name] %= 360
    assert_only(weather.check()[name], SUSPECT, wrong, 4, slack=120 // step)


@pytest.mark.parametrize(("stations", "bad"), [(3, [0]), (8, [0, 1])])
def test_a_minority_is_suspect_up_to_the_last_reading(stations, bad):
    weather = Weather(stations=stations, only=[T])
    wrong = weather.hours(162, 30)
    weather[T][wrong, bad] += 5
    assert_only(weather.check()[T], Check.NEIGHBOURS, wrong, bad, slack=12)


def test_of_two_stations_neither_is_blamed():
    weather = Weather(stations=2, only=[T])
    weather[T][weather.hours(100, 48), 0] += 5
    assert not weather.flagged()


@pytest.mark.parametrize("unlocated", [slice(0, 1), slice(None)])
def test_stations_without_coordinates_are_checked_against_those_they_resemble(unlocated):
    weather = Weather(stations=30, only=[T])
    weather.sites.lat[unlocated] = np.nan
    weather[T][weather.hours(100, 30), 0] += 5
    assert_only(weather.check()[T], Check.NEIGHBOURS, weather.hours(100, 30), 0, slack=12)


@pytest.mark.parametrize(("colder", "altitude"), [(15, 2200), (15, np.nan), (3, 50)])
def test_a_summit_or_a_hollow_that_is_always_colder_passes(colder, altitude):
    weather = Weather(only=[T])
    weather[T][:, 0] -= colder
    weather.sites.altitude[0] = altitude
    assert not weather.flagged()


def test_drift_is_suspect_once_it_matters():
    weather = Weather(days=21, only=[T])
    weather[T][-720:, 0] += np.linspace(0, 8, 720)
    assert_only(weather.check()[T], Check.NEIGHBOURS, slice(len(weather.times) - 480, len(weather.times)), 0, slack=240)


@every_step
def test_a_noisy_sensor_is_suspect(step):
    weather = Weather(step, only=[T])
    noisy = weather.hours(60, 72)
    weather[T][noisy, 0] += weather.rng.normal(0, 3, noisy.stop - noisy.start)
    bits = weather.check()[T]
    assert (bits[noisy, 0] & SUSPECT > 0).mean() > 0.8
    assert not bits[:, 1:].any()
    assert not (bits & REJECTING).any()


@every_step
def test_a_hygrometer_that_drops_to_zero_is_not_learned_from(step):
    weather = Weather(step, only=[T, RH])
    dead = weather.hours(72, 4)
    weather[RH][dead, 0] = 0
    qc = weather.check()
    assert_only(qc[RH], SUSPECT | REJECTING, dead, 0, slack=120 // step)
    assert not qc[T].any()


def test_contradictions_between_instruments():
    weather = Weather()
    weather[DEW][100:103, 0] = weather[T][100:103, 0] + 1.5
    weather[DEW][200, 0] = weather[T][200, 0] + 0.2
    weather[GUST][300, 1] = weather[WIND][300, 1] - 1
    qc = {name: bits & Check.INCONSISTENT for name, bits in weather.check().items()}
    assert_only(qc[DEW], Check.INCONSISTENT, slice(100, 103), 0)
    assert_only(qc[GUST], Check.INCONSISTENT, slice(300, 301), 1)
    assert_only(qc[WIND], Check.INCONSISTENT, slice(300, 301), 1)
    assert not qc[T].any()


def test_a_broken_thermometer_casts_no_doubt_on_the_dew_point():
    weather = Weather()
    weather[T][100, 0] = -40
    assert weather.flagged() == {T}


def test_sunlight_at_night_is_suspect():
    weather = Weather(only=[SUN])
    weather[SUN][weather.hours(24, 1), 0] = 200
    assert_only(weather.check()[SUN], Check.INCONSISTENT, weather.hours(24, 1), 0)


def test_flags_depend_little_on_the_history_given():
    weather = Weather(days=42, only=[T, RH])
    weather[T][-800:-600, 0] += 5
    weather[T][-300, 1] += 9
    weather.freeze(slice(len(weather.times) - 500, len(weather.times) - 350), 2, [T])
    whole = weather.check()[T][-1008:]
    weather.update({name: matrix[-1008:] for name, matrix in weather.items()})
    weather.times = weather.times[-1008:]
    assert whole[:, :3].any(0).all()
    assert (weather.check()[T] != whole).sum() <= 6


readings = st.sampled_from([np.nan, np.inf, -999.0, -5.0, 0.0, 0.1, 12.0, 55.0, 100.0, 350.0, 1000.0])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(arrays(float, st.tuples(st.integers(0, 90), st.integers(0, 5)), elements=readings), st.sampled_from([1, 10, 60]))
def test_any_input_is_left_untouched_and_only_its_readings_are_flagged(matrix, step):
    times = pd.date_range("2024-01-01", periods=len(matrix), freq=f"{step}min").to_numpy()
    values = {name: matrix.copy() for name in VARIABLES}
    qc = checked(values, {}, VARIABLES, Sites(*np.ones((3, matrix.shape[1]))), times, step)
    for name, bits in qc.items():
        np.testing.assert_array_equal(values[name], matrix)
        assert (bits.shape, bits.dtype) == (matrix.shape, np.uint16)
        assert not bits[np.isnan(matrix)].any()
        low, high = VARIABLES[name].possible
        assert ((bits & Check.RANGE > 0) == ((matrix < low) | (matrix > high))).all()


def check_file(path):
    data = xr.load_dataset(path).transpose("time", "station")
    sites = Sites(*(data[name].values.astype(float) for name in ("lat", "lon", "altitude")))
    step = (data.time.values[1] - data.time.values[0]) / np.timedelta64(1, "m")
    return data, checked({name: data[name].values for name in data}, {}, VARIABLES, sites, data.time.values, step)


def test_the_freezes_of_ghent(shared):
    data, qc = check_file(shared / "networks/ghent.nc")
    still = np.all([data[name].diff("time") == 0 for name in data], axis=0)
    edges = np.flatnonzero(np.diff(np.r_[False, still.all(1), False])).reshape(-1, 2) + 1
    freezes = [slice(first, stop) for first, stop in edges if stop - first > 12]
    assert len(freezes) == 4
    for rows in freezes:
        assert all((bits[rows] & Check.FROZEN).all() for bits in qc.values())
    vlinder05 = list(data.station.values).index("vlinder05")
    assert (qc[T][1808:3538, vlinder05] & Check.FROZEN).all()
    assert (qc[T][1:][~still] > 0).mean() < 1e-3


# What plots show to be broken: a barometer that sags and jumps back, a gauge that never counts, a vane that is
# 120° off, and three hygrometers.
BROKEN = {
    "netherlands": {P: ["06270"], RH: ["06204"]},
    "singapore": {RAIN: ["S24B"], DIRECTION: ["S60"], RH: ["S24", "S24B"]},
}


@pytest.mark.parametrize("name", ["brittany", "netherlands", "singapore", "switzerland"])
def test_real_networks_raise_few_alarms(shared, name):
    data, qc = check_file(shared / f"networks/{name}.nc")
    assert np.count_nonzero(qc[T] & REJECTING) < 1e-4 * data[T].count()
    for variable, bits in qc.items():
        sound = ~data.station.isin(BROKEN.get(name, {}).get(variable, [])).values
        assert np.count_nonzero(bits[:, sound]) < 2e-3 * data[variable].count()


def checked(values, given, known, *where):
    series = {
        name: Series(known[name], matrix, given.get(name, np.zeros(matrix.shape, np.uint16)))
        for name, matrix in values.items()
    }
    return run_checks(series, *where)
