"""The options that the service's commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("mcweather.toml")
ConfigOption = Annotated[Path, typer.Option("--config", envvar="MCWEATHER_CONFIG", help="The config file.")]
NetworkOption = Annotated[str | None, typer.Option("--network", help="One network of the config.")]


def split_commas(texts: list[str] | None) -> list[str]:
    """Of an option that may be repeated, or hold a list."""
    return [name.strip() for text in texts or () for name in text.split(",")]
