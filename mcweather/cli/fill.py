"""`fill`: files in, one filled file out."""

from pathlib import Path
from typing import Annotated

import typer

from mcweather.cli import statistics
from mcweather.cli.declarations import as_options, with_declarations
from mcweather.cli.display import progress_bar, say, show_counts
from mcweather.cli.options import NetworkOption, split_commas
from mcweather.config import load_config
from mcweather.core.times import parse_period
from mcweather.errors import ConfigError
from mcweather.flags import METHODS
from mcweather.sources.settings import Declarations

app = typer.Typer()


@app.command()
@with_declarations
def fill(
    observations: Annotated[list[Path], typer.Argument(help="Files, folders or patterns. A later file overrules.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write: .nc, .csv or .parquet.")],
    stations: Annotated[Path | None, typer.Option(help="The station list: station, lat, lon, altitude.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report.")] = None,
    background: Annotated[
        list[Path] | None, typer.Option(help="Model data, such as ERA5: a file, folder or pattern.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Take variables, declarations and settings from it.")] = None,
    network: NetworkOption = None,
    method: Annotated[str | None, typer.Option(help=f"One of {', '.join(METHODS)}. By default, auto.")] = None,
    variables: Annotated[list[str] | None, typer.Option(help="Fill only these. Repeat it, or use commas.")] = None,
    start: Annotated[str | None, typer.Option(help="The first time or day to fill (UTC).")] = None,
    end: Annotated[str | None, typer.Option(help="The last time or day to fill (UTC).")] = None,
    step_minutes: Annotated[int | None, typer.Option(help="The step of the series. By default, the data's.")] = None,
    members: Annotated[int, typer.Option(min=0, help="Add this many equally likely series to a .nc file.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="Of the members.")] = 0,
    every: statistics.EveryOption = None,
    day_ends: statistics.DayEndsOption = None,
    day_timezone: Annotated[
        str | None, typer.Option(help=statistics.ZONE_HELP, rich_help_panel=statistics.PANEL)
    ] = None,
    threshold: statistics.ThresholdOption = None,
    min_coverage: statistics.MinCoverageOption = statistics.MIN_COVERAGE,
    observed_only: statistics.ObservedOnlyOption = False,
    *,
    declared: Declarations,
) -> None:
    """Fill the gaps in observation files. Needs no config and no database."""
    parse_period(start, end)  # refuses a wrong one before any work
    from mcweather.pipeline.once import Files, Product, fill_files

    rules = statistics.rules_of(every, day_ends, day_timezone, threshold, min_coverage, observed_only)
    product = Product(members, seed, rules)
    files = Files(observations, stations, declared, step_minutes, background or [])
    names, settings = split_commas(variables), None
    if config:
        configured = load_config(config, needs_sources=False).network(network)
        files, settings = files.with_defaults(configured), configured.fill
        method, names = method or configured.method, names or list(configured.variables)
    elif network:
        raise ConfigError("--network chooses a network of the config. Name the file with --config.")
    with progress_bar() as progress:
        outcome = fill_files(files, output, report, method or "auto", names, (start, end), progress, product, settings)
    for line in outcome.description:
        say(line)
    say(f"Filled {outcome.stations:,} stations, every {outcome.step_minutes} min from {outcome.period}:", "bold")
    show_counts(outcome.counts)
    for note in outcome.notes:
        say(f"Note: {as_options(note)}")
    if every and files.declared.timezone and not day_timezone:
        say("Note: the days are in UTC. --timezone is that of the input, and --day-timezone that of the days.")
    for path in filter(None, (output, report)):
        say(f"Wrote {path}")
