"""`override`: a person's rulings."""

from typing import Annotated

import typer

from mcweather.cli.display import say
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption
from mcweather.config import load_config
from mcweather.core.times import Period, parse_time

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

    period = parse_time(start), parse_time(end, end=True)
    number = override(load_config(config).network(network), "exclude", (station, variable), period, reason, author)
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

    period = parse_time(start), parse_time(end or start, end=True)
    number = override(load_config(config).network(network), "reinstate", (station, variable), period, reason, author)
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
