"""A one-off job: from files to a filled file and a report, with no store."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mcweather import __version__
from mcweather.background.settings import BackgroundSettings
from mcweather.config import Network
from mcweather.core.background import Background
from mcweather.core.faults import sensor_faults
from mcweather.core.messages import chosen, format_list
from mcweather.core.observations import Observations
from mcweather.core.progress import Progress
from mcweather.core.result import series_names
from mcweather.core.times import Moment, Period
from mcweather.errors import InputError
from mcweather.filling.api import fill_checked
from mcweather.filling.ensemble.members import check_members, with_members
from mcweather.filling.outside import Outside
from mcweather.filling.settings import FillSettings
from mcweather.flags import METHODS, REJECTING, SPANNING, WHY_MISSING, Check, Reason, Status, words
from mcweather.outputs.export import SUFFIXES, check_output, export, write_result
from mcweather.outputs.parts import reader_of
from mcweather.outputs.provenance import Provenance
from mcweather.outputs.statistics import Rules
from mcweather.pipeline.background import for_run, from_files
from mcweather.quality.checks import check
from mcweather.sources.folder import find_files
from mcweather.sources.gather import Inputs, input_files, read_files
from mcweather.sources.settings import Declarations, FileSettings

FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Files:
    observations: list[Path]
    stations: Path | None = None
    declared: Declarations = field(default_factory=Declarations)
    step_minutes: int | None = None
    background: list[Path] = field(default_factory=list)
    # The config's, with the folder for its cache.
    configured: tuple[BackgroundSettings, Path] | None = None

    def with_defaults(self, network: Network) -> Files:
        """What is not given here is taken from the config. A table of declarations is overruled entry by entry."""
        declared = self._declared_in(network)
        for name, value in self.declared.model_dump(exclude_unset=True).items():
            declared[name] = declared.get(name, {}) | value if isinstance(value, dict) else value
        step = network.step_minutes if "step_minutes" in network.model_fields_set else None
        stations = self.stations or network.stations
        configured = (network.background, network.background_cache) if network.background else None
        step = self.step_minutes or step
        return Files(self.observations, stations, Declarations(**declared), step, self.background, configured)

    def _declared_in(self, network: Network) -> dict[str, Any]:
        """By the network's sources of files or, where they differ, by those that hold these files."""
        sources = [source for source in network.sources if isinstance(source, FileSettings)]
        files = {file.resolve() for file in input_files(self.observations)}

        def holds(source: FileSettings) -> bool:
            found = find_files(network.base / source.path.expanduser()) or {}
            return files <= {file.resolve() for file in found.values()}

        for some in (sources, filter(holds, sources)):
            tables = [one.model_dump(include=set(Declarations.model_fields), exclude_unset=True) for one in some]
            if tables and all(table == tables[0] for table in tables):
                return tables[0]
        if sources:
            raise InputError(
                f"The sources of {network.name} have different declarations, and the files do not belong to just one. "
                "Fill files that lie in one source's path, or use a config with one source."
            )
        return {}

    def read(self, settings: FillSettings, progress: Progress | None) -> Inputs:
        known, step = settings.known_variables, self.step_minutes
        return read_files(
            self.observations, self.stations, self.declared, step_minutes=step, variables=known, progress=progress
        )

    def read_background(self, checked: Observations, settings: FillSettings) -> tuple[Background | None, list[str]]:
        """With notes."""
        if self.background:
            found = from_files(self.background, checked, settings.known_variables)
            return found, [f"Background: {found.describe(checked.ids)}"]
        return for_run(*self.configured, checked, settings.known_variables) if self.configured else (None, [])

    def refuse_target(self, target: Path, *suffixes: str) -> None:
        """Before any work is done."""
        check_output(target, suffixes)
        if target.exists() and any(
            map(target.samefile, input_files([*self.observations, *self.background, *filter(None, [self.stations])]))
        ):
            raise InputError(f"{target} is one of the inputs, and would be overwritten. Write somewhere else.")


@dataclass(frozen=True)
class Product:
    """What is written: the series, perhaps with members, or else statistics by these rules."""

    members: int = 0
    seed: int = 0
    rules: Rules | None = None

    def check(self, output: Path, settings: FillSettings) -> None:
        """Before any work is done."""
        check_members(self.members, self.seed, settings)
        if self.members and self.rules:
            raise InputError("Statistics have their errors without members. Leave out --members or --every.")
        if self.members and output.suffix.lower() != ".nc":
            raise InputError(f"Only NetCDF holds members, and {output} is a table. Name a file that ends in .nc.")


@dataclass(frozen=True)
class Outcome:
    period: Period
    step_minutes: int
    stations: int
    # By variable and status.
    counts: dict[str, dict[str, int]]
    description: list[str]
    notes: list[str]


def fill_files(
    files: Files,
    output: Path,
    report: Path | None,
    method: str,
    variables: list[str],
    period: tuple[Moment | None, Moment | None],
    progress: Progress,
    product: Product | None = None,
    settings: FillSettings | None = None,
) -> Outcome:
    chosen(method, METHODS, "There is no method")
    files.refuse_target(output, *SUFFIXES)
    if report:
        files.refuse_target(report, ".html", ".htm")
    settings, product = settings or FillSettings(), product or Product()
    product.check(output, settings)
    given = files.read(settings, progress)
    checked = check(given.observations)
    if product.rules:
        product.rules.check_thresholds(
            (checked.series[name].variable for name in checked.names(variables or None)), checked.step
        )
    background, about = files.read_background(checked, settings)
    outside = Outside(background)
    result = fill_checked(
        checked, variables or None, *period, method, settings=settings, outside=outside, progress=progress
    )
    if background:
        result.attrs["background"] = background.describe(checked.ids)
    recorded = {"method": method, **files.declared.model_dump(mode="json", exclude_defaults=True)}
    if changed := json.loads(settings.model_dump_json(exclude_defaults=True)):
        recorded["fill"] = changed
    result.attrs["settings"] = json.dumps(recorded)
    notes, provenance = [*given.notes, *_remarks(result, files.stations is not None)], Provenance.of(checked)
    progress("Writing", 1)
    if product.rules:
        export(reader_of(result), output, provenance, *result.indexes["time"][[0, -1]], rules=product.rules)
    else:
        observed = checked.part(checked.rows(*period), ~checked.is_reference).series
        write_result(with_members(result, observed, product.members, product.seed), output, provenance)
    if report:
        from mcweather.report.html import write_report

        names = format_list([path.name for path in files.observations], 5, quoted=False)
        facts = {"Version": __version__, "Method": method, "Read from": names, "Written to": output.name}
        write_report(report, result, notes=notes, provenance=facts, credit=provenance.credit)
    counts = {
        name: {word: int((result[f"{name}_status"] == code).sum()) for code, word in words(Status).items()}
        for name in series_names(result)
    }
    return Outcome(
        Period(*result.indexes["time"][[0, -1]]),
        checked.step_minutes,
        result.sizes["station"],
        counts,
        [*given.description, *about],
        [*notes, *_left_missing(result), *_faults(result)],
    )


def _faults(result: xr.Dataset) -> list[str]:
    """The longest few. The report has its own list."""
    faults = sensor_faults(result)
    longest = faults.loc[(faults["end"] - faults["start"]).nlargest(FAULTS_SHOWN).index]
    lines = [f"{fault.variable} at {fault.station} {fault.description}." for fault in longest.itertuples()]
    if more := len(faults) - len(longest):
        lines.append(f"There are {more:,} more sensor faults. A report (--report) or a .nc file lists them.")
    return lines


def _remarks(result: xr.Dataset, has_list: bool) -> list[str]:
    ids, notes = result["station"].values, []
    if (unplaced := np.isnan(result["lat"].values + result["lon"].values)).any() and len(ids) > 1:
        way_out = "" if has_list else " A station list (--stations) would help."
        notes.append(f"Filled without coordinates, from history alone: {format_list(ids[unplaced].tolist())}.{way_out}")
    return notes


def _left_missing(result: xr.Dataset) -> list[str]:
    """The report has its own account, in which an instrument that a station lacks is not missed."""
    ids, notes = result["station"].values, []
    for name in series_names(result):
        rejected = result[f"{name}_original"].notnull().values
        if rejected.any() and not (result[f"{name}_status"] == Status.OBSERVED).any():
            bits = int(np.bitwise_or.reduce(result[f"{name}_qc"].values[rejected])) & REJECTING & ~SPANNING
            labels = words(Check) | {Check.RANGE: "out of range", Check.PROVIDER_REJECTED: "flagged by the provider"}
            if causes := " or ".join(label for bit, label in labels.items() if bit & bits):
                notes.append(f"All {rejected.sum():,} values of {name} were rejected as {causes}.")
        reasons = result[f"{name}_reason"].values
        counts = np.bincount(reasons.ravel(), minlength=len(Reason))
        parts = [f"{counts[reason]:,} as {why}" for reason, why in WHY_MISSING.items() if counts[reason]]
        if parts:
            notes.append(f"{name} is left missing: {'; '.join(parts)}.")
        if len(lacking := ids[(reasons == Reason.NOT_MEASURED).any(axis=0)]):
            notes[-1] += f" It is not measured at {format_list(lacking.tolist(), 6)}."
    return notes
