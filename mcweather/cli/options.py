"""The options that the service's commands share."""

from pathlib import Path
from typing import Annotated

import typer

from mcweather.times import parse_time as parse_time

DEFAULT_CONFIG = Path("mcweather.toml")
ConfigOption = Annotated[Path, typer.Option("--config", envvar="MCWEATHER_CONFIG", help="The config file.")]
NetworkOption = Annotated[str | None, typer.Option("--network", help="One network of the config.")]
