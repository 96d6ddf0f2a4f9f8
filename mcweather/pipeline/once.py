"""A one-off job: from files to a filled file and a report, with no store."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import xarray as xr

from mcweather import __version__
from mcweather.errors import InputError
from mcweather.filling.api import fill
from mcweather.flags import METHODS, Reason, Status
from mcweather.sources.gather import input_files, read_files
from mcweather.sources.settings import Declarations
from mcweather.sources.table import listed, shown
from mcweather.store.export import check_output, write_result
from mcweather.store.provenance import Provenance
from mcweather.times import Period

WHY_MISSING = {
    Reason.NETWORK_SILENT: "the whole network was silent",
    Reason.NOT_MEASURED: "the station does not measure it",
    Reason.OUT_OF_SERVICE: "the station was not in service",
    Reason.FAR_FROM_OBSERVATIONS: "the station's nearest observation is too far off",
    Reason.NO_EVIDENCE: "there is nothing to estimate them from",
    Reason.NEEDS_AUTOENCODER: "the autoencoder extra is not installed",
}


@dataclass(frozen=True)
class Job:
    observations: list[Path]
    stations: Path | None
    output: Path
    report: Path | None
    declared: Declarations
    step_minutes: int | None
    method: str
    variables: list[str] | None
    start: datetime | None
    end: datetime | None


@dataclass(frozen=True)
class Outcome:
    period: Period
    step_minutes: int
    stations: int
    # By variable and status.
    counts: dict[str, dict[str, int]]
    description: list[str]
    notes: list[str]


def fill_files(job: Job, progress: Callable[[str, float], None]) -> Outcome:
    _refuse_bad_job(job)
    given = read_files(job.observations, job.stations, job.declared, step_minutes=job.step_minutes, progress=progress)
    result = fill(given.data, job.variables, job.start, job.end, job.method, stations=given.stations, progress=progress)
    settings = {"method": job.method, **job.declared.model_dump(mode="json", exclude_defaults=True)}
    result.attrs["settings"] = json.dumps(settings)
    names = [str(name) for name in result.data_vars if f"{name}_status" in result]
    notes = [*given.notes, *_remarks(result, names, job.stations is not None)]

    progress("Writing", 1)
    write_result(result, job.output, Provenance(sites=given.stations))
    if job.report:
        from mcweather.report.html import write_report

        files = ", ".join(path.name for path in job.observations[:5])
        provenance = {"Version": __version__, "Method": job.method, "Read from": files, "Written to": job.output.name}
        write_report(job.report, result, notes=notes, provenance=provenance)

    times = result.indexes["time"]
    counts = {name: _counts(result[f"{name}_status"]) for name in names}
    period = Period(times[0], times[-1])
    return Outcome(period, int(result.attrs["step_minutes"]), result.sizes["station"], counts, given.description, notes)


def _refuse_bad_job(job: Job) -> None:
    if job.method not in METHODS:
        raise InputError(f"There is no method {shown(job.method)}. Choose from {', '.join(METHODS)}.")
    check_output(job.output)
    if job.report and (job.report.is_dir() or job.report.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{job.report}: the report must be a file whose name ends in .html.")
    inputs = input_files([*job.observations, *filter(None, [job.stations])])
    for target in filter(None, (job.output, job.report)):
        if target.exists() and any(map(target.samefile, inputs)):
            raise InputError(f"{target} is one of the inputs, and would be overwritten. Write somewhere else.")


def _counts(status: xr.DataArray) -> dict[str, int]:
    counts = np.bincount(status.values.ravel(), minlength=len(Status))
    return {each.name.lower(): int(counts[each]) for each in Status}


def _remarks(result: xr.Dataset, names: list[str], has_list: bool) -> list[str]:
    ids, notes = result["station"].values, []
    if (unplaced := np.isnan(result["lat"].values + result["lon"].values)).any() and len(ids) > 1:
        way_out = "" if has_list else " A station list (--stations) would help."
        notes.append(f"Filled without coordinates, from history alone: {listed(ids[unplaced].tolist())}.{way_out}")
    for name in names:
        reasons = result[f"{name}_reason"].values
        counts = np.bincount(reasons.ravel(), minlength=len(Reason))
        parts = [f"{counts[reason]:,} as {why}" for reason, why in WHY_MISSING.items() if counts[reason]]
        if parts:
            notes.append(f"{name} is left missing: {'; '.join(parts)}.")
        if len(lacking := ids[(reasons == Reason.NOT_MEASURED).any(axis=0)]):
            notes[-1] += f" It is not measured at {listed(lacking.tolist(), 6)}."
    return notes
