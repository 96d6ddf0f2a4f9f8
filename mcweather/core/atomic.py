"""Replace a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from mcweather.errors import StoreError

UNFINISHED = ".*.unfinished"


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and remove whatever is left under it afterwards."""
    staged = path.with_name(UNFINISHED.replace("*", uuid4().hex))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield staged
    except OSError as error:
        raise StoreError(
            f"{path} cannot be written: {error.strerror or error}. Check the folder's permissions and free space."
        ) from error
    finally:
        with suppress(OSError):
            staged.unlink()


def put_in_place(staged: Path, path: Path) -> None:
    """Rename a finished file, in an order that also survives a power cut."""
    _flush(staged, os.O_RDWR)
    staged.replace(path)
    if os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` if the block succeeds."""
    with staging(path) as staged:
        yield staged
        put_in_place(staged, path)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
