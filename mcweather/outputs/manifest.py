"""The archive's manifest: every file that was ever published, with its checksum and what it changed."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from mcweather.core.atomic import replacing
from mcweather.errors import StoreError

NAME = "manifest.json"
# Format 2 adds withdrawn months. An archive that has none stays at 1.
FORMAT = 2


class Change(BaseModel):
    """How one variable differs from the month's previous file, in values or in their flags."""

    values: int
    stations: list[str]
    first: AwareDatetime
    last: AwareDatetime


class Entry(BaseModel):
    """One published file, or the withdrawal of a month's last."""

    month: str
    state: Literal["provisional", "final", "withdrawn"]
    version: int  # counted apart for provisional and final files
    path: str | None  # from the archive's folder; None once a provisional file has been replaced
    sha256: str
    size: int
    published: AwareDatetime
    summary: str
    changes: dict[str, Change] = {}


class Manifest(BaseModel):
    """Entries are in the order of publication."""

    format: int = 1
    network: str = ""
    files: list[Entry] = []

    @property
    def current(self) -> dict[str, Entry]:
        """Each month's newest file, oldest month first."""
        return dict(sorted({entry.month: entry for entry in self.files}.items()))

    def last_file(self, month: str) -> Entry | None:
        """Even if it was withdrawn since."""
        return next((x for x in reversed(self.files) if x.month == month and x.state != "withdrawn"), None)


def read_manifest(folder: Path) -> Manifest:
    """An archive that has none yet is empty."""
    path = folder / NAME
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise StoreError(f"{path} has format {content['format']}, from a newer mcweather. Upgrade this one.")
        return Manifest.model_validate(content)
    except FileNotFoundError:
        return Manifest()
    except OSError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror}. Check the archive's path and rights.") from error
    except (ValueError, ValidationError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is damaged. Restore it from a backup, or move it away to have it rebuilt from the files."
        ) from error


def final_months(folder: Path) -> set[str]:
    """None if the manifest cannot be read, which publishing then reports."""
    try:
        return {month for month, entry in read_manifest(folder).current.items() if entry.state == "final"}
    except StoreError:
        return set()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / NAME) as staged:
        staged.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changes_since(folder: Path, when: datetime) -> list[Entry]:
    """What was published at or after `when`, which is UTC unless it says otherwise."""
    when = when if when.tzinfo else when.replace(tzinfo=UTC)
    return [entry for entry in read_manifest(folder).files if entry.published >= when]


def fault(folder: Path, entry: Entry) -> str | None:
    """What is wrong with a listed file, if anything."""
    if entry.path is None:
        return None
    path = folder / entry.path
    try:
        return None if checksum(path) == entry.sha256 else f"{path} does not match its checksum"
    except OSError as error:
        return f"{path} cannot be read: {error.strerror}"


def verify(folder: Path) -> list[str]:
    """A line for each listed file that is absent or altered."""
    return [problem for entry in read_manifest(folder).files if (problem := fault(folder, entry))]
