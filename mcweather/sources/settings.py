"""What a user can declare about a source. The command line has an option of the same name for each declaration."""

import codecs
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from mcweather.sources.feeds.settings import FeedSettings


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given,)


Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
STATION_ROLES = ("station", "lat", "lon", "altitude", "start", "end", "name")


def zone_named(name: str) -> tzinfo:
    """The zone of "Europe/Brussels", or the fixed offset of "+01:00" or "UTC+1"."""
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?", name.strip(), re.IGNORECASE):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0"))))
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() in zones:
        return ZoneInfo(zones[name.lower()])
    near = get_close_matches(name.lower(), zones, 1, 0.5)
    example = zones[near[0]] if near else "Europe/Brussels"
    raise ValueError(f'"{name}" is not a time zone. Give a name such as "{example}", or an offset such as "+01:00".')


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Flags(_Model):
    """What the provider's quality flags mean. A flag that is listed nowhere is kept, and changes nothing."""

    suspect: Texts = ()
    rejected: Texts = ()
    retracted: Texts = ()
    # From the least checked to the most.
    levels: Texts = ()


class Declarations(_Model):
    """What cannot be seen from the data itself."""

    # Our name (time, date, station, variable, value, unit, flag, NAME, NAME_flag) to the names that the table uses.
    columns: dict[str, Texts] = {}
    units: dict[str, str] = {}
    timezone: str | None = None
    missing: Texts = ()
    stamps: Literal["end", "start"] = "end"
    # The time between readings, for deliveries too short to show it.
    interval_minutes: float | None = Field(default=None, gt=0, le=60)
    date_order: Literal["day-first", "month-first"] | None = None
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    counters: Texts = ()
    flags: Flags = Flags()
    duplicates: Literal["refuse", "last"] = "refuse"
    # For tables that have no such column.
    station: str | None = Field(default=None, min_length=1)
    variable: str | None = None
    # A regular expression over a file's name, with a group named `station`, `variable` or both.
    name_pattern: str | None = None
    id_padding: int = Field(default=0, ge=0, le=32)
    aliases: dict[str, str] = {}
    station_columns: dict[str, Texts] = {}
    encoding: str | None = None
    sheet: str | None = None

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str | None) -> str | None:
        if name is not None:
            zone_named(name)
        return name

    @field_validator("encoding")
    @classmethod
    def _is_encoding(cls, name: str | None) -> str | None:
        try:
            codecs.encode("", name or "utf-8").decode(name or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f'"{name}" is not an encoding. Give one such as "utf-8" or "windows-1251".') from None
        return name

    @field_validator("date_format")
    @classmethod
    def _is_date_format(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        try:
            if datetime.strptime(datetime(2024, 6, 1, tzinfo=UTC).strftime(pattern), pattern).year == 2024:
                return pattern
        except (ValueError, re.error):
            pass
        raise ValueError(f'"{pattern}" is not a date format with a year. Give one such as "%d.%m.%Y %H:%M".')

    @field_validator("name_pattern")
    @classmethod
    def _has_groups(cls, pattern: str | None) -> str | None:
        try:
            if pattern is None or {"station", "variable"} & set(re.compile(pattern).groupindex):
                return pattern
        except re.error as error:
            raise ValueError(f"This is not a regular expression: {error}.") from None
        raise ValueError("It needs a group named station or variable, as in '(?P<station>[^_]+)_'.")

    @field_validator("station_columns")
    @classmethod
    def _has_station_roles(cls, columns: dict[str, Texts]) -> dict[str, Texts]:
        if unknown := columns.keys() - set(STATION_ROLES):
            raise ValueError(f'"{min(unknown)}" is none of {", ".join(STATION_ROLES)}. Our name goes on the left.')
        return columns


class FileSettings(Declarations):
    """A drop folder, one file, or a pattern such as "incoming/*.csv"."""

    kind: Literal["files"] = "files"
    name: str | None = None
    path: Path


class SqlSettings(Declarations):
    """A query on the user's own database, which binds `:since` and `:until`."""

    kind: Literal["sql"] = "sql"
    name: str | None = None
    # The environment variable that holds the SQLAlchemy URL, so that no password stands in the config.
    url_env: str
    query: str
    stations_query: str | None = None


class PythonSettings(_Model):
    """A subclass of `Source`, as "package.module:Class" or "file.py:Class", called with `options`."""

    kind: Literal["python"] = "python"
    name: str | None = None
    factory: str = Field(pattern=r"^.+:[A-Za-z_]\w*$")
    options: dict[str, Any] = {}


def _files_by_default(given: Any) -> Any:
    return {"kind": "files"} | given if isinstance(given, dict) else given


SourceSettings = Annotated[
    FileSettings | SqlSettings | FeedSettings | PythonSettings,
    Field(discriminator="kind"),
    BeforeValidator(_files_by_default),
]
