"""What a user can declare about a source. The command line has an option of the same name for each declaration."""

import codecs
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from mcweather.core.times import zone_named


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given,)


def _markers(given: Any) -> Any:
    """A table of markers by variable, as the list of VARIABLE=MARKER that the command line gives."""
    if not isinstance(given, dict):
        return given
    return [f"{variable}={marker}" for variable, markers in given.items() for marker in _listed(markers)]


Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
STATION_ROLES = ("station", "lat", "lon", "altitude", "start", "end", "name")


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Flags(_Model):
    """What the provider's quality flags mean. A flag that is listed nowhere is kept, and changes nothing."""

    suspect: Texts = ()
    rejected: Texts = ()
    retracted: Texts = ()
    # From the least checked to the most.
    levels: Texts = ()


def _declared(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"metavar": metavar}, **limits)


class Declarations(_Model):
    """What cannot be seen from the data itself. Each field describes itself; docs/inputs.md has examples.

    Examples
    --------
    >>> Declarations(columns={"air_temperature": "TA"}, units={"air_temperature": "K"}).columns
    {'air_temperature': ('TA',)}
    """

    columns: dict[str, Texts] = _declared({}, "OURS=THEIRS", "Which column is which: air_temperature=TA.")
    units: dict[str, str] = _declared({}, "VARIABLE=UNIT", "A variable's unit in the files: air_pressure=Pa.")
    timezone: str | None = _declared(None, "ZONE", "Of stamps that carry none: Europe/Brussels, +01:00. Else UTC.")
    missing: Annotated[Texts, BeforeValidator(_markers)] = _declared(
        (), "[VARIABLE=]MARKER", "A further marker of a missing value, for all variables or one."
    )
    stamps: Literal["end", "start"] = _declared("end", "end|start", "Which end of its interval a stamp marks.")
    interval_minutes: float | None = _declared(None, "MINUTES", "The time between readings.", ge=1 / 60, le=1440)
    date_order: Literal["day-first", "month-first"] | None = _declared(None, "ORDER", "day-first or month-first.")
    date_format: str | None = _declared(None, "PATTERN", "A strptime pattern, for unusual stamps.")
    decimal: Literal[".", ","] | None = _declared(None, ".|,", "The decimal mark, for numbers like 1,013.")
    counters: Texts = _declared((), "VARIABLE", "A variable that comes as a running total.")
    flags: Flags = _declared(Flags(), "MEANING=FLAGS", "suspect, rejected, retracted or levels: rejected=3,9.")
    duplicates: Literal["refuse", "last"] = _declared("refuse", "refuse|last", "If a file has two values for one time.")
    station: str | None = _declared(None, "ID", "The station of files that name none.", min_length=1)
    variable: str | None = _declared(None, "NAME", "The variable of files that name none.")
    name_pattern: str | None = _declared(None, "REGEX", "Finds (?P<station>...) or (?P<variable>...) in file names.")
    id_pattern: str | None = _declared(None, "REGEX", "Its group is the id within a longer one: Log_(.+).")
    id_padding: int = _declared(0, "DIGITS", "Pad numeric ids with zeros to this length.", ge=0, le=32)
    aliases: dict[str, str] = _declared({}, "OTHER=ID", "Another id of a station.")
    station_columns: dict[str, Texts] = _declared({}, "OURS=THEIRS", "As columns, for the station list.")
    encoding: str | None = _declared(None, "NAME", "Of text that is neither Unicode nor Windows-1252.")
    sheet: str | None = _declared(None, "NAME", "The one sheet of a workbook to read.")

    @property
    def ends_at_dates(self) -> bool:
        """Whether a day's value is stamped with the midnight that ends it. That must be said: it is seldom so."""
        return self.stamps == "end" and "stamps" in self.model_fields_set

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
        except LookupError, TypeError, AttributeError:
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
        except ValueError, re.error:
            pass
        raise ValueError(f'"{pattern}" is not a date format with a year. Give one such as "%d.%m.%Y %H:%M".')

    @field_validator("name_pattern", "id_pattern")
    @classmethod
    def _has_groups(cls, pattern: str | None, about: ValidationInfo) -> str | None:
        try:
            compiled = re.compile("(?P<station>)" if pattern is None else pattern)
        except re.error as error:
            raise ValueError(f"This is not a regular expression: {error}.") from None
        if about.field_name == "id_pattern" and compiled.groups != 1:
            raise ValueError("It needs one group, around the id, as in 'Log_(.+)'.")
        if about.field_name == "name_pattern" and not {"station", "variable"} & set(compiled.groupindex):
            raise ValueError("It needs a group named station or variable, as in '(?P<station>[^_]+)_'.")
        return pattern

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


FeedName = Literal["rmi", "meteoswiss", "dwd", "knmi", "geosphere"]
FEED_NAMES: tuple[str, ...] = get_args(FeedName)


class Area(_Model):
    """A box, in degrees north and east."""

    south: float = Field(ge=-90, le=90)
    north: float = Field(ge=-90, le=90)
    west: float = Field(ge=-180, le=180)
    east: float = Field(ge=-180, le=180)

    @model_validator(mode="after")
    def _is_a_box(self) -> Self:
        if self.south >= self.north or self.west >= self.east:
            raise ValueError("south must be less than north, and west less than east")
        return self


class FeedSettings(_Model):
    """Every station of the publisher, unless `stations` or `area` chooses some: then those that either names."""

    kind: Literal["feed"] = "feed"
    name: str | None = None
    provider: FeedName
    stations: tuple[str, ...] = ()
    area: Area | None = None
    # The environment variable that holds the key, for a publisher that asks for one.
    key_env: str = "KNMI_API_KEY"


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
