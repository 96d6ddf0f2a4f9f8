"""Write a result, or statistics of it, in the format that the file's name asks for."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

import pandas as pd
import xarray as xr

from mcweather.errors import InputError
from mcweather.flags import COMPANIONS
from mcweather.store import aggregates
from mcweather.store.atomic import replacing
from mcweather.store.netcdf import write_netcdf, write_parts
from mcweather.store.parts import DAY, TICK, Reader, Result, read_days, series_names
from mcweather.store.provenance import Provenance
from mcweather.store.tables import write_table


def check_output(path: str | Path) -> None:
    """Refuse a name that cannot be written, before any work is done."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file that ends in .nc, .csv or .parquet.")
    if Path(path).suffix.lower() not in (".nc", ".csv", ".parquet"):
        raise InputError(f"{path}: the output's name must end in .nc, .csv or .parquet.")


def write_result(result: Result, path: str | Path, provenance: Provenance | None = None) -> None:
    check_output(path)
    (write_netcdf if _is_netcdf(Path(path)) else write_table)(result, path, provenance)


def export(
    read: Reader,
    path: Path,
    provenance: Provenance,
    start: pd.Timestamp,
    end: pd.Timestamp,
    *,
    variables: Sequence[str] = (),
    stations: Sequence[str] = (),
    rules: aggregates.Rules | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Write the stamps `start`..`end`; or, with `rules`, the statistics of each period that holds one of them."""
    check_output(path)

    def parts() -> Iterator[xr.Dataset]:
        for part in read_days(read, *(aggregates.whole_periods(start, end, rules.period) if rules else (start, end))):
            yield part.sel(station=_chosen("station", stations, part["station"].to_numpy().tolist()))
            progress(min(1, (part.indexes["time"][-1] - start) / (end - start + TICK)))

    remaining = parts()
    if (first := next(remaining, None)) is None:
        raise InputError(f"There are no values from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}.")
    names = _chosen("variable", variables, series_names(first))
    if rules:
        reduced = aggregates.aggregate(chain([first], remaining), [provenance.variable(x) for x in names], rules)
        _write_statistics(reduced, path, provenance, rules)
    else:
        fields = [name + suffix for name in names for suffix in ("", "_run", *(f"_{x}" for x in COMPANIONS))]
        write_result((part[[x for x in fields if x in part]] for part in chain([first], remaining)), path, provenance)


def parse_span(start: str | None, end: str | None, stored: tuple[pd.Timestamp, pd.Timestamp]) -> list[pd.Timestamp]:
    """The first and last stamp asked for, within those stored. A year, month or day stands for all its stamps."""
    first = _stamps(start, "--start")[0] if start else stored[0]
    last = _stamps(end, "--end")[1] if end else stored[1]
    if start and end and first > last:
        raise InputError(f"--start {start} is after --end {end}.")
    if first > stored[1] or last < stored[0]:
        raise InputError(
            f"Nothing is stored for that period: the series runs from {stored[0]:%Y-%m-%d %H:%M} "
            f"to {stored[1]:%Y-%m-%d %H:%M} UTC."
        )
    return [max(first, stored[0]), min(last, stored[1])]


def _stamps(text: str, option: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    try:
        stamp = pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None)
        if len(text) > len("2024-06-01"):
            return stamp, stamp
        return stamp + TICK, pd.Period(text).end_time.floor("D") + DAY
    except ValueError as error:
        raise InputError(f'{option} "{text}" is not a date. Write 2024-06, 2024-06-01 or 2024-06-01T12:00.') from error


def _chosen(kind: str, asked: Sequence[str], known: list[str]) -> list[str]:
    for name in set(asked) - set(known):
        near = [x for x in known if x.lstrip("0") == name.lstrip("0")] or get_close_matches(name, known, 1)
        hint = f'Did you mean "{near[0]}"?' if near else f"There are: {', '.join(known[:10])}."
        raise InputError(f'The network has no {kind} "{name}". {hint}')
    return list(dict.fromkeys(asked)) or known


def _write_statistics(reduced: Result, path: Path, provenance: Provenance, rules: aggregates.Rules) -> None:
    if not _is_netcdf(path):
        write_table(reduced, path, provenance, blocks=aggregates.aggregate_blocks)
        return
    attributes = {
        "aggregation_period": rules.period,
        "time_coverage_resolution": aggregates.DURATIONS[rules.period],
        "summary": f"Statistics by {rules.period} of weather station observations"
        + ("." if rules.observed_only else " whose gaps are filled with estimates."),
        "comment": "NAME_observed, NAME_filled and NAME_missing count the values behind each statistic. A total needs "
        f"every value, and any other statistic {rules.min_coverage:.0%} of an hour's or a day's.",
    }
    with replacing(path) as staged:
        write_parts(reduced, staged, provenance, attributes, aggregates.aggregate_fields)


def _is_netcdf(path: Path) -> bool:
    return path.suffix.lower() == ".nc"
