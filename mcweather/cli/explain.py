"""`explain`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcweather.cli.display import say
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption
from mcweather.config import load_config
from mcweather.core.times import Period, parse_time
from mcweather.core.wording import percent, rounded, with_units

if TYPE_CHECKING:
    from mcweather.pipeline.explanation import Explanation, Reading

app = typer.Typer()

_STATES = {
    "counts": "This is the reading in force.",
    "repeat": "It repeats the one in force.",
    "superseded": "It gave way to another on {since}.",
    "dropped": "A later version of its file dropped it on {since}.",
    "withdrawn": "It was withdrawn on {since} by {withdrawn_by}: {withdrawn_reason}",
}
_FORMS = {
    "counter": "a counter, whose rise gives the amount",
    "rate": "an amount per second",
    "dose": "summed over its interval",
    "starts": "stamped at the start of its interval",
    "date": "for the day of that date",
}


@app.command()
def explain(
    station: Annotated[str, typer.Argument(help="The station's id.")],
    variable: Annotated[str, typer.Argument(help="Such as air_temperature.")],
    time: Annotated[str, typer.Argument(help="A step of the series (UTC), such as 2024-06-01T12:00.")],
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="For a program.")] = False,
) -> None:
    """Say why a value is what it is: its readings, checks and overrides, and how an estimate was made."""
    from mcweather.pipeline.explanation import explain

    one = load_config(config).network(network)
    found = explain(one, station, variable, parse_time(time, step=one.step))
    if as_json:
        print(json.dumps(found.as_dict(), indent=1))
        return
    say(f"{found.variable} at {found.station}, {found.time:%Y-%m-%d %H:%M} UTC: {_verdict(found)}", "bold")
    if found.awaits_run:
        say(
            "The network's input for this time has changed since it was filled, or is new. The next run follows.",
            "yellow",
        )
    sections = {"Readings": _readings, "Checks": _checks, "Overrides": _overrides, "Gap": _gap, "Estimate": _estimate}
    for heading, describe in sections.items():
        if lines := list(describe(found)):
            say(f"\n{heading}", "bold")
            for line in lines:
                say(f"  {line}")


def _quantity(value: float | str | None, units: str, digits: int = 8) -> str:
    return with_units(rounded(value, digits), units) if isinstance(value, float | int) else str(value)


def _estimated(value: float | str | None, units: str) -> str:
    """To a hundredth, or to two digits if it is small."""
    return (
        _quantity(round(value, 2), units) if isinstance(value, float) and abs(value) > 1 else _quantity(value, units, 2)
    )


def _verdict(found: Explanation) -> str:
    if found.status is None:
        return "no run has reached it yet."
    rejected = f"the rejected reading {_quantity(found.original, found.units)}"
    if found.status == "missing":
        return f"missing, as {found.why_missing}." + f" Nothing replaces {rejected}." * (found.original is not None)
    if found.status == "observed":
        return f"{_quantity(found.value, found.units)}, observed{' but suspect' * found.suspect}."
    replaces = f" in place of {rejected}" * (found.original is not None)
    return f"{_estimated(found.value, found.units)}, an estimate{replaces}."


def _readings(found: Explanation) -> Iterator[str]:
    for reading in found.readings:
        yield from _reading(found, reading)
    if len({reading.stamp for reading in found.readings}) > 1:
        rule = "last" if found.aggregation == "point" else found.aggregation
        yield f"Of readings that are finer than the step, it takes the {rule}; of others, the nearest."
    if not found.readings:
        yield "None was delivered for this step."


def _reading(found: Explanation, reading: Reading) -> Iterator[str]:
    units = "1" if {"rate", "dose"} & set(reading.form) else found.units
    facts = ["A retraction" if reading.value is None else _quantity(reading.value, units)]
    facts += [f"at {reading.stamp}"] * (reading.stamp != found.time) + [_FORMS[form] for form in reading.form]
    facts += [f'flagged "{reading.provider_flag}" by the provider'] * bool(reading.provider_flag)
    delivery = "delivery {id}: {name} from {source}, received {received_at:%Y-%m-%d %H:%M} UTC".format(
        **reading.delivery
    )
    state = _STATES[reading.state].format(since=reading.since and reading.since.date(), **reading.delivery)
    yield f"{', '.join(facts)}, in {delivery}. {state}"


def _checks(found: Explanation) -> Iterator[str]:
    for failure in found.checks:
        yield f"{failure.check}: {failure.meaning}." + f" {failure.fault}." * bool(failure.fault)
        for ground in failure.grounds:
            figure, threshold = (_quantity(ground[key], ground["units"], 4) for key in ("figure", "threshold"))
            yield f"  {ground['what']}: {figure}; the threshold is {threshold}."
        if failure.reproduced is False:
            yield "  Its figure is not known: run afresh on what is stored now, the check does not find this."
    if any(failure.grounds for failure in found.checks):
        yield "The figures come from running the checks again on what is stored now."
    if found.status == "observed" and not found.checks:
        yield "None failed."


def _overrides(found: Explanation) -> Iterator[str]:
    for ruling in found.overrides:
        yield "{id}: {action}, by {author} on {created_at:%Y-%m-%d}: {reason}".format(**ruling)
        if ruling["revoked_at"]:
            yield "  Revoked by {revoked_by} on {revoked_at:%Y-%m-%d}: {revoked_reason}".format(**ruling)


def _gap(found: Explanation) -> Iterator[str]:
    if gap := found.gap:
        yield f"{gap['steps']:,} steps, {Period(gap['start'], gap['end'])}." if gap["steps"] > 1 else "This step alone."


def _estimate(found: Explanation) -> Iterator[str]:
    if not (estimate := found.estimate):
        return
    facts = [f"{_estimated(estimate.value, found.units)} by the method {estimate.method}"]
    if (error := estimate.standard_error) is not None:
        wrong = f"a {percent(error)} chance of being wrong"
        facts.append(
            f"with {wrong if found.categorical else f'a standard error of {_quantity(error, found.units, 2)}'}"
        )
    yield ", ".join(facts) + "." + " It stands beside the observation, which is kept." * (found.status == "observed")
    if run := estimate.run:
        yield "Made by run {id} ({kind}), started {started_at:%Y-%m-%d %H:%M} UTC, with mcweather {version}.".format(
            **run
        )
    yield f"It rests on {estimate.rests_on}{':' if estimate.stations else '.'}"
    yield from (_support(each, found.units) for each in estimate.stations)
    if estimate.stations:
        yield "The ranking is worked out again from what is stored now, among the stations that reported then."


def _support(station: dict[str, Any], units: str) -> str:
    away = "" if station["km"] is None else f", {rounded(station['km'])} km away"
    return f"  {station['station']}{away}: {_quantity(station['value'], units)}"
