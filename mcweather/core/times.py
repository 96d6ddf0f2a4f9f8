"""Times are UTC without a zone. A stamp marks the end of its interval, but a date stands for the day that it starts.

Dates are the slots of a daily series that lie at midnight.
"""

import json
import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple, Union, overload
from zoneinfo import ZoneInfo, available_timezones

from mcweather.core.messages import near_match
from mcweather.errors import InputError

if TYPE_CHECKING:
    import numpy as np

Moment = Union[str, date, "np.datetime64"]

EPOCH = datetime(1970, 1, 1)
DAY = timedelta(days=1)
# The stamp at midnight belongs to the day before, and a day starts this much after it.
TICK = timedelta(seconds=1)
STEP_MINUTES = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)


class Period(NamedTuple):
    """Both ends included."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC"

    def in_order(self) -> Period:
        if self.start > self.end:
            raise InputError(f"The period {self} ends before it starts. Swap the two.")
        return self


ALL_TIME = Period(datetime(1000, 1, 1), datetime(9000, 1, 1))


def now() -> datetime:
    return utc(datetime.now(UTC))


def utc(moment: datetime) -> datetime:
    """As a plain datetime in UTC, to the second."""
    return datetime(*moment.utctimetuple()[:6])


def floor(moment: datetime, step: timedelta) -> datetime:
    return moment - (moment - EPOCH) % step


def ceil(moment: datetime, step: timedelta) -> datetime:
    return moment + (EPOCH - moment) % step


def until_end(step: timedelta, slot: datetime = EPOCH) -> timedelta:
    """From the slots of a series with this step and one such slot, to the ends of their intervals."""
    return DAY if step == DAY and slot == floor(slot, DAY) else timedelta()


def coarseness(step_minutes: float) -> int:
    """The factor on a length of time that is chosen to hold enough values: the hours in a step, and at least 1."""
    return max(round(step_minutes / 60), 1)


def zone_named(name: str) -> tzinfo:
    """The zone of "Europe/Brussels", or the fixed offset of "+01:00" or "UTC+1"."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name.strip(), re.IGNORECASE):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() in zones:
        return ZoneInfo(zones[name.lower()])
    near = near_match(name.lower(), zones, 0.5)
    example = zones[near] if near else "Europe/Brussels"
    raise ValueError(f'"{name}" is not a time zone. Give a name such as "{example}", or an offset such as "+01:00".')


def as_json(content: Any) -> Any:
    """Nested lists and dicts with their times as ISO 8601, and anything else that JSON lacks as text."""
    return json.loads(json.dumps(content, default=lambda x: f"{x.isoformat()}Z" if isinstance(x, datetime) else str(x)))


@overload
def parse_time(moment: Moment, end: bool = False, step: timedelta = TICK) -> datetime: ...
@overload
def parse_time(moment: None, end: bool = False, step: timedelta = TICK) -> None: ...
def parse_time(moment: Moment | None, end: bool = False, step: timedelta = TICK) -> datetime | None:
    """ISO 8601, in UTC unless it says otherwise.

    A date alone stands for its whole day, from just after 00:00 to 24:00; and so does a month or a year. Where the
    `step` is a day, it stands for the slot that bears it.
    """
    if moment is None:
        return None
    try:
        if not isinstance(moment, str | date):
            return utc(moment.astype("M8[s]").item())
        if not (whole := re.fullmatch(r"(\d{4})(?:-?(\d\d)(?:-?(\d\d))?)?", str(moment))):
            return utc(datetime.fromisoformat(str(moment)))
        first = datetime(*(int(part) for part in whole.groups("1")))  # type: ignore[arg-type]
        after = first + DAY if whole[3] else (first + (31 if whole[2] else 366) * DAY).replace(day=1)
        return (after if end else first + TICK) - TICK * (step == DAY)
    except ValueError, OverflowError, AttributeError:
        raise InputError(f'"{moment}" is not a time. Write it as 2024-06-01 or 2024-06-01T12:00, in UTC.') from None


def parse_period(start: Moment | None, end: Moment | None, step: timedelta = TICK) -> Period:
    """An end that is not given is that of `ALL_TIME`."""
    return Period(
        parse_time(start, False, step) or ALL_TIME.start, parse_time(end, True, step) or ALL_TIME.end
    ).in_order()
