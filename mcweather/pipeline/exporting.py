"""Write any period of a network's series, or statistics of it, to a file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mcweather.config import Network
from mcweather.core.progress import Progress, quiet
from mcweather.core.times import ALL_TIME, Period
from mcweather.errors import InputError
from mcweather.outputs.aggregates import Rules
from mcweather.outputs.export import check_output, export
from mcweather.pipeline.publication import provenance
from mcweather.pipeline.stored import open_store, stored_part
from mcweather.store import series


def export_network(
    network: Network,
    path: Path,
    wanted: Period = ALL_TIME,
    *,
    variables: Sequence[str] = (),
    stations: Sequence[str] = (),
    rules: Rules | None = None,
    progress: Progress = quiet,
) -> None:
    """By default the whole series, with every variable and station."""
    check_output(path)
    if path.resolve().is_relative_to(network.archive.resolve()):
        raise InputError(f"{path} is inside the archive, which only runs may write to. Name another folder.")
    with open_store(network) as store:
        period = stored_part(store, wanted)
        origin = provenance(network, store)
        read = series.reader(store, *period, variables, stations)
        if rules and variables:
            rules = replace(rules, variables=tuple(dict.fromkeys(variables)))
            speeds = [speed for name in variables if (speed := origin.variable(name).magnitude)]
            with suppress(InputError):  # the network may have directions without speeds
                read = series.reader(store, *period, [*variables, *speeds], stations)
        export(read, path, origin, *period, rules=rules, progress=progress)
