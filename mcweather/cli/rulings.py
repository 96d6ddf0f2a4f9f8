"""`override`, `deliveries` and `withdraw`: a person's rulings."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from mcweather.cli.display import say, show_lines
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption
from mcweather.config import load_config
from mcweather.core import times
from mcweather.core.times import Period, parse_time

if TYPE_CHECKING:
    from mcweather.store.deliveries import Receipt

app = typer.Typer()
override_app = typer.Typer(no_args_is_help=True, help="Overrule the checks. The next run refills what is affected.")
app.add_typer(override_app, name="override")

Station = Annotated[str, typer.Argument(help="The station's id.")]
Variable = Annotated[str | None, typer.Argument(help="By default, all that the station measures.")]
Start = Annotated[str, typer.Option(help="The first time or day (UTC).")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]
Author = Annotated[str | None, typer.Option(help="Who, for the record. By default, your login name.")]


@override_app.command()
def exclude(
    station: Station,
    start: Start,
    reason: Reason,
    variable: Variable = None,
    end: Annotated[str | None, typer.Option(help="The last time or day. By default, until revoked.")] = None,
    author: Author = None,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
) -> None:
    """Reject a sensor's values for a period. They are replaced by estimates, and kept beside them."""
    from mcweather.pipeline.rulings import override

    one = load_config(config).network(network)
    period = parse_time(start, step=one.step), parse_time(end, end=True, step=one.step)
    number = override(one, "exclude", (station, variable), period, reason, author)
    say(f"Recorded override {number}. The next run refills what it affects.")


@override_app.command()
def reinstate(
    station: Station,
    start: Start,
    reason: Reason,
    variable: Variable = None,
    end: Annotated[str | None, typer.Option(help="The last time or day. By default, that of --start.")] = None,
    author: Author = None,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
) -> None:
    """Accept values that the checks rejected."""
    from mcweather.pipeline.rulings import override

    one = load_config(config).network(network)
    period = parse_time(start, step=one.step), parse_time(end or start, end=True, step=one.step)
    number = override(one, "reinstate", (station, variable), period, reason, author)
    say(f"Recorded override {number}. The next run refills what it affects.")


@override_app.command()
def revoke(
    number: Annotated[int, typer.Argument(help="From `mcweather override list`.", max=2**31 - 1, min=1)],
    reason: Reason,
    author: Author = None,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
) -> None:
    """Withdraw an override. Its record stays."""
    from mcweather.pipeline import rulings

    rulings.revoke(load_config(config).network(network), number, reason, author)
    say(f"Revoked override {number}. The next run refills what it affected.")


@override_app.command("list")
def list_overrides(config: ConfigOption = DEFAULT_CONFIG, network: NetworkOption = None) -> None:
    """Show every override, revoked ones included."""
    from mcweather.pipeline.rulings import list_overrides

    rulings = list_overrides(load_config(config).network(network))
    for row in rulings:
        start, end = row.start_time, row.end_time
        period = Period(start, end) if end else f"{start:%Y-%m-%d %H:%M} UTC onwards"
        say(f"{row.id}: {row.action} {row.variable or 'all'} at {row.station}, {period}", "bold")
        say(f"   {row.author}, {row.created_at:%Y-%m-%d}: {row.reason}")
        if row.revoked_at:
            say(f"   Revoked by {row.revoked_by}, {row.revoked_at:%Y-%m-%d}: {row.revoked_reason}")
    if not rulings:
        say("There are no overrides.")


@app.command()
def deliveries(
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    last: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="How many of the latest to show; 0 for all.")] = 200,
    withdrawn: Annotated[bool, typer.Option("--withdrawn", help="Only those that are withdrawn.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With every column.")] = False,
) -> None:
    """List what was delivered: each file or pull, its period, and how many values it added or changed."""
    from mcweather.pipeline.rulings import list_deliveries

    rows = list_deliveries(load_config(config).network(network), last, withdrawn=withdrawn)
    if as_json:
        print(json.dumps(times.as_json([row._asdict() for row in rows]), indent=1))
        return
    for row in rows:
        say(_describe(row))
        for note in (row.notes or "").splitlines():
            say(f"   {note}")
        if row.withdrawn_at:
            say(f"   Withdrawn by {row.withdrawn_by}, {row.withdrawn_at:%Y-%m-%d}: {row.withdrawn_reason}", "yellow")
    if not rows:
        say(f"Nothing {'is withdrawn' if withdrawn else 'has been delivered'}.")
    elif len(rows) == last:
        say(f"These are the latest {last}. `--last 0` shows all.")


@app.command()
def withdraw(
    delivery: Annotated[str, typer.Argument(help="A file's path, or a number from `mcweather deliveries`.")],
    reason: Reason,
    author: Author = None,
    all_versions: Annotated[bool, typer.Option("--all-versions", help="All that ever came under this path.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let a withdrawn delivery count again.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
) -> None:
    """Take a delivery back. Earlier values return, and its own stay in the history."""
    from mcweather.pipeline import rulings

    chosen = load_config(config).network(network)
    done = rulings.withdraw(chosen, delivery, reason, author, undo=undo, all_versions=all_versions)
    show_lines("Restored" if undo else "Withdrew", [_describe(row) for row in done.deliveries])
    say(f"{done.values:,} values have changed. The next run brings the series and the archive into line.")
    if done.standing:
        say(f"{len(done.standing):,} earlier versions of this file still count. --all-versions takes those back too.")
    if not undo and not done.deliveries[0].is_file:
        say("What its source delivers again will count again: correct it there, or exclude it with an override.")


def _describe(row: Receipt) -> str:
    held = f", {row.period}" if row.period else ""
    return f"{row.id}: {row.name} from {row.source} at {row.received_at:%Y-%m-%d %H:%M}, {row.stored:,} values{held}"
