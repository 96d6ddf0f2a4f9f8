"""Dates and times as people write them, as milliseconds from 1970."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mcweather.core.arrays import Floats, Ints, Mask
from mcweather.core.messages import quote
from mcweather.core.steps import DAY_MS, HOUR_MS, MINUTE_MS, NO_TIME, SECOND_MS
from mcweather.errors import InputError, Setting
from mcweather.sources.formats.table import is_text

# Day 0 of a spreadsheet's serial dates.
SERIAL_ORIGIN = -25_569
MONTH_NAMES = (
    "jan ene gen|feb fev|mar maa mrt mrz|apr avr abr|may mai mei mag|jun juin giu|jul juil lug|aug aou ago|sep set"
    "|oct okt ott|nov|dec dez dic"
)
MONTHS = {name: number for number, names in enumerate(MONTH_NAMES.split("|"), 1) for name in names.split()}

CLOCK = (
    r"(?:[t ,_]+(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)? ?(?P<half>[ap]m)?)?"
    r" ?(?P<zone>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?$"
)
YEAR_LAST = r"^(?P<one>\d\d?)(?P<mark>[-/.]) ?(?P<two>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)"
DATES = (
    r"^(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"^(?P<year>(?:18|19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    YEAR_LAST,
    r"^(?:\pL+,? )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<word>\pL{3,})\.?[- /,]*(?P<year>\d{4}|\d\d)",
    r"^(?:\pL+,? )?(?P<word>\pL{3,})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
)


@dataclass(frozen=True)
class Stamps:
    """`NO_TIME` where a cell is no date. Those that are `zoned` are UTC, and the others as written."""

    time: Ints
    zoned: Mask

    def __getitem__(self, which: Ints) -> "Stamps":
        return Stamps(self.time[which], self.zoned[which])


def to_stamps(array: pa.Array, day_first: bool = True, pattern: str | None = None) -> Stamps:
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        return _typed(array)
    encoded = pc.dictionary_encode(as_strings(array), null_encoding="encode")
    cells = encoded.dictionary.fill_null("")
    return (_by_pattern(cells, pattern) if pattern else _iso(cells) or _spelled(cells, day_first))[
        encoded.indices.to_numpy()
    ]


def as_strings(array: pa.Array) -> pa.Array:
    if pa.types.is_floating(array.type) and pc.all(pc.equal(array, pc.floor(array))).as_py():
        array = array.cast(pa.int64(), safe=False)
    return array if is_text(array) else array.cast(pa.string())


def _typed(array: pa.Array) -> Stamps:
    zone = getattr(array.type, "tz", None)
    if getattr(array.type, "unit", "") in ("us", "ns"):
        # Times stored as fractions of a day come back a few microseconds short.
        array = pc.round_temporal(array.cast(pa.timestamp(array.type.unit)), unit="millisecond")
    time = array.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()).fill_null(NO_TIME).to_numpy()
    return Stamps(time, np.full(len(time), zone is not None))


def _iso(cells: pa.Array) -> Stamps | None:
    for zone in (None, "UTC"):
        try:
            cells[:1].cast(pa.timestamp("ms", zone))
            return _typed(cells.cast(pa.timestamp("ms", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def _by_pattern(cells: pa.Array, pattern: str) -> Stamps:
    times = pd.to_datetime(pc.utf8_trim_whitespace(cells).to_pandas(), format=pattern, errors="coerce", utc=True)
    return Stamps(times.dt.tz_localize(None).to_numpy("M8[ms]").view(np.int64), np.full(len(cells), "%z" in pattern))


def _normal(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")), r"\s+", " ")
    return pc.utf8_trim_whitespace(cells)


def _spelled(cells: pa.Array, day_first: bool) -> Stamps:
    cells = pc.replace_substring_regex(_normal(cells), r"^((?:18|19|20)\d{6})((?:\d\d){1,3})(z?|\.0)$", r"\1 \2\3")
    cells = pc.replace_substring_regex(cells, r"^(\d{8}(?: \d+)?)\.0$", r"\1")
    time, zoned = np.full(len(cells), NO_TIME), np.zeros(len(cells), bool)
    for date in (*DATES, None):
        left = np.flatnonzero(time == NO_TIME)
        if not len(left):
            break
        if date is None:
            found = _counted(cells.take(left))
        else:
            found = _assembled(pc.extract_regex(cells.take(left), date + CLOCK), day_first)
        time[left], zoned[left] = found.time, found.zoned
    return Stamps(time, zoned)


def _text(parts: pa.StructArray, name: str) -> np.ndarray:
    return pc.struct_field(parts, name).fill_null("").to_numpy(zero_copy_only=False)


def _figure(parts: pa.StructArray, name: str) -> Floats:
    """Zero where the part is absent."""
    text = pc.replace_substring(pc.struct_field(parts, name).fill_null(""), ",", ".")
    return pc.if_else(pc.equal(text, ""), "0", text).cast(pa.float64()).to_numpy()


def _assembled(parts: pa.StructArray, day_first: bool) -> Stamps:
    days, (clock, zoned) = _days(parts, day_first), _clock(parts)
    valid = parts.is_valid().to_numpy(zero_copy_only=False) & np.isfinite(days + clock)
    return Stamps(np.where(valid, np.nan_to_num(days * DAY_MS + clock).round().astype(np.int64), NO_TIME), zoned)


def _days(parts: pa.StructArray, day_first: bool) -> Floats:
    names = parts.type.names
    if "one" in names:
        day, month = (_figure(parts, name) for name in (("one", "two") if day_first else ("two", "one")))
    elif "word" in names:
        codes, words = pd.factorize(_text(parts, "word"))
        day, month = _figure(parts, "day"), np.array([_month(word) for word in words], float)[codes]
    else:
        day, month = _figure(parts, "day"), _figure(parts, "month")
    year = _figure(parts, "year")
    year = year + np.select([year >= 100, year >= 69], [0, 1900], 2000)
    first = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    date = first.astype("M8[D]") + (day - 1).astype(np.int64)
    return np.where((date.astype("M8[M]") == first) & (month >= 1) & (month <= 12), date.view(np.int64), np.nan)


def _month(word: str) -> int:
    plain = unicodedata.normalize("NFKD", word).encode("ascii", "ignore").decode()
    return MONTHS.get(plain[:4]) or MONTHS.get(plain[:3], 0)


def _clock(parts: pa.StructArray) -> tuple[Floats, Mask]:
    hour, minute, second = (_figure(parts, name) for name in ("hour", "minute", "second"))
    half, sign = _text(parts, "half"), _text(parts, "sign")
    valid = (minute < 60) & (second < 61) & ((half == "") | (hour <= 12))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    clock = hour * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS
    offset = (_figure(parts, "zone_hour") * HOUR_MS + _figure(parts, "zone_minute") * MINUTE_MS) * np.where(
        sign == "-", -1, 1
    )
    # An offset belongs to a time: "2024-01-01-10" has none.
    valid &= (clock <= DAY_MS) & (abs(offset) <= 14 * HOUR_MS) & ((sign == "") | (_text(parts, "hour") != ""))
    return np.where(valid, clock - offset, np.nan), (sign != "") | (_text(parts, "zone") != "")


def _counted(cells: pa.Array) -> Stamps:
    """A spreadsheet's serial days, and Unix seconds or milliseconds."""
    parts = pc.extract_regex(cells, r"^(?P<count>(?:\d{5}|\d{9,10}|\d{12,13})(?:[.,]\d+)?)" + CLOCK)
    count, (clock, zoned) = _figure(parts, "count"), _clock(parts)
    serial = count < 1e5
    time = np.where(serial, ((count + SERIAL_ORIGIN) * DAY_MS / SECOND_MS).round() * SECOND_MS + clock, count)
    time = np.where(~serial & (count < 1e10), time * SECOND_MS, time)
    # A faulty compact date, such as 202402311000, must not pass for a count of milliseconds.
    valid = np.isfinite(time) & (count > 0) & ((count < 1.9e9) | (count > 6e11))
    return Stamps(np.where(valid, np.nan_to_num(time).astype(np.int64), NO_TIME), zoned | ~serial)


def joined(date: pa.Array, clock: pa.Array, *, hours: bool = False) -> pa.Array:
    """A column of dates and one of times of day, as one column of text. Bare figures are HHMM, or `hours`."""
    date = pc.replace_substring_regex(as_strings(date), r"(?:[ T]00:00(?::00(?:\.0+)?)?|^(\d+)[.,]0+)\s*$", r"\1")
    encoded = pc.dictionary_encode(as_strings(clock))
    times = pc.utf8_trim_whitespace(encoded.dictionary).to_pylist()
    figures = [time for time in times if time]
    if not hours and all(time.isdecimal() and len(time) <= 2 and int(time) <= 24 for time in figures):
        hours = True
        # A lone 10 is as much 00:10 as 10:00.
        if all(int(time) % 5 == 0 for time in figures):
            times = [time if time and not int(time) else "?" for time in times]
    spelled = pa.array([_time_of_day(time, hours) for time in times], pa.string())
    return pc.binary_join_element_wise(date, spelled.take(encoded.indices), " ")


def _time_of_day(text: str, hours: bool) -> str | None:
    if text.isdecimal():
        return text.zfill(2 if hours else 4 if len(text) <= 4 else 6)
    whole, _, fraction = text.replace(",", ".").partition(".")
    if whole == "0" and fraction.isdecimal() and len(fraction) != 2:
        seconds = round(float(f"0.{fraction}") * DAY_MS / SECOND_MS)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    # A spreadsheet dates a bare time to its day zero.
    return text.removeprefix("1899-12-30 ").removeprefix("1899-12-31 ") or None


def short_date_in_doubt(array: pa.Array) -> str | None:
    """A date like 24-03-13 if the column does not show that its year comes last."""
    cells = _normal(array.unique().drop_null()) if is_text(array) else pa.array([], pa.string())
    parts = pc.extract_regex(cells, r"^(?P<one>\d\d)(?P<mark>[-/.])(?P<two>\d\d)[-/.](?P<year>\d\d)(?:\D|$)")
    if not len(parts) or parts.null_count:
        return None
    ones, twos, years = (np.unique(_figure(parts, name)) for name in ("one", "two", "year"))
    if len(ones) > 1 or twos.max() > 12 or years.max() > 31:
        return None
    return cells[0].as_py() if len(years) > 2 or (_text(parts, "mark")[0] == "-" and len(twos) == 1) else None


def ambiguous_order(place: str, example: str) -> InputError:
    problem = f"{place}: day and month are ambiguous in {quote(example)}, and no other date settles it. Declare "
    return InputError(problem, Setting("date_order", "day-first"), ' or "month-first".')


def is_day_first(columns: Iterable[pa.Array], *, record: bool = True) -> bool | str:
    """Whether dates such as 01/02/2024 put the day first; if that cannot be told, one of them.

    The batches are read only until it is settled. A `record` runs from day to day, which a list of dates need not.
    """
    seen: set[tuple[float, ...]] = set()
    example = ""
    for array in columns:
        cells = _normal(array.unique().drop_null()) if is_text(array) else pa.array([], pa.string())
        parts = pc.extract_regex(cells, YEAR_LAST)
        cells, parts = cells.filter(parts.is_valid()), parts.drop_null()
        if not len(parts) and not seen:
            return True
        one, two, year = (_figure(parts, name) for name in ("one", "two", "year"))
        # Nobody writes the month first with points.
        if (one > 12).any() or (two > 12).any() or (_text(parts, "mark") == ".").any():
            return bool((one > 12).sum() >= (two > 12).sum())
        seen |= set(zip(year, one, two, strict=True))
        example = example or next(iter(cells.filter(pa.array(one != two)).to_pylist()), "")
    if not example:
        return True
    # Successive days are a record; the same day of successive months is none.
    years, ones, twos = (sorted(set(figures)) for figures in zip(*seen, strict=True))
    for days, months, answer in ((ones, twos, True), (twos, ones, False)):
        if record and len(years) == len(months) == 1 and len(days) >= 3 and days[-1] - days[0] == len(days) - 1:
            return answer
    return example
