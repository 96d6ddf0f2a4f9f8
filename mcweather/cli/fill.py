"""`fill`: files in, one filled file out."""

from pathlib import Path
from typing import Annotated

import typer

from mcweather.cli import declarations as declare
from mcweather.cli.display import progress_bar, say, show_counts
from mcweather.errors import InputError
from mcweather.flags import METHODS
from mcweather.times import parse_time

app = typer.Typer()


@app.command()
def fill(
    context: typer.Context,
    observations: Annotated[list[Path], typer.Argument(help="Files, folders or patterns. A later file overrules.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write: .nc, .csv or .parquet.")],
    stations: Annotated[Path | None, typer.Option(help="The station list: station, lat, lon, altitude.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML report.")] = None,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = "auto",
    variables: Annotated[list[str] | None, typer.Option(help="Fill only these. Repeat it, or use commas.")] = None,
    start: Annotated[str | None, typer.Option(help="The first time or day to fill (UTC).")] = None,
    end: Annotated[str | None, typer.Option(help="The last time or day to fill (UTC).")] = None,
    step_minutes: Annotated[int | None, typer.Option(help="The step of the series. By default, the data's.")] = None,
    columns: declare.Columns = None,
    units: declare.Units = None,
    timezone: declare.Timezone = None,
    missing: declare.Missing = None,
    stamps: declare.Stamps = None,
    interval_minutes: declare.IntervalMinutes = None,
    date_order: declare.DateOrder = None,
    date_format: declare.DateFormat = None,
    decimal: declare.Decimal = None,
    counters: declare.Counters = None,
    flags: declare.Flags = None,
    duplicates: declare.Duplicates = None,
    station: declare.Station = None,
    variable: declare.Variable = None,
    name_pattern: declare.NamePattern = None,
    id_padding: declare.IdPadding = None,
    aliases: declare.Aliases = None,
    station_columns: declare.StationColumns = None,
    encoding: declare.Encoding = None,
    sheet: declare.Sheet = None,
) -> None:
    """Fill the gaps in observation files. Needs no config and no database."""
    declared = declare.declarations(context.params)
    period = parse_time(start), parse_time(end, end=True)
    names = [name.strip() for text in variables for name in text.split(",")] if variables else None

    from mcweather.pipeline.once import Job, fill_files

    job = Job(observations, stations, output, report, declared, step_minutes, method, names, *period)
    try:
        with progress_bar() as progress:
            outcome = fill_files(job, progress)
    except InputError as error:
        raise InputError(declare.as_options(str(error))) from None
    for line in outcome.description:
        say(line)
    say(f"Filled {outcome.stations:,} stations, every {outcome.step_minutes} min from {outcome.period}:", "bold")
    show_counts(outcome.counts)
    for note in outcome.notes:
        say(f"Note: {declare.as_options(note)}")
    for path in filter(None, (output, report)):
        say(f"Wrote {path}")
