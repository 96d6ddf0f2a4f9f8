"""The declarations of `sources.settings` as options, under the same names."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from mcweather.errors import ConfigError
from mcweather.sources.settings import Declarations


def _option(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Declarations", show_default=False)


Columns = Annotated[list[str] | None, _option("Which column is which: air_temperature=TA.", "OURS=THEIRS")]
Units = Annotated[list[str] | None, _option("A variable's unit in the files: air_pressure=Pa.", "VARIABLE=UNIT")]
Timezone = Annotated[str | None, _option("Of stamps that carry none: Europe/Brussels, +01:00. Else UTC.", "ZONE")]
Missing = Annotated[list[str] | None, _option("A further marker of a missing value.", "MARKER")]
Stamps = Annotated[str | None, _option("Which end of its interval a stamp marks.", "end|start")]
IntervalMinutes = Annotated[float | None, _option("The time between readings, if the data cannot show it.", "MINUTES")]
DateOrder = Annotated[str | None, _option("day-first or month-first, for dates like 01/02/2024.", "ORDER")]
DateFormat = Annotated[str | None, _option("A strptime pattern, for unusual stamps.", "PATTERN")]
Decimal = Annotated[str | None, _option("The decimal mark, for numbers like 1,013.", ".|,")]
Counters = Annotated[list[str] | None, _option("A variable that comes as a running total.", "VARIABLE")]
Flags = Annotated[list[str] | None, _option("suspect, rejected, retracted or levels: rejected=3,9.", "MEANING=FLAGS")]
Duplicates = Annotated[str | None, _option("If one file has two values for one time.", "refuse|last")]
Station = Annotated[str | None, _option("The station of files that name none.", "ID")]
Variable = Annotated[str | None, _option("The variable of files that name none.", "NAME")]
NamePattern = Annotated[str | None, _option("Finds (?P<station>...) or (?P<variable>...) in file names.", "REGEX")]
IdPadding = Annotated[int | None, _option("Pad numeric ids with zeros to this length.", "DIGITS")]
Aliases = Annotated[list[str] | None, _option("Another id of a station.", "OTHER=ID")]
StationColumns = Annotated[list[str] | None, _option("As --columns, for the station list.", "OURS=THEIRS")]
Encoding = Annotated[str | None, _option("Of text that is neither Unicode nor Windows-1252.", "NAME")]
Sheet = Annotated[str | None, _option("The one sheet of a workbook to read.", "NAME")]

# For options of the form KEY=VALUE: the values that one use of the option gives, or None if a key has only one.
_PAIRS = {
    "columns": lambda text: [text],
    "station_columns": lambda text: [text],
    "flags": lambda text: [flag.strip() for flag in text.split(",")],
    "units": None,
    "aliases": None,
}
_SETTING = re.compile(rf"""\b({"|".join(Declarations.model_fields)})(?:\.(\w+|"[^"]*"))? = (\[?"[^"]*"\]?|\d+)""")


def declarations(options: Mapping[str, Any]) -> Declarations:
    """From a command's arguments, by name."""
    given = {name: options[name] for name in Declarations.model_fields if options.get(name) not in (None, (), [])}
    given |= {name: _pairs(name, given[name]) for name in _PAIRS.keys() & given.keys()}
    try:
        return Declarations(**given)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join([_flag(str(first["loc"][0])), *map(str, first["loc"][1:2])])
        raise ConfigError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


def as_options(message: str) -> str:
    """A message's advice, which is written as lines of the config, as options."""

    def option(line: re.Match[str]) -> str:
        setting, key, value = (part.strip('[]"') for part in line.groups(""))
        return f"{_flag(setting)} {shlex.quote(f'{key}={value}' if key else value)}"

    return _SETTING.sub(option, message)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _pairs(name: str, texts: list[str]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not (key and value):
            raise ConfigError(f'{_flag(name)} takes NAME=VALUE, not "{text}". Repeat the option for each pair.')
        split = _PAIRS[name]
        pairs[key] = [*pairs.get(key, []), *split(value)] if split else value
    return pairs
