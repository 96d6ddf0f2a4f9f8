"""The options that the service's commands share."""

from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, overload

import typer

from mcweather.errors import InputError
from mcweather.times import utc

DEFAULT_CONFIG = Path("mcweather.toml")
ConfigOption = Annotated[Path, typer.Option("--config", envvar="MCWEATHER_CONFIG", help="The config file.")]
NetworkOption = Annotated[str | None, typer.Option("--network", help="One network of the config.")]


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
