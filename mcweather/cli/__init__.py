"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import sys

import typer

from mcweather import __version__
from mcweather.cli import demo, evaluate, export, fill, report, service
from mcweather.errors import McweatherError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

for commands in (fill, demo, service, export, report, evaluate):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Fill the gaps in a weather station network's observations."""
    if version:
        print(__version__)


def main() -> None:
    try:
        app(prog_name="mcweather")
    except McweatherError as error:
        sys.exit(f"Error: {error}")
