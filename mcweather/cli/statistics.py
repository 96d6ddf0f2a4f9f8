"""The options that ask for statistics, which `export` and `fill` share."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mcweather.errors import InputError

if TYPE_CHECKING:
    from mcweather.outputs.statistics import Rules

PANEL = "Statistics"
ZONE_HELP = "The zone whose clock the days follow: Europe/Brussels, +01:00. Else UTC."
MIN_COVERAGE = 0.8

EveryOption = Annotated[
    Literal["hour", "day", "month", "year"] | None,
    typer.Option(help="Write means, extremes, totals and counts of days, with their errors.", rich_help_panel=PANEL),
]
DayEndsOption = Annotated[
    str | None, typer.Option(metavar="HH:MM", help="When a day ends, if not at midnight.", rich_help_panel=PANEL)
]
ThresholdOption = Annotated[
    list[str] | None,
    typer.Option(help='Also count "hot_days: air_temperature_maximum >= 30"; may be repeated.', rich_help_panel=PANEL),
]
MinCoverageOption = Annotated[
    float,
    typer.Option(min=0, max=1, help="The share of values that a mean or an extreme needs.", rich_help_panel=PANEL),
]
ObservedOnlyOption = Annotated[bool, typer.Option("--observed-only", help="Use no estimates.", rich_help_panel=PANEL)]


def rules_of(
    every: Literal["hour", "day", "month", "year"] | None,
    day_ends: str | None,
    day_timezone: str | None,
    thresholds: list[str] | None,
    min_coverage: float,
    observed_only: bool,
) -> Rules | None:
    if not every:
        if observed_only:
            raise InputError(
                "--observed-only goes with --every. In a series, the status tells which values are observed."
            )
        if day_ends or day_timezone or thresholds:
            raise InputError("A day's end, its time zone and thresholds go with --every. A series is always in UTC.")
        return None
    from mcweather.outputs.statistics import Rules, Threshold

    days = {"day_ends": day_ends or "00:00", "timezone": day_timezone or "UTC"}
    return Rules(
        every, min_coverage, observed_only, (), (), thresholds=tuple(map(Threshold.parse, thresholds or ())), **days
    )
