"""Write any period of a network's series, or statistics of it, to a file."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mcweather.config import Network
from mcweather.errors import InputError
from mcweather.pipeline.access import open_store
from mcweather.pipeline.outputs import provenance
from mcweather.store import series
from mcweather.store.aggregates import Rules
from mcweather.store.export import check_output, export
from mcweather.times import Period, ceil


def export_network(
    network: Network,
    path: Path,
    start: datetime | None = None,
    end: datetime | None = None,
    *,
    variables: Sequence[str] = (),
    stations: Sequence[str] = (),
    rules: Rules | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """By default the whole series, with every variable and station."""
    check_output(path)
    if path.resolve().is_relative_to(network.archive.resolve()):
        raise InputError(f"{path} is inside the archive, which only runs may write to. Name another folder.")
    with open_store(network) as store:
        period = _stored_part(network, series.extent(store), start, end)
        origin = provenance(network, store)
        read = series.reader(store, *period, variables, stations)
        if rules and variables:
            rules = replace(rules, variables=tuple(dict.fromkeys(variables)))
            speeds = [speed for name in variables if (speed := origin.variable(name).magnitude)]
            with suppress(InputError):  # the network may have directions without speeds
                read = series.reader(store, *period, [*variables, *speeds], stations)
        export(read, path, origin, *period, rules=rules, progress=progress)


def _stored_part(network: Network, held: Period | None, start: datetime | None, end: datetime | None) -> Period:
    if held is None:
        raise InputError(f'Network "{network.name}" has no series yet. `mcweather run` makes one.')
    if start and end and start > end:
        raise InputError(f"The period {Period(start, end)} ends before it starts. Swap the two.")
    period = Period(ceil(max(start or held.start, held.start), network.step), min(end or held.end, held.end))
    if period.start > period.end:
        raise InputError(f'Network "{network.name}" has no values in that period. Its series runs from {held}.')
    return period
