"""Zones, clock changes, stamps off the grid, finer data and counters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcweather.errors import InputError
from mcweather.flags import Check
from mcweather.sources.formats import delimited

RAIN = "precipitation_amount"
AUTUMN = pd.date_range("2024-10-26 23:30", "2024-10-27 02:20", freq="10min", tz="UTC")


def local(times, values=None):
    wall = times.tz_convert("Europe/Brussels").tz_localize(None)
    values = np.arange(len(times)) / 2 if values is None else values
    return [f"{time},a,{value}" for time, value in zip(wall, values, strict=True)]


def text(rows, name="temp"):
    return "\n".join([f"time,station,{name}", *rows]) + "\n"


def series(inputs, name="air_temperature"):
    return inputs.data[name].values[:, 0].tolist()


@pytest.mark.parametrize(
    "arrange",
    [
        list,
        reversed,
        lambda rows: sorted(rows, key=lambda row: row[:19]),
        lambda rows: np.repeat(rows, 2),
        lambda rows: rows * 2,
    ],
    ids=["as logged", "newest first", "sorted by stamp", "each row twice", "all of it twice"],
)
def test_the_repeated_hour_gives_twelve_slots(read, monkeypatch, arrange):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    found = read(text(arrange(local(AUTUMN))), timezone="Europe/Brussels")
    assert found.data.time.to_index().equals(AUTUMN.tz_localize(None))
    assert series(found) == (np.arange(len(AUTUMN)) / 2).tolist()


def test_a_later_file_corrects_the_repeated_hour(read, write):
    files = [write(text(local(AUTUMN)), "1.csv"), write(text(local(AUTUMN, np.arange(18) / 4)), "2.csv")]
    assert series(read(files, timezone="Europe/Brussels")) == (np.arange(18) / 4).tolist()


def test_the_repeated_hour_with_blanks_and_absent_rows(read):
    rows = local(AUTUMN, [1, 1, 1, *[""] * 6, *[2] * 9])
    found = read(text(rows[:10] + rows[11:]), timezone="Europe/Brussels")
    np.testing.assert_equal(series(found), [1, 1, 1, *[np.nan] * 6, 2, np.nan, *[2] * 7])


def test_the_repeated_hour_of_hourly_data(read):
    times = pd.date_range("2024-10-26 22:00", periods=6, freq="h", tz="UTC")
    assert series(read(text(local(times)), timezone="Europe/Brussels")) == [0, 0.5, 1, 1.5, 2, 2.5]


def test_one_pass_of_the_repeated_hour_is_not_guessed(read):
    rows = local(AUTUMN)
    found = read(text(rows[:3] + rows[9:]), timezone="Europe/Brussels")
    assert np.isnan(series(found)[3:15]).all()
    assert "6 values in the repeated hour" in found.notes[0]


def test_the_repeated_hour_without_a_zone_is_refused(read):
    with pytest.raises(InputError, match=r"hour from 2024-10-27 02:00 comes twice.*timezone = "):
        read(text(local(AUTUMN)))


def test_the_skipped_hour_suggests_a_fixed_offset(read, table):
    logged = table([1.5] * 12, start="2024-03-31 01:30")
    with pytest.raises(InputError, match=r'line 5: "2024-03-31 02:00:00".*does not exist in Europe/Brussels.*\+01:00'):
        read(logged, timezone="Europe/Brussels")
    assert read(logged, timezone="+01:00").data.time.to_index()[0] == pd.Timestamp("2024-03-31 00:30")


def test_files_in_two_zones_align(read, write):
    one = write(text(["2024-06-01T01:10+01:00,a,1", "2024-06-01T01:20+01:00,a,2"]), "one.csv")
    other = write(text(["2024-06-01T00:30Z,a,3", "2024-06-01T00:40Z,a,4"]), "other.csv")
    found = read([one, other], timezone="Asia/Tokyo")
    assert series(found) == [1, 2, 3, 4]
    assert found.data.time.to_index()[0] == pd.Timestamp("2024-06-01 00:10")


def test_a_column_named_utc_overrules_the_declared_zone_and_says_so(read):
    found = read("Time (UTC),station,temp\n2024-06-01 10:00,a,1\n", timezone="Europe/Brussels")
    assert found.data.time.dt.hour.item() == 10
    assert "overrules" in found.notes[0]


def test_a_column_named_local_needs_its_zone(read):
    with pytest.raises(InputError, match="not UTC"):
        read("time_local,station,temp\n2024-06-01 10:00,a,1\n")


def test_the_nearest_stamp_takes_the_slot(read):
    stamps = ["00:00:00", "00:09:59", "00:19:40", "00:20:03", "00:30:00", "00:40:00"]
    found = read(text(f"2024-06-01 {stamp},a,{value}" for value, stamp in enumerate(stamps)))
    assert series(found) == [0, 1, 3, 4, 5]
    assert found.notes[0].startswith("2 values had a stamp off the grid")
    assert found.notes[1].startswith("1 values were set aside")


@pytest.mark.parametrize("stray", ["1970-01-01 00:00", "2099-12-31 23:50", "2000-01-01 00:03", "9999-12-31 00:00"])
def test_a_stray_stamp_is_reported_and_set_aside(read, table, stray):
    found = read(table([1, 2, 3, 4]) + f"{stray},a,9\n")
    assert series(found) == [1, 2, 3, 4]
    assert ("stamp in the future" if stray > "2025" else f"stray stamp ({stray[:10]})") in found.notes[0]


def test_a_whole_file_from_a_reset_clock_is_set_aside(drop, table):
    folder = drop()
    assert folder.deliver("a.csv", table([1, 2], start="1970-01-01")) is None
    assert "2 rows were set aside" in folder.notes[0]


def test_too_long_a_span_is_refused(read):
    with pytest.raises(InputError, match="limit is 150 years"):
        read(text(f"{year}-01-01 00:{tens}0,a,1" for year in range(1861, 2020) for tens in range(3)))


def test_stamps_at_the_start_move_to_the_end(read, table):
    found = read(table([1, 2], start="2024-06-01 00:00"), stamps="start")
    assert found.data.time.dt.minute.values.tolist() == [10, 20]
    fine = read(table([0.1] * 10 + [0.2] * 10, RAIN, "2024-06-01 00:00", "1min"), stamps="start", step=10)
    assert series(fine, RAIN) == [1, 2]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        (RAIN, [0.1, 0.2, 0.3, 0, 0.4, None, 0.1, 0.1], [0.3, 0.3, np.nan, 0.2]),
        ("air_temperature", [1, 2, 3, 4, 5, None, 7, 8], [2, 4, np.nan, 8]),
        ("wind_speed", [1, 2, 3, 4, 5, 999], [1.5, 3.5, 999]),
        ("wind_speed_of_gust", [9, 2, 3, 4], [9, 4]),
        ("wind_from_direction", [350, 10, 80, 100], [0, 90]),
    ],
)
def test_finer_data_follows_its_variables_rule(read, table, name, values, expected):
    found = read(table(values, name, "2024-06-01 00:05", "5min"), step=10)
    np.testing.assert_equal(series(found, name), expected)


def test_a_logger_reprogrammed_to_a_finer_interval(read, table):
    before = table([1] * 288, RAIN)
    after = table([0.1] * 1440, RAIN, "2024-06-03 00:01", "1min").partition("\n")[2]
    assert series(read(before + after, step=10), RAIN) == [1] * 432


def test_hourly_totals_are_not_taken_for_one_steps(read, table):
    data = read(table([1.2, 0] * 12, RAIN, "2024-06-01 01:00", "h"), step=10).data
    assert (data[f"{RAIN}_qc"].values[::6] == Check.ACCUMULATED).all()


def test_a_rate_becomes_a_total_by_its_own_interval(read, table):
    found = read(table([6, 12, 0, 6], RAIN, "2024-06-01 00:05", "5min"), step=10, units={RAIN: "mm/h"})
    assert series(found, RAIN) == [1.5, 0.5]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(2, 58), max_size=3, unique=True), st.booleans(), st.randoms(), st.uuids())
def test_rain_does_not_depend_on_how_files_cut_it_or_arrive(drop, table, cuts, counter, random, name):
    amounts = np.arange(61) % 7 / 10
    header, *rows = table(
        (amounts.cumsum() if counter else amounts).round(1), RAIN, "2024-06-01 23:30", "1min"
    ).splitlines()
    files = np.split(np.array(rows), sorted(cuts))
    random.shuffle(files)
    folder = drop(str(name), counters=[RAIN] * counter, interval_minutes=1, units={RAIN: "mm"})
    for number, lines in enumerate(files):
        stored = folder.deliver(f"{number}.csv", "\n".join([header, *lines, ""]))
    np.testing.assert_allclose(stored["value"], amounts[1:].reshape(6, 10).sum(axis=1))
    assert not stored["qc"].any()


def test_an_interval_that_straddles_daily_files_needs_no_declaration(drop, table):
    folder = drop()
    folder.deliver("1.csv", table([0.1] * 19, RAIN, "2024-06-01 23:41", "1min"))
    stored = folder.deliver("2.csv", table([0.2] * 11, RAIN, "2024-06-02 00:00", "1min"))
    assert stored["value"].tolist() == [1, 1.1, 2]


def test_files_of_one_reading_each_show_their_interval_together(drop, table):
    folder = drop()
    for minute in range(5, 35, 5):
        stored = folder.deliver(f"{minute}.csv", table([0.1], RAIN, f"2024-06-01 00:{minute:02}"))
    assert stored["value"].tolist() == [0.2] * 3


@pytest.mark.parametrize(
    ("counts", "amounts"),
    [
        ([0, 0.2, 0.6, 0.6, 0, 0.4], [0.2, 0.4, 0, 0, 0.4]),
        ([7.4, 7.6, 0.2, 0.2], [0.2, 0.2, 0]),
        ([300, 299.9, 300, 300.1, 299.9, 300.3], [0, 0, 0.1, 0, 0.2]),
        ([500, 500.2, 120, 120.4], [0.2, np.nan, 0.4]),
        ([250, 250.2, 0, 250.6, 250.6], [0.2, np.nan, 0.4, 0]),
        ([5, 5.2, None, 0.4, 0.6], [0.2, np.nan, np.nan, 0.2]),
    ],
    ids=["reset", "reset in rain", "noise", "emptied", "dropout", "reset in an outage"],
)
def test_a_counter_gives_amounts(read, table, counts, amounts):
    np.testing.assert_equal(series(read(table(counts, RAIN), counters=RAIN), RAIN), [np.nan, *amounts])


def test_a_catch_up_total_is_marked_until_the_missing_file_arrives(drop, table):
    folder = drop(counters=RAIN)
    folder.deliver("1.csv", table([1, 1.2], RAIN, "2024-06-01 00:10"))
    stored = folder.deliver("3.csv", table([3, 3.5], RAIN, "2024-06-01 01:10"))
    assert stored[["value", "qc"]].to_numpy().tolist() == [[0.2, 0], [1.8, Check.ACCUMULATED], [0.5, 0]]
    stored = folder.deliver("2.csv", table([1.2, 2, 2, 2.6], RAIN, "2024-06-01 00:30"))
    assert stored["value"].tolist() == [0.2, 0, 0.8, 0, 0.6, 0.4, 0.5]
    assert not stored["qc"].any()


def test_overlapping_counter_files_count_nothing_twice(drop, table):
    counts, folder = np.arange(12) / 2, drop(counters=RAIN)
    folder.deliver("1.csv", table(counts[:8], RAIN))
    folder.deliver("2.csv", table(counts[4:], RAIN, "2024-06-01 00:50"))
    stored = folder.deliver("3.csv", table(counts[2:7], RAIN, "2024-06-01 00:30"))
    assert stored["value"].tolist() == [0.5] * 11


def test_an_undeclared_counter_is_refused(read, table):
    with pytest.raises(InputError, match=r"like a running counter.*counters = "):
        read(table((np.arange(100) // 9 / 5).round(1), RAIN))


def test_scattered_rain_reports_are_no_catch_up_totals(read):
    times = pd.Timestamp("2024-06-01") + pd.to_timedelta(np.cumsum(100 + 10 * np.arange(20)), unit="min")
    assert not read(text((f"{time},a,0.2" for time in times), RAIN), step=10).data[f"{RAIN}_qc"].any()
