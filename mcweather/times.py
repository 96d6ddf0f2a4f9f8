"""Times inside the service are UTC without a zone."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

EPOCH = datetime(1970, 1, 1)


class Period(NamedTuple):
    """Both ends included."""

    start: datetime
    end: datetime

    def __str__(self) -> str:
        return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC"


def utc(time: datetime | None = None) -> datetime:
    """`time` as a plain datetime in UTC, to the second; by default, now."""
    time = time or datetime.now(UTC)
    return datetime(*time.utctimetuple()[:6])


def floor(time: datetime, step: timedelta) -> datetime:
    return time - (time - EPOCH) % step


def ceil(time: datetime, step: timedelta) -> datetime:
    return time + (EPOCH - time) % step


def as_json(content: Any) -> Any:
    """Nested lists and dicts with their times as ISO 8601, and anything else that JSON lacks as text."""
    return json.loads(json.dumps(content, default=lambda x: f"{x.isoformat()}Z" if isinstance(x, datetime) else str(x)))
