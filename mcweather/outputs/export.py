"""Write a result, or statistics of it, in the format that the file's name asks for."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd
import xarray as xr

from mcweather.core.atomic import replacing
from mcweather.core.progress import Progress, quiet
from mcweather.core.times import TICK
from mcweather.errors import InputError
from mcweather.outputs import aggregates
from mcweather.outputs.netcdf import write_netcdf, write_parts
from mcweather.outputs.parts import Result, ResultReader, read_days
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.tables import write_table

SUFFIXES = (".nc", ".csv", ".parquet")


def check_output(path: str | Path, suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse a name that cannot be written, before any work is done."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(filter(None, [', '.join(suffixes[:-1]), suffixes[-1]]))}.")


def write_result(result: Result, path: str | Path, provenance: Provenance | None = None) -> None:
    check_output(path)
    (write_netcdf if _is_netcdf(Path(path)) else write_table)(result, path, provenance)


def export(
    read: ResultReader,
    path: Path,
    provenance: Provenance,
    start: datetime,
    end: datetime,
    *,
    rules: aggregates.Rules | None = None,
    progress: Progress = quiet,
) -> None:
    """Write the stamps `start`..`end`; or, with `rules`, the statistics of each period that holds one of them."""
    check_output(path)
    first, last = pd.Timestamp(start), pd.Timestamp(end)
    if rules:
        first, last = aggregates.whole_periods(first, last, rules.period)

    def parts() -> Iterator[xr.Dataset]:
        for part in read_days(read, first, last):
            yield part
            progress("Exporting", (part.indexes["time"][-1] - first) / (last - first + TICK))

    if rules:
        _write_statistics(aggregates.aggregate(parts(), provenance, rules), path, provenance, rules)
    else:
        write_result(parts(), path, provenance)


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
