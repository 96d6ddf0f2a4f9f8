"""Times inside the service are UTC without a zone."""

import json
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, overload

from mcweather.errors import InputError

EPOCH = datetime(1970, 1, 1)


class Period(NamedTuple):
    """Both ends included."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC"


def utc(moment: datetime | None = None) -> datetime:
    """`moment` as a plain datetime in UTC, to the second; by default, now."""
    moment = moment or datetime.now(UTC)
    return datetime(*moment.utctimetuple()[:6])


def floor(moment: datetime, step: timedelta) -> datetime:
    return moment - (moment - EPOCH) % step


def ceil(moment: datetime, step: timedelta) -> datetime:
    return moment + (EPOCH - moment) % step


def as_json(content: Any) -> Any:
    """Nested lists and dicts with their times as ISO 8601, and anything else that JSON lacks as text."""
    return json.loads(json.dumps(content, default=lambda x: f"{x.isoformat()}Z" if isinstance(x, datetime) else str(x)))


@overload
def parse_time(text: str, end: bool = False) -> datetime: ...
@overload
def parse_time(text: None, end: bool = False) -> None: ...
def parse_time(text: str | None, end: bool = False) -> datetime | None:
    """ISO 8601, in UTC unless it says otherwise. A date alone stands for its whole day: just after 00:00, to 24:00."""
    if text is None:
        return None
    try:
        if len(text) <= len("2024-06-01"):
            return datetime.combine(date.fromisoformat(text), time()) + (timedelta(1) if end else timedelta(seconds=1))
        return utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        raise InputError(f'"{text}" is not a time. Write it as 2024-06-01 or 2024-06-01T12:00, in UTC.') from None
