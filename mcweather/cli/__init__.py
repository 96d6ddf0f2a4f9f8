"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import logging
import sys
from typing import Annotated

import typer

from mcweather import __version__
from mcweather.cli import archive, demo, evaluate, explain, fill, report, rulings, service
from mcweather.cli.process import imports_frozen
from mcweather.errors import McweatherError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for commands in (fill, demo, service, explain, rulings, archive, report, evaluate):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log each step, with its time.")] = False,
) -> None:
    """Fill the gaps in a weather station network's observations."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s" if verbose else "%(message)s")
    # Only ours: other libraries' logs can quote a URL or a key.
    logging.getLogger("mcweather").setLevel(logging.INFO if verbose else logging.WARNING)
    if version:
        print(__version__)


def main() -> None:
    try:
        with imports_frozen():
            app(prog_name="mcweather")
    except McweatherError as error:
        sys.exit(f"Error: {error}")
