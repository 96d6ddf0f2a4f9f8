"""`init`, `run`, `backfill`, `status` and `faults`."""

import json
import shlex
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcweather.cli.display import progress_bar, say, show_counts, show_lines
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption
from mcweather.config import Network, load_config
from mcweather.core import times
from mcweather.core.times import Period, parse_period, parse_time
from mcweather.core.wording import counted
from mcweather.errors import InputError, McweatherError
from mcweather.pipeline.starter import SOURCES, write_starter

if TYPE_CHECKING:
    from mcweather.pipeline.health import Health
    from mcweather.pipeline.summary import Summary

app = typer.Typer()

AsOf = Annotated[str | None, typer.Option(help="Act as if it were this time (UTC). A date means its end.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where the service will live.")] = Path(),
    source: Annotated[str, typer.Option(help=f"One of {', '.join(SOURCES)}.")] = "files",
    step_minutes: Annotated[int, typer.Option(help="The step of the series.")] = 10,
) -> None:
    """Write a config to start from."""
    path = write_starter(folder, source, step_minutes)
    say(f"Wrote {path}.")
    if source == "files":
        say(f"Put your observation files in {folder / 'incoming'}, and your station list in {folder / 'stations.csv'}.")
    elif source == "sql":
        say(f"Edit its query, set OBSERVATIONS_URL, and put your station list in {folder / 'stations.csv'}.")
    say("Then: mcweather run" + ("" if folder == Path() else f" --config {shlex.quote(str(path))}"))


@app.command()
def run(
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    as_of: AsOf = None,
    take_over: Annotated[bool, typer.Option("--take-over", help="Go ahead although an Airflow run is open.")] = False,
) -> None:
    """Pull what is new, refill what it affects, and publish the archive and the report."""
    when = parse_time(as_of, end=True)
    _for_each(load_config(config).select(network), partial(run_with_progress, as_of=when, take_over=take_over))


@app.command()
def backfill(
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    start: Annotated[str | None, typer.Option(help="The first time or day (UTC). By default, the record's.")] = None,
    end: Annotated[str | None, typer.Option(help="The last time or day (UTC). By default, the record's.")] = None,
    reread: Annotated[bool, typer.Option("--reread", help="Read stored files again, with today's settings.")] = False,
) -> None:
    """Pull and refill a period of any length. If it stops, the same command resumes it."""
    from mcweather.pipeline.backfill import run_backfill

    networks = load_config(config).select(network)
    periods = {one.name: parse_period(start, end, one.step) for one in networks}
    _for_each(networks, lambda one: _shown(partial(run_backfill, one, periods[one.name], reread=reread)))


@app.command()
def status(
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    as_of: AsOf = None,
    as_json: Annotated[bool, typer.Option("--json", help="For a monitoring system.")] = False,
) -> None:
    """Say whether all is well. Exits with 1 if not."""
    from mcweather.pipeline.health import assess

    states = [assess(one, parse_time(as_of, end=True)) for one in load_config(config).select(network)]
    ok = all(state.ok for state in states)
    if as_json:
        print(json.dumps({"ok": ok, "networks": [state.as_dict() for state in states]}, indent=2))
    else:
        for state in states:
            _show_health(state)
    raise typer.Exit(0 if ok else 1)


@app.command()
def faults(
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    start: Annotated[str | None, typer.Option(help="Only those that lasted to this time or day (UTC).")] = None,
    end: Annotated[str | None, typer.Option(help="Only those that began by this time or day (UTC).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="With each one's kind, start, end and size.")] = False,
) -> None:
    """List the sensors that read wrongly or did so, the most recent first."""
    from mcweather.pipeline.health import list_faults

    found = {
        one.name: list_faults(one, parse_period(start, end, one.step)) for one in load_config(config).select(network)
    }
    if as_json:
        rows = [{"network": name, **vars(fault)} for name, faults in found.items() for fault in faults]
        print(json.dumps(times.as_json(rows), indent=1))
        return
    for name, faults in found.items():
        say(f"{name}: {len(faults) or 'no'} sensor fault{'s' * (len(faults) != 1)}", "bold")
        for fault in faults:
            say(str(fault))


def run_with_progress(network: Network, as_of: datetime | None = None, *, take_over: bool = False) -> Summary:
    """Run a night, and print its summary."""
    from mcweather.pipeline.night import run_night

    return _shown(partial(run_night, network, as_of, take_over=take_over))


def show_summary(summary: Summary) -> None:
    say(f"Run {summary.run} of {summary.network}", "bold")
    deliveries = "delivery" if summary.deliveries == 1 else "deliveries"
    say(f"Stored {summary.values:,} new or changed values, from {summary.deliveries:,} {deliveries}.")
    if summary.start and summary.end:
        period = Period(summary.start, summary.end)
        say(f"Filled {period}:" if summary.refilled else f"Nothing to refill. The series from {period}:")
        show_counts(summary.counts)
    show_lines("Wrote", [str(path) for path in summary.files])
    show_lines("Note:", summary.notes)
    _show_visits(summary.visits, len(summary.faults))
    show_lines("Attention:", summary.alarms, "yellow")


def _shown(work: Callable[..., Summary]) -> Summary:
    from mcweather.pipeline.summary import RunFailed

    try:
        with progress_bar() as progress:
            summary = work(progress=progress)
    except RunFailed as failure:
        show_summary(failure.summary)
        raise
    show_summary(summary)
    if summary.end is None:
        raise InputError(f'Network "{summary.network}" has no observations to fill yet.')
    return summary


def _for_each(networks: list[Network], work: Callable[[Network], object]) -> None:
    """One network's failure does not keep the others from their turn."""
    errors = []
    for network in networks:
        try:
            work(network)
        except McweatherError as error:
            errors.append(str(error))
    if errors:
        raise McweatherError("\n".join(errors))


def _show_health(state: Health) -> None:
    say(f"{state.network}: " + ("OK" if state.ok else "ALARM"), "bold green" if state.ok else "bold red")
    show_lines("Alarm:", [alarm.message for alarm in state.alarms], "red")
    if state.latest_observation:
        say(f"Latest observation: {state.latest_observation:%Y-%m-%d %H:%M} UTC")
    if last := state.last_run:
        say(f"Last run: {last.id} ({last.kind}), started {last.started_at:%Y-%m-%d %H:%M} UTC, {last.state}")
    _show_visits(state.visits, len(state.faults))
    show_lines("Note:", state.notes)


def _show_visits(lines: list[str], faults: int) -> None:
    if lines:
        say(lines[0], "bold")
        show_lines(" ", lines[1:], "yellow")
    if faults:
        say(f"The trailing week has {counted(faults, 'sensor fault')}: see `mcweather faults`.")
