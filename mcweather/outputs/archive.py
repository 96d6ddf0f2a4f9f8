"""The monthly archive.

A published name never gets other bytes. A new file is first put in place, then listed in the manifest, and only
then is the one before it retired. Wherever a run is killed, the manifest is true, and the next run does the rest.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from mcweather.core.atomic import UNFINISHED, put_in_place, replacing, staging
from mcweather.core.parallel import ahead
from mcweather.core.times import TICK, Period, until_end, utc
from mcweather.errors import BusyError, StoreError
from mcweather.outputs.differences import differences
from mcweather.outputs.manifest import FORMAT, Change, Entry, Manifest, checksum, fault, read_manifest, write_manifest
from mcweather.outputs.netcdf import write_parts
from mcweather.outputs.parts import ResultReader, read_days
from mcweather.outputs.provenance import Provenance

SUPERSEDED = "superseded"
_LOCK_SECONDS = 600


class _Edition(NamedTuple):
    """Sorts in the order of publication."""

    month: str
    final: bool
    version: int

    @classmethod
    def of(cls, entry: Entry) -> _Edition:
        return cls(entry.month, entry.state == "final", entry.version)

    @property
    def state(self) -> str:
        return "final" if self.final else "provisional"

    def name(self, network: str) -> str:
        return f"{_stem(network)}_{self.month}_{'v' if self.final else 'provisional-'}{self.version}.nc"


def month_slots(month: pd.Period, step: timedelta) -> Period:
    """The last is 00:00 on the first of the next month, unless the slots are dates."""
    return Period(utc(month.start_time) + step - until_end(step), utc((month + 1).start_time) - until_end(step))


def months_between(first: datetime, last: datetime, step: timedelta) -> list[pd.Period]:
    """The months that hold the slots from `first` to `last`."""
    inside = timedelta() if until_end(step) else -TICK
    return list(pd.period_range(first + inside, last + inside, freq="M"))


def publish_month(
    folder: Path,
    month: pd.Period | str,
    read: ResultReader,
    provenance: Provenance,
    *,
    final: bool,
    first: datetime | None = None,
    last: datetime | None = None,
    step: timedelta = TICK,
) -> Entry | None:
    """Publish a month, clipped to `first`..`last`, unless nothing in it changed. A final month stays final."""
    month = pd.Period(month, "M")
    whole = month_slots(month, step)
    start, end = pd.Timestamp(max(whole.start, first or whole.start)), pd.Timestamp(min(whole.end, last or whole.end))
    if start > end:
        return None
    with _held(folder):
        manifest = _recover(folder, provenance.network)
        previous = manifest.current.get(str(month))
        edition = _next_edition(str(month), manifest.last_file(str(month)), final)
        path = folder / str(month.year) / edition.name(provenance.network)
        with staging(path) as staged, closing(ahead(read_days(read, start, end))) as parts:
            attributes = {"id": path.stem, "product_version": str(edition.version), "archive_state": edition.state}
            write_parts(parts, staged, provenance, attributes)
            summary, changes = _compare(folder, previous, staged, edition)
            if not summary:
                return None
            put_in_place(staged, path)
        entry = _list(folder, manifest, path, edition, summary, changes)
        _retire(folder, manifest)
        return entry


def withdraw_month(folder: Path, month: pd.Period, network: str) -> None:
    """Mark a month that has no observations left. A final file is kept among the superseded."""
    with _held(folder):
        manifest = _recover(folder, network)
        facts: dict[str, object] = {
            "path": None,
            "published": datetime.now(UTC),
            "summary": "its deliveries were withdrawn",
            "changes": {},
        }
        manifest.files.append(manifest.current[str(month)].model_copy(update={"state": "withdrawn", **facts}))
        manifest.format = FORMAT
        write_manifest(folder, manifest)
        _retire(folder, manifest)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=_LOCK_SECONDS):
            yield
    except Timeout as error:
        raise BusyError(f"Another run is writing to {folder}. Try again when it has ended.") from error
    except OSError as error:
        raise StoreError(f"The archive {folder} cannot be written: {error}. Check its rights and space.") from error


def _stem(network: str) -> str:
    return re.sub(r"[^\w-]", "-", network) or "network"


def _next_edition(month: str, previous: Entry | None, final: bool) -> _Edition:
    if previous is None or (final and previous.state == "provisional"):
        return _Edition(month, final, 1)
    return _Edition.of(previous)._replace(version=previous.version + 1)


def _compare(folder: Path, previous: Entry | None, path: Path, edition: _Edition) -> tuple[str, dict[str, Change]]:
    """Why the file at `path` is news; nothing if it is not."""
    if previous is None or previous.path is None:
        return "restored after its withdrawal" if previous else "first file", {}
    if fault(folder, previous):
        return "replaces a file that was lost or altered", {}
    changes, described_anew = differences(folder / previous.path, path)
    reasons = ["now final"] if edition.state != previous.state else []
    reasons += [f"{name}: {change.values:,} new or changed" for name, change in changes.items()]
    reasons += ["stations or description changed"] if described_anew else []
    return "; ".join(reasons), changes


def _list(
    folder: Path, manifest: Manifest, path: Path, edition: _Edition, summary: str, changes: dict[str, Change]
) -> Entry:
    entry = Entry(
        month=edition.month,
        state="final" if edition.final else "provisional",
        version=edition.version,
        path=path.relative_to(folder).as_posix(),
        sha256=checksum(path),
        size=path.stat().st_size,
        published=datetime.now(UTC),
        summary=summary,
        changes=changes,
    )
    manifest.files.append(entry)
    write_manifest(folder, manifest)
    return entry


def _recover(folder: Path, network: str) -> Manifest:
    """Finish what a killed run began. Files that a lost or outdated manifest lacks are listed, never overwritten."""
    manifest = read_manifest(folder)
    if manifest.files and manifest.network != network:
        raise StoreError(f'{folder} is the archive of network "{manifest.network}". Give "{network}" its own folder.')
    manifest.network = network
    for leftover in [*folder.glob(UNFINISHED), *folder.glob(f"*/{UNFINISHED}")]:
        leftover.unlink()
    for edition, path in sorted(_on_disk(folder, network).items()):
        if (last := manifest.last_file(edition.month)) is None or edition > _Edition.of(last):
            summary, changes = _compare(folder, manifest.current.get(edition.month), path, edition)
            _list(folder, manifest, path, edition, summary or "found unlisted", changes)
    _retire(folder, manifest)
    return manifest


def _on_disk(folder: Path, network: str) -> dict[_Edition, Path]:
    pattern = re.compile(rf"{_stem(network)}_(\d{{4}}-\d\d)_(v|provisional-)(\d+)\.nc")
    matches = ((pattern.fullmatch(path.name), path) for path in sorted(folder.glob("*/*.nc")))
    return {_Edition(match[1], match[2] == "v", int(match[3])): path for match, path in matches if match}


def _retire(folder: Path, manifest: Manifest) -> None:
    """Leave one file per month in the years' folders: move older final ones aside, and delete provisional ones."""
    current = manifest.current
    outdated = [entry for entry in manifest.files if entry is not current[entry.month] and entry.state != "withdrawn"]
    for entry in outdated:
        name = _Edition.of(entry).name(manifest.network)
        path = folder / entry.month[:4] / name
        kept = f"{SUPERSEDED}/{name}" if entry.state == "final" else None
        if kept and path.exists():
            with replacing(folder / kept) as staged:
                shutil.copy2(path, staged)
        if entry.path != kept:
            entry.path = kept
            write_manifest(folder, manifest)
        path.unlink(missing_ok=True)
